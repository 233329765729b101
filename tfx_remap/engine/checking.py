"""Fits a spec to a schema, with no data and no tables."""

import tensorflow as tf

from tfx_remap.engine import plans
from tfx_remap.engine.row_filters import row_filters
from tfx_remap.errors import RemapError, show
from tfx_remap.graph import augmentation, sequence_inputs, transform_fn
from tfx_remap.graph.build import build, inputs_read
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec import rules
from tfx_remap.spec.model import Spec
from tfx_remap.steps.lookups import Tables
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Trace


def check(spec: Spec, schema: RawSchema, has_function: bool = False) -> tuple[Spec, RawSchema, Trace]:
    """Refuses a spec that does not fit the schema. Returns it in full, the graph's inputs, and a trace of types."""
    spec, schema = sequence_inputs.fitted(spec, schema, has_function)
    spec = spec.expanded(schema.features)
    rules.check_inputs(spec, schema.features)
    for source in spec.files.values():
        if schema.features[source].dtype != tf.string:
            raise RemapError(f"`files`: {show(source)} holds numbers, not paths. Name the feature with the path.")
    schema = schema.with_files(spec.files)
    row_filters(spec, schema)
    trace = _dry_trace(spec, schema)
    plans.plans_of(trace.observations, {})
    augmentation.check_images(spec, trace, schema.type_specs)
    return spec, schema, trace


def _dry_trace(spec: Spec, schema: RawSchema) -> Trace:
    trace = Trace(tables=Tables("check"), is_dry=True)

    def function(inputs: dict[str, AnyTensor]) -> None:
        build(spec, transform_fn.as_rows(spec, inputs, schema.singles), trace)

    specs = {name: schema.type_specs[name] for name in inputs_read(spec)}
    tf.function(function, autograph=False).get_concrete_function(specs)
    return trace
