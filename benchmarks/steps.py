"""Each step through each interface: a run, tf.data, and the served graph.

The component and the command line both call the engine that `run` calls.
"""

import functools
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks import workloads
from benchmarks.harness import interleaved, print_header, print_row
from tfx_remap import Spec, load, run
from tfx_remap.formats import tfrecord

ROWS, BATCH = 100_000, 256
WORDS = [f"word{i}" for i in range(1000)]

_Maker = Callable[[np.random.Generator], list[Any]]
MAKERS: dict[str, _Maker] = {
    "word": lambda rng: [b"word%d" % rng.integers(1000)],
    "id": lambda rng: [int(rng.integers(100))],
    "ids": lambda rng: rng.integers(100, size=4 * rng.integers(1, 10)).tolist(),
    "digits": lambda rng: [b"%d" % rng.integers(10**6)],
    "text": lambda rng: [b" Some Words %d and more words " % rng.integers(1000)],
    "packed": lambda rng: [rng.bytes(4 * rng.integers(1, 40))],
    "tensor": lambda rng: [
        tf.make_tensor_proto(rng.integers(100, size=rng.integers(2, 40), dtype="i4")).SerializeToString()
    ],
    "path": lambda rng: [b"data/train/class%d/%d.jpg" % (rng.integers(20), rng.integers(10**6))],
}
CASES: list[tuple[str, dict[str, Any]]] = [
    ("word", {"relabel": {"mapping": {word: i % 7 for i, word in enumerate(WORDS)}}}),
    ("word", {"vocabulary": {"values": WORDS}}),
    ("id", {"one_hot": {"depth": 100}}),
    ("ids", {"multi_hot": {"depth": 100}}),
    ("ids", {"strip": {"every": 3}}),
    ("packed", {"decode_raw": {"dtype": "int32"}}),
    ("ids", {"group": {"size": 4}}),
    ("ids", {"pad": {"length": 40, "value": -1}}),
    ("ids", {"fill_missing": {"value": -1}}),
    ("text", {"split": {}}),
    ("text", {"clean_text": {"lower": True, "trim": True}}),
    ("digits", {"cast": {"to": "int64"}}),
    ("path", {"path_part": {"index": -2}}),
    ("ids", {"strip": {"keep_last": 8}}),
    ("text", {"replace": {"pattern": "[0-9]+", "by": "#"}}),
    ("tensor", {"parse_tensor": {"dtype": "int32"}}),
    ("word", {"hash": {"buckets": 1000}}),
    ("id", {"clip": {"min": 10, "max": 90}}),
    ("id", {"log1p": {}}),
    ("id", {"scale": {"to": "z_score"}}),
    ("id", {"bucketize": {"buckets": 10}}),
]


def _drain(dataset: tf.data.Dataset) -> None:
    dataset.reduce(0, lambda total, batch: total + tf.size(batch["x"]))


def _measure(kind: str, step: dict[str, Any], folder: Path) -> list[str]:
    rng = np.random.default_rng(11)
    records = [workloads.serialize({"x": MAKERS[kind](rng)}) for _ in range(ROWS)]
    (folder / "rows.gz").write_bytes(tfrecord.compressed(records))
    spec = Spec(features={"x": {"steps": [step]}})
    start = time.perf_counter()
    run(spec, folder / "rows.gz", folder / "out")
    seconds = time.perf_counter() - start

    graph = load(folder / "out")
    dtype = tf.int64 if kind.startswith("id") else tf.string
    features = {"x": tf.io.VarLenFeature(dtype) if kind == "ids" else tf.io.FixedLenFeature([1], dtype)}
    parsed = (
        tf.data.Dataset.from_tensor_slices(records)
        .batch(BATCH)
        .map(lambda batch: tf.io.parse_example(batch, features))
        .cache()
    )
    function = functools.partial(graph.transform, batched=True) if spec.learns else spec.as_function(batched=True)
    mapped = interleaved({"": functools.partial(_drain, parsed.map(function))}, 3)[""]
    serve = tf.function(lambda batch: graph.transform(tf.io.parse_example(batch, features), batched=True))
    served = interleaved({str(n): functools.partial(serve, tf.constant(records[:n])) for n in (1, BATCH)}, 100)
    return [f"{seconds:.1f}", f"{1e6 * mapped / ROWS:.2f}", *(f"{1e6 * value:.0f}" for value in served.values())]


def main() -> None:
    print_header(
        "Step", f"Run of {ROWS:,} rows, s", "tf.data, µs a row", "Served, 1 row, µs", f"Served, {BATCH} rows, µs"
    )
    for kind, step in CASES:
        with tempfile.TemporaryDirectory() as temp:
            title = "strip: keep_last" if "keep_last" in str(step) else next(iter(step))
            print_row([f"`{title}`", *_measure(kind, step, Path(temp))])


if __name__ == "__main__":
    main()
