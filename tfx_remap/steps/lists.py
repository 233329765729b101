"""Steps that change which elements a row has: `strip`, `group`, `pad` and `fill_missing`."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.steps.base import ReadsAs, Step
from tfx_remap.steps.lookups import float_bits
from tfx_remap.steps.rows import Rows, count
from tfx_remap.steps.scope import Scope, require_single_values
from tfx_remap.text import scalars

_Position = Annotated[int, pydantic.Field(gt=-(2**31), lt=2**31)]


class Strip(Step):
    """Removes elements from each row: with every=3, [1, 2, 3, 4, 5, 6] -> [1, 2, 4, 5]."""

    kind: ClassVar[str] = "strip"
    only_removes: ClassVar[bool] = True

    every: _Position | None = pydantic.Field(default=None, ge=1)
    start: _Position | None = pydantic.Field(default=None, ge=0)
    indices: list[_Position] | None = None
    values: scalars.Scalars | None = None
    keep_first: _Position | None = pydantic.Field(default=None, ge=1)
    keep_last: _Position | None = pydantic.Field(default=None, ge=1)

    @property
    def reads_as(self) -> ReadsAs:
        return "identity" if self.values else None

    @pydantic.model_validator(mode="after")
    def _options_agree(self) -> "Strip":
        if sum(map(bool, (self.every, self.indices, self.values, self.keep_first, self.keep_last))) != 1:
            raise RemapError(
                "give exactly one of `every`, `indices`, `values`, `keep_first` and `keep_last`. "
                "Use two steps for two of them."
            )
        if self.start is not None and not self.every:
            raise RemapError("`start` goes with `every`. Remove it.")
        return self

    @property
    def removes(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        listed = rows.as_list()
        if self.values:
            require_single_values(listed)
            keys = scalars.convert(self.values, rows.dtype.as_numpy_dtype)
            keys = keys[np.unique(float_bits(keys) if rows.dtype.is_floating else keys, return_index=True)[1]]
            index = scope.trace.tables.index((scope.feature, scope.step), keys, listed.values)
            return scope.keep(listed, index == len(keys))
        if listed.at_most_one and listed.element_shape:
            raise RemapError(
                "each row is one vector, so it could remove either the vector or some of its numbers. Move it before "
                "the step that made the vector, or put `group: {size: 1}` before it to remove numbers."
            )
        if most := self.keep_first or self.keep_last:
            excess = tf.maximum(listed.lengths() - most, 0)
            result = scope.keep_run(listed, excess if self.keep_last else tf.zeros_like(excess), most)
        else:
            result = scope.keep(listed, self._wanted(listed))
        length = None if rows.is_list or rows.values.shape.rank < 2 else rows.values.shape[1]
        if length is None or None in rows.element_shape or not (left := self._left_of(length)):
            return result
        values = tf.reshape(result.values, [-1, left, *rows.element_shape])
        return Rows(values, id_count=rows.id_count, padding_id=rows.padding_id)

    @property
    def _first(self) -> int:
        return (self.every or 1) - 1 if self.start is None else self.start

    def _left_of(self, length: int) -> int:
        if most := self.keep_first or self.keep_last:
            return min(length, most)
        if self.indices:
            return length - len({index % length for index in self.indices if -length <= index < length})
        return length - len(range(self._first, length, self.every or 1))

    def _wanted(self, rows: Rows) -> tf.Tensor:
        """Decides once for each position, so that an element costs one gather."""
        positions, lengths = rows.positions(), tf.cast(rows.lengths(), tf.int32)
        longest = tf.maximum(tf.reduce_max(lengths), 0)
        if not self.indices:
            offsets = tf.range(longest) - self._first
            return tf.gather((offsets < 0) | (offsets % self.every != 0), positions)

        def unlisted(indices: list[int], at: tf.Tensor) -> tf.Tensor:
            places = tf.minimum(tf.constant(indices, tf.int32), longest)
            return tf.gather(tf.scatter_nd(places[:, None], tf.ones_like(places), [longest + 1]) == 0, at)

        wanted = unlisted([index for index in self.indices if index >= 0], positions)
        if from_end := [~index for index in self.indices if index < 0]:
            wanted &= unlisted(from_end, tf.gather(lengths, rows.owners()) - 1 - positions)
        return wanted


class Group(Step):
    """Makes groups of a row's values: with size 2, [1, 2, 3, 4] -> [[1, 2], [3, 4]]."""

    kind: ClassVar[str] = "group"
    makes_list: ClassVar[bool] = True

    size: int = pydantic.Field(ge=1, le=limits.PAD_LENGTH)

    @property
    def reads_as(self) -> ReadsAs:
        return None

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        flat = rows.flattened()
        lengths = flat.lengths()
        whole = lengths % self.size == 0
        scope.check_rows(~whole, lengths, f"the row's length is not a multiple of {self.size}. Correct the row.")
        values = tf.boolean_mask(flat.values, tf.gather(whole, flat.owners()))
        return Rows.from_lengths(tf.reshape(values, [-1, self.size]), tf.where(whole, lengths // self.size, 0))


class Pad(Step):
    """Gives every row one length: with length 3 and value -1, [7] -> [7, -1, -1]."""

    kind: ClassVar[str] = "pad"
    hides_classes: ClassVar[bool] = True
    fixes_length: ClassVar[bool] = True

    length: int = pydantic.Field(ge=1, le=limits.PAD_LENGTH)
    value: scalars.Scalar | None = None
    side: Literal["right", "left"] = "right"
    truncate: bool = False

    @property
    def reads_as(self) -> ReadsAs:
        return None

    @property
    def pads(self) -> bool:
        return True

    @property
    def truncates(self) -> bool:
        return self.truncate

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        rows = rows.as_list()
        if self.length * math.prod(size or 1 for size in rows.element_shape) > limits.VALUES_PER_ROW:
            raise RemapError(f"a row would hold more than {limits.VALUES_PER_ROW:,} values. Lower `length`.")
        if not self.truncate:
            lengths = rows.lengths()
            problem = f"the row has more than {self.length} elements. Raise `length`, or set `truncate: true`."
            scope.check_rows(lengths > self.length, lengths, problem)
        value = rows.padding_id if self.value is None else self.value
        if value is None:
            raise RemapError("it needs a `value`. Give one, or set `padding: true` in a `vocabulary` before it.")
        id_count = _id_count(rows, value)
        padding_id = rows.padding_id if id_count else None
        if id_count and scalars.convert([value], np.int64)[0] != padding_id:
            scope.warn(
                f"it pads with {value}, which is also a real id. Set `padding: true` in the `vocabulary` and leave "
                "out `value`, or pad with a number that is no id."
            )
        return Rows(padded(rows, self.length, value, self.side), id_count=id_count, padding_id=padding_id)

    def cut_off(self, rows: Rows, scope: Scope) -> Rows:
        rows = rows.as_list()
        return scope.keep_run(rows, tf.zeros_like(rows.lengths()), self.length)


def filled(rows: Rows, value: Any) -> Rows:
    """With `value` in each row that has none."""
    filler = _filler(rows, value)
    if not rows.is_list and rows.values.shape[1:2].num_elements():
        return rows
    rows = rows.as_list()
    if rows.at_most_one:
        return only_value(rows, value).replace(id_count=_id_count(rows, value), padding_id=rows.padding_id)
    lengths = rows.lengths()
    starts = tf.where(lengths == 0, count(rows.values), rows.row_splits[:-1])
    places = tf.ragged.range(starts, starts + tf.maximum(lengths, 1))
    extra = tf.fill(tf.concat([[1], tf.shape(rows.values)[1:]], 0), filler)
    values = tf.gather(tf.concat([rows.values, extra], 0), places.values)
    values.set_shape([None, *rows.element_shape])
    return Rows(values, places.row_splits, id_count=_id_count(rows, value), padding_id=rows.padding_id)


def padded(rows: Rows, length: int, value: Any, side: str = "right") -> tf.Tensor:
    """A longer row keeps its first elements, on either side."""
    filler = _filler(rows, value)
    if side == "right":
        return rows.to_batch().to_tensor(filler, shape=[None, length, *rows.element_shape])
    gaps = tf.maximum(length - rows.lengths(), 0)
    positions = tf.range(length, dtype=tf.int64) - gaps[:, None]
    places = tf.where(positions < 0, count(rows.values), positions + rows.row_splits[:-1, None])
    extra = tf.fill(tf.concat([[1], tf.shape(rows.values)[1:]], 0), filler)
    return tf.ensure_shape(tf.gather(tf.concat([rows.values, extra], 0), places), [None, length, *rows.element_shape])


def only_value(rows: Rows, value: Any) -> Rows:
    """A list of at most one element as a fixed shape: that of a feature which is never missing."""
    dense = padded(rows, 1, value)
    values, is_vector = (tf.squeeze(dense, 1), True) if rows.element_shape else (dense, False)
    return Rows(values, id_count=rows.id_count, padding_id=rows.padding_id, view=rows.view, one_element=is_vector)


def _filler(rows: Rows, value: Any) -> tf.Tensor:
    return tf.constant(scalars.convert([value], rows.dtype.as_numpy_dtype)[0], rows.dtype)


def _id_count(rows: Rows, value: Any) -> int | None:
    """Ids stay ids only if the filler is one of them."""
    return rows.id_count if rows.id_count and 0 <= scalars.convert([value], np.int64)[0] < rows.id_count else None
