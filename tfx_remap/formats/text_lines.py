"""Text files as Arrow arrays of their lines, read a few megabytes at a time."""

import codecs
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.formats.base import Block, Piece, is_gzipped, open_input
from tfx_remap.spec.reading import Reading

BOM = codecs.BOM_UTF8
HEAD_BYTES = 128 << 10
_READ_BYTES = 4 << 20
_LF, _CR = 10, 13
BY_BYTE = "the line at byte"
"""A worker that starts in the middle of a file cannot know a line's number."""


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def byte_ranges(path: str, reading: Reading, size: int, count: int) -> list[Piece]:
    with open_input(path) as stream:  # an old Mac's lines end in no line feed
        if not is_utf8(reading.encoding) or is_gzipped(stream) or b"\n" not in stream.read(HEAD_BYTES):
            return [Piece(path)]
    starts = [size * number // count for number in range(count)]
    return [Piece(path, start, end) for start, end in itertools.zip_longest(starts, starts[1:])]


def whole_lines(stream: Any, path: str, encoding: str, size: int | None = None) -> Iterator[bytes]:
    """The next `size` bytes, or all, as UTF-8 cut at line ends. The first cut is small, for those who only look."""
    decoder = None if is_utf8(encoding) else codecs.getincrementaldecoder(encoding)()
    rest, wanted, left = b"", HEAD_BYTES, float("inf") if size is None else size
    try:
        while fresh := stream.read(min(wanted, left)):
            left -= len(fresh)
            data = rest + (decoder.decode(fresh).encode() if decoder else fresh)
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1  # a last CR may be half of a CRLF
            rest, wanted = data[end:], min(4 * wanted, _READ_BYTES)
            if len(rest) > limits.LINE_BYTES:
                raise too_long(path)
            if end:
                yield _checked(data[:end])
        if rest := rest + (decoder.decode(b"", final=True).encode() if decoder else b""):
            yield _checked(rest)
    except UnicodeError:
        raise RemapError(
            f"{path} is not {encoding.upper()} text. Save it as UTF-8, or name its encoding, as in "
            "`read: {encoding: latin-1}`."
        ) from None


def _checked(data: bytes) -> bytes:
    if not data.isascii():
        data.decode()
    return data


def too_long(path: str) -> RemapError:
    return RemapError(
        f"{path} has a line of more than {limits.LINE_BYTES:,} bytes, which is the limit. Check that it is a text file."
    )


def line_ends(data: bytes) -> np.ndarray:
    """The place after each LF, CRLF or CR, and after a last line that has none."""
    codes = np.frombuffer(data, np.uint8)
    is_end = codes == _LF
    if b"\r" in data:
        is_end[:-1] |= (codes[:-1] == _CR) & ~is_end[1:]
    is_end[-1:] = True
    return np.flatnonzero(is_end) + 1


def next_line_start(stream: Any, path: str, offset: int) -> int:
    """The first place at or after `offset` that follows a line feed, or else the file's end."""
    stream.seek(offset - 1)
    skipped = stream.readline(limits.LINE_BYTES + 1)
    if len(skipped) > limits.LINE_BYTES:
        raise too_long(path)
    return offset - 1 + len(skipped)


def as_array(data: bytes, ends: np.ndarray) -> pa.Array:
    """The records that end at `ends`, with their line ends, and without a copy."""
    offsets = np.concatenate([[0], ends]).astype(np.int64, copy=False)
    return pa.Array.from_buffers(pa.large_string(), len(ends), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def records_of(blocks: Sequence[Block]) -> pa.Array:
    return blocks[0].records if len(blocks) == 1 else pa.concat_arrays([block.records for block in blocks])


def ended(data: bytes) -> bytes:
    """So that a file's last line stays apart from the next file's first."""
    return data if data.endswith((b"\n", b"\r")) else data + b"\n"
