"""The graphs that workers run on a batch. Each names its bad rows in place of raising."""

import collections
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tfx_remap.engine import distinct
from tfx_remap.engine.distinct import Distinct
from tfx_remap.errors import shorten
from tfx_remap.formats import columns
from tfx_remap.formats.base import Fault
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.report.tally import Probed
from tfx_remap.spec.model import Spec
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Check

Columns = Mapping[str, pa.Array]

_PROOFS = 3  # in each process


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
        return Fault(None, "the graph", "the graph refuses the row. Correct or remove it.", cause_of(error))


class TracedProgram(Program):
    _checks: Sequence[Check]
    _op_scopes: Mapping[str, tuple[str, str]]
    _image_scopes: Collection[str]

    _distinct_inputs: Mapping[str, tuple[str, bool]] = {}
    """The column of each input that is run by its distinct values, and whether it may be a list of several."""

    def _trace(self, schema: RawSchema, inputs: Collection[str], function: Callable[..., Any]) -> None:
        """`function` returns a (rows, values) for each check, and the result."""
        self._features = {name: schema.features[name] for name in inputs}
        specs = {name: columns.type_spec(feature) for name, feature in self._features.items()}
        self._function = tf.function(function, autograph=False).get_concrete_function(specs)

    def _use_distinct(self, schema: RawSchema, candidates: Mapping[str, bool]) -> set[str]:
        """Returns their columns. One that two inputs share has to stay whole for the other."""
        users = collections.Counter(key for name in self._features for key in schema.columns([name]))
        self._distinct_inputs = {
            source: (key, is_list_allowed)
            for source, is_list_allowed in candidates.items()
            if users[key := schema.columns([source])[0]] == 1 and source in self._features
        }
        return {key for key, _ in self._distinct_inputs.values()}

    def _run(self, batch: Columns, spec: Spec) -> tuple[dict[int, Fault], Any, dict[str, Distinct]]:
        """Also returns the features of which only the distinct rows were run."""
        batch, by_input = dict(batch), {}
        for source, (key, is_list_allowed) in self._distinct_inputs.items():
            if few := Distinct.of(batch[key], is_list_allowed):
                batch[key], by_input[source] = few.column, few
        by_output = {name: by_input[made.source] for name, made in spec.outputs.items() if made.source in by_input}
        tensors = {name: columns.to_tensor(name, feature, batch) for name, feature in self._features.items()}
        found, result = self._function(tensors)
        faults: dict[int, Fault] = {}
        for check, (rows, values) in zip(self._checks, found, strict=True):
            if rows.shape[0]:
                bad = dict(zip(rows.numpy()[::-1, 0].tolist(), values.numpy()[::-1].tolist(), strict=True))
                for row, value in (
                    by_output[check.feature].rows_of(bad) if check.feature in by_output else bad
                ).items():
                    faults.setdefault(row, Fault(check.feature, check.step, check.problem, value, check.is_lookup))
        return faults, result, by_output

    def explain(self, error: tf.errors.OpError) -> Fault:
        for prefix, (feature, step) in self._op_scopes.items():
            if prefix in error.message:
                is_image = prefix in self._image_scopes and re.search("Decode|ExtractJpegShape", error.message)
                problem = "the image is corrupt. Replace" if is_image else "an op refuses the row. Correct"
                return Fault(feature, step, f"{problem} or remove it.", cause_of(error))
        return super().explain(error)


def image_scopes(spec: Spec, op_scopes: Mapping[str, tuple[str, str]]) -> set[str]:
    """Those of the features that decode an image or follow one."""
    images = {name for name, f in spec.outputs.items() if any(step.decodes_image or step.follows for step in f.steps)}
    return {prefix for prefix, (feature, _) in op_scopes.items() if feature in images}


def cause_of(error: tf.errors.OpError) -> str:
    """TensorFlow's own words, without the stack of Python frames in front of them."""
    lines = [line.strip() for line in re.sub(r"\[\[.*", "", error.message, flags=re.DOTALL).splitlines()]
    return shorten(next((line for line in reversed(lines) if line), "no reason is given"), 160)


@dataclass
class Transformed:
    outputs: dict[str, AnyTensor]
    probed: list[Probed]
    distinct: dict[str, Distinct]
    """The outputs that hold only the batch's distinct rows."""


class GraphProgram(TracedProgram):
    """The saved graph, on the inputs in `schema`. An output that is merely its input is left to `copied`."""

    def __init__(self, graph: TransformGraph, schema: RawSchema) -> None:
        self.graph, saved, given = graph, graph.saved, schema.features.keys()
        possible = [name for name in sorted(saved.outputs) if saved.inputs_of([name]) <= given]
        self.copied = [
            name for name in possible if saved.is_input(name) and graph.stored_features[name] == schema.features[name]
        ]
        computed = [name for name in possible if name not in self.copied]
        self.stored = possible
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
        # What a user's function makes of an input is not known.
        unknown = saved.inputs_of(name for name in computed if name not in graph.spec_outputs)
        unknown |= saved.inputs_behind(saved.user_assertions(given))
        distinct_columns = self._use_distinct(schema, distinct.inputs_of(graph.spec, schema, unknown))
        self.takes_dictionaries = distinct_columns - {*schema.columns(self.copied)}
        self.proofs_left = _PROOFS
        fixed = [graph.stored_features[name] for name in computed]
        self.row_bytes = sum(4 * math.prod(f.shape) for f in fixed if isinstance(f, tf.io.FixedLenFeature))
        self.row_bytes += graph.decoded_bytes
        self.value_bytes = collections.Counter()
        for name, shape in graph.manifest.element_shapes.items():
            self.value_bytes[graph.spec.outputs[name].source] += 4 * math.prod(shape)

    def run(self, batch: Columns) -> tuple[dict[int, Fault], Transformed]:
        faults, (outputs, probed), by_output = self._run(batch, self.graph.spec)
        counts = [by_output[probe.feature].counts if probe.feature in by_output else None for probe in self.probes]
        return faults, Transformed(outputs, list(map(Probed, self.probes, probed, counts)), by_output)

    def stored_columns(self, batch: Columns, result: Transformed) -> dict[str, pa.Array]:
        rows = len(next(iter(batch.values())))
        # Without a validity bitmap, a missing list is stored as an empty one, as Transform stores it.
        found = {
            key: columns.from_lengths(batch[key].flatten(), columns.lengths(batch[key]))
            for key in self.graph.raw_schema.columns(self.copied)
        }
        for name, tensor in result.outputs.items():
            feature = self.graph.stored_features[name]
            if few := result.distinct.get(name):
                ((key, column),) = columns.from_tensor(name, feature, tensor, len(few.column)).items()
                found[key] = few.spread(column)
            else:
                found.update(columns.from_tensor(name, feature, tensor, rows))
        return dict(sorted(found.items()))
