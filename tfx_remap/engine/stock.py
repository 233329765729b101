"""`Spec.preprocessing_fn`: a spec inside stock Transform or tft_beam. Each pass is one of tft's analyzers."""

import dataclasses
import functools
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine import learning, plans
from tfx_remap.engine.workers import Workers
from tfx_remap.errors import RemapError
from tfx_remap.graph import transform_fn
from tfx_remap.graph.build import build
from tfx_remap.spec import rules
from tfx_remap.spec.model import Spec
from tfx_remap.steps import vocabulary_file
from tfx_remap.steps.learnt import State, arrow_type
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Trace
from tfx_remap.steps.vocabulary_file import VocabularyFile

_SHARDS = 8


def preprocessing_fn(spec: Spec) -> Callable[[Mapping[str, AnyTensor]], dict[str, AnyTensor]]:
    for key in ("files", "drop_rows", "keep_rows", "max_bad_rows", "augment"):
        if getattr(spec, key):
            raise RemapError(f"A preprocessing_fn cannot honour `{key}`. Use the Remap component, or remove the key.")
    return functools.partial(_preprocess, spec.relative_to(""))


def _preprocess(spec: Spec, inputs: Mapping[str, AnyTensor]) -> dict[str, AnyTensor]:
    """tft traces this again after each analyzer, whose result is then a constant in place of a symbolic tensor."""
    spec = spec.expanded(inputs)
    rules.check_inputs(spec, inputs)
    trace = _traced(spec, inputs, {})
    every_plan = plans.plans_of(trace.observations, {})
    states: dict[str, State] = {}
    waiting: list[tf.Tensor] = []
    for number, ready in enumerate(_passes(spec, every_plan, trace)):
        trace = _traced(spec, inputs, states) if number else trace
        with tf.name_scope(f"remap_pass_{number}"):
            result = _analyze(spec, trace, ready, waiting)
            if tf.is_symbolic_tensor(result):
                waiting.append(tf.strings.length(result) > 0)
            else:
                states.update(_read_states(tf.compat.as_text(np.asarray(result).item())))
    for name in spec.vocabularies:
        tft.annotate_asset(name, vocabulary_file.file_name(name))
    outputs = transform_fn.transform(spec, inputs, (), Trace(states=states), annotate_ids=True)
    with tf.name_scope("remap_waiting"):
        return {name: _after(tensor, waiting) if name in spec.outputs else tensor for name, tensor in outputs.items()}


def _traced(spec: Spec, inputs: Mapping[str, AnyTensor], states: Mapping[str, State]) -> Trace:
    trace = Trace(states=dict(states))
    with tf.name_scope("remap_analysis"):
        build(spec, transform_fn.as_rows(spec, inputs, ()), trace)
    return trace


def _passes(spec: Spec, every_plan: plans.Plans, trace: Trace) -> list[plans.Plans]:
    """Every pass also enforces the labels' checks, which the graph may have to waive. Some need a pass of their own."""
    found = plans.passes(every_plan, {})
    if any(_is_checked_late(spec, label) for label in spec.labels if label in trace.provisional):
        return [*found, {}]
    return found or ([{}] if any(check.feature in spec.labels for check in trace.checks) else [])


def _is_checked_late(spec: Spec, label: str) -> bool:
    feature = spec.outputs[label]
    return not (feature.vocabulary is feature.steps[-1] and feature.vocabulary.takes_every_token)


def _after(tensor: AnyTensor, conditions: list[tf.Tensor]) -> AnyTensor:
    """Until an analyzer has run there are placeholders behind it. tft must see that, or it would analyze them."""
    if not conditions:
        return tensor
    ready = tf.reduce_all(conditions)
    return tf.nest.map_structure(lambda part: tf.where(ready, part, part), tensor, expand_composites=True)


def _analyze(spec: Spec, trace: Trace, ready: plans.Plans, waiting: list[tf.Tensor]) -> tf.Tensor:
    """The path of a file with the states."""
    observed = [seen for seen in trace.observations if seen.key in ready and seen.step.learns]
    any_input = next(iter(trace.outputs.values())).values  # tft wants every input to come from the data
    faults = [tf.strings.as_string(tf.shape(any_input))[:0]]
    for check in trace.checks:
        if check.feature in spec.labels:
            values = tf.reshape(check.values, [-1])[:1]
            shown = tf.strings.substr(values, 0, 80) if values.dtype == tf.string else tf.strings.as_string(values)
            faults.append(tf.strings.join([f"Feature {check.feature!r}, {check.step}: {check.problem} Got: ", shown]))
    tensors = [tf.concat(faults, 0), *(tf.reshape(seen.values, [-1]) for seen in observed)]
    # tft finds an analyzer's inputs by name, in a later trace that has other ops before them.
    tensors = [tf.identity(_after(tensor, waiting), f"observed_{i}") for i, tensor in enumerate(tensors)]
    analyzer = _Analyzer(ready, [seen.key for seen in observed])
    return tft.experimental.ptransform_analyzer(tensors, analyzer, [tf.string], [[]], [b"placeholder"])[0]


class _Analyzer(tft_beam.experimental.PTransformAnalyzer):
    def __init__(self, ready: plans.Plans, keys: list[str]) -> None:
        super().__init__()
        self._ready, self._keys = ready, keys

    @untyped
    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        workers = Workers((), self.base_temp_dir, count=_SHARDS, threads=1)
        parts = batches | "Observe" >> beam.ParDo(_Observe(self._ready, self._keys, workers))
        states = learning.learn(parts, {key: self._ready[key] for key in self._keys}, workers)
        return states | beam.combiners.ToList() | "Write" >> beam.Map(_write_states, self._ready, self.base_temp_dir)


class _Observe(beam.DoFn):
    def __init__(self, ready: plans.Plans, keys: list[str], workers: Workers) -> None:
        self._ready, self._keys, self._workers = ready, keys, workers

    def start_bundle(self) -> None:
        self._accumulators = learning.Accumulators(self._ready, self._workers)

    @untyped
    def process(self, batch: tuple[np.ndarray, ...]) -> Iterator[learning.Part]:
        faults, *observed = batch
        if len(faults):
            raise RemapError(faults[0].decode(errors="replace"))
        for key, values in zip(self._keys, observed, strict=True):
            if len(values):
                plan = self._ready[key]
                self._accumulators.add("", key, plan.step.observe(pa.array(values, arrow_type(plan.dtype))))
        if self._accumulators.is_full:
            yield from self._accumulators.parts()

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(beam.window.GlobalWindows.windowed_value, self._accumulators.parts())


@untyped
def _write_states(learnt: Iterable[tuple[str, State]], ready: plans.Plans, folder: str) -> str:
    folder = os.path.join(folder, uuid.uuid4().hex)
    states = {**plans.settle(ready, folder), **dict(learnt)}
    files = {key: dataclasses.asdict(state) for key, state in states.items() if isinstance(state, VocabularyFile)}
    others = {key: state for key, state in states.items() if key not in files}
    paths.write(path := os.path.join(folder, "remap_states.json"), json.dumps([files, others]))
    return path


def _read_states(path: str) -> dict[str, State]:
    files, others = json.loads(paths.read_text(path))
    return {**{key: VocabularyFile(**fields) for key, fields in files.items()}, **others}
