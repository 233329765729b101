"""`fill_missing`, `scale`, `bucketize`, `clip`, `log1p`, `hash` and `cross`."""

from step_models.base import as_written, filled, model
from step_models.lists import draw_filler, with_filler


@model("fill_missing")
def fill_with_value(column, random):
    value = draw_filler(column, random)
    result = column.each_row(lambda row: row or [filled(column.element_shape, value)])
    return {"value": as_written(value)}, with_filler(result, value)
