"""Reads the file behind `vocabulary: {file: ...}`."""

import collections
from typing import Any

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, located, show
from tfx_remap.text import documents, numerals


def read(path: str) -> list[str]:
    """The names in the order of their ids: one a line, a YAML or JSON list, or the `names` of a YOLO data.yaml."""
    text = paths.read_text(path, limits.MAPPING_BYTES)
    with located(path):
        if path.lower().endswith((".csv", ".tsv", ".pbtxt")):
            raise RemapError(
                "it may have a header or ids. Use `relabel: {file: ...}`, or save one name a line as .txt."
            )
        is_document = path.lower().endswith((".yaml", ".yml", ".json"))
        names = in_document(documents.parse(text, limits.MAPPING_ITEMS)) if is_document else _on_lines(text)
        if not names:
            raise RemapError("it has no names. Write one on each line.")
        if len(set(names)) < len(names):
            ((name, _),) = collections.Counter(names).most_common(1)
            raise RemapError(f"{show(name)} is listed more than once, so it would have two ids. Rename one.")
        return names


def _on_lines(text: str) -> list[str]:
    # Not splitlines(), which also breaks at characters that a tokenizer's vocabulary holds.
    lines = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n \t").split("\n")
    names = [line.strip(" \t") for line in lines]
    if "" in names and len(names) > 1:
        raise RemapError(f"line {names.index('') + 1} is empty, and may or may not take an id. Remove it, or name it.")
    return list(filter(None, names))


def in_document(document: Any) -> list[str]:
    names = document.get("names") if isinstance(document, dict) else document
    if isinstance(names, dict):
        by_id = {numerals.whole(key): name for key, name in names.items()}
        if by_id.keys() != set(range(len(names))):
            raise RemapError("the ids under `names` do not run from 0 without a gap. Use `relabel` for such ids.")
        names = [by_id[number] for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str | int | float) for name in names):
        raise RemapError("expected a list of names, or one under `names`. Quote a name such as `null`.")
    if isinstance(document, dict) and document.get("nc", len(names)) != len(names):
        raise RemapError(f"`nc` is {show(document['nc'])}, but there are {len(names)} names. Correct one of them.")
    return list(map(str, names))
