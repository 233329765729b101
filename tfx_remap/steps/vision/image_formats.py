"""Tells an image's format and size from its header, and decodes it."""

import base64

import tensorflow as tf

BLANK_IMAGE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
"""One black pixel, decoded in place of an image that failed a check."""

_JPEG, _PNG, _GIF, _BMP = b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"BM"


def _starts(encoded: tf.Tensor, magic: bytes) -> tf.Tensor:
    return tf.strings.substr(encoded, 0, len(magic)) == magic


def declared_pixels(encoded: tf.Tensor) -> tf.Tensor:
    """The pixel count in each header, as float64, or 0 if the format is none of the four."""
    header = tf.strings.substr(tf.strings.join([tf.strings.substr(encoded, 0, 26), b"\0" * 26]), 0, 26)

    def area(start: int, dtype: tf.DType, little_endian: bool) -> tf.Tensor:
        sides = tf.io.decode_raw(tf.strings.substr(header, start, 2 * dtype.size), dtype, little_endian)
        return tf.abs(tf.reduce_prod(tf.cast(sides, tf.float64), axis=-1))

    def jpeg_area(image: tf.Tensor) -> tf.Tensor:
        return tf.cond(
            _starts(image, _JPEG),
            lambda: tf.reduce_prod(tf.cast(tf.io.extract_jpeg_shape(image)[:2], tf.float64)),
            lambda: tf.constant(0, tf.float64),
        )

    pixels = tf.map_fn(jpeg_area, encoded, fn_output_signature=tf.TensorSpec([], tf.float64))
    pixels = tf.where(_starts(encoded, _PNG), area(16, tf.int32, False), pixels)
    pixels = tf.where(_starts(encoded, _GIF), area(6, tf.uint16, True), pixels)
    return tf.where(_starts(encoded, _BMP), area(18, tf.int32, True), pixels)


def decode(encoded: tf.Tensor, channels: int) -> tf.Tensor:
    """One image as uint8 [height, width, channels]. A GIF gives its first frame."""

    def natively(wanted: int) -> tf.Tensor:
        image = tf.raw_ops.DecodeImage(contents=encoded, channels=wanted, expand_animations=False)
        return tf.ensure_shape(image, [None, None, wanted])

    if channels == 1:
        lacks_grey = _starts(encoded, _GIF) | _starts(encoded, _BMP)
        return tf.cond(lacks_grey, lambda: tf.image.rgb_to_grayscale(natively(3)), lambda: natively(1))
    if channels == 4:
        lacks_alpha = _starts(encoded, _GIF) | _starts(encoded, _JPEG)
        opaque = [[0, 0], [0, 0], [0, 1]]
        return tf.cond(lacks_alpha, lambda: tf.pad(natively(3), opaque, constant_values=255), lambda: natively(4))
    return natively(3)
