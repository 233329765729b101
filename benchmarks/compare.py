"""Checks that two runs stored the same rows, in any order.

Usage: python -m benchmarks.compare OUT_A OUT_B [FEATURE...]

The named float features may differ by 1e-4. All others must be equal bit for bit.
"""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_remap.compat import ExamplesToRecordBatchDecoder


def _rows(folder: Path, approximate: Sequence[str]) -> list[tuple[bytes, list[float]]]:
    rows = []
    files = sorted(map(str, folder.glob("*.gz")))
    for records in tf.data.TFRecordDataset(files, "GZIP").batch(256).as_numpy_iterator():
        batch = ExamplesToRecordBatchDecoder().DecodeBatch(records.tolist())
        digests, floats = [hashlib.md5() for _ in records], [[] for _ in records]  # type: ignore[var-annotated]
        for stored_name in sorted(batch.schema.names):
            name, column = stored_name.removesuffix("$ragged_values"), batch[stored_name]
            ends = column.offsets.to_pylist()
            is_text = pa.types.is_large_binary(column.type.value_type)
            values = column.values.to_pylist() if is_text else column.values.to_numpy()
            for row, digest in enumerate(digests):
                part = values[ends[row] : ends[row + 1]]
                digest.update(f"{name} {len(part)}".encode())
                if name in approximate:
                    floats[row] += part.tolist()
                else:
                    digest.update(repr(part).encode() if is_text else part)
        rows += zip((digest.digest() for digest in digests), floats, strict=True)
    return sorted(rows)


def compare(first: Path, second: Path, approximate: Sequence[str]) -> None:
    for split in ("train", "eval"):
        a, b = (_rows(out / "transformed_examples" / f"Split-{split}", approximate) for out in (first, second))
        if not a or [digest for digest, _ in a] != [digest for digest, _ in b]:
            sys.exit(f"The outputs differ in split {split}.")
        floats = [np.concatenate([values for _, values in rows]) for rows in (a, b)]
        np.testing.assert_allclose(*floats, atol=1e-4)


if __name__ == "__main__":
    compare(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
