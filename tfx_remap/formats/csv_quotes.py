"""Finds where a CSV file's quoted cells are, and so where its records end. Arrow does not tell."""

import numpy as np

from tfx_remap.formats import text_lines

_QUOTE, _SPACE = ord('"'), ord(" ")
_NONE = np.zeros(0, np.int64)


class TextAfterQuoteError(Exception):
    """A quoted cell goes on after its closing quote."""

    def __init__(self, opened_at: int) -> None:
        self.opened_at = opened_at


def quote_marks(data: bytes, separator: int) -> np.ndarray:
    """The places at which quoting starts and stops, by turns. `data` starts at a record and ends with a line."""
    if b'"' not in data:
        return _NONE
    codes = np.frombuffer(data, np.uint8)
    quotes = np.flatnonzero(codes == _QUOTE)
    is_edge = np.zeros(256, bool)
    is_edge[[separator, _QUOTE, *b"\r\n"]] = True
    # Before the first byte comes the last one, which ends a line.
    if is_edge[codes[quotes[0::2] - 1]].all() and is_edge[codes[quotes[1::2] + 1]].all():
        return quotes
    return np.array(_one_by_one(data, quotes.tolist(), separator), np.int64)


def _one_by_one(data: bytes, quotes: list[int], separator: int) -> list[int]:
    """For files with spaces before an opening quote, or with a quote in the middle of a cell, which is plain text."""
    marks, edges, index = [], (separator, *b"\r\n"), 0
    while index < len(quotes):
        opening = quotes[index]
        index += 1
        before = opening - 1
        while data[before] == _SPACE != separator:
            before -= 1
        if data[before] not in edges:
            continue
        marks.append(opening)
        while index < len(quotes) and data[quotes[index] + 1] == _QUOTE:
            marks += quotes[index : index + 2]
            index += 2
        if index < len(quotes):
            if data[quotes[index] + 1] not in edges:
                raise TextAfterQuoteError(opening)
            marks.append(quotes[index])
            index += 1
    return marks


def is_quoted(places: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return np.searchsorted(marks, places) % 2 == 1


def unquoted(data: bytes, code: int, marks: np.ndarray) -> np.ndarray:
    """The places of a byte outside quotes."""
    places = np.flatnonzero(np.frombuffer(data, np.uint8) == code)
    return places[~is_quoted(places, marks)] if len(marks) else places


def widths(data: bytes, ends: np.ndarray, separator: int, marks: np.ndarray) -> np.ndarray:
    """The number of cells in each record."""
    return np.diff(np.searchsorted(unquoted(data, separator, marks), ends), prepend=0) + 1


def without_leading_spaces(data: bytes, separator: int, marks: np.ndarray) -> bytes:
    """Spaces at the start of a cell belong to the separator."""
    codes, spaces = np.frombuffer(data, np.uint8), unquoted(data, _SPACE, marks)
    starts_run = np.diff(spaces, prepend=-2) > 1
    is_leading = np.isin(codes[spaces[starts_run] - 1], [separator, *b"\r\n"])
    return np.delete(codes, spaces[is_leading[np.cumsum(starts_run) - 1]]).tobytes() if is_leading.any() else data


def first_record_start(data: bytes, separator: int, width: int) -> int | None:
    """`data` starts at some line, perhaps within a quoted cell. The reading that leaves fewer oddities wins.

    None if `data` is too short to tell. A wrong answer cannot go unseen: the records before it end in an open quote.
    """
    best: list[tuple[int, int]] = []
    for opening in (b"", b'"'):
        text = opening + data
        try:
            marks = quote_marks(text, separator)
        except TextAfterQuoteError:
            continue
        ends = text_lines.line_ends(text)
        ends = ends[~is_quoted(ends - 1, marks)]
        is_odd = (widths(text, ends, separator, marks) != width) & (np.diff(ends, prepend=0) > 2)
        is_odd = is_odd[len(opening) :]
        if len(is_odd) and is_odd.mean() < 0.5:
            best.append((int(is_odd.sum()) + text.count(b'"') - len(marks), int(ends[0]) - 1 if opening else 0))
    return min(best)[1] if best else None
