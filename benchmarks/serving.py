"""Served latency: Remap's export beside the hand-written tft graph, with the same model behind both."""

import functools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft
import tf_keras

from benchmarks.harness import in_process, interleaved, print_header, print_row, workload
from tfx_remap import load


def _model(names: list[str]) -> Any:
    """As light as can be, so that the graph is what gets timed."""
    inputs = {name: tf_keras.Input([1], name=name) for name in names}
    return tf_keras.Model(inputs, tf_keras.layers.Dense(10)(tf_keras.layers.Concatenate()(list(inputs.values()))))


def _export_by_hand(graph_dir: Path, model: Any, path: Path) -> None:
    """As in TFX's tutorials, but parsing only what the model uses."""
    output = tft.TFTransformOutput(str(graph_dir))
    model.tft_layer = output.transform_features_layer()
    features = {name: output.raw_feature_spec()[name] for name in model.input_names}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="examples")])
    def serve(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"scores": model(model.tft_layer(tf.io.parse_example(examples, features)))}

    tf.saved_model.save(model, str(path), signatures={"serving_default": serve})


def _session(path: Path) -> Any:
    """A TF1 Session, as TensorFlow Serving runs a model."""
    with tf.Graph().as_default():
        session = tf.compat.v1.Session()
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def["serving_default"]
        return session.make_callable(signature.outputs["scores"].name, [signature.inputs["examples"].name])


def main() -> None:
    data = workload("tabular", 20_000)
    records = list(
        tf.data.TFRecordDataset(list(map(str, data.glob("examples/Split-eval/*"))), "GZIP")
        .take(256)
        .as_numpy_iterator()
    )
    with tempfile.TemporaryDirectory() as name:
        temp = Path(name)
        in_process("execute", "transform", data, temp / "stock", "--function", "tabular")
        in_process("execute", "remap", data, temp / "remap")
        model = _model([*(f"cat{i}" for i in range(8)), *(f"num{i}" for i in range(4))])
        load(temp / "remap").export(model, temp / "ours")
        _export_by_hand(temp / "stock/transform_graph", model, temp / "theirs")
        sessions = {"Hand-written tft graph": _session(temp / "theirs"), "Remap": _session(temp / "ours")}
    np.testing.assert_allclose(*(run(records) for run in sessions.values()), rtol=1e-5)
    print_header("Microseconds a request", *sessions)
    for rows in (1, 256):
        request = np.array(records[:rows], object)
        seconds = interleaved({name: functools.partial(run, request) for name, run in sessions.items()}, rounds=2000)
        print_row([f"{rows} row(s)", *(f"{1e6 * value:.0f}" for value in seconds.values())])


if __name__ == "__main__":
    main()
