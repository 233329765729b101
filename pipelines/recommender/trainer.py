"""Predicts whether a user clicks an item, from the items that they saw before. Trainer calls `run_fn`."""

import io
import os
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tfx_remap

WEIGHTS = "assets.extra/weights.npz"


def build_model(graph: Any, base_model: str | None) -> keras.Model:
    """`capacity` keeps the embedding's size, and `previous_graph` the meaning of its rows, so old weights fit."""
    inputs = {
        name: keras.Input(spec.shape[1:], name=name, dtype=spec.dtype.name)
        for name, spec in graph.output_specs.items()
        if name != "clicked"
    }
    items = keras.layers.Embedding(len(graph.vocabulary("items")), 8)
    recency = keras.layers.Dense(1, "sigmoid")(keras.layers.Reshape([-1, 1])(inputs["hours_ago"]))
    seen = keras.ops.cast(keras.ops.not_equal(inputs["history"], 0), "float32")[..., None]
    taste = keras.ops.sum(items(inputs["history"]) * recency * seen, axis=1)
    match = keras.ops.sum(taste * items(inputs["item"])[:, 0], axis=1, keepdims=True)
    model = keras.Model(inputs, keras.layers.Activation("sigmoid")(match))
    if base_model:
        with tf.io.gfile.GFile(os.path.join(base_model, WEIGHTS), "rb") as file:
            model.set_weights(list(np.load(io.BytesIO(file.read())).values()))
    return model


def run_fn(args: Any) -> None:
    graph = tfx_remap.load(args.transform_graph_path)
    model = build_model(graph, args.base_model)
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy")
    batches = graph.dataset(args.train_files, batch_size=128, training=True, split_labels=True)
    model.fit(batches.repeat(), steps_per_epoch=args.train_steps, verbose=0)
    graph.export(model, args.serving_model_dir)
    np.savez(weights := io.BytesIO(), *model.get_weights())
    with tf.io.gfile.GFile(os.path.join(args.serving_model_dir, WEIGHTS), "wb") as file:
        file.write(weights.getvalue())
