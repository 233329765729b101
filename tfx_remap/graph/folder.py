"""A Remap run's transform_graph folder, opened."""

import functools
import os
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_remap import paths
from tfx_remap.graph.manifest import Manifest
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.graph.saved_model import SavedGraph
from tfx_remap.steps.rows import AnyTensor, Rows


def find_graph(path: paths.AnyPath) -> str:
    """Takes a transform_graph folder, or the output folder that holds one."""
    path = paths.absolute(path)
    inner = os.path.join(path, "transform_graph")
    return inner if tf.io.gfile.exists(inner) else path


def read_raw_schema(graph_dir: str) -> RawSchema:
    return RawSchema.given(os.path.join(graph_dir, tft.TFTransformOutput.RAW_METADATA_DIR))


class TransformGraph:
    def __init__(self, path: paths.AnyPath) -> None:
        self.folder = find_graph(path)
        self.manifest = Manifest.read(self.folder)
        self.spec = self.manifest.spec
        self.raw_schema = read_raw_schema(self.folder)
        self.stored_features: dict[str, Any] = tft.TFTransformOutput(self.folder).transformed_feature_spec()

    @functools.cached_property
    def saved(self) -> SavedGraph:
        with tf.init_scope():
            for file in self.manifest.vocabularies.values():
                file.text()  # refuses a damaged one
            return SavedGraph(self.folder, self.manifest.input_splits)

    @functools.cached_property
    def output_scopes(self) -> dict[str, str]:
        """The name scope in which each of the spec's outputs is finished."""
        return {name: prefix for prefix, (name, step) in self.manifest.op_scopes.items() if step == "output"}

    @functools.cached_property
    def passed_outputs(self) -> set[str]:
        return set(filter(self.saved.is_input, self.saved.outputs))

    @functools.cached_property
    def computed_outputs(self) -> list[str]:
        return sorted(self.saved.outputs.keys() - self.passed_outputs)

    @functools.cached_property
    def inputs_read(self) -> set[str]:
        return self.saved.inputs_of(self.computed_outputs)

    @functools.cached_property
    def inputs_required(self) -> set[str]:
        """Those of the spec's outputs that are not labels. A user's function does not say which its labels are."""
        return self.inputs_read & self._feature_sources

    @functools.cached_property
    def spec_outputs(self) -> set[str]:
        """The spec's outputs that a user's function, if there is one, hands on as they are."""
        scopes = self.output_scopes
        return {
            name
            for name in scopes.keys() & self.saved.outputs.keys()
            if any(tensor.name.startswith(scopes[name]) for tensor in self.saved.copies(name))
        }

    @functools.cached_property
    def label_inputs(self) -> set[str]:
        """The inputs that only labels are made from."""
        return {s for label in self.spec.labels for s in self.spec.outputs[label].sources} - self._feature_sources

    @property
    def _feature_sources(self) -> set[str]:
        return {s for name, f in self.spec.outputs.items() if name not in self.spec.labels for s in f.sources}

    @property
    def decoded_bytes(self) -> int:
        """What the pixels of one row's outputs with a `store` take, before they are encoded and after decoding."""
        return sum(encoding.decoded_bytes for encoding in self.manifest.encodings.values())

    def decoded(self, name: str, tensor: AnyTensor) -> AnyTensor:
        """The pixels of an output that has a `store`. Any other is left as it is. It needs no saved model."""
        encoding = self.manifest.encodings.get(name)
        if not encoding or tensor.dtype != tf.string:
            return tensor
        rows = Rows.from_batch(tensor).as_files()
        return rows.with_values(encoding.decode(rows.values)).to_batch()

    def for_model(self, name: str, tensor: AnyTensor) -> AnyTensor:
        """An output as training and serving both see it: decoded, and if a list, ragged with its groups restored."""
        if name in self.manifest.encodings and tensor.dtype == tf.string:
            return self.decoded(name, tensor)
        if isinstance(tensor, tf.Tensor) or tensor.shape.rank != 2:
            return tensor
        if isinstance(self.stored_features[name], tf.io.SparseFeature):
            return tensor
        rows = Rows.from_batch(tensor)
        shape = self.manifest.element_shapes.get(name)
        if shape and name in self.spec_outputs:
            rows = Rows(tf.reshape(rows.values, [-1, *shape]), rows.row_splits // tf.TensorShape(shape).num_elements())
        return rows.to_batch()
