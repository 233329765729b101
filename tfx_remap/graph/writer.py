"""Saves a spec as a transform graph in tft's layout.

tft's own writer traces a function four times, because it cannot know the analyzers' results
beforehand. Here they are known, so one trace is enough.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

from tfx_remap import paths
from tfx_remap.errors import RemapError
from tfx_remap.graph import transform_fn
from tfx_remap.graph.manifest import Manifest
from tfx_remap.graph.raw_schema import SCHEMA_FILE, RawSchema
from tfx_remap.spec.model import Spec
from tfx_remap.steps.lookups import Tables
from tfx_remap.steps.scope import Trace

_LAYOUT = tft.TFTransformOutput
_ASSET_MAP = os.path.join(_LAYOUT.TRANSFORMED_METADATA_DIR, _LAYOUT.ASSET_MAP)


def write_graph(graph_dir: str, spec: Spec, schema: RawSchema, states: Mapping[str, Any]) -> None:
    trace = Trace(Tables("save"), states)

    def function(inputs: dict[str, Any]) -> dict[str, Any]:
        outputs = transform_fn.transform(spec, inputs, schema.singles, trace)
        if not outputs:
            raise RemapError("The spec leaves no feature. Take one out of `omit`.")
        return outputs

    module = tf.Module()
    module.transform_fn = tf.function(function, autograph=False).get_concrete_function(schema.type_specs)
    module.resources = trace.tables.resources
    with paths.accessing(graph_dir):
        tf.saved_model.save(module, os.path.join(graph_dir, _LAYOUT.TRANSFORM_FN_DIR))
    _write_schema(os.path.join(graph_dir, _LAYOUT.TRANSFORMED_METADATA_DIR), _transformed_schema(spec, schema, trace))
    write_metadata(graph_dir, schema, Manifest.of(spec, trace))


def write_metadata(graph_dir: str, schema: RawSchema, manifest: Manifest) -> None:
    """The raw schema, the manifest, and the names under which tft finds the vocabularies."""
    _write_schema(os.path.join(graph_dir, _LAYOUT.RAW_METADATA_DIR), schema.proto)
    asset_map = read_asset_map(graph_dir)
    ours = {name: os.path.basename(file.path) for name, file in manifest.vocabularies.items()}
    for name in sorted(ours.keys() & asset_map.keys()):
        raise RemapError(f"The spec and the preprocessing_fn both have a vocabulary named {name!r}. Rename one.")
    paths.write(os.path.join(graph_dir, _ASSET_MAP), json.dumps({**asset_map, **ours}))
    manifest.write(graph_dir)


def read_asset_map(graph_dir: str) -> dict[str, str]:
    path = os.path.join(graph_dir, _ASSET_MAP)
    return json.loads(paths.read_text(path)) if tf.io.gfile.exists(path) else {}


def _write_schema(folder: str, schema: schema_pb2.Schema) -> None:
    paths.write(os.path.join(folder, SCHEMA_FILE), text_format.MessageToString(schema))


def _transformed_schema(spec: Spec, schema: RawSchema, trace: Trace) -> schema_pb2.Schema:
    features, domains = {}, {}
    for name in spec.passed_through(schema.features):
        features[name] = schema.stored_feature(name)
    for name in spec.outputs:
        rows = trace.outputs[name]
        shape = rows.values.shape[1:].as_list()
        features[name] = tf.io.VarLenFeature(rows.dtype) if rows.is_list else tf.io.FixedLenFeature(shape, rows.dtype)
        if rows.id_count:
            domains[name] = schema_pb2.IntDomain(min=0, max=rows.id_count - 1, is_categorical=True)
    return schema_utils.schema_from_feature_spec(features, domains)
