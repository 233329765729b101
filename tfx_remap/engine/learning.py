"""From batches' accumulators to states. One Beam stage serves any number of learnt steps."""

import collections
import os
import uuid
import zlib
from collections.abc import Iterable, Iterator

import apache_beam as beam

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine import analyzer_cache
from tfx_remap.engine.plans import Plans
from tfx_remap.engine.workers import Workers
from tfx_remap.steps.learnt import State

Parcel = bytes | str
"""An accumulator, or the file that holds a large one. Runners copy an element several times, and limit its size."""
Part = tuple[int, tuple[str, str, Parcel]]
"""A shard's number, with a span, a key and what was observed of it."""

_LARGEST_ELEMENT = 1 << 20
_LEAST_MERGED_BYTES = 32 << 20
_MOST_HELD_BYTES = 256 << 20


class Accumulators:
    """Merges within a worker, by span and key, before they outgrow its memory."""

    def __init__(self, plans: Plans, workers: Workers) -> None:
        self._plans, self._workers = plans, workers
        self._held: dict[tuple[str, str], list[bytes]] = collections.defaultdict(list)
        self._merged_bytes = self._fresh_bytes = 0

    @property
    def is_full(self) -> bool:
        return self._merged_bytes > _MOST_HELD_BYTES

    def add(self, span: str, key: str, accumulator: bytes) -> None:
        self._held[span, key].append(accumulator)
        self._fresh_bytes += len(accumulator)
        # Waiting for as much again keeps the work linear where merging shrinks nothing.
        if self._fresh_bytes > max(_LEAST_MERGED_BYTES, 2 * self._merged_bytes):
            merged = self.take()
            self._held.update({place: [accumulator] for place, accumulator in merged.items()})
            self._merged_bytes = sum(map(len, merged.values()))

    def take(self) -> dict[tuple[str, str], bytes]:
        def merged(place: tuple[str, str]) -> tuple[tuple[str, str], bytes]:
            parts = self._held.pop(place)
            return place, parts[0] if len(parts) == 1 else self._plans[place[1]].step.merge(parts)

        self._merged_bytes = self._fresh_bytes = 0
        largest_first = sorted(self._held, key=lambda place: -sum(map(len, self._held[place])))
        return dict(sorted(self._workers.map(merged, largest_first)))

    def parts(self) -> Iterator[Part]:
        """Empties it."""
        count = self._workers.count
        for (span, key), accumulator in self.take().items():
            shards = self._plans[key].step.shard(accumulator, count) if count > 1 else [(0, accumulator)]
            for shard, part in shards:
                yield (_slot(key, count) + shard) % count, (span, key, _parcel(part, self._workers))


def learn(parts: beam.PCollection, plans: Plans, workers: Workers, cache: str | None = None) -> beam.PCollection:
    """Each plan's key and state. What each span gave is left in the folder `cache`."""
    # So that a step that observed nothing is finished too.
    unseen = [(_slot(key, workers.count), (key, None)) for key in plans]
    every_key = parts.pipeline | "EveryKey" >> beam.Create(unseen, reshuffle=False)
    shards = parts | "GroupShards" >> beam.GroupByKey() | "MergeShards" >> beam.FlatMap(_merge, plans, workers, cache)
    grouped = (shards, every_key) | "AllKeys" >> beam.Flatten() | "GroupKeys" >> beam.GroupByKey()
    return grouped | "Finish" >> beam.FlatMap(_finish, plans, workers)


@untyped
def _merge(
    grouped: tuple[int, Iterable[tuple[str, str, Parcel]]], plans: Plans, workers: Workers, cache: str | None
) -> Iterator[tuple[int, tuple[str, Parcel]]]:
    """Span by span first, cache or no cache, so that both ways give the same states."""
    shard, parts = grouped
    with workers.reporting_errors():
        accumulators = Accumulators(plans, workers)
        for span, key, parcel in parts:
            accumulators.add(span, key, _opened(parcel))
        by_span = accumulators.take()
        if cache:
            analyzer_cache.write(cache, shard, by_span)
        for span, key in list(by_span):
            accumulators.add("", key, by_span.pop((span, key)))
        for (_, key), accumulator in accumulators.take().items():
            yield _slot(key, workers.count), (key, _parcel(plans[key].step.prune(accumulator), workers))


@untyped
def _finish(
    grouped: tuple[int, Iterable[tuple[str, Parcel | None]]], plans: Plans, workers: Workers
) -> Iterator[tuple[str, State]]:
    parcels: dict[str, list[Parcel]] = collections.defaultdict(list)
    for key, parcel in grouped[1]:
        parcels[key] += [] if parcel is None else [parcel]
    folder = os.path.join(workers.staging, "states", uuid.uuid4().hex)

    def finish(key: str) -> tuple[str, State]:
        return key, plans[key].finish(list(map(_opened, parcels[key])), folder)

    with workers.reporting_errors():
        yield from workers.map(finish, sorted(parcels))


def _slot(key: str, count: int) -> int:
    return zlib.crc32(key.encode(errors="surrogateescape")) % count


def _parcel(accumulator: bytes, workers: Workers) -> Parcel:
    if len(accumulator) <= _LARGEST_ELEMENT:
        return accumulator
    paths.write(path := os.path.join(workers.staging, "accumulators", uuid.uuid4().hex), accumulator)
    return path


def _opened(parcel: Parcel) -> bytes:
    return paths.read_bytes(parcel) if isinstance(parcel, str) else parcel
