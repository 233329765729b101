"""Cuts the input's files into tasks for workers, and those into chunks."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import tensorflow as tf

from tfx_remap import paths
from tfx_remap.formats.base import Block
from tfx_remap.formats.registry import FORMATS
from tfx_remap.spec.reading import Reading

CHUNK_ROWS = 8192
_CHUNK_BYTES = 12 << 20
_SHARE_BYTES = 64 << 20


@dataclass(frozen=True)
class Source:
    """The files of one split in one format."""

    split: str
    format: str
    files: tuple[str, ...]
    span: int = 0
    reading: Reading = field(default_factory=Reading)
    root: str = ""
    """The folder that the user named. Folders below it such as `country=US` give their files a column."""


@dataclass(frozen=True)
class Share:
    """One worker's task: every `stripes`-th chunk of some files.

    A gzipped file cannot be entered midway. Inflating is a small part of the work, so each worker
    reads all of a large file and handles only its own chunks, and no data passes through a shuffle.
    """

    source: Source
    stripe: int = 0
    stripes: int = 1

    def chunks(self, most_rows: int = CHUNK_ROWS) -> Iterator[list[Block]]:
        blocks = itertools.chain.from_iterable(map(FORMATS[self.source.format].read, self.source.files))
        return itertools.islice(chunks(blocks, most_rows), self.stripe, None, self.stripes)


def share_out(sources: Iterable[Source], workers: int, is_costly: bool) -> list[Share]:
    """`is_costly` says that a row's work far exceeds its size, as for a path that becomes an image."""
    shares = []
    for source in sources:
        group: list[str] = []
        total = 0
        for i, path in enumerate(source.files):
            with paths.accessing(path):
                total += 0 if source.format == "images" else tf.io.gfile.stat(path).length
            group.append(path)
            if total >= _SHARE_BYTES // (8 if workers > 1 else 1) or i + 1 == len(source.files):
                stripes = workers if is_costly else min(workers, math.ceil(total / (_SHARE_BYTES // 4)) or 1)
                part = replace(source, files=tuple(group))
                shares += [Share(part, stripe, stripes) for stripe in range(stripes)]
                group, total = [], 0
        if not source.files:
            shares.append(Share(source))
    return shares


def chunks(blocks: Iterable[Block], most_rows: int) -> Iterator[list[Block]]:
    """Bounded in rows and in bytes. A chunk may span files, so that tiny ones still make full batches."""
    chunk: list[Block] = []
    rows = size = 0
    for block in blocks:
        start = 0
        while start < len(block.numbers):
            chunk.append(part := block.part(start, start + most_rows - rows))
            start, rows, size = start + len(part.numbers), rows + len(part.numbers), size + part.size
            if rows >= most_rows or size >= _CHUNK_BYTES:
                yield chunk
                chunk, rows, size = [], 0, 0
    if chunk:
        yield chunk
