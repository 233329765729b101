"""TFRecord files of tf.Example or tf.SequenceExample, read and written a block at a time."""

import contextlib
import functools
import struct
from collections.abc import Iterator, Sequence

import google_crc32c
import numpy as np
import pyarrow as pa
from isal import isal_zlib

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.formats import examples
from tfx_remap.formats.base import (
    BLOCK_BYTES,
    Block,
    ColumnTypes,
    Fault,
    Format,
    damaged,
    open_input,
)

_HEADER, _FOOTER = 12, 4
_LENGTH = struct.Struct("<Q")
_GZIP = 16 + isal_zlib.MAX_WBITS


class TfRecord(Format):
    def read(self, path: str) -> Iterator[Block]:
        done, rest = 0, b""
        with open_input(path) as stream:
            while fresh := stream.read(max(BLOCK_BYTES, _missing(path, rest, done))):
                data = rest + fresh
                records, ends = _unframe(data)
                rest = data[ends[-1] if records else 0 :]
                if records:
                    _verify(path, data, records, ends, done)
                    yield Block(path, range(done + 1, done + len(records) + 1), records, int(ends[-1]))
                    done += len(records)
        if rest:
            raise damaged(path, f"it ends in the middle of record {done + 1}")

    def decode(self, blocks: Sequence[Block], types: ColumnTypes) -> tuple[dict[str, pa.Array], dict[int, Fault]]:
        return examples.decode(_records(blocks), types)

    def natural_columns(self, blocks: Sequence[Block]) -> Iterator[dict[str, pa.Array]]:
        yield examples.natural_columns(_records(blocks))

    def original(self, block: Block, position: int) -> bytes:
        return block.records[position]


def _records(blocks: Sequence[Block]) -> list[bytes]:
    return [record for block in blocks for record in block.records]


def compressed(records: Sequence[bytes]) -> bytes:
    """The records as one gzip member."""
    return isal_zlib.compress(framed(records), 1, _GZIP)


def framed(records: Sequence[bytes]) -> bytes:
    """Each record between its length and its checksum."""
    parts = [b""] * (3 * len(records))
    parts[0::3], parts[1::3] = map(_header, map(len, records)), records
    parts[2::3] = _checksums(records).view("V4").tolist()
    return b"".join(parts)


@functools.lru_cache(maxsize=1 << 14)
def _header(size: int) -> bytes:
    length = _LENGTH.pack(size)
    return length + _checksums([length]).tobytes()


def _checksums(items: Sequence[bytes]) -> np.ndarray:
    """TFRecord's masked CRC-32C."""
    crcs = np.fromiter(map(google_crc32c.value, items), "<u4", len(items))
    return ((crcs >> 15) | (crcs << 17)) + np.uint32(0xA282EAD8)


def _unframe(data: bytes) -> tuple[list[bytes], np.ndarray]:
    """The whole records at the start of `data`, and where each ends. The loop is short, since it runs for each."""
    records: list[bytes] = []
    start, length_at, add, step = _HEADER, _LENGTH.unpack_from, records.append, _FOOTER + _HEADER
    last = len(data) - _FOOTER
    with contextlib.suppress(struct.error):  # not even a length is left
        while (end := start + length_at(data, start - _HEADER)[0]) <= last:
            add(data[start:end])
            start = end + step
    return records, np.cumsum(np.fromiter(map(len, records), np.int64, len(records)) + step)


def _missing(path: str, rest: bytes, done: int) -> int:
    """How much of the next record is still to be read."""
    if len(rest) < _HEADER:
        return 0
    if _checksums([rest[:8]]).tobytes() != rest[8:_HEADER]:
        if not done:
            raise RemapError(
                f"{path} is corrupt, or is not a TFRecord file. Other formats are known by their name's ending, "
                "such as .csv, .jsonl or .parquet, or by the spec's `read: {format: ...}`."
            )
        raise damaged(path, f"the length of record {done + 1} fails its checksum")
    (length,) = _LENGTH.unpack_from(rest)
    if length > limits.RECORD_BYTES:
        raise RemapError(f"Record {done + 1} of {path} has {length:,} bytes. The limit is {limits.RECORD_BYTES:,}.")
    return _HEADER + length + _FOOTER - len(rest)


def _verify(path: str, data: bytes, records: list[bytes], ends: np.ndarray, done: int) -> None:
    places = ends[:, None] + np.arange(-_FOOTER, 0)
    stored = np.frombuffer(data, np.uint8)[places].view("<u4").ravel()
    if (wrong := np.flatnonzero(stored != _checksums(records))).size:
        raise damaged(path, f"record {done + wrong[0] + 1} fails its checksum")
