"""A vocabulary's accumulator: a table of distinct tokens, text or integers, and their counts."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

_HASHED_AT_ONCE = 1 << 18


def count(values: pa.Array) -> pa.Table:
    if pa.types.is_dictionary(values.type):
        counts = np.bincount(values.indices.to_numpy(), minlength=len(values.dictionary))
        return _table(values.dictionary, counts).filter(pa.array(counts > 0))
    if (table := _counted_in_range(values)) is not None:
        return table
    return _table(*pc.value_counts(values).flatten())


def summed(tables: Sequence[pa.Table]) -> pa.Table:
    whole = pa.concat_tables(tables)
    if (table := _counted_in_range(whole["token"], whole["count"])) is not None:
        return table
    encoded = whole["token"].dictionary_encode().chunks
    places = np.concatenate([chunk.indices.to_numpy() for chunk in encoded])
    return _table(encoded[-1].dictionary, np.bincount(places, whole["count"].to_numpy()).astype(np.int64))


def _counted_in_range(tokens: pa.Array | pa.ChunkedArray, weights: pa.ChunkedArray | None = None) -> pa.Table | None:
    """If they are integers that lie close together, for which a counter each is faster than hashing."""
    if tokens.type != pa.int64() or not len(tokens):
        return None
    numbers = tokens.to_numpy()
    least = int(numbers.min())
    if int(numbers.max()) - least >= len(numbers):
        return None
    counts = np.bincount(numbers - least, None if weights is None else weights.to_numpy())
    seen = np.flatnonzero(counts)
    return _table(pa.array(least + seen), counts[seen].astype(np.int64))


def sharded(table: pa.Table, shards: int) -> Iterator[tuple[int, pa.Table]]:
    """Every worker sends a token to the same shard."""
    tokens = as_text(table["token"])
    parts = (tokens[start : start + _HASHED_AT_ONCE].to_numpy() for start in range(0, len(tokens), _HASHED_AT_ONCE))
    owners = np.concatenate([tf.strings.to_hash_bucket_fast(part, shards).numpy() for part in parts])
    for shard in np.unique(owners).tolist():
        yield shard, table.filter(pa.array(owners == shard))


def by_frequency(table: pa.Table) -> pa.Table:
    """As tft orders them: ties in reverse byte order, integers as text."""
    keys = pa.table({"count": table["count"], "text": as_text(table["token"])}).combine_chunks()
    return table.take(pc.sort_indices(keys, sort_keys=[("count", "descending"), ("text", "descending")]))


def commonest(table: pa.Table, most: int | None) -> pa.Table:
    if most is None or len(table) <= most:
        return table
    counts = table["count"].to_numpy()
    least = np.partition(counts, -most)[-most] if most else np.inf  # spares sorting the rare ones
    return by_frequency(table.filter(pa.array(counts >= least)))[:most]


def as_text(tokens: pa.ChunkedArray) -> pa.ChunkedArray:
    return (tokens.cast(pa.large_string()) if tokens.type == pa.int64() else tokens).cast(pa.large_binary())


def _table(tokens: pa.Array, counts: pa.Array | np.ndarray) -> pa.Table:
    return pa.table({"token": tokens if tokens.type == pa.int64() else tokens.cast(pa.large_binary()), "count": counts})
