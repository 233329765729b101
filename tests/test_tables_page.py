"""The snippets and the table of types in docs/tables.md."""

import re

import pytest
import yaml
from click.testing import CliRunner
from helpers import REPO, snippets
from test_formats import read

from tfx_remap.cli import main

PAGE = "docs/tables.md"
CRITEO, ADULT, MOVIELENS = map(yaml.safe_load, snippets(PAGE, "yaml"))
TYPES = re.findall(r"^\| (`.*`) \| (int64|float32|string) \|", (REPO / PAGE).read_text(), re.MULTILINE)


def test_the_three_public_data_sets(tmp_path):
    clicks = read(tmp_path / "day_0", "0\t1\t\t68fd1e64\t00123456\n1\t2\t-1\t\t12345e67\n", **CRITEO)
    assert (clicks["I2"], clicks["C2"]) == ([[], [-1]], [[b"00123456"], [b"12345e67"]])
    adults = read(tmp_path / "adult.data", "39, State-gov, 77516, <=50K\n50, ?, 83311, >50K\n\n", **ADULT)
    assert (adults["age"], adults["workclass"]) == ([[39], [50]], [[b"State-gov"], [b"?"]])
    movies = read(tmp_path / "movies.dat", "73::Misérables, Les (1995)::Drama|War\n".encode("latin-1"), **MOVIELENS)
    assert movies == {"movie": [[73]], "title": [["Misérables, Les (1995)".encode()]], "genres": [[b"Drama|War"]]}


@pytest.mark.parametrize(("cells", "kind"), TYPES)
def test_types(tmp_path, cells, kind):
    (first,), *_ = read(tmp_path / "a.csv", "\n".join(["x", *cells.replace("`", "").split()]))["x"]
    assert type(first) is {"int64": int, "float32": float, "string": bytes}[kind]


def test_parquet_out_is_read_without_tensorflow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pets.csv").write_text("kind,kg\ncat,4.5\ncat,3\ndog,9\n")
    (tmp_path / "remap.yaml").write_text("features: {kind: {steps: [vocabulary, one_hot]}}\nlabels: [kind]")
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert CliRunner().invoke(main, snippets(PAGE, "sh")[0].split()[1:]).exit_code == 0
    exec(snippets(PAGE, "python")[0], names := {})
    assert (names["weights"].tolist(), names["kinds"].tolist()) == ([4.5, 3, 9], [[1, 0], [1, 0], [0, 1]])
