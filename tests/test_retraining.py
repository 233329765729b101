"""Ids across runs, and beside tft's own."""

import shutil

import apache_beam as beam
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from helpers import ONE_INT, ONE_TEXT, REPO, column, plain, schema_of, spec_of, write_examples

from tfx_remap import RemapError, Spec, load, run
from tfx_remap.compat import LOCAL_RUNNER


@pytest.fixture
def train(tmp_path):
    def train(spec, values, previous=None, unseen=()):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        data = write_examples(folder / "in", train=[{"x": v} for v in values], eval=[{"x": v} for v in unseen])
        train.report = run(spec, data, folder / "out", schema_of(x=ONE_TEXT), previous)
        return folder / "out"

    return train


def test_every_id_holds_over_three_runs(train):
    spec, unseen = spec_of("vocabulary: {buckets: 2, top_k: 2}"), [*"uvwxyz", "__remap__:!unknown0"]
    first = train(spec, "aab", unseen=unseen)
    second = train(spec, "bbbbcccdde", first, unseen)
    assert [entry["value"] for entry in train.report["vocabularies"]["x"]["first_added"]] == ["c"]
    third = train(spec_of("vocabulary: {buckets: 2, name: renamed}"), ["", "e", "e"], second, unseen)
    assert load(third).vocabulary("x") == ["a", "b", None, None, "c", "e", ""]
    assert column(first, "x", "eval") == column(second, "x", "eval") == column(third, "x", "eval")
    assert {row[0] for row in column(third, "x", "eval")} == {2, 3}
    with pytest.raises(RemapError, match="Set `buckets: 2`"):
        train(spec_of("vocabulary"), "a", third)


def test_a_renamed_output_keeps_its_ids(train):
    renamed = Spec.from_text("features: {y: {from: x, steps: [vocabulary]}}")
    assert load(train(renamed, "ccb", train(spec_of("vocabulary"), "aab"))).vocabulary("y") == ["a", "b", None, "c"]


def test_a_function_s_vocabulary_must_move_to_the_spec_to_keep_its_ids(train, tmp_path):
    def function(inputs):
        return {"x": tft.compute_and_apply_vocabulary(inputs["x"], num_oov_buckets=1, vocab_filename="letters")}

    data, schema = write_examples(tmp_path / "in", train=[{"x": v} for v in "aab"]), schema_of(x=ONE_TEXT)
    run(None, data, tmp_path / "first", schema, preprocessing_fn=function)
    with pytest.raises(RemapError, match="cannot hold the ids of 'letters'"):
        run(None, data, tmp_path / "second", schema, tmp_path / "first", preprocessing_fn=function)
    moved = train(spec_of("vocabulary"), "ccb", tmp_path / "first")
    run(spec_of("vocabulary"), data, tmp_path / "third", schema, moved, preprocessing_fn=dict)
    assert load(moved).vocabulary("x") == load(tmp_path / "third").vocabulary("x") == ["a", "b", None, "c"]


def test_fixed_values_may_only_grow(train):
    first = train(spec_of("vocabulary: {values: [a, b]}"), "a")
    assert column(train(spec_of("vocabulary: {values: [a, b, c]}", "one_hot"), "cz", first), "x") == [
        [0, 0, 0, 1],
        [0, 0, 1, 0],
    ]
    with pytest.raises(RemapError, match="would change the ids"):
        train(spec_of("vocabulary: {values: [b, a]}"), "a", first)


def with_tft(function, rows, schema, folder):
    """The transformed rows, with the graph left in `folder`."""
    with beam.Pipeline(runner=LOCAL_RUNNER) as pipeline, tft_beam.Context(str(folder / "tmp")):
        data = pipeline | beam.Create([{name: [value] for name, value in row.items()} for row in rows])
        graph = (data, tft.DatasetMetadata(schema)) | tft_beam.AnalyzeDataset(function)
        _ = graph | tft_beam.WriteTransformFn(str(folder))
    return tft.TFTransformOutput(str(folder))


def served(graph, rows):
    batch = {name: tf.constant([[row[name]] for row in rows]) for name in rows[0]}
    batch = {name: tf.cast(tensor, tf.int64) if tensor.dtype == tf.int32 else tensor for name, tensor in batch.items()}
    return {name: plain(tensor) for name, tensor in graph.transform_raw_features(batch).items()}


def random_rows(seed, count=200):
    rng = np.random.default_rng(seed)
    return [
        {"word": f"w{rng.zipf(1.4)}", "code": int(rng.integers(-20, 150)), "class": str(rng.integers(3))}
        for _ in range(count)
    ]


SCHEMA = schema_of(word=ONE_TEXT, code=ONE_INT, **{"class": ONE_TEXT})


def test_ids_equal_tft_s_and_carry_on_from_its_graph(tmp_path):
    def by_hand(inputs):
        return {
            "word": tft.compute_and_apply_vocabulary(inputs["word"], num_oov_buckets=1, vocab_filename="words"),
            "code_xf": tft.compute_and_apply_vocabulary(inputs["code"], num_oov_buckets=3),
            "class": tft.compute_and_apply_vocabulary(inputs["class"], store_frequency=True),
        }

    old, new = random_rows(0), random_rows(1)
    stock = with_tft(by_hand, old, SCHEMA, tmp_path / "stock")
    spec = Spec.from_text(
        "features: {word: &v {steps: [vocabulary]}, code: {steps: [vocabulary: {buckets: 3}]}, class: *v}"
    )
    run(spec, write_examples(tmp_path / "old", train=old, eval=new), tmp_path / "same", SCHEMA)
    run(spec, write_examples(tmp_path / "new", train=new[:50], eval=old), tmp_path / "next", SCHEMA, tmp_path / "stock")
    for ours, theirs in (("word", "word"), ("code", "code_xf"), ("class", "class")):
        assert column(tmp_path / "same", ours, "eval") == served(stock, new)[theirs]
        assert column(tmp_path / "next", ours, "eval") == served(stock, old)[theirs]
    size = stock.vocabulary_size_by_name("words")
    grown = load(tmp_path / "next").vocabulary("word")
    assert grown.index(None) == size < len(grown) - 1
    with pytest.raises(RemapError, match="buckets: 3"):
        run(
            Spec.from_text("features: {code: {steps: [vocabulary]}}"),
            tmp_path / "new",
            tmp_path / "no",
            SCHEMA,
            tmp_path / "stock",
        )


def test_a_spec_inside_stock_tft_gives_what_remap_gives(tmp_path):
    spec = Spec.from_text("""
    features:
      word: {steps: [relabel: {mapping: {w1: ""}, unknown: keep}, vocabulary: {top_k: 5}, one_hot]}
      code: {steps: [vocabulary: {order: sorted}]}
      class: {steps: [relabel: {mapping: {0: a, 1: b, 2: b}}, vocabulary]}
      fixed: {from: word, steps: [vocabulary: {values: [w2]}]}
    labels: [class]
    """)

    def scaled(features):
        return {**features, "scaled": tft.scale_to_0_1(features["code"])}

    rows = random_rows(2)
    stock = with_tft(lambda inputs: scaled(spec.preprocessing_fn(inputs)), rows, SCHEMA, tmp_path / "stock")
    run(spec, write_examples(tmp_path / "in", train=rows), tmp_path / "out", SCHEMA, preprocessing_fn=scaled)
    ours = tft.TFTransformOutput(str(tmp_path / "out/transform_graph"))
    expected = {name: column(tmp_path / "out", name) for name in [*spec.outputs, "scaled"]}
    assert max(expected["scaled"]) == [1]
    assert len(set(map(tuple, expected["scaled"]))) > 50
    for graph in (stock, ours):
        assert served(graph, rows) == expected
        assert graph.vocabulary_by_name("class") == [b"a", b"b"]
        assert graph.num_buckets_for_transformed_feature("fixed") == 2
        assert "class" not in served(graph, [{"word": "w1", "code": 1}])
        with pytest.raises(tf.errors.InvalidArgumentError, match="not in the mapping"):
            served(graph, [{"word": "w1", "code": 1, "class": "9"}])


@pytest.mark.parametrize("buckets", [1, 2])
def test_ids_carry_on_from_a_spec_inside_stock_tft(train, tmp_path, buckets):
    spec = spec_of(f"vocabulary: {{buckets: {buckets}}}")
    with_tft(spec.preprocessing_fn, [{"x": v} for v in ("a", "a", "")], schema_of(x=ONE_TEXT), tmp_path / "stock")
    assert load(train(spec, ["c", ""], tmp_path / "stock")).vocabulary("x") == ["a", "", *[None] * buckets, "c"]


def test_stock_tft_refuses_a_label_that_equals_its_stand_in(tmp_path):
    function = spec_of("relabel: {mapping: {1: 0}}", labels=["x"]).preprocessing_fn
    assert served(with_tft(function, [{"x": 1}], schema_of(x=ONE_INT), tmp_path / "good"), [{"x": 1}]) == {"x": [[0]]}
    with pytest.raises(Exception, match="not in the mapping"):
        with_tft(function, [{"x": 0}], schema_of(x=ONE_INT), tmp_path / "bad")


def test_a_user_s_function_sees_only_good_rows_and_its_assertions_count(tmp_path):
    def function(features):
        with tf.control_dependencies(
            [tf.debugging.assert_less(features["x"], tf.constant(100, tf.int64), "too large")]
        ):
            return {"x": features["x"] - tft.min(features["x"])}

    spec = spec_of("cast: {to: int64}", max_bad_rows=0.5, drop_rows={"x": [1]})
    data = write_examples(
        tmp_path / "in", train=[{"x": v} for v in ("5", "no", "1", "7")], eval=[{"x": "9"}, {"x": "500"}]
    )
    report = run(spec, data, tmp_path / "out", schema_of(x=ONE_TEXT), preprocessing_fn=function)
    assert (column(tmp_path / "out", "x"), column(tmp_path / "out", "x", "eval")) == ([[0], [2]], [[4]])
    assert [split["rows_rejected"] for split in report["splits"].values()] == [1, 1]


@pytest.fixture(scope="module")
def stock_graph(tmp_path_factory):
    def by_hand(inputs):
        return {"x": tft.compute_and_apply_vocabulary(inputs["x"], num_oov_buckets=3, vocab_filename="x")}

    folder = tmp_path_factory.mktemp("stock")
    with_tft(by_hand, [{"x": v} for v in ("", "", "a\nb", "a", "a", "b", "c")], schema_of(x=ONE_TEXT), folder)
    return folder


def test_what_transform_left_unknown_keeps_its_bucket_in_every_later_run(train, stock_graph):
    spec, values = spec_of("vocabulary: {buckets: 3}"), ["", "a\nb", "a"]
    expected = served(tft.TFTransformOutput(str(stock_graph)), [{"x": v} for v in values])["x"]
    moved = train(spec, values, stock_graph)
    assert column(moved, "x") == column(train(spec, values, moved), "x") == expected
    assert train.report["vocabularies"]["x"]["ids"] == 6


def test_a_damaged_or_blank_previous_graph_is_refused(train, stock_graph, tmp_path_factory):
    spec = spec_of("vocabulary: {buckets: 3}")
    copy = shutil.copytree(stock_graph, tmp_path_factory.mktemp("copy") / "graph")
    ours = train(spec, "aabc") / "transform_graph"
    for graph, text in ((copy, "a\nc\n"), (ours, "a\nc\n"), (ours, "a\nb\nc\n")):
        (graph / "transform_fn/assets/x").write_text(text)
        with pytest.raises(RemapError, match="truncated or edited"):
            train(spec, "a", graph)
    with pytest.raises(RemapError, match="truncated or edited"):
        load(ours).transform({"x": ["a"]})
    with pytest.raises(RemapError, match="previous_graph is empty"):
        train(spec, "a", "")


def test_a_change_from_text_to_integers_keeps_ids_or_is_refused(train):
    integers = spec_of("cast: {to: int64}", "vocabulary")
    text = train(spec_of("vocabulary"), ["7", "7", "none", "008"])
    assert load(train(integers, ["7", "9"], text)).vocabulary("x") == [7, "none", "008", None, 9]
    with pytest.raises(RemapError, match="'008' in previous_graph is now '8'"):
        train(integers, ["8"], text)


def test_a_vocabulary_that_continues_nothing_says_so(train):
    train(
        Spec.from_text("features: {x: &v {steps: [vocabulary]}, y: {from: x, <<: *v}}"),
        "ab",
        train(spec_of("vocabulary"), "a"),
    )
    assert [(v["continues"], v["added"]) for v in train.report["vocabularies"].values()] == [("x", 1), (None, 2)]
    assert train.report["warnings"] == ["previous_graph has nothing for 'y', which is learnt afresh."]


def test_a_graph_stored_in_format_1_continues(tmp_path):
    earlier = load(REPO / "tests/data/graph_format_1")
    data = write_examples(tmp_path / "in", train=[{"size": size, "name": "pug"} for size in ("xl", "l")])
    run(earlier.spec, data, tmp_path / "out", previous_graph=REPO / "tests/data/graph_format_1")
    assert load(tmp_path / "out").vocabulary("size") == ["s", "m", None, "l", "xl"]
    assert column(tmp_path / "out", "kind") == [[1], [1]]


def test_learnt_steps_in_a_row_and_waived_labels_inside_stock_tft(tmp_path):
    spec = Spec.from_text("""
    features:
      code: {steps: [bucketize: {buckets: 4}, scale: {to: unit}]}
      word: {steps: [vocabulary: {padding: true, capacity: 6}]}
      class: {steps: [cast: {to: int64}]}
      sign: {from: class, steps: [relabel: {mapping: {0: -1, 1: 1, 2: 1}}]}
    labels: [class, sign]
    """)
    rows = random_rows(3)
    stock = with_tft(spec.preprocessing_fn, rows, SCHEMA, tmp_path / "stock")
    run(spec, write_examples(tmp_path / "in", train=rows), tmp_path / "out", SCHEMA)
    assert served(stock, rows) == {name: column(tmp_path / "out", name) for name in spec.outputs}
    waived = served(stock, [{**rows[0], "class": ""}])
    assert (waived["class"], waived["sign"]) == ([[-1]], [[-2]])


def test_stock_tft_refuses_a_label_that_a_capped_vocabulary_lacks(tmp_path):
    function = spec_of("vocabulary: {min_count: 2}", labels=["x"]).preprocessing_fn
    with pytest.raises(Exception, match="not in the vocabulary"):
        with_tft(function, [{"x": v} for v in ("", "a", "a")], schema_of(x=ONE_TEXT), tmp_path)
