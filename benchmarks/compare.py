"""Checks that two runs stored the same rows, in any order.

Usage: python -m benchmarks.compare OUT_A OUT_B [FEATURE...]

Of the named features, floats may differ by 1e-4, and the ids of quantile buckets by one in a tenth of the rows, which
is tft's own error. All other features must be equal bit for bit.
"""

import collections
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder


def _mixed(numbers: np.ndarray) -> np.ndarray:
    numbers = (numbers ^ (numbers >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return numbers ^ (numbers >> np.uint64(29))


def _row_hashes(column: pa.Array) -> np.ndarray:
    """Of each row's values, in their order."""
    ends, values = column.offsets.to_numpy(), column.flatten().to_numpy(zero_copy_only=False)
    if values.dtype == object:
        values = tf.strings.to_hash_bucket_fast(values, 2**62).numpy()
    places = (np.arange(len(values)) - np.repeat(ends[:-1], np.diff(ends)) + 1).astype(np.uint64)
    bits = values.view(f"u{values.itemsize}").astype(np.uint64)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(_mixed(bits + _mixed(places)))])
    return sums[ends[1:]] - sums[ends[:-1]]


def _rows(folder: Path, approximate: Sequence[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """A hash of each row's exact features, and the values of the others, in the order of the hashes."""
    hashes, others = [], collections.defaultdict(list)
    files = sorted(map(str, folder.glob("*.gz")))
    is_large = len(next(iter(tf.data.TFRecordDataset(files, "GZIP"))).numpy()) > 100_000
    for records in tf.data.TFRecordDataset(files, "GZIP").batch(16 if is_large else 8192).as_numpy_iterator():
        batch = ExamplesToRecordBatchDecoder().DecodeBatch(records.tolist())
        hashed = np.zeros(len(records), np.uint64)
        for name, column in sorted((n.removesuffix("$ragged_values"), batch[n]) for n in batch.schema.names):
            if name in approximate:
                others[name].append(column)
            is_exact = name not in approximate
            hashed = _mixed(hashed + (_row_hashes(column) if is_exact else np.diff(column.offsets).astype(np.uint64)))
        hashes.append(hashed)
    joined = {name: pa.concat_arrays(parts) for name, parts in others.items()}
    # Rows that are equal otherwise are told apart by their first value.
    firsts = [np.append(c.flatten(), 0)[c.offsets.to_numpy()[:-1]] for c in list(joined.values())[-1:]]
    order = np.lexsort([*firsts, np.concatenate(hashes)])
    return np.concatenate(hashes)[order], {name: c.take(order).flatten().to_numpy() for name, c in joined.items()}


def compare(first: Path, second: Path, approximate: Sequence[str]) -> None:
    for split in ("train", "eval"):
        (a, near_a), (b, near_b) = (
            _rows(out / f"transformed_examples/Split-{split}", approximate) for out in (first, second)
        )
        if not np.array_equal(a, b):
            sys.exit(f"The outputs differ in split {split}.")
        for name in approximate:
            if near_a[name].dtype.kind == "f":
                np.testing.assert_allclose(near_a[name], near_b[name], atol=1e-4, err_msg=name)
            elif (gaps := np.abs(near_a[name] - near_b[name])).max() > 1 or gaps.mean() > 0.1:
                sys.exit(f"The buckets of {name} differ in split {split}.")


if __name__ == "__main__":
    compare(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
