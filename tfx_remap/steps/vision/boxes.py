"""`boxes`: bounding boxes that follow their image."""

from typing import ClassVar, Literal

import tensorflow as tf

from tfx_remap.steps.base import Step
from tfx_remap.steps.lists import Group
from tfx_remap.steps.rows import Rows, count
from tfx_remap.steps.scope import Scope, require
from tfx_remap.steps.vision.images import view_of


class Boxes(Step):
    """Moves boxes through an image's crops and resizes, clips them, and removes those left with no area."""

    kind: ClassVar[str] = "boxes"
    makes_list: ClassVar[bool] = True

    image: str
    format: Literal["xyxy", "xywh", "yxyx_relative"]

    @property
    def follows(self) -> str:
        return self.image

    @property
    def removes(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require(rows, [tf.int64, tf.float32, tf.float64], "Unpack or `cast` the coordinates first.")
        rows = rows.as_list() if rows.element_shape == [4] else Group(size=4).apply(rows, scope)
        rows = rows.with_values(tf.cast(rows.values, tf.float32))
        image = scope.trace.outputs[self.image]
        view, owners = view_of(image, self.image), rows.owners()
        original_size, window = view.original_size, view.window
        if image.is_list:
            has_image = tf.gather(image.lengths(), owners) == 1
            scope.check(rows, ~has_image, "the box's row does not have exactly one image. Correct the row.")
            owners = tf.where(has_image, tf.gather(image.splits, owners), count(window))
            original_size, window = (
                tf.pad(part, [[0, 1], [0, 0]], constant_values=1) for part in (original_size, window)
            )

        corners = self.to_corners(rows.values, tf.gather(original_size, owners))
        valid = tf.reduce_all(tf.math.is_finite(corners), 1) & tf.reduce_all(corners[:, 2:] >= corners[:, :2], 1)
        if self.format == "yxyx_relative":
            valid &= tf.reduce_all(tf.abs(rows.values - 0.5) <= 1.5, 1)  # further out, they are pixels
        scope.check(rows, ~valid, f"the numbers are not a box in the format {self.format}. Check `format`.")
        moved, has_area = self.within(corners, tf.gather(window, owners), tf.shape(image.values)[1:3])
        return scope.keep(rows.with_values(moved), has_area)

    def to_corners(self, boxes: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        """Top, left, bottom and right, in pixels."""
        if self.format == "yxyx_relative":
            size = tf.cast(size, tf.float32)
            return boxes * tf.concat([size, size], -1)
        if self.format == "xywh":
            boxes = tf.concat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)
        return tf.gather(boxes, [1, 0, 3, 2], axis=1)

    def within(self, corners: tf.Tensor, window: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The boxes on an image of `size` that shows `window`, and whether each has any area left."""
        start, extent = tf.tile(window[:, :2], [1, 2]), tf.tile(window[:, 2:], [1, 2])
        clipped = tf.clip_by_value(corners - start, 0.0, extent)
        has_area = tf.reduce_all(clipped[:, 2:] > clipped[:, :2], axis=1)
        if self.format == "yxyx_relative":
            return clipped / extent, has_area
        boxes = tf.gather(clipped * tf.tile(tf.cast(size, tf.float32), [2]) / extent, [1, 0, 3, 2], axis=1)
        if self.format == "xywh":
            boxes = tf.concat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)
        return boxes, has_area
