"""`decode_image`, `central_crop` and `resize`."""

import dataclasses
from typing import Annotated, ClassVar, Literal

import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.steps.base import Step
from tfx_remap.steps.rows import ImageFiles, Rows, Undecoded, View, count
from tfx_remap.steps.scope import Scope, Trace, require
from tfx_remap.steps.vision import geometry, headers, image_formats, orientation
from tfx_remap.steps.vision.geometry import central_margin

_Side = Annotated[int, pydantic.Field(ge=1, le=limits.IMAGE_SIDE)]


class ImageStep(Step):
    takes_images: ClassVar[bool] = True

    @property
    def elementwise(self) -> bool:
        return True


class DecodeImage(ImageStep):
    """Decodes JPEG, PNG, GIF or BMP bytes to float32 pixels in [0, 1].

    They are turned upright by EXIF unless `orientation` is `stored`. Where it is unset, a turned image that has
    boxes or a mask makes a bad row, since they may have been drawn on either.
    """

    kind: ClassVar[str] = "decode_image"
    decodes_image: ClassVar[bool] = True

    channels: Literal[1, 3, 4] = 3
    orientation: Literal["upright", "stored"] | None = None

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if rows.undecoded:
            raise RemapError("the image is already decoded. Remove this step.")
        require(rows, [tf.string], "It needs the bytes of an image file: see `files`.")
        rows = rows.as_files()
        scope.probe("file_bytes", tf.strings.length(rows.values))
        if scope.trace.is_dry:
            blank = tf.zeros_like(rows.values, tf.int32)
            return rows.replace(undecoded=Undecoded(self.channels, ImageFiles(self.orientation, blank, blank > 0)))
        pixels = image_formats.declared_pixels(rows.values)
        unreadable, too_large = pixels == 0, pixels > limits.IMAGE_PIXELS
        problem = "the value is not a JPEG, PNG, GIF or BMP image. Replace it; if it is a path, read it with `files`."
        scope.check(rows, unreadable, problem)
        problem = f"the image declares more than {limits.IMAGE_PIXELS:,} pixels. Scale it down."
        scope.check(rows, too_large, problem, shown=tf.cast(pixels, tf.int64))
        safe = tf.where(unreadable | too_large, image_formats.BLANK_IMAGE, rows.values)
        codes = None if self.orientation == "stored" else orientation.codes(safe)
        files = ImageFiles(self.orientation, codes, headers.is_16_bit_png(safe))
        return rows.replace(values=safe, undecoded=Undecoded(self.channels, files))


class CentralCrop(ImageStep):
    """Keeps the central `fraction` of the height and of the width, as tf.image.central_crop does."""

    kind: ClassVar[str] = "central_crop"

    fraction: float = pydantic.Field(gt=0, le=1)

    @property
    def reframes(self) -> bool:
        return self.fraction < 1

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if rows.undecoded:
            crops = (*rows.undecoded.crops, self.fraction)
            return rows.replace(undecoded=dataclasses.replace(rows.undecoded, crops=crops))
        view, size = _view(rows), tf.shape(rows.values)[1:3]
        cropped, margin = _crop(rows.values, self.fraction)
        return rows.replace(values=cropped, view=geometry.cropped(view, size, margin))


class Resize(ImageStep):
    """Scales to `size`, [height, width], as tf.image.resize does, or with `fit: pad` as resize_with_pad does."""

    kind: ClassVar[str] = "resize"

    size: tuple[_Side, _Side]
    fit: Literal["stretch", "pad"] = "stretch"

    @property
    def reframes(self) -> bool:
        return self.fit == "pad"

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if rows.undecoded:
            return decoded(rows, scope.trace, self)
        view, size = _view(rows), tf.shape(rows.values)[1:3]
        if self.fit == "pad":
            view = geometry.resized(view, size, geometry.fitted_frame(size, self.size))
        elif view.frame is not None:
            view = geometry.resized(view, size, geometry.whole(self.size))
        return rows.replace(values=self.scaled(rows.values), view=view)

    def scaled(self, pixels: tf.Tensor) -> tf.Tensor:
        """One image, or a batch."""
        if self.fit == "stretch":
            return tf.image.resize(pixels, self.size)
        corner, sides = tf.split(geometry.fitted_frame(tf.shape(pixels)[-3:-1], self.size), 2)
        margins = tf.stack([corner, self.size - corner - sides], axis=1)
        padded = tf.pad(tf.image.resize(pixels, sides), tf.pad(margins, [[pixels.shape.rank - 3, 1], [0, 0]]))
        padded.set_shape([*pixels.shape[:-3], *self.size, pixels.shape[-1]])
        return padded


def decoded(rows: Rows, trace: Trace, resize: Resize | None = None) -> Rows:
    """Does the work that `decode_image` and `central_crop` put off."""
    assert rows.undecoded
    channels, crops, files = rows.undecoded.channels, rows.undecoded.crops, rows.undecoded.files
    images = {"encoded": rows.values, "decoder": image_formats.decoders(rows.values)}
    if files.codes is not None:
        images["code"] = files.codes

    def load(image: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        # A central crop takes as much off one side as off the other, so it may come before the turn.
        pixels, size = image_formats.decode(image["encoded"], image["decoder"], channels, crops)
        if "code" in image:
            pixels = orientation.turned_upright(pixels, image["code"])
        return resize.scaled(pixels) if resize else pixels, size

    if resize and trace.is_dry:
        pixels, sizes = (tf.zeros([count(rows.values), *shape]) for shape in ([*resize.size, channels], [2]))
        sizes = tf.cast(sizes, tf.int32)
    elif trace.one_row and not rows.is_list:
        pixels, sizes = (part[None] for part in load({key: values[0] for key, values in images.items()}))
    elif resize:
        signature = tf.TensorSpec([*resize.size, channels]), tf.TensorSpec([2], tf.int32)
        pixels, sizes = tf.map_fn(load, images, fn_output_signature=signature, parallel_iterations=2)
    else:
        raise RemapError("images of different sizes cannot share a batch. Add a `resize` after `decode_image`.")
    if files.codes is not None:
        sizes = orientation.upright_sizes(sizes, files.codes)
    window, frame = geometry.central_window(sizes, crops), None
    if resize and resize.fit == "pad":
        frame = tf.cast(geometry.fitted_frame(window[:, 2:], resize.size), tf.float32)
    view = View(tf.cast(sizes, tf.float32), tf.cast(window, tf.float32), frame, files)
    return rows.replace(values=pixels, view=view, undecoded=None)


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
    sizes = tf.tile(tf.cast(shape[1:3], tf.float32)[None], [shape[0], 1])
    return View(sizes, geometry.whole(sizes))


def view_of(rows: Rows, name: str) -> View:
    if rows.values.shape.rank != 4 or rows.dtype == tf.string:
        raise RemapError(f"{name!r} is not a decoded image. Give it a `decode_image` step and a `resize`.")
    return _view(rows)
