"""What is learnt depends on no batch or worker, takes few passes, holds across runs, and comes from a cache alike."""

import dataclasses
import json
import math
import statistics
from fractions import Fraction

import numpy as np
import pytest
from helpers import FLOATS, ONE_INT, ONE_TEXT, TEXTS, column, schema_of, write_examples

from tfx_remap import RemapError, Spec, load, run
from tfx_remap.engine import checking, pipeline, plans, progress
from tfx_remap.engine.job import Job
from tfx_remap.engine.workers import Workers
from tfx_remap.formats import discovery
from tfx_remap.graph.manifest import Manifest
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.steps import Vocabulary, token_counts
from tfx_remap.steps.arrow_bytes import unpacked
from tfx_remap.steps.numeric.moments import Moments
from tfx_remap.steps.numeric.quantiles import RANK_ERROR, Quantiles

SCHEMA = schema_of(["x"], x=FLOATS, time=ONE_INT, word=ONE_TEXT, tags=TEXTS)
SPEC = Spec.from_text("""
features:
  x: {steps: [fill_missing: {using: median}, log1p, scale: {to: z_score}]}
  time: {steps: [scale: {to: z_score}]}
  quarter: {from: x, steps: [bucketize: {buckets: 4}]}
  word: {steps: [vocabulary: {capacity: 8}]}
  tags: {steps: [vocabulary: {padding: true}, pad: {length: 2}]}
""")
EPOCH = 1_700_000_000_000_000_001


def rows_of(seed, count=60):
    rng = np.random.default_rng(seed)
    return [
        {
            "x": [float(np.float32(rng.exponential(5 + seed)))] if i % 7 else [],
            "time": EPOCH + int(rng.integers(10)),
            "word": f"w{rng.integers(3 + 2 * seed)}",
            "tags": [f"t{tag}" for tag in rng.integers(4, size=rng.integers(3))],
        }
        for i in range(count)
    ]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("learnt")
    run(SPEC, write_examples(folder / "in", train=rows_of(0)), folder / "out", SCHEMA)
    return folder / "out"


def z_scores(values):
    mean, deviation = statistics.mean(map(Fraction, values)), statistics.pstdev(values)
    return [[pytest.approx(float(Fraction(value) - mean) / deviation, abs=1e-5)] for value in values]


def test_steps_that_follow_one_another_and_large_integers(first):
    rows = rows_of(0)
    median = statistics.median(value for row in rows for value in row["x"])
    assert column(first, "x") == z_scores([math.log1p((row["x"] or [median])[0]) for row in rows])
    assert column(first, "time") == z_scores([row["time"] for row in rows])


def test_the_report_has_ranges_gaps_and_what_was_learnt(first):
    report = json.loads((first / "report/report.json").read_text())
    values = sorted(value for row in rows_of(0) for value in row["x"])
    assert report["splits"]["train"]["numbers"]["x"] == {"min": values[0], "max": values[-1], "missing": 9, "nan": 0}
    assert report["learnt"]["quarter, step 1 (bucketize)"] == {"boundaries": [values[51 * i // 4] for i in (1, 2, 3)]}
    assert {key: report["vocabularies"]["word"][key] for key in ("capacity", "used_ids", "added", "continues")} == {
        "capacity": 8,
        "used_ids": 4,
        "added": 3,
        "continues": None,
    }


def test_passes_are_as_few_as_the_steps_need():
    found = plans.plans_of(checking.check(SPEC, RawSchema(SCHEMA))[2].observations, {})
    assert [len(keys) for keys in plans.passes(found, {})] == [5, 1]
    assert [len(keys) for keys in plans.passes(found, {"x, step 1 (fill_missing)": {}})] == [5]


def test_all_of_it_holds_under_previous_graph(first, tmp_path):
    data = write_examples(tmp_path / "in", train=rows_of(4), eval=rows_of(0))
    report = run(SPEC, data, tmp_path / "out", SCHEMA, first)
    for name in SPEC.features:
        assert column(tmp_path / "out", name, "eval") == column(first, name)
    assert report["vocabularies"]["word"]["used_ids"] == len(load(tmp_path / "out").vocabulary("word")) == 8


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("time: {steps: [scale: {to: unit}]}", "cannot hold"),
        ("time: {steps: [log1p, scale: {to: z_score}]}", "cannot hold"),
        ("quarter: {from: x, steps: [bucketize: {buckets: 5}]}", "cannot hold"),
        ("word: {steps: [vocabulary: {capacity: 3}]}", "`capacity` of 4"),
        ("word: {steps: [vocabulary: {padding: true}]}", "padding: false"),
        ("tags: {steps: [vocabulary]}", "padding: true"),
    ],
)
def test_what_would_change_a_meaning_is_refused(first, tmp_path, feature, message):
    with pytest.raises(RemapError, match=message):
        run(Spec.from_text(f"features: {{{feature}}}"), first.parent / "in", tmp_path / "out", SCHEMA, first)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_sums_are_exact_in_any_grouping(dtype):
    rng = np.random.default_rng(0)
    if dtype == np.int64:
        numbers = np.append(rng.integers(-(2**63), 2**63 - 1, 500), [-(2**63), 0, 7])
    else:
        numbers = (rng.normal(size=500) * 10.0 ** rng.integers(-30, 30, 500)).astype(dtype)
    exact = list(map(Fraction, numbers.tolist()))
    for parts in (1, 7):
        pieces = [Moments.from_bytes(Moments.of(part).to_bytes()) for part in np.array_split(numbers, parts)]
        merged = Moments.merged(pieces)
        assert (merged.total, merged.squares) == (sum(exact), sum(value * value for value in exact))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_quantiles_stay_within_their_stated_error_and_small(is_sorted):
    numbers = np.random.default_rng(0).lognormal(0, 3, 1_000_000)
    ordered = np.sort(numbers)
    summary = Quantiles.of(numbers[:0])
    for part in np.array_split(ordered if is_sorted else numbers, 40):
        summary = Quantiles.from_bytes(Quantiles.merged([summary, Quantiles.of(part)]).to_bytes())
    ranks = np.arange(0, len(numbers), 997)
    assert np.abs(np.searchsorted(ordered, summary.at(ranks)) - ranks).max() <= RANK_ERROR * len(numbers)
    assert len(summary.values) < 100_000


def test_counts_are_sharded_and_pruned_before_they_meet():
    step = Vocabulary(top_k=5)
    tokens = token_counts.pa.array([b"%d" % i for i in range(1000)], token_counts.pa.large_binary())
    shards = dict(step.shard(step.observe(tokens), 4))
    assert sum(len(unpacked(shard)) for shard in shards.values()) == 1000
    assert [len(unpacked(step.prune(shard))) for shard in shards.values()] == [5] * 4


class Window:
    """Runs over spans as the component does, and counts the rows that analysis reads."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.runs = folder, 0
        self.spans = [discovery.find(write_examples(folder / f"span{day}", train=rows_of(day)))[0] for day in range(8)]
        monkeypatch.setattr(progress, "advance", lambda *args: self.passes.append(args[-2:]))

    def run(self, spec, first_day, cache=None, schema=SCHEMA, function=None):
        self.runs, self.passes = self.runs + 1, []
        staging = self.folder / f"run{self.runs}"
        job = Job(spec, RawSchema(schema), ".", Workers.of([], str(staging)))
        job = dataclasses.replace(job, cache_in=cache, cache_out=str(staging / "cache"))
        staged = pipeline.execute(job, self.spans[first_day : first_day + 7], ["train"], ["train"], None, function)
        states = {key: getattr(state, "digest", state) for key, state in Manifest.read(staged.graph).states.items()}
        self.graph = staged.graph
        return states, job.cache_out, sum(rows for doing, rows in self.passes if doing == "Learning")


def test_a_rolling_window_reads_only_its_new_span(tmp_path, monkeypatch):
    window = Window(tmp_path, monkeypatch)
    (tmp_path / "map.csv").write_text("from,to\nw0,zero\n")
    features = {name: feature for name, feature in SPEC.features.items() if name != "x"}
    features["kind"] = {
        "from": "word",
        "steps": [{"relabel": {"file": tmp_path / "map.csv", "unknown": "keep"}}, "vocabulary"],
    }
    spec = Spec(features=features)
    _, cache, rows = window.run(spec, 0)
    assert rows == 7 * 60
    cached, cache, rows = window.run(spec, 1, cache)
    assert rows == 60
    assert cached == window.run(spec, 1)[0]
    assert window.run(spec, 1, cache)[2] == 0
    assert window.run(spec.replace(drop_rows={"word": ["w1"]}), 1, cache)[2] == 7 * 60
    assert window.run(spec, 1, cache, schema_of(x=FLOATS, time=ONE_INT, word=ONE_TEXT, tags=TEXTS))[2] == 7 * 60
    (tmp_path / "map.csv").write_text("from,to\nw1,zero\n")
    assert window.run(spec, 1, cache)[2] == 7 * 60


def test_a_function_uses_tft_s_own_cache(tmp_path, monkeypatch):
    import tensorflow_transform as tft

    from tfx_remap.engine import record_batches

    def function(inputs):
        return {"word": tft.compute_and_apply_vocabulary(inputs["word"], vocab_filename="words")}

    window, read, screen = Window(tmp_path, monkeypatch), [], record_batches.Screen
    window.spans = window.spans[5:]
    monkeypatch.setattr(record_batches, "Screen", lambda *args: read.append(args) or screen(*args))
    spans, window.spans = window.spans, window.spans[:2]
    _, cache, _ = window.run(Spec(), 0, function=function)
    window.spans = spans
    window.run(Spec(), 1, cache, function=function)
    assert len(read) == 2 + 1
    words = [row["word"] for day in (6, 7) for row in rows_of(day)]
    expected = sorted(set(words), key=lambda word: (words.count(word), word), reverse=True)
    assert tft.TFTransformOutput(window.graph).vocabulary_by_name("words") == [word.encode() for word in expected]


def test_patterns_leave_omitted_inputs_and_answers_alone():
    spec = Spec.from_text("""
    features: {"c*": {steps: [vocabulary]}, y: {from: class}, "a*b": {}}
    labels: [y]
    omit: [comment]
    """)
    assert sorted(spec.expanded(["c1", "c[2]", "class", "comment", "a*b", "axb"]).features) == [
        "a*b",
        "c1",
        "c[2]",
        "y",
    ]
    with pytest.raises(RemapError, match="matches no input"):
        spec.expanded(["class", "comment", "a*b"])
    with pytest.raises(RemapError, match="matches the patterns"):
        Spec.from_text('features: {"a*": {steps: [log1p]}, "*b": {}}').expanded(["ab"])
