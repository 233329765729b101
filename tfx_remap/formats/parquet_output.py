"""Transformed examples as Parquet: a plain column where a row has one value, and a list where it has more."""

import contextlib
import io
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from tfx_remap import paths
from tfx_remap.errors import RemapError, show
from tfx_remap.formats import columns, raw_records
from tfx_remap.formats.base import open_input
from tfx_remap.formats.output import Output
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.raw_schema import columns_of

_TYPES = {tf.int64: pa.int64(), tf.float32: pa.float32(), tf.string: pa.string()}
_ROW_GROUP_BYTES = 8 << 20
_FOOTERS_AT_ONCE = 16


class ParquetOutput(Output):
    """Bytes are stored as text, unless some value of the column is not UTF-8. That shows only as they are written."""

    suffix = ".parquet"

    def __init__(self, graph: TransformGraph, names: Collection[str], stores_lists: bool) -> None:
        singles = {*graph.manifest.singles} & graph.spec_outputs | graph.raw_schema.singles & graph.passed_outputs
        types = {}
        for name in names:
            feature = graph.stored_features[name]
            key, *places = columns_of(name, feature)
            is_one = math.prod(feature.shape) == 1 if isinstance(feature, tf.io.FixedLenFeature) else name in singles
            types[key] = (
                _TYPES[feature.dtype] if is_one and not (places or stores_lists) else pa.list_(_TYPES[feature.dtype])
            )
            types.update(dict.fromkeys(places, pa.list_(pa.int64())))
        self._schema = pa.schema(sorted(types.items()))

    def encode(self, stored: Mapping[str, pa.Array]) -> pa.Table:
        return pa.table({field.name: _column(field, columns.decoded(stored[field.name])) for field in self._schema})

    @contextlib.contextmanager
    def shard(self, path: str) -> Iterator[Callable[[pa.Table], None]]:
        with contextlib.closing(_Shard(path, self._schema)) as shard:
            yield shard.write

    def first_rows(self, path: str, rows: int) -> list[bytes]:
        with open_input(path) as stream:
            batch = next(pq.ParquetFile(stream).iter_batches(rows, use_threads=False))
        return list(map(raw_records.as_example, batch.to_pylist()))

    def reconcile(self, shards: Sequence[str]) -> None:
        if any(pa.string() in (kind, getattr(kind, "value_type", kind)) for kind in self._schema.types):
            with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
                schemas = list(pool.map(_schema_of, shards))
            common = _common_schema(self._schema, schemas)
            for path, schema in zip(shards, schemas, strict=True):
                if _common_schema(self._schema, [schema]) != common:
                    _Shard(path, common, keeps_rows=True).close()


def _column(field: pa.Field, lists: pa.Array) -> pa.Array:
    values, sizes = lists.flatten(), columns.lengths(lists)
    if columns.is_bytes(values.type):
        values = values.cast(pa.binary())
        with contextlib.suppress(pa.ArrowInvalid):
            values = values.cast(pa.string())
    if pa.types.is_list(field.type):
        return pa.ListArray.from_arrays(pa.array(columns.offsets_from(sizes), pa.int32()), values)
    if sizes.max(initial=0) > 1:
        raise RemapError(f"A row has several values of {show(field.name)}, but the schema allows one. Correct either.")
    return values if len(values) == len(sizes) else values.take(pa.array(np.cumsum(sizes) - 1, mask=sizes == 0))


def _is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(getattr(kind, "value_type", kind))


def _common_schema(schema: pa.Schema, others: Sequence[pa.Schema]) -> pa.Schema:
    """`schema`, with bytes in each column in which any of `others` has bytes."""
    binary = {field.name for other in others for field in other if _is_binary(field.type)}
    for place, field in enumerate(schema):
        if field.name in binary:
            kind = pa.list_(pa.binary()) if pa.types.is_list(field.type) else pa.binary()
            schema = schema.set(place, field.with_type(kind))
    return schema


def _schema_of(path: str) -> pa.Schema:
    with open_input(path) as stream:
        return pq.ParquetFile(stream).schema_arrow


class _Sink(io.RawIOBase):
    """A GFile as Arrow expects a file."""

    def __init__(self, path: str) -> None:
        self._file = tf.io.gfile.GFile(path, "wb")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._file.write(bytes(data))
        return len(data)

    def close(self) -> None:
        super().close()
        self._file.close()


class _Shard:
    def __init__(self, path: str, schema: pa.Schema, keeps_rows: bool = False) -> None:
        """With `keeps_rows`, it starts with the rows that `path` holds now in other types."""
        self._path = path
        self._waiting: list[pa.Table] = []
        self._open(schema, keeps_rows)

    def write(self, table: pa.Table) -> None:
        if (common := _common_schema(self._schema, [table.schema])) != self._schema:
            self.close()
            self._open(common, keeps_rows=True)
        self._waiting.append(table.cast(self._schema))
        if sum(table.nbytes for table in self._waiting) >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        with contextlib.closing(self._sink), self._writer:
            self._flush()

    def _open(self, schema: pa.Schema, keeps_rows: bool) -> None:
        earlier = f"{self._path}.earlier"
        if keeps_rows:
            paths.move(self._path, earlier)
        self._schema, self._sink = schema, _Sink(self._path)
        # A dictionary would only slow numbers down.
        texts = [field.name for field in schema if columns.is_bytes(field.type)]
        self._writer = pq.ParquetWriter(self._sink, schema, use_dictionary=texts, write_batch_size=8192)
        if keeps_rows:
            self._copy(earlier)

    def _copy(self, earlier: str) -> None:
        with open_input(earlier) as stream:
            file = pq.ParquetFile(stream)
            for number in range(file.num_row_groups):
                self.write(file.read_row_group(number))
        tf.io.gfile.remove(earlier)

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if waiting:
            self._writer.write_table(pa.concat_tables(waiting))
