"""Reads what `tf.io.serialize_tensor` wrote, for a whole batch and without raising on bad data.

`tf.io.parse_tensor` takes one value at a time, and allocates whatever shape the value claims.
A serialized tensor starts with protobuf varints:

    08 type  12 bytes-of-shape  (12 bytes-of-side 08 side)...  22 bytes-of-content  content

A side of 0 is just `12 00`. Text has a field for each value in place of the content.
"""

import tensorflow as tf

from tfx_remap.steps.rows import Rows, count

_HEAD_BYTES = 64
_SHAPE_START = 4
_CONTENT_TAG = 0x22
_LONGEST_VARINT = 5


def contents(serialized: tf.Tensor, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor]:
    """The packed numbers of each tensor, and whether it is a whole tensor of this type."""
    valid, values, start = _read_head(serialized, dtype)
    size = values * dtype.size
    size_bytes = tf.add_n([tf.cast(size >= 128**place, tf.int64) for place in range(_LONGEST_VARINT)])
    content_start = tf.where(size > 0, start + 1 + size_bytes, start)
    valid &= content_start + size == _lengths(serialized)
    valid &= (size == 0) | (
        tf.strings.substr(serialized, tf.where(valid, start, 0), tf.ones_like(start)) == b"%c" % _CONTENT_TAG
    )
    return tf.strings.substr(serialized, tf.where(valid, content_start, 0), tf.where(valid, size, 0)), valid


def texts(serialized: tf.Tensor) -> tuple[Rows, tf.Tensor]:
    """The values of each tensor of text, and whether it starts as one. Damage further in raises."""
    valid, values, start = _read_head(serialized, tf.string)
    valid &= start + 2 * values <= _lengths(serialized)
    wanted = tf.boolean_mask(serialized, valid & (values > 0))
    nothing = tf.io.serialize_tensor(tf.constant([], tf.string))  # map_fn cannot stack no lists
    parsed = tf.map_fn(
        lambda one: tf.reshape(tf.io.parse_tensor(one, tf.string), [-1]),
        tf.concat([wanted, [nothing]], 0),
        fn_output_signature=tf.RaggedTensorSpec([None], tf.string, ragged_rank=0),
    )
    return Rows.from_lengths(parsed.values, tf.where(valid, values, 0)), valid


def _lengths(serialized: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(serialized), tf.int64)


def _read_head(serialized: tf.Tensor, dtype: tf.DType) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Whether each starts as a tensor of `dtype`, how many values its shape has, and where the shape ends."""
    head = tf.cast(tf.io.decode_raw(serialized, tf.uint8, fixed_length=_HEAD_BYTES), tf.int64)
    head = tf.reshape(head, [-1, _HEAD_BYTES])
    end = _SHAPE_START + head[:, 3]
    valid = tf.reduce_all(head[:, :3] == [0x08, dtype.as_datatype_enum, 0x12], 1) & (end <= _HEAD_BYTES)
    places = tf.range(_HEAD_BYTES, dtype=tf.int64)
    in_shape = places < tf.reduce_sum(tf.cast((head < 128) & (places < end[:, None]), tf.int64), 1, keepdims=True)
    numbers = tf.where(in_shape, _varints(head), 1)
    is_empty = tf.reduce_any(numbers[:, _SHAPE_START + 1 :: 4] == 0, 1)
    values = tf.reduce_prod(tf.cast(numbers[:, _SHAPE_START + 3 :: 4], tf.float64), 1)
    return valid, tf.cast(tf.where(is_empty, tf.zeros_like(values), tf.minimum(values, 2.0**40)), tf.int64), end


def _varints(head: tf.Tensor) -> tf.Tensor:
    """Each row of bytes as the numbers that it encodes, followed by zeros."""
    continues = head // 128
    weights = tf.ones_like(head)
    for _ in range(_LONGEST_VARINT - 1):
        weights = tf.maximum(tf.pad(128 * weights * continues, [[0, 0], [1, 0]])[:, :-1], 1)
    slots = tf.cumsum(1 - continues, 1, exclusive=True) + tf.range(count(head))[:, None] * _HEAD_BYTES
    return tf.reshape(tf.math.unsorted_segment_sum(head % 128 * weights, slots, tf.size(head)), [-1, _HEAD_BYTES])
