"""tf.SequenceExample in a schema.

TFX describes its feature lists as the children of one struct. Inside Remap each is two flat columns: a row's
values, and the length of each step. So the engine handles it as it does any other ragged feature.
"""

import math
import re
from typing import NamedTuple

from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.errors import RemapError, show
from tfx_remap.graph import representations

STRUCT = "##SEQUENCE##"
_LENGTHS = re.compile(rf"{STRUCT}/(\d+)\.(.*)", re.DOTALL)


class Lengths(NamedTuple):
    """The column of how many groups of `group_size` values each step of the feature list `key` has."""

    key: str
    group_size: int

    @property
    def column(self) -> str:
        return f"{STRUCT}/{self.group_size}.{self.key}"

    @classmethod
    def in_column(cls, column: str) -> "Lengths | None":
        return cls(found[2], int(found[1])) if (found := _LENGTHS.fullmatch(column)) else None


def values_column(key: str) -> str:
    """Also the name that Transform gives a feature list that the schema does not name."""
    return f"{STRUCT}.{key}"


def key_of(column: str) -> str | None:
    """The feature list whose values `column` holds."""
    return column.removeprefix(f"{STRUCT}.") if column.startswith(f"{STRUCT}.") else None


def is_context(column: str) -> bool:
    return not column.startswith(STRUCT)


def are_in(schema: schema_pb2.Schema) -> bool:
    nested = [feature.name for feature in schema.feature if feature.type == schema_pb2.STRUCT]
    for name in nested:
        if name != STRUCT:
            raise RemapError(
                f"The schema has the nested feature {show(name)}. Only {STRUCT}, for the feature lists of "
                "tf.SequenceExample, may be nested. Give the others plain names such as `pet.kind`."
            )
    return bool(nested)


def list_behind(representation: schema_pb2.TensorRepresentation) -> str | None:
    steps = representation.ragged_tensor.feature_path.step
    return steps[1] if len(steps) == 2 else None


def flattened(schema: schema_pb2.Schema) -> schema_pb2.Schema:
    """A schema of plain columns from which the same tensors are made."""
    tensors, types = representations.of(schema), {child.name: child.type for child in _children(schema)}
    columns = {}
    for name, representation in tensors.items():
        if (key := list_behind(representation)) is None:
            continue
        ragged = representation.ragged_tensor
        sizes = [partition.uniform_row_length for partition in ragged.partition]
        if not all(sizes):
            raise RemapError(
                f"The schema cuts the steps of {show(name)} by another feature list. Use `uniform_row_length`, "
                "or remove the partition."
            )
        lengths = Lengths(key, math.prod(sizes)).column
        columns.update({values_column(key): types[key], lengths: schema_pb2.INT})
        ragged.feature_path.step[:] = [values_column(key)]
        ragged.partition.insert(0, schema_pb2.TensorRepresentation.RaggedTensor.Partition(row_length=lengths))
    flat = representations.stated(schema, tensors)
    del flat.feature[:]
    flat.feature.extend(feature for feature in schema.feature if feature.name != STRUCT)
    flat.feature.extend(schema_pb2.Feature(name=column, type=kind) for column, kind in columns.items())
    return flat


def step_widths(schema: schema_pb2.Schema) -> dict[str, int]:
    """For each feature list whose steps all have one number of values by the schema, that number."""
    widths = {}
    for child in _children(schema):
        counts = child.value_counts.value_count
        if len(counts) == 2 and counts[1].min == counts[1].max > 0:
            widths[child.name] = counts[1].max
        elif len(child.shape.dim) == 2:
            widths[child.name] = child.shape.dim[1].size
    return widths


def _children(schema: schema_pb2.Schema) -> list[schema_pb2.Feature]:
    return [child for feature in schema.feature if feature.name == STRUCT for child in feature.struct_domain.feature]


def nested(inferred: schema_pb2.Schema) -> schema_pb2.Schema:
    """An inferred schema of flat columns, with its feature lists in TFX's form and under their own names."""
    if all(is_context(feature.name) for feature in inferred.feature):
        return inferred
    schema = schema_pb2.Schema(feature=[feature for feature in inferred.feature if is_context(feature.name)])
    tensors = representations.of(schema)
    struct = schema.feature.add(name=STRUCT, type=schema_pb2.STRUCT).struct_domain
    lengths = [found for feature in inferred.feature if (found := Lengths.in_column(feature.name))]
    for feature in inferred.feature:
        if (key := key_of(feature.name)) is None:
            continue
        child = struct.feature.add(name=key, type=feature.type)
        if len(widths := {found.group_size for found in lengths if found.key == key}) == 1 and 0 not in widths:
            child.value_counts.value_count.add()
            child.value_counts.value_count.add(min=min(widths), max=max(widths))
        representation = tensors[feature.name if key in tensors else key] = schema_pb2.TensorRepresentation()
        representation.ragged_tensor.feature_path.step[:] = [STRUCT, key]
    return representations.stated(schema, tensors)
