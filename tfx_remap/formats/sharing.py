"""Cuts the input's files into tasks for workers, and those into chunks."""

import itertools
import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from tfx_remap import paths
from tfx_remap.formats.base import Block, Piece, Request, Source
from tfx_remap.formats.registry import FORMATS

__all__ = ["CHUNK_ROWS", "MOST_CHUNK_ROWS", "Share", "Source", "chunks", "share_out"]

CHUNK_ROWS = 8192
MOST_CHUNK_ROWS = 1 << 17
_CHUNK_BYTES = 12 << 20
_SHARE_BYTES = 64 << 20
_LONE_SHARE_BYTES = 256 << 20  # a lone worker has none to keep level with, and its threads idle as each share ends
_LEAST_SHARE_BYTES = 2 << 20
# Each seek fills the file system's buffer, so smaller pieces would read much of their file twice.
_LEAST_LOCAL_PIECE_BYTES = 16 << 20
_LEAST_REMOTE_PIECE_BYTES = 128 << 20
_MOST_HANDED_BYTES = 16 << 20
_LEAST_HANDED_ROWS = 16
_NUMBERS_A_SHARE = 1 << 24


@dataclass(frozen=True)
class Share:
    """One worker's task: files or pieces of them to read, or blocks that another worker has read for it."""

    source: Source
    pieces: tuple[Piece, ...] | None = None
    """By default, all of the source's files."""
    number: int = 0
    """Its place in the input's order."""
    hands_on: int = 0
    """If its files cannot be entered midway and are too much for one worker, how many shares to make of them."""
    size: int = 0
    packed_blocks: bytes = b""

    @classmethod
    def holding(cls, source: Source, blocks: Sequence[Block], number: int = 0) -> "Share":
        compact = [replace(block, records=_compact(block.records)) for block in blocks]
        return cls(source, (), number, packed_blocks=isal_zlib.compress(pickle.dumps(compact), 1))

    def blocks(self, request: Request | None = None) -> Iterator[Block]:
        """They may lack the columns that `request` does not want."""
        if self.packed_blocks:
            return iter(pickle.loads(isal_zlib.decompress(self.packed_blocks)))
        reader, reading = FORMATS[self.source.format], self.source.reading
        return (block for piece in self._all_pieces for block in reader.read_piece(piece, reading, request))

    @property
    def _all_pieces(self) -> tuple[Piece, ...]:
        return tuple(map(Piece, self.source.files)) if self.pieces is None else self.pieces

    def halves(self) -> list["Share"]:
        """Two that can be read side by side, or itself if it has only one piece."""
        pieces = self._all_pieces
        return [replace(self, pieces=pieces[first::2]) for first in (0, 1)] if len(pieces) > 1 else [self]

    def chunks(
        self, most_rows: int = CHUNK_ROWS, request: Request | None = None, most_bytes: int = _CHUNK_BYTES
    ) -> Iterator[list[Block]]:
        return chunks(self.blocks(request), most_rows, most_bytes)

    def handed_on(self) -> Iterator["Share"]:
        """Reads the files once, and yields shares that carry their blocks with them."""
        numbers, source = itertools.count(self.number), replace(self.source, files=self.source.files[:1])
        target = min(self.size // self.hands_on, _MOST_HANDED_BYTES)
        is_small = target < _LEAST_SHARE_BYTES // 2  # but its rows are costly, as in a list of images
        for load in chunks(self.blocks(), 1 << 40, _MOST_HANDED_BYTES if is_small else target):
            rows, size = sum(len(block.numbers) for block in load), sum(block.size for block in load)
            parts = self.hands_on if is_small else math.ceil(size / target)
            for part in chunks(load, max(math.ceil(rows / parts), _LEAST_HANDED_ROWS), 1 << 40, is_exact=True):
                yield Share.holding(source, part, next(numbers))
        if next(numbers) == self.number:
            yield Share(source, (), self.number)


def share_out(sources: Iterable[Source], workers: int, is_costly: bool) -> list[Share]:
    """`is_costly` says that a row's work far exceeds its size, as for a path that becomes an image."""
    shares = [share for source in sources for share in _shares_of(source, workers, is_costly)]
    return [replace(share, number=number * _NUMBERS_A_SHARE) for number, share in enumerate(shares)]


def _shares_of(source: Source, workers: int, is_costly: bool) -> Iterator[Share]:
    reader = FORMATS[source.format]
    sizes = paths.each(reader.size, source.files)
    if not sizes or None in sizes:
        yield Share(source, hands_on=workers if sizes and workers > 1 else 0)
        return
    total = sum(filter(None, sizes))
    fair = max(total // workers, 1 if is_costly else _LEAST_SHARE_BYTES)
    full = _LONE_SHARE_BYTES if workers == 1 else min(fair, _SHARE_BYTES)
    group: list[Piece] = []
    group_size = 0
    for path, size in zip(source.files, sizes, strict=True):
        if size and workers > 1 and size >= 1.5 * fair:
            yield from [_share(source, group)] if group else []
            yield from _shares_of_file(source, path, size, round(size / fair))
            group, group_size = [], 0
            continue
        group.append(Piece(path))
        group_size += size or 0
        if group_size >= full:
            yield _share(source, group)
            group, group_size = [], 0
    if group:
        yield _share(source, group)


def _shares_of_file(source: Source, path: str, size: int, workers: int) -> Iterator[Share]:
    """Where the file has too few pieces for its `workers`, each piece is handed on to several."""
    least = _LEAST_LOCAL_PIECE_BYTES if paths.is_local(path) else _LEAST_REMOTE_PIECE_BYTES
    count = min(max(workers, size // _SHARE_BYTES), size // least)
    pieces = FORMATS[source.format].cut(path, source.reading, size, count) if count > 1 else [Piece(path)]
    hands_on = round(workers / len(pieces))
    for piece in pieces:
        yield replace(_share(source, [piece]), hands_on=hands_on if hands_on > 1 else 0, size=size // len(pieces))


def _share(source: Source, pieces: Sequence[Piece]) -> Share:
    return Share(replace(source, files=tuple(piece.path for piece in pieces)), tuple(pieces))


def chunks(
    blocks: Iterable[Block], most_rows: int, most_bytes: int = _CHUNK_BYTES, is_exact: bool = False
) -> Iterator[list[Block]]:
    """Bounded in rows and in bytes. A chunk may span files, so that tiny ones still make full batches.

    Unless `is_exact`, a chunk that is half full ends early rather than cut a block that fits the next one.
    """
    chunk: list[Block] = []
    rows = size = 0
    for block in blocks:
        if not is_exact and 2 * rows >= most_rows >= len(block.numbers) > most_rows - rows:
            yield chunk
            chunk, rows, size = [], 0, 0
        start = 0
        while start < len(block.numbers):
            chunk.append(part := block.part(start, start + most_rows - rows))
            start, rows, size = start + len(part.numbers), rows + len(part.numbers), size + part.size
            if rows >= most_rows or size >= most_bytes:
                yield chunk
                chunk, rows, size = [], 0, 0
    if chunk:
        yield chunk


def _compact(records: Any) -> Any:
    """Pickled as it is, a slice of an Arrow array would take the whole array with it."""
    return records.take(np.arange(len(records))) if isinstance(records, pa.RecordBatch | pa.Array) else records
