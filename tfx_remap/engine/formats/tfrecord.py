"""TFRecord files of tf.Example, read and written a block at a time."""

import collections
import struct
from collections.abc import Iterator, Sequence

import google_crc32c
import numpy as np
import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError
from isal import isal_zlib
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap import limits
from tfx_remap.compat import ExamplesToRecordBatchDecoder
from tfx_remap.engine import columns
from tfx_remap.engine.formats.base import (
    BLOCK_BYTES,
    Block,
    ColumnTypes,
    Fault,
    Format,
    damaged,
    open_input,
    without_faults,
)
from tfx_remap.errors import RemapError

_HEADER, _FOOTER = 12, 4
_LENGTH = struct.Struct("<Q")
_KINDS = {schema_pb2.INT: "int64_list", schema_pb2.FLOAT: "float_list", schema_pb2.BYTES: "bytes_list"}
_DTYPES = {schema_pb2.INT: tf.int64, schema_pb2.FLOAT: tf.float32, schema_pb2.BYTES: tf.string}
_NO_KEYS = np.array([], object)
_GZIP = 16 + isal_zlib.MAX_WBITS


class TfRecord(Format):
    def read(self, path: str) -> Iterator[Block]:
        done, rest = 0, b""
        with open_input(path) as stream:
            while fresh := stream.read(max(BLOCK_BYTES, _missing(path, rest, done))):
                data = rest + fresh
                records, ends = _unframe(data)
                rest = data[ends[-1] if ends else 0 :]
                if records:
                    _verify(path, data, records, ends, done)
                    yield Block(path, range(done + 1, done + len(records) + 1), records, ends[-1])
                    done += len(records)
        if rest:
            raise damaged(path, f"it ends in the middle of record {done + 1}")

    def decode(self, blocks: Sequence[Block], types: ColumnTypes) -> tuple[dict[str, pa.Array], dict[int, Fault]]:
        records = [record for block in blocks for record in block.records]
        faults: dict[int, Fault] = {}
        while True:
            try:
                return _parse_columns(records, types), faults
            except (tf.errors.InvalidArgumentError, UnicodeDecodeError) as error:  # the message may quote the record
                named = {name: kind for name, kind in types.items() if f"Key: {name}" in str(error)}
                found = _misfits(records, named) or _misfits(records, types)
                if not found:
                    raise
                faults.update(found)
                for position in found:
                    records[position] = b""

    def natural_columns(self, blocks: Sequence[Block]) -> Iterator[dict[str, pa.Array]]:
        records = [record for block in blocks for record in block.records]
        try:
            found = columns.of_batch(ExamplesToRecordBatchDecoder().DecodeBatch(records))
        except RuntimeError:
            found = without_faults(*self.decode(blocks, _commonest_types(records)))
        yield {name: column for name, column in found.items() if column.type != pa.null()}

    def original(self, block: Block, position: int) -> bytes:
        return block.records[position]


def compressed(records: Sequence[bytes]) -> bytes:
    """The records as one gzip member. Members are made in parallel, and a file is any number of them."""
    sizes, which = np.unique(np.fromiter(map(len, records), np.int64, len(records)), return_inverse=True)
    packed = [_LENGTH.pack(size) for size in sizes.tolist()]
    headers = np.array(list(map(bytes.__add__, packed, _checksums(packed).view("V4").tolist())), object)
    parts = [b""] * (3 * len(records))
    parts[0::3], parts[1::3], parts[2::3] = headers[which].tolist(), records, _checksums(records).view("V4").tolist()
    return isal_zlib.compress(b"".join(parts), 2, _GZIP)


def _checksums(items: Sequence[bytes]) -> np.ndarray:
    """TFRecord's masked CRC-32C."""
    crcs = np.fromiter(map(google_crc32c.value, items), "<u4", len(items))
    return ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)


def _unframe(data: bytes) -> tuple[list[bytes], list[int]]:
    """The whole records at the start of `data`, and where each ends."""
    records, ends, start, size, length_at = [], [], 0, len(data), _LENGTH.unpack_from
    while start + _HEADER <= size and (end := start + _HEADER + length_at(data, start)[0] + _FOOTER) <= size:
        records.append(data[start + _HEADER : end - _FOOTER])
        ends.append(start := end)
    return records, ends


def _missing(path: str, rest: bytes, done: int) -> int:
    """How much of the next record is still to be read."""
    if len(rest) < _HEADER:
        return 0
    if _checksums([rest[:8]]).tobytes() != rest[8:_HEADER]:
        if not done:
            raise RemapError(
                f"{path} is corrupt, or is not a TFRecord file. Other formats are known by their name's ending: "
                ".csv, .tsv, .jsonl or .parquet."
            )
        raise damaged(path, f"the length of record {done + 1} fails its checksum")
    (length,) = _LENGTH.unpack_from(rest)
    if length > limits.RECORD_BYTES:
        raise RemapError(f"Record {done + 1} of {path} has {length:,} bytes. The limit is {limits.RECORD_BYTES:,}.")
    return _HEADER + length + _FOOTER - len(rest)


def _verify(path: str, data: bytes, records: list[bytes], ends: list[int], done: int) -> None:
    places = np.array(ends)[:, None] + np.arange(-_FOOTER, 0)
    stored = np.frombuffer(data, np.uint8)[places].view("<u4").ravel()
    if (wrong := np.flatnonzero(stored != _checksums(records))).size:
        raise damaged(path, f"record {done + wrong[0] + 1} fails its checksum")


def _parse_columns(records: list[bytes], types: ColumnTypes) -> dict[str, pa.Array]:
    """TensorFlow's parser takes half the time of tfx_bsl's, and skips the features that are not wanted."""
    if not types:
        return {}
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=tf.constant(records, tf.string),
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
            faults[position] = Fault(None, "reading", "the record is not a tf.Example. Remove it, or write it again.")
            continue
        features = example.features.feature
        for name, kind in wanted:
            if name in features and (found := features[name].WhichOneof("kind")) not in (kind, None):
                faults[position] = Fault(
                    name, "schema", f"the schema says {kind}. Correct the row or the schema.", found
                )
    return faults
