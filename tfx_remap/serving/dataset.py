"""Stored examples as a tf.data.Dataset."""

import math
import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfx_remap import paths
from tfx_remap.errors import RemapError, listing
from tfx_remap.graph.augmentation import Augmenter
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.steps.rows import AnyTensor, Rows

_SHUFFLE_BYTES = 256 << 20
_MOST_SHUFFLED = 100_000

Files = paths.AnyPath | Sequence[paths.AnyPath]


def parse(graph: TransformGraph, records: tf.Tensor, names: Sequence[str] | None = None) -> dict[str, AnyTensor]:
    features = {name: graph.stored_features[name] for name in names or graph.stored_features}
    return {name: graph.for_model(name, tensor) for name, tensor in tf.io.parse_example(records, features).items()}


def output_specs(graph: TransformGraph) -> dict[str, tf.TypeSpec]:
    traced = tf.function(lambda records: parse(graph, records), autograph=False)
    outputs = traced.get_concrete_function(tf.TensorSpec([None], tf.string)).structured_outputs
    return {name: tf.type_spec_from_value(tensor) for name, tensor in outputs.items()}


def list_files(files: Files) -> list[str]:
    found = []
    for given in [files] if isinstance(files, str | os.PathLike) else files:
        pattern = paths.absolute(given)
        with paths.accessing(pattern):
            if tf.io.gfile.isdir(pattern):
                matches = paths.children(pattern)
            else:
                matches = [pattern] if tf.io.gfile.exists(pattern) else sorted(tf.io.gfile.glob(pattern))
        if folders := [os.path.basename(path) for path in matches if tf.io.gfile.isdir(path)]:
            raise RemapError(f"{pattern} holds folders ({listing(folders)}). Name one split, such as Split-train.")
        if not matches:
            raise RemapError(f"No file matches {pattern}. Check the path.")
        found += matches
    if not found:
        raise RemapError("No files are given. Name the folder of a split, such as transformed_examples/Split-train.")
    return found


def build(
    graph: TransformGraph,
    files: Files,
    batch_size: int,
    training: bool,
    split_labels: bool,
    seed: int | None,
    shuffle_rows: int | None,
) -> tf.data.Dataset:
    names = list_files(files)
    labels = [label for label in graph.spec.labels if label in graph.stored_features]
    if split_labels and not labels:
        raise RemapError("split_labels needs the spec's `labels` among the stored features. List them there.")
    if training:
        shards = tf.data.Dataset.from_tensor_slices(names).shuffle(len(names), seed)
        records = shards.interleave(
            lambda name: tf.data.TFRecordDataset(name, "GZIP"), cycle_length=min(len(names), 16)
        )
        row_bytes = sum(64 + 4 * math.prod(getattr(f, "shape", [64])) for f in graph.stored_features.values())
        records = records.shuffle(shuffle_rows or max(1, min(_MOST_SHUFFLED, _SHUFFLE_BYTES // row_bytes)), seed)
    else:
        records = tf.data.TFRecordDataset(names, "GZIP")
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
