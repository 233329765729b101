"""The input schema, and what it means for the graph's signature."""

import functools
from collections.abc import Collection, Iterable
from typing import Any

import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

from tfx_remap import paths
from tfx_remap.errors import RemapError, shorten, show
from tfx_remap.graph import feature_lists, representations

SCHEMA_FILE = "schema.pbtxt"
WHOLE_NUMBERS = "remap_whole_numbers"
"""The tag of a float feature that is stored as it is, and had only whole numbers when its type was inferred."""


class _Renamed:
    """A feature whose column has another name than its tensor, which TensorFlow's own classes cannot say."""

    column = ""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Renamed) and self.column == other.column and super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = None  # type: ignore[assignment]


class _RenamedFixedLen(_Renamed, tf.io.FixedLenFeature):
    pass


class _RenamedVarLen(_Renamed, tf.io.VarLenFeature):
    pass


class RawSchema:
    def __init__(self, proto: schema_pb2.Schema) -> None:
        self.has_feature_lists = feature_lists.are_in(proto)
        try:
            self._representations = representations.of(proto)
            # tft reads a schema with feature lists only if it states every representation.
            self.proto = representations.stated(proto, self._representations) if self.has_feature_lists else proto
            self.flat_proto = feature_lists.flattened(self.proto) if self.has_feature_lists else proto
            """Of the columns that records are decoded to."""
            parsed = schema_utils.schema_as_feature_spec(self.flat_proto).feature_spec
        except (ValueError, KeyError, NotImplementedError) as error:
            cause = f"it has no feature {error}" if isinstance(error, KeyError) else str(error)
            raise RemapError(f"The schema cannot be used: {shorten(cause, 300)}. Correct it.") from None
        self.features: dict[str, Any] = {
            name: _with_column(name, parsed[name], self._representations[name]) for name in sorted(parsed)
        }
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
        limited = {feature.name for feature in self.flat_proto.feature if feature.value_count.max == 1}
        return frozenset(name for name in self.features if set(self.columns([name])) <= limited)

    @functools.cached_property
    def whole_numbers(self) -> frozenset[str]:
        return frozenset(feature.name for feature in self.flat_proto.feature if WHOLE_NUMBERS in feature.annotation.tag)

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
        kept = [name for name in self.features if name not in names]
        gone = {*self.columns([name for name in names if name in self.features])} - {*self.columns(kept)}
        proto = schema_pb2.Schema()
        proto.CopyFrom(self.proto)
        _remove(proto.feature, gone)
        _remove(proto.sparse_feature, names)
        for feature in proto.feature:
            if feature.name == feature_lists.STRUCT:
                _remove(feature.struct_domain.feature, {feature_lists.key_of(column) for column in gone})
        for group in proto.tensor_representation_group.values():
            for name in names:
                group.tensor_representation.pop(name, None)
        return RawSchema(proto)

    def with_list_names(self, named: Collection[str], only_named: bool) -> "RawSchema":
        """A feature list that the schema gives no name goes by its key, unless `named` has Transform's name for it."""
        tensors = {}
        for name, representation in self._representations.items():
            key = feature_lists.key_of(name)
            takes_key = key and name not in named and key not in self.features and (key in named or not only_named)
            tensors[str(key) if takes_key else name] = representation
        return RawSchema(representations.stated(self.proto, tensors))

    def with_groups(self, names: Collection[str]) -> "RawSchema":
        """Each step of the feature lists among `names` is one group, where the schema says how many values it has."""
        widths, tensors = feature_lists.step_widths(self.proto), representations.of(self.proto)
        for name, representation in tensors.items():
            width = widths.get(feature_lists.list_behind(representation) or "", 1)
            if name in names and width > 1 and not representation.ragged_tensor.partition:
                representation.ragged_tensor.partition.add(uniform_row_length=width)
        return RawSchema(representations.stated(self.proto, tensors))

    @functools.cached_property
    def even_lists(self) -> list[str]:
        """The feature lists whose steps all have one number of values, and so are lists or lists of groups."""
        widths = feature_lists.step_widths(self.proto)
        return [name for name in self.features if feature_lists.list_behind(self._representations[name]) in widths]

    def columns(self, names: Collection[str]) -> list[str]:
        """The columns that the inputs `names` are made from. For tf.Example, those are its keys."""
        return list(dict.fromkeys(key for name in names for key in columns_of(name, self.features[name])))

    def column_types(self, columns: Collection[str]) -> dict[str, int]:
        """What a format is asked to decode. The struct, which is no column, says that feature lists are expected."""
        types = {feature.name: feature.type for feature in self.flat_proto.feature if feature.name in columns}
        return {**types, feature_lists.STRUCT: schema_pb2.STRUCT} if self.has_feature_lists else types

    def stored_feature(self, name: str) -> Any:
        """How an input that passes through is read back from the stored tf.Examples."""
        feature = self.features[name]
        if isinstance(feature, tf.io.FixedLenFeature):
            return tf.io.FixedLenFeature(feature.shape, feature.dtype)
        if isinstance(feature, tf.io.VarLenFeature):
            return tf.io.VarLenFeature(feature.dtype)
        if self._is_feature_list(name):  # under the keys that Transform gives it
            lengths = tf.io.RaggedFeature.RowLengths(f"{name}$row_lengths_1")
            return feature._replace(value_key=f"{name}$ragged_values", partitions=(lengths, *feature.partitions[1:]))
        return feature

    def parse(self, records: tf.Tensor, names: Iterable[str] | None = None) -> dict[str, Any]:
        """The graph's inputs, or those in `names`, from a batch of serialized tf.Examples or tf.SequenceExamples."""
        context, lists, parsed = {}, {}, {}
        for name in self.features if names is None else names:
            feature = self.features[name]
            if isinstance(feature, _Renamed):
                parsed[name] = tf.io.parse_example(records, {feature.column: feature})[feature.column]
            elif self._is_feature_list(name):
                key = feature_lists.key_of(feature.value_key)
                lists[name] = feature._replace(value_key=key, partitions=feature.partitions[1:])
            else:
                context[name] = feature
        if context:  # a tf.SequenceExample is also the tf.Example of its context
            parsed.update(tf.io.parse_example(records, context))
        if lists:
            parsed.update(tf.io.parse_sequence_example(records, sequence_features=lists)[1])
        return parsed

    def _is_feature_list(self, name: str) -> bool:
        return feature_lists.list_behind(self._representations[name]) is not None


def _remove(entries: Any, names: Collection[str | None]) -> None:
    for position in reversed(range(len(entries))):
        if entries[position].name in names:
            del entries[position]


def _with_column(name: str, feature: Any, representation: schema_pb2.TensorRepresentation) -> Any:
    column = representation.dense_tensor.column_name or representation.varlen_sparse_tensor.column_name
    if column in ("", name):
        return feature
    renamed = (_RenamedFixedLen if isinstance(feature, tf.io.FixedLenFeature) else _RenamedVarLen)(*feature)
    renamed.column = column
    return renamed


def _from_bytes(serialized: bytes) -> RawSchema:
    return RawSchema(schema_pb2.Schema.FromString(serialized))


def columns_of(name: str, feature: Any) -> list[str]:
    """The values' key comes first."""
    if isinstance(feature, tf.io.SparseFeature):
        return [feature.value_key, *tf.nest.flatten(feature.index_key)]
    if isinstance(feature, tf.io.RaggedFeature):
        return [feature.value_key or name, *(part.key for part in feature.partitions if hasattr(part, "key"))]
    return [feature.column if isinstance(feature, _Renamed) else name]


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
