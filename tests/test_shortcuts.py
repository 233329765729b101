"""Where a run does less work than the served graph would, its values are still those of plain Python."""

import collections
import random

import pytest
import tensorflow as tf
from helpers import INTS, TEXTS, column, schema_of, write_examples

from tfx_remap import RemapError, Spec, load, run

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
