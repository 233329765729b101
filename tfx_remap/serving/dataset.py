"""Stored examples as a tf.data.Dataset."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfx_remap.errors import RemapError, listing
from tfx_remap.graph.augmentation import Augmenter
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.serving import stored_files
from tfx_remap.steps.rows import AnyTensor, Rows

_SHUFFLE_BYTES = 256 << 20
_MOST_SHUFFLED = 100_000
_MEASURED_ROWS = 32


def parse(graph: TransformGraph, records: tf.Tensor, names: Sequence[str] | None = None) -> dict[str, AnyTensor]:
    features = {name: graph.stored_features[name] for name in names or graph.stored_features}
    return {name: graph.for_model(name, tensor) for name, tensor in tf.io.parse_example(records, features).items()}


def output_specs(graph: TransformGraph) -> dict[str, tf.TypeSpec]:
    traced = tf.function(lambda records: parse(graph, records), autograph=False)
    outputs = traced.get_concrete_function(tf.TensorSpec([None], tf.string)).structured_outputs
    return {name: tf.type_spec_from_value(tensor) for name, tensor in outputs.items()}


def _rows_that_fit(files: Sequence[str]) -> int:
    """In the shuffle buffer, judged by the first few."""
    with tf.init_scope():
        sizes = [len(record.numpy()) for record in stored_files.records(files).take(_MEASURED_ROWS)]
    return max(1, min(_MOST_SHUFFLED, _SHUFFLE_BYTES * len(sizes) // (sum(sizes) + 1)))


def build(
    graph: TransformGraph,
    files: stored_files.Files,
    batch_size: int,
    training: bool,
    split_labels: bool,
    seed: int | None,
    shuffle_rows: int | None,
) -> tf.data.Dataset:
    names = stored_files.find(files)
    labels = [label for label in graph.spec.labels if label in graph.stored_features]
    if split_labels and not labels:
        raise RemapError("split_labels needs the spec's `labels` among the stored features. List them there.")
    records = stored_files.records(names, training, seed)
    if training:
        records = records.shuffle(shuffle_rows or _rows_that_fit(names), seed)
    unconverted = tf.autograph.experimental.do_not_convert
    batches = records.batch(batch_size).map(unconverted(lambda batch: parse(graph, batch)), tf.data.AUTOTUNE)
    if training and graph.spec.augment:
        augmenter = Augmenter(graph.spec, seed)
        changed = augmenter.names()
        if altered := sorted(changed - graph.spec_outputs - graph.passed_outputs):
            raise RemapError(f"`augment` changes {listing(altered)}, which the preprocessing_fn must return untouched.")

        def augment(batch: dict[str, AnyTensor]) -> dict[str, AnyTensor]:
            results = augmenter({name: Rows.from_batch(batch[name]) for name in changed}, graph.manifest.unit_range)
            return batch | {name: rows.to_batch() for name, rows in results.items()}

        batches = batches.map(unconverted(augment))  # one at a time, so that a seed gives the same draws

    def split(batch: dict[str, AnyTensor]) -> tuple[Any, Any]:
        answers = batch[labels[0]] if len(labels) == 1 else {label: batch[label] for label in labels}
        return {name: tensor for name, tensor in batch.items() if name not in labels}, answers

    return (batches.map(unconverted(split)) if split_labels else batches).prefetch(2)
