"""Finds the input's files and splits, and shares them out. Only names and sizes are read."""

import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import tensorflow as tf

from tfx_remap import paths
from tfx_remap.engine.formats import FORMATS, format_of
from tfx_remap.engine.formats.base import Block
from tfx_remap.engine.formats.tables import IMAGE_SUFFIXES
from tfx_remap.errors import RemapError

Input = paths.AnyPath | Sequence[paths.AnyPath]

CHUNK_ROWS = 8192
_CHUNK_BYTES = 12 << 20
_SHARE_BYTES = 64 << 20
_SPLIT_NAME = re.compile(r"(train|eval|validation|valid|val|dev|test)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """The files of one split in one format."""

    split: str
    format: str
    files: tuple[str, ...]
    span: int = 0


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


def find(given: Input) -> list[Source]:
    """An Examples folder, data files, a pattern, or a folder of data files or of images."""
    entries = [given] if isinstance(given, str | os.PathLike) else list(given)
    sources, files = [], []
    for entry in map(paths.absolute, entries):
        with paths.accessing(entry):
            if tf.io.gfile.isdir(entry):
                sources += _in_folder(entry)
                continue
            matches = [entry] if tf.io.gfile.exists(entry) else sorted(tf.io.gfile.glob(entry))
        if not matches:
            raise RemapError(f"The input {entry} does not exist. Check the path.")
        files += matches
    if not entries:
        raise RemapError("No input is given. Name a folder or some files.")
    return sources + _by_name(list(dict.fromkeys(files)))


def of_split(split: str, folder: str, span: int = 0) -> list[Source]:
    """Every file in an Examples split is data, whatever its name."""
    return _by_format(split, paths.children(folder), span) or [Source(split, "tfrecord", (), span)]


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
                part = Source(source.split, source.format, tuple(group), source.span)
                shares += [Share(part, stripe, stripes) for stripe in range(stripes)]
                group, total = [], 0
        if not source.files:
            shares.append(Share(source))
    return shares


def _in_folder(folder: str) -> list[Source]:
    subfolders = {os.path.basename(path): path for path in paths.children(folder) if tf.io.gfile.isdir(path)}
    if splits := {name.removeprefix("Split-"): path for name, path in subfolders.items() if name.startswith("Split-")}:
        return [source for split, path in splits.items() for source in of_split(split, path)]
    if "train" in map(str.lower, subfolders) and all(map(_SPLIT_NAME.fullmatch, subfolders)):
        return [source for name, path in subfolders.items() for source in _contents(path, name.lower())]
    return _contents(folder, None)


def _contents(folder: str, split: str | None) -> list[Source]:
    files, image_folders, waiting = [], [], [folder]
    while waiting:
        children = paths.children(current := waiting.pop())
        others = [path for path in children if not path.lower().endswith(IMAGE_SUFFIXES)]
        image_folders += [current] if len(others) < len(children) else []
        subfolders = [path for path in others if tf.io.gfile.isdir(path)]
        files += [path for path in others if format_of(path) and path not in subfolders]
        waiting += reversed(subfolders)
    if image_folders and files:
        raise RemapError(f"{folder} holds both images and data such as {files[0]}. Name the file or the image folder.")
    if image_folders:
        return [Source(split or "train", "images", tuple(image_folders))]
    if not files:
        raise RemapError(f"{folder} holds no Split-* folders, images, or TFRecord, CSV, JSON Lines or Parquet files.")
    return _by_format(split, files) if split else _by_name(files)


def _by_name(files: list[str]) -> list[Source]:
    """train.csv beside test.csv makes two splits, so that no vocabulary is learnt from test rows."""
    named = [_SPLIT_NAME.match(os.path.basename(path)) for path in files]
    splits = [match[1].lower() if match else "train" for match in named]
    if "train" not in splits:
        splits = ["train"] * len(files)
    by_split = {
        split: [f for f, own in zip(files, splits, strict=True) if own == split] for split in dict.fromkeys(splits)
    }
    return [source for split, group in by_split.items() for source in _by_format(split, group)]


def _by_format(split: str, files: list[str], span: int = 0) -> list[Source]:
    groups: dict[str, list[str]] = {}
    for path in files:
        groups.setdefault(format_of(path) or ("csv" if path.lower().endswith(".txt") else "tfrecord"), []).append(path)
    return [Source(split, kind, tuple(group), span) for kind, group in groups.items()]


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
