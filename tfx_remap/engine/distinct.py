"""Runs a lookup once for each distinct value of a batch, since a row's result depends on nothing but the row."""

from collections.abc import Set
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_remap.formats import columns
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.feature import Feature
from tfx_remap.spec.model import Spec


@dataclass(frozen=True)
class Distinct:
    """A column, as its distinct values with one to a row, and the way back."""

    column: pa.Array
    places: np.ndarray
    """The row of `column` for each original row, or for each value of a list."""
    counts: np.ndarray
    list_lengths: np.ndarray | None
    """Of the original rows, if some have several values."""

    @classmethod
    def of(cls, column: pa.Array, is_list_allowed: bool) -> "Distinct | None":
        sizes = columns.lengths(column)
        is_list = sizes.max() > 1
        if is_list and not is_list_allowed:
            return None
        values, places = _encoded(column.flatten())
        lengths = np.ones(len(values), np.int64)
        if not is_list and len(places) < len(sizes):  # a missing value is one more distinct row, the last
            with_gaps = np.full(len(sizes), len(values))
            with_gaps[sizes > 0] = places
            places, lengths = with_gaps, np.append(lengths, 0)
        return cls(columns.from_lengths(values, lengths), places, np.bincount(places), sizes if is_list else None)

    def spread(self, results: pa.Array) -> pa.Array:
        """An output of the distinct rows, for the original ones."""
        sizes = columns.lengths(results)
        if (sizes == 1).all():
            values = results.flatten().take(self.places)
            if self.list_lengths is None:
                return pa.LargeListArray.from_arrays(np.arange(len(values) + 1), values)
            return columns.from_lengths(values, self.list_lengths)
        taken = results.take(self.places)
        if self.list_lengths is None:
            return taken
        return columns.from_lengths(taken.flatten(), self.list_lengths * sizes[0])

    def repeated(self, tensor: tf.Tensor) -> pa.DictionaryArray:
        """A tensor's values, laid flat, each as often as its row occurred. The order is not that of the rows."""
        counts = columns.value_weights(self.counts, tensor)
        encoded = columns.to_arrow(tensor).dictionary_encode()
        return pa.DictionaryArray.from_arrays(np.repeat(encoded.indices.to_numpy(), counts), encoded.dictionary)

    def rows_of(self, faults: dict[int, object]) -> dict[int, object]:
        """What was found for some distinct rows, for each original row that it concerns. Its first value counts."""
        found = np.flatnonzero(np.isin(self.places, list(faults)))[::-1]
        rows = found if self.list_lengths is None else np.searchsorted(np.cumsum(self.list_lengths), found, "right")
        return {row: faults[place] for row, place in zip(rows.tolist(), self.places[found].tolist(), strict=True)}


def _encoded(values: pa.Array) -> tuple[pa.Array, np.ndarray]:
    if not pa.types.is_dictionary(values.type):
        values = values.dictionary_encode()
        return values.dictionary, values.indices.to_numpy()
    places = values.indices.to_numpy()
    is_used = np.bincount(places, minlength=len(values.dictionary)) > 0
    if is_used.all():
        return values.dictionary, places
    return values.dictionary.filter(pa.array(is_used)), (np.cumsum(is_used) - 1)[places]


def inputs_of(spec: Spec, schema: RawSchema, barred: Set[str] = frozenset()) -> dict[str, bool]:
    """The inputs worth running by their distinct values, and whether each may be a list of several."""
    aligned = {name for group in spec.aligned for name in group}
    plain = {name for name, feature in spec.outputs.items() if name not in aligned and _keeps_one_value(feature)}
    others = {source for name, feature in spec.outputs.items() if name not in plain for source in feature.sources}
    barred = barred | others | {step.follows for step in spec.steps if step.follows}
    found: dict[str, bool] = {}
    for name in plain:
        made = spec.outputs[name]
        if made.source not in barred and _pays(made, schema.features.get(made.source)):
            found[made.source] = isinstance(schema.features[made.source], tf.io.VarLenFeature)
    for name in plain:
        made = spec.outputs[name]
        if made.source in found and (name in spec.labels or not all(step.elementwise for step in made.steps)):
            found[made.source] = False
    return found


def _keeps_one_value(feature: Feature) -> bool:
    """So that what the report counts lies in the order of the distinct rows."""
    is_simple = [
        (s.elementwise or s.fills_missing or s.pads) and not (s.takes_images or s.follows) for s in feature.steps
    ]
    return len(feature.sources) == 1 and all(is_simple)


def _pays(made: Feature, given: object) -> bool:
    is_one_value = isinstance(given, tf.io.FixedLenFeature) and given.shape in ([], [1]) and given.default_value is None
    if not (is_one_value or isinstance(given, tf.io.VarLenFeature)):
        return False
    dtype = getattr(given, "dtype", None)
    return any(step.looks_up for step in made.steps) and dtype in (tf.string, tf.int64)
