"""Relabelling in tf.data: Remap beside tf.py_function and a hand-written table with the same check."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from benchmarks.harness import interleaved, print_header, print_row
from tfx_remap import Spec

MAPPING = {0: 0, 1: 6, 2: 1, 3: 2, 4: 3, 5: 4, 6: 9, 7: 5, 8: 7, 9: 8}


def by_hand() -> Callable[[tf.Tensor], tf.Tensor]:
    pairs = tf.lookup.KeyValueTensorInitializer(list(MAPPING), list(MAPPING.values()), tf.int64, tf.int64)
    table = tf.lookup.StaticHashTable(pairs, -1)

    def relabel(label: tf.Tensor) -> tf.Tensor:
        found = table.lookup(label)
        tf.debugging.Assert(tf.reduce_all(found >= 0), ["unknown label", label])
        return found

    return relabel


def in_python(label: tf.Tensor) -> tf.Tensor:
    return tf.py_function(lambda value: np.vectorize(MAPPING.__getitem__)(value.numpy()), [label], tf.int64)


def _total(dataset: tf.data.Dataset) -> int:
    return int(dataset.reduce(np.int64(0), lambda total, labels: total + tf.reduce_sum(labels)))


def main() -> None:
    spec = Spec(features={"label": {"steps": [{"relabel": {"mapping": MAPPING}}]}})
    functions = {"tf.py_function": in_python, "Hand-written table": by_hand(), "Remap": spec.as_function()}
    print_header("Microseconds an element", *functions)
    for title, shape in (("one row", [20_000]), ("a batch of 256", [10_000, 256])):
        labels = tf.data.Dataset.from_tensor_slices(np.random.default_rng(0).integers(10, size=shape))
        counts = {name: shape[0] // (20 if function is in_python else 1) for name, function in functions.items()}
        mapped = {name: labels.take(counts[name]).map(function) for name, function in functions.items()}
        if len({_total(dataset.take(100)) for dataset in mapped.values()}) != 1:
            raise SystemExit("The outputs differ.")
        seconds = interleaved({name: functools.partial(_total, dataset) for name, dataset in mapped.items()}, rounds=9)
        print_row([title, *(f"{1e6 * seconds[name] / counts[name]:.1f}" for name in functions)])


if __name__ == "__main__":
    main()
