"""The graphs that workers run on a batch. Each names its bad rows in place of raising."""

import collections
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tfx_remap.errors import shorten
from tfx_remap.formats import columns
from tfx_remap.formats.base import Fault
from tfx_remap.graph import transform_fn
from tfx_remap.graph.build import build, inputs_read
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.model import Spec
from tfx_remap.steps.lookups import Tables
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Check, Probe, Trace

Columns = Mapping[str, pa.Array]


class Program:
    """With no graph of its own, it passes every row."""

    row_bytes = 0
    """What one row grows to, as far as that is known beforehand."""
    value_bytes: Mapping[str, int] = {}
    """What each value of an input list grows to, where it becomes a vector or an image."""

    def run(self, batch: Columns) -> tuple[dict[int, Fault], Any]:
        """The bad rows by position, and a result that holds only if there are none."""
        return {}, None

    def explain(self, error: tf.errors.OpError) -> Fault:
        """For a row on which an op itself raised."""
        return Fault(None, "the graph", "the graph refuses the row. Correct or remove it.", _cause(error))


class _TracedProgram(Program):
    _checks: Sequence[Check]
    _op_scopes: Mapping[str, tuple[str, str]]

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
                return Fault(feature, step, "the image is corrupt. Replace or remove it.", _cause(error))
        return super().explain(error)


def _cause(error: tf.errors.OpError) -> str:
    """TensorFlow's own words, without the stack of Python frames in front of them."""
    lines = [line.strip() for line in re.sub(r"\[\[.*", "", error.message, flags=re.DOTALL).splitlines()]
    return shorten(next((line for line in reversed(lines) if line), "no reason is given"), 160)


def dry_trace(spec: Spec, schema: RawSchema) -> Trace:
    """Checks the spec against the schema, with no data and no tables."""
    trace = Trace(tables=Tables("check"))

    def function(inputs: dict[str, AnyTensor]) -> None:
        build(spec, transform_fn.as_rows(spec, inputs, schema.singles), trace)

    specs = {name: schema.type_specs[name] for name in inputs_read(spec)}
    tf.function(function, autograph=False).get_concrete_function(specs)
    return trace


class TokenProgram(_TracedProgram):
    """Runs the outputs `only` as far as their vocabularies. The result is each learnt vocabulary's tokens."""

    def __init__(self, spec: Spec, schema: RawSchema, only: Collection[str]) -> None:
        self._trace_state = trace = Trace()

        def function(inputs: dict[str, AnyTensor]) -> Any:
            with tf.name_scope("remap"):
                outputs = build(spec, transform_fn.as_rows(spec, inputs, schema.singles, only), trace, only)
            tokens = collections.defaultdict(list)
            for found in trace.tokens:
                if found.vocabulary in spec.learnt_vocabularies:
                    tokens[found.vocabulary].append(found.rows.values)
            # A corrupt image shows only when it is decoded, and its row must count in no vocabulary.
            decoded = [rows.view.window for rows in outputs.values() if rows.view]
            return [(check.rows, check.values) for check in trace.checks], (dict(tokens), decoded)

        self._trace(schema, inputs_read(spec, only), function)
        self._checks, self._op_scopes = trace.checks, trace.op_scopes
        images = [rows.values.shape[1:].num_elements() for rows in trace.outputs.values() if rows.view]
        self.row_bytes = 4 * sum(images)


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
