"""The integer classes in PNG files."""

import struct
import zlib

import tensorflow as tf

from tfx_remap.steps.vision import headers

LARGEST_CLASS = 0xFFFFFF
_PALETTE = 3
_HAS_COLOUR = 2
_GREY_8, _GREY_16, _COLOUR, _GREY_1, _GREY_2, _GREY_4 = range(6)
_COLOUR_SHIFTS = [16, 8, 0]


def _grey_palette() -> bytes:
    chunk = b"PLTE" + bytes(level for level in range(256) for _ in range(3))
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def is_readable(encoded: tf.Tensor) -> tf.Tensor:
    """Whether each file is a PNG whose pixels fit in a class: any but one with 48 bits of colour."""
    depth, colour_type = headers.png_depth_and_colour_type(encoded)
    return headers.starts(encoded, headers.PNG) & ((depth < 16) | (colour_type % 4 != _HAS_COLOUR))


def prepared(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Each PNG as `decode` takes it, and the kind of its pixels.

    TensorFlow always looks indices up in the palette, so it gets one in which each index is its own grey level.
    """
    has_palette = headers.png_depth_and_colour_type(encoded)[1] == _PALETTE
    header = headers.cut(encoded, 0, headers.PNG_HEADER_BYTES)
    pixels = headers.cut(encoded, headers.png_chunk_start(encoded, b"IDAT"), tf.strings.length(encoded))
    return tf.strings.join([header, tf.where(has_palette, _grey_palette(), b""), pixels]), kinds(encoded)


def kinds(encoded: tf.Tensor) -> tf.Tensor:
    depth, colour_type = headers.png_depth_and_colour_type(encoded)
    found = tf.where(colour_type % 4 == _HAS_COLOUR, _COLOUR, _GREY_8)
    for bits, kind in {1: _GREY_1, 2: _GREY_2, 4: _GREY_4, 16: _GREY_16}.items():
        found = tf.where((depth == bits) & (colour_type != _PALETTE), kind, found)
    return found


def decode(bare: tf.Tensor, kind: tf.Tensor) -> tf.Tensor:
    """One mask as int32 [height, width, 1]."""

    def levels(channels: int = 1, dtype: tf.DType = tf.uint8) -> tf.Tensor:
        return tf.cast(tf.io.decode_png(bare, channels, dtype), tf.int32)

    def colours() -> tf.Tensor:
        red, green, blue = tf.split(levels(3), 3, axis=2)
        return (red * 256 + green) * 256 + blue

    def few_bits() -> tf.Tensor:
        """The decoder spreads their levels from 0 to 255."""
        return levels() // tf.gather([255, 85, 17], kind - _GREY_1)

    ways = {_GREY_8: levels, _GREY_16: lambda: levels(dtype=tf.uint16), _COLOUR: colours}
    return tf.ensure_shape(tf.switch_case(kind, ways, default=few_bits), [None, None, 1])


def encode(mask: tf.Tensor) -> tf.Tensor:
    """One mask of [height, width], with classes from 0 to LARGEST_CLASS, as the narrowest PNG that holds them."""
    mask, largest = mask[..., None], tf.reduce_max(mask)

    def colours() -> tf.Tensor:
        return tf.io.encode_png(tf.cast(tf.bitwise.right_shift(mask, _COLOUR_SHIFTS) % 256, tf.uint8))

    ways = {
        _GREY_8: lambda: tf.io.encode_png(tf.cast(mask, tf.uint8)),
        _GREY_16: lambda: tf.io.encode_png(tf.cast(mask, tf.uint16)),
        _COLOUR: colours,
    }
    return tf.switch_case(tf.where(largest < 1 << 8, _GREY_8, tf.where(largest < 1 << 16, _GREY_16, _COLOUR)), ways)
