"""Any Arrow column as flat lists of plain values. Every table format's nested values go through here."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_remap import compat
from tfx_remap.formats import columns

_NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Cells:
    """One column of a file, in the file's own type."""

    values: pa.Array
    """With no nulls."""
    splits: np.ndarray
    """Where each row's values start, and where the last row's end."""
    is_list: bool = False
    holed_rows: np.ndarray = field(default_factory=lambda: _NO_ROWS)
    """Rows whose list had a null. They are bad, since leaving it out has moved its neighbours."""
    is_untyped: bool = False
    """Whether the values are text that may stand for numbers, as in CSV."""
    has_quoted: bool = False
    """Whether the file says of some untyped values that they are text."""

    @classmethod
    def one_a_row(cls, values: pa.Array, is_untyped: bool = False) -> "Cells":
        return cls(values, np.arange(len(values) + 1), is_untyped=is_untyped)

    @classmethod
    def empty(cls, rows: int) -> "Cells":
        return cls(pa.array([], pa.large_string()), np.zeros(rows + 1, np.int64))

    def owners(self, positions: np.ndarray) -> np.ndarray:
        """The row of the value at each of `positions`."""
        return np.searchsorted(self.splits, positions, "right") - 1

    def without(self, missing: np.ndarray) -> "Cells":
        """`missing` has a flag for each value."""
        if not missing.any():
            return self
        holed = np.union1d(self.holed_rows, self.owners(np.flatnonzero(missing))) if self.is_list else self.holed_rows
        splits = columns.offsets_from(~missing)[self.splits]
        return replace(self, values=self.values.filter(pa.array(~missing)), splits=splits, holed_rows=holed)


def flatten(name: str, array: pa.Array) -> Iterator[tuple[str, Cells]]:
    """A struct's fields become `name.field`, and nested lists are laid flat. A field with no name stands for itself."""
    yield from _flatten(name, Cells.one_a_row(array), is_field_in_list=False)


def _flatten(name: str, cells: Cells, is_field_in_list: bool) -> Iterator[tuple[str, Cells]]:
    array, kind = cells.values, cells.values.type
    if isinstance(array, pa.ExtensionArray):
        yield from _flatten(name, replace(cells, values=array.storage), is_field_in_list)
    elif pa.types.is_struct(kind):
        for member, child in zip(kind, array.flatten(), strict=True):
            inner = f"{name}.{member.name}" if member.name else name
            yield from _flatten(inner, replace(cells, values=child), cells.is_list and bool(member.name))
    elif pa.types.is_map(kind):
        entries = array.view(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        yield from _flatten(name, replace(cells, values=entries), is_field_in_list)
    elif pa.types.is_nested(kind):
        cells = _without_nulls(cells)
        ends = columns.offsets_from(columns.to_numpy(pc.list_value_length(cells.values)))
        inner_cells = Cells(cells.values.flatten(), ends[cells.splits], True, cells.holed_rows)
        yield from _flatten(name, inner_cells, is_field_in_list)
    else:
        cells = _without_nulls(cells)
        if is_field_in_list:  # a field that none of a row's objects has is simply missing
            cells = replace(cells, holed_rows=cells.holed_rows[np.diff(cells.splits)[cells.holed_rows] > 0])
        yield name, replace(cells, values=_plain(cells.values), is_untyped=pa.types.is_decimal(kind))


def _without_nulls(cells: Cells) -> Cells:
    return cells.without(columns.to_numpy(cells.values.is_null())) if cells.values.null_count else cells


def _plain(array: pa.Array) -> pa.Array:
    """Integers, floats, text or bytes. Text and bytes may stay in a dictionary."""
    kind = array.type
    if pa.types.is_dictionary(kind) and not columns.is_bytes(kind.value_type):
        return _plain(array.dictionary_decode())
    if pa.types.is_boolean(kind) or pa.types.is_duration(kind):
        return array.cast(pa.int64())
    if pa.types.is_temporal(kind):
        return array.cast(pa.string())
    if pa.types.is_decimal(kind):
        return compat.decimals_as_text(array)
    if pa.types.is_float16(kind):
        return pa.array(array.to_numpy().astype(np.float32))
    if pa.types.is_fixed_size_binary(kind):
        return array.cast(pa.large_binary())
    return array
