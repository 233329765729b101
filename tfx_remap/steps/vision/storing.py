"""Encodes a finished feature that has a `store`."""

import tensorflow as tf

from tfx_remap.errors import RemapError
from tfx_remap.steps.rows import Rows, count
from tfx_remap.steps.scope import Scope
from tfx_remap.steps.vision.encodings import Encoding, StoredAs
from tfx_remap.steps.vision.mask_files import LARGEST_CLASS


def encoded(rows: Rows, format: StoredAs, is_mask: bool, scope: Scope) -> Rows:
    shape = tuple(rows.values.shape[1:].as_list())
    if is_mask:
        if rows.dtype != tf.int64 or len(shape) != 2:
            raise RemapError("a PNG holds one integer for each pixel. End the mask with class ids, or remove `store`.")
        problem = (
            f"a PNG holds classes from 0 to {LARGEST_CLASS:,}. Relabel this one, as 255 for instance, "
            "or remove `store`."
        )
        extremes = tf.stack([tf.reduce_min(rows.values, [1, 2]), tf.reduce_max(rows.values, [1, 2])], axis=1)
        scope.check(rows, (extremes < 0) | (extremes > LARGEST_CLASS), problem, shown=extremes)
        is_16_bit = None
    elif scope.feature not in scope.trace.unit_range or rows.dtype != tf.float32 or len(shape) != 3:
        raise RemapError("it takes the pixels of `decode_image`, cropped and resized. Remove `store`, or other steps.")
    elif format == "jpeg" and shape[2] == 4:
        raise RemapError("JPEG has no alpha channel. Use `store: png`, or `channels: 3`.")
    else:
        is_16_bit = _is_16_bit(rows)
    encoding = scope.trace.encodings[scope.feature] = Encoding(format, shape)
    files = encoding.encode(rows.values, is_16_bit)
    scope.probe("stored_bytes", tf.strings.length(files))
    return rows.with_values(files)


def _is_16_bit(images: Rows) -> tf.Tensor:
    """For each image that is left of those decoded, or that stands in for a missing label."""
    assert images.view and images.view.files
    flags, size = images.view.files.is_16_bit, count(images.values)
    if images.survivors:
        flags = tf.gather(flags, images.survivors.positions)
    return tf.concat([flags, tf.zeros([size], tf.bool)], 0)[:size]
