"""Columns of a table to the three types of tf.Example, without losing a value silently."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.formats import columns
from tfx_remap.text.delimited import MISSING_NUMBERS

_INTEGER = r"^[-+]?\d+(\.0*)?$"
_REAL = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


def as_lists(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Any Arrow column as list columns. A struct's fields become `name.field`, and nested lists are laid flat."""
    splits = np.arange(len(array) + 1)
    yield from _flattened(name, array, splits, in_list=False)


def _flattened(name: str, array: pa.Array, splits: np.ndarray, in_list: bool) -> Iterator[tuple[str, pa.Array]]:
    kind = array.type
    if pa.types.is_dictionary(kind):
        yield from _flattened(name, array.dictionary_decode(), splits, in_list)
    elif pa.types.is_struct(kind):
        for field, child in zip(kind, array.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", child, splits, in_list)
    elif pa.types.is_map(kind):
        entries = pa.list_(pa.struct([kind.key_field, kind.item_field]))
        yield from _flattened(name, array.view(entries), splits, in_list)
    elif pa.types.is_nested(kind):
        ends = np.concatenate([[0], np.cumsum(columns.to_numpy(pc.list_value_length(array).fill_null(0)))])
        yield from _flattened(name, array.flatten(), ends[splits], in_list=True)
    else:
        if pa.types.is_temporal(kind):
            array = array.cast(pa.int64() if pa.types.is_duration(kind) else pa.string())
        elif pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
            array = array.cast(pa.int64() if pa.types.is_boolean(kind) else pa.float64())
        column = pa.LargeListArray.from_arrays(splits.astype(np.int64), array)
        # A null in a list stays, as a bad value: leaving it out would shift its neighbours.
        yield name, column if in_list else without(column, columns.to_numpy(array.is_null()))


def without(column: pa.Array, unwanted: np.ndarray) -> pa.Array:
    if not unwanted.any():
        return column
    sizes = np.bincount(columns.owners(column)[~unwanted], minlength=len(column))
    return columns.from_lengths(column.flatten().filter(pa.array(~unwanted)), sizes)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return columns.to_numpy(pc.match_substring_regex(text, pattern).fill_null(False))


def number_cells(column: pa.Array) -> pa.Array:
    """A text column without the spaces around numbers, or the ways of writing that there is none."""
    text = pc.utf8_trim_whitespace(column.flatten())
    missing = columns.to_numpy(pc.is_in(text, pa.array(MISSING_NUMBERS, text.type)))
    return without(columns.from_lengths(text, columns.lengths(column)), missing)


def convert(column: pa.Array, kind: int) -> tuple[pa.Array, dict[int, object]]:
    """The column in the schema's type, and for each row that does not fit, a value that does not."""
    target = columns.VALUE_TYPES[kind]
    if kind != schema_pb2.BYTES and is_text(column.type.value_type):
        column = number_cells(column)
    values = column.flatten()
    converted = _to_bytes(values) if kind == schema_pb2.BYTES else _to_number(values, target)
    bad = columns.to_numpy(converted.is_null())
    faults = {}
    if bad.any():
        faults = dict(zip(columns.owners(column)[bad].tolist(), values.filter(pa.array(bad)).to_pylist(), strict=True))
    return without(columns.from_lengths(converted, columns.lengths(column)), bad), faults


def _to_bytes(values: pa.Array) -> pa.Array:
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        values = values.cast(pa.string())
    return values.cast(pa.large_binary())


def _to_number(values: pa.Array, target: pa.DataType) -> pa.Array:
    """Null where the value does not fit."""
    if is_text(values.type):
        values = _parse(values, target)
    elif not (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return pa.nulls(len(values), target)
    if values.type == target:
        return values
    exact, absent = (
        columns.to_numpy(values.fill_null(0) if values.null_count else values),
        columns.to_numpy(values.is_null()),
    )
    with np.errstate(all="ignore"):
        rounded = exact.astype(target.to_pandas_dtype())
        lost = (rounded != exact) | (exact >= 2**63) if target == pa.int64() else np.isinf(rounded) != np.isinf(exact)
    return pa.array(rounded, mask=lost | absent)


def _parse(text: pa.Array, target: pa.DataType) -> pa.Array:
    if target != pa.int64():
        return pc.if_else(pa.array(matches(text, _REAL)), text, pa.scalar(None, text.type)).cast(pa.float64())
    if matches(text, r"^-?\d{1,18}$").all():
        return text.cast(target)
    whole = matches(text, _INTEGER)
    numbers = [
        int(cell[:400].partition(".")[0]) if ok else None for cell, ok in zip(text.to_pylist(), whole, strict=True)
    ]
    return pa.array([n if n is not None and -(2**63) <= n < 2**63 else None for n in numbers], target)
