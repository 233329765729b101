"""The graphs that workers run on a batch. Each names its bad rows in place of raising."""

import collections
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tfx_remap.engine.plans import Plans
from tfx_remap.errors import shorten
from tfx_remap.formats import columns
from tfx_remap.formats.base import Fault
from tfx_remap.graph import transform_fn
from tfx_remap.graph.build import build, inputs_read, with_dependencies
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.model import Spec
from tfx_remap.steps.learnt import State
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Check, Probe, Trace

Columns = Mapping[str, pa.Array]


class Program:
    """With no graph of its own, it passes every row."""

    row_bytes = 0
    """What one row grows to, as far as that is known beforehand."""
    value_bytes: Mapping[str, int] = {}
    """What each value of an input list grows to, where it becomes a vector or an image."""

    takes_dictionaries: Collection[str] = ()
    """The columns that it would rather have dictionary-encoded, where a file holds them so."""

    def run(self, batch: Columns) -> tuple[dict[int, Fault], Any]:
        """The bad rows by position, and a result that holds only if there are none."""
        return {}, None

    def explain(self, error: tf.errors.OpError) -> Fault:
        """For a row on which an op itself raised."""
        return Fault(None, "the graph", "the graph refuses the row. Correct or remove it.", _cause(error))


class _TracedProgram(Program):
    _checks: Sequence[Check]
    _op_scopes: Mapping[str, tuple[str, str]]
    _image_scopes: Collection[str]

    def _trace(self, schema: RawSchema, inputs: Collection[str], function: Callable[..., Any]) -> None:
        """`function` returns a (rows, values) for each check, and the result."""
        self._features = {name: schema.features[name] for name in inputs}
        specs = {name: schema.type_specs[name] for name in inputs}
        self._function = tf.function(function, autograph=False).get_concrete_function(specs)

    def run(self, batch: Columns) -> tuple[dict[int, Fault], Any]:
        tensors = {name: columns.to_tensor(name, feature, batch) for name, feature in self._features.items()}
        found, result = self._function(tensors)
        faults: dict[int, Fault] = {}
        for check, (rows, values) in zip(self._checks, found, strict=True):
            if rows.shape[0]:
                for row, value in zip(rows.numpy()[:, 0].tolist(), values.numpy().tolist(), strict=True):
                    faults.setdefault(row, Fault(check.feature, check.step, check.problem, value))
        return faults, result

    def explain(self, error: tf.errors.OpError) -> Fault:
        for prefix, (feature, step) in self._op_scopes.items():
            if prefix in error.message:
                is_image = prefix in self._image_scopes and re.search("Decode|ExtractJpegShape", error.message)
                problem = "the image is corrupt. Replace" if is_image else "an op refuses the row. Correct"
                return Fault(feature, step, f"{problem} or remove it.", _cause(error))
        return super().explain(error)


def image_scopes(spec: Spec, op_scopes: Mapping[str, tuple[str, str]]) -> set[str]:
    """Those of the features that decode an image or follow one."""
    images = {name for name, f in spec.outputs.items() if any(step.decodes_image or step.follows for step in f.steps)}
    return {prefix for prefix, (feature, _) in op_scopes.items() if feature in images}


def _cause(error: tf.errors.OpError) -> str:
    """TensorFlow's own words, without the stack of Python frames in front of them."""
    lines = [line.strip() for line in re.sub(r"\[\[.*", "", error.message, flags=re.DOTALL).splitlines()]
    return shorten(next((line for line in reversed(lines) if line), "no reason is given"), 160)


class ObservingProgram(_TracedProgram):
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
        only = set(spec.outputs) if spec.max_bad_rows else with_dependencies(spec, computed)
        plain = {column for key, column in self._raw if not plans[key].step.observes_dictionaries}
        self.takes_dictionaries = (
            {column for _, column in self._raw} - plain - {*schema.columns(inputs_read(spec, only))}
        )
        self._trace_state = trace = Trace(states=states)
        self._keys: list[str] = []

        def function(inputs: dict[str, AnyTensor]) -> Any:
            with tf.name_scope("remap"):
                outputs = build(spec, transform_fn.as_rows(spec, inputs, schema.singles, only), trace, only)
            wanted = [seen for seen in trace.observations if seen.key in plans and (seen.key, seen.feature) not in raw]
            self._keys = [seen.key for seen in wanted]
            # A corrupt image shows only when it is decoded, and nothing must be learnt from its row.
            decoded = [rows.view.window for rows in outputs.values() if rows.view]
            return [(check.rows, check.values) for check in trace.checks], ([seen.values for seen in wanted], decoded)

        if only:
            self._trace(schema, inputs_read(spec, only), function)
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
        faults, (tensors, _) = super().run(batch) if self._trace_state.outputs else ({}, ([], []))
        computed = zip(self._keys, map(columns.to_arrow, tensors), strict=True)
        return faults, [*((key, batch[column].flatten()) for key, column in self._raw), *computed]


@dataclass
class Transformed:
    outputs: dict[str, AnyTensor]
    probed: list[tuple[Probe, list[tf.Tensor]]] = field(default_factory=list)


class GraphProgram(_TracedProgram):
    """The saved graph, on the inputs in `schema`. An output that is merely its input is left to `copied`."""

    def __init__(self, graph: TransformGraph, schema: RawSchema) -> None:
        self.graph, saved, given = graph, graph.saved, schema.features.keys()
        possible = [name for name in sorted(saved.outputs) if saved.inputs_of([name]) <= given]
        self.copied = [
            name for name in possible if saved.is_input(name) and graph.stored_features[name] == schema.features[name]
        ]
        computed = [name for name in possible if name not in self.copied]
        self._checks, self._op_scopes = saved.runnable(graph.manifest.checks, given), graph.manifest.op_scopes
        self._image_scopes = image_scopes(graph.spec, self._op_scopes)
        self.probes = [
            p for p in graph.manifest.probes if saved.has(*p.tensors) and saved.inputs_behind(p.tensors) <= given
        ]
        inner = [name for check in self._checks for name in (check.rows, check.values)]
        inner += [name for probe in self.probes for name in probe.tensors]

        def function(inputs: dict[str, AnyTensor]) -> Any:
            outputs, found = saved.compute(inputs, computed, inner)
            probed = [[found[name] for name in probe.tensors] for probe in self.probes]
            return [(found[check.rows], found[check.values]) for check in self._checks], (outputs, probed)

        needed = saved.inputs_of(computed) | saved.inputs_behind([*inner, *saved.user_assertions(given)])
        self._trace(schema, sorted(needed), function)
        fixed = [graph.stored_features[name] for name in computed]
        self.row_bytes = sum(4 * math.prod(f.shape) for f in fixed if isinstance(f, tf.io.FixedLenFeature))
        self.row_bytes += graph.decoded_bytes
        self.value_bytes = collections.Counter()
        for name, shape in graph.manifest.element_shapes.items():
            self.value_bytes[graph.spec.outputs[name].source] += 4 * math.prod(shape)

    def run(self, batch: Columns) -> tuple[dict[int, Fault], Transformed]:
        faults, (outputs, probed) = super().run(batch)
        return faults, Transformed(outputs, list(zip(self.probes, probed, strict=True)))

    def stored_columns(self, batch: Columns, result: Transformed) -> dict[str, pa.Array]:
        rows = len(next(iter(batch.values())))
        # Without a validity bitmap, a missing list is stored as an empty one, as Transform stores it.
        found = {
            key: columns.from_lengths(batch[key].flatten(), columns.lengths(batch[key]))
            for key in self.graph.raw_schema.columns(self.copied)
        }
        for name, tensor in result.outputs.items():
            found.update(columns.from_tensor(name, self.graph.stored_features[name], tensor, rows))
        return dict(sorted(found.items()))
