"""`bucketize`: numbers to the ids of ranges."""

import itertools
import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.errors import RemapError, listing
from tfx_remap.steps.learnt import Learning, LearntStep, State
from tfx_remap.steps.numeric.checks import finite, refuse_nan
from tfx_remap.steps.numeric.quantiles import Quantiles
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope


class Bucketize(LearntStep):
    """Gives the id of each number's range: with boundaries [0, 10], [-1, 0, 10] -> [0, 1, 2]."""

    kind: ClassVar[str] = "bucketize"
    looks_up: ClassVar[bool] = True

    buckets: int | None = pydantic.Field(default=None, ge=2, le=limits.BUCKETS)
    boundaries: list[int | pydantic.FiniteFloat] | None = pydantic.Field(default=None, max_length=limits.BUCKETS)

    @pydantic.model_validator(mode="after")
    def _options_agree(self) -> "Bucketize":
        if bool(self.buckets) == bool(self.boundaries):
            raise RemapError("give either `buckets`, to learn quantiles, or a list of `boundaries`.")
        if any(low >= high for low, high in itertools.pairwise(self.boundaries or [])):
            raise RemapError("each of the `boundaries` must be above the one before. Sort them, and remove repeats.")
        return self

    @property
    def elementwise(self) -> bool:
        return True

    @property
    def learns(self) -> bool:
        return not self.boundaries

    def prepare(self, rows: Rows, scope: Scope) -> Rows:
        refuse_nan(rows, scope)
        return rows

    def observe(self, values: pa.Array) -> bytes:
        return Quantiles.of(finite(values)).to_bytes()

    def merge(self, accumulators: Sequence[bytes]) -> bytes:
        return Quantiles.merged(list(map(Quantiles.from_bytes, accumulators))).to_bytes()

    def finish(self, accumulator: bytes, learning: Learning) -> State:
        quantiles, buckets = Quantiles.from_bytes(accumulator), self.buckets or 1
        count = quantiles.count
        return {"boundaries": quantiles.at([count * i // buckets for i in range(1, buckets)])}

    def settled(self, learning: Learning) -> State:
        return learning.earlier if self.learns else {"boundaries": self.boundaries}

    def transform(self, rows: Rows, state: State, scope: Scope) -> Rows:
        boundaries = tf.constant(_in_type(state["boundaries"], rows.dtype))
        ids = tf.searchsorted(boundaries, tf.reshape(rows.values, [-1]), side="right", out_type=tf.int64)
        ids = tf.ensure_shape(tf.reshape(ids, tf.shape(rows.values)), rows.values.shape)
        return rows.with_values(ids, id_count=len(state["boundaries"]) + 1)


def _in_type(boundaries: list[float], dtype: tf.DType) -> np.ndarray:
    """A boundary of 0.7 must equal a value of 0.7, so it is rounded as the values were."""
    try:
        with np.errstate(over="raise"):
            return np.array(boundaries if dtype.is_floating else list(map(math.ceil, boundaries)), dtype.as_numpy_dtype)
    except (OverflowError, FloatingPointError):
        raise RemapError(f"not all of {listing(boundaries)} fit in {dtype.name}. Use smaller `boundaries`.") from None
