"""`decode_image`, `central_crop` and `resize`."""

from typing import Annotated, Any, ClassVar, Literal

import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.steps.base import Step
from tfx_remap.steps.rows import Rows, Undecoded, View
from tfx_remap.steps.scope import Scope, require
from tfx_remap.steps.vision import image_formats

_Side = Annotated[int, pydantic.Field(ge=1, le=limits.IMAGE_SIDE)]


class ImageStep(Step):
    takes_images: ClassVar[bool] = True

    @property
    def elementwise(self) -> bool:
        return True


class DecodeImage(ImageStep):
    """Decodes JPEG, PNG, GIF or BMP bytes to float32 pixels in [0, 1]. EXIF rotation is not applied."""

    kind: ClassVar[str] = "decode_image"
    decodes_image: ClassVar[bool] = True

    channels: Literal[1, 3, 4] = 3

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if rows.undecoded:
            raise RemapError("the image is already decoded. Remove this step.")
        require(rows, [tf.string], "It needs the bytes of an image file: see `files`.")
        rows = rows.with_values(tf.reshape(rows.values, [-1])) if rows.is_one_value else rows.flattened()
        pixels = image_formats.declared_pixels(rows.values)
        unreadable, too_large = pixels == 0, pixels > limits.IMAGE_PIXELS
        problem = "the value is not a JPEG, PNG, GIF or BMP image. Replace it; if it is a path, read it with `files`."
        scope.check(rows, unreadable, problem)
        problem = f"the image declares more than {limits.IMAGE_PIXELS:,} pixels. Scale it down."
        scope.check(rows, too_large, problem, shown=tf.cast(pixels, tf.int64))
        safe = tf.where(unreadable | too_large, image_formats.BLANK_IMAGE, rows.values)
        return rows.replace(values=safe, undecoded=Undecoded(self.channels))


class CentralCrop(ImageStep):
    """Keeps the central `fraction` of the height and of the width, as tf.image.central_crop does."""

    kind: ClassVar[str] = "central_crop"

    fraction: float = pydantic.Field(gt=0, le=1)

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if rows.undecoded:
            return rows.replace(undecoded=Undecoded(rows.undecoded.channels, (*rows.undecoded.crops, self.fraction)))
        view, size = _view(rows), tf.shape(rows.values)[1:3]
        cropped, margin = _crop(rows.values, self.fraction)
        scale = view.window[:, 2:] / tf.cast(size, tf.float32)
        corner = view.window[:, :2] + tf.cast(margin, tf.float32) * scale
        window = tf.concat([corner, tf.cast(size - 2 * margin, tf.float32) * scale], axis=1)
        return rows.replace(values=cropped, view=View(view.original_size, window))


class Resize(ImageStep):
    """Scales to `size`, [height, width], bilinearly, as tf.image.resize does."""

    kind: ClassVar[str] = "resize"

    size: tuple[_Side, _Side]

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if rows.undecoded:
            return decoded(rows, scope.trace.one_row, self.size)
        view = _view(rows)
        return rows.replace(values=tf.image.resize(rows.values, self.size), view=view)


def decoded(rows: Rows, one_row: bool, size: tuple[int, int] | None = None) -> Rows:
    """Does the work that `decode_image` and `central_crop` put off."""
    assert rows.undecoded
    channels, crops = rows.undecoded.channels, rows.undecoded.crops

    def load(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        image = image_formats.decode(encoded, channels)
        original_size, corner = tf.shape(image)[:2], tf.zeros([2], tf.int32)
        for fraction in crops:
            image, margin = _crop(image, fraction)
            corner += margin
        window = tf.concat([corner, tf.shape(image)[:2]], 0)
        image = tf.image.convert_image_dtype(image, tf.float32)
        return tf.image.resize(image, size) if size else image, original_size, window

    if one_row and not rows.is_list:
        pixels, original_size, window = (part[None] for part in load(rows.values[0]))
    elif size:
        sides = tf.TensorSpec([2], tf.int32), tf.TensorSpec([4], tf.int32)
        signature = (tf.TensorSpec([*size, channels]), *sides)
        pixels, original_size, window = tf.map_fn(
            load, rows.values, fn_output_signature=signature, parallel_iterations=2
        )
    else:
        raise RemapError("images of different sizes cannot share a batch. Add a `resize` after `decode_image`.")
    view = View(tf.cast(original_size, tf.float32), tf.cast(window, tf.float32))
    return rows.replace(values=pixels, view=view, undecoded=None)


def central_margin(size: Any, fraction: Any) -> tf.Tensor:
    """The pixels that a central crop takes off each side. Pixels and boxes both use it."""
    size = tf.cast(size, tf.float64)
    return tf.cast((size - size * fraction) / 2, tf.int32)


def _crop(images: tf.Tensor, fraction: float) -> tuple[tf.Tensor, tf.Tensor]:
    size = tf.shape(images)[-3:-1]
    margin = central_margin(size, fraction)
    cropped = images[..., margin[0] : size[0] - margin[0], margin[1] : size[1] - margin[1], :]
    with tf.init_scope():
        sides = [side and side - 2 * int(central_margin(side, fraction)) for side in images.shape[-3:-1]]
    cropped.set_shape([*images.shape[:-3], *sides, images.shape[-1]])
    return cropped, margin


def _view(rows: Rows) -> View:
    """The view of images that are pixels already."""
    if rows.values.shape.rank != 4 or rows.dtype == tf.string:
        raise RemapError("it takes images of shape [height, width, channels]. Put `decode_image` before it.")
    if rows.view:
        return rows.view
    shape = tf.shape(rows.values)
    size = tf.tile(tf.cast(shape[1:3], tf.float32)[None], [shape[0], 1])
    return View(size, tf.concat([tf.zeros_like(size), size], axis=1))


def view_of(rows: Rows, name: str) -> View:
    if rows.values.shape.rank != 4 or rows.dtype == tf.string:
        raise RemapError(f"{name!r} is not a decoded image. Give it a `decode_image` step and a `resize`.")
    return _view(rows)
