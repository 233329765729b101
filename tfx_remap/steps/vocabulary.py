"""`vocabulary`: values to ids."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.errors import RemapError, listing, show
from tfx_remap.steps import lines, token_counts, vocabulary_file
from tfx_remap.steps.arrow_bytes import packed, unpacked
from tfx_remap.steps.base import ReadsAs
from tfx_remap.steps.learnt import Learning, LearntStep
from tfx_remap.steps.numbers import whole_numbers
from tfx_remap.steps.options import FilePath
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, require_single_values
from tfx_remap.steps.vocabulary_file import VocabularyFile
from tfx_remap.text import name_lists, scalars

_SPELT_INTEGER = re.compile(rb"\s*([-+]?\d{1,30})(\.0*)?\s*")


class Vocabulary(LearntStep):
    """Gives each value an id, learnt from the data or fixed by `values`: [b, a, b] -> [0, 1, 0]."""

    kind: ClassVar[str] = "vocabulary"
    looks_up: ClassVar[bool] = True
    names_ids: ClassVar[bool] = True
    observes_dictionaries: ClassVar[bool] = True

    name: str | None = pydantic.Field(default=None, min_length=1)
    order: Literal["frequency", "sorted"] | None = None
    top_k: pydantic.PositiveInt | None = None
    min_count: pydantic.PositiveInt | None = pydantic.Field(default=None, lt=2**63)
    values: scalars.Scalars | None = pydantic.Field(default=None, min_length=1)
    file: FilePath | None = None
    unknown: Literal["bucket", "error", "drop"] | None = None
    buckets: int | None = pydantic.Field(default=None, ge=1, le=limits.BUCKETS)
    padding: bool = False
    capacity: int | None = pydantic.Field(default=None, ge=1, le=limits.VOCABULARY_IDS)

    @pydantic.model_validator(mode="after")
    def _options_agree(self) -> "Vocabulary":
        if self.values and self.file:
            raise RemapError("`values` and `file` both list the values. Keep one of them.")
        if not self.learns and (self.order or self.top_k or self.min_count):
            fixer = "file" if self.file else "values"
            raise RemapError(f"`{fixer}` fixes the ids, so `order`, `top_k` and `min_count` do nothing. Remove them.")
        if self.buckets and self.unknown not in (None, "bucket"):
            raise RemapError(f"`buckets` needs `unknown: bucket`, but it is {self.unknown}. Remove one of them.")
        return self

    @property
    def elementwise(self) -> bool:
        return not self.removes

    @property
    def reads_as(self) -> ReadsAs:
        return "identity"

    @property
    def removes(self) -> bool:
        return self.unknown == "drop"

    @property
    def learns(self) -> bool:
        return not (self.values or self.file)

    @property
    def takes_every_token(self) -> bool:
        return self.learns and not (self.top_k or self.min_count or self.capacity)

    def inlined(self) -> "Vocabulary":
        return self.model_copy(update={"file": None, "values": name_lists.read(str(self.file))})

    def state_key(self, feature: str, label: str) -> str:
        return str(self.name)

    def with_defaults(self, feature: str, is_label: bool) -> "Vocabulary":
        unknown = self.unknown or ("error" if is_label and not self.buckets else "bucket")
        return self.model_copy(
            update={
                "name": self.name or feature,
                "order": self.order or ("frequency" if self.learns and not is_label else None),
                "unknown": unknown,
                "buckets": (self.buckets or 1) if unknown == "bucket" else None,
            }
        )

    def among(self, sharers: Sequence["Vocabulary"]) -> "Vocabulary":
        """The ids are the same for all. Each feature has only its own `unknown`."""
        shared = {}
        for key in type(self).model_fields.keys() - {"unknown"}:
            given = [getattr(step, key, None) for step in sharers]
            given = [value for value in given if value] or [None] if key in ("order", "buckets") else given
            if any(value != given[0] for value in given):
                raise RemapError(f"they differ in {key}. Give all the same options, apart from `unknown`.")
            shared[key] = given[0]
        return self.model_copy(update={**shared, "order": shared["order"] or ("sorted" if self.learns else None)})

    def prepare(self, rows: Rows, scope: Scope) -> Rows:
        if self.removes:
            require_single_values(rows)
        return rows if rows.dtype == tf.string else whole_numbers(rows, scope)

    def observe(self, values: pa.Array) -> bytes:
        return packed(token_counts.count(values))

    def merge(self, accumulators: Sequence[bytes]) -> bytes:
        return packed(token_counts.summed(list(map(unpacked, accumulators))))

    def shard(self, accumulator: bytes, shards: int) -> Iterable[tuple[int, bytes]]:
        return ((shard, packed(part)) for shard, part in token_counts.sharded(unpacked(accumulator), shards))

    def prune(self, accumulator: bytes) -> bytes:
        if self.takes_every_token:
            return accumulator
        table = unpacked(accumulator)
        table = table.filter(pc.greater_equal(table["count"], self.min_count or 1))
        # Some of the commonest may get no id: empty text, say, after Transform. Twice the capacity leaves enough.
        return packed(token_counts.commonest(table, self.top_k or (self.capacity and 2 * self.capacity)))

    def join(self, shards: Sequence[bytes]) -> bytes:
        return packed(pa.concat_tables(map(unpacked, shards)))

    def settled(self, learning: Learning) -> VocabularyFile | None:
        self._check_layout(learning.earlier)
        if self.learns:
            return None
        tokens = self._fixed_tokens(learning.dtype != tf.string)
        known = _tokens_of(learning.earlier)
        if tokens[: len(known)] != known:
            raise RemapError(
                f"the `values` would change the ids of previous_graph. Start them with {listing(known)}, and add new "
                "ones at the end."
            )
        return self._write(pa.array(tokens[len(known) :], pa.large_binary()), learning)

    def finish(self, accumulator: bytes, learning: Learning) -> VocabularyFile:
        table = unpacked(accumulator)
        if learning.earlier and learning.earlier.skips_odd_tokens and learning.dtype == tf.string:
            table = table.filter(pc.invert(pc.match_substring_regex(table["token"], vocabulary_file.ODD_FOR_TFT)))
        table = token_counts.commonest(table, self.top_k)
        if learning.earlier:
            table = _without_known(table, learning)
        table = token_counts.commonest(table, self._room(learning.earlier))
        if not len(table):
            return self.unobserved(learning)
        table = token_counts.by_frequency(table) if self.order == "frequency" else table.sort_by("token")
        return self._write(token_counts.as_text(table["token"]).combine_chunks(), learning)

    def unobserved(self, learning: Learning) -> VocabularyFile:
        if not learning.earlier:
            cause = "Lower `min_count`, and check" if self.min_count else "Check"
            raise RemapError(
                f"it has no values. {cause} that the analysed splits have this feature in rows that are neither "
                "dropped nor bad, or list its `values`."
            )
        return self._write(pa.array([], pa.large_binary()), learning)

    def placeholder(self, rows: Rows, scope: Scope) -> Rows:
        rows = rows.as_list() if self.removes else rows
        return self._with_ids(rows, tf.zeros_like(rows.values, tf.int64), self.capacity or 1)

    def transform(self, rows: Rows, state: VocabularyFile, scope: Scope) -> Rows:
        rows = rows.as_list() if self.removes else rows
        # Among several buckets, an unknown integer's is chosen by its spelling.
        if rows.dtype == tf.string or (state.has_only_integers and state.buckets <= 1):
            ids = self._look_up(rows.values, state, scope)
        elif rows.values.shape.rank and not rows.is_one_value:
            # Ids repeat in lists and masks, and spelling one costs more than finding its twin.
            distinct, places = tf.unique(tf.reshape(rows.values, [-1]))
            ids = self._look_up(tf.strings.as_string(distinct), state, scope)
            ids = tf.ensure_shape(tf.reshape(tf.gather(ids, places), tf.shape(rows.values)), rows.values.shape)
        else:
            ids = self._look_up(tf.strings.as_string(rows.values), state, scope)
        is_bucketed = self.unknown == "bucket"
        unknown_ids = (state.first_unknown, state.first_unknown + state.buckets) if is_bucketed else (-1, 0)
        scope.probe("vocabulary", rows.values, ids, unknown_ids=unknown_ids)
        if self.unknown == "error":
            problem = "the value is not in the vocabulary. Relabel it, or set `unknown: bucket` or `unknown: drop`."
            scope.check(rows, ids < 0, problem, is_lookup=True)
        result = self._with_ids(rows, ids, state.size)
        return scope.keep(result, ids >= 0) if self.removes else result

    def _with_ids(self, rows: Rows, ids: tf.Tensor, size: int) -> Rows:
        return rows.with_values(ids, id_count=size, padding_id=0 if self.padding else None)

    def _look_up(self, tokens: tf.Tensor, file: VocabularyFile, scope: Scope) -> tf.Tensor:
        """An unknown token gets its bucket, or else -1."""
        buckets = file.buckets if self.unknown == "bucket" else 0
        default = file.first_unknown if buckets == 1 else -1
        ids = scope.trace.tables.line_number(
            file.path, lines.escape_in_graph(tokens) if file.escaped else tokens, default
        )
        # Text that spells a reserved line is as unknown as any other.
        if file.padding:
            ids = tf.where(ids == 0, tf.constant(default, tf.int64), ids)
        if file.has_unknown_lines and buckets != 1:
            is_reserved = (ids >= file.first_unknown) & (ids < file.first_unknown + file.buckets)
            ids = tf.where(is_reserved, tf.constant(-1, tf.int64), ids)
        if buckets > 1:
            ids = tf.where(ids < 0, file.first_unknown + tf.strings.to_hash_bucket_fast(tokens, buckets), ids)
        return ids

    def _fixed_tokens(self, is_integer: bool) -> list[bytes]:
        given = self.values or name_lists.read(str(self.file))
        values = scalars.convert(given, np.int64 if is_integer else object).tolist()
        tokens = [b"%d" % value for value in values] if is_integer else values
        if len(set(tokens)) < len(tokens):
            repeated = collections.Counter(tokens).most_common(1)[0][0]
            raise RemapError(f"{self.file or '`values`'} lists {show(repeated)} twice. Keep one of them.")
        return tokens

    def _room(self, earlier: VocabularyFile | None) -> int | None:
        """How many more values fit."""
        if not self.capacity:
            return None
        taken = earlier.used if earlier else int(self.padding)
        return self.capacity - taken - (0 if earlier and earlier.buckets else self.buckets or 0)

    def _check_layout(self, earlier: VocabularyFile | None) -> None:
        room = self._room(earlier)
        if self.capacity and room is not None and room < (0 if earlier else 1):
            holder = "previous_graph's ids" if earlier else "one value and the unknown and padding ids"
            raise RemapError(f"{holder} need a `capacity` of {self.capacity - room + (not earlier):,}. Raise it.")
        if earlier and self.buckets and earlier.buckets and self.buckets != earlier.buckets:
            raise RemapError(
                f"it has {earlier.buckets} buckets for unknown values in previous_graph, and {self.buckets} would "
                f"change what those ids mean. Set `buckets: {earlier.buckets}`."
            )
        if earlier and self.padding != earlier.padding:
            raise RemapError(
                f"id 0 is {'kept for padding' if earlier.padding else 'that of a value'} in previous_graph. "
                f"Set `padding: {str(earlier.padding).lower()}`, or start afresh without previous_graph."
            )

    def _write(self, tokens: pa.Array, learning: Learning) -> VocabularyFile:
        room = self._room(learning.earlier)
        if self.capacity and room is not None and len(tokens) > room:
            raise RemapError(f"the values need a `capacity` of {self.capacity + len(tokens) - room:,}. Raise it.")
        layout = (self.buckets or 0, learning.dtype != tf.string, learning.earlier, self.padding, self.capacity)
        return vocabulary_file.write(learning.folder, learning.key, tokens, *layout)


def _tokens_of(file: VocabularyFile | None) -> list[bytes]:
    return [token for token in file.read() if token is not None] if file else []


def _without_known(table: pa.Table, learning: Learning) -> pa.Table:
    known = _tokens_of(learning.earlier)
    table = table.filter(pc.invert(pc.is_in(token_counts.as_text(table["token"]), pa.array(known, pa.large_binary()))))
    if learning.earlier.is_integer != (learning.dtype != tf.string):
        _refuse_respelt_numbers(known, token_counts.as_text(table["token"]).to_pylist())
    return table


def _refuse_respelt_numbers(known: list[bytes], new: list[bytes]) -> None:
    """After a change between text and integers, `007` or `7.0` would lose its id to `7`."""
    numbers = {int(match[1]): token for token in known if (match := _SPELT_INTEGER.fullmatch(token))}
    for token in new:
        if (match := _SPELT_INTEGER.fullmatch(token)) and int(match[1]) in numbers:
            raise RemapError(
                f"its feature has changed between text and integers, so {show(numbers[int(match[1])])} in "
                f"previous_graph is now {show(token)}, and would get another id. Give it its earlier type with `cast`."
            )
