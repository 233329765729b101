"""Serialized tf.Examples as Arrow columns, and the records that cannot be."""

import collections

import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.compat import ExamplesToRecordBatchDecoder
from tfx_remap.formats import columns
from tfx_remap.formats.base import ColumnTypes, Fault, without_faults

_KINDS = {schema_pb2.INT: "int64_list", schema_pb2.FLOAT: "float_list", schema_pb2.BYTES: "bytes_list"}
_DTYPES = {schema_pb2.INT: tf.int64, schema_pb2.FLOAT: tf.float32, schema_pb2.BYTES: tf.string}
_NO_KEYS = np.array([], object)
_NOT_AN_EXAMPLE = Fault(None, "reading", "the record is not a tf.Example. Remove it, or write it again.")


def decode(records: list[bytes], types: ColumnTypes) -> tuple[dict[str, pa.Array], dict[int, Fault]]:
    """A bad record becomes an empty row."""
    faults: dict[int, Fault] = {}
    while True:
        try:
            return _parse_columns(records, types), faults
        except tf.errors.InvalidArgumentError as error:
            named = {name: kind for name, kind in types.items() if f"Key: {name}" in error.message}
        if not (found := _misfits(records, named) or _misfits(records, types)):
            break
        faults.update(found)
        records = _blanked(records, found)
    # Protobuf allows encodings that TensorFlow does not read, such as a map entry with its empty value left out.
    records = [tf.train.Example.FromString(record).SerializeToString() for record in records]
    faults.update(_refused(records, types))
    return _parse_columns(_blanked(records, faults), types), faults


def natural_columns(records: list[bytes]) -> dict[str, pa.Array]:
    try:
        found = columns.of_batch(ExamplesToRecordBatchDecoder().DecodeBatch(records))
    except RuntimeError:
        found = without_faults(*decode(records, _commonest_types(records)))
    return {name: column for name, column in found.items() if column.type != pa.null()}


def has_feature_lists(record: bytes) -> bool:
    """A tf.SequenceExample also parses as a tf.Example, of its context alone."""
    try:
        return bool(tf.train.SequenceExample.FromString(record).feature_lists.feature_list)
    except DecodeError:
        return False


def _blanked(records: list[bytes], faults: dict[int, Fault]) -> list[bytes]:
    return [b"" if position in faults else record for position, record in enumerate(records)]


def _parse_columns(records: list[bytes], types: ColumnTypes) -> dict[str, pa.Array]:
    """TensorFlow's parser takes half the time of tfx_bsl's, and skips the features that are not wanted."""
    if not types:
        return {}
    serialized = tf.constant(records, tf.string)
    _check_structure(serialized)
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


def _check_structure(serialized: tf.Tensor) -> None:
    """ParseExample logs a malformed record whole. This op refuses the same records, and quotes nothing."""
    tf.raw_ops.ParseSequenceExampleV2(
        serialized=serialized,
        debug_name=_NO_KEYS,
        context_sparse_keys=_NO_KEYS,
        context_dense_keys=_NO_KEYS,
        context_ragged_keys=["\0"],  # with no key it reads nothing
        feature_list_sparse_keys=_NO_KEYS,
        feature_list_dense_keys=_NO_KEYS,
        feature_list_ragged_keys=_NO_KEYS,
        feature_list_dense_missing_assumed_empty=np.array([], bool),
        context_dense_defaults=[],
        context_ragged_value_types=[tf.int64],
        context_ragged_split_types=[tf.int64],
    )


def _refused(records: list[bytes], types: ColumnTypes, start: int = 0) -> dict[int, Fault]:
    """TensorFlow does not say which record it refuses."""
    try:
        _parse_columns(records, types)
    except tf.errors.InvalidArgumentError:
        if not (half := len(records) // 2):
            return {start: _NOT_AN_EXAMPLE}
        return _refused(records[:half], types, start) | _refused(records[half:], types, start + half)
    return {}


def _parse(record: bytes) -> tf.train.Example | None:
    try:
        return tf.train.Example.FromString(record)
    except DecodeError:
        return None


def _commonest_types(records: list[bytes]) -> ColumnTypes:
    """Records that hold a feature in another type will be bad rows."""
    examples = filter(None, map(_parse, records))
    seen = collections.Counter(
        (name, feature.WhichOneof("kind")) for example in examples for name, feature in example.features.feature.items()
    )
    types = {kind: number for number, kind in _KINDS.items()}
    return {name: types[kind] for (name, kind), _ in reversed(seen.most_common()) if kind}


def _misfits(records: list[bytes], types: ColumnTypes) -> dict[int, Fault]:
    faults = {}
    wanted = [(name, _KINDS[kind]) for name, kind in types.items()]
    for position, example in enumerate(map(_parse, records)):
        if example is None:
            faults[position] = _NOT_AN_EXAMPLE
            continue
        features = example.features.feature
        for name, kind in wanted:
            if name in features and (found := features[name].WhichOneof("kind")) not in (kind, None):
                faults[position] = Fault(
                    name, "schema", f"the schema says {kind}. Correct the row or the schema.", found
                )
    return faults
