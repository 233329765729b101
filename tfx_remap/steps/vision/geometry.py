"""Where crops and resizes put an image's pixels. Pixels, boxes and masks all go by these functions."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfx_remap.steps.rows import View


def central_margin(size: Any, fraction: Any) -> tf.Tensor:
    """The pixels that a central crop takes off each side."""
    size = tf.cast(size, tf.float64)
    return tf.cast((size - size * fraction) / 2, tf.int32)


def central_window(size: tf.Tensor, fractions: Sequence[Any]) -> tf.Tensor:
    """The top, left, height and width that are left after each crop in turn."""
    margin = tf.zeros_like(size)
    for fraction in fractions:
        margin += central_margin(size - 2 * margin, fraction)
    return tf.concat([margin, size - 2 * margin], -1)


def fitted_frame(size: tf.Tensor, target: tuple[int, int]) -> tf.Tensor:
    """The top, left, height and width at which tf.image.resize_with_pad places an image, but never none of it."""
    # Its float32 divisions are done in float64, since a graph's optimizer would round them otherwise.
    ratio = tf.reduce_max(tf.cast(tf.cast(size, tf.float64) / target, tf.float32), -1, keepdims=True)
    sides = tf.maximum(tf.cast(tf.cast(size, tf.float64) / tf.cast(ratio, tf.float64), tf.float32), 1)
    corner = tf.maximum((target - sides) / 2, 0)
    return tf.cast(tf.concat([corner, sides], -1), tf.int32)


def whole(sizes: tf.Tensor) -> tf.Tensor:
    """The float32 rectangles that cover images of `sizes`."""
    sizes = tf.cast(sizes, tf.float32)
    return tf.concat([tf.zeros_like(sizes), sizes], -1)


def cropped(view: View, size: tf.Tensor, margin: tf.Tensor) -> View:
    """The view once `margin` is taken off each side of images of `size`."""
    size, margin = tf.cast(size, tf.float32), tf.cast(margin, tf.float32)
    frame = whole(size)[None] if view.frame is None else view.frame
    start, end = tf.maximum(frame[:, :2], margin), tf.minimum(frame[:, :2] + frame[:, 2:], size - margin)
    scale = view.window[:, 2:] / frame[:, 2:]
    window = tf.concat([view.window[:, :2] + (start - frame[:, :2]) * scale, (end - start) * scale], 1)
    frame = None if view.frame is None else tf.concat([start - margin, end - start], 1)
    return dataclasses.replace(view, window=window, frame=frame)


def resized(view: View, size: tf.Tensor, target: tf.Tensor) -> View:
    """The view once images of `size` are scaled into the rectangle `target`."""
    size, target = tf.cast(size, tf.float32), tf.cast(target, tf.float32)
    frame = tf.zeros_like(view.window) + whole(size) if view.frame is None else view.frame
    frame = frame * tf.tile(target[2:], [2]) / tf.tile(size, [2])
    return dataclasses.replace(view, frame=frame + tf.pad(target[:2], [[0, 2]]))


def nearest(window: tf.Tensor, frame: tf.Tensor, length: Any, axis: int) -> tuple[tf.Tensor, tf.Tensor]:
    """For each of `length` pixels along an axis of each image: the original's nearest, and whether it shows one.

    The arithmetic is that of tf.image.resize, so that a tie goes the same way.
    """
    start, extent = window[:, axis, None], window[:, axis + 2, None]
    placed_start, placed_extent = frame[:, axis, None], frame[:, axis + 2, None]
    centres = tf.range(tf.cast(length, tf.float32)) + 0.5 - placed_start
    scale = tf.cast(tf.cast(extent, tf.float64) / tf.cast(placed_extent, tf.float64), tf.float32)
    first = tf.floor(start)
    sources = tf.minimum(first + tf.floor(start - first + centres * scale), tf.math.ceil(start + extent) - 1)
    return tf.cast(tf.maximum(sources, first), tf.int32), (centres >= 0) & (centres < placed_extent)
