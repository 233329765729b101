"""Reads the EXIF orientation of JPEG and PNG files, and turns pixels upright by it."""

from collections.abc import Callable

import tensorflow as tf

from tfx_remap.steps.vision import headers
from tfx_remap.steps.vision.headers import as_bytes, big_endian, cut

UPRIGHT = 1
_FIRST_SIDEWAYS = 5
_ORIENTATION_TAG = 0x0112
_SHORT, _LONG = 3, 4
_ENTRY_BYTES = 12
_MOST_ENTRIES = 1_000
# By code: whether the rows and the columns are reversed, once a sideways image has been transposed.
_REVERSED = [[0, 0], [0, 0], [0, 1], [1, 1], [1, 0], [0, 0], [0, 1], [1, 1], [1, 0]]


def codes(encoded: tf.Tensor) -> tf.Tensor:
    """Each file's orientation, from 1 to 8. A file with none, or with a damaged one, is upright."""
    return _codes(encoded, lambda: tf.strings.join([_jpeg_blocks(encoded), _png_blocks(encoded)]))


def png_codes(encoded: tf.Tensor) -> tf.Tensor:
    return _codes(encoded, lambda: _png_blocks(encoded))


def turned_upright(image: tf.Tensor, code: tf.Tensor) -> tf.Tensor:
    """For one image of [height, width, channels]."""

    def turn() -> tf.Tensor:
        order = tf.where(code >= _FIRST_SIDEWAYS, [1, 0, 2], [0, 1, 2])
        axes = tf.where(tf.gather(_REVERSED, code))[:, 0]
        return tf.ensure_shape(tf.reverse(tf.transpose(image, order), axes), [None, None, image.shape[-1]])

    return tf.cond(code == UPRIGHT, lambda: image, turn)


def upright_sizes(sizes: tf.Tensor, codes: tf.Tensor) -> tf.Tensor:
    return tf.where(codes[:, None] >= _FIRST_SIDEWAYS, sizes[:, ::-1], sizes)


def _codes(encoded: tf.Tensor, find_blocks: Callable[[], tf.Tensor]) -> tf.Tensor:
    def all_upright() -> tf.Tensor:
        return tf.fill(tf.shape(encoded), UPRIGHT)

    if encoded.shape == [1]:  # a batch shares the cost of walking the headers, but for one file a search is cheaper
        may_have_exif = tf.strings.regex_full_match(encoded[0], r"\C*(Exif|eXIf)\C*")
        return tf.cond(may_have_exif, lambda: _read(find_blocks()), all_upright)
    blocks = find_blocks()
    return tf.cond(tf.reduce_any(blocks != b""), lambda: _read(blocks), all_upright)


def _jpeg_blocks(encoded: tf.Tensor) -> tf.Tensor:
    """Each file's EXIF data, which is laid out as a TIFF file, or no bytes."""
    start = headers.jpeg_exif_start(encoded)
    header = cut(encoded, start, 4)
    length = tf.where(headers.starts(header, b"\xff\xe1"), big_endian(as_bytes(header, 4)[:, 2:]) - 8, 0)
    return cut(encoded, start + 10, tf.maximum(length, 0))


def _png_blocks(encoded: tf.Tensor) -> tf.Tensor:
    start = headers.png_chunk_start(encoded, b"eXIf")
    header = cut(encoded, start, 8)
    return cut(encoded, start + 8, tf.where(cut(header, 4, 4) == b"eXIf", big_endian(as_bytes(header, 4)), 0))


def _read(blocks: tf.Tensor) -> tf.Tensor:
    is_little = headers.starts(blocks, b"II*\0")
    is_tiff = is_little | headers.starts(blocks, b"MM\0*")

    def number(digits: tf.Tensor) -> tf.Tensor:
        is_reversed = tf.reshape(is_little, [-1] + [1] * (digits.shape.rank - 1))
        return big_endian(tf.where(is_reversed, tf.reverse(digits, [-1]), digits))

    directory = number(as_bytes(cut(blocks, 4, 4), 4))
    counts = tf.where(is_tiff, tf.minimum(number(as_bytes(cut(blocks, directory, 2), 2)), _MOST_ENTRIES), 0)
    most = tf.maximum(tf.reduce_max(counts), 1)
    table = as_bytes(cut(blocks, directory + 2, counts * _ENTRY_BYTES), most * _ENTRY_BYTES)
    entries = tf.reshape(table, [-1, most, _ENTRY_BYTES])
    tags, types = number(entries[..., :2]), number(entries[..., 2:4])
    values = tf.where(types == _SHORT, number(entries[..., 8:10]), number(entries[..., 8:]))
    is_code = (tags == _ORIENTATION_TAG) & ((types == _SHORT) | (types == _LONG)) & (values <= 8)
    return tf.maximum(tf.reduce_max(tf.where(is_code, values, UPRIGHT), axis=1), UPRIGHT)
