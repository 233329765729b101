"""A mapping in a CSV or TSV file. It is read in whole columns, since a loop over a million lines takes seconds."""

import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_remap.errors import RemapError, show, suggest
from tfx_remap.text import delimited, numerals
from tfx_remap.text.entries import Entries, numbers_in

Column = str | int
"""A name in the header, or a number counted from 1."""

_SWAPPED_HEADERS = (("to", "from"), ("value", "key"), ("new", "old"))
_SURE_HEADERS = (("from", "to"), ("key", "value"), ("old", "new"))
_REMARKS = re.compile(r"(remark|note|comment)s?", re.IGNORECASE)


class _Table(NamedTuple):
    lines: np.ndarray
    typed_keys: pa.StringArray
    columns: list[pa.StringArray]
    """The keys, then the values, without spaces around them."""


def parse(text: str, key: Column | None, value: Sequence[Column], header: bool | None) -> Entries:
    """`header` is None where the spec does not say. The first row is then one, unless it looks like an entry."""
    layout = delimited.find_layout(text)
    names = layout.header[: max((i + 1 for i, name in enumerate(layout.header) if name), default=0)]
    rows, lines = _rows(text, layout)
    used = [place for place, name in enumerate(names) if name or len(_filled_cells(rows, place))]
    if len(used) < 2:
        raise RemapError(
            "it needs two columns, key then value, separated by a comma, semicolon or tab. "
            "For a list of names, use `vocabulary: {file: ...}`."
        )
    picked = _pick(names if header is not False else [""] * len(names), used, key, value)
    if not value and header is not False:
        picked[1:] = [place for place in picked[1:] if not _holds_remarks(rows, names[place], place)] or picked[1:]
    table = _entries(rows, lines, picked, len(names), layout, has_header=header is not False)
    names, (keys, *cells) = [names[place] for place in picked], table.columns
    is_unsure = header is None and not any(isinstance(column, str) for column in (key, *value))
    if is_unsure and len(keys):
        _require_header(names, keys, cells[0], layout.header_end)
    texts, numbers, width = _values(names[1:], cells)
    if layout.separator == ";" and numbers is not None:
        _refuse_doubtful_points(texts)
    kept, keys = _distinct(table, texts if numbers is None else numbers)
    if kept is not None:
        texts, numbers = texts.take(kept), None if numbers is None else numbers[kept]
    could_be_entry = numbers is None or names[1] in numerals.MISSING
    is_doubtful = is_unsure and could_be_entry and names[0] and _lower_pair(names) not in _SURE_HEADERS
    return Entries(keys, texts, numbers, width, names[0] if is_doubtful and not _equals(keys, names[0]).any() else None)


def _pick(names: list[str], used: list[int], key: Column | None, value: Sequence[Column]) -> list[int]:
    """The key's place, then those of the values. What is not named is the first column left, and then the rest."""

    def place(column: Column) -> int:
        if isinstance(column, int):
            if not 1 <= column <= len(names):
                raise RemapError(f"it has no column {column}. Count its {len(names)} columns from 1.")
            return column - 1
        if not any(names):
            raise RemapError(f"with `header: false`, no column is named {show(column)}. Give its number, from 1.")
        places = [i for i, name in enumerate(names) if name == column]
        places = places or [i for i, name in enumerate(names) if name.lower() == column.lower()]
        if len(places) > 1:
            raise RemapError(f"it has several columns named {show(column)}. Give the number of one, from 1.")
        if not places:
            raise RemapError(f"it has no column {show(column)}. {suggest(column, names)}")
        return places[0]

    values = list(map(place, value))
    first = next((i for i in used if i not in values), 0) if key is None else place(key)
    return [first, *(values or [i for i in used if i != first])]


def _rows(text: str, layout: delimited.Layout) -> tuple[pa.ListArray, np.ndarray]:
    """The cells of every row from the header on, and the line on which each row ends."""
    if '"' in text:
        reader = delimited.reader(text, layout.separator, strict=True)
        try:
            numbered = [(reader.line_num, row) for row in reader if reader.line_num >= layout.header_end]
        except csv.Error as error:
            raise RemapError(f"line {reader.line_num}: {error}. Check its quotes.") from None
        return pa.array([row for _, row in numbered], pa.list_(pa.string())), np.array([line for line, _ in numbered])
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pc.split_pattern(pa.array([text.rstrip("\n")]), "\n").flatten()[layout.header_end - 1 :]
    rows = pc.split_pattern(lines, layout.separator)
    if " " in text:
        rows = pa.ListArray.from_arrays(rows.offsets, pc.utf8_ltrim(rows.values, " "))
    return rows, np.arange(len(rows)) + layout.header_end


def _filled_cells(rows: pa.ListArray, place: int) -> pa.StringArray:
    ends = rows.offsets.to_numpy()
    cells = pc.utf8_trim_whitespace(rows.values.take(ends[:-1][np.diff(ends) > place] + place))
    return cells.filter(pc.not_equal(cells, ""))


def _holds_remarks(rows: pa.ListArray, name: str, place: int) -> bool:
    """Its name says so. One that holds numbers may still be part of a vector."""
    if not _REMARKS.fullmatch(name):
        return False
    cells = set(_filled_cells(rows, place).unique().to_pylist()) - {name}
    return all(numerals.number(cell) is None for cell in cells)


def _entries(
    rows: pa.ListArray, lines: np.ndarray, picked: list[int], width: int, layout: delimited.Layout, has_header: bool
) -> _Table:
    """The picked columns of the rows that are neither empty nor the header."""
    ends, cells = rows.offsets.to_numpy(), pc.utf8_trim_whitespace(rows.values)
    starts, sizes = ends[:-1], np.diff(ends)
    is_filled = np.append(pc.binary_length(cells).to_numpy() > 0, False)
    filled_before = np.concatenate([[0], np.cumsum(is_filled, dtype=np.int32)])
    is_empty = filled_before[ends[1:]] == filled_before[starts]
    is_whole = (sizes > max(picked)) & (filled_before[ends[1:]] == filled_before[starts + np.minimum(sizes, width)])
    for place in picked[1:]:
        is_whole &= is_filled[np.minimum(starts + place, len(cells))]
    if (broken := np.flatnonzero(~is_whole & ~is_empty)).size:
        raise RemapError(
            f"line {lines[broken[0]]} does not have {width} filled columns, as line {layout.header_end} does. Give "
            f"{show(cells[starts[broken[0]]].as_py())} its value, quote text that holds {show(layout.separator)}, "
            "or remove the line."
        )
    if has_header:
        is_header = is_whole.copy()
        for place in picked:
            is_header[is_header] = _equals(cells, layout.header[place])[starts[is_header] + place]
        is_whole &= ~is_header
    starts = starts[is_whole]
    columns = [cells.take(starts + place) for place in picked]
    return _Table(
        lines[is_whole], columns[0] if cells.equals(rows.values) else rows.values.take(starts + picked[0]), columns
    )


def _equals(column: pa.StringArray, name: str) -> np.ndarray:
    return pc.equal(column, name).to_numpy(zero_copy_only=False)


def _lower_pair(names: list[str]) -> tuple[str, str]:
    return names[0].lower(), names[1].lower()


def _require_header(names: list[str], keys: pa.StringArray, values: pa.StringArray, line: int) -> None:
    """A missing header would swallow an entry, and a title taken for one would add an entry."""
    has_digits_as_keys_do = re.search(r"\d", names[0]) and _shape(names[0]) in map(_shape, keys[:100].to_pylist())
    has_number = any(re.fullmatch(numerals.NUMBER, name) for name in names[:2])
    if has_number or has_digits_as_keys_do or _equals(values, names[1]).any():
        raise RemapError(
            f"line {line} looks like an entry. If it is one, set `header: false`, and otherwise `header: true`."
        )
    if _lower_pair(names) in _SWAPPED_HEADERS:
        raise RemapError(
            f"its first column is {show(names[0])}, but the key comes first. Swap the columns, or name the `key`."
        )
    first, *rest = values[:1000].to_pylist()
    starts_with_word = re.match(r"[^\W\d]", first) and first not in numerals.MISSING and numerals.number(first) is None
    if starts_with_word and len(rest) > 1 and all(numerals.number(cell) is not None for cell in rest):
        raise RemapError(
            f"{show(keys[0].as_py())} is the only entry with no number, so it may be the header below a title on line "
            f"{line}. Remove the title, or set `header: true`."
        )


def _shape(key: str) -> str:
    return re.sub(r"[^\W_]+", "a", key) if re.search(r"\d", key) else ""


def _values(names: list[str], cells: list[pa.StringArray]) -> tuple[pa.StringArray, np.ndarray | None, int | None]:
    if len(cells) == 1:
        return cells[0], numbers_in(cells[0]), None
    numbers = list(map(numbers_in, cells))
    for name, column in zip(names, numbers, strict=True):
        if column is None:  # a column of text would turn every value into a vector
            raise RemapError(
                f"its values are in several columns, which make a vector, but {show(name)} does not hold numbers. "
                "Name the columns to use with `key` and `value`."
            )
    by_row = np.arange(len(cells) * len(cells[0])).reshape(len(cells), -1).T.ravel()
    return pa.concat_arrays(cells).take(by_row), np.stack(numbers, axis=1).ravel(), len(cells)


def _refuse_doubtful_points(numbers: pa.StringArray) -> None:
    """One number such as 0.5 shows that points stand for decimals."""
    pointed = numbers.filter(pc.match_substring(numbers, "."))
    if pc.all(pc.match_substring_regex(pointed, f"^{numerals.POINT_OR_THOUSANDS}$")).as_py():
        raise RemapError(
            f"{show(pointed[0].as_py())} may be a decimal or have a thousands mark. Write thousands with no mark, "
            "or for decimals, separate the columns by commas."
        )


def _distinct(table: _Table, values: pa.StringArray | np.ndarray) -> tuple[np.ndarray | None, pa.StringArray]:
    """The places of the values to keep, or None for all, and their keys."""
    lines, keys, trimmed, width = table.lines, table.typed_keys, table.columns[0], len(table.columns) - 1
    is_trim = trimmed.equals(keys)
    if is_trim and pc.all(pc.less(keys[:-1], keys[1:]), min_count=0).as_py():  # sorted keys need no hashing
        return None, keys
    encoded = keys.dictionary_encode()
    if is_trim and len(encoded.dictionary) == len(keys):
        return None, keys
    which = encoded.indices.to_numpy()
    first = np.unique(which, return_index=True)[1]
    compared = values if isinstance(values, np.ndarray) else values.dictionary_encode().indices.to_numpy()
    compared = compared.reshape(-1, width)
    if (differing := np.flatnonzero((compared != compared[first[which]]).any(axis=1))).size:
        places = " and ".join(map(str, lines[which == which[differing[0]]][:5]))
        could_be_swapped = width == 1 and len(table.columns[1].unique()) == len(keys)
        raise RemapError(
            f"the key {show(keys[differing[0]].as_py())} is mapped two ways, on lines {places}. Keep one of them."
            + (" If the keys are in the other column, name it with `key`." if could_be_swapped else "")
        )
    # Spaces around a key may be the typist's or the data's own, so both spellings match.
    spellings = pa.concat_arrays([keys, trimmed]).dictionary_encode()
    rows = np.unique(spellings.indices.to_numpy(), return_index=True)[1] % len(keys)
    return (rows[:, None] * width + np.arange(width)).ravel(), spellings.dictionary
