"""A Keras 3 or tf_keras model, seen as a function of a graph's outputs."""

import importlib
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_remap.errors import RemapError, show, suggest
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.serving import dataset, requests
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
        self._graph = graph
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

    def check_ids(self) -> None:
        """Tries each input's highest id, which finds an embedding that is too small however deep it lies."""
        highest = {name: id for name, id in highest_ids(self._graph).items() if name in self.input_names}
        if not highest or self._takes(highest) or not self._takes({}):
            return
        name = next((name for name in highest if not self._takes({name: highest[name]})), next(iter(highest)))
        raise RemapError(
            f"{show(name)} has ids up to {highest[name]}, but the model fails on that id. "
            f"Give its embedding {highest[name] + 1} rows, and train it on this graph's examples."
        )

    def _takes(self, ids: Mapping[str, int]) -> bool:
        specs = dataset.output_specs(self._graph)
        try:
            with tf.device("CPU"):  # a GPU answers an id that is out of range with zeros
                inputs = zip(self.input_names, self._inputs, strict=True)
                self({name: _one_row(specs[name], declared, ids.get(name)) for name, declared in inputs})
        except (tf.errors.OpError, ValueError, TypeError, RemapError):
            return False
        return True

    def threshold(self) -> float | None:
        """Where one output unit crosses from class 0 to class 1, if the model says."""
        activation = getattr(self.model.layers[-1], "activation", None)
        if getattr(activation, "__name__", None) == "sigmoid":
            return 0.5
        loss = getattr(self.model, "loss", None)
        return 0.0 if hasattr(loss, "get_config") and loss.get_config().get("from_logits") else None  # type: ignore[union-attr]


def highest_ids(graph: TransformGraph) -> dict[str, int]:
    """Of each output that holds ids."""
    schema = tft.TFTransformOutput(graph.folder).transformed_metadata.schema
    highest = {f.name: f.int_domain.max for f in schema.feature if f.int_domain.is_categorical and f.int_domain.max > 0}
    for name, feature in graph.spec.outputs.items():  # a filler that is no id leaves the schema without a range
        if feature.vocabulary and name in graph.spec_outputs:
            after = feature.steps[feature.steps.index(feature.vocabulary) + 1 :]
            if all(step.pads or step.fills_missing or step.only_removes for step in after):
                highest.setdefault(name, graph.manifest.vocabularies[str(feature.vocabulary.name)].size - 1)
    return highest


def _one_row(spec: tf.TypeSpec, declared: Any, value: int | None) -> AnyTensor:
    """A batch of one row, filled with `value` or else with zeros."""
    shape = [side or 1 for side in spec.shape]
    if len(declared.shape) == len(shape):
        shape[1:] = [ours or theirs or 1 for ours, theirs in zip(spec.shape[1:], declared.shape[1:], strict=True)]
    dense = tf.zeros(shape, spec.dtype) if value is None else tf.fill(shape, tf.constant(value, spec.dtype))
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_tensor(dense, ragged_rank=spec.ragged_rank)
    return tf.sparse.from_dense(dense) if isinstance(spec, tf.SparseTensorSpec) else dense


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
