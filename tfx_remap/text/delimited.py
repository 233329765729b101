"""Finds the separator and the header of a CSV or TSV file, as spreadsheets and people save them."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tfx_remap.errors import RemapError
from tfx_remap.text import numerals

_SEPARATORS = ",\t;|"
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_end: int
    """The number of lines up to and including the header."""


def reader(text: str | Iterable[str], separator: str, strict: bool = False, quotes: bool = True) -> Any:
    lines = io.StringIO(text, newline="") if isinstance(text, str) else text
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ", strict=strict, quoting=quoting)


def find_layout(text: str, separator: str | None = None, quotes: bool = True, columns: Sequence[str] = ()) -> Layout:
    """Takes the separator that splits the most rows alike. Rows above the header are titles.

    With `columns` there is no header.
    """
    declared = re.match(r'"?sep=([ -~\t])"?\r?\n', text)
    candidates = separator or (declared[1] if declared else _SEPARATORS)
    samples = {candidate: _sample(text, candidate, quotes) for candidate in candidates}
    if columns:
        fitting = {candidate: sum(len(row) == len(columns) for _, row in rows) for candidate, rows in samples.items()}
        return Layout(max(fitting, key=fitting.__getitem__), list(columns), int(bool(declared)))
    separator = max(samples, key=lambda candidate: _fit(samples[candidate]))
    rows = samples[separator][bool(declared) :]
    if not rows:
        raise RemapError("it is empty. It needs a header and at least one row.")
    if not _fit(rows)[0]:
        return Layout(separator, [cell.strip() for cell in rows[0][1]], rows[0][0])
    if len(candidates) > 1 and separator in ";|" and _is_one_column_of_lists(rows, separator):
        return find_layout(text, ",", quotes)
    filled = [_filled_width(cells) for _, cells in rows]
    usual = collections.Counter(filled).most_common(1)[0][0]
    # A title is narrower than the header: it fills one cell, or has fewer cells than the rows below.
    widths = collections.Counter(len(cells) for _, cells in rows[1:] if len(cells) > 1)
    common = widths.most_common(1)[0][0] if widths else 2
    for (line, cells), width in zip(rows, filled, strict=True):
        if width >= max(2, min(usual, common)) or (width == max(filled) and len(cells) >= common):
            return Layout(separator, [cell.strip() for cell in cells], line)
    raise RemapError("no row looks like a header. Start the file with a row of column names.")


def _is_one_column_of_lists(rows: list[tuple[int, list[str]]], separator: str) -> bool:
    """`tags` above `calm|old` names a column, but `Pets` above `name|age` is a title."""
    (first_line, first), *others = rows
    if len(first) > 1 or others[0][0] > first_line + 1 or len(others[0][1]) < 2:
        return False
    names, below = others[0][1], [cells for _, cells in others[1:]]
    if _has_number(names) or any(set(filter(None, names)) & set(cells) for cells in below if cells != names):
        return True
    if any(map(_has_number, below)) or " " in first[0].strip():
        return False
    if len({len(cells) for _, cells in others}) > 1:
        return True
    raise RemapError(
        f"its first line may be a title, or the name of its only column. For a title, set "
        f'`read: {{separator: "{separator}"}}`, and for one column, `read: {{separator: ","}}`.'
    )


def unit_columns(text: str, layout: Layout, quotes: bool) -> tuple[str, ...]:
    """The columns of numbers that start with a word, if the first row looks like units or like a second header."""
    rows = [cells for line, cells in _sample(text, layout.separator, quotes) if line > layout.header_end]
    rows = [[cell.strip() for cell in cells] for cells in rows if len(cells) == len(layout.header)]
    rows = [cells for cells in rows if [cell.lstrip("\ufeff") for cell in cells] != layout.header]
    if len(rows) < 2 or not layout.header_end or _has_number(rows[0]):
        return ()
    found, is_measured = {}, False
    for name, (first, *others) in zip(layout.header, zip(*rows, strict=True), strict=True):
        numbers = [numerals.number(cell) for cell in others if cell not in numerals.MISSING]
        if numbers and None not in numbers and first not in numerals.MISSING and not re.search("^[-+.#]*[0-9]", first):
            found[name] = first
            is_measured |= float in map(type, numbers) or first[0] in "([%"
    stands_alone = len(layout.header) > 1 and sum(cell not in numerals.MISSING for cell in rows[0]) == 1
    return tuple(found) if len(found) > 1 or is_measured or stands_alone else ()


def starts_with_dashes(text: str, layout: Layout, quotes: bool) -> bool:
    """Whether the row below the header has nothing but dashes, as one of units or a rule does."""
    rows = (cells for line, cells in _sample(text, layout.separator, quotes) if line > layout.header_end)
    first = "".join(next(rows, []))
    return bool(layout.header_end and len(layout.header) > 1 and re.fullmatch(r"[-=\u2013\u2014\s]+", first))


def _has_number(cells: list[str]) -> bool:
    return any(numerals.number(cell) is not None for cell in cells)


def _filled_width(cells: list[str]) -> int:
    return max(i + 1 for i, cell in enumerate(cells) if cell.strip())


def _sample(text: str, separator: str, quotes: bool) -> list[tuple[int, list[str]]]:
    rows = reader(text[: 1 << 20].replace("\0", " "), separator, quotes=quotes)
    filled = ((rows.line_num, cells) for cells in rows if "".join(cells).strip(_SEPARATORS + " "))
    sample = []
    try:
        for row in itertools.islice(filled, _SAMPLE_ROWS):
            sample.append(row)
    except csv.Error:  # a very long cell ends the sample; the real reader judges it
        pass
    return sample


def _fit(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """How many rows share a width above one, and that width. Nothing fits where most rows do not split."""
    widths = collections.Counter(len(cells) for _, cells in rows if len(cells) > 1)
    if not widths:
        return 0, 0
    width, count = widths.most_common(1)[0]
    unsplit_below = sum(len(cells) == 1 for _, cells in itertools.dropwhile(lambda row: len(row[1]) == 1, rows))
    return (count, width) if count > unsplit_below else (0, 0)
