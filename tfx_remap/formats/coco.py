"""A COCO annotation file, as a row for each image."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tfx_remap.errors import RemapError, located, shorten, show
from tfx_remap.formats.base import Block, open_input
from tfx_remap.formats.tables import Table

_BLOCK_ROWS = 4096
_COLUMNS = pa.schema({"path": pa.large_string(), "boxes": pa.list_(pa.float32()), "classes": pa.list_(pa.int64())})
_KEYS = ("images", "annotations", "id", "file_name", "image_id", "bbox", "category_id")


class Coco(Table):
    """`path` is an image's `file_name`, `boxes` its annotations' `bbox`, and `classes` their `category_id`."""

    counts = "image"

    def read(self, path: str) -> Iterator[Block]:
        with open_input(path) as stream:
            text = stream.read()
        with located(path):
            rows = _rows(_parsed(text))
        for start in range(0, len(rows), _BLOCK_ROWS):
            batch = pa.RecordBatch.from_pylist(rows[start : start + _BLOCK_ROWS], _COLUMNS)
            yield Block(path, range(start + 1, start + len(batch) + 1), batch, batch.nbytes)


def _parsed(text: bytes) -> dict[str, Any]:
    def without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
        """Polygons are most of a file, and would fill the memory."""
        return {key: entry[key] for key in _KEYS if key in entry}

    try:
        document = json.loads(text, object_hook=without_outlines)
    except (ValueError, RecursionError) as error:
        raise RemapError(f"it is not one JSON document ({shorten(str(error), 200)}). Export it again.") from None
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        raise RemapError("it has no list of `images`, so it is no COCO annotation file. Check `read.format`.")
    if not isinstance(document.setdefault("annotations", []), list):
        raise RemapError("its `annotations` are not a list. Export it again.")
    return document


def _rows(document: dict[str, Any]) -> list[dict[str, Any]]:
    rows: dict[int | str, dict[str, Any]] = {}
    for number, image in enumerate(document["images"], 1):
        with located(f"image {number}"):
            key = _field(image, "id", int, str)
            if key in rows:
                raise RemapError(f"an earlier image has the id {show(key)} too. Give each its own.")
            rows[key] = {"path": _field(image, "file_name", str), "boxes": [], "classes": []}
    for number, annotation in enumerate(document["annotations"], 1):
        with located(f"annotation {number}"):
            key, box = _field(annotation, "image_id", int, str), _field(annotation, "bbox", list)
            category = _field(annotation, "category_id", int)
            if key not in rows:
                raise RemapError(f"no image has its `image_id`, {show(key)}. Add the image, or remove the annotation.")
            if len(box) != 4 or not all(type(value) in (int, float) and abs(value) < 1e30 for value in box):
                raise RemapError(f"`bbox` must be x, y, width and height, but is {show(box)}. Correct it.")
            if abs(category) >= 2**63:
                raise RemapError(f"`category_id` is {show(category)}, which does not fit 64 bits. Correct it.")
            rows[key]["boxes"] += map(float, box)
            rows[key]["classes"].append(category)
    return list(rows.values())


def _field(entry: Any, key: str, *types: type) -> Any:
    if not isinstance(entry, dict) or key not in entry:
        raise RemapError(f"it has no `{key}`. Add it. Only COCO's files of object instances can be read.")
    if type(entry[key]) not in types:
        wanted = " or ".join({int: "an integer", str: "text", list: "a list"}[kind] for kind in types)
        raise RemapError(f"`{key}` must be {wanted}, but is {show(entry[key])}. Correct it.")
    return entry[key]
