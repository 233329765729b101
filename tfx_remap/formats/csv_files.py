"""CSV and other delimited text."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfx_remap import limits
from tfx_remap.errors import RemapError, listing, located
from tfx_remap.formats import columns, csv_quotes, raw_records, text_lines
from tfx_remap.formats.base import Block, Fault, Piece, Request, Source, open_input
from tfx_remap.formats.conversion import matches
from tfx_remap.formats.flattening import Cells
from tfx_remap.formats.tables import Part, Table
from tfx_remap.spec.reading import Reading
from tfx_remap.text import delimited

_STAND_IN = "\x1f"
"""For a separator of several bytes, since Arrow takes one."""
_MOST_EMPTY_COLUMNS = 16_384  # a spreadsheet's width
_NO_QUOTES = "If quotes are plain text in this file, set `read: {quotes: false}`."
_TOTALS = ("total", "totals", "grand total")


@dataclass(frozen=True)
class _Dialect:
    separator: str
    """One byte."""
    quotes: bool
    stands_for: str | None
    unit_columns: tuple[str, ...]
    """The columns of numbers that have a word in the first row."""

    def marks(self, data: bytes) -> np.ndarray:
        return csv_quotes.quote_marks(data if self.quotes else b"", ord(self.separator))


class Csv(Table):
    """A block's records are their text."""

    counts = "line"

    def cut(self, path: str, reading: Reading, size: int, count: int) -> list[Piece]:
        return [Piece(path)] if _long_separator(reading) else text_lines.byte_ranges(path, reading, size, count)

    def read_piece(self, piece: Piece, reading: Reading, request: Request | None) -> Iterator[Block]:
        with open_input(piece.path) as stream:
            yield from _Reader(stream, piece, reading).blocks()

    def parts(self, blocks: Sequence[Block], source: Source, request: Request) -> Iterator[Part]:
        header, dialect = blocks[0].header, blocks[0].dialect
        said = {name.lower() for name in (*request.usage.as_text, *source.reading.types)}
        units = [name for name in dialect.unit_columns if name.lower() not in said and not request.usage.ignores(name)]
        if request.surveys and units:
            raise RemapError(
                f"{blocks[0].path}: the row below the header looks like units or a second header, since it has words "
                f"above the numbers of {listing(units)}. Remove one of the two rows. If the column is text, say so "
                "with `read: {types: {NAME: string}}`."
            )
        wanted = [place for place, name in enumerate(header) if name and request.wants(name)]
        records = text_lines.records_of(blocks)
        texts, unreadable = _split(records, header, dialect, wanted)
        cells = []
        for place, text in zip(wanted, texts, strict=True):
            if dialect.stands_for:
                text = pc.replace_substring(text, _STAND_IN, dialect.stands_for)
            cells.append((header[place], Cells.one_a_row(text, True).without(columns.value_sizes(text) == 0)))
        decimal = source.reading.decimal
        yield Part(len(records), cells, unreadable, decimal, doubts_points=dialect.separator == ";" and not decimal)

    def unreadable_original(self, block: Block, position: int) -> bytes:
        csv.field_size_limit(limits.LINE_BYTES)
        dialect, record = block.dialect, block.records[position].as_py().replace("\0", "\ufffd")
        cells = next(delimited.reader(record, dialect.separator, quotes=dialect.quotes))
        if dialect.stands_for:
            cells = [cell.replace(_STAND_IN, dialect.stands_for) for cell in cells]
        named = enumerate(itertools.zip_longest(block.header, cells), 1)
        return raw_records.as_example({name or f"column {number}": cell for number, (name, cell) in named if cell})


def _long_separator(reading: Reading) -> str | None:
    return reading.separator if reading.separator and len(reading.separator.encode()) > 1 else None


class _Reader:
    """Cuts one piece of a file into records, and leaves out those that hold no data."""

    def __init__(self, stream: Any, piece: Piece, reading: Reading) -> None:
        self._stream, self._piece, self._reading, self._path = stream, piece, reading, piece.path
        self._texts = self._read(None)
        self._head = next(self._texts, b"")
        self._line, self._byte = 1, 0
        stands_for, head = _long_separator(reading), self._head.decode().lstrip("\ufeff")
        self._head = head.encode()
        csv.field_size_limit(limits.LINE_BYTES)
        with located(self._path):
            separator = _STAND_IN if stands_for else reading.separator
            layout = delimited.find_layout(head, separator, reading.quotes is not False, reading.columns)
            self._header = _header_of(layout)
        if delimited.starts_with_dashes(head, layout, reading.quotes is not False):
            raise RemapError(
                f"{self._path}: the row below the header has only dashes, so it looks like units or a rule. "
                "Remove it, or move it down if it is data."
            )
        units = delimited.unit_columns(head, layout, reading.quotes is not False)
        self._dialect = _Dialect(layout.separator, reading.quotes is not False, stands_for, units)
        self._header_lines = layout.header_end
        self._repeated_headers = _spellings(layout, re.split("\r\n?|\n", head, maxsplit=layout.header_end))

    def blocks(self) -> Iterator[Block]:
        last = None
        for data, ends, numbers in self._records(self._own_text()):
            records = text_lines.as_array(data, ends)
            if (is_data := ~(self._are_blank(records) | self._are_headers(records))).any():
                if not is_data.all():
                    records, numbers = records.filter(pa.array(is_data)), numbers[is_data]
                counts = text_lines.BY_BYTE if self._piece.start else ""
                yield (last := Block(self._path, numbers, records, int(ends[-1]), self._header, self._dialect, counts))
        if last and self._piece.end is None and len(self._header) > 1:
            first_cell = last.records[-1].as_py().partition(self._dialect.separator)[0]
            if first_cell.strip(' :"').lower() in _TOTALS:
                raise RemapError(
                    f"{self._path}, {last.counts or 'line'} {last.numbers[-1]} looks like a row of totals. "
                    "Remove it, or move it up if it is data."
                )

    def _read(self, size: int | None) -> Iterator[bytes]:
        separator = _long_separator(self._reading)
        for data in text_lines.whole_lines(self._stream, self._path, self._reading.encoding, size):
            if separator and _STAND_IN.encode() in data:
                raise RemapError(f"{self._path} holds the character U+001F. Remove it, or use a separator of one byte.")
            yield text_lines.ended(data.replace(separator.encode(), _STAND_IN.encode()) if separator else data)

    def _own_text(self) -> Iterator[bytes]:
        """The piece's lines, below the header."""
        piece, texts, head = self._piece, self._texts, self._head
        if piece.start or piece.end is not None:
            self._byte = self._record_start(piece.start) if piece.start else 0
            size = None if piece.end is None else max(self._record_start(piece.end) - self._byte, 0)
            self._stream.seek(self._byte)
            texts = self._read(size)
            if piece.start:
                return texts
            head = next(texts, b"").decode().lstrip("\ufeff").encode()
        if self._header_lines:
            head = head[text_lines.line_ends(head)[self._header_lines - 1] :]
            self._line += self._header_lines
        return itertools.chain([head] if head else [], texts)

    def _record_start(self, offset: int) -> int:
        """The same for the piece that ends near `offset` as for the one that starts there."""
        start, size = text_lines.next_line_start(self._stream, self._path, offset), text_lines.HEAD_BYTES // 2
        data = b""
        while self._dialect.quotes and len(data) < limits.LINE_BYTES and (more := self._stream.read(size)):
            data, size = data + more, 4 * size
            lines = data[: data.rfind(b"\n") + 1]
            found = csv_quotes.first_record_start(lines, ord(self._dialect.separator), len(self._header))
            if found is not None:
                return start + found
        return start

    def _records(self, texts: Iterable[bytes]) -> Iterator[tuple[bytes, np.ndarray, np.ndarray]]:
        """Some text, where each of its records ends, and their numbers."""
        rest = b""
        for text in texts:
            data = rest + text
            ends = text_lines.line_ends(data)
            try:
                marks = self._dialect.marks(data)
            except csv_quotes.TextAfterQuoteError as error:
                raise self._refusal(
                    data, error.opened_at, "text follows a closing quote. Close its quote, and double any quote inside."
                ) from None
            last_lines = np.arange(len(ends))
            if len(marks):
                self._refuse_swallowed_rows(data, ends, marks)
                last_lines = np.flatnonzero(~csv_quotes.is_quoted(ends - 1, marks))
            if len(ends := ends[last_lines]):
                first, after = (self._byte, ends) if self._piece.start else (self._line, last_lines + 1)
                yield data, ends, first + np.concatenate([[0], after[:-1]])
                self._line, self._byte = self._line + int(last_lines[-1]) + 1, self._byte + int(ends[-1])
            rest = data[ends[-1] :] if len(ends) else data
            if len(rest) > limits.LINE_BYTES:
                raise self._refusal(rest, 0, f"a quote is still open after {limits.LINE_BYTES:,} bytes. Close it.")
        if rest:
            raise self._refusal(rest, 0, "a quote is never closed. Close it, and double any quote inside.")

    def _refuse_swallowed_rows(self, data: bytes, line_ends: np.ndarray, marks: np.ndarray) -> None:
        """Files with tabs or bars are often written with no quoting, so that two stray quotes enclose whole rows."""
        separator = self._dialect.separator
        if self._reading.quotes or separator in ",;":
            return
        breaks = np.searchsorted(marks, line_ends - 1)
        if (breaks := breaks[breaks % 2 == 1]).size:
            separators = np.searchsorted(marks, np.flatnonzero(np.frombuffer(data, np.uint8) == ord(separator)))
            if (both := np.intersect1d(breaks, separators)).size:
                problem = "a quote opens a cell that would take in the next lines. If so, set `read: {quotes: true}`."
                raise self._refusal(data, int(marks[both[0] - 1]), problem)

    def _refusal(self, data: bytes, place: int, problem: str) -> RemapError:
        line = self._line + int(np.searchsorted(text_lines.line_ends(data), place, "right"))
        where = f"byte {self._byte + place}" if self._piece.start else f"line {line}"
        return RemapError(f"{self._path}, {where}: {problem} {_NO_QUOTES}")

    def _are_blank(self, records: pa.Array) -> np.ndarray:
        """In a file of one column, `""` is how a missing value is written, so it is a row."""
        offsets, codes = columns.text_bytes(records)
        separator = ord(self._dialect.separator)
        may_start_blank = np.zeros(256, bool)
        may_start_blank[[separator, *b' \t\r\n"']] = True
        is_blank = may_start_blank[codes[offsets[:-1]]]
        is_blank &= may_start_blank[codes[np.minimum(offsets[:-1] + 1, offsets[1:] - 1)]]
        if is_blank.any():
            cell = r'\s*(?:"\s*"\s*)?' if self._dialect.quotes and len(self._header) > 1 else r"\s*"
            is_blank[is_blank] = matches(records.filter(pa.array(is_blank)), rf"{cell}(?:\x{separator:02x}{cell})*")
        return is_blank

    def _are_headers(self, records: pa.Array) -> np.ndarray:
        """Files that were joined repeat their header, perhaps after a byte order mark."""
        is_header = np.isin(columns.value_sizes(records), columns.value_sizes(self._repeated_headers))
        if is_header.any():
            is_header[is_header] = columns.to_numpy(
                pc.is_in(records.filter(pa.array(is_header)), self._repeated_headers)
            )
        return is_header


def _header_of(layout: delimited.Layout) -> tuple[str, ...]:
    """Names are not quoted in a refusal, since in a file with no header they are somebody's data."""
    names, remedy = list(layout.header), "If it has no header, name the columns with `read: {columns: [...]}`."
    if not any(names):
        raise RemapError(f"its header is empty. {remedy}")
    places: dict[str, int] = {}
    for place in range(_named(names)):
        names[place] = names[place] or f"column {place + 1}"
        if (first := places.setdefault(names[place], place)) != place:
            raise RemapError(
                f"columns {first + 1} and {place + 1} of the header on line {layout.header_end} have the same name. "
                f"Rename one. {remedy}"
            )
    return tuple(names)


def _named(header: Sequence[str]) -> int:
    """The number of columns, without the unnamed ones at the end."""
    return max(place + 1 for place, name in enumerate(header) if name)


def _spellings(layout: delimited.Layout, first_lines: list[str]) -> pa.Array:
    quoted = ['"' + name.replace('"', '""') + '"' for name in layout.header]
    lines = {separator.join(names) for names in (layout.header, quoted) for separator in (layout.separator, ", ")}
    lines.update(first_lines[layout.header_end - 1 : layout.header_end] if layout.header_end else [])
    ways = itertools.product(("", "\ufeff"), lines, ("\n", "\r\n", "\r"))
    return pa.array(list(map("".join, ways)), pa.large_string())


def _split(
    records: pa.Array, header: Sequence[str], dialect: _Dialect, wanted: list[int]
) -> tuple[list[pa.Array], dict[int, Fault]]:
    """The text of the `wanted` columns. A row with too few or too many cells is unreadable, and its cells are empty."""
    named, separator = _named(header), ord(dialect.separator)
    data = columns.text_bytes(records)[1].tobytes()
    if separator != ord(" ") and b" " in data:
        data = csv_quotes.without_leading_spaces(data, separator, dialect.marks(data))
    if named == len(header):
        try:
            return _cells(data, dialect, named, wanted, len(records)), {}
        except pa.ArrowInvalid:
            pass
    marks, ends = dialect.marks(data), text_lines.line_ends(data)
    ends = ends[~csv_quotes.is_quoted(ends - 1, marks)]
    widths, records = csv_quotes.widths(data, ends, separator, marks), text_lines.as_array(data, ends)
    is_good = (widths >= named) & (widths <= named + _MOST_EMPTY_COLUMNS)
    parts, order = [[pa.array([""], pa.large_string())] * len(wanted)], np.zeros(len(records), np.int64)
    for width in np.unique(widths[is_good]).tolist():
        rows = np.flatnonzero(widths == width)
        text = columns.text_bytes(records.take(rows))[1].tobytes()
        cells = _cells(text, dialect, width, [*wanted, *range(named, width)], len(rows))
        for extra in cells[len(wanted) :]:
            is_good[rows] &= columns.value_sizes(pc.utf8_trim_whitespace(extra)) == 0
        order[rows] = order.max() + 1 + np.arange(len(rows))
        parts.append(cells[: len(wanted)])
    problem = f"the header has {named} columns. Fill the line up, or quote text that holds the separator."
    faults = {row: Fault(None, "reading", problem, f"{widths[row]} cells") for row in np.flatnonzero(~is_good).tolist()}
    return [pa.concat_arrays(list(texts)).take(order * is_good) for texts in zip(*parts, strict=True)], faults


def _cells(data: bytes, dialect: _Dialect, width: int, wanted: list[int], rows: int) -> list[pa.Array]:
    """Raises ArrowInvalid unless every record has `width` cells."""
    names = [str(place) for place in wanted] or ["0"]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(b"\n" + data if data.startswith(text_lines.BOM) else data),  # Arrow would drop the mark
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 2, column_names=list(map(str, range(width)))),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator, quote_char='"' if dialect.quotes else False, newlines_in_values=b'"' in data
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.large_string()), include_columns=names
        ),
    )
    if len(table) != rows:
        raise RemapError(f"{rows} lines of CSV were parsed as {len(table)} rows. This is a fault in tfx_remap.")
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return arrays[: len(wanted)]
