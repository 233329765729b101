"""A run proves its own output, and says what is probably a mistake."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from helpers import ONE_FLOAT, ONE_INT, ONE_TEXT, column, picture, schema_of, spec_of, write_examples

from tfx_remap import RemapError, Spec, run
from tfx_remap.formats import columns
from tfx_remap.steps import token_counts


@pytest.mark.parametrize("output_format", ["tfrecord", "parquet"])
def test_a_conversion_that_mixes_rows_fails_the_run(tmp_path, monkeypatch, output_format):
    def by_column(tensor):
        if tensor.dtype != tf.string or tensor.ndim < 2:
            return sound(tensor)
        return pa.array(tf.reshape(tf.transpose(tensor), [-1]).numpy(), pa.large_binary())

    sound = columns.to_arrow
    monkeypatch.setattr(columns, "to_arrow", by_column)
    data = write_examples(tmp_path / "in", train=[{"x": "red square"}, {"x": "blue"}])
    with pytest.raises(RemapError, match=r"own check failed at .*record 1: 'x' is stored as \[b'red', b'blue'"):
        run(spec_of("split", "pad: {length: 3, value: PAD}"), data, tmp_path / "out", output_format=output_format)
    assert not (tmp_path / "out").exists()


def test_a_vocabulary_that_lacks_a_token_fails_the_run(tmp_path, monkeypatch):
    sound = token_counts.count
    monkeypatch.setattr(token_counts, "count", lambda values: sound(values)[:-1])
    with pytest.raises(RemapError, match="lacks its value 'b'"):
        run(spec_of("vocabulary"), write_examples(tmp_path / "in", train=[{"x": v} for v in "aab"]), tmp_path / "out")


def one_row_only(x):
    with tf.control_dependencies([tf.debugging.assert_equal(tf.shape(x)[0], 1)]):
        return x + 1


def any_length(x):
    return tf.strings.split(tf.strings.as_string(x[:, 0]), ".").to_tensor()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - tf.reduce_mean(x), "own check failed.*\n.*depends on the other rows"),
        (one_row_only, "fails on a batch of 2 rows, but on none of them alone"),
        (any_length, "a row's must be known"),
    ],
)
def test_a_function_that_could_not_serve_fails_the_run(tmp_path, function, message):
    data = write_examples(tmp_path / "in", train=[{"x": float(x)} for x in range(64)])
    with pytest.raises(RemapError, match=message):
        run(None, data, tmp_path / "out", schema_of(x=ONE_FLOAT), preprocessing_fn=lambda f: {"x": function(f["x"])})


def test_a_function_may_draw_random_numbers(tmp_path):
    data = write_examples(tmp_path / "in", train=[{"x": 1.0}] * 9)
    noisy = lambda f: {"x": f["x"] + tf.random.uniform(tf.shape(f["x"]))}  # noqa: E731
    run(None, data, tmp_path / "out", schema_of(x=ONE_FLOAT), preprocessing_fn=noisy)
    assert all(1 <= x <= 2 for (x,) in column(tmp_path / "out", "x"))


def test_a_run_with_too_many_bad_rows_leaves_its_report_and_names_each_file(tmp_path):
    for name, content in {
        "a.png": picture(np.zeros([2, 2])),
        "b.png": b"no image",
        "c.jpg": b"\xff\xd8\xff\xe0",
    }.items():
        (tmp_path / name).write_bytes(content)
    data = write_examples(tmp_path / "in", train=[{"path": name} for name in ("a.png", "b.png", "c.jpg")])
    spec = spec_of("decode_image", "resize: {size: [1, 1]}", files={"x": "path"}, max_bad_rows=0.5)
    with pytest.raises(RemapError, match=r"(?s)2 of the 3 rows.*the file b\.png") as error:
        run(spec, data, tmp_path / "out", files_root=tmp_path)
    (folder,) = re.findall(r"are in (.*)\.$", str(error.value))
    with open(f"{folder}/report/report.json") as report:
        assert json.load(report)["splits"]["train"]["rows_rejected"] == 2
    (reasons,) = tf.io.gfile.glob(f"{folder}/rejected_examples/Reasons-train/*")
    with open(reasons) as lines:
        assert [json.loads(line)["value"].split()[2] for line in lines] == ["b.png", "c.jpg"]


def test_what_is_probably_a_mistake_is_named(tmp_path, caplog):
    spec = Spec.from_text("""
    features:
      y: {steps: [vocabulary]}
      size: {steps: [relabel: {mapping: {S: 0}, default: 1}]}
      grade: {steps: [vocabulary: {values: [1, 2]}]}
    labels: [y, grade]
    omit: [note]
    """)
    rows = [{"y": y, "size": "s", "grade": 1, "note": "a", "age": 3} for y in ("Café", "cafe\u0301 ", "", "<b>")]
    schema = schema_of(y=ONE_TEXT, size=ONE_TEXT, grade=ONE_INT, note=ONE_TEXT)
    report = run(spec, write_examples(tmp_path / "in", train=rows), tmp_path / "out", schema)
    expected = [
        "100% of the values",
        "differ only in case",
        "'y' has an empty class",
        "no row in split 'train' is '2'",
        "'age'",
    ]
    assert [part in warning for part, warning in zip(expected, report["warnings"], strict=True)] == [True] * 5
    assert [record.message for record in caplog.records if record.name == "tfx_remap"] == report["warnings"]
    page = (tmp_path / "out/report/report.html").read_text()
    assert page.index("differ only in case") < page.index("Rows in")
    assert "<b>" not in page.split("</style>")[1]


def test_a_clean_run_warns_of_nothing(tmp_path):
    data = write_examples(tmp_path / "in", train=[{"x": v} for v in "aab"])
    assert run(spec_of("vocabulary", labels=["x"]), data, tmp_path / "out")["warnings"] == []
