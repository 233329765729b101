"""TensorFlow's parsers of records, which take half the time of tfx_bsl's and skip what is not wanted."""

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.formats import columns
from tfx_remap.formats.base import ColumnTypes
from tfx_remap.graph import feature_lists

_DTYPES = {schema_pb2.INT: tf.int64, schema_pb2.FLOAT: tf.float32, schema_pb2.BYTES: tf.string}
_NO_KEYS = np.array([], object)
_FEATURES_FIELD = 0x0A
_LONGEST_LENGTH = 5


def parse(records: list[bytes] | tf.Tensor, types: ColumnTypes) -> dict[str, pa.Array]:
    """Raises an InvalidArgumentError if any record is malformed, or holds a wanted feature in another type."""
    if not types:
        return {}
    serialized = tf.convert_to_tensor(records, tf.string)
    # ParseExample logs a malformed record whole. The other op refuses the same records first, and quotes nothing.
    found = _feature_lists(serialized, types)
    found.update(_context(serialized, {name: kind for name, kind in types.items() if feature_lists.is_context(name)}))
    return found


def with_more_than_features(serialized: tf.Tensor) -> np.ndarray:
    """The positions of the records that are not just the one field of a tf.Example, and may have feature lists."""
    sizes = np.asarray(tf.raw_ops.StringLength(input=serialized))
    starts = tf.raw_ops.Substr(input=serialized, pos=0, len=1 + _LONGEST_LENGTH)
    heads = np.asarray(
        tf.raw_ops.DecodePaddedRaw(input_bytes=starts, fixed_length=1 + _LONGEST_LENGTH, out_type=tf.uint8)
    )
    field_sizes, goes_on = np.ones(len(sizes), np.int64), np.ones(len(sizes), bool)
    for place, digit in enumerate(heads.T[1:].astype(np.int64)):  # of the field's length, a varint
        field_sizes += goes_on * (1 + ((digit & 127) << 7 * place))
        goes_on &= digit > 127
    return np.flatnonzero((heads[:, 0] != _FEATURES_FIELD) | (field_sizes != sizes))


def _context(serialized: tf.Tensor, types: ColumnTypes) -> dict[str, pa.Array]:
    if not types:
        return {}
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=serialized,
        names=_NO_KEYS,
        sparse_keys=_NO_KEYS,
        dense_keys=_NO_KEYS,
        ragged_keys=list(types),
        dense_defaults=[],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[_DTYPES[kind] for kind in types.values()],
        ragged_split_types=[tf.int64] * len(types),
        dense_shapes=[],
    )
    lists = zip(types, parsed.ragged_row_splits, parsed.ragged_values, strict=True)
    return {
        name: pa.LargeListArray.from_arrays(np.asarray(splits), columns.to_arrow(values))
        for name, splits, values in lists
    }


def _feature_lists(serialized: tf.Tensor, types: ColumnTypes) -> dict[str, pa.Array]:
    dtypes = {key: _DTYPES[kind] for name, kind in types.items() if (key := feature_lists.key_of(name)) is not None}
    parsed = tf.raw_ops.ParseSequenceExampleV2(
        serialized=serialized,
        debug_name=_NO_KEYS,
        context_sparse_keys=_NO_KEYS,
        context_dense_keys=_NO_KEYS,
        context_ragged_keys=["\0"],  # with no key it reads nothing
        feature_list_sparse_keys=_NO_KEYS,
        feature_list_dense_keys=_NO_KEYS,
        feature_list_ragged_keys=list(dtypes) or _NO_KEYS,
        feature_list_dense_missing_assumed_empty=np.array([], bool),
        context_dense_defaults=[],
        context_ragged_value_types=[tf.int64],
        context_ragged_split_types=[tf.int64],
        feature_list_ragged_value_types=list(dtypes.values()),
        feature_list_ragged_split_types=[tf.int64] * len(dtypes),
    )
    row_ends = dict(zip(dtypes, map(np.asarray, parsed.feature_list_ragged_outer_splits), strict=True))
    step_ends = dict(zip(dtypes, map(np.asarray, parsed.feature_list_ragged_inner_splits), strict=True))
    found = {
        feature_lists.values_column(key): pa.LargeListArray.from_arrays(
            step_ends[key][row_ends[key]], columns.to_arrow(values)
        )
        for key, values in zip(dtypes, parsed.feature_list_ragged_values, strict=True)
    }
    for lengths in filter(None, map(feature_lists.Lengths.in_column, types)):
        groups = np.diff(step_ends[lengths.key]) // lengths.group_size
        found[lengths.column] = pa.LargeListArray.from_arrays(row_ends[lengths.key], groups)
    return found
