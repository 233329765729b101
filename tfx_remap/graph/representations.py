"""A schema's tensor representations: which tensor is made from which columns."""

import copy
from collections.abc import Mapping

from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.public import tfxio


def of(schema: schema_pb2.Schema) -> dict[str, schema_pb2.TensorRepresentation]:
    """Copies of those that the schema states, and those that its other features imply."""
    return copy.deepcopy(tfxio.TFSequenceExampleBeamRecord("tfrecord", ["Remap"], schema).TensorRepresentations())


def stated(schema: schema_pb2.Schema, wanted: Mapping[str, schema_pb2.TensorRepresentation]) -> schema_pb2.Schema:
    """A copy of the schema that states `wanted`, and no others."""
    result = copy.deepcopy(schema)
    group = result.tensor_representation_group[""].tensor_representation
    group.clear()
    for name, representation in wanted.items():
        group[name].CopyFrom(representation)
    return result
