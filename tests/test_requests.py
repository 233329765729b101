"""Lists, gaps and feature lists on their way to an export, and back from the stored files."""

import json

import keras
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from helpers import REPO, column, plain, snippets, write_examples

from tfx_remap import RemapError, Spec, load, run, verify

HISTORIES, TAGS = map(Spec.from_text, snippets("docs/sequences.md", "yaml"))
NAMES = ["item", "history", "hours_ago"]
TABLE = [
    [json.loads(cell.strip(" `")) for cell in line.strip("|").split("|")]
    for line in (REPO / "docs/sequences.md").read_text().splitlines()
    if line.startswith('| `"')
]


def exported(output, names):
    """The signatures of a model that answers with what it is fed."""
    graph = load(output)
    specs = {name: graph.output_specs[name] for name in names}
    inputs = {name: keras.Input(spec.shape[1:], name=name, dtype=spec.dtype.name) for name, spec in specs.items()}
    graph.export(keras.Model(inputs, {name: keras.layers.Identity()(inputs[name]) for name in names}), output / "model")
    return tf.saved_model.load(str(output / "model"))


def send(model, signature="tensors_with_lengths", **columns):
    specs = model.signatures[signature].structured_input_signature[1]
    answer = model.signatures[signature](**{key: tf.constant(columns[key], specs[key].dtype) for key in columns})
    return {name: plain(tensor) for name, tensor in answer.items()}


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    """The manual's rows as JSON Lines in named splits, stored as Parquet."""
    root = tmp_path_factory.mktemp("histories")
    rows = [dict(zip(NAMES, row[:3], strict=True)) for row in TABLE]
    splits = {"train": [rows[0], rows[2], rows[2]], "shown": rows}
    files = {"train": root / "a.txt", "shown": root / "b.txt"}
    for split, given in splits.items():
        files[split].write_text("\n".join(map(json.dumps, given)))
    run(HISTORIES.replace(read={"format": "jsonl"}), files, root / "out", output_format="parquet")
    return root / "out", files, exported(root / "out", NAMES)


def test_the_manual_s_histories_are_stored_and_served_as_it_shows(histories):
    output, _, model = histories
    shown = {name: [row[3 + i] for row in TABLE] for i, name in enumerate(NAMES)}
    (batch,) = load(output).dataset(output / "transformed_examples/Split-shown")
    assert {name: plain(tensor) for name, tensor in batch.items()} == shown
    (request,) = map(json.loads, snippets("docs/serving.md", "json"))
    columns = {key: [row[key] for row in request["instances"]] for key in request["instances"][0]}
    assert send(model, request["signature_name"], **columns) == shown


def test_the_padding_id_has_no_value(histories):
    graph = load(histories[0])
    assert graph.vocabulary("history") == [None, "tea", "jam", None]
    assert plain(graph.decode("items", [0, 1, 3])) == [b"[PAD]", b"tea", b"[UNK]"]


def test_parquet_output_shuffles_and_verifies(histories):
    output, files, _ = histories
    (batch,) = load(output).dataset(output / "transformed_examples/Split-shown", training=True)
    assert sorted(plain(batch["item"])) == [[1], [2], [3]]
    for target in (output, output / "model"):
        result = verify(target, files, output)
        assert (result.rows, result.differences) == (6, [])
    assert "'item' is served as [3]" in str(verify(output, {"train": files["shown"]}))


@pytest.mark.parametrize(
    ("history", "hours", "expected"),
    [([["tea", "jam"]], [[2, 1]], [0, 1, 2]), (["jam"], [1], [0, 0, 2]), ([[]], [[]], [0, 0, 0])],
)
def test_tensors_takes_rows_without_lengths(histories, history, hours, expected):
    assert send(histories[2], "tensors", item=["tea"], history=history, hours_ago=hours)["history"] == [expected]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"history_length": [3]}, "`history` needs one length"),
        ({"history_length": [-1]}, "`history` needs one length"),
        ({"history_length": [1, 1]}, "`history` needs one length"),
        ({"history": [[["a", "b"]]]}, r"needs the shape \[B, n\]"),
        ({"item": ["tea", "jam"]}, "same number of rows"),
    ],
)
def test_a_request_that_does_not_fit_is_refused(histories, change, message):
    good = {"item": ["tea"], "history": [["a", "b"]], "history_length": [1], "hours_ago": [1], "hours_ago_length": [1]}
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        send(histories[2], **good | change)


def test_tensors_refuses_what_may_be_padding(histories):
    with pytest.raises(tf.errors.InvalidArgumentError, match="tensors_with_lengths"):
        send(histories[2], "tensors", item=["tea"], history=[["tea", ""]], hours_ago=[[1, 0]])


def test_a_run_names_a_pad_value_that_is_a_real_id(tmp_path):
    spec = Spec.from_text("""
    features:
      clashing: {from: x, steps: [vocabulary, pad: {length: 2, value: 0}]}
      outside: {from: x, steps: [vocabulary, pad: {length: 2, value: -1}]}
      reserved: {from: x, steps: [vocabulary: {padding: true}, pad: {length: 2, value: 0}]}
    """)
    report = run(spec, write_examples(tmp_path / "in", train=[{"x": "a"}]), tmp_path / "out")
    (warning,) = (warning for warning in report["warnings"] if "real id" in warning)
    assert "clashing" in warning


def test_the_manual_s_list_saved_as_text():
    assert plain(TAGS.as_function(batched=True)(tf.constant(["['a', 'b']", "[]"]))) == [[b"a", b"b"], []]


def sequence(user, items, points, words):
    record = tf.train.SequenceExample()
    record.context.feature["user"].bytes_list.value.append(user)
    lists = record.feature_lists.feature_list
    for item in items:
        lists["items"].feature.add().int64_list.value.append(item)
    for point in points:
        lists["points"].feature.add().float_list.value.extend(point)
    for step in words:
        lists["words"].feature.add().bytes_list.value.extend(step)
    return record.SerializeToString()


def test_feature_lists_are_served_as_stored(tmp_path):
    spec = Spec.from_text("""
    features:
      items: {steps: [strip: {keep_last: 2}, pad: {length: 2, value: -1, side: left}]}
      points: {steps: [pad: {length: 2, value: 0}]}
    """)

    def count_words(features):
        letters = tf.reduce_sum(tf.strings.length(features["words"]), axis=[1, 2])
        return {**features, "letters": tf.cast(letters, tf.int64)[:, None]}

    rows = [sequence(b"a", [1, 2, 3], [[1, 2], [3, 4]], [[b"x", b"yy"], [b"zzz"]]), sequence(b"b", [4], [], [[b"w"]])]
    run(spec, write_examples(tmp_path / "in", train=rows), tmp_path / "out", preprocessing_fn=count_words)
    expected = {"items": [[2, 3], [-1, 4]], "points": [[[1, 2], [3, 4]], [[0, 0], [0, 0]]], "letters": [[6], [1]]}
    graph, model = load(tmp_path / "out"), exported(tmp_path / "out", list(expected))
    (batch,) = graph.dataset(tmp_path / "out/transformed_examples/Split-train")
    assert {name: plain(batch[name]) for name in expected} == expected
    assert send(model, "serving_default", examples=rows) == expected
    request = {
        "items": [[1, 2, 3], [4, 9, 9]],
        "items_length": [3, 1],
        "points": [[[1, 2], [3, 4]], [[9, 9], [9, 9]]],
        "points_length": [2, 0],
        "words": [[["x", "yy"], ["zzz", "-"]], [["w", "-"], ["-", "-"]]],
        "words_length": [2, 1],
        "words_step_lengths": [[2, 1], [1, 2]],
    }
    assert send(model, **request) == expected
    one_row = graph.transform({"items": tf.constant([7, 8, 9]), "points": tf.constant([[1.0, 2.0]])}, batched=False)
    assert (plain(one_row["items"]), plain(one_row["points"])) == ([8, 9], [[1, 2], [0, 0]])
    for target in (tmp_path / "out", tmp_path / "out/model"):
        result = verify(target, tmp_path / "in", tmp_path / "out")
        assert (result.rows, result.differences) == (2, [])


def test_a_function_s_own_vocabularies_decode(tmp_path):
    def function(features):
        ids = tft.compute_and_apply_vocabulary(features["word"], num_oov_buckets=1, vocab_filename="words")
        return {"id": ids, "shifted": ids + 1, "number": tft.compute_and_apply_vocabulary(features["number"])}

    rows = [{"word": "b", "number": 7}, {"word": "a", "number": 7}, {"word": "a", "number": 30}]
    run(None, write_examples(tmp_path / "in", train=rows), tmp_path / "out", preprocessing_fn=function)
    graph = load(tmp_path / "out")
    assert graph.vocabulary("words") == graph.vocabulary("id") == ["a", "b", None]
    assert graph.vocabulary("number") == [7, 30]
    assert plain(graph.decode("id", [1, 2])) == [b"b", b"[UNK]"]
    with pytest.raises(RemapError, match="no vocabulary 'shifted'"):
        graph.vocabulary("shifted")


def test_an_optional_value_beside_a_column_named_like_its_length(tmp_path):
    (tmp_path / "trips.csv").write_text("firm,firm_length,email\nblue,4,a@b\n,0,c@d\nred,3,e@f\n")
    spec = Spec.from_text("""
    features: {firm: {steps: [fill_missing: {value: none}, vocabulary: {order: sorted}]}}
    omit: [email]
    """)
    run(spec, tmp_path / "trips.csv", tmp_path / "out")
    model = exported(tmp_path / "out", ["firm", "firm_length"])
    answer = send(model, firm=["blue", "", "red"], firm_length=[4, 0, 3], firm_length_of_list=[1, 0, 1])
    assert answer == {"firm": [[0], [1], [2]], "firm_length": [[4], [0], [3]]}
    result = verify(tmp_path / "out", tmp_path / "trips.csv")
    assert (result.rows, result.differences) == (3, [])


def test_a_tensor_of_text_that_is_cut_short_is_a_bad_row(tmp_path):
    whole = tf.io.serialize_tensor(["first", "second"]).numpy()
    spec = Spec.from_text("{features: {x: {steps: [parse_tensor: {dtype: string}]}}, max_bad_rows: 0.5}")
    run(spec, write_examples(tmp_path / "in", train=[{"x": whole[:-3]}, {"x": whole}]), tmp_path / "out")
    assert column(tmp_path / "out", "x") == [[b"first", b"second"]]
