"""Reads the file behind `relabel: {file: ...}`."""

import csv
import functools
import os
import re
from typing import Any

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, listing, located, show
from tfx_remap.text import delimited, documents, scalars

_TABLES = (".csv", ".tsv", ".txt")
_DOCUMENTS = (".json", ".yaml", ".yml")


def read(path: str) -> dict[str, Any]:
    """Keys as typed, to numbers, text or lists of them."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in _TABLES + _DOCUMENTS:
        raise RemapError(f"{path} is not a mapping file. Save it as one of {listing(_TABLES + _DOCUMENTS)}.")
    text = paths.read_text(path, limits.MAPPING_BYTES)
    with located(path):
        return _parse(text, suffix in _TABLES)


@functools.lru_cache(maxsize=4)  # by content, so an edited file is read afresh
def _parse(text: str, is_table: bool) -> dict[str, Any]:
    if is_table:
        mapping = _parse_table(text)
    else:
        mapping = scalars.as_mapping(documents.parse(text, limits.MAPPING_ITEMS, repeats_allowed=True))
    if not mapping:
        raise RemapError("it maps nothing. Add a key and its value below the header.")
    return mapping


def _parse_table(text: str) -> dict[str, Any]:
    layout = delimited.find_layout(text)
    header, cells = layout.header, _read_cells(text, layout)
    if not cells:
        return {}
    columns = [list(cells.values())] if isinstance(next(iter(cells.values())), str) else _transposed(cells)
    numbers = [_numbers(column) for column in columns]
    _require_header(header, columns, list(cells), layout.header_end)
    if len({column is None for column in numbers}) > 1:
        raise RemapError(
            f"the columns after the first ({listing(header[1:])}) make one vector, but only some hold numbers. "
            "Remove the extra columns, or write every number plainly (0.5, not 0.50)."
        )
    typed = [as_numbers or column for as_numbers, column in zip(numbers, columns, strict=True)]
    mapping = dict(zip(cells, typed[0] if len(typed) == 1 else map(list, zip(*typed, strict=True)), strict=True))
    # Spaces around a key may be the typist's or the data's own, so both spellings match.
    for key in [key for key in mapping if key != key.strip()]:
        mapping.setdefault(key.strip(), mapping[key])
    return mapping


def _transposed(cells: dict[str, Any]) -> list[list[str]]:
    return [list(column) for column in zip(*cells.values(), strict=True)]


def _read_cells(text: str, layout: delimited.Layout) -> dict[str, Any]:
    """Each key's value as text, or a tuple of them where there are more than two columns."""
    used = [i for i, name in enumerate(layout.header) if name]
    width = used[-1] + 1
    if width < 2:
        raise RemapError("it needs two columns, key then value, separated by a comma, semicolon or tab.")
    cells: dict[str, Any] = {}
    rows = delimited.reader(text, layout.separator, strict=True)
    try:
        for row in rows:
            if rows.line_num <= layout.header_end or row == layout.header:
                continue
            if len(row) != width or not row[-1].strip():
                if not "".join(row).strip():
                    continue
                if len(row) < width or not row[width - 1].strip() or "".join(row[width:]).strip():
                    raise RemapError(
                        f"line {rows.line_num} does not have {width} filled columns, as the header on line "
                        f"{layout.header_end} does. Give {show(row[0])} its value, quote text that holds "
                        f"{show(layout.separator)}, or remove the line."
                    )
            value = row[1].strip() if width == 2 else tuple(cell.strip() for cell in row[1:width])
            if cells.setdefault(row[0], value) != value:
                raise _mapped_twice(text, layout, row[0], rows.line_num)
    except csv.Error as error:
        raise RemapError(f"line {rows.line_num}: {error}. Check its quotes.") from None
    return cells


def _mapped_twice(text: str, layout: delimited.Layout, key: str, line: int) -> RemapError:
    rows = delimited.reader(text, layout.separator)
    first = next(rows.line_num for row in rows if row[:1] == [key] and rows.line_num > layout.header_end)
    return RemapError(f"the key {show(key)} is mapped two ways, on lines {first} and {line}. Keep one of them.")


def _numbers(column: list[str]) -> list[Any] | None:
    """The column as numbers, if every cell reads back as typed."""
    read: dict[str, Any] = {}
    for cell in set(column):
        read[cell] = documents.exact_number(cell)
        if read[cell] is None:
            _refuse_decimal_commas(column)
            return None
    return [read[cell] for cell in column]


def _refuse_decimal_commas(column: list[str]) -> None:
    if all(re.fullmatch(rf"{delimited.DECIMAL_COMMA}|-?\d+", cell) for cell in column):
        for cell in column:
            if "," in cell:
                raise RemapError(f"{show(cell)} may be a decimal or have a thousands mark. Write numbers like 1234.5.")


def _require_header(header: list[str], columns: list[list[str]], keys: list[str], line: int) -> None:
    """A missing header would swallow an entry, and a title taken for one would add an entry."""
    values = columns[0]
    if header[1] in values or any(documents.exact_number(name) is not None for name in header[:2]):
        raise RemapError(f"line {line} looks like an entry. Put a header such as `from,to` above the entries.")
    others_are_numbers = len(values) > 2 and all(documents.exact_number(cell) is not None for cell in values[1:])
    if others_are_numbers and re.fullmatch(r"[^\W\d].*", values[0]) and values[0] not in delimited.MISSING_NUMBERS:
        raise RemapError(
            f"{show(keys[0])} is the only entry with no number, so it may be the header below a title on line {line}. "
            "Remove the title, or move that entry further down."
        )
