"""A model behind its transform graph, as one SavedModel."""

import contextlib
import io
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

import tensorflow as tf

from tfx_remap import paths, publishing
from tfx_remap.errors import RemapError, show
from tfx_remap.graph import manifest
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.raw_schema import SCHEMA_FILE
from tfx_remap.serving import dataset, requests
from tfx_remap.serving.models import Model
from tfx_remap.serving.names import ClassNames
from tfx_remap.serving.tensor_requests import WITH_LENGTHS, TensorRequests
from tfx_remap.steps.rows import AnyTensor, Rows
from tfx_remap.steps.vocabulary_file import VocabularyFile

DESCRIPTION_DIR = os.path.join("assets.extra", "tfx_remap")
_DESCRIPTION = (manifest.FILE, f"metadata/{SCHEMA_FILE}", f"transformed_metadata/{SCHEMA_FILE}")
_EXAMPLES = [tf.TensorSpec([None], tf.string, name="examples")]


def write(graph: TransformGraph, keras_model: Any, path: str, threshold: float | None, overwrite: bool) -> None:
    model = Model(keras_model, graph)
    model.check_ids()
    publishing.check_target(path, ["saved_model.pb"], overwrite, ())
    archive = model.keras.export.ExportArchive()
    archive.track(keras_model)
    archive.track(graph.saved.module)
    for name, (function, signature) in _Signatures(graph, model, threshold).all().items():
        archive.add_endpoint(name, tf.function(function, input_signature=signature, autograph=False))
    with publishing.staging_for(path) as staging:
        folder = os.path.join(staging, "model")
        with contextlib.redirect_stdout(io.StringIO()):  # Keras prints every captured tensor
            archive.write_out(folder)
        for name in _DESCRIPTION:  # for `verify`
            paths.write(os.path.join(folder, DESCRIPTION_DIR, name), paths.read_bytes(os.path.join(graph.folder, name)))
        parts = {os.path.basename(part): part for part in paths.children(folder)}
        publishing.publish(parts, path, staging, overwrite=True, last="saved_model.pb")


class _Signatures:
    def __init__(self, graph: TransformGraph, model: Model, threshold: float | None) -> None:
        self._graph, self._model = graph, model
        self._threshold = model.threshold() if threshold is None else threshold
        self._label = _class_label(graph)

    def all(self) -> dict[str, tuple[Callable[..., Any], list[tf.TensorSpec]]]:
        graph, used = self._graph, self._model.input_names
        fixed = {name: f for name, f in graph.stored_features.items() if isinstance(f, tf.io.FixedLenFeature)}
        # Evaluator needs the labels, and may slice on any feature that has one value.
        singles = {name for name, f in fixed.items() if f.shape in ([], [1])} - graph.manifest.encodings.keys()
        evaluated = [name for name in fixed if name in graph.spec.labels or name in singles] or used
        signatures = {
            "serving_default": (lambda examples: self._predict(self._from_examples(examples, used)), _EXAMPLES),
            "transform_features": (lambda examples: self._from_examples(examples, evaluated), _EXAMPLES),
            "transformed_examples": (lambda examples: self._predict(dataset.parse(graph, examples, used)), _EXAMPLES),
            "model_inputs": (lambda examples: _plain(self._from_examples(examples, used)), _EXAMPLES),
        }
        # Neither is named "predict", which Evaluator would pick over serving_default.
        for name, with_lengths in {"tensors": False, WITH_LENGTHS: True}.items():
            if (plain := TensorRequests(graph, used, with_lengths)).is_possible:
                signatures[name] = (self._answering(plain), plain.signature)
        return signatures

    def _answering(self, plain: TensorRequests) -> Callable[..., dict[str, tf.Tensor]]:
        return lambda *tensors: self._predict(plain.transform(tensors))

    def _from_examples(self, examples: tf.Tensor, outputs: Collection[str]) -> dict[str, AnyTensor]:
        inputs = self._graph.raw_schema.parse(examples, sorted(self._graph.saved.inputs_of(outputs)))
        return requests.run(self._graph, inputs, outputs)

    def _predict(self, features: Mapping[str, AnyTensor]) -> dict[str, tf.Tensor]:
        outputs = self._model(features)
        if self._label:
            label, file = self._label
            scores = next(iter(outputs.values())) if len(outputs) == 1 else outputs.get(label)
            if scores is not None and scores.shape.rank in (1, 2):
                ids = self._class_ids(scores, label, file)[:, None]  # BulkInferrer fails on text of shape [rows]
                outputs = {**outputs, "class_id": ids, "class_name": ClassNames(file).gather(ids)}
        return outputs

    def _class_ids(self, scores: tf.Tensor, label: str, file: VocabularyFile) -> tf.Tensor:
        width = scores.shape[1] if scores.shape.rank == 2 else 1
        # A model may leave out the unknown and spare ids, if they come last.
        known = None if file.has_unknown_lines else file.used - file.buckets
        if width in (file.size, known):
            return tf.argmax(tf.reshape(scores, [-1, width]), axis=1)
        if width != 1 or known != 2 or file.padding:
            raise RemapError(
                f"The model gives {width} score(s), but the label {show(label)} has {file.size} ids. "
                f"Give its last layer len(graph.vocabulary({label!r})) units."
            )
        if self._threshold is None:
            raise RemapError(
                f"The model gives one score for the two classes of {show(label)}, and it may be a probability or a "
                "logit. Pass threshold=0.5 for a probability, or threshold=0 for a logit."
            )
        return tf.cast(tf.reshape(scores, [-1]) > self._threshold, tf.int64)


def _class_label(graph: TransformGraph) -> tuple[str, VocabularyFile] | None:
    """The one label that is a vocabulary's id for each row."""
    found = []
    for label in graph.spec.labels:
        feature = graph.spec.outputs[label]
        if feature.vocabulary and not feature.is_mask and label in graph.spec_outputs:
            after = feature.steps[feature.steps.index(feature.vocabulary) + 1 :]
            file = graph.manifest.vocabularies[str(feature.vocabulary.name)]
            shape = getattr(graph.stored_features[label], "shape", [])  # a list that may hold one value counts too
            is_one = len(shape) <= 1 and (shape in ([], [1]) or any(step.hides_classes for step in after))
            if is_one and all(step.keeps_class for step in after):
                found.append((label, file))
    return found[0] if len(found) == 1 else None


def _plain(features: Mapping[str, AnyTensor]) -> dict[str, tf.Tensor]:
    """Each feature as the values and row splits of its stored form."""
    tensors = {}
    for name, tensor in features.items():
        values, splits = stored_form(tensor)
        tensors.update({f"{name}/values": values, f"{name}/row_splits": splits})
    return tensors


def stored_form(tensor: AnyTensor) -> tuple[tf.Tensor, tf.Tensor]:
    """All values laid flat, and where each row's start."""
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.RaggedTensor.from_value_rowids(tensor.values, tensor.indices[:, 0], tensor.dense_shape[0])
    elif isinstance(tensor, tf.RaggedTensor) and tensor.shape.rank > 2:
        tensor = tensor.merge_dims(1, -1)
    rows = Rows.from_batch(tensor).flattened()
    return rows.values, rows.row_splits
