"""Reads the file behind `relabel: {file: ...}`."""

import csv
import functools
import itertools
import operator
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, listing, located, show
from tfx_remap.text import delimited, documents, scalars

_TABLES = (".csv", ".tsv", ".txt")
_DOCUMENTS = (".json", ".yaml", ".yml")


class Entries(NamedTuple):
    """Distinct keys as typed, and for each a number, text or a list of them."""

    keys: list[str]
    values: list[Any]

    @classmethod
    def of(cls, mapping: dict[str, Any]) -> "Entries":
        return cls(list(mapping), list(mapping.values()))


def read(path: str) -> Entries:
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in _TABLES + _DOCUMENTS:
        raise RemapError(f"{path} is not a mapping file. Save it as one of {listing(_TABLES + _DOCUMENTS)}.")
    text = paths.read_text(path, limits.MAPPING_BYTES)
    with located(path):
        return _parse(text, suffix in _TABLES)


@functools.lru_cache(maxsize=4)  # by content, so an edited file is read afresh
def _parse(text: str, is_table: bool) -> Entries:
    if is_table:
        entries = _parse_table(text)
    else:
        entries = Entries.of(scalars.as_mapping(documents.parse(text, limits.MAPPING_ITEMS, repeats_allowed=True)))
    if not entries.keys:
        raise RemapError("it maps nothing. Add a key and its value below the header.")
    return entries


def _parse_table(text: str) -> Entries:
    """Works on whole columns, since a Python loop over a million lines takes seconds."""
    layout = delimited.find_layout(text)
    rows = _read_rows(text, layout)
    if not rows:
        return Entries([], [])
    keys = list(map(operator.itemgetter(0), rows))
    columns = [list(map(str.strip, map(operator.itemgetter(i), rows))) for i in range(1, len(rows[0]))]
    _require_header(layout.header, columns[0], keys, layout.header_end)
    if len(columns) == 1:
        values = _numbers(columns[0]) or columns[0]
    else:
        values = list(map(list, zip(*map(_vector_column, layout.header[1:], columns), strict=True)))
    spaced = list(itertools.compress(keys, map(operator.ne, keys, map(str.strip, keys))))
    if not spaced and len(pa.array(keys, pa.large_string()).unique()) == len(keys):
        return Entries(keys, values)
    mapping = dict(zip(keys, values, strict=True))
    if len(mapping) < len(keys):
        for key, value in zip(keys, values, strict=True):
            if mapping[key] != value:
                lines = " and ".join(map(str, _lines_where(text, layout, lambda row, key=key: row[0] == key)[:5]))
                raise RemapError(f"the key {show(key)} is mapped two ways, on lines {lines}. Keep one of them.")
    # Spaces around a key may be the typist's or the data's own, so both spellings match.
    for key in spaced:
        mapping.setdefault(key.strip(), mapping[key])
    return Entries.of(mapping)


def _read_rows(text: str, layout: delimited.Layout) -> list[tuple[str, ...]]:
    """The entries, each with as many cells as the header has names."""
    width = max((i + 1 for i, name in enumerate(layout.header) if name), default=0)
    if width < 2:
        raise RemapError("it needs two columns, key then value, separated by a comma, semicolon or tab.")
    reader = delimited.reader(text, layout.separator, strict=True)
    try:
        while reader.line_num < layout.header_end:
            header = tuple(next(reader))
        rows = list(filter(header.__ne__, map(tuple, reader)))
    except csv.Error as error:
        raise RemapError(f"line {reader.line_num}: {error}. Check its quotes.") from None
    if set(map(len, rows)) == {width} and all(map(str.strip, map(operator.itemgetter(-1), rows))):
        return rows
    rows = [row for row in rows if "".join(row).strip()]
    for row in rows:
        if len(row) < width or not row[width - 1].strip() or "".join(row[width:]).strip():
            raise RemapError(
                f"line {_lines_where(text, layout, row.__eq__)[0]} does not have {width} filled columns, as the header "
                f"on line {layout.header_end} does. Give {show(row[0])} its value, quote text that holds "
                f"{show(layout.separator)}, or remove the line."
            )
    return [row[:width] for row in rows]


def _lines_where(text: str, layout: delimited.Layout, matches: Callable[..., bool]) -> list[int]:
    reader = delimited.reader(text, layout.separator)
    return [reader.line_num for row in reader if row and reader.line_num > layout.header_end and matches(tuple(row))]


def _numbers(column: list[str]) -> list[Any] | None:
    """The column as numbers, if every cell reads back as typed."""
    read: dict[str, Any] = {}
    for cell in set(column):
        read[cell] = documents.exact_number(cell)
        if read[cell] is None:
            _refuse_spoilt_numbers(column)
            return None
    return list(map(read.__getitem__, column))


def _vector_column(name: str, column: list[str]) -> list[Any]:
    """Only numbers, or a column of remarks would turn every value into a vector."""
    try:
        return _numbers(column) or list(map(float, column))
    except ValueError:
        raise RemapError(
            f"it has more than two columns, which make a vector, but {show(name)} does not hold numbers. "
            "Keep just the key and the value."
        ) from None


def _refuse_spoilt_numbers(column: list[str]) -> None:
    """One such cell would turn every value into text."""
    spoilt = f"{delimited.NUMBER_WITH_COMMAS}|{delimited.SPREADSHEET_ERROR}|#N/A"
    if all(re.fullmatch(rf"{spoilt}|-?\d+(\.\d+)?", cell) for cell in column):
        for cell in column:
            if "," in cell:
                raise RemapError(f"{show(cell)} may be a decimal or have a thousands mark. Write numbers like 1234.5.")
            if "#" in cell:
                raise RemapError(f"{show(cell)} is a spreadsheet's error, among numbers. Correct that cell.")


def _require_header(header: list[str], values: list[str], keys: list[str], line: int) -> None:
    """A missing header would swallow an entry, and a title taken for one would add an entry."""
    if header[1] in values or any(documents.exact_number(name) is not None for name in header[:2]):
        raise RemapError(f"line {line} looks like an entry. Put a header such as `from,to` above the entries.")
    if (header[0].lower(), header[1].lower()) in (("to", "from"), ("value", "key"), ("new", "old")):
        raise RemapError(f"its first column is {show(header[0])}, but the key must come first. Swap the columns.")
    starts_with_word = re.match(r"[^\W\d]", values[0]) and values[0] not in delimited.MISSING_NUMBERS
    if starts_with_word and len(values) > 2 and all(documents.exact_number(cell) is not None for cell in values[1:]):
        raise RemapError(
            f"{show(keys[0])} is the only entry with no number, so it may be the header below a title on line {line}. "
            "Remove the title, or move that entry further down."
        )
