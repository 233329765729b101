"""`fill_missing`: a given or a learnt value where a row has none."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

import pyarrow as pa
import pydantic
import tensorflow as tf

from tfx_remap.errors import RemapError
from tfx_remap.steps.base import ReadsAs
from tfx_remap.steps.learnt import Learning, LearntStep, State
from tfx_remap.steps.lists import filled
from tfx_remap.steps.numeric.checks import finite, require_numbers
from tfx_remap.steps.numeric.moments import Moments
from tfx_remap.steps.numeric.quantiles import Quantiles
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope
from tfx_remap.text import scalars

_SUMMARIES: dict[str | None, Any] = {"mean": Moments, "median": Quantiles}


class FillMissing(LearntStep):
    """Puts one value where a row has none: with value -1, [] -> [-1]."""

    kind: ClassVar[str] = "fill_missing"
    fills_missing: ClassVar[bool] = True
    keeps_class: ClassVar[bool] = True
    fixes_length: ClassVar[bool] = True

    value: scalars.Scalar | None = None
    using: Literal["mean", "median"] | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_filler(self) -> "FillMissing":
        if (self.value is None) == (self.using is None):
            raise RemapError("either `value` or `using` is required, and not both.")
        return self

    @property
    def learns(self) -> bool:
        return bool(self.using)

    @property
    def reads_as(self) -> ReadsAs:
        return "amount" if self.using else None

    @property
    def widens_integers(self) -> bool:
        return bool(self.using)

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        return super().apply(rows, scope) if self.using else filled(rows, self.value)

    def prepare(self, rows: Rows, scope: Scope) -> Rows:
        require_numbers(rows)
        return rows

    def observe(self, values: pa.Array) -> bytes:
        return _SUMMARIES[self.using].of(finite(values)).to_bytes()

    def merge(self, accumulators: Sequence[bytes]) -> bytes:
        summary = _SUMMARIES[self.using]
        return summary.merged(list(map(summary.from_bytes, accumulators))).to_bytes()

    def finish(self, accumulator: bytes, learning: Learning) -> State:
        summary = _SUMMARIES[self.using].from_bytes(accumulator)
        if self.using == "mean":
            return {"mean": float(summary.mean)}
        return {"median": sum(summary.at([(summary.count - 1) // 2, summary.count // 2])) / 2}

    def transform(self, rows: Rows, state: State, scope: Scope) -> Rows:
        if rows.dtype == tf.int64:
            wide = tf.cast(rows.values, tf.float64)
            scope.check(rows, tf.abs(wide) >= 2.0**53, "the value is too large for a float. Give a `value` to fill in.")
            rows = rows.with_values(wide)
        return filled(rows, state[self.using])
