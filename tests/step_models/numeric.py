"""`fill_missing`, `scale`, `bucketize`, `clip`, `log1p`, `hash` and `cross`."""

import bisect
import itertools
import math
import statistics
from fractions import Fraction

from step_models.base import BAD, Case, Column, as_written, filled, flat, model, need, refuse_unless, scenario
from step_models.chains import wander
from step_models.inputs import LAYOUTS, any_integer, draw_column, id_as_float, word
from step_models.lists import draw_filler, with_filler
from step_models.lookups import as_tokens, hashed, token

TOLERANCE = 1e-4


def _as_amounts(column, change, **changes):
    return column.each_value(change, dtype=float, tolerance=TOLERANCE, **changes)


def _filling(column, value):
    return column.each_row(lambda row: row or [filled(column.element_shape, value)])


@model("fill_missing")
def fill_with_value(column, random):
    value = draw_filler(column, random)
    need([] in column.rows or not column.id_count)  # whether ids stay ids then depends on the schema
    return {"value": as_written(value)}, with_filler(_filling(column, value), value)


@model("fill_missing")
def fill_with_learnt_value(column, random):
    need(column.dtype is not bytes and all(abs(value) < 2**24 for value in column.all_values()))
    using = random.choice(["mean", "median"])
    value = getattr(statistics, using)(column.training_values())
    return {"using": using}, _as_amounts(_filling(column, value), float, is_learnt=True)


@model("scale")
def scale(column, random):
    need(column.dtype is not bytes)
    seen, to = list(map(Fraction, column.training_values())), random.choice(["z_score", "unit"])
    origin, unit = (statistics.mean(seen), statistics.pstdev(seen))
    if to == "unit":
        origin, unit = min(seen), max(seen) - min(seen)
    need(unit > (0.1 if column.tolerance else 0))
    return {"to": to}, _as_amounts(column, lambda value: float(Fraction(value) - origin) / unit, is_learnt=True)


def _bucketized(column, boundaries, **changes):
    need(not column.tolerance)
    return column.each_value(
        lambda value: bisect.bisect_right(boundaries, value), dtype=int, id_count=len(boundaries) + 1, **changes
    )


@model("bucketize")
def by_boundaries(column, random):
    need(column.dtype is not bytes)
    boundaries = sorted(random.sample([-1, 0, 0.5, 1, 3, 30.25, 2**24], 3))
    return {"boundaries": boundaries}, _bucketized(column, boundaries)


@model("bucketize")
def by_quantiles(column, random):
    need(column.dtype is not bytes)
    seen, buckets = sorted(column.training_values()), random.randint(2, 5)
    boundaries = [seen[len(seen) * i // buckets] for i in range(1, buckets)]
    return {"buckets": buckets}, _bucketized(column, boundaries, is_learnt=True)


@model("clip")
def clip(column, random):
    need(column.dtype is not bytes)
    options = random.choice([{"min": 1}, {"max": 3}, {"min": -1, "max": 40}])
    low, high = options.get("min", -math.inf), options.get("max", math.inf)
    return options, column.each_value(lambda value: column.dtype(min(max(value, low), high)))


@model("log1p")
def log1p(column, random):
    need(column.dtype is not bytes)
    need(not column.tolerance or all(value > -0.5 for value in column.all_values()))

    def logarithm(value):
        refuse_unless(value > -1)
        return math.log1p(value)

    return {}, _as_amounts(column, logarithm)


@model("hash")
def hash_to_buckets(column, random):
    buckets = random.choice([5, 97])
    ids = as_tokens(column).each_value(lambda value: hashed(value, buckets), dtype=int, id_count=buckets)
    return {"buckets": buckets}, ids


def _crossed(random, prefix, layouts):
    kinds = [(bytes, word), (int, any_integer), (float, id_as_float)]
    inputs = {f"{prefix}_{i}": (draw_column(random, layout, kinds), layout) for i, layout in enumerate(layouts)}
    rows = zip(*(as_tokens(column).rows for column, _ in inputs.values()), strict=True)
    pairs = [[b"_X_".join(map(token, parts)) for parts in itertools.product(*map(flat, row))] for row in rows]
    steps, column = wander(random, [{"cross": {}}], Column(bytes, pairs), random.randrange(2))
    need(BAD not in column.rows)
    return Case(inputs, {"features": {prefix: {"from": list(inputs), "steps": steps}}}, {prefix: column})


@scenario
def cross_of_single_values(random, prefix):
    return _crossed(random, prefix, random.choices(LAYOUTS[:2], k=3))


@scenario
def cross_of_lists(random, prefix):
    return _crossed(random, prefix, [random.choice(LAYOUTS), random.choice(LAYOUTS[2:])])
