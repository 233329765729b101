"""What the engine needs of a format that transformed examples are stored in."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tfx_remap.formats import tfrecord
from tfx_remap.graph.folder import TransformGraph


class Output:
    """Stores the outputs `names` of a graph."""

    suffix: str

    def __init__(self, graph: TransformGraph, names: Collection[str]) -> None:
        pass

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


class TfRecordOutput(Output):
    suffix = ".gz"

    def encode(self, stored: Mapping[str, pa.Array]) -> bytes:
        return tfrecord.compressed_examples(stored)

    @contextlib.contextmanager
    def shard(self, path: str) -> Iterator[Callable[[bytes], None]]:
        with tf.io.gfile.GFile(path, "wb") as file:
            file.write(tfrecord.compressed([]))  # so that the file is gzip even with no rows
            yield file.write

    def first_rows(self, path: str, rows: int) -> list[bytes]:
        return list(tf.data.TFRecordDataset(path, "GZIP").batch(rows).take(1).get_single_element().numpy())
