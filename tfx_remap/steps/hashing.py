"""`hash` and `cross`: ids with no vocabulary, and the pairs of several inputs."""

from collections.abc import Sequence
from typing import ClassVar

import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.steps.base import ReadsAs, Step
from tfx_remap.steps.numbers import whole_numbers
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope

_SEPARATOR = "_X_"  # tf.ragged.cross's


class Hash(Step):
    """Gives each value one of `buckets` ids, as tft.hash_strings does. An integer is hashed as its decimal text."""

    kind: ClassVar[str] = "hash"
    looks_up: ClassVar[bool] = True

    buckets: int = pydantic.Field(ge=1, le=limits.HASH_BUCKETS)

    @property
    def elementwise(self) -> bool:
        return True

    @property
    def reads_as(self) -> ReadsAs:
        return "identity"

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        ids = tf.strings.to_hash_bucket_fast(_as_text(rows, scope).values, self.buckets)
        return rows.with_values(ids, id_count=self.buckets)


class Cross(Step):
    """Pairs the values of the inputs under `from`: [north] and [3, 4] -> ["north_X_3", "north_X_4"]."""

    kind: ClassVar[str] = "cross"
    takes_several: ClassVar[bool] = True
    makes_list: ClassVar[bool] = True

    @property
    def reads_as(self) -> ReadsAs:
        return "identity"

    def combine(self, inputs: Sequence[Rows], scope: Scope) -> Rows:
        inputs = [_as_text(rows, scope) for rows in inputs]
        if all(rows.is_one_value for rows in inputs):
            joined = tf.strings.join([tf.reshape(rows.values, [-1]) for rows in inputs], _SEPARATOR)
            return Rows(joined[:, None] if any(rows.values.shape.rank == 2 for rows in inputs) else joined)
        first, *others = lists = [rows.flattened() for rows in inputs]
        pairs = tf.reduce_prod([tf.cast(rows.lengths(), tf.float64) for rows in lists], axis=0)
        too_many = pairs > limits.CROSSED_PAIRS
        scope.check_rows(too_many, pairs, f"the row has more than {limits.CROSSED_PAIRS:,} pairs. Shorten its lists.")
        first = first.keep(~tf.gather(too_many, first.owners()))
        crossed = tf.ragged.cross([rows.to_batch() for rows in (first, *others)])
        return Rows.from_batch(crossed, at_most_one=all(rows.at_most_one for rows in lists))


def _as_text(rows: Rows, scope: Scope) -> Rows:
    return (
        rows if rows.dtype == tf.string else rows.with_values(tf.strings.as_string(whole_numbers(rows, scope).values))
    )
