"""`store`: images and masks as the JPEG or PNG files that a graph gives, and back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import tensorflow as tf

from tfx_remap.steps.vision import image_formats, mask_files

JPEG_QUALITY = 90
StoredAs = Literal["jpeg", "png"]


@dataclass(frozen=True)
class Encoding:
    format: StoredAs
    shape: tuple[int | None, ...]
    """An image's height, width and channels, or a mask's height and width."""

    @property
    def is_mask(self) -> bool:
        return len(self.shape) == 2

    @property
    def decoded_bytes(self) -> int:
        return (8 if self.is_mask else 4) * math.prod(side or 1 for side in self.shape)

    def encode(self, pixels: tf.Tensor, is_16_bit: tf.Tensor | None) -> tf.Tensor:
        """A file for each of a batch of masks, or of images in [0, 1]. A PNG is as deep as its original."""
        if self.is_mask:
            return _each(mask_files.encode, tf.cast(pixels, tf.int32), tf.TensorSpec([], tf.string))

        def as_jpeg(image: tf.Tensor) -> tf.Tensor:
            return tf.io.encode_jpeg(_rounded(image, tf.uint8), quality=JPEG_QUALITY)

        def as_png(item: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            image, is_deep = item
            return tf.cond(
                is_deep,
                lambda: tf.io.encode_png(_rounded(image, tf.uint16)),
                lambda: tf.io.encode_png(_rounded(image, tf.uint8)),
            )

        if self.format == "jpeg":
            return _each(as_jpeg, pixels, tf.TensorSpec([], tf.string))
        return _each(as_png, (pixels, is_16_bit), tf.TensorSpec([], tf.string))

    def decode(self, files: tf.Tensor) -> tf.Tensor:
        """What a model sees of a batch of files from `encode`."""
        if self.is_mask:
            masks = _each(
                lambda item: tf.squeeze(mask_files.decode(*item), 2),
                (files, mask_files.kinds(files)),
                tf.TensorSpec(self.shape, tf.int32),
            )
            return tf.cast(masks, tf.int64)
        channels = self.shape[2] or 0
        if self.format == "jpeg":
            pixels = _each(lambda file: tf.io.decode_jpeg(file, channels), files, tf.TensorSpec(self.shape, tf.uint8))
            return tf.image.convert_image_dtype(pixels, tf.float32)
        return _each(
            lambda item: image_formats.decode(item[0], item[1], channels, ())[0],
            (files, image_formats.decoders(files)),
            tf.TensorSpec(self.shape, tf.float32),
        )


def _rounded(image: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return tf.cast(image * dtype.max + 0.5, dtype)


def _each(function: Callable[[Any], tf.Tensor], items: Any, result: tf.TensorSpec) -> tf.Tensor:
    def shaped(item: Any) -> tf.Tensor:
        return tf.ensure_shape(function(item), result.shape)

    return tf.map_fn(shaped, items, fn_output_signature=result)
