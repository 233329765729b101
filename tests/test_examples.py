"""The runnable examples, and the snippets in the docs."""

import os
import re
import runpy
import shutil
import sys

import pytest
from helpers import REPO, column, snippets
from sklearn.datasets import load_sample_images

from tfx_remap import Spec, run, steps

PRINTED = {
    "relabel": "-> [0, 6, 1, 2, 3, 4, 9, 5, 7, 8]",
    "encode": "1.0 [0.5, 0.5] [0.0, 1.0, 0.0]",
    "image_folder": "(2, 224, 224, 3) [b'china', b'flower']",
    "boxes": "after: (375, 375, 3)",
    "segmentation": "image (320, 320, 3), mask (320, 320), classes [0, 1, 2, 255]",
    "detection": "18 boxes: {'furniture': 11, 'person': 7}",
    "strip": "420 bytes -> 35 points, starting [[2.0, 0.0], [3.0, 0.0]]",
}


@pytest.mark.parametrize("name", sorted(path.stem for path in (REPO / "pipelines/jobs").glob("[a-z]*.py")))
def test_example(name, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_module(f"pipelines.jobs.{name}")
    assert PRINTED[name] in capsys.readouterr().out


def test_the_cookbook_prints_what_it_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, photo in zip(("ants", "bees"), load_sample_images().filenames, strict=True):
        os.makedirs(f"photos/train/{name}")
        shutil.copy(photo, f"photos/train/{name}/1.jpg")
    code = "\n".join(snippets("docs/cookbook.md", "python"))
    exec(code, {})
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    assert len(promised) >= 5
    assert capsys.readouterr().out.splitlines() == promised


def test_the_readme_s_spec_gives_its_table(tmp_path):
    (tmp_path / "pets.csv").write_text("breed,tags,weight_kg\ntabby,calm|old,6\npug,old,8\nsiamese,,4\n")
    run(Spec.from_text(snippets("README.md", "yaml")[0]), tmp_path / "pets.csv", tmp_path / "out")
    assert column(tmp_path / "out", "kind") == [[0], [1], [0]]
    assert column(tmp_path / "out", "tags") == [[1, 1, 0], [1, 0, 0], [0, 0, 0]]
    assert column(tmp_path / "out", "weight_kg") == [[0.5], [1.0], [0.0]]


def test_the_reference_has_every_step_and_key_and_its_specs_load():
    page = (REPO / "docs/spec.md").read_text()
    classes = {kind: cls for kind, cls in {**steps.STEPS, **steps.AUGMENTATIONS}.items() if cls.is_built_in()}
    names = {
        *classes,
        *Spec.model_fields,
        *(option for cls in classes.values() for option in cls.model_json_schema()["properties"]),
    }
    assert [name for name in sorted(names) if f"`{name}" not in page] == []
    assert all(Spec.from_text(text).outputs for text in snippets("docs/spec.md", "yaml"))
