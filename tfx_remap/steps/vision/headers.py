"""Finds the parts of JPEG and PNG files, for a whole batch at once. Any bytes are safe to read."""

from collections.abc import Callable

import tensorflow as tf

JPEG, PNG, GIF, BMP = b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"BM"
PNG_HEADER_BYTES = 33
_PNG_DEPTH_AT = 24
_MOST_PARTS = 10_000
_START_OF_SCAN = 0xDA


def starts(encoded: tf.Tensor, magic: bytes) -> tf.Tensor:
    return tf.strings.substr(encoded, 0, len(magic)) == magic


def cut(encoded: tf.Tensor, start: tf.Tensor | int, length: tf.Tensor | int) -> tf.Tensor:
    """Up to `length` bytes of each file from `start` on. Past its end there are none."""
    start = tf.minimum(start, tf.strings.length(encoded))
    return tf.strings.substr(encoded, start, tf.zeros_like(start) + length)


def as_bytes(text: tf.Tensor, width: tf.Tensor | int) -> tf.Tensor:
    """The first `width` bytes as int64, filled up with zeros."""
    return tf.cast(tf.io.decode_raw(text, tf.uint8, fixed_length=width), tf.int64)


def big_endian(digits: tf.Tensor) -> tf.Tensor:
    """The number that the bytes along the last axis spell, at most 2**29, which is past the end of any image."""
    weights = tf.constant([256**place for place in reversed(range(digits.shape[-1]))], tf.int64)
    return tf.cast(tf.minimum(tf.reduce_sum(digits * weights, -1), 2**29), tf.int32)


def png_depth_and_colour_type(encoded: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    fields = as_bytes(cut(encoded, _PNG_DEPTH_AT, 2), 2)
    return fields[:, 0], fields[:, 1]


def is_16_bit_png(encoded: tf.Tensor) -> tf.Tensor:
    return starts(encoded, PNG) & (cut(encoded, _PNG_DEPTH_AT, 1) == b"\x10")


def png_chunk_start(encoded: tf.Tensor, kind: bytes) -> tf.Tensor:
    """Where each PNG's first chunk of that kind starts, or else its pixels. For another file, its end."""

    def step(position: tf.Tensor) -> tf.Tensor:
        header = cut(encoded, position, 8)
        found = cut(header, 4, 4)
        has_arrived = (found == kind) | (found == b"IDAT") | (found == b"")
        return tf.where(has_arrived, 0, big_endian(as_bytes(header, 4)) + 12)

    return _walk(tf.where(starts(encoded, PNG), PNG_HEADER_BYTES, tf.strings.length(encoded)), step)


def jpeg_exif_start(encoded: tf.Tensor) -> tf.Tensor:
    """Where each JPEG's EXIF segment starts, or else its pixels. For another file, its end."""
    lengths = tf.strings.length(encoded)
    ten = tf.fill(tf.shape(lengths), 10)

    def step(position: tf.Tensor) -> tf.Tensor:
        header = tf.strings.substr(encoded, tf.minimum(position, lengths), ten)
        lead, marker, high, low = tf.unstack(
            tf.cast(tf.io.decode_raw(header, tf.uint8, fixed_length=4), tf.int32), 4, 1
        )
        is_segment = (lead == 0xFF) & (marker != 0xFF) & (marker != 0)  # decoders skip any other byte
        is_exif = (marker == 0xE1) & (cut(header, 4, 6) == b"Exif\0\0")
        has_arrived = (position >= lengths) | (is_segment & (is_exif | (marker == _START_OF_SCAN)))
        return tf.where(has_arrived, 0, tf.where(is_segment, 256 * high + low + 2, 1))

    return _walk(tf.where(starts(encoded, JPEG), 2, lengths), step)


def _walk(start: tf.Tensor, step: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """Moves each position on by its `step`, until all steps are 0."""

    def advance(position: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        distance = step(position)
        return tf.ensure_shape(position + distance, start.shape), tf.reduce_any(distance > 0)

    return tf.while_loop(lambda _, moved: moved, advance, (start, True), maximum_iterations=_MOST_PARTS)[0]
