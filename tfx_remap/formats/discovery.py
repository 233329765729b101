"""Finds the input's files and splits. Only names are read."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import tensorflow as tf

from tfx_remap import paths
from tfx_remap.errors import RemapError, listing, show
from tfx_remap.formats import split_names
from tfx_remap.formats.image_folder import IMAGE_SUFFIXES
from tfx_remap.formats.registry import format_of
from tfx_remap.formats.sharing import Source
from tfx_remap.spec.reading import Reading

Places = paths.AnyPath | Sequence[paths.AnyPath]
Input = Places | Mapping[str, Places]

_SPLIT_FOLDER = "Split-"
_OUTPUT_PARTS = ("transformed_examples", "rejected_examples", "report", "transform_graph")
_SCRATCH = re.compile(
    r"\..*|~\$.*|.*_\$folder\$|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini"
    r"|_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_\w+)"
)
_DESCRIPTION = re.compile(
    r"(readme|licen[cs]e|copying|notice|notes|changelog|citation|requirements)(\.txt)?|makefile|dockerfile"
    r"|.*\.(md|rst|pdf|html?|docx?|py|ipynb|sh|log|ya?ml|toml|cfg|ini|pbtxt|names|crc|md5|sha256|dvc)",
    re.IGNORECASE,
)
_OTHER_PICTURES = (".ppm", ".pgm", ".pbm", ".jp2", ".jxl", ".heif", ".dcm", ".exr", ".tga")
_TFDS_INFO = "dataset_info.json"
_TFDS_DESCRIPTION = re.compile(r"(dataset_info|features|metadata)\.json|.*[.-]labels\.txt")
_TFDS_SHARD = re.compile(r"\w+-([\w.-]+)\.(tfrecord|parquet)-\d+-of-\d+")


@dataclass(frozen=True)
class _Found:
    """A data file, or a folder that holds images."""

    path: str
    format: str | None
    root: str
    split: str | None = None
    """Set where it is declared, and need not be read from the name."""


def find(given: Input, reading: Reading | None = None, ignored: Iterable[paths.AnyPath] = ()) -> list[Source]:
    """An Examples folder, data files, a pattern, or a folder of data files or of images; or those of each split.

    `ignored` are files and output folders that are no data, wherever a folder or a pattern comes upon them.
    """
    reading = reading or Reading()
    search = _Search(reading.format, ignored)
    if isinstance(given, Mapping) and given:
        return _sources(_named_by_caller(given, search), reading)
    found = search.everywhere(given)  # type: ignore[arg-type]
    unnamed = [item.path for item in found if not item.split]
    image_folders = {item.path for item in found if item.format == "images"}
    splits = iter(split_names.splits_of(unnamed, image_folders, beside_named=len(unnamed) < len(found)))
    return _sources([item if item.split else replace(item, split=next(splits)) for item in found], reading)


def of_split(split: str, folder: str, span: int = 0, reading: Reading | None = None) -> list[Source]:
    """Every file in an Examples split is data, whatever its name."""
    return _sources(_in_split_folder(split, folder, ""), reading or Reading(), span)


def _named_by_caller(given: Mapping[str, Places], search: "_Search") -> list[_Found]:
    named: dict[str, list[_Found]] = {}
    for split, places in given.items():
        if not isinstance(split, str) or not re.fullmatch(r"\w[\w.-]*", split):
            raise RemapError(f"{show(split)} cannot name a split. Use letters, digits, `_` and `-`.")
        named[split] = search.everywhere(places)
        if len(declared := {item.split for item in named[split] if item.split}) > 1:
            raise RemapError(
                f"The input for {show(split)} has the splits {listing(sorted(declared))}. Name the files of one."
            )
    files = {split: {item.path for item in found} for split, found in named.items()}
    for split, other in ((a, b) for a in files for b in files if a < b):
        if files[split] != files[other] and (both := files[split] & files[other]):
            raise RemapError(f"{min(both)} is in both {show(split)} and {show(other)}. Narrow one of those inputs.")
    return [replace(item, split=split) for split, found in named.items() for item in found]


def _sources(found: list[_Found], reading: Reading, span: int = 0) -> list[Source]:
    groups: dict[tuple[str, str, str], list[str]] = {}
    for item in found:
        files = groups.setdefault((str(item.split), item.format or "tfrecord", item.root), [])
        files += [item.path] if item.format else []
    return [
        Source(split, kind, tuple(files), span, reading=reading, root=root)
        for (split, kind, root), files in groups.items()
    ]


def _in_split_folder(split: str, folder: str, root: str) -> list[_Found]:
    """An empty split is its folder, with no format."""
    files = paths.children(folder)
    found = [_Found(path, _by_name(path) or "tfrecord", root, split) for path in files]
    return found or [_Found(folder, None, root, split)]


def _by_name(path: str) -> str | None:
    return "csv" if path.lower().endswith(".txt") else format_of(path)


def _is_image(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def _lone_image(path: str) -> RemapError:
    return RemapError(f"{path} is an image. Name the folder that holds the images, or a table of their paths.")


class _Search:
    def __init__(self, stated_format: str | None, ignored: Iterable[paths.AnyPath]) -> None:
        self._format = stated_format
        places = [paths.absolute(path) for path in ignored]
        self._ignored = {*places, *(os.path.join(place, part) for place in places for part in _OUTPUT_PARTS)}

    def everywhere(self, places: Places) -> list[_Found]:
        entries = [places] if isinstance(places, str | os.PathLike) else list(places)
        if not entries:
            raise RemapError("No input is given. Name a folder or some files.")
        return list({item.path: item for entry in entries for item in self._at(paths.absolute(entry))}.values())

    def _at(self, entry: str) -> list[_Found]:
        with paths.accessing(entry):
            if tf.io.gfile.isdir(entry):
                return self._data_among(list(self._walk(paths.children(entry), entry)), entry)
            if tf.io.gfile.exists(entry):
                return [self._named_file(entry, "")]
            if not (matches := sorted(tf.io.gfile.glob(entry))):
                raise RemapError(f"The input {entry} does not exist. Check the path.")
            root = os.path.dirname(re.split(r"[*?[]", entry)[0])
            wanted = [path for path in matches if not any(map(_SCRATCH.fullmatch, path[len(root) :].split("/")))]
            if image := next(filter(_is_image, wanted), None):
                raise _lone_image(image)
            found = list(self._walk(wanted, root))
        # A pattern that spells out the ending, such as `*.tfr`, names its files as surely as their paths would.
        if not entry.endswith("*"):
            matched = set(matches)
            found = [self._named_file(f.path, root) if f.path in matched and not f.split else f for f in found]
        return self._data_among(found, entry)

    def _named_file(self, path: str, root: str) -> _Found:
        if _is_image(path):
            raise _lone_image(path)
        return _Found(path, self._format or _by_name(path) or "tfrecord", root)

    def _walk(self, places: list[str], root: str) -> Iterator[_Found]:
        """All that may be data. A file of no known format has none."""
        image_folders = set()
        tfds_folders: dict[str, bool] = {}
        for path in places:
            folder, name = os.path.split(path)
            if path in self._ignored or _SCRATCH.fullmatch(name):
                continue
            if _is_image(path):
                if folder not in image_folders:
                    image_folders.add(folder)
                    yield _Found(folder, "images", root)
                continue
            if tf.io.gfile.isdir(path):
                yield from self._in_folder(path, root)
                continue
            if folder not in tfds_folders:
                tfds_folders[folder] = tf.io.gfile.exists(os.path.join(folder, _TFDS_INFO))
            if not _DESCRIPTION.fullmatch(name) and not (tfds_folders[folder] and _TFDS_DESCRIPTION.fullmatch(name)):
                shard = _TFDS_SHARD.fullmatch(name) if tfds_folders[folder] else None
                yield _Found(path, format_of(path), root, shard[1] if shard else None)

    def _in_folder(self, folder: str, root: str) -> Iterable[_Found]:
        parent, name = os.path.split(folder)
        if name.startswith(_SPLIT_FOLDER):
            return _in_split_folder(name.removeprefix(_SPLIT_FOLDER), folder, root)
        if name == "_delta_log":
            raise RemapError(f"{parent} is a Delta table, whose files also hold deleted rows. Export it as Parquet.")
        if os.path.islink(folder) and f"{os.path.realpath(parent)}/".startswith(f"{os.path.realpath(folder)}/"):
            raise RemapError(f"{folder} links to a folder that holds it. Remove the link.")
        children = paths.children(folder)
        is_earlier_output = {os.path.basename(path) for path in children} >= {"transformed_examples", "report"}
        return [] if is_earlier_output else self._walk(children, root)

    def _data_among(self, found: list[_Found], entry: str) -> list[_Found]:
        images = [item for item in found if item.format == "images"]
        files = [item for item in found if item.format != "images"]
        if self._format == "images" or (images and not self._format):
            _refuse_beside_images(entry, files, is_stated=bool(self._format))
            found = images
        else:
            _refuse_versions(entry, files)
            found = [self._with_format(item) for item in files if self._format != "coco" or item.format == "jsonl"]
        if not found:
            raise RemapError(
                f"{entry} holds no Split-* folders, images, or TFRecord, CSV, JSON Lines or Parquet files."
            )
        return found

    def _with_format(self, item: _Found) -> _Found:
        if item.split:
            return item
        has_ending = re.search(r"\.[A-Za-z]\w*$", item.path)
        if kind := self._format or item.format or _by_name(item.path) or (None if has_ending else "tfrecord"):
            return replace(item, format=kind)
        raise RemapError(
            f"The name of {item.path} does not say what it holds. If it is data, give the spec a format such as "
            "`read: {format: csv}`. If not, move it, or name the data files by a pattern."
        )


def _refuse_beside_images(entry: str, files: list[_Found], is_stated: bool) -> None:
    """Other files, such as annotations in text or XML, are no rows."""
    for item in files:
        if item.path.lower().endswith(_OTHER_PICTURES):
            raise RemapError(f"{item.path} is an image in a format that is not read. Convert it to JPEG or PNG.")
        if item.format and not is_stated:
            raise RemapError(
                f"{entry} holds both images and data such as {item.path}. Name the file or the image folder, "
                "or say which is meant with `read: {format: ...}`."
            )


def _refuse_versions(entry: str, files: list[_Found]) -> None:
    shards = [item.path for item in files if item.split and _TFDS_SHARD.fullmatch(os.path.basename(item.path))]
    if len(folders := sorted(set(map(os.path.dirname, shards)))) > 1:
        raise RemapError(f"{entry} holds several TFDS data sets, such as {folders[0]} and {folders[1]}. Name one.")
