"""`one_hot` and `multi_hot`: ids to vectors."""

from typing import ClassVar

import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.steps.base import ReadsAs, Step
from tfx_remap.steps.numbers import whole_numbers
from tfx_remap.steps.rows import Rows, count
from tfx_remap.steps.scope import Scope, require


class _Encoding(Step):
    hides_classes: ClassVar[bool] = True

    depth: int | None = pydantic.Field(default=None, ge=1, le=limits.ONE_HOT_WIDTH)

    @property
    def reads_as(self) -> ReadsAs:
        return "identity"

    @property
    def is_as_wide_as_ids(self) -> bool:
        return not self.depth

    def _ids(self, rows: Rows, scope: Scope) -> tuple[Rows, int]:
        require(rows, [tf.int64, tf.float32, tf.float64], "Put a `vocabulary` or `relabel` before it.")
        depth = self.depth or rows.id_count
        if depth is None:
            raise RemapError("it needs to know the number of classes. Set `depth`, or put a `vocabulary` before it.")
        if depth > limits.ONE_HOT_WIDTH:
            raise RemapError(
                f"the vocabulary has {depth:,} ids, and the limit on a vector's width is {limits.ONE_HOT_WIDTH:,}. "
                "Set `top_k`, or give the ids to an embedding."
            )
        if rows.id_count is None or rows.id_count > depth:
            rows = whole_numbers(rows, scope)
            problem = f"the id is not between 0 and {depth - 1}. Raise `depth`, or relabel it."
            scope.check(rows, (rows.values < 0) | (rows.values >= depth), problem)
        return rows, depth


class OneHot(_Encoding):
    """Turns each id into a vector: with depth 3, 1 -> [0., 1., 0.]."""

    kind: ClassVar[str] = "one_hot"
    keeps_class: ClassVar[bool] = True

    @property
    def elementwise(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        rows, depth = self._ids(rows, scope)
        if rows.is_list and not rows.at_most_one:
            rows = _without_long_rows(rows, depth, scope)
        return rows.with_vectors(tf.one_hot(rows.values, depth))


def _without_long_rows(rows: Rows, depth: int, scope: Scope) -> Rows:
    """A check does not stop the op, so a row whose vectors would fill the memory is also emptied."""
    lengths = rows.flattened().lengths()
    too_long = lengths > limits.ONE_HOT_ROW // depth
    problem = (
        f"the row's vectors would hold more than {limits.ONE_HOT_ROW:,} values. "
        "Use `multi_hot`, `top_k` or `strip: {keep_first: N}`, or give the ids to an embedding."
    )
    scope.check_rows(too_long, lengths, problem)
    kept = rows.keep(~tf.gather(too_long, rows.owners()))
    return kept if rows.survivors else kept.replace(survivors=None)  # aligned lists must not come to depend on it


class MultiHot(_Encoding):
    """Turns a row's ids into one vector: with depth 3, [2, 0, 2] -> [1., 0., 1.]."""

    kind: ClassVar[str] = "multi_hot"
    fixes_length: ClassVar[bool] = True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        rows, depth = self._ids(rows.flattened(), scope)
        marked = (rows.values >= 0) & (rows.values < depth)
        if rows.padding_id is not None:
            marked &= rows.values != rows.padding_id
        places = tf.boolean_mask(rows.owners() * depth + rows.values, marked)
        marks = tf.SparseTensor(places[:, None], tf.ones_like(places, tf.float32), [(count(rows.splits) - 1) * depth])
        return Rows(tf.reshape(tf.sparse.to_dense(marks, validate_indices=False), [-1, depth]))
