"""`relabel`: one simultaneous lookup in a mapping."""

import itertools
import os
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic
import tensorflow as tf

from tfx_remap.errors import RemapError, show
from tfx_remap.steps.base import Step
from tfx_remap.steps.lookups import float_bits
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, require_single_values
from tfx_remap.text import mapping_files, scalars
from tfx_remap.text.mapping_files import Entries

_last_typed: dict[Any, tuple[Entries, tuple[np.ndarray, np.ndarray]]] = {}


def _path_as_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


class Relabel(Step):
    """Replaces each value by its entry in a mapping: with {4: 3, 1: 6}, [4, 1] -> [3, 6]."""

    kind: ClassVar[str] = "relabel"
    looks_up: ClassVar[bool] = True

    mapping: Annotated[dict[Any, Any], pydantic.BeforeValidator(scalars.as_mapping)] | None = None
    file: Annotated[str, pydantic.BeforeValidator(_path_as_text)] | None = None
    unknown: Literal["error", "keep", "drop"] | None = None
    default: Annotated[Any, pydantic.BeforeValidator(scalars.as_result)] | None = None

    @pydantic.model_validator(mode="after")
    def _options_agree(self) -> "Relabel":
        if bool(self.mapping) == bool(self.file):
            raise RemapError("give either a `mapping` with at least one key, or a `file`.")
        if self.unknown and self.default is not None:
            raise RemapError("`unknown` and `default` both say what an unmapped value becomes. Keep one of them.")
        return self

    @property
    def elementwise(self) -> bool:
        return not self.removes

    @property
    def removes(self) -> bool:
        return self.unknown == "drop"

    def inlined(self) -> "Relabel | None":
        if self.default is not None:  # a file's values may take the type of `default`
            return None
        return self.model_copy(update={"file": None, "mapping": dict(zip(*self.entries(), strict=True))})

    def entries(self) -> Entries:
        return Entries.of(self.mapping) if self.mapping else mapping_files.read(str(self.file))

    def typed_entries(self, dtype: tf.DType) -> tuple[np.ndarray, np.ndarray]:
        """The distinct keys in the feature's type, and their results followed by one for unknown values."""
        entries = self.entries()
        # A run traces its spec twice, and a large mapping is slow to convert.
        known = _last_typed.get((self.file, self.unknown, repr(self.default), dtype))
        if known and known[0] is entries:
            return known[1]
        typed = self._typed(entries, dtype)
        if self.file:
            _last_typed.clear()
            _last_typed[self.file, self.unknown, repr(self.default), dtype] = (entries, typed)
        return typed

    def _typed(self, entries: Entries, dtype: tf.DType) -> tuple[np.ndarray, np.ndarray]:
        keys = scalars.convert(entries.keys, dtype.as_numpy_dtype)
        results = self._results(list(entries.values), dtype)
        if dtype == tf.string:
            return keys, results
        # Spellings such as 7, 07 and 7.0 are now one key.
        _, first, same = np.unique(float_bits(keys) if dtype.is_floating else keys, True, True)
        twins = first[same]
        for i in np.flatnonzero(twins != np.arange(len(keys))):
            if not np.array_equal(results[i], results[twins[i]]):
                typed = entries.keys
                raise RemapError(
                    f"the keys {show(typed[twins[i]])} and {show(typed[i])} are the same {dtype.name}, "
                    "but are mapped two ways. Keep one of them."
                )
        first.sort()
        return keys[first], results[np.append(first, len(keys))]

    def _results(self, results: list[Any], dtype: tf.DType) -> np.ndarray:
        if self.default is not None:
            results.append(self.default)
        has_vectors = list in set(map(type, results))
        widths = {len(result) if isinstance(result, list) else None for result in results} if has_vectors else {None}
        if len(widths) > 1 or 0 in widths:
            raise RemapError("the values, and any `default`, must all be single values or vectors of one length.")
        width = widths.pop()
        flat = list(itertools.chain.from_iterable(results)) if width else results
        kinds = set(map(type, flat))
        if self.unknown == "keep":
            if width or (dtype != tf.string and str in kinds) or (dtype.is_integer and float in kinds):
                raise RemapError(
                    f"`unknown: keep` would mix the mapping's values with unmapped {dtype.name} values. "
                    "Map every value, set a `default`, or `cast` the feature first."
                )
            result_type = dtype.as_numpy_dtype
        elif str in kinds and len(kinds) > 1 and not self.file:
            number = next(value for value in flat if not isinstance(value, str))
            raise RemapError(f"the values mix text with numbers such as {number}. Quote the numbers to make all text.")
        else:
            result_type = object if str in kinds else np.float32 if float in kinds else np.int64
        if self.default is None:
            flat = flat + ["" if result_type in (object, np.object_) else -1] * (width or 1)
        return scalars.convert(flat, result_type).reshape([-1, width] if width else [-1])

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if self.removes:
            require_single_values(rows)
            rows = rows.as_list()
        tables, name = scope.trace.tables, (scope.feature, scope.step)
        keys, results = tables.once((name, "entries", rows.dtype), lambda: self.typed_entries(rows.dtype))
        index = tables.index(name, keys, rows.values)
        scope.probe("relabel", rows.values, index, unknown_ids=(len(keys), len(keys) + 1), is_vectors=results.ndim == 2)
        found = tables.gather(name, results, index)
        if self.unknown == "keep":
            return rows.with_values(tf.where(index < len(keys), found, rows.values))
        result = rows.with_vectors(found) if results.ndim == 2 else rows.with_values(found)
        if self.removes:
            return scope.keep(result, index < len(keys))
        if self.default is None:
            problem = "the value is not in the mapping. Add it, or set `default`, `unknown: keep` or `unknown: drop`."
            scope.check(rows, index == len(keys), problem)
        return result
