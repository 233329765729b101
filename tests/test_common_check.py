"""Random chains of steps through a whole run, against the plain-Python models in step_models/.

What is stored must equal the model, and so must what plain tft and a JSON request are served.
To search further: COMMON_CHECK_SEEDS="1 2 3" pytest tests/test_common_check.py
"""

import dataclasses
import itertools
import math
import os
import pathlib
import random

import pytest
import tensorflow as tf
import tensorflow_transform as tft
from helpers import parse, plain, records, schema_of, serialize, write_examples
from step_models.base import BAD, MODELS, ROWS, SCENARIOS, TRAIN_ROWS, Case, Column, UnfitError, flat
from step_models.chains import chain, until_fit
from step_models.inputs import LAYOUTS, ONE_VALUE

from tfx_remap import run, steps
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.serving.tensor_requests import TensorRequests

SEEDS = [int(seed) for seed in os.environ.get("COMMON_CHECK_SEEDS", "0").split()]
SEVERAL_WORDS = LAYOUTS[2]


def draw_cases(seed):
    rng, cases = random.Random(seed), []
    layouts = itertools.cycle(rng.sample(LAYOUTS, len(LAYOUTS)))
    for kind in sorted(MODELS):
        for model in MODELS[kind]:
            cases.append(until_fit(chain, rng, f"f{len(cases)}", kind, next(layouts), model))
    for kind in ("clean_text", "path_part"):  # computed text of a fixed width is the hardest to store
        cases.append(until_fit(ending_in_text, rng, f"f{len(cases)}", kind))
    return cases + [until_fit(draw, rng, f"s{i}") for i, draw in enumerate(SCENARIOS)]


def ending_in_text(rng, name, kind):
    case = chain(rng, name, kind, SEVERAL_WORDS)
    if len(case.spec["features"][name]["steps"]) > 1:
        raise UnfitError
    return case


def merged(cases, rows=ROWS):
    whole = Case({"row": (Column(int, [[i] for i in range(rows)]), ONE_VALUE)}, {}, {})
    for case in cases:
        whole.inputs |= case.inputs
        whole.expected |= case.expected
        for key, part in case.spec.items():
            whole.spec[key] = (
                whole.spec.get(key, {}) | part if isinstance(part, dict) else whole.spec.get(key, []) + part
            )
    return whole


@dataclasses.dataclass
class Run:
    case: Case
    rows: list
    output: pathlib.Path

    @classmethod
    def of(cls, case, folder, train_rows=TRAIN_ROWS, **keys):
        columns = {name: column.flattened().rows for name, (column, _) in case.inputs.items()}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        features = {name: layout.feature(name, column.dtype) for name, (column, layout) in case.inputs.items()}
        schema = schema_of([name for name, (_, layout) in case.inputs.items() if layout.at_most_one], **features)
        examples = write_examples(folder / "in", train=rows[:train_rows], eval=rows[train_rows:])
        run({**case.spec, **keys}, examples, folder / "out", schema)
        return cls(case, rows, folder / "out")

    def stored(self, artifact="transformed_examples"):
        return sorted(map(parse, records(self.output / artifact, "*")), key=lambda row: row["row"])

    def assert_equals_model(self, found, numbers):
        """`found` has, for each output, the values of the rows `numbers`."""
        wrong = []
        for name, column in self.case.expected.items():
            for number, got in zip(numbers, found[name], strict=True):
                if not is_same(flat(got), want := flat(column.rows[number]), column.tolerance):
                    feature = self.case.spec["features"].get(name, {})
                    sources = {source: self.rows[number].get(source) for source in flat(feature.get("from", name))}
                    wrong.append(f"{name} {feature} on {sources}: got {flat(got)[:30]}, want {want[:30]}")
                    break
        assert not wrong, "\n".join(wrong)

    def assert_stored_equals_model(self, numbers):
        stored = self.stored()
        assert [row["row"] for row in stored] == [[number] for number in numbers]
        self.assert_equals_model({name: [row.get(name, []) for row in stored] for name in self.case.expected}, numbers)


def is_same(got, want, tolerance):
    return len(got) == len(want) and all(
        type(a) is type(b) and (a == b or (tolerance and math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance)))
        for a, b in zip(got, want, strict=True)
    )


@pytest.fixture(scope="module", params=SEEDS)
def done(request, tmp_path_factory):
    return Run.of(merged(draw_cases(request.param)), tmp_path_factory.mktemp("common"))


BATCHES = [range(ROWS), range(3, 5), *([number] for number in range(0, ROWS, 5))]


def test_every_step_has_a_model():
    built_in = {kind for kind, step in steps.STEPS.items() if step.__module__.startswith("tfx_remap.")}
    features = merged(draw_cases(0)).spec["features"].values()
    checked = {step if isinstance(step, str) else next(iter(step)) for f in features for step in f.get("steps", [])}
    assert not built_in - checked, "Add a model or a scenario to tests/step_models."


def test_stored_rows_equal_the_model(done):
    done.assert_stored_equals_model(range(ROWS))


def test_rows_served_through_tft_equal_the_model(done):
    graph = tft.TFTransformOutput(str(done.output / "transform_graph"))
    for numbers in BATCHES:
        requests = tf.io.parse_example([serialize(done.rows[number]) for number in numbers], graph.raw_feature_spec())
        served = graph.transform_raw_features(requests)
        done.assert_equals_model({name: plain(served[name]) for name in done.case.expected}, numbers)


def as_json(case, numbers):
    """The tensors of a request. Each list is padded with a real value, which only its length tells apart."""
    request = {}
    for name, (column, layout) in case.inputs.items():
        rows = [column.rows[number] for number in numbers]
        if layout.shape is None:
            request[f"{name}_length"] = list(map(len, rows))
            longest, filler = max(map(len, rows)), [*column.all_values(), column.dtype()][0]
            rows = [row + [filler] * (longest - len(row)) for row in rows]
        is_one_value = (layout.at_most_one and rows[0]) or layout.shape in ((), (1,))
        request[name] = [row[0] for row in rows] if is_one_value else rows
    return request


def test_rows_sent_as_json_equal_the_model(done):
    requests = TensorRequests(TransformGraph(done.output), done.case.expected, with_lengths=True)
    answer = tf.function(lambda *tensors: requests.transform(tensors), requests.signature, autograph=False)
    for numbers in BATCHES:
        request = as_json(done.case, numbers)
        served = answer(*(tf.constant(request[spec.name], spec.dtype) for spec in requests.signature))
        done.assert_equals_model({name: plain(served[name]) for name in done.case.expected}, numbers)


def with_one_bad_row(case, place, count):
    """The case on `count` rows, all of them good but the one at `place`."""
    result = next(column for column in case.expected.values() if BAD in column.rows)
    good = [number for number, row in enumerate(result.rows) if row is not BAD]
    numbers = [result.rows.index(BAD) if i == place else good[i % len(good)] for i in range(count)]

    def picked(column):
        return column.replace(rows=[column.rows[number] for number in numbers])

    inputs = {name: (picked(column), layout) for name, (column, layout) in case.inputs.items()}
    return Case(inputs, case.spec, {name: picked(column) for name, column in case.expected.items()})


@pytest.mark.parametrize("seed", SEEDS)
def test_a_row_that_the_model_refuses_is_rejected_and_spoils_no_other(seed, tmp_path):
    rng, cases = random.Random(seed), {}
    for kind in sorted(MODELS):
        for _ in range(200):
            try:
                cases[kind] = chain(rng, kind, kind, with_bad_rows=True)
                break
            except UnfitError:  # many steps refuse nothing
                continue
    assert {"cast", "decode_raw", "group", "pad", "relabel", "one_hot"} <= cases.keys()
    count = 2 * len(cases) + 1
    whole = merged([with_one_bad_row(case, 2 * i + 1, count) for i, case in enumerate(cases.values())], count)
    done = Run.of(whole, tmp_path, count - 1, max_bad_rows=0.9)
    done.assert_stored_equals_model(range(0, count, 2))
    assert [row["row"] for row in done.stored("rejected_examples")] == [[number] for number in range(1, count, 2)]
