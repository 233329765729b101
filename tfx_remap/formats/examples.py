"""Serialized tf.Examples and tf.SequenceExamples as Arrow columns, and the records that cannot be."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.compat import ExamplesToRecordBatchDecoder
from tfx_remap.formats import columns, example_parsing
from tfx_remap.formats.base import ColumnTypes, Fault, without_faults
from tfx_remap.graph import feature_lists
from tfx_remap.graph.feature_lists import Lengths

_KINDS = {schema_pb2.INT: "int64_list", schema_pb2.FLOAT: "float_list", schema_pb2.BYTES: "bytes_list"}
_TYPES = {kind: number for number, kind in _KINDS.items()}
_NOT_AN_EXAMPLE = Fault(None, "reading", "the record is not a tf.Example. Remove it, or write it again.")
_LISTS_NOT_IN_SCHEMA = (
    "the record is a tf.SequenceExample, whose feature lists would be lost, since the schema has none. "
    f"Describe them under {feature_lists.STRUCT}, or give no schema."
)


def decode(serialized: tf.Tensor, types: ColumnTypes) -> tuple[dict[str, pa.Array], dict[int, Fault]]:
    """A bad record becomes an empty row."""
    faults: dict[int, Fault] = {}
    if feature_lists.STRUCT not in types:
        for position, kinds in _feature_lists_in(serialized):
            faults[position] = Fault(min(kinds), "schema", _LISTS_NOT_IN_SCHEMA)
    types = {name: kind for name, kind in types.items() if name != feature_lists.STRUCT}
    while True:
        try:
            return example_parsing.parse(_blanked(serialized.numpy(), faults) if faults else serialized, types), faults
        except tf.errors.InvalidArgumentError as error:
            named = {name: kind for name, kind in types.items() if f"Key: {name}" in error.message}
        records = _blanked(serialized.numpy(), faults)
        if not (found := _misfits(records, named) or _misfits(records, types)):
            break
        faults.update(found)
    # Protobuf allows encodings that TensorFlow does not read, such as a map entry with its empty value left out.
    records = [tf.train.SequenceExample.FromString(record).SerializeToString() for record in records]
    faults.update(_refused(records, types))
    return example_parsing.parse(_blanked(records, faults), types), faults


def natural_columns(serialized: tf.Tensor) -> dict[str, pa.Array]:
    """A feature list's column of lengths is named for the size of its steps, or for 0 where they differ."""
    list_types = _commonest(
        (feature_lists.values_column(key), kind)
        for _, kinds in _feature_lists_in(serialized)
        for key, kind in kinds.items()
    )
    records = serialized.numpy().tolist()
    faults: dict[int, Fault] = {}
    try:
        found = columns.of_batch(ExamplesToRecordBatchDecoder().DecodeBatch(records))
    except RuntimeError:
        found, faults = decode(serialized, {**_context_types(records), feature_lists.STRUCT: schema_pb2.STRUCT})
    if list_types:
        lengths = [Lengths(str(feature_lists.key_of(column)), 1) for column in list_types]
        wanted = {**list_types, **{each.column: schema_pb2.INT for each in lengths}}
        lists, list_faults = decode(serialized, {**wanted, feature_lists.STRUCT: schema_pb2.STRUCT})
        faults.update(list_faults)
        found.update({column: lists[column] for column in list_types})
        for each in lengths:
            sizes = lists[each.column].flatten().unique().to_pylist()
            if sizes:
                found[Lengths(each.key, sizes[0] if len(sizes) == 1 else 0).column] = lists[each.column]
    return {name: column for name, column in without_faults(found, faults).items() if column.type != pa.null()}


def _feature_lists_in(serialized: tf.Tensor) -> Iterator[tuple[int, dict[str, str]]]:
    """The position of each record that has feature lists with values, and the kinds of those."""
    positions = example_parsing.with_more_than_features(serialized)
    records = tf.gather(serialized, positions).numpy() if len(positions) else ()
    for position, record in zip(positions.tolist(), map(_parse, records), strict=True):
        if record is not None:
            lists = record.feature_lists.feature_list
            if kinds := {key: kind for key in lists if (kind := next(_kinds_of_steps(lists[key]), None))}:
                yield position, kinds


def _kinds_of_steps(feature_list: tf.train.FeatureList) -> Iterator[str]:
    return filter(None, (step.WhichOneof("kind") for step in feature_list.feature))


def _blanked(records: Iterable[bytes], faults: dict[int, Fault]) -> list[bytes]:
    return [b"" if position in faults else record for position, record in enumerate(records)]


def _refused(records: list[bytes], types: ColumnTypes, start: int = 0) -> dict[int, Fault]:
    """TensorFlow does not say which record it refuses."""
    try:
        example_parsing.parse(records, types)
    except tf.errors.InvalidArgumentError:
        if not (half := len(records) // 2):
            return {start: _NOT_AN_EXAMPLE}
        return _refused(records[:half], types, start) | _refused(records[half:], types, start + half)
    return {}


def _parse(record: bytes) -> tf.train.SequenceExample | None:
    """A tf.Example is also a tf.SequenceExample, with a context alone."""
    try:
        return tf.train.SequenceExample.FromString(record)
    except DecodeError:
        return None


def _context_types(records: list[bytes]) -> dict[str, int]:
    contexts = (record.context.feature for record in map(_parse, records) if record is not None)
    return _commonest((name, feature.WhichOneof("kind")) for context in contexts for name, feature in context.items())


def _commonest(kinds: Iterator[tuple[str, Any]]) -> dict[str, int]:
    """Each name's type. Records that hold it in another will be bad rows."""
    return {name: _TYPES[kind] for (name, kind), _ in reversed(collections.Counter(kinds).most_common()) if kind}


def _misfits(records: list[bytes], types: ColumnTypes) -> dict[int, Fault]:
    faults = {}
    context = [(name, _KINDS[kind]) for name, kind in types.items() if feature_lists.is_context(name)]
    lists = [(key, _KINDS[kind]) for name, kind in types.items() if (key := feature_lists.key_of(name)) is not None]
    for position, record in enumerate(map(_parse, records)):
        if record is None:
            faults[position] = _NOT_AN_EXAMPLE
            continue
        features, steps = record.context.feature, record.feature_lists.feature_list
        seen = [(name, kind, features[name].WhichOneof("kind")) for name, kind in context if name in features]
        seen += [(key, kind, found) for key, kind in lists if key in steps for found in _kinds_of_steps(steps[key])]
        for name, kind, found in seen:
            if found not in (kind, None):
                problem = f"the schema says {kind}. Correct the row or the schema."
                faults[position] = Fault(name, "schema", problem, found)
    return faults
