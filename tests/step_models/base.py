"""What a model works on, and how it joins the common check.

A `@model` draws a step's options and says what the step makes of a Column. Models are chained at
random. A `@scenario` draws a whole Case, for what spans several features. Neither uses tfx_remap.
"""

import collections
import dataclasses

import numpy as np

ROWS, TRAIN_ROWS = 24, 18
BAD = None
"""In place of a row that a step refuses."""

MODELS = collections.defaultdict(list)
SCENARIOS = []
VALUES = []


class UnfitError(Exception):
    """The step does not apply to this column, so another is drawn."""


class BadRowError(Exception):
    """The step refuses this row."""


def need(condition):
    if not condition:
        raise UnfitError


def refuse_unless(condition):
    if not condition:
        raise BadRowError


def model(kind):
    """Registers `function(column, random)`, which returns the step's options and the resulting column."""
    return lambda function: MODELS[kind].append(function) or function


def scenario(function):
    """Registers `function(random, prefix)`, which returns a Case whose names all start with `prefix`."""
    SCENARIOS.append(function)
    return function


def values(dtype):
    """Registers `function(random)`, which draws one input value of a kind that some step needs."""
    return lambda function: VALUES.append((dtype, function)) or function


@dataclasses.dataclass(frozen=True)
class Column:
    dtype: type
    """int, float or bytes."""
    rows: list
    """A list of elements for each row. An element is a value, or nested lists of `element_shape`."""
    element_shape: tuple = ()
    id_count: int | None = None
    padding_id: int | None = None
    tolerance: float = 0
    """How far a stored float may be from the model's. Steps that compare values need 0."""
    is_learnt: bool = False

    def replace(self, **changes):
        return dataclasses.replace(self, **changes)

    def each_row(self, change, **changes):
        def attempt(row):
            try:
                return BAD if row is BAD else change(row)
            except BadRowError:
                return BAD

        return self.replace(rows=[attempt(row) for row in self.rows], **changes)

    def each_value(self, change, **changes):
        def deep(part):
            return [deep(inner) for inner in part] if isinstance(part, list) else change(part)

        return self.each_row(deep, **{"id_count": None, "padding_id": None, **changes})

    def flattened(self):
        return self.each_row(flat, element_shape=())

    def all_values(self):
        return flat([row for row in self.rows if row is not BAD])

    def training_values(self):
        need(BAD not in self.rows)
        need(found := flat(self.rows[:TRAIN_ROWS]))
        return found


@dataclasses.dataclass
class Case:
    inputs: dict
    """Name: (Column, layout). The layouts are in inputs.py. ONE_VALUE and LIST do for most."""
    spec: dict
    """Part of a spec, as data. The parts of all cases are merged."""
    expected: dict
    """Output name: Column."""


def flat(part):
    return [value for inner in part for value in flat(inner)] if isinstance(part, list) else [part]


def float32(value):
    return float(np.float32(value))


def filled(shape, value):
    return [filled(shape[1:], value) for _ in range(shape[0])] if shape else value


def as_written(value):
    """A value as a spec gives it."""
    return value.decode() if isinstance(value, bytes) else value


def is_text(value):
    return value.decode(errors="ignore").encode() == value


def some_values(column, random, most):
    """Distinct values of the column that a spec can name."""
    need(not column.tolerance)
    known = [value for value in dict.fromkeys(column.all_values()) if column.dtype is not bytes or is_text(value)]
    need(known)
    return random.sample(known, random.randint(1, min(most, len(known))))
