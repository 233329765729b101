"""`vocabulary`: values to ids."""

import collections
from typing import ClassVar, Literal

import numpy as np
import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.errors import RemapError, show
from tfx_remap.steps import lines, vocabulary_file
from tfx_remap.steps.base import Step
from tfx_remap.steps.lookups import scratch_folder
from tfx_remap.steps.numbers import whole_numbers
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, Tokens, require_single_values
from tfx_remap.steps.vocabulary_file import VocabularyFile
from tfx_remap.text import scalars


class Vocabulary(Step):
    """Gives each value an id, learnt from the data or fixed by `values`: [b, a, b] -> [0, 1, 0]."""

    kind: ClassVar[str] = "vocabulary"
    looks_up: ClassVar[bool] = True
    names_ids: ClassVar[bool] = True

    name: str | None = pydantic.Field(default=None, min_length=1)
    order: Literal["frequency", "sorted"] | None = None
    top_k: pydantic.PositiveInt | None = None
    min_count: pydantic.PositiveInt | None = pydantic.Field(default=None, lt=2**63)
    values: scalars.Scalars | None = pydantic.Field(default=None, min_length=1)
    unknown: Literal["bucket", "error", "drop"] | None = None
    buckets: int | None = pydantic.Field(default=None, ge=1, le=limits.BUCKETS)

    @pydantic.model_validator(mode="after")
    def _options_agree(self) -> "Vocabulary":
        if self.values and (self.order or self.top_k or self.min_count):
            raise RemapError("`values` fixes the ids, so `order`, `top_k` and `min_count` do nothing. Remove them.")
        if self.buckets and self.unknown not in (None, "bucket"):
            raise RemapError(f"`buckets` needs `unknown: bucket`, but it is {self.unknown}. Remove one of them.")
        return self

    @property
    def elementwise(self) -> bool:
        return not self.removes

    @property
    def removes(self) -> bool:
        return self.unknown == "drop"

    @property
    def learns(self) -> bool:
        return not self.values

    def with_defaults(self, feature: str, is_label: bool) -> "Vocabulary":
        unknown = self.unknown or ("error" if is_label and not self.buckets else "bucket")
        return self.model_copy(
            update={
                "name": self.name or feature,
                "order": None if self.values else self.order or ("sorted" if is_label else "frequency"),
                "unknown": unknown,
                "buckets": (self.buckets or 1) if unknown == "bucket" else None,
            }
        )

    def state_key(self, feature: str, label: str) -> str:
        return str(self.name)

    def fixed_tokens(self, is_integer: bool) -> list[bytes]:
        values = scalars.convert(self.values or [], np.int64 if is_integer else object).tolist()
        tokens = [b"%d" % value for value in values] if is_integer else values
        if len(set(tokens)) < len(tokens):
            repeated = collections.Counter(tokens).most_common(1)[0][0]
            raise RemapError(f"`values` lists {show(repeated)} twice. Keep one of them.")
        return tokens

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        is_integer = rows.dtype != tf.string
        if is_integer:
            rows = whole_numbers(rows, scope)
        if self.removes:
            require_single_values(rows)
            rows = rows.as_list()
        tokens = tf.strings.as_string(rows.values) if is_integer else rows.values
        scope.trace.tokens.append(Tokens(str(self.name), scope.feature, rows.with_values(tokens), is_integer))
        file = self._file(scope, is_integer)
        if file is None:
            scope.trace.provisional.add(scope.feature)
            return rows.with_values(tf.zeros_like(tokens, tf.int64), id_count=1)

        keys = lines.escape_in_graph(tokens) if file.escaped else tokens
        ids = scope.trace.tables.line_number(file.path, keys, file.first_unknown if self.buckets == 1 else -1)
        if self.buckets and self.buckets > 1:
            ids = tf.where(ids < 0, file.first_unknown + tf.strings.to_hash_bucket_fast(tokens, self.buckets), ids)
        unknown_ids = (file.first_unknown, file.first_unknown + self.buckets) if self.buckets else (-1, 0)
        scope.probe("vocabulary", rows.values, ids, unknown_ids=unknown_ids)
        if self.unknown == "error":
            problem = "the value is not in the vocabulary. Relabel it, or set `unknown: bucket` or `unknown: drop`."
            scope.check(rows, ids < 0, problem)
        result = rows.with_values(ids, id_count=file.size)
        return scope.keep(result, ids >= 0) if self.removes else result

    def _file(self, scope: Scope, is_integer: bool) -> VocabularyFile | None:
        name = str(self.name)
        if name in scope.trace.vocabularies or not self.values:
            return scope.trace.vocabularies.get(name)
        return scope.trace.tables.once(
            ("vocabulary", name, is_integer),
            lambda: vocabulary_file.write(
                scratch_folder(), name, self.fixed_tokens(is_integer), self.buckets or 0, is_integer
            ),
        )
