"""`scale`: numbers to z-scores or to the unit range."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import ClassVar, Literal

import pyarrow as pa
import tensorflow as tf

from tfx_remap.steps.learnt import Learning, LearntStep, State
from tfx_remap.steps.numeric.checks import as_finite_floats, finite, require_numbers
from tfx_remap.steps.numeric.moments import Moments
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope

_HALF = 2**32
_LARGEST_PLAIN_ORIGIN = 2**24


class Scale(LearntStep):
    """Shifts and divides by what it learns: to `unit`, [2, 4, 10] -> [0., 0.25, 1.]. It does not clip."""

    kind: ClassVar[str] = "scale"

    to: Literal["z_score", "unit"]

    @property
    def elementwise(self) -> bool:
        return True

    def prepare(self, rows: Rows, scope: Scope) -> Rows:
        require_numbers(rows)
        return rows

    def observe(self, values: pa.Array) -> bytes:
        return Moments.of(finite(values)).to_bytes()

    def merge(self, accumulators: Sequence[bytes]) -> bytes:
        return Moments.merged(list(map(Moments.from_bytes, accumulators))).to_bytes()

    def finish(self, accumulator: bytes, learning: Learning) -> State:
        moments = Moments.from_bytes(accumulator)
        mean = moments.mean
        if self.to == "unit":
            return dict(zip(("min", "max"), moments.extremes, strict=True))
        state = {"mean": float(mean), "deviation": math.sqrt(moments.variance)}
        if abs(mean) > _LARGEST_PLAIN_ORIGIN:  # a float64 may be too coarse for it, beside the deviation
            state["mean_remainder"] = float(mean - Fraction(state["mean"]))
        return state

    def transform(self, rows: Rows, state: State, scope: Scope) -> Rows:
        if self.to == "z_score":
            origin = Fraction(state["mean"]) + Fraction(state.get("mean_remainder", 0))
            results = _minus(rows.values, origin) / (state["deviation"] or 1.0)
        elif state["min"] < state["max"]:
            results = _minus(rows.values, Fraction(state["min"])) / float(state["max"] - state["min"])
        else:
            results = tf.sigmoid(tf.cast(rows.values, tf.float64))  # as tft scales a constant
        problem = "the value is NaN or too large. `clip` it, or make it missing with `strip: {values: [nan]}`."
        return as_finite_floats(rows, results, scope, problem)


def _minus(values: tf.Tensor, origin: Fraction) -> tf.Tensor:
    """As float64. Large integers are subtracted in two halves, before anything is rounded."""
    if values.dtype != tf.int64 or not _LARGEST_PLAIN_ORIGIN < abs(origin) < 2**63:
        return tf.cast(values, tf.float64) - float(origin)
    high, low = divmod(round(origin), _HALF)
    whole = tf.cast(values // _HALF - high, tf.float64) * _HALF + tf.cast(values % _HALF - low, tf.float64)
    return whole - float(origin - round(origin))
