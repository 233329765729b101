"""Where a run does less work than the served graph would, its values are still those of plain Python."""

import collections
import random

import pytest
import tensorflow as tf
from helpers import FLOATS, INTS, TEXTS, column, schema_of, serialize, write_examples

from tfx_remap import RemapError, Spec, load, run
from tfx_remap.engine import screening
from tfx_remap.formats import tfrecord

HISTORIES = """
features:
  items: {steps: [strip: {keep_last: 3}, vocabulary]}
  times: {steps: [pad: {length: 3, value: -1}]}
  words: {steps: [vocabulary, pad: {length: 3, value: -1}]}
  shop: {steps: [fill_missing: {value: a}, clean_text: {lower: true}, vocabulary]}
aligned: [[items, times, words]]
"""
SCHEMA = schema_of(["shop"], items=INTS, times=INTS, words=TEXTS, shop=TEXTS)


def by_frequency(tokens):
    counts = collections.Counter(tokens)
    return sorted(counts, key=lambda token: (counts[token], str(token)), reverse=True)


def history(rng):
    length = rng.randrange(7)
    return {
        "items": rng.choices(range(12), k=length),
        "times": rng.sample(range(1000), length),
        "words": rng.choices("pqrs", k=length),
        "shop": rng.choice([[], ["A"], ["a"], ["b"], ["b"], ["B"], ["c"]]),
    }


@pytest.fixture(scope="module")
def histories(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("histories"), random.Random(0)
    rows = [history(rng) for _ in range(300)]
    run(Spec.from_text(HISTORIES), write_examples(folder / "in", train=rows), folder / "out", schema=SCHEMA)
    return rows, folder / "out"


def test_lists_learn_without_their_partners_and_are_stored_aligned(histories):
    rows, output = histories
    items = by_frequency(item for row in rows for item in row["items"][-3:])
    words = by_frequency(word for row in rows for word in row["words"])
    assert column(output, "items") == [[items.index(item) for item in row["items"][-3:]] for row in rows]
    assert column(output, "times") == [[*row["times"][-3:], -1, -1, -1][:3] for row in rows]
    assert column(output, "words") == [[*map(words.index, row["words"][-3:]), -1, -1, -1][:3] for row in rows]


def test_distinct_rows_that_become_one_token_are_counted_together(histories):
    rows, output = histories
    shops = [(row["shop"] or ["a"])[0].lower() for row in rows]
    assert len(load(output).vocabulary("shop")) == 3 + 1
    assert column(output, "shop") == [[by_frequency(shops).index(shop)] for shop in shops]


def test_a_partner_of_another_length_spoils_its_own_row_alone(tmp_path):
    good = {"items": [1, 2, 3, 4], "times": [5, 6, 7, 8], "words": list("pqrs")}
    data = write_examples(tmp_path / "in", train=[{**good, "times": []}, good, {**good, "times": [*range(9)]}, good])
    with pytest.raises(RemapError, match="length differs"):
        run(Spec.from_text(HISTORIES), data, tmp_path / "strict", schema=SCHEMA)
    run(Spec.from_text(HISTORIES).replace(max_bad_rows=0.5), data, tmp_path / "out", schema=SCHEMA)
    assert column(tmp_path / "out", "times") == [[6, 7, 8]] * 2


@pytest.mark.parametrize("option", ["keep_first", "keep_last"])
@pytest.mark.parametrize("rows", [[], [[]], [[], []], [[1, 2, 3], [], [4], [5, 6], [7, 8, 9, 10], []]])
@pytest.mark.parametrize(("dtype", "make"), [(tf.int64, int), (tf.float32, float), (tf.string, b"%d".__mod__)])
def test_a_run_of_each_row_is_kept_in_any_type(option, rows, dtype, make):
    rows = [list(map(make, row)) for row in rows]
    function = Spec.from_text("features: {x: {steps: [strip: {%s: 2}]}}" % option).as_function(batched=True)  # noqa: UP031
    kept = function({"x": tf.ragged.constant(rows, dtype, ragged_rank=1)})["x"]
    assert kept.to_list() == [row[:2] if option == "keep_first" else row[-2:] for row in rows]


def test_a_list_that_the_graph_shares_with_arrow_is_stored_unchanged(tmp_path):
    rows = [{"x": [float(row + place) for place in range(row % 5)]} for row in range(500)]
    spec = Spec.from_text("features: {low: {from: x, steps: [clip: {max: 2}]}}\nkeep: [x]")
    run(spec, write_examples(tmp_path / "in", train=rows), tmp_path / "out", schema=schema_of(x=FLOATS))
    assert column(tmp_path / "out", "x") == [row["x"] for row in rows]
    assert column(tmp_path / "out", "low") == [[min(value, 2) for value in row["x"]] for row in rows]


@pytest.mark.parametrize("cores", [1, 4])
def test_files_that_are_read_side_by_side_are_each_learnt_from_once(tmp_path, monkeypatch, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores))
    monkeypatch.setattr(screening, "MOST_CHUNK_ROWS", 16)
    rng = random.Random(0)
    files = [[rng.randrange(40) for _ in range(size)] for size in (200, 0, 3, 70, 17)]
    (folder := tmp_path / "in").mkdir()
    for number, values in enumerate(files):
        (folder / f"part-{number}.gz").write_bytes(tfrecord.compressed([serialize({"x": x}) for x in values]))
    spec = Spec.from_text("features: {x: {steps: [vocabulary]}}")
    run(spec, folder, output := tmp_path / "out", schema=schema_of(x=INTS))
    values = [x for file in files for x in file]
    assert load(output).vocabulary("x") == [*by_frequency(values), None]
    assert column(output, "x") == [[by_frequency(values).index(x)] for x in values]

    (folder / "part-3.gz").write_bytes((folder / "part-3.gz").read_bytes()[:-30])
    with pytest.raises(RemapError, match=r"part-3\.gz is truncated"):
        run(spec, folder, tmp_path / "damaged", schema=schema_of(x=INTS))


def test_a_negative_row_length_is_a_bad_row(tmp_path):
    nested = tf.io.RaggedFeature(tf.int64, "values", [tf.io.RaggedFeature.RowLengths("lengths")])
    rows = [{"values": [1, 2], "lengths": lengths} for lengths in ([1, 1], [3, -1])]
    data = write_examples(tmp_path / "in", train=rows)
    with pytest.raises(RemapError, match=r"(?s)record 2.*fill its partitions"):
        run(Spec(), data, tmp_path / "out", schema=schema_of(nested=nested))


@pytest.mark.parametrize("least", [-(2**63), -3, 2**63 - 8])
@pytest.mark.parametrize("options", ["{}", "{padding: true}", "{buckets: 3}"])
def test_integers_get_the_ids_of_their_spellings(tmp_path, least, options):
    rng = random.Random(0)
    rows = [{"x": rng.choices(range(least, least + known), k=5)} for known in [6] * 20 + [8] * 20]
    rows = [{**row, "spelt": list(map(str, row["x"]))} for row in rows]
    spec = Spec.from_text("features: {x: {steps: &same [vocabulary: %s]}, spelt: {steps: *same}}" % options)  # noqa: UP031
    examples = write_examples(tmp_path / "in", train=rows[:20], eval=rows[20:])
    run(spec, examples, output := tmp_path / "out", schema=schema_of(x=INTS, spelt=TEXTS))
    learnt = [token for token in load(output).vocabulary("x") if token is not None]
    assert learnt == by_frequency(item for row in rows[:20] for item in row["x"])
    assert column(output, "x", "eval") == column(output, "spelt", "eval")
