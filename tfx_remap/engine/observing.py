"""What a pass that learns runs on each batch."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tfx_remap.engine import distinct
from tfx_remap.engine.plans import Plans
from tfx_remap.engine.programs import Columns, TracedProgram, image_scopes
from tfx_remap.formats import columns
from tfx_remap.formats.base import Fault
from tfx_remap.graph import transform_fn
from tfx_remap.graph.build import build, inputs_read, needed_to_learn
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.model import Spec
from tfx_remap.steps.learnt import State
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Trace


class ObservingProgram(TracedProgram):
    """Runs the spec as far as the steps of one pass. The result is each key with values that reach its step."""

    def __init__(self, spec: Spec, schema: RawSchema, plans: Plans, states: Mapping[str, State]) -> None:
        self.inputs = None if spec.max_bad_rows else self.inputs_of(spec, plans)
        # An input that goes straight into its step is observed where it lies, in Arrow.
        raw = {
            (key, name): feature.source
            for key, plan in plans.items()
            for name in plan.raw_features
            if len((feature := spec.outputs[name]).sources) == 1
            and getattr(schema.features[feature.source], "default_value", None) is None
        }
        self._raw = [(key, schema.columns([source])[0]) for (key, _), source in raw.items()]
        computed = [name for key, plan in plans.items() for name in plan.features if (key, name) not in raw]
        # Without `max_bad_rows` any bad row fails the run later on, so other features need not be looked at now.
        only = set(spec.outputs) if spec.max_bad_rows else needed_to_learn(spec, computed)
        self._spec, self._plans, self._has_graph = spec, plans, bool(only)
        trace = Trace(states=states)
        self._observed: list[tuple[str, str]] = []

        def function(inputs: dict[str, AnyTensor]) -> Any:
            with tf.name_scope("remap"):
                outputs = build(spec, transform_fn.as_rows(spec, inputs, schema.singles, only), trace, only)
            wanted = [seen for seen in trace.observations if seen.key in plans and (seen.key, seen.feature) not in raw]
            self._observed = [(seen.key, seen.feature) for seen in wanted]
            # A corrupt image shows only when it is decoded, and nothing must be learnt from its row.
            decoded = [rows.view.window for rows in outputs.values() if rows.view]
            return [(check.rows, check.values) for check in trace.checks], ([seen.values for seen in wanted], decoded)

        graph_inputs = inputs_read(spec, only)
        self.takes_dictionaries = {column for _, column in self._raw} - {*schema.columns(graph_inputs)}
        if only:
            self._trace(schema, graph_inputs, function)
            self.takes_dictionaries |= self._use_distinct(schema, distinct.inputs_of(spec, schema))
        self._checks, self._op_scopes = trace.checks, trace.op_scopes
        self._image_scopes = image_scopes(spec, trace.op_scopes)
        images = [rows.values for rows in trace.outputs.values() if rows.view and rows.dtype != tf.string]
        self.row_bytes = sum(image.dtype.size * image.shape[1:].num_elements() for image in images)
        self.row_bytes += sum(encoding.decoded_bytes for encoding in trace.encodings.values())

    @staticmethod
    def inputs_of(spec: Spec, plans: Plans) -> set[str]:
        observed = {name for plan in plans.values() for name in plan.features}
        return {*inputs_read(spec, None if spec.max_bad_rows else observed), *(spec.files if spec.max_bad_rows else ())}

    def run(self, batch: Columns) -> tuple[dict[int, Fault], list[tuple[str, pa.Array]]]:
        faults, (tensors, _), few = self._run(batch, self._spec) if self._has_graph else ({}, ([], []), {})
        found = [(key, batch[column].flatten()) for key, column in self._raw]
        for (key, name), tensor in zip(self._observed, tensors, strict=True):
            found.append((key, few[name].repeated(tensor) if name in few else columns.to_arrow(tensor)))
        return faults, [
            (key, values if self._plans[key].step.observes_dictionaries else columns.decoded(values))
            for key, values in found
        ]
