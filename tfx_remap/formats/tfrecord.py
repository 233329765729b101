"""TFRecord files of tf.Example or tf.SequenceExample, read and written a block at a time."""

import bisect
import contextlib
import functools
import struct
from collections.abc import Iterator, Sequence

import google_crc32c
import numpy as np
import pyarrow as pa
import tensorflow as tf
from isal import isal_zlib

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.formats import columns, examples
from tfx_remap.formats.base import (
    BLOCK_BYTES,
    Block,
    ColumnTypes,
    Fault,
    Format,
    damaged,
    open_input,
)

_LENGTH = struct.Struct("<Q")
_HEADER, _FOOTER = 12, 4
_MASK = np.uint32(0xA282EAD8)
_RESET = np.uint32(0x9BE09BAB)  # the four bytes whose CRC-32C is 0, like that of no bytes
_GZIP = 16 + isal_zlib.MAX_WBITS


class TfRecord(Format):
    """A block's records stay in their frames, as one Arrow array. An object for each would cost more than parsing."""

    def read(self, path: str) -> Iterator[Block]:
        done, rest = 0, bytearray()
        with open_input(path) as stream:
            while fresh := stream.read(max(BLOCK_BYTES, _missing(path, rest, done))):
                rest += fresh
                bounds = _frame_bounds(rest)
                if count := len(bounds) - 1:
                    data = _verified(path, rest, bounds, done)
                    rest = rest[len(data) :]
                    yield Block(path, range(done + 1, done + count + 1), columns.from_bytes(data, bounds), len(data))
                    done += count
        if rest:
            raise damaged(path, f"it ends in the middle of record {done + 1}")

    def decode(self, blocks: Sequence[Block], types: ColumnTypes) -> tuple[dict[str, pa.Array], dict[int, Fault]]:
        return examples.decode(_records(blocks), types)

    def natural_columns(self, blocks: Sequence[Block]) -> Iterator[dict[str, pa.Array]]:
        yield examples.natural_columns(_records(blocks))

    def original(self, block: Block, position: int) -> bytes:
        return block.records[position].as_py()[_HEADER:-_FOOTER]


def _records(blocks: Sequence[Block]) -> tf.Tensor:
    frames = [columns.text_bytes(block.records) for block in blocks]
    sizes = np.concatenate([np.diff(bounds) for bounds, _ in frames])
    data = tf.constant([b"".join(data.data for _, data in frames)])
    return tf.raw_ops.Substr(input=data, pos=columns.offsets_from(sizes)[:-1] + _HEADER, len=sizes - _HEADER - _FOOTER)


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
    return ((crcs >> 15) | (crcs << 17)) + _MASK


def _frame_bounds(data: bytearray) -> np.ndarray:
    """0, and where each whole frame ends. The loop is short, since it runs for each."""
    end, bounds, size, length_at, framing = 0, [0], len(data), _LENGTH.unpack_from, _HEADER + _FOOTER
    with contextlib.suppress(struct.error):  # not even a length is left
        while (end := end + framing + length_at(data, end)[0]) <= size:
            bounds.append(end)
    return np.fromiter(bounds, np.int64, len(bounds))


def _missing(path: str, rest: bytearray, done: int) -> int:
    """How much of the next record is still to be read."""
    if len(rest) < _HEADER:
        return 0
    if _checksums([bytes(rest[:8])]).tobytes() != rest[8:_HEADER]:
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


def _verified(path: str, data: bytearray, bounds: np.ndarray, done: int) -> bytes:
    """The whole frames of `data`, whose checksums are overwritten in order to check them all with one CRC.

    Bytes that are followed by their own CRC xor _RESET have the CRC 0, and so has any run of such bytes.
    """
    word_at = np.ndarray(len(data) - 3, "<u4", data, strides=1)
    places = np.concatenate([bounds[:-1] + _LENGTH.size, bounds[1:] - _FOOTER])
    rotated = word_at[places] - _MASK
    word_at[places] = ((rotated << 15) | (rotated >> 17)) ^ _RESET
    frames = bytes(memoryview(data)[: bounds[-1]])
    if google_crc32c.value(frames):
        first_bad = bisect.bisect_left(bounds, True, key=lambda end: google_crc32c.value(frames[:end]) != 0)
        raise damaged(path, f"record {done + first_bad} fails its checksum")
    return frames
