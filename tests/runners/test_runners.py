"""Flink, Spark and Prism give what one process gives."""

import contextlib
import json
import os
import signal
import tempfile
import threading
from pathlib import Path

import clusters
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from helpers import ONE_FLOAT, ONE_INT, ONE_TEXT, records, rows_in, schema_of, snippets
from tfx import v1 as tfx
from tfx.types import standard_artifacts as artifacts
from tfx_helpers import importer, outputs, run_pipeline

from tfx_remap import Remap, RemapError, Spec, load, run
from tfx_remap.formats import sharing

ROWS = 6000
SCHEMA = schema_of(id=ONE_INT, word=ONE_TEXT, kind=ONE_TEXT, size=ONE_FLOAT, path=ONE_TEXT)
SPEC = """
files: {note: path}
features:
  word: {steps: [vocabulary: {top_k: 50}]}
  kind: {steps: [relabel: {mapping: {a: x, b: y}}, vocabulary]}
  size: {steps: [scale: {to: z_score}]}
  bucket: {from: size, steps: [bucketize: {buckets: 4}]}
labels: [kind]
max_bad_rows: 0.05
"""
MODULE = """
import tensorflow_transform as tft
from tfx_remap.steps import Step

class Double(Step):
    kind = "double"

    def apply(self, rows, scope):
        return rows.with_values(rows.values * 2)

def preprocessing_fn(inputs):
    return {**inputs, "share": tft.scale_to_0_1(inputs["id"])}
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The same rows as one CSV file and as Parquet. Some have an unknown kind, and some a missing file."""
    folder, rng = tmp_path_factory.mktemp("shared"), np.random.default_rng(0)
    for number in range(99):
        (folder / f"note{number}").write_text(f"content {number}")
    table = pa.table(
        {
            "id": range(ROWS),
            "word": [f"w{number}" for number in rng.zipf(1.3, ROWS)],
            "kind": rng.choice(["a", "b", "unheard of"], ROWS, p=[0.6, 0.39, 0.01]),
            "size": rng.choice([0.5, 1.5, 2.5, 4.5, 9.5], ROWS, p=[0.15, 0.25, 0.25, 0.2, 0.15]).astype("float32"),
            "path": [f"note{number % 100}" for number in range(ROWS)],
        }
    )
    pa.csv.write_csv(table, folder / "rows.csv")
    (folder / "parquet/Split-train").mkdir(parents=True)
    pq.write_table(table, folder / "parquet/Split-train/rows.parquet", row_group_size=ROWS // 4)
    (folder / "schema").mkdir()
    (folder / "schema/schema.pbtxt").write_text(str(SCHEMA))
    run(Spec.from_text(SPEC), folder / "rows.csv", folder / "one", SCHEMA, files_root=folder)
    return folder


@pytest.fixture(scope="module")
def drivers_own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    (folder / "code").mkdir()
    (folder / "code/users_module.py").write_text(MODULE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(folder))
        patch.setattr(sharing, "_LEAST_SHARE_BYTES", 2000)  # so that the CSV file is cut into ranges
        yield folder


@pytest.fixture
def cluster(request, tmp_path_factory, drivers_own):
    with clusters.started(request.param, tmp_path_factory.mktemp(request.param), drivers_own) as started:
        yield started


def on(*names):
    return pytest.mark.parametrize("cluster", names, indirect=True)


def assert_same(got, expected):
    """Each is a function from an output's name to its folder."""
    ours, theirs = (sorted(rows_in(f("transformed_examples")), key=lambda row: row["id"]) for f in (got, expected))
    assert len(ours) == len(theirs) > 0.9 * ROWS
    for one, other in zip(ours, theirs, strict=True):
        assert one == {**other, "size": pytest.approx(other["size"], abs=1e-6)}
    assert sorted(records(got("rejected_examples"))) == sorted(records(expected("rejected_examples"))) != []
    for name in ("word", "kind"):
        assert load(got("transform_graph")).vocabulary(name) == load(expected("transform_graph")).vocabulary(name)
    ours, theirs = (json.loads((f("report") / "report.json").read_text())["splits"]["train"] for f in (got, expected))
    for key in ("rows_in", "rows_out", "rows_dropped", "rows_rejected", "labels"):
        assert ours[key] == theirs[key]
    assert len(list(got("transformed_examples").glob("Split-train/*"))) > 1, "the input should have been shared out"


@on("flink", "spark", "prism")
def test_a_spec_on_csv(cluster, root, tmp_path):
    run(Spec.from_text(SPEC), root / "rows.csv", tmp_path / "out", SCHEMA, beam_args=cluster.beam_args, files_root=root)
    assert_same((tmp_path / "out").joinpath, (root / "one").joinpath)
    assert len(cluster.worker_ids()) >= (1 if cluster.name == "prism" else 2)


def run_component(root, drivers_own, folder, beam_args):
    examples = tfx.dsl.Importer(
        str(root / "parquet"),
        artifacts.Examples,
        properties={"split_names": '["train"]'},
        custom_properties={"payload_format": "FORMAT_PARQUET"},
    ).with_id("examples")
    schema = importer("schema", root / "schema", artifacts.Schema)
    spec = SPEC.replace("features:\n", "features:\n  id: {steps: [double]}\n")
    given = examples.outputs["result"], schema.outputs["result"], spec
    remap = Remap(*given, module_file=drivers_own / "code/users_module.py", files_root=root)
    run_pipeline(folder, [examples, schema, remap], beam_pipeline_args=beam_args)
    return lambda name: outputs(folder, f"Remap/{name}")[0]


@pytest.fixture(scope="module")
def in_one_process(root, drivers_own, tmp_path_factory):
    return run_component(root, drivers_own, tmp_path_factory.mktemp("local"), [])


@on("flink", "spark", "prism")
def test_the_component_with_a_module_file_on_parquet(cluster, root, drivers_own, in_one_process, tmp_path):
    got = run_component(root, drivers_own, tmp_path, cluster.beam_args)
    assert_same(got, in_one_process)
    assert max(row["id"][0] for row in rows_in(got("transformed_examples"))) > 1.9 * ROWS


@on("flink", "spark", "prism")
def test_a_bad_row_comes_back_as_a_short_error(cluster, root, tmp_path):
    spec = {"features": {"kind": {"steps": [{"relabel": {"mapping": {"a": 0, "b": 1}}}]}}}
    with pytest.raises(RemapError, match=r"(?s)^Bad row in split 'train'.{,300}'unheard of'.{,200}$"):
        run(spec, root / "parquet", tmp_path / "out", SCHEMA, beam_args=cluster.beam_args)


@on("flink")
def test_a_worker_that_is_killed_midway_is_retried(cluster, root, tmp_path):
    cluster.configure_flink(*snippets("docs/cloud.md", "yaml"))
    killed, over = [], threading.Event()

    def kill_one_that_writes_examples():
        while not (killed or over.wait(0.01)):
            for pid in cluster.worker_ids():
                with contextlib.suppress(OSError):
                    opened = [os.readlink(file) for file in Path(f"/proc/{pid}/fd").iterdir()]
                    if not killed and any(path.startswith(str(tmp_path)) and "/examples" in path for path in opened):
                        os.kill(pid, signal.SIGKILL)
                        killed.append(pid)

    threading.Thread(target=kill_one_that_writes_examples).start()
    try:
        arguments = cluster.beam_args
        run(Spec.from_text(SPEC), root / "rows.csv", tmp_path / "out", SCHEMA, beam_args=arguments, files_root=root)
    finally:
        over.set()
    assert len(killed) == 1
    assert_same((tmp_path / "out").joinpath, (root / "one").joinpath)
