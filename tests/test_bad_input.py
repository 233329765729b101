"""Nothing is lost, and nothing is half written."""

import gzip
import json
import signal
import subprocess
import sys
import time

import apache_beam as beam
import pytest
import tensorflow as tf
from helpers import INTS, ONE_INT, ONE_TEXT, TEXTS, column, records, schema_of, serialize, spec_of, write_examples

from tfx_remap import RemapError, Spec, load, run
from tfx_remap.engine import application, screening
from tfx_remap.engine.shards import ShareWriter
from tfx_remap.formats import sharing, tfrecord

SCHEMA = schema_of(["y"], x=ONE_INT, y=TEXTS, note=TEXTS)
SPEC = Spec.from_text(
    "features: {x: {steps: [relabel: {mapping: {1: 10, 2: 20}}]}, y: {steps: [vocabulary]}}\nlabels: [y]"
)
BAD = {
    "Feature 'x', step 1 (relabel)": {"x": 7741, "y": "b1"},
    "Feature 'x', schema: the schema requires 1": {"x": [1, 2], "y": "b2"},
    "Feature 'x', schema: the schema says int64_list": {"x": "one", "y": "b3"},
    "Feature 'y', result: the label is missing": {"x": 1},
    "Feature 'y', schema: the row has several": {"x": 1, "y": ["b4", "b5"]},
    "not a tf.Example": b"\xff\xff",
}


@pytest.mark.parametrize("message", BAD)
def test_the_first_bad_row_fails_the_run(tmp_path, message):
    bad = BAD[message] if isinstance(BAD[message], bytes) else {**BAD[message], "note": "private"}
    data = write_examples(tmp_path / "in", train=[{"x": 1, "y": "a"}] * 2 + [bad] * 2)
    with pytest.raises(RemapError) as error:
        run(SPEC, data, tmp_path / "out", SCHEMA)
    text = str(error.value)
    assert text.startswith(f"Bad row in split 'train', {data}/Split-train/data.gz, record 3.")
    assert message in text
    assert "private" not in text
    assert len(text.splitlines()) <= 4
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_malformed_record_stays_out_of_the_log(tmp_path, capfdbinary):
    data = write_examples(tmp_path / "in", train=[serialize({"note": "private", "x": 1, "y": "a"})[:-2]])
    with pytest.raises(RemapError, match=r"not a tf\.Example"):
        run(SPEC, data, tmp_path / "out", SCHEMA)
    assert b"private" not in b"".join(capfdbinary.readouterr())


def test_every_row_is_stored_dropped_or_rejected(tmp_path):
    good = [{"x": 1, "y": "a", "note": "ok"}, {"x": 2, "y": "c", "note": ["other", "ok"]}]
    unwanted = [{"x": 99, "y": "junk", "note": "ok"}, {"x": 1, "y": "d"}]
    bad = [row if isinstance(row, bytes) else {**row, "note": "ok"} for row in BAD.values()]
    data = write_examples(tmp_path / "in", train=[good[0], *bad, *unwanted, good[1]] * 1000, eval=unwanted)
    spec = SPEC.replace(max_bad_rows=0.6, drop_rows={"y": "junk"}, keep_rows={"note": ["ok"]})
    report = run(spec, data, tmp_path / "out", SCHEMA)
    counts = [report["splits"]["train"][f"rows_{key}"] for key in ("in", "out", "dropped", "rejected")]
    assert counts == [10_000, 2000, 2000, 6000]
    assert column(tmp_path / "out", "x") == [[10], [20]] * 1000
    assert column(tmp_path / "out", "x", "eval") == []
    assert load(tmp_path / "out").vocabulary("y") == ["a", "c"]
    assert records(tmp_path / "out/rejected_examples") == [serialize(row) for row in bad] * 1000
    (reasons,) = (tmp_path / "out/rejected_examples/Reasons-train").iterdir()
    reason = json.loads(reasons.read_text().splitlines()[-6])
    assert (reason["place"], reason["feature"], reason["value"]) == ("record 9992", "x", "7741")
    with pytest.raises(RemapError, match=r"(?s)6,000 of the 10,000 rows.*max_bad_rows.*record 2\..*7741"):
        run(spec.replace(max_bad_rows=0.59), data, tmp_path / "less", SCHEMA)


WHOLE = tfrecord.compressed([serialize({"x": i}) for i in range(3000)])
RAW = gzip.decompress(WHOLE)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.gz", WHOLE[:-4]),
        ("a.gz", WHOLE[: len(WHOLE) // 2]),
        ("a.gz", WHOLE[:999] + b"\0\0\0" + WHOLE[1002:]),
        ("a.gz", b""),
        ("a.gz", gzip.compress(RAW[:-1])),
        ("a.tfrecord", RAW[:-20]),
        ("a.tfrecord", RAW.replace(b"\x01x", b"\x01y", 1)),
        ("a.tfrecord", b"name,size\nRex,large\n"),
        ("a.parquet", b"PAR1 and no more"),
        ("a.csv.gz", gzip.compress(b"x\n1\n" * 99)[:-9]),
    ],
    ids=range(10),
)
def test_a_damaged_file_always_fails_the_run_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(RemapError, match=f"{name} is (truncated or )?corrupt"):
        run(spec_of("vocabulary", max_bad_rows=1), tmp_path / name, tmp_path / "out", schema_of(x=INTS))


def test_an_output_is_replaced_only_on_request_and_only_by_a_finished_one(tmp_path):
    out, schema = tmp_path / "out", schema_of(x=ONE_INT)
    first, second = (write_examples(tmp_path / str(n), train=[{"x": n}]) for n in (1, 2))
    run(spec_of(), first, out, schema)
    (out / "notes.txt").write_text("mine")
    for spec, data, overwrite, message in [
        (spec_of(), second, False, "already exists"),
        (spec_of("relabel: {mapping: {1: 0}}"), second, True, "Bad row"),
        (spec_of(), out / "transformed_examples", True, "would delete the input"),
    ]:
        with pytest.raises(RemapError, match=message):
            run(spec, data, out, schema, overwrite=overwrite)
    assert column(out, "x") == [[1]]
    run(spec_of(), second, out, schema, previous_graph=out, overwrite=True)
    assert column(out, "x") == [[2]]
    assert sorted(path.name for path in out.iterdir()) == [
        "notes.txt",
        "rejected_examples",
        "report",
        "transform_graph",
        "transformed_examples",
    ]


def test_a_killed_run_leaves_nothing_that_looks_finished(tmp_path):
    (tmp_path / "in.gz").write_bytes(WHOLE * 3000)
    (tmp_path / "remap.yaml").write_text("features: {x: {steps: [cast: {to: string}]}}")
    (tmp_path / "schema.pbtxt").write_text(str(schema_of(x=ONE_INT)))
    arguments = ["run", "remap.yaml", "--input", "in.gz", "--schema", "schema.pbtxt", "--output", "out"]
    with subprocess.Popen([sys.executable, "-m", "tfx_remap", *arguments], cwd=tmp_path) as process:
        while process.poll() is None and not any(path.stat().st_size for path in tmp_path.glob(".out.*/*/*/examples")):
            time.sleep(0.05)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert sorted(path.name for path in tmp_path.iterdir() if not path.name.startswith(".")) == [
        "in.gz",
        "remap.yaml",
        "schema.pbtxt",
    ]


def test_a_bundle_that_fails_once_is_neither_lost_nor_doubled(tmp_path, monkeypatch):
    """The local runners give up on a failure, so the retry that a cluster would make is made here."""
    process, apply_share, calls = ShareWriter._process, application._apply, []

    def failing_once(*args):
        calls.append(args)
        if len(calls) == 2:
            raise ConnectionError
        return process(*args)

    def retried(*args):
        with pytest.raises(ConnectionError):
            list(apply_share(*args))
        list(apply_share(*args))  # an attempt that finishes, but whose result is lost
        return apply_share(*args)

    real_map = beam.FlatMap
    monkeypatch.setattr(ShareWriter, "_process", failing_once)
    monkeypatch.setattr(application, "_retried", retried, raising=False)
    monkeypatch.setattr(beam, "FlatMap", lambda fn, *args: real_map(_call_retried if fn is apply_share else fn, *args))
    monkeypatch.setattr(screening, "MOST_CHUNK_ROWS", sharing.CHUNK_ROWS)
    rows = [{"x": f"{i}" if i % 100 else "bad"} for i in range(3 * sharing.CHUNK_ROWS)]
    report = run(
        spec_of("cast: {to: int64}", max_bad_rows=0.1),
        write_examples(tmp_path / "in", train=rows),
        tmp_path / "out",
        schema_of(x=ONE_TEXT),
    )
    assert len(calls) > 7
    assert column(tmp_path / "out", "x") == [[i] for i in range(len(rows)) if i % 100]
    assert report["splits"]["train"]["rows_rejected"] == len(records(tmp_path / "out/rejected_examples")) == 246
    assert report["splits"]["train"]["rows_in"] == len(rows)


def _call_retried(*args):
    return application._retried(*args)


def test_missing_files_are_one_line_of_the_report_and_each_is_named_in_its_reason(tmp_path):
    (tmp_path / "there").write_text("content")
    data = write_examples(tmp_path / "in", train=[{"path": name} for name in ("gone", "there", "lost")])
    spec = {"files": {"data": "path"}, "max_bad_rows": 1}
    report = run(spec, data, tmp_path / "out", schema_of(path=ONE_TEXT), files_root=tmp_path)
    assert [entry["count"] for entry in report["splits"]["train"]["rejected"]] == [2]
    (reasons,) = tmp_path.glob("out/rejected_examples/Reasons-train/*")
    first, second = reasons.read_text().splitlines()
    assert "gone does not exist" in first and "lost does not exist" in second


def test_a_run_and_tf_data_open_the_same_files(tmp_path, monkeypatch):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/one").write_text("content")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    good = ["folder/one", "./folder/one", "folder\\one", "~/folder/one", str(tmp_path / "folder/one")]
    bad = ["folder/one\0.png", "folder", "folder/one/more", "x" * 5000, b"\xff"]
    data = write_examples(tmp_path / "in", train=[{"path": path} for path in (*good, *bad)])
    spec = Spec(files={"data": "path"}, max_bad_rows=1)
    run(spec, data, tmp_path / "out", schema_of(path=ONE_TEXT))
    assert column(tmp_path / "out", "data") == [[b"content"]] * len(good)
    function = spec.replace(max_bad_rows=0).as_function()
    assert function({"path": tf.constant(good)})["data"].numpy().tolist() == [b"content"] * len(good)
    with pytest.raises(tf.errors.NotFoundError):
        function({"path": tf.constant(bad[:1])})
