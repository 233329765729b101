"""Raw columns as the serialized records that a request would hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.public import tfxio

from tfx_remap.graph import feature_lists


def serialize(batch: Mapping[str, pa.Array]) -> list[bytes]:
    """tf.Examples, or tf.SequenceExamples where there are feature lists. `RawSchema.parse` reads them."""
    context = {name: _absent_if_empty(column) for name, column in batch.items() if feature_lists.is_context(name)}
    records = [b""] * len(next(iter(batch.values())))
    if context:
        records = tfxio.RecordBatchToExamplesEncoder().encode(pa.RecordBatch.from_pydict(context))
    lengths = {found.key: found for found in map(feature_lists.Lengths.in_column, batch) if found}
    if not lengths:
        return records
    sequences = [tf.train.SequenceExample.FromString(record) for record in records]
    for key, found in lengths.items():
        _add_feature_list(sequences, found, batch[feature_lists.values_column(key)], batch[found.column])
    return [sequence.SerializeToString() for sequence in sequences]


def _absent_if_empty(column: pa.Array) -> pa.Array:
    """Only an absent feature takes the schema's default value."""
    values, ends = column.flatten(), column.offsets.to_numpy().astype(np.int64)
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    is_empty = np.append(np.diff(ends) == 0, False)
    return pa.LargeListArray.from_arrays(pa.array(ends - ends[0], mask=is_empty), values)


def _add_feature_list(
    sequences: list[tf.train.SequenceExample], which: feature_lists.Lengths, values: pa.Array, lengths: pa.Array
) -> None:
    kind = {pa.int64(): "int64_list", pa.float32(): "float_list"}.get(values.type.value_type, "bytes_list")
    for sequence, row, steps in zip(sequences, values.to_pylist(), lengths.to_pylist(), strict=True):
        features, start = sequence.feature_lists.feature_list[which.key].feature, 0
        for groups in steps:
            end = start + groups * which.group_size
            getattr(features.add(), kind).value.extend(row[start:end])
            start = end


def as_example(row: dict[str, Any]) -> bytes:
    """From Python's own values, with no help from Arrow."""
    example = tf.train.Example()
    for name, cell in row.items():
        values = cell if isinstance(cell, list) else [] if cell is None else [cell]
        values = tf.nest.flatten(values) if values and isinstance(values[0], list) else values
        if values:
            kind = {int: "int64_list", float: "float_list"}.get(type(values[0]), "bytes_list")
            values = list(map(tf.compat.as_bytes, values)) if kind == "bytes_list" else values
            getattr(example.features.feature[name], kind).value.extend(values)
    return example.SerializeToString()
