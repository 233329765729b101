"""`drop_rows` and `keep_rows`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfx_remap.engine.batches import Batch
from tfx_remap.errors import located, show
from tfx_remap.formats import columns
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.model import Spec
from tfx_remap.text import scalars

RowFilter = tuple[str, pa.Array, bool]


def row_filters(spec: Spec, schema: RawSchema) -> list[RowFilter]:
    """Each filter's column, its values in the column's type, and whether a match keeps the row."""
    filters = []
    for key in ("drop_rows", "keep_rows"):
        for name, values in getattr(spec, key).items():
            if name in schema.features:
                with located(f"`{key}`, feature {show(name)}"):
                    typed = tf.constant(scalars.convert(values, schema.features[name].dtype.as_numpy_dtype))
                filters.append((schema.columns([name])[0], columns.to_arrow(typed), key == "keep_rows"))
    return filters


def is_dropped(batch: Batch, filters: list[RowFilter]) -> np.ndarray:
    dropped = np.zeros(len(batch), bool)
    for key, values, keeps in filters:
        column, matched = batch.columns[key], np.zeros(len(batch), bool)
        matched[columns.owners(column)[columns.to_numpy(pc.is_in(column.flatten(), values))]] = True
        dropped |= matched != keeps
    return dropped
