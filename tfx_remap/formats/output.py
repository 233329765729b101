"""What the engine needs of a format that transformed examples are stored in."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tfx_remap.formats import example_bytes, gzip_stream, tfrecord
from tfx_remap.graph.folder import TransformGraph


class Output:
    """Stores the outputs `names` of a graph."""

    suffix: str

    def __init__(self, graph: TransformGraph, names: Collection[str], stores_lists: bool) -> None:
        """With `stores_lists`, even a single value is stored as a list, as TFX's readers demand."""

    def encode(self, stored: Mapping[str, pa.Array]) -> Any:
        """A batch of list columns, ready to be written. Several threads call it at once."""
        raise NotImplementedError

    def shard(self, path: str) -> contextlib.AbstractContextManager[Callable[[Any], None]]:
        """A function that appends what `encode` gave. With no call, the file is a valid one with no rows."""
        raise NotImplementedError

    def first_rows(self, path: str, rows: int) -> list[bytes]:
        """Of a finished shard, as tf.Examples, by way of nothing that wrote it."""
        raise NotImplementedError

    def reconcile(self, shards: Sequence[str]) -> None:
        """Makes finished shards agree in whatever each worker had to decide alone."""


def deflated_records(records: Sequence[bytes]) -> gzip_stream.Deflated:
    return gzip_stream.deflated(tfrecord.framed(records))


class TfRecordOutput(Output):
    suffix = ".gz"

    def encode(self, stored: Mapping[str, pa.Array]) -> gzip_stream.Deflated:
        return deflated_records(example_bytes.encode(stored))

    def shard(self, path: str) -> contextlib.AbstractContextManager[Callable[[Any], None]]:
        return gzip_stream.writing(path)

    def first_rows(self, path: str, rows: int) -> list[bytes]:
        return list(tf.data.TFRecordDataset(path, "GZIP").batch(rows).take(1).get_single_element().numpy())
