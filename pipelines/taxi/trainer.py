"""Predicts how a trip is paid for. Trainer calls `run_fn`."""

from typing import Any

import keras

import tfx_remap


def run_fn(args: Any) -> None:
    graph = tfx_remap.load(args.transform_graph_path)
    inputs, parts = {}, []
    for name in ("company", "area"):
        inputs[name] = keras.Input([1], name=name, dtype="int64")
        parts.append(keras.layers.Flatten()(keras.layers.Embedding(len(graph.vocabulary(name)), 8)(inputs[name])))
    for name, scale in (("fare", 1 / 20), ("trip_seconds", 1 / 1000)):
        inputs[name] = keras.Input([1], name=name)
        parts.append(keras.layers.Rescaling(scale)(inputs[name]))
    hidden = keras.layers.Dense(32, "relu")(keras.layers.Concatenate()(parts))
    model = keras.Model(inputs, keras.layers.Dense(len(graph.vocabulary("payment")), "softmax")(hidden))
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")

    batches = graph.dataset(args.train_files, batch_size=128, training=True, split_labels=True)
    batches = batches.map(lambda features, label: ({name: features[name] for name in inputs}, label))
    model.fit(batches.repeat(), steps_per_epoch=args.train_steps, verbose=0)
    graph.export(model, args.serving_model_dir)
