"""The input schema, and what it means for the graph's signature."""

import functools
from collections.abc import Collection
from typing import Any

import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

from tfx_remap import paths
from tfx_remap.errors import RemapError, shorten, show

SCHEMA_FILE = "schema.pbtxt"


class RawSchema:
    def __init__(self, proto: schema_pb2.Schema) -> None:
        self.proto = proto
        if any(feature.type == schema_pb2.STRUCT for feature in proto.feature):
            raise RemapError("The schema has nested features, as for tf.SequenceExample. Remap reads tf.Example.")
        try:
            self.features: dict[str, Any] = dict(
                sorted(schema_utils.schema_as_feature_spec(proto).feature_spec.items())
            )
        except (ValueError, KeyError) as error:
            raise RemapError(f"The schema cannot be used: {shorten(str(error), 300)}. Correct it.") from None
        if not self.features:
            raise RemapError("The schema has no features. Check that the input has rows.")

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bytes, (self.proto.SerializeToString(),)

    @classmethod
    def given(cls, schema: "schema_pb2.Schema | paths.AnyPath") -> "RawSchema":
        """From a proto, a schema.pbtxt, or the folder that holds one."""
        if isinstance(schema, schema_pb2.Schema):
            return cls(schema)
        path = paths.absolute(schema)
        if tf.io.gfile.isdir(path):
            files = paths.children(path)
            path = files[0] if len(files) == 1 else f"{path}/{SCHEMA_FILE}"
        try:
            return cls(text_format.Parse(paths.read_text(path), schema_pb2.Schema()))
        except text_format.ParseError as error:
            raise RemapError(f"{path} is not a schema in text format: {shorten(str(error), 200)}") from None

    @functools.cached_property
    def singles(self) -> frozenset[str]:
        """Lists that the schema limits to one value."""
        return frozenset(feature.name for feature in self.proto.feature if feature.value_count.max == 1)

    @functools.cached_property
    def type_specs(self) -> dict[str, tf.TypeSpec]:
        return {name: type_spec(feature) for name, feature in self.features.items()}

    def with_files(self, names: Collection[str]) -> "RawSchema":
        """With an input of bytes for each name under the spec's `files`."""
        proto = schema_pb2.Schema()
        proto.CopyFrom(self.proto)
        for name in names:
            if name in self.features:
                raise RemapError(f"`files` would overwrite the input {show(name)}. Give the file's bytes another name.")
            proto.feature.extend(
                schema_utils.schema_from_feature_spec({name: tf.io.FixedLenFeature([1], tf.string)}).feature
            )
        return RawSchema(proto)

    def without(self, names: Collection[str]) -> "RawSchema":
        proto = schema_pb2.Schema()
        proto.CopyFrom(self.proto)
        del proto.feature[:]
        proto.feature.extend(feature for feature in self.proto.feature if feature.name not in names)
        return RawSchema(proto)

    def columns(self, names: Collection[str]) -> list[str]:
        """The tf.Example keys that the inputs `names` are parsed from."""
        return list(dict.fromkeys(key for name in names for key in columns_of(name, self.features[name])))


def _from_bytes(serialized: bytes) -> RawSchema:
    return RawSchema(schema_pb2.Schema.FromString(serialized))


def columns_of(name: str, feature: Any) -> list[str]:
    """The values' key comes first."""
    if isinstance(feature, tf.io.SparseFeature):
        return [feature.value_key, *tf.nest.flatten(feature.index_key)]
    if isinstance(feature, tf.io.RaggedFeature):
        return [feature.value_key or name, *(part.key for part in feature.partitions if hasattr(part, "key"))]
    return [name]


def type_spec(feature: Any) -> tf.TypeSpec:
    """Of a batch of the parsed feature."""
    if isinstance(feature, tf.io.FixedLenFeature):
        return tf.TensorSpec([None, *feature.shape], feature.dtype)
    if isinstance(feature, tf.io.VarLenFeature):
        return tf.SparseTensorSpec([None, None], feature.dtype)
    if isinstance(feature, tf.io.SparseFeature):
        return tf.SparseTensorSpec([None, *(None if size == -1 else size for size in feature.size)], feature.dtype)
    inner = [getattr(part, "length", None) for part in feature.partitions]
    return tf.RaggedTensorSpec([None, None, *inner], feature.dtype, 1 + inner.count(None), feature.row_splits_dtype)
