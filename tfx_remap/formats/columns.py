"""Arrow list columns: one list of values for each row, as in tf.Example."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.errors import RemapError, show
from tfx_remap.graph import raw_schema
from tfx_remap.graph.raw_schema import columns_of
from tfx_remap.steps.rows import AnyTensor

VALUE_TYPES = {schema_pb2.INT: pa.int64(), schema_pb2.FLOAT: pa.float32(), schema_pb2.BYTES: pa.large_binary()}


def lengths(column: pa.Array) -> np.ndarray:
    return np.diff(column.offsets.to_numpy())


def offsets_from(sizes: np.ndarray) -> np.ndarray:
    """Where each of these sizes starts, and where the last one ends."""
    ends = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=ends[1:])
    return ends


def from_lengths(values: pa.Array, sizes: np.ndarray) -> pa.LargeListArray:
    return pa.LargeListArray.from_arrays(offsets_from(sizes), values)


def owners(column: pa.Array) -> np.ndarray:
    """Each value's row."""
    return np.repeat(np.arange(len(column)), lengths(column))


def value_weights(row_weights: np.ndarray, tensor: tf.Tensor) -> np.ndarray:
    """The weight of its row for each of a tensor's values, laid flat. Later rows may have no value."""
    return np.repeat(row_weights[: tensor.shape[0]], tensor.shape[1:].num_elements())


def to_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_bytes(kind: pa.DataType) -> bool:
    """Text counts too."""
    return is_text(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def text_bytes(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each value starts and the last one ends, counted from 0, and their bytes, which are not copied."""
    if not len(values):
        return np.zeros(1, np.int64), np.zeros(0, np.uint8)
    _, offsets, data = values.buffers()
    is_large = pa.types.is_large_string(values.type) or pa.types.is_large_binary(values.type)
    width = np.dtype(np.int64 if is_large else np.int32)
    ends = np.frombuffer(offsets, width, len(values) + 1, values.offset * width.itemsize)
    return ends - ends[0] if ends[0] else ends, np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]]


def from_bytes(data: Any, ends: np.ndarray) -> pa.LargeBinaryArray:
    """The reverse of `text_bytes`. `data` is not copied."""
    buffers = [None, pa.py_buffer(np.ascontiguousarray(ends, np.int64)), pa.py_buffer(b"" if data is None else data)]
    return pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)


def decoded(array: pa.Array) -> pa.Array:
    """Values, or a list column of them, out of their dictionary if they are in one."""
    if pa.types.is_large_list(array.type) and pa.types.is_dictionary(array.type.value_type):
        return from_lengths(array.flatten().dictionary_decode(), lengths(array))
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def value_sizes(values: pa.Array) -> np.ndarray:
    """The bytes of each text."""
    if pa.types.is_dictionary(values.type):
        return value_sizes(values.dictionary)[to_numpy(values.indices)]
    return np.diff(text_bytes(values)[0])


def to_batch(columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def of_batch(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def to_arrow(tensor: tf.Tensor) -> pa.Array:
    """All of a tensor's values, laid flat."""
    if tensor.dtype != tf.string:
        return pa.array(np.asarray(tensor).ravel())
    # As one block of bytes, since a Python object for each string would cost more than parsing it did.
    # It is laid flat first, since several axes would be joined column by column.
    flat = tensor if tensor.shape.rank == 1 else tf.reshape(tensor, [-1])
    ends = offsets_from(np.asarray(tf.raw_ops.StringLength(input=flat)))
    return from_bytes(tf.raw_ops.ReduceJoin(inputs=flat, reduction_indices=0).numpy(), ends)


def to_tensor(name: str, feature: Any, columns: Mapping[str, pa.Array]) -> AnyTensor:
    """What tf.io.parse_example would give for a batch whose rows all fit `feature`, but a list is ragged."""
    column, *others = (columns[key] for key in columns_of(name, feature))
    sizes = lengths(column)
    if isinstance(feature, tf.io.FixedLenFeature):
        values = to_numpy(column.flatten())
        if feature.default_value is not None:
            filled = np.array(
                tf.broadcast_to(tf.constant(feature.default_value, feature.dtype), [len(sizes), *feature.shape])
            )
            filled[sizes > 0] = values.reshape([-1, *feature.shape])
            values = filled
        return tf.constant(values.reshape([len(sizes), *feature.shape]), feature.dtype)
    # TensorFlow shares the memory of an Arrow array. A numpy array it copies, and then copies again to align it.
    values = tf.constant(column.flatten(), feature.dtype)
    if isinstance(feature, tf.io.VarLenFeature):
        return _ragged(values, sizes)
    if isinstance(feature, tf.io.SparseFeature):
        indices = np.stack([owners(column), *(to_numpy(index.flatten()) for index in others)], axis=1)
        return tf.sparse.reorder(tf.SparseTensor(indices, values, [len(sizes), *feature.size]))
    for partition in reversed(feature.partitions):
        if hasattr(partition, "length"):
            values, sizes = tf.reshape(values, [-1, partition.length, *values.shape[1:]]), sizes // partition.length
        else:
            inner = columns[partition.key]
            values = _ragged(values, to_numpy(inner.flatten()))
            sizes = lengths(inner)
    return _ragged(values, sizes).with_row_splits_dtype(feature.row_splits_dtype)


def type_spec(feature: Any) -> tf.TypeSpec:
    """Of what `to_tensor` gives."""
    if isinstance(feature, tf.io.VarLenFeature):
        return tf.RaggedTensorSpec([None, None], feature.dtype)
    return raw_schema.type_spec(feature)


def _ragged(values: AnyTensor, sizes: np.ndarray) -> tf.RaggedTensor:
    return tf.RaggedTensor.from_row_splits(values, tf.constant(offsets_from(sizes)), validate=False)


def from_tensor(name: str, feature: Any, tensor: AnyTensor, rows: int) -> dict[str, pa.Array]:
    """The columns from which tf.io.parse_example reads `tensor` back as `feature`."""
    keys = columns_of(name, feature)
    if isinstance(tensor, tf.SparseTensor):
        indices = np.asarray(tensor.indices)
        order = np.argsort(indices[:, 0], kind="stable")
        sizes = np.bincount(indices[:, 0], minlength=rows)
        parts = [to_arrow(tensor.values).take(order), *(pa.array(indices[order, i]) for i in range(1, len(keys)))]
        columns = [from_lengths(part, sizes) for part in parts]
    elif isinstance(tensor, tf.RaggedTensor):
        splits, columns = np.asarray(tensor.row_splits, np.int64), []
        while isinstance(tensor := tensor.values, tf.RaggedTensor):
            if tensor.uniform_row_length is None:
                columns.append(pa.LargeListArray.from_arrays(splits, np.asarray(tensor.row_lengths(), np.int64)))
            splits = np.asarray(tensor.row_splits, np.int64)[splits]
        columns.insert(0, pa.LargeListArray.from_arrays(splits * tensor.shape[1:].num_elements(), to_arrow(tensor)))
    else:
        columns = [from_lengths(to_arrow(tensor), np.full(len(tensor), tensor.shape[1:].num_elements()))]
    if len(columns[0]) != rows:
        raise RemapError(
            f"The output {show(name)} has {len(columns[0])} rows for {rows} input rows. Keep one for each."
        )
    return dict(zip(keys, columns, strict=True))
