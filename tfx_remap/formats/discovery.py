"""Finds the input's files and splits. Only names are read."""

import os
import re
from collections.abc import Sequence

import tensorflow as tf

from tfx_remap import paths
from tfx_remap.errors import RemapError
from tfx_remap.formats.registry import format_of
from tfx_remap.formats.sharing import Source
from tfx_remap.formats.table_files import IMAGE_SUFFIXES

Input = paths.AnyPath | Sequence[paths.AnyPath]

_SPLIT_NAME = re.compile(r"(train|eval|validation|valid|val|dev|test)(?![a-z])", re.IGNORECASE)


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
