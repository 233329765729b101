"""`drop_rows` and `keep_rows`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfx_remap.errors import located, show
from tfx_remap.formats import columns
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.model import Spec
from tfx_remap.text import scalars

_TRUTHS = {"true": 1, "false": 0}


class RowFilter(NamedTuple):
    column: str
    values: np.ndarray
    """Bytes, int64 or float64."""
    keeps: bool
    """Whether a match keeps the row."""


def row_filters(spec: Spec, schema: RawSchema) -> list[RowFilter]:
    filters = []
    for key in ("drop_rows", "keep_rows"):
        for name, values in getattr(spec, key).items():
            if name in schema.features:
                with located(f"`{key}`, feature {show(name)}"):
                    typed = _typed(values, schema.features[name].dtype)
                filters.append(RowFilter(schema.columns([name])[0], typed, key == "keep_rows"))
    return filters


def _typed(values: Sequence[Any], dtype: tf.DType) -> np.ndarray:
    """YAML's `true` is `True` to pandas, `TRUE` to a spreadsheet and 1 to Parquet."""
    if dtype == tf.string:
        truths = _TRUTHS.keys() & {str(value).lower() for value in values}
        return scalars.convert([*values, *(s for t in sorted(truths) for s in (t, t.title(), t.upper()))], object)
    numbers = [_TRUTHS.get(str(value).lower(), value) for value in values]
    typed = scalars.convert(numbers, dtype.as_numpy_dtype)
    return scalars.convert(numbers, np.float64) if dtype.is_floating else typed


def is_dropped(found: Mapping[str, pa.Array], rows: int, filters: list[RowFilter]) -> np.ndarray:
    """A column of floats may be float64, where the file tells values apart that float32 cannot."""
    dropped = np.zeros(rows, bool)
    for key, values, keeps in filters:
        column, matched = found[key], np.zeros(rows, bool)
        matched[columns.owners(column)[_are_in(column.flatten(), values)]] = True
        dropped |= matched != keeps
    return dropped


def _are_in(found: pa.Array, values: np.ndarray) -> np.ndarray:
    if not pa.types.is_floating(found.type):
        return columns.to_numpy(pc.is_in(columns.decoded(found), pa.array(values, columns.decoded(found[:0]).type)))
    numbers = columns.to_numpy(found)  # Arrow compares bits, so that -0.0 would not be 0
    return np.isin(numbers, values.astype(numbers.dtype)) | (np.isnan(numbers) & np.isnan(values).any())
