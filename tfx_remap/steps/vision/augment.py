"""Random changes to training images. They are never part of a saved graph."""

from dataclasses import dataclass
from typing import Any, ClassVar

import pydantic
import tensorflow as tf

from tfx_remap.errors import RemapError
from tfx_remap.steps.base import Operation
from tfx_remap.steps.vision.geometry import central_margin


@dataclass(frozen=True)
class Change:
    """New float32 images, and what boxes need in order to follow."""

    images: tf.Tensor
    mirrored: tf.Tensor | None = None
    window: tf.Tensor | None = None


AUGMENTATIONS: dict[str, type["Augmentation"]] = {}


class Augmentation(Operation):
    registry: ClassVar[dict[str, Any]] = AUGMENTATIONS

    moves: ClassVar[bool] = False
    """Whether boxes must follow it."""
    crops: ClassVar[bool] = False
    """Whether it can leave a box outside the image."""

    def apply(self, images: tf.Tensor, draws: tf.Tensor, white: float | None) -> Change:
        """`draws` has a uniform number in [0, 1) for each image. `white` is the brightest value, if known."""
        raise NotImplementedError


class RandomFlip(Augmentation):
    """Mirrors half of the images, left to right."""

    kind: ClassVar[str] = "random_flip"
    moves: ClassVar[bool] = True

    def apply(self, images: tf.Tensor, draws: tf.Tensor, white: float | None) -> Change:
        mirrored = draws < 0.5
        return Change(tf.where(mirrored[:, None, None, None], tf.reverse(images, [2]), images), mirrored=mirrored)


class RandomBrightness(Augmentation):
    """Adds up to `max_delta` of full brightness to each image, or takes it away."""

    kind: ClassVar[str] = "random_brightness"

    max_delta: float = pydantic.Field(gt=0, allow_inf_nan=False)

    def apply(self, images: tf.Tensor, draws: tf.Tensor, white: float | None) -> Change:
        delta = (2 * draws[:, None, None, None] - 1) * self.max_delta * (white or 1)
        if images.shape[-1] == 4:
            delta *= [1.0, 1.0, 1.0, 0.0]
        return Change(tf.clip_by_value(images + delta, 0, white) if white else images + delta)


class RandomCentralCrop(Augmentation):
    """Keeps a central fraction between `min` and `max`, and resizes it back."""

    kind: ClassVar[str] = "random_central_crop"
    moves: ClassVar[bool] = True
    crops: ClassVar[bool] = True

    min: float = pydantic.Field(gt=0, le=1)
    max: float = pydantic.Field(default=1.0, gt=0, le=1)

    @pydantic.model_validator(mode="after")
    def _in_order(self) -> "RandomCentralCrop":
        if self.min > self.max:
            raise RemapError(f"`min` is {self.min}, above `max`, {self.max}. Swap them.")
        return self

    def apply(self, images: tf.Tensor, draws: tf.Tensor, white: float | None) -> Change:
        size = tf.shape(images)[1:3]
        margins = central_margin(size, self.min + tf.cast(draws[:, None], tf.float64) * (self.max - self.min))
        windows = tf.concat([margins, size - 2 * margins], axis=1)

        def zoom(item: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            image, window = item
            return tf.image.resize(image[window[0] : window[0] + window[2], window[1] : window[1] + window[3]], size)

        zoomed = tf.map_fn(zoom, (images, windows), fn_output_signature=tf.float32)
        return Change(tf.ensure_shape(zoomed, images.shape), window=tf.cast(windows, tf.float32))
