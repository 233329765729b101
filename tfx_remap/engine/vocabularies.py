"""From token counts to vocabulary files. One Beam stage serves any number of vocabularies."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfx_remap.compat import sum_by, untyped
from tfx_remap.errors import RemapError, show
from tfx_remap.graph import previous
from tfx_remap.steps import vocabulary_file
from tfx_remap.steps.scope import Tokens
from tfx_remap.steps.vocabulary import Vocabulary
from tfx_remap.steps.vocabulary_file import VocabularyFile

ShardCounts = tuple[tuple[str, int], bytes]
"""A vocabulary and one of its shards, with a table of tokens and counts."""

_Key = TypeVar("_Key")
_COUNTS = pa.schema([("token", pa.large_binary()), ("count", pa.int64())])
_MOST_HELD_BYTES = 128 << 20
_ELEMENT_BYTES = 4 << 20  # runners copy an element several times, and limit its size
_BY_FREQUENCY = [("count", "descending"), ("token", "descending")]  # as tft orders them


@dataclass(frozen=True)
class Plan:
    """How one vocabulary is made."""

    step: Vocabulary
    is_integer: bool
    earlier: VocabularyFile | None = None


def plans_of(
    steps: Mapping[str, Vocabulary], tokens: Sequence[Tokens], earlier: Mapping[str, VocabularyFile]
) -> dict[str, Plan]:
    plans: dict[str, Plan] = {}
    for found in tokens:
        name = found.vocabulary
        if (
            plans.setdefault(name, Plan(steps[name], found.is_integer, earlier.get(name))).is_integer
            != found.is_integer
        ):
            raise RemapError(
                f"The vocabulary {show(name)} is shared by text and by integers. "
                "Put `cast: {to: string}` before it, or give one of them another `name`."
            )
    return plans


def count(tokens: pa.Array) -> pa.Table:
    counted = pc.value_counts(tokens)
    return pa.table(counted.flatten(), schema=_COUNTS)


class Counter:
    """Sums batches' counts within a worker, and hands them on before they outgrow its memory."""

    def __init__(self, shards: int) -> None:
        self._shards = shards
        self._tables: dict[str, list[pa.Table]] = {}
        self._held = 0

    def add(self, counts: Iterable[tuple[str, pa.Table]]) -> Iterator[ShardCounts]:
        for name, table in counts:
            self._tables.setdefault(name, []).append(table)
            self._held += table.nbytes
        if self._held > _MOST_HELD_BYTES // 4:
            self._tables = {name: [_summed(tables)] for name, tables in self._tables.items()}
            self._held = 0
            if sum(tables[0].nbytes for tables in self._tables.values()) > _MOST_HELD_BYTES:
                yield from self.flush()

    def flush(self) -> Iterator[ShardCounts]:
        tables, self._tables, self._held = self._tables, {}, 0
        for name, parts in tables.items():
            table = _summed(parts)
            if self._shards == 1 or not len(table):
                yield from _elements((name, 0), table)
                continue
            shards = tf.strings.to_hash_bucket_fast(table["token"].to_numpy(), self._shards).numpy()
            for shard in np.unique(shards).tolist():
                yield from _elements((name, shard), table.filter(pa.array(shards == shard)))


def select(counts: beam.PCollection, plans: Mapping[str, Plan]) -> beam.PCollection:
    """(name, the best of each of its shards). A shard is pruned before it meets the others."""
    empty = counts.pipeline | "EveryVocabulary" >> beam.Create(
        [((name, 0), _packed(_COUNTS.empty_table())) for name in plans]
    )
    return (
        (counts, empty)
        | beam.Flatten()
        | "GroupShards" >> beam.GroupByKey()
        | "PruneShards" >> beam.FlatMap(prune, plans)
        | "GroupVocabularies" >> beam.GroupByKey()
    )


def write(folder: str, name: str, shards: Iterable[bytes], plan: Plan) -> VocabularyFile:
    step, earlier = plan.step, plan.earlier.read() if plan.earlier else None
    if step.values:
        tokens = previous.new_fixed_tokens(name, step.fixed_tokens(plan.is_integer), earlier or [])
    else:
        table = _best(pa.concat_tables(map(_unpacked, shards)), step.top_k)
        if step.order == "frequency":
            table = table.sort_by(_BY_FREQUENCY)
        else:
            keys = table["token"].cast(pa.large_string()).cast(pa.int64()) if plan.is_integer else table["token"]
            table = table.take(pc.sort_indices(keys))
        tokens = table["token"].to_numpy().tolist()
    if not tokens and not earlier:
        cause = "Lower `min_count`, and check" if step.min_count else "Check"
        raise RemapError(
            f"The vocabulary {show(name)} has no values. {cause} that the analysed splits have this feature in rows "
            "that are neither dropped nor bad, or list its `values`."
        )
    return vocabulary_file.write(folder, name, tokens, step.buckets or 0, plan.is_integer, earlier)


@untyped
def prune(grouped: tuple[tuple[str, int], Iterable[bytes]], plans: Mapping[str, Plan]) -> Iterator[tuple[str, bytes]]:
    (name, _), parts = grouped
    plan, tables, held = plans[name], [_COUNTS.empty_table()], 0
    for part in parts:
        tables.append(_unpacked(part))
        held += len(part)
        if held > max(_MOST_HELD_BYTES, 2 * tables[0].nbytes):
            tables = [_summed(tables)]
            held = tables[0].nbytes
    table = _summed(tables)
    if plan.step.min_count:
        table = table.filter(pc.greater_equal(table["count"], plan.step.min_count))
    if plan.earlier and len(table):
        known = pa.array([token for token in plan.earlier.read() if token is not None], pa.large_binary())
        table = table.filter(pc.invert(pc.is_in(table["token"], known)))
    return _elements(name, _best(table, plan.step.top_k))


def _best(table: pa.Table, top_k: int | None) -> pa.Table:
    return table.sort_by(_BY_FREQUENCY)[:top_k] if top_k and len(table) > top_k else table


def _summed(tables: list[pa.Table]) -> pa.Table:
    filled = [table for table in tables if len(table)] or tables[:1]
    return filled[0] if len(filled) == 1 else sum_by(pa.concat_tables(filled), "token", "count")


def _elements(key: _Key, table: pa.Table) -> Iterator[tuple[_Key, bytes]]:
    """At least one, so that a vocabulary with no counts is still written."""
    rows = max(len(table) * _ELEMENT_BYTES // (table.nbytes + 1), 1)
    return ((key, _packed(table[start : start + rows])) for start in range(0, len(table) or 1, rows))


def _packed(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _unpacked(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()
