"""The facts about the input from which a schema is inferred. Those of chunks add up to those of the whole."""

import collections
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_remap import limits
from tfx_remap.errors import RemapError, shorten, show
from tfx_remap.formats import columns
from tfx_remap.formats.conversion import Column, is_rounded_whole, matches
from tfx_remap.formats.flattening import Cells
from tfx_remap.text import numerals

_MOST_HEADERS = 1000
_SPOILT_KINDS = {"odd": numerals.ODDLY_WRITTEN, "marks": numerals.WITH_MARKS, "error": numerals.SPREADSHEET_ERROR}
NUMBER_KINDS = frozenset({"int", "scientific", "whole", "float"})
"""Written as an integer, whole as in 1e+05, whole but written or stored as a float, and any other number."""


@dataclass
class Facts:
    """About one column."""

    kinds: collections.Counter[str] = field(default_factory=collections.Counter)
    """Its values by kind: NUMBER_KINDS, "exponent" (12E3), "code" (007), _SPOILT_KINDS, "nan" and "text"."""
    lengths: set[int] = field(default_factory=set)
    """The least and the greatest number of values in a row."""
    rows: int = 0
    has_gaps_as_number: bool = False
    outgrows_float32: bool = False
    """Whether float32 would round one of its whole numbers."""
    has_quoted: bool = False
    a_word: str = ""
    """A value that is no number."""
    a_doubtful_number: str = ""
    """One whose point may group thousands."""
    shows_decimal_point: bool = False
    """Whether, where that is in doubt, some number has a point that cannot."""

    def add(self, other: "Facts") -> None:
        self.kinds += other.kinds
        lengths = self.lengths | other.lengths
        self.lengths = {min(lengths), max(lengths)} if lengths else set()
        self.rows += other.rows
        self.a_word = min(filter(None, (self.a_word, other.a_word)), default="")
        self.a_doubtful_number = max(self.a_doubtful_number, other.a_doubtful_number)
        self.shows_decimal_point |= other.shows_decimal_point
        self.has_gaps_as_number |= other.has_gaps_as_number
        self.outgrows_float32 |= other.outgrows_float32
        self.has_quoted |= other.has_quoted


@dataclass
class Survey:
    rows: int = 0
    columns: dict[str, Facts] = field(default_factory=dict)
    headers: dict[frozenset[str], str] = field(default_factory=dict)
    """Each set of columns that a file declares, and the first such file."""
    names_by_split: dict[str, set[str]] = field(default_factory=dict)
    """The columns that have a value there."""
    distinct_in_case: set[str] = field(default_factory=set)
    """Names, in lower case, of which two spellings were met side by side."""
    has_tables: bool = False

    @classmethod
    def of(cls, rows: int, facts: Iterable[tuple[str, Facts]], split: str) -> "Survey":
        survey = cls(rows)
        for name, found in facts:
            survey._add_column(name, found)
        if rows:
            survey.names_by_split[split] = {name for name, found in survey.columns.items() if any(found.lengths)}
        spellings = collections.Counter(map(str.lower, survey.columns))
        survey.distinct_in_case = {name for name, count in spellings.items() if count > 1}
        return survey

    def add(self, other: "Survey") -> None:
        self.rows += other.rows
        for name, facts in other.columns.items():
            self._add_column(name, facts)
        for header, path in other.headers.items():
            if header in self.headers or len(self.headers) < _MOST_HEADERS:
                self.headers[header] = min(path, self.headers.get(header, path))
        for split, names in other.names_by_split.items():
            self.names_by_split.setdefault(split, set()).update(names)
        self.distinct_in_case |= other.distinct_in_case
        self.has_tables |= other.has_tables

    def _add_column(self, name: str, facts: Facts) -> None:
        self.columns.setdefault(name, Facts()).add(facts)
        if len(self.columns) > limits.FEATURES:
            raise too_many_columns()


def too_many_columns() -> RemapError:
    return RemapError(
        f"The input has more than {limits.FEATURES:,} columns, which is the limit. If the keys of an object are data, "
        "write them as a list, or `omit` that object."
    )


def refuse_doubtful_points(numeric: Mapping[str, Facts]) -> None:
    """One number such as 0.5, in any column, shows that points stand for decimals."""
    if any(facts.shows_decimal_point for facts in numeric.values()):
        return
    for name, facts in sorted(numeric.items()):
        if number := facts.a_doubtful_number:
            raise RemapError(
                f"The column {show(name)} holds numbers such as {show(number)}, whose point may stand for decimals or "
                'thousands. Build the graph with `read: {decimal: "."}` or `read: {decimal: ","}`. '
                "If it stands for decimals, you can instead separate the file's cells with commas."
            )


def merge(surveys: Iterable[Survey]) -> Survey:
    merged = Survey()
    for survey in surveys:
        merged.add(survey)
    return merged


def facts_of_lists(column: pa.Array) -> Facts:
    """Of a list column in one of tf.Example's types."""
    values = column.flatten()
    facts = _shape_of(Cells(values, column.offsets.to_numpy()))
    kind = "int" if pa.types.is_integer(values.type) else "float" if pa.types.is_floating(values.type) else "text"
    facts.kinds[kind] = len(values)
    return facts


def facts_of(column: Column, is_known_text: bool) -> Facts:
    """`is_known_text` spares the look at each value."""
    cells = column.cells
    facts, kind = _shape_of(cells), cells.values.type
    if not len(cells.values):
        return facts
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        _count_stored_numbers(facts, column.numbers)
    elif cells.is_untyped and not is_known_text:
        facts.has_gaps_as_number, facts.has_quoted = len(column.numbers) < len(cells.values), cells.has_quoted
        _count_written_numbers(facts, column.filled.values, column.numbers)
        facts.add(facts_of_points(column))
    else:
        facts.kinds["text"] = len(cells.values)
    return facts


def facts_of_points(column: Column) -> Facts:
    """Only what `refuse_doubtful_points` needs."""
    if not column.doubts_points or column.numbers.dtype.kind != "f":
        return Facts()
    text, is_doubtful = column.filled.values, column.may_be_thousands
    has_point = columns.to_numpy(pc.match_substring(text, ".")) & ~np.isnan(column.numbers)
    return Facts(
        shows_decimal_point=bool((has_point & ~is_doubtful).any()),
        a_doubtful_number=text[int(is_doubtful.argmax())].as_py() if is_doubtful.any() else "",
    )


def _shape_of(cells: Cells) -> Facts:
    sizes = np.diff(cells.splits)
    return Facts(lengths={int(sizes.min()), int(sizes.max())} if len(sizes) else set(), rows=len(sizes))


def _count_stored_numbers(facts: Facts, numbers: np.ndarray) -> None:
    if numbers.dtype.kind == "f":
        is_nan = np.isnan(numbers)
        facts.kinds["nan"] = int(is_nan.sum())
        is_whole = _is_whole(numbers)
        facts.kinds.update(whole=int(is_whole.sum()), float=int((~is_whole & ~is_nan).sum()))
        facts.outgrows_float32 = _outgrows_float32(numbers[is_whole])
    elif int(numbers.max()) >= 2**63:
        facts.kinds["code"], facts.a_word = len(numbers), str(numbers.max())
    else:
        facts.kinds["int"], facts.outgrows_float32 = len(numbers), _outgrows_float32(numbers)


def _count_written_numbers(facts: Facts, text: pa.Array, numbers: np.ndarray) -> None:
    if not len(text):
        return
    is_number = ~np.isnan(numbers)
    if not is_number.all():
        words = text.filter(pa.array(~is_number))
        for kind, pattern in _SPOILT_KINDS.items():
            found = matches(words, pattern)
            facts.kinds[kind] = int(found.sum())
            facts.a_word = words[int(found.argmax())].as_py() if found.any() else facts.a_word
            words = words.filter(pa.array(~found))
        facts.kinds["text"] = len(words)
        facts.a_word = shorten(words[0].as_py() if len(words) else facts.a_word)
    is_code = _are_codes(text, numbers) & is_number
    if is_code.any():
        facts.kinds["code"], facts.a_word = int(is_code.sum()), facts.a_word or shorten(text[is_code.argmax()].as_py())
    is_number &= ~is_code
    if numbers.dtype.kind == "i":
        is_whole = is_number
        facts.kinds["int"] = int(is_number.sum())
    else:
        is_whole = is_number & (_is_whole(numbers) | (numbers == 2.0**63))
        wholes = text.filter(pa.array(is_whole))
        plain = int(pc.sum(pc.ascii_is_decimal(pc.ascii_ltrim(wholes, "+-"))).as_py() or 0)
        kinds = {"int": plain}
        if columns.text_bytes(wholes)[1].max(initial=0) > ord("9"):
            for kind, pattern in (("exponent", "[0-9]+E[0-9]+"), ("scientific", numerals.SCIENTIFIC)):
                kinds[kind] = int(matches(wholes, pattern).sum())
        facts.kinds.update(kinds, whole=len(wholes) - sum(kinds.values()))
        facts.kinds["float"] = int((is_number & ~is_whole).sum())
    facts.outgrows_float32 = _outgrows_float32(numbers[is_whole])


def _are_codes(text: pa.Array, numbers: np.ndarray) -> np.ndarray:
    """Only the few cells that start or end as a code might are held against the patterns."""
    offsets, data = columns.text_bytes(text)
    first, second, third = (data.take(offsets[:-1] + place, mode="clip") for place in range(3))
    is_negative, sizes = first == ord("-"), np.diff(offsets)
    leading, following = np.where(is_negative, second, first), np.where(is_negative, third, second)
    is_code = (first == ord("+")) | ((leading == ord("0")) & (following != ord(".")) & (sizes > 1))
    if is_code.any():
        is_code[is_code] = matches(text.filter(pa.array(is_code)), numerals.CODE)
    if numbers.dtype.kind == "f" and (is_huge := abs(numbers) >= 2.0**63).any():
        is_huge[is_huge] = matches(text.filter(pa.array(is_huge)), r"[-+]?[0-9]+(?:\.0*)?")
        is_code[is_huge] |= np.array(
            [numerals.whole(c) is None for c in text.filter(pa.array(is_huge)).to_pylist()], bool
        )
    return is_code


def _is_whole(numbers: np.ndarray) -> np.ndarray:
    return (numbers == np.floor(numbers)) & (numbers >= -(2.0**63)) & (numbers < 2.0**63)


def _outgrows_float32(wholes: np.ndarray) -> bool:
    if wholes.dtype == np.float32 or not len(wholes) or max(-int(wholes.min()), int(wholes.max())) <= 2**24:
        return False
    return bool(is_rounded_whole(wholes).any())
