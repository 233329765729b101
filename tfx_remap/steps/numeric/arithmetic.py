"""`clip` and `log1p`."""

from typing import ClassVar

import pydantic
import tensorflow as tf

from tfx_remap.errors import RemapError
from tfx_remap.steps.base import Step
from tfx_remap.steps.numeric.checks import as_finite_floats, refuse_nan, require_numbers
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope
from tfx_remap.text import scalars


class Clip(Step):
    """Holds numbers within a range, and keeps their type: with min 0, [-2, 9] -> [0, 9]."""

    kind: ClassVar[str] = "clip"

    min: int | pydantic.FiniteFloat | None = None
    max: int | pydantic.FiniteFloat | None = None

    @pydantic.model_validator(mode="after")
    def _is_a_range(self) -> "Clip":
        if self.min is None and self.max is None:
            raise RemapError("it would change nothing. Set `min`, `max` or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise RemapError(f"`min` is {self.min}, above `max`, {self.max}. Swap them.")
        return self

    @property
    def elementwise(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        refuse_nan(rows, scope)
        values = rows.values
        for bound, hold in ((self.min, tf.maximum), (self.max, tf.minimum)):
            if bound is not None:
                values = hold(values, scalars.convert([bound], rows.dtype.as_numpy_dtype)[0])
        return rows.with_values(values)


class Log1p(Step):
    """Takes the natural logarithm of one more than each number: [0, 9] -> [0., 2.3]."""

    kind: ClassVar[str] = "log1p"

    @property
    def elementwise(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require_numbers(rows)
        problem = "the value has no finite logarithm. Correct it, or put `clip: {min: 0}` before it."
        return as_finite_floats(rows, tf.math.log1p(tf.cast(rows.values, tf.float64)), scope, problem)
