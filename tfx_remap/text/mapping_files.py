"""Reads the file behind `relabel: {file: ...}`."""

import dataclasses
import os
import weakref
from collections.abc import Collection, Sequence
from typing import Any

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, listing, located, show, suggest
from tfx_remap.text import documents, label_maps, mapping_tables, name_lists, scalars
from tfx_remap.text.entries import Entries, numbers_in, text_array
from tfx_remap.text.mapping_tables import Column

TABLES = (".csv", ".tsv", ".txt")
_DOCUMENTS = (".json", ".yaml", ".yml", ".pbtxt")
# A run checks its spec and then builds the graph. While it holds a large file's entries, they are not parsed again.
_IN_USE: weakref.WeakValueDictionary[tuple[Any, ...], Entries] = weakref.WeakValueDictionary()


def read(path: str, key: Column | None = None, value: Sequence[Column] = (), header: bool | None = None) -> Entries:
    """`key` and `value` pick columns or fields. Several values make a vector."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in TABLES + _DOCUMENTS:
        raise RemapError(f"{path} is not a mapping file. Save it as one of {listing(TABLES + _DOCUMENTS)}.")
    text = paths.read_text(path, limits.MAPPING_BYTES)
    source = (text, suffix, key, tuple(value), header)
    with located(path):
        return _IN_USE.get(source) or _IN_USE.setdefault(source, _parse(*source))


def _parse(text: str, suffix: str, key: Column | None, value: Sequence[Column], header: bool | None) -> Entries:
    if suffix in TABLES:
        entries = mapping_tables.parse(text, key, value, header)
    elif header is not None:
        raise RemapError("only a table has a `header`. Remove that option.")
    elif suffix == ".pbtxt":
        entries = _of_objects(label_maps.parse(text), key, value)
    else:
        entries = _of_document(documents.parse(text, limits.MAPPING_ITEMS, repeats_allowed=True), key, value)
    if not len(entries.keys):
        raise RemapError("it maps nothing. Add a key and its value, or set `header: false` if it has no header.")
    return entries.with_composed_keys()


def _of_document(document: Any, key: Column | None, value: Sequence[Column]) -> Entries:
    if isinstance(document, dict) and _are_objects(document.get("categories")):  # COCO
        document = document["categories"]
    elif isinstance(document, dict) and _is_yolo(document, is_picked=key is not None or bool(value)):
        document = [{"id": number, "name": name} for number, name in enumerate(name_lists.in_document(document))]
    if _are_objects(document):
        return _of_objects(document, key, value)
    if key is not None or value:
        raise RemapError("`key` and `value` pick fields from a list of objects, which this is not. Remove them.")
    return _of_pairs(scalars.pairs_of(document))


def _are_objects(items: Any) -> bool:
    return isinstance(items, list) and bool(items) and all(isinstance(item, dict) for item in items)


def _is_yolo(document: dict[str, Any], is_picked: bool) -> bool:
    names = document.get("names")
    is_among_settings = isinstance(names, list) and not all(isinstance(entry, list) for entry in document.values())
    return isinstance(names, dict) or is_among_settings or (is_picked and isinstance(names, list))


def _of_objects(objects: list[dict[str, Any]], key: Column | None, value: Sequence[Column]) -> Entries:
    """By default from `name` to `id`. Naming one of those two leaves the other."""
    key = ("id" if list(value) == ["name"] else "name") if key is None else key
    fields = list(map(str, [key, *(value or ["name" if key == "id" else "id"])]))
    pairs = []
    for number, item in enumerate(objects, 1):
        for field in fields:
            if item.get(field) is None:
                raise RemapError(
                    f"entry {number} has no {show(field)}. Add it, or pick the fields with `key` and `value`. "
                    + suggest(field, item.keys() - {field})
                )
        results = [item[field] for field in fields[1:]]
        pairs.append((item[fields[0]], results if len(results) > 1 else results[0]))
    return _of_pairs(pairs)


def _of_pairs(pairs: Collection[tuple[Any, Any]]) -> Entries:
    mapping = scalars.from_pairs(pairs)
    entries = Entries.of(mapping)
    if entries.numbers is None and scalars.first_number(mapping.values()) is not None:
        numbers_in(entries.texts)  # refuses a gap among numbers
    if any(isinstance(value, documents.DecimalText) for _, value in pairs):  # as text, 1.10 is not 1.1
        typed = scalars.from_pairs((key, str(value)) for key, value in pairs)
        return dataclasses.replace(entries, texts=text_array(list(typed.values())))
    return entries
