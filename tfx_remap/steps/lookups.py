"""Lookup tables: built once, outside the request path, and from asset files when large."""

import functools
import os
import tempfile
import uuid
from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfx_remap import paths
from tfx_remap.steps import lines

Values: TypeAlias = np.ndarray | pa.Array
"""Flat. Text may stay in Arrow, where a million strings are not a million objects."""

_LARGEST_CONSTANT = 10_000
_NUMBERS_A_LINE = 16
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
        return self.once((path, queries.dtype, default), lambda: self._table(initializer(), default)).lookup(queries)

    def index(self, name: Hashable, keys: Values, queries: tf.Tensor) -> tf.Tensor:
        """Each query's place among the distinct `keys`, or len(keys)."""
        if self._types_only:
            return tf.zeros_like(queries, tf.int64)
        if queries.dtype.is_floating:
            keys, queries = float_bits(keys), _float_bits_in_graph(queries)
        if len(keys) <= _LARGEST_CONSTANT:

            def constant() -> tf.lookup.StaticHashTable:
                pairs = tf.lookup.KeyValueTensorInitializer(
                    _in_numpy(keys), np.arange(len(keys)), queries.dtype, tf.int64
                )
                return self._table(pairs, len(keys))

            return self.once((name, queries.dtype), constant).lookup(queries)
        path, escaped = self.once((name, queries.dtype), lambda: _write_asset(keys, "mapping_keys"))
        return self.line_number(path, lines.escape_in_graph(queries) if escaped else queries, len(keys))

    def gather(self, name: Hashable, values: Values, indices: tf.Tensor, width: int | None = None) -> tf.Tensor:
        """The value at each index. With a `width`, that many values make one vector."""
        dtype = tf.string if _is_text(values) else tf.as_dtype(values.dtype)
        if self._types_only or len(values) <= _LARGEST_CONSTANT:
            constant = _in_numpy(values[: width or 1] if self._types_only else values)
            return tf.gather(tf.constant(constant.reshape([-1, width] if width else [-1]), dtype), indices)

        if width:
            indices = indices[..., None] * width + tf.range(width, dtype=tf.int64)
        if dtype == tf.string:
            path, escaped = self.once((name, "values", dtype), lambda: _write_asset(values, "mapping_values"))
            found = self._line(path, indices)
            return lines.unescape_in_graph(found) if escaped else found
        # Loading a table costs by the line, so numbers share lines. Floats are stored as their bits, which is exact.
        bits = np.dtype(f"i{dtype.size}")
        path, digits = self.once((name, "values", dtype), lambda: _write_numbers(values.view(bits)))
        flat = tf.reshape(indices, [-1])
        starts = flat % _NUMBERS_A_LINE * digits
        found = tf.strings.substr(self._line(path, flat // _NUMBERS_A_LINE), starts, tf.zeros_like(starts) + digits)
        numbers = tf.bitcast(tf.strings.to_number(found, tf.as_dtype(bits)), dtype)
        return tf.ensure_shape(tf.reshape(numbers, tf.shape(indices)), indices.shape)

    def _line(self, path: str, numbers: tf.Tensor) -> tf.Tensor:
        initializer = functools.partial(self._from_file, path, tf.int64, _NUMBER, tf.string, _LINE)
        return self.once((path, "lines"), lambda: self._table(initializer(), "0")).lookup(numbers)

    def _table(self, initializer: Any, default: Any) -> tf.lookup.StaticHashTable:
        self.resources.append(tf.lookup.StaticHashTable(initializer, default))
        return self.resources[-1]


def _is_text(values: Values) -> bool:
    return isinstance(values, pa.Array) or values.dtype == object


def _in_numpy(values: Values) -> np.ndarray:
    return values.cast(pa.binary()).to_numpy(zero_copy_only=False) if isinstance(values, pa.Array) else values


def _write_numbers(numbers: np.ndarray) -> tuple[str, int]:
    """The file, and how many characters each number takes in it."""
    texts = pa.array(numbers).cast(pa.string())
    digits = pc.max(pc.binary_length(texts)).as_py()
    ends = np.append(np.arange(0, len(texts), _NUMBERS_A_LINE), len(texts))
    packed = pc.binary_join(pa.ListArray.from_arrays(ends.astype(np.int32), pc.ascii_lpad(texts, digits, " ")), "")
    return _write_asset(packed, "mapping_values")[0], digits


def _write_asset(values: Values, name: str) -> tuple[str, bool]:
    tokens = pa.array(values, pa.binary()) if isinstance(values, np.ndarray) and _is_text(values) else values
    tokens = (tokens if _is_text(values) else pa.array(values).cast(pa.string())).cast(pa.binary())
    whole = pa.ListArray.from_arrays([0, len(tokens)], tokens)
    text, escaped = pc.binary_join(whole, pa.scalar(b"\n"))[0].as_py() + b"\n", False
    has_empty = pc.min(pc.binary_length(tokens)).as_py() == 0
    if has_empty or text.count(b"\n") != len(tokens) or any(odd in text for odd in (b"\r", b"\0", lines.MARKER)):
        text, escaped = lines.join(tokens.to_pylist())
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
