"""A file's cells to the three types of tf.Example, without losing a value silently."""

import functools
import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.errors import show
from tfx_remap.formats import columns
from tfx_remap.formats.flattening import Cells
from tfx_remap.text import numerals

EXACT_IN_FLOAT64 = 2**53
_MOST_EXACT_CHARACTERS = 16
_TYPE_NAMES = {schema_pb2.INT: "an integer", schema_pb2.FLOAT: "a number", schema_pb2.BYTES: "text"}
_HOLE = "a list has a null, or only some of its objects have this field. Fill it in, or `omit` the feature."
_MERGED = "float32 cannot tell this value from its neighbours. Read it as text, with `read: {types: {NAME: string}}`."
_ROUNDED = "float32 would round this whole number. Build the graph again, with `read: {types: {NAME: int64}}`."
_RESPELT = "as a number it would lose its spelling. Read it as text, with `read: {types: {NAME: string}}`."
_GROUPED = "its point may stand for decimals or thousands. Name the decimal mark, with `read: {decimal: ...}`."

Misfits = dict[int, tuple[str, str]]
"""For each bad row, the problem and the value."""


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return columns.to_numpy(pc.match_substring_regex(text, f"^(?:{pattern})$"))


class Column:
    """Cells, and the numbers that they stand for. They are parsed once, for both the survey and the graph."""

    def __init__(self, cells: Cells, decimal: str | None = None, doubts_points: bool = False) -> None:
        self.cells, self._decimal, self.doubts_points = cells, decimal, doubts_points

    @functools.cached_property
    def _parsed(self) -> tuple[Cells, np.ndarray]:
        cells = replace(self.cells, values=columns.decoded(self.cells.values))
        kind = cells.values.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            return cells, columns.to_numpy(cells.values)
        if not columns.is_text(kind):
            return cells, np.full(len(cells.values), np.nan)
        if not self._decimal and (numbers := _if_all_are_numbers(cells.values)) is not None:
            return cells, numbers
        text = pc.utf8_trim_whitespace(cells.values)
        is_missing = columns.to_numpy(pc.is_in(text, pa.array(numerals.MISSING, text.type)))
        cells = replace(cells, values=text).without(is_missing)
        if self._decimal:
            cells = replace(cells, values=_with_plain_marks(cells.values, self._decimal))
        if (numbers := _if_all_are_numbers(cells.values)) is None:
            is_number, numbers = matches(cells.values, numerals.NUMBER), np.full(len(cells.values), np.nan)
            unsigned = pc.utf8_ltrim(cells.values.filter(pa.array(is_number)), "+")  # pyarrow 10 reads no plus sign
            numbers[is_number] = columns.to_numpy(unsigned.cast(pa.float64()))
        return cells, numbers

    @property
    def filled(self) -> Cells:
        """Without the spaces around numbers, and without the ways of writing that there is none."""
        return self._parsed[0]

    @property
    def numbers(self) -> np.ndarray:
        """For each value of `filled`, its number or NaN."""
        return self._parsed[1]

    @functools.cached_property
    def may_be_thousands(self) -> np.ndarray:
        """For each value of `filled`, whether its point could as well group thousands."""
        if self.doubts_points and self.numbers.dtype.kind == "f":
            return matches(self.filled.values, numerals.POINT_OR_THOUSANDS)
        return np.zeros(len(self.numbers), bool)

    def converted(
        self, kind: int, tells_apart: bool = False, keeps_spelling: bool = False, keeps_whole: bool = False
    ) -> tuple[pa.Array, Misfits]:
        """A list column in the schema's type. Text that came in a dictionary stays in one.

        With `tells_apart`, a float that float32 could merge with another is bad. With `keeps_spelling`, so is a
        number that would be written back another way, and with `keeps_whole`, a whole number that would be rounded.
        """
        problems: dict[str, np.ndarray] = {}
        unfit = f"the schema says {_TYPE_NAMES[kind]}. Correct the row or the schema."
        if kind == schema_pb2.BYTES:
            cells = self._without_nan(self.cells)
            values = _as_bytes(cells.values)
        elif kind == schema_pb2.INT:
            cells = self._without_nan(self.filled)
            if self.doubts_points:
                problems[_GROUPED] = self.may_be_thousands
            values, problems[unfit] = _as_int64(cells.values, self._numbers_of(cells))
        else:
            cells = self.filled
            values, problems[unfit] = _as_float32(cells.values, self.numbers)
            if tells_apart:
                problems[_MERGED] = _loses_digits(self.numbers, values)
            if keeps_whole:
                problems[_ROUNDED] = is_rounded_whole(self.numbers)
        if keeps_spelling and kind != schema_pb2.BYTES and columns.is_text(cells.values.type):
            problems[_RESPELT] = columns.to_numpy(pc.not_equal(values.cast(pa.string()), cells.values))
        misfits = dict.fromkeys(cells.holed_rows.tolist(), (_HOLE, "null"))
        for problem, is_bad in problems.items():
            if (bad := np.flatnonzero(is_bad)).size:
                for row, value in zip(cells.owners(bad).tolist(), cells.values.take(bad).to_pylist(), strict=True):
                    misfits.setdefault(row, (problem, show(value)))
        return pa.LargeListArray.from_arrays(cells.splits, values), misfits

    def unrounded(self) -> pa.Array:
        """A list column of float64. A float32 in the file stands for its shortest decimal."""
        numbers = _shortest(self.numbers) if self.numbers.dtype == np.float32 else self.numbers.astype(np.float64)
        return pa.LargeListArray.from_arrays(self.filled.splits, pa.array(numbers))

    def _numbers_of(self, cells: Cells) -> np.ndarray:
        return self.numbers if cells is self.filled else columns.to_numpy(cells.values)

    @staticmethod
    def _without_nan(cells: Cells) -> Cells:
        """pandas marks a gap among integers so."""
        is_float = pa.types.is_floating(cells.values.type)
        return cells.without(np.isnan(columns.to_numpy(cells.values))) if is_float else cells


def _if_all_are_numbers(text: pa.Array) -> np.ndarray | None:
    """Arrow's parser is far faster than a pattern. Beyond our grammar it takes only hexadecimal integers and NaN."""
    is_digits = columns.text_bytes(text)[1].max(initial=0) <= ord("9")
    for kind in (pa.int64(), pa.float64())[not is_digits :]:
        try:
            text[:64].cast(kind)  # a cast that fails is slow, since it describes each value that it refuses
            numbers = columns.to_numpy(text.cast(kind))
        except pa.ArrowInvalid:
            continue
        return None if np.isnan(numbers).any() else numbers
    return None


def _with_plain_marks(text: pa.Array, decimal: str) -> pa.Array:
    """Numbers as the grammar has them: no thousands marks, and a point."""
    thousands = f"[{'.' if decimal == ',' else ','} '\u00a0\u202f]"
    grouped = matches(text, rf"[-+]?[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{3}})+(?:{re.escape(decimal)}[0-9]*)?")
    if grouped.any():
        text = pc.if_else(pa.array(grouped), pc.replace_substring_regex(text, thousands, ""), text)
    if decimal == ",":  # any other point makes the cell a word
        text = pc.replace_substring(pc.replace_substring(text, ".", "\u2024"), ",", ".")
    return text


def _as_bytes(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        entries = values.dictionary.cast(pa.large_binary())
        return pa.DictionaryArray.from_arrays(values.indices.cast(pa.int32()), entries, safe=False)
    if pa.types.is_floating(values.type):  # a whole number is spelt as a shard of integers would spell it
        integers, is_other = _as_int64(values, columns.to_numpy(values))
        values = pc.if_else(pa.array(is_other), values.cast(pa.string()), integers.cast(pa.string()))
    elif pa.types.is_integer(values.type):
        values = values.cast(pa.string())
    return values.cast(pa.large_binary())


def _as_int64(values: pa.Array, numbers: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    if numbers.dtype.kind in "iu":
        integers = numbers.astype(np.int64, copy=False)
        return pa.array(integers), (integers < 0) & (numbers.dtype.kind == "u")
    is_bad = ~((numbers == np.floor(numbers)) & (numbers >= -(2.0**63)) & (numbers < 2.0**63))
    integers = np.where(is_bad, 0, numbers).astype(np.int64)
    if columns.is_text(values.type):
        is_long = np.diff(columns.text_bytes(values)[0]) > _MOST_EXACT_CHARACTERS
        unsure = np.flatnonzero((is_long & (numbers == np.floor(numbers))) | (abs(numbers) >= EXACT_IN_FLOAT64))
        exact = list(map(numerals.whole, values.take(unsure).to_pylist()))
        integers[unsure], is_bad[unsure] = [n or 0 for n in exact], [n is None for n in exact]
    return pa.array(integers), is_bad


def _as_float32(values: pa.Array, numbers: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    with np.errstate(over="ignore"):
        rounded = numbers.astype(np.float32, copy=False)
    is_bad = ~np.isfinite(rounded)
    if is_bad.any() and pa.types.is_floating(values.type):
        is_bad &= np.isfinite(numbers)
    elif is_bad.any() and columns.is_text(values.type):
        is_bad &= ~matches(values, "[-+]?(?i:inf|infinity)")
    return pa.array(rounded), is_bad


def is_rounded_whole(numbers: np.ndarray) -> np.ndarray:
    """Which are whole numbers that float32 would round, or that float64 may have rounded already."""
    if numbers.dtype == np.float32:
        return np.zeros(len(numbers), bool)
    exact = numbers.astype(np.float64)
    with np.errstate(over="ignore"):
        is_inexact = (exact.astype(np.float32) != exact) | (abs(exact) >= EXACT_IN_FLOAT64)
    return is_inexact & np.isfinite(exact) & (exact == np.floor(exact))


def _loses_digits(numbers: np.ndarray, rounded: pa.Array) -> np.ndarray:
    """0.1 is safe, since it is the shortest decimal of its float32 and so no other number's."""
    floats = columns.to_numpy(rounded)
    differs = (floats != numbers) & np.isfinite(floats)
    differs[differs] = (_shortest(floats[differs]) != numbers[differs]) | (abs(numbers[differs]) >= 2**24)
    return differs


def _shortest(floats: np.ndarray) -> np.ndarray:
    fractions = columns.to_numpy(pa.array(floats).cast(pa.string()).cast(pa.float64()))
    return np.where(floats == np.floor(floats), floats, fractions)
