"""Tells an image's format and size from its header, and decodes it."""

import base64
from collections.abc import Sequence

import tensorflow as tf

from tfx_remap.steps.vision import headers
from tfx_remap.steps.vision.geometry import central_window
from tfx_remap.steps.vision.headers import BMP, GIF, JPEG, PNG, starts

BLANK_IMAGE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
"""One black pixel, decoded in place of an image that failed a check."""

_END_OF_JPEG = b"\xff\xd9"
_JPEG_BORDER = 16
"""Colours are smoothed across blocks, so a part decodes as in the whole only this far from its edge."""


def declared_png_pixels(encoded: tf.Tensor) -> tf.Tensor:
    sides = headers.big_endian(tf.reshape(headers.as_bytes(headers.cut(encoded, 16, 8), 8), [-1, 2, 4]))
    return tf.reduce_prod(tf.cast(sides, tf.float64), axis=-1)


def declared_pixels(encoded: tf.Tensor) -> tf.Tensor:
    """The pixel count in each header, as float64, or 0 if the format is none of the four."""
    header = tf.strings.substr(tf.strings.join([tf.strings.substr(encoded, 0, 26), b"\0" * 26]), 0, 26)

    def area(start: int, dtype: tf.DType) -> tf.Tensor:
        sides = tf.io.decode_raw(tf.strings.substr(header, start, 2 * dtype.size), dtype)
        return tf.abs(tf.reduce_prod(tf.cast(sides, tf.float64), axis=-1))

    def jpeg_area(image: tf.Tensor) -> tf.Tensor:
        return tf.cond(
            starts(image, JPEG),
            lambda: tf.reduce_prod(tf.cast(tf.io.extract_jpeg_shape(image)[:2], tf.float64)),
            lambda: tf.constant(0, tf.float64),
        )

    if encoded.shape == [1]:  # in tf.data, a loop costs more than the header
        pixels = jpeg_area(encoded[0])[None]
    else:
        pixels = tf.map_fn(jpeg_area, encoded, fn_output_signature=tf.TensorSpec([], tf.float64))
    pixels = tf.where(starts(encoded, PNG), declared_png_pixels(encoded), pixels)
    pixels = tf.where(starts(encoded, GIF), area(6, tf.uint16), pixels)
    return tf.where(starts(encoded, BMP), area(18, tf.int32), pixels)


def decoders(encoded: tf.Tensor) -> tf.Tensor:
    """For each file, the way in which `decode` takes it."""
    lengths = tf.strings.length(encoded)
    # Only decoding all of a JPEG shows that it is cut short.
    is_whole_jpeg = starts(encoded, JPEG) & (headers.cut(encoded, tf.maximum(lengths - 2, 0), 2) == _END_OF_JPEG)
    return tf.where(is_whole_jpeg, 2, tf.cast(headers.is_16_bit_png(encoded), tf.int32))


def decode(
    encoded: tf.Tensor, decoder: tf.Tensor, channels: int, crops: Sequence[float]
) -> tuple[tf.Tensor, tf.Tensor]:
    """One image after its central `crops`, as float32 in [0, 1], and its height and width before them."""

    def cropped(image: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = tf.shape(image)[:2]
        return _floats(image, central_window(size, crops) if crops else None), size

    def only_the_crop() -> tuple[tf.Tensor, tf.Tensor]:
        size = tf.io.extract_jpeg_shape(encoded)[:2]
        margin, extent = tf.split(central_window(size, crops), 2)
        border = tf.minimum(margin, _JPEG_BORDER)
        part = tf.io.decode_and_crop_jpeg(encoded, tf.concat([margin - border, extent + 2 * border], 0), channels)
        return _floats(part, tf.concat([border, extent], 0)), size

    ways = {0: lambda: cropped(_eight_bits(encoded, channels))}
    ways[1] = lambda: cropped(tf.io.decode_png(encoded, channels, tf.uint16))
    if crops and channels != 4:
        return tf.switch_case(decoder, {**ways, 2: only_the_crop})
    return tf.cond(decoder == 1, ways[1], ways[0])


def _floats(image: tf.Tensor, window: tf.Tensor | None) -> tf.Tensor:
    if window is not None:
        part = tf.slice(image, tf.pad(window[:2], [[0, 1]]), tf.concat([window[2:], [-1]], 0))
        part.set_shape([None, None, image.shape[-1]])
        image = part
    return tf.image.convert_image_dtype(image, tf.float32)


def _eight_bits(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    """One image as uint8 [height, width, channels]. A GIF gives its first frame."""

    def natively(wanted: int) -> tf.Tensor:
        image = tf.raw_ops.DecodeImage(contents=encoded, channels=wanted, expand_animations=False)
        return tf.ensure_shape(image, [None, None, wanted])

    if channels == 1:
        lacks_grey = starts(encoded, GIF) | starts(encoded, BMP)
        return tf.cond(lacks_grey, lambda: tf.image.rgb_to_grayscale(natively(3)), lambda: natively(1))
    if channels == 4:
        lacks_alpha = starts(encoded, GIF) | starts(encoded, JPEG)
        opaque = [[0, 0], [0, 0], [0, 1]]
        return tf.cond(lacks_alpha, lambda: tf.pad(natively(3), opaque, constant_values=255), lambda: natively(4))
    return natively(3)
