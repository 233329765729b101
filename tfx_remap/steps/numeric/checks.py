"""What the steps on amounts ask of their inputs and results."""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, require


def require_numbers(rows: Rows) -> None:
    require(rows, [tf.int64, tf.float32, tf.float64], "Put `cast: {to: float32}` before it.")


def refuse_nan(rows: Rows, scope: Scope) -> None:
    require_numbers(rows)
    if rows.dtype.is_floating:
        problem = "the value is NaN. Correct it, or make it missing with `strip: {values: [nan]}`."
        scope.check(rows, tf.math.is_nan(rows.values), problem)


def as_finite_floats(rows: Rows, results: tf.Tensor, scope: Scope, problem: str) -> Rows:
    """`rows` with `results` as float32. A value whose result is NaN or infinite makes a bad row."""
    results = tf.cast(results, tf.float32)
    scope.check(rows, ~tf.math.is_finite(results), problem)
    return rows.with_values(results)


def as_stored_floats(rows: Rows, scope: Scope) -> Rows:
    """float64 as float32. A whole number must stay as it is."""
    rounded = tf.cast(rows.values, tf.float32)
    is_lost = (rows.values == tf.floor(rows.values)) & (tf.cast(rounded, tf.float64) != rows.values)
    scope.check(rows, is_lost, "float32 cannot hold the whole number. End with `scale`, or give a `value` to fill in.")
    return rows.with_values(rounded)


def finite(values: pa.Array) -> np.ndarray:
    numbers = values.to_numpy()
    return numbers[np.isfinite(numbers)] if numbers.dtype.kind == "f" else numbers
