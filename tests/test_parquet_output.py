"""Transformed examples stored as Parquet."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import TEXTS, schema_of, stored, write_examples

from tfx_remap import RemapError, Spec, apply, run, verify
from tfx_remap.engine import screening

SPEC = Spec.from_text("""
features:
  kind: {steps: [vocabulary]}
  hot: {from: y, steps: [one_hot: {depth: 2}]}
  words: {steps: [split]}
drop_rows: {name: [gone]}
""")
HEADER = "kind,y,words,name,kg\n"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    (folder / "in").mkdir()
    (folder / "in/train.csv").write_text(f"{HEADER}cat,0,a b,Zoë,1.5\n,1,,,\ncat,1,c,Rex,2\n")
    (folder / "in/test.csv").write_text(f"{HEADER}dog,0,a,gone,1\n")
    run(SPEC, folder / "in", folder / "out", output_format="parquet")
    return folder


def test_one_value_a_row_is_a_plain_column(root):
    assert pq.read_table(root / "out/transformed_examples/Split-train").to_pydict() == {
        "hot": [[1, 0], [0, 1], [0, 1]],
        "kg": [1.5, None, 2.0],
        "kind": [0, None, 0],
        "name": ["Zoë", None, "Rex"],
        "words": [["a", "b"], [], ["c"]],
        "y": [0, 1, 1],
    }
    empty = pd.read_parquet(root / "out/transformed_examples/Split-test")
    assert (len(empty), list(empty)) == (0, ["hot", "kg", "kind", "name", "words", "y"])
    assert verify(root / "out/transform_graph", root / "in")


def test_it_holds_what_tfrecord_holds(root, tmp_path):
    apply(root / "out", root / "in", tmp_path / "records")
    run({}, root / "out/transformed_examples", tmp_path / "converted")
    assert stored(tmp_path / "converted") == stored(tmp_path / "records")


def test_one_value_that_is_not_text_makes_bytes_of_its_column_in_every_shard(tmp_path, monkeypatch):
    monkeypatch.setattr(screening, "MOST_CHUNK_ROWS", 1)
    rows = [{"a": "x", "b": ["x", "y"]}, {"a": "y", "b": [b"\xff"]}]
    data = write_examples(tmp_path / "in", train=rows, eval=rows[:1], test=[])
    run({}, data, tmp_path / "out", output_format="parquet")
    files = sorted((tmp_path / "out/transformed_examples").glob("*/*"))
    assert [pq.read_table(file)["b"].to_pylist() for file in files] == [[[b"x", b"y"]], [], [[b"x", b"y"], [b"\xff"]]]
    assert {(schema.types[0], schema.types[1].value_type) for schema in map(pq.read_schema, files)} == {
        (pa.string(), pa.binary())
    }


def test_a_second_value_is_never_cut_off(tmp_path):
    data = write_examples(tmp_path / "in", train=[{"a": ["x", "y"]}])
    with pytest.raises(RemapError, match="several values of 'a'"):
        run({}, data, tmp_path / "out", schema_of(singles=["a"], a=TEXTS), output_format="parquet")


def test_an_unknown_format_is_refused(root, tmp_path):
    with pytest.raises(RemapError, match="Did you mean 'parquet'"):
        run(SPEC, root / "in", tmp_path / "out", output_format="parket")
