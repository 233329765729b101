"""`relabel`: one simultaneous lookup in a mapping."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf
from pydantic.json_schema import SkipJsonSchema

from tfx_remap.errors import RemapError, show
from tfx_remap.steps.base import ReadsAs, Step
from tfx_remap.steps.lookups import Values, float_bits
from tfx_remap.steps.options import FilePath
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, require_single_values
from tfx_remap.text import mapping_files, numerals, scalars
from tfx_remap.text.entries import Entries, text_array, uneven_values


class _Lookup(NamedTuple):
    keys: Values
    """Distinct, and in the feature's type."""
    results: Values
    """One for each key, then one for unknown values. Vectors are laid flat."""
    width: int | None
    doubtful_key: str | None


class Relabel(Step):
    """Replaces each value by its entry in a mapping: with {4: 3, 1: 6}, [4, 1] -> [3, 6]."""

    kind: ClassVar[str] = "relabel"
    looks_up: ClassVar[bool] = True

    mapping: Annotated[dict[Any, Any], pydantic.BeforeValidator(scalars.as_mapping)] | None = None
    file: FilePath | None = None
    key: str | int | None = None
    value: str | int | list[str | int] | None = None
    header: bool | None = None
    unknown: Literal["error", "keep", "drop"] | None = None
    default: Annotated[Any, pydantic.BeforeValidator(scalars.as_result)] | None = None
    doubtful_key: SkipJsonSchema[str | None] = None
    """Carries `Entries.doubtful_key` when a file is inlined."""

    @property
    def reads_as(self) -> ReadsAs:
        return "identity"

    @pydantic.model_validator(mode="after")
    def _options_agree(self) -> "Relabel":
        if bool(self.mapping) == bool(self.file):
            raise RemapError("give either a `mapping` with at least one key, or a `file`.")
        if self.mapping and (self.key, self.value, self.header) != (None, None, None):
            raise RemapError("`key`, `value` and `header` say how to read a `file`. Remove them from a `mapping`.")
        if self.unknown and self.default is not None:
            raise RemapError("`unknown` and `default` both say what an unmapped value becomes. Keep one of them.")
        return self

    @property
    def elementwise(self) -> bool:
        return not self.removes

    @property
    def removes(self) -> bool:
        return self.unknown == "drop"

    @property
    def has_integer_keys(self) -> bool:
        return None not in map(scalars.integer_in, self.entries().keys.to_pylist())

    @property
    def largest_key(self) -> int:
        return int(np.max(self._lookup(self.entries(), tf.int64).keys))

    def inlined(self) -> "Relabel | None":
        if not self.file:
            return self
        entries = self.entries()
        as_text = self._gives_text(entries)
        if self.unknown == "keep" and not as_text:
            # Among text that is kept, a number stays as it was typed. A mapping cannot hold 0.50 both ways.
            typed = dict(zip(entries.keys.to_pylist(), entries.texts.to_pylist(), strict=False))
            if entries.width or not all(str(numerals.number(text)) == text for text in typed.values()):
                return None
            mapping = {key: numerals.number(text) for key, text in typed.items()}
        else:
            mapping = entries.as_dict(as_text)
        default = self.default
        if as_text and default is not None:
            default = list(map(str, default)) if isinstance(default, list) else str(default)
        from_file = dict.fromkeys(("file", "key", "value", "header"))
        return self.model_copy(
            update={**from_file, "mapping": mapping, "default": default, "doubtful_key": entries.doubtful_key}
        )

    def entries(self) -> Entries:
        if self.mapping:
            return Entries.of(self.mapping)
        value = self.value if isinstance(self.value, list) else [] if self.value is None else [self.value]
        return mapping_files.read(str(self.file), self.key, value, self.header)

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if self.removes:
            require_single_values(rows)
            rows = rows.as_list()
        tables, name = scope.trace.tables, (scope.feature, scope.step)
        source = self.model_dump_json() if self.file else name  # features that share a file read it once
        entries = tables.once((source, "entries"), self.entries)
        keys, results, width, doubtful_key = tables.once(
            (source, "lookup", rows.dtype), lambda: self._lookup(entries, rows.dtype)
        )
        if isinstance(results, np.ndarray) and results.dtype == np.int64 and (results[: -(width or 1)] == -1).any():
            scope.trace.no_class[scope.feature] = max(int(results.min()) - 1, -(2**63))
        if doubtful_key and rows.dtype == tf.string:
            problem = (
                "the value is on the mapping's first line, which was taken for its header. "
                "Set `header: false` if that line is an entry, or else `header: true`."
            )
            scope.check(rows, rows.values == doubtful_key, problem)
        index = tables.index(name, keys, rows.values)
        scope.probe("relabel", rows.values, index, unknown_ids=(len(keys), len(keys) + 1), is_vectors=bool(width))
        found = tables.gather(name, results, index, width)
        if self.unknown == "keep":
            return rows.with_values(tf.where(index < len(keys), found, rows.values))
        result = rows.with_vectors(found) if width else rows.with_values(found)
        if self.removes:
            return scope.keep(result, index < len(keys))
        if self.default is None:
            problem = "the value is not in the mapping. Add it, or set `default`, `unknown: keep` or `unknown: drop`."
            if self.key is None and str(self.file).lower().endswith(mapping_files.TABLES):
                problem += " If the file's keys are not in its first column, set `key`."
            scope.check(rows, index == len(keys), problem, is_lookup=True)
        return result

    def _lookup(self, entries: Entries, dtype: tf.DType) -> _Lookup:
        keys, results = entries.keys, self._results(entries, dtype)
        if dtype != tf.string:
            keys, results = _by_number(entries, results, dtype)
        return _Lookup(keys, results, entries.width, entries.doubtful_key or self.doubtful_key)

    @property
    def _defaults(self) -> list[Any]:
        return self.default if isinstance(self.default, list) else [] if self.default is None else [self.default]

    def _gives_text(self, entries: Entries) -> bool:
        return entries.numbers is None or any(isinstance(item, str) for item in self._defaults)

    def _results(self, entries: Entries, dtype: tf.DType) -> Values:
        default_width = len(self.default) if isinstance(self.default, list) else None
        if self.default is not None and default_width != entries.width:
            raise uneven_values()
        as_text, size = self._gives_text(entries), entries.width or 1
        if self.unknown == "keep":
            return _among_kept(entries, dtype)
        if as_text:
            if self.mapping and (number := scalars.first_number([*self.mapping.values(), self._defaults])) is not None:
                raise RemapError(
                    f"the values mix text with numbers such as {number}. Quote the numbers to make all text."
                )
            return pa.concat_arrays([entries.texts, text_array(list(map(str, self._defaults)) or [""] * size)])
        last = Entries.of({"": self._defaults or [-1] * size})
        return _storable(np.concatenate([entries.numbers, last.numbers]))


def _storable(numbers: np.ndarray) -> np.ndarray:
    """Decimals become float32, except for whole numbers such as 17031081403.0 that it would round."""
    if numbers.dtype == np.int64:
        return numbers
    rounded = scalars.as_floats(numbers, np.float32)
    are_whole = (numbers == np.round(numbers)).all() and np.abs(numbers).max() <= 2**53
    return numbers.astype(np.int64) if are_whole and (rounded != numbers).any() else rounded


def _among_kept(entries: Entries, dtype: tf.DType) -> Values:
    """The results in the feature's own type."""
    numbers = entries.numbers
    if dtype == tf.string and not entries.width:
        return pa.concat_arrays([entries.texts, text_array([""])])
    if entries.width or numbers is None or (dtype.is_integer and numbers.dtype != np.int64):
        raise RemapError(
            f"`unknown: keep` would mix the mapping's values with unmapped {dtype.name} values. "
            "Map every value, set a `default`, or `cast` the feature first."
        )
    numbers = np.append(numbers, -1)
    return numbers if dtype.is_integer else scalars.as_floats(numbers, dtype.as_numpy_dtype)


def _by_number(entries: Entries, results: Values, dtype: tf.DType) -> tuple[np.ndarray, Values]:
    """The keys in a feature's type of number, in which spellings such as 7, 07 and 7.0 are one key."""
    are_plain = dtype.is_integer and pc.all(pc.match_substring_regex(entries.keys, r"^-?[0-9]{1,18}$")).as_py()
    if are_plain:
        keys = entries.keys.cast(pa.int64()).to_numpy()
    else:
        keys = scalars.convert(entries.keys.to_pylist(), dtype.as_numpy_dtype)
    _, first, same = np.unique(float_bits(keys) if dtype.is_floating else keys, True, True)
    if len(first) == len(keys):
        return keys, results
    width, twins = entries.width or 1, first[same]
    compared = results if isinstance(results, np.ndarray) else results.dictionary_encode().indices.to_numpy()
    compared = compared.reshape(-1, width)
    if (
        differing := np.flatnonzero((compared[:-1] != compared[twins]).any(axis=1) & (twins != np.arange(len(keys))))
    ).size:
        one, other = (show(entries.keys[i].as_py()) for i in (twins[differing[0]], differing[0]))
        raise RemapError(
            f"the keys {one} and {other} are the same {dtype.name}, but are mapped two ways. Keep one of them."
        )
    first.sort()
    return keys[first], results.take((np.append(first, len(keys))[:, None] * width + np.arange(width)).ravel())
