"""Lookup tables: built once, outside the request path, and from asset files when large."""

import functools
import os
import tempfile
import uuid
from collections.abc import Callable, Hashable
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from tfx_remap import paths
from tfx_remap.steps import lines

_LARGEST_CONSTANT = 10_000
_LINE, _NUMBER = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tfx_remap")


def scratch_folder() -> str:
    """A new folder that lasts as long as the process. Saving a graph copies its files in."""
    return os.path.join(_scratch().name, uuid.uuid4().hex)


class _ReadWhenLoaded(tf.lookup.TextFileInitializer):
    """Leaves its op in a saved graph, but does not run it now."""

    def initialize(self, table: Any) -> Any:
        return None if tf.executing_eagerly() else super().initialize(table)


class Tables:
    """Owns a graph's tables, which TensorFlow frees when nothing refers to them."""

    def __init__(self, purpose: Literal["run", "save", "check"] = "run") -> None:
        """A graph that is traced only to be saved reads no table file. One traced only to be checked has no tables."""
        self._types_only = purpose == "check"
        self._from_file = _ReadWhenLoaded if purpose == "save" else tf.lookup.TextFileInitializer
        self._made: dict[Hashable, Any] = {}
        self.resources: list[tf.lookup.StaticHashTable] = []

    def once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._made:
            with tf.init_scope():
                self._made[key] = make()
        return self._made[key]

    def line_number(self, path: str, queries: tf.Tensor, default: int) -> tf.Tensor:
        if self._types_only:
            return tf.zeros_like(queries, tf.int64)
        initializer = functools.partial(self._from_file, path, queries.dtype, _LINE, tf.int64, _NUMBER)
        return self.once((path, default), lambda: self._table(initializer(), default)).lookup(queries)

    def index(self, name: Hashable, keys: np.ndarray, queries: tf.Tensor) -> tf.Tensor:
        """Each query's place among the distinct `keys`, or len(keys)."""
        if self._types_only:
            return tf.zeros_like(queries, tf.int64)
        if queries.dtype.is_floating:
            keys, queries = float_bits(keys), _float_bits_in_graph(queries)
        if len(keys) <= _LARGEST_CONSTANT:

            def constant() -> tf.lookup.StaticHashTable:
                pairs = tf.lookup.KeyValueTensorInitializer(keys, np.arange(len(keys)), queries.dtype, tf.int64)
                return self._table(pairs, len(keys))

            return self.once((name, queries.dtype), constant).lookup(queries)
        path, escaped = self.once((name, queries.dtype), lambda: _write_asset(keys, "mapping_keys"))
        return self.line_number(path, lines.escape_in_graph(queries) if escaped else queries, len(keys))

    def gather(self, name: Hashable, values: np.ndarray, indices: tf.Tensor) -> tf.Tensor:
        """`values[indices]`."""
        dtype = tf.string if values.dtype == object else tf.as_dtype(values.dtype)
        if self._types_only or values.size <= _LARGEST_CONSTANT:
            return tf.gather(tf.constant(values[:1] if self._types_only else values, dtype), indices)

        def from_file() -> tuple[tf.lookup.StaticHashTable, bool]:
            # A table file holds no floats, so they are stored as their bits.
            stored = values.astype(np.float64).view(np.int64) if dtype.is_floating else values
            path, escaped = _write_asset(stored.ravel(), "mapping_values")
            stored_as = tf.int64 if dtype.is_floating else dtype
            initializer = self._from_file(path, tf.int64, _NUMBER, stored_as, _LINE)
            return self._table(initializer, tf.zeros([], stored_as)), escaped

        table, escaped = self.once((name, "values", dtype), from_file)
        if values.ndim == 2:
            indices = indices[..., None] * values.shape[1] + tf.range(values.shape[1], dtype=tf.int64)
        found = table.lookup(indices)
        if dtype.is_floating:
            return tf.cast(tf.bitcast(found, tf.float64), dtype)
        return lines.unescape_in_graph(found) if escaped else found

    def _table(self, initializer: Any, default: Any) -> tf.lookup.StaticHashTable:
        self.resources.append(tf.lookup.StaticHashTable(initializer, default))
        return self.resources[-1]


def _write_asset(values: np.ndarray, name: str) -> tuple[str, bool]:
    if values.dtype == object:
        text, escaped = lines.join(values.tolist())
    else:
        text, escaped = tf.strings.reduce_join(tf.strings.as_string(values), separator="\n").numpy() + b"\n", False
    path = os.path.join(scratch_folder(), name)
    paths.write(path, text)
    return path, escaped


def float_bits(values: np.ndarray) -> np.ndarray:
    """Floats as integer keys. Both zeros are one key, and so are all NaNs."""
    same = np.where(np.isnan(values), np.nan, np.where(values == 0, 0, values)).astype(np.float64)
    return same.view(np.int64)


def _float_bits_in_graph(values: tf.Tensor) -> tf.Tensor:
    bits = tf.bitcast(tf.cast(values, tf.float64), tf.int64)
    zero, nan = float_bits(np.array([0.0, np.nan]))
    return tf.where(tf.math.is_nan(values), nan, tf.where(values == 0, zero, bits))
