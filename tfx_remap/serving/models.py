"""A Keras 3 or tf_keras model, seen as a function of a graph's outputs."""

import importlib
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfx_remap.errors import RemapError, show, suggest
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.serving import requests
from tfx_remap.steps.rows import AnyTensor


class Model:
    def __init__(self, model: Any, graph: TransformGraph) -> None:
        packages = [cls.__module__.partition(".")[0] for cls in type(model).__mro__]
        package = next((name for name in packages if name in ("keras", "tf_keras")), None)
        if package is None or not getattr(model, "inputs", None):
            raise RemapError(
                "export takes a Keras model built on keras.Input layers, each named after an output of the spec."
            )
        self.keras, self.model = importlib.import_module(package), model
        self._structure = model.input if hasattr(model, "input") else model.inputs[0]
        keys = self._structure if isinstance(self._structure, Mapping) else None
        # tf.nest orders a dict by its keys.
        self._inputs = tf.nest.flatten(self._structure)
        self.input_names = sorted(keys) if keys else [tensor.name.partition(":")[0] for tensor in self._inputs]
        for name in self.input_names:
            if name not in graph.stored_features:
                advice = suggest(name, graph.stored_features)
                raise RemapError(f"The model's input {show(name)} is not an output of the graph. {advice}")
            if name in graph.spec.labels:
                raise RemapError(f"The model takes the label {show(name)}, which requests lack. Remove that input.")

    def __call__(self, features: Mapping[str, AnyTensor]) -> dict[str, tf.Tensor]:
        """One output is called `scores`. Several keep their names."""
        fed = [_like(name, features[name], given) for name, given in zip(self.input_names, self._inputs, strict=True)]
        outputs = self.model(tf.nest.pack_sequence_as(self._structure, fed), training=False)
        if isinstance(outputs, Mapping):
            return dict(outputs)
        flat = tf.nest.flatten(outputs)
        return {"scores": flat[0]} if len(flat) == 1 else dict(zip(self.model.output_names, flat, strict=True))

    def threshold(self) -> float | None:
        """Where one output unit crosses from class 0 to class 1, if the model says."""
        activation = getattr(self.model.layers[-1], "activation", None)
        if getattr(activation, "__name__", None) == "sigmoid":
            return 0.5
        loss = getattr(self.model, "loss", None)
        return 0.0 if hasattr(loss, "get_config") and loss.get_config().get("from_logits") else None  # type: ignore[union-attr]


def _like(name: str, tensor: AnyTensor, declared: Any) -> AnyTensor:
    """`tensor` as the keras.Input `declared` takes it."""
    spec = getattr(declared, "type_spec", None)
    if getattr(declared, "sparse", False) or isinstance(spec, tf.SparseTensorSpec):
        tensor = tensor.to_sparse() if isinstance(tensor, tf.RaggedTensor) else tensor
    elif isinstance(tensor, tf.RaggedTensor):
        if not (getattr(declared, "ragged", False) or isinstance(spec, tf.RaggedTensorSpec)):
            if not tf.TensorShape(declared.shape[1:]).is_fully_defined():
                raise RemapError(
                    f"{show(name)} is a list, and the model's input is dense. Declare it with ragged=True, "
                    "or end its steps with `pad` or `multi_hot`."
                )
            # A list that always had this length in training. A request with another length is an error.
            tensor = requests.fit(name, tensor, tf.TensorSpec(declared.shape, tensor.dtype), batched=True)
    elif isinstance(tensor, tf.Tensor):
        shape = tf.TensorShape(declared.shape)
        if {tensor.shape.rank, shape.rank} == {1, 2} and tensor.shape[1:].num_elements() == 1:
            tensor = tf.reshape(tensor, [-1, 1][: shape.rank])
        if not shape[1:].is_compatible_with(tensor.shape[1:]):
            raise RemapError(
                f"The model's input {show(name)} has shape {shape[1:]}, but the graph gives {tensor.shape[1:]}. "
                "Train the model on this graph's examples."
            )
    dtype = tf.as_dtype(declared.dtype)
    if dtype != tensor.dtype and tf.string in (dtype, tensor.dtype):
        raise RemapError(f"The model's input {show(name)} is {dtype.name}, but the graph gives {tensor.dtype.name}.")
    return tensor if dtype == tensor.dtype else tf.cast(tensor, dtype)
