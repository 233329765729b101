"""`boxes`: bounding boxes that follow their image."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import tensorflow as tf

from tfx_remap.errors import RemapError
from tfx_remap.steps.lists import Group
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, require
from tfx_remap.steps.vision.following import Follower

_NUMBERS = [tf.int64, tf.float32, tf.float64]
_NOT_NUMBERS = "Unpack or `cast` the coordinates first."


class Boxes(Follower):
    """Moves boxes through an image's crops and resizes, clips them, and removes those left with no area.

    With `from`, the coordinates may come as four lists, in the order of the `format`.
    """

    kind: ClassVar[str] = "boxes"
    makes_list: ClassVar[bool] = True
    takes_several: ClassVar[bool] = True
    replaces_inputs: ClassVar[bool] = True

    format: Literal["xyxy", "xywh", "yxyx_relative", "xyxy_relative", "cxcywh_relative"]

    @property
    def removes(self) -> bool:
        return True

    def combine(self, inputs: Sequence[Rows], scope: Scope) -> Rows:
        if len(inputs) != 4:
            raise RemapError(f"`from` lists {len(inputs)} inputs. List four, in the order of {self.format}.")
        for rows in inputs:
            require(rows, _NUMBERS, _NOT_NUMBERS)
        lists = [rows.flattened() for rows in inputs]
        lengths = tf.stack([rows.lengths() for rows in lists], axis=1)
        shortest = tf.reduce_min(lengths, axis=1)
        problem = "the four lists differ in length. Give each one value for each box."
        scope.check_rows(shortest != tf.reduce_max(lengths, axis=1), lengths, problem)
        places = [tf.ragged.range(rows.row_splits[:-1], rows.row_splits[:-1] + shortest).values for rows in lists]
        coordinates = [tf.cast(tf.gather(rows.values, at), tf.float32) for rows, at in zip(lists, places, strict=True)]
        return self.apply(Rows.from_lengths(tf.stack(coordinates, axis=1), shortest), scope)

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require(rows, _NUMBERS, _NOT_NUMBERS)
        rows = rows.as_list() if rows.element_shape == [4] else Group(size=4).apply(rows, scope)
        rows = rows.with_values(tf.cast(rows.values, tf.float32))
        view = self.view_for(rows, scope)
        corners = self.to_corners(rows.values, view.original_size)
        valid = tf.reduce_all(tf.math.is_finite(corners), 1) & tf.reduce_all(corners[:, 2:] >= corners[:, :2], 1)
        if self.is_relative:
            valid &= tf.reduce_all(tf.abs(rows.values - 0.5) <= 1.5, 1)  # further out, they are pixels
        scope.check(rows, ~valid, f"the numbers are not a box in the format {self.format}. Check `format`.")
        size = tf.shape(scope.trace.outputs[self.image].values)[1:3]
        moved, has_area = self.within(corners, view.window, size, view.frame)
        return scope.keep(rows.with_values(moved), has_area)

    @property
    def is_relative(self) -> bool:
        return self.format.endswith("_relative")

    def to_corners(self, boxes: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        """Top, left, bottom and right, in pixels."""
        first, second = boxes[:, :2], boxes[:, 2:]
        if self.format == "xywh":
            boxes = tf.concat([first, first + second], 1)
        elif self.format == "cxcywh_relative":
            boxes = tf.concat([first - second / 2, first + second / 2], 1)
        corners = self._in_other_order(boxes)
        return corners * _twice(size) if self.is_relative else corners

    def within(
        self, corners: tf.Tensor, window: tf.Tensor, size: tf.Tensor, frame: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The boxes on an image of `size` that shows `window` in `frame`, and whether each has any area left."""
        extent = _twice(window[:, 2:])
        clipped = tf.clip_by_value(corners - _twice(window[:, :2]), 0.0, extent)
        has_area = tf.reduce_all(clipped[:, 2:] > clipped[:, :2], axis=1)
        if frame is None:
            moved = clipped / extent if self.is_relative else clipped * _twice(size) / extent
        else:
            moved = _twice(frame[:, :2]) + clipped * _twice(frame[:, 2:]) / extent
            moved = moved / _twice(size) if self.is_relative else moved
        return self._from_corners(moved), has_area

    def _from_corners(self, corners: tf.Tensor) -> tf.Tensor:
        boxes = self._in_other_order(corners)
        start, end = boxes[:, :2], boxes[:, 2:]
        if self.format == "xywh":
            return tf.concat([start, end - start], 1)
        if self.format == "cxcywh_relative":
            return tf.concat([(start + end) / 2, end - start], 1)
        return boxes

    def _in_other_order(self, boxes: tf.Tensor) -> tf.Tensor:
        """Corners have y first, and so has one format."""
        return boxes if self.format == "yxyx_relative" else tf.gather(boxes, [1, 0, 3, 2], axis=1)


def _twice(pairs: tf.Tensor) -> tf.Tensor:
    pairs = tf.cast(pairs, tf.float32)
    return tf.concat([pairs, pairs], -1)
