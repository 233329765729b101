"""A run's stored files as serialized tf.Examples, read without the engine's own readers, which `verify` judges."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from tfx_bsl.public import tfxio

from tfx_remap import paths
from tfx_remap.errors import RemapError, listing
from tfx_remap.formats.base import open_input

Files = paths.AnyPath | Sequence[paths.AnyPath]

_SPLIT = "Split-"
_BATCH_BYTES = 8 << 20
_MOST_BATCH_ROWS = 4096
_MOST_OPEN = 16


def splits(folder: str) -> dict[str, str]:
    """The folder of each split in transformed_examples."""
    found = {os.path.basename(path): path for path in paths.children(folder)}
    return {name.removeprefix(_SPLIT): path for name, path in found.items() if name.startswith(_SPLIT)}


def find(files: Files) -> list[str]:
    found = []
    for given in [files] if isinstance(files, str | os.PathLike) else files:
        pattern = paths.absolute(given)
        with paths.accessing(pattern):
            if tf.io.gfile.isdir(pattern):
                matches = paths.children(pattern)
            else:
                matches = [pattern] if tf.io.gfile.exists(pattern) else sorted(tf.io.gfile.glob(pattern))
        if folders := [os.path.basename(path) for path in matches if tf.io.gfile.isdir(path)]:
            raise RemapError(f"{pattern} holds folders ({listing(folders)}). Name one split, such as Split-train.")
        if not matches:
            raise RemapError(f"No file matches {pattern}. Check the path.")
        found += matches
    if not found:
        raise RemapError("No files are given. Name the folder of a split, such as transformed_examples/Split-train.")
    return found


def records(files: Sequence[str], mixed: bool = False, seed: int | None = None) -> tf.data.Dataset:
    """In order, or `mixed` from several files at a time."""
    is_parquet = {file.endswith(".parquet") for file in files}
    if len(is_parquet) > 1:
        raise RemapError("Some files are Parquet and some are not. Read each kind into a data set of its own.")
    read = tf.autograph.experimental.do_not_convert(_from_parquet if True in is_parquet else _from_tfrecord)
    names = tf.data.Dataset.from_tensor_slices(list(files))
    if not mixed:
        return names.flat_map(read)
    return names.shuffle(len(files), seed).interleave(read, cycle_length=min(len(files), _MOST_OPEN))


def _from_tfrecord(path: tf.Tensor) -> tf.data.Dataset:
    return tf.data.TFRecordDataset(path, "GZIP")


def _from_parquet(path: tf.Tensor) -> tf.data.Dataset:
    batches = tf.TensorSpec([None], tf.string)
    return tf.data.Dataset.from_generator(_parquet_records, output_signature=batches, args=[path]).unbatch()


def _parquet_records(path: bytes) -> Iterator[np.ndarray]:
    encoder = tfxio.RecordBatchToExamplesEncoder()
    with open_input(path.decode()) as opened:
        file = pq.ParquetFile(opened)
        for batch in file.iter_batches(_batch_rows(file.metadata)):
            lists = pa.RecordBatch.from_arrays(list(map(_as_lists, batch.columns)), batch.schema.names)
            yield np.array(encoder.encode(lists), object)


def _batch_rows(metadata: pq.FileMetaData) -> int:
    """Judged by the number of values too, since Parquet's own sizes leave out what repeats."""
    if not metadata.num_rows:
        return 1
    group = metadata.row_group(0)
    size = group.total_byte_size + 8 * sum(group.column(i).num_values for i in range(group.num_columns))
    return int(np.clip(_BATCH_BYTES * group.num_rows // (size + 1), 1, _MOST_BATCH_ROWS))


def _as_lists(column: pa.Array) -> pa.Array:
    """A plain column has one value a row, or null for none."""
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        values, lengths = column.flatten(), column.value_lengths().fill_null(0)
    else:
        values, lengths = column.drop_null(), column.is_valid()
    if values.type not in (pa.int64(), pa.float32()):
        values = values.cast(pa.large_binary())
    return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths.to_numpy(zero_copy_only=False))), values)
