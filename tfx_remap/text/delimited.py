"""Finds the separator and the header of a CSV or TSV file, as spreadsheets and people save them."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tfx_remap.errors import RemapError

NUMBER_WITH_COMMAS = "[-+]?\\d+([. '\u00a0\u202f]\\d{3})*,\\d+|-?\\d{1,3}(,\\d{3})+(\\.\\d+)?"
SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]"
MISSING_NUMBERS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "null", "NULL", "None", "-", "?"]
_SEPARATORS = ",\t;|"
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    header_end: int
    """The number of lines up to and including the header."""


def reader(text: str | Iterable[str], separator: str, strict: bool = False) -> Any:
    lines = io.StringIO(text, newline="") if isinstance(text, str) else text
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_layout(text: str) -> Layout:
    """Takes the separator that splits the most rows alike. Rows above the header are titles."""
    declared = re.match(r'"?sep=(.)"?\r?\n', text)
    samples = {separator: _sample(text, separator) for separator in (declared[1] if declared else _SEPARATORS)}
    separator = max(samples, key=lambda candidate: _fit(samples[candidate]))
    rows = samples[separator][bool(declared) :]
    if not rows:
        raise RemapError("it is empty. It needs a header and at least one row.")
    if not _fit(rows)[0]:
        return Layout(separator, [rows[0][1][0].strip()], rows[0][0])
    filled = [_filled_width(cells) for _, cells in rows]
    usual = collections.Counter(filled).most_common(1)[0][0]
    # A title is narrower than the header: it fills one cell, or has fewer cells than the rows below.
    widths = collections.Counter(len(cells) for _, cells in rows[1:] if len(cells) > 1)
    columns = widths.most_common(1)[0][0] if widths else 2
    for (line, cells), width in zip(rows, filled, strict=True):
        if width >= max(2, min(usual, columns)) or (width == max(filled) and len(cells) >= columns):
            return Layout(separator, [cell.strip() for cell in cells], line)
    raise RemapError("no row looks like a header. Start the file with a row of column names.")


def _filled_width(cells: list[str]) -> int:
    return max(i + 1 for i, cell in enumerate(cells) if cell.strip())


def _sample(text: str, separator: str) -> list[tuple[int, list[str]]]:
    rows = reader(text[: 1 << 20], separator)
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
