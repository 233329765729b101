"""Whole runs: what is stored, what tft makes of the graph, and the ids."""

import collections
import functools
import json
import shutil

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from helpers import (
    FLOATS,
    INTS,
    ONE_FLOAT,
    ONE_INT,
    ONE_TEXT,
    REPO,
    TEXTS,
    column,
    plain,
    records,
    schema_of,
    serialize,
    spec_of,
    stored,
    write_examples,
)

from tfx_remap import RemapError, Spec, apply, load, run, verify
from tfx_remap.compat import LOCAL_RUNNER

SPEC = Spec.from_text("""
features:
  kind: {from: name, steps: [relabel: {mapping: {tabby: cat, manx: cat, pug: dog, yak: ox}}, vocabulary]}
  a/b: {from: size, steps: [vocabulary]}
  a_b: {from: tags, steps: [vocabulary: {order: sorted, min_count: 2}]}
  hot: {from: size, steps: [vocabulary: {name: a/b}, one_hot]}
  legs: {steps: [vocabulary: {order: sorted, top_k: 3}]}
  weight: {steps: [fill_missing: {value: -1}]}
  points: {steps: [strip: {every: 3}, group: {size: 2}]}
labels: [kind]
omit: [note]
""")
SCHEMA = schema_of(
    ["weight", "name"], name=TEXTS, size=ONE_TEXT, tags=TEXTS, legs=ONE_INT, weight=FLOATS, points=INTS, note=TEXTS
)
TRAIN = [
    {
        "name": "pug",
        "size": "s",
        "tags": ["", "a\nb", "x"],
        "legs": 10,
        "weight": 2.5,
        "points": [1, 2, 3, 4, 5, 6],
        "note": "private",
    },
    {"name": "tabby", "size": "s", "tags": ["a\nb", ""], "legs": 9},
    {"name": "manx", "size": "<b>", "legs": -4},
]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run(
        SPEC,
        write_examples(folder / "in", train=TRAIN, eval=[{"name": "pug", "size": "<script>", "legs": 2}], test=[]),
        folder / "out",
        SCHEMA,
    )
    return folder / "out"


def test_stored_examples(out):
    assert stored(out)[0] == {
        "kind": [1],
        "a/b": [0],
        "a_b": [0, 1, 2],
        "hot": [1, 0, 0],
        "legs": [2],
        "weight": [2.5],
        "points": [1, 2, 4, 5],
        "size": [b"s"],
        "tags": [b"", b"a\nb", b"x"],
    }
    assert column(out, "weight") == [[2.5], [-1], [-1]]
    assert column(out, "legs") == [[2], [1], [0]]
    assert column(out, "hot", "eval") == [[0, 0, 1]]
    assert stored(out, "test") == []
    assert sorted(path.name for path in out.parent.iterdir()) == ["in", "out"]


def test_tft_reads_the_graph_as_its_own(out):
    graph = tft.TFTransformOutput(str(out / "transform_graph"))
    assert graph.vocabulary_by_name("a/b") == [b"s", b"<b>"]
    assert graph.vocabulary_size_by_name("kind") == 2
    assert graph.num_buckets_for_transformed_feature("a/b") == 3
    features = graph.transformed_feature_spec()
    assert (features["kind"], features["weight"], features["points"]) == (ONE_INT, ONE_FLOAT, INTS)
    parsed = tf.io.parse_example(records(out.parent / "in"), graph.raw_feature_spec())
    served = graph.transform_raw_features(parsed)
    assert {name: plain(tensor) for name, tensor in served.items()} == {name: column(out, name) for name in features}
    del parsed["name"]
    assert graph.transform_raw_features(parsed).keys() == features.keys() - {"kind"}


def test_tft_beam_applies_the_graph(out, tmp_path):
    graph = tft.TFTransformOutput(str(out / "transform_graph"))
    row = {"name": ["pug"], "size": ["s"], "tags": [], "legs": [9], "weight": [], "points": [], "note": []}
    with beam.Pipeline(runner=LOCAL_RUNNER) as pipeline, tft_beam.Context(str(tmp_path)):
        function = pipeline | tft_beam.ReadTransformFn(str(out / "transform_graph"))
        rows, _ = ((pipeline | beam.Create([row]), graph.raw_metadata), function) | tft_beam.TransformDataset()
        _ = rows | beam.Map(lambda found: (tmp_path / "kind").write_text(str(found["kind"])))
    assert (tmp_path / "kind").read_text() == "[1]"


def test_vocabulary_and_decode(out):
    graph = load(out)
    assert graph.vocabulary("a_b") == ["", "a\nb", None]
    assert graph.vocabulary("legs") == [-4, 9, 10, None]
    assert plain(graph.decode("kind", [[1], [0]])) == [[b"dog"], [b"cat"]]
    ids = tf.data.Dataset.from_tensors(tf.ragged.constant([[1, 2], []]))
    assert plain(next(iter(ids.map(lambda batch: graph.decode("a_b", batch))))) == [[b"a\nb", b"[UNK]"], []]
    with pytest.raises(tf.errors.InvalidArgumentError, match="ids from 0 to 1"):
        graph.decode("kind", [-1])
    with pytest.raises(RemapError, match="Did you mean 'kind'"):
        graph.vocabulary("knid")


def test_transform_takes_rows_and_batches_in_any_form(out):
    graph = load(out)
    batch = {
        "size": ["s", "xl"],
        "tags": tf.ragged.constant([[""], []]),
        "legs": np.array([9, 10], "uint8"),
        "weight": tf.ragged.constant([[], [1.0]]),
        "points": tf.ragged.constant([[1, 2, 3], []]),
        "extra": [7, 8],
    }
    expected = {
        "a/b": [0, 2],
        "a_b": [[0], []],
        "hot": [[1, 0, 0], [0, 0, 1]],
        "legs": [1, 2],
        "points": [[[1, 2]], []],
        "extra": [7, 8],
    }
    dataset = tf.data.Dataset.from_tensor_slices(batch)
    for result in (graph.transform(batch), next(iter(dataset.ragged_batch(2).map(graph.transform)))):
        assert {name: plain(result[name]) for name in expected} == expected
    assert {name: [plain(row[name]) for row in dataset.map(graph.transform)] for name in expected} == expected
    parse = functools.partial(
        tf.io.parse_single_example, features=tft.TFTransformOutput(str(out / "transform_graph")).raw_feature_spec()
    )
    rows = (
        tf.data.Dataset.from_tensor_slices(records(out.parent / "in"))
        .map(lambda record: parse(record))
        .map(graph.transform)
    )
    assert [plain(row["hot"]) for row in rows] == column(out, "hot")
    with pytest.raises(RemapError, match="'size' is missing"):
        graph.transform({name: value for name, value in batch.items() if name != "size"})
    with pytest.raises(tf.errors.InvalidArgumentError, match="Feature `kind`"):
        graph.transform({**batch, "name": ["", ""]})


def test_dataset(out):
    features, labels = next(iter(load(out).dataset(out / "transformed_examples/Split-train", split_labels=True)))
    assert (plain(labels), plain(features["points"])) == ([[1], [0], [0]], [[[1, 2], [4, 5]], [], []])
    assert list(load(out).dataset(out / "transformed_examples/Split-test")) == []
    with pytest.raises(RemapError, match="Name one split"):
        load(out).dataset(out / "transformed_examples")


def test_report(out):
    report = json.loads((out / "report/report.json").read_text())
    train = report["splits"]["train"]
    assert train["labels"]["kind"] == {
        "before": [{"value": name, "count": 1} for name in ("manx", "pug", "tabby")],
        "after": [{"value": "cat", "id": 0, "count": 2}, {"value": "dog", "id": 1, "count": 1}],
    }
    assert [(u["feature"], u["rate"], u["commonest"]) for u in train["unknown"]] == [
        ("a_b", 0.2, [{"value": "x", "count": 1}])
    ]
    assert (train["missing"]["weight"]["count"], train["removed"][0]["count"]) == (2, 2)
    assert report["mappings"][0]["first_never_hit"] == ["yak"]
    page = (out / "report/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not [text for text in ("<script", "private", "http:", "https:") if text in page]


def test_verify(out, tmp_path):
    assert verify(out / "transform_graph", out.parent / "in").rows == 4
    result = verify(out, write_examples(tmp_path, train=[*TRAIN[:2], {**TRAIN[2], "legs": 9}]), out)
    assert not result
    assert result.differences == [
        f"{tmp_path}/Split-train/data.gz, record 3: 'legs' is served as [1], but stored as [0]."
    ]


def test_apply(out, tmp_path):
    data = write_examples(tmp_path / "in", new=[{"size": "<b>", "legs": 1}])
    with pytest.raises(RemapError, match="label is missing"):
        apply(out, data, tmp_path / "out")
    apply(out, data, tmp_path / "out", labels=False)
    (row,) = stored(tmp_path / "out", "new")
    assert (row["a/b"], row["legs"], "kind" in row) == ([1], [3], False)


def test_a_newer_format_is_refused(out, tmp_path):
    shutil.copytree(out / "transform_graph", tmp_path / "graph")
    manifest = tmp_path / "graph/remap.json"
    manifest.write_text(json.dumps({**json.loads(manifest.read_text()), "format_version": 99}))
    with pytest.raises(RemapError, match="Upgrade tfx_remap"):
        load(tmp_path / "graph")


def test_a_graph_stored_in_format_1_still_opens():
    graph = load(REPO / "tests/data/graph_format_1")
    assert graph.vocabulary("size") == ["s", "m", None, "l"]
    result = graph.transform({"size": ["l", "xl"], "name": ["pug", "tabby"]})
    assert (plain(result["size"]), plain(result["kind"])) == ([3, 2], [1, 0])


def test_unusual_inputs_pass_through_and_cloud_style_uris_work(tmp_path):
    features = {
        "x": ONE_INT,
        "grid": tf.io.FixedLenFeature([2, 2], tf.int64),
        "sparse": tf.io.SparseFeature(["i"], "v", tf.float32, [9], already_sorted=True),
        "pairs": tf.io.RaggedFeature(tf.int64, "p", [tf.io.RaggedFeature.UniformRowLength(2)], tf.int64),
        "lists": tf.io.RaggedFeature(tf.int64, "l", [tf.io.RaggedFeature.RowLengths("n")], tf.int64),
    }
    row = {"x": [1], "grid": [1, 2, 3, 4], "i": [2, 7], "v": [0.5, 1.5], "p": [1, 2, 3, 4], "l": [5, 6, 7], "n": [1, 2]}
    with tf.io.TFRecordWriter("ram://bucket/in/data.tfrecord") as writer:
        writer.write(serialize(row))
    run(spec_of("vocabulary"), "ram://bucket/in/data.tfrecord", "ram://bucket/out", schema_of(**features))
    assert stored("ram://bucket/out") == [{**row, "x": [0]}]
    assert verify("ram://bucket/out/transform_graph", "ram://bucket/in/data.tfrecord")


def test_a_label_is_checked_in_a_run_even_if_it_equals_tft_s_stand_in(tmp_path):
    with pytest.raises(RemapError, match="not in the mapping"):
        run(
            spec_of("relabel: {mapping: {1: 0}}", labels=["x"]),
            write_examples(tmp_path / "in", train=[{"x": 0}]),
            tmp_path / "out",
        )


def test_vocabularies_equal_a_plain_count(tmp_path):
    rng = np.random.default_rng(0)
    rows = [{"x": [b"%d" % v for v in rng.zipf(1.3, rng.integers(4))]} for _ in range(20_000)]
    spec = Spec.from_text(
        "features: {x: {steps: [vocabulary: {top_k: 300}]}, y: {from: x, steps: [split, vocabulary: {min_count: 3}]}}"
    )
    run(spec, write_examples(tmp_path / "in", train=rows), tmp_path / "out")
    counts = collections.Counter(token.decode() for row in rows for token in row["x"])
    ranked = sorted(counts, key=lambda token: (counts[token], token), reverse=True)
    graph = load(tmp_path / "out")
    assert graph.vocabulary("x") == [*ranked[:300], None]
    assert graph.vocabulary("y") == [*(token for token in ranked if counts[token] >= 3), None]


def test_text_of_fixed_width_stays_in_its_row(tmp_path):
    data = write_examples(tmp_path / "in", train=[{"x": "red square"}, {"x": "blue"}])
    run(spec_of("split", "pad: {length: 3, value: PAD}"), data, tmp_path / "out")
    assert column(tmp_path / "out", "x") == [[b"red", b"square", b"PAD"], [b"blue", b"PAD", b"PAD"]]
