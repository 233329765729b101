"""`Spec.preprocessing_fn`: a spec inside stock Transform or tft_beam."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from tfx_remap.compat import untyped
from tfx_remap.engine import vocabularies
from tfx_remap.errors import RemapError, show
from tfx_remap.graph import transform_fn
from tfx_remap.graph.build import build
from tfx_remap.spec import rules
from tfx_remap.spec.model import Spec
from tfx_remap.steps import vocabulary_file
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Trace

_SHARDS = 8


def preprocessing_fn(spec: Spec) -> Callable[[Mapping[str, AnyTensor]], dict[str, AnyTensor]]:
    for key in ("files", "drop_rows", "keep_rows", "max_bad_rows", "augment"):
        if getattr(spec, key):
            raise RemapError(f"A preprocessing_fn cannot honour `{key}`. Use the Remap component, or remove the key.")
    return functools.partial(_preprocess, spec.relative_to(""))


def _preprocess(spec: Spec, inputs: Mapping[str, AnyTensor]) -> dict[str, AnyTensor]:
    rules.check_inputs(spec, inputs)
    first = Trace()
    with tf.name_scope("remap_analysis"):
        build(spec, transform_fn.as_rows(spec, inputs, ()), first)
        plans = vocabularies.plans_of(spec.vocabularies, first.tokens, {})
        files = _analyze(spec, first, plans)
    known = {
        name: vocabulary_file.describe(name, _as_text(file), plans[name].step.buckets or 0, plans[name].is_integer)
        for name, file in files.items()
        if not tf.is_symbolic_tensor(file)
    }
    for name in plans:
        tft.annotate_asset(name, vocabulary_file.file_name(name))
    outputs = transform_fn.transform(spec, inputs, (), Trace(vocabularies=known), annotate_ids=True)
    # Until the analyzer has run the ids are placeholders. tft must see that, or it would analyze them.
    with tf.name_scope("remap_waiting"):
        waiting = [tf.strings.length(file) > 0 for file in files.values() if tf.is_symbolic_tensor(file)]
        return {
            name: _after(tensor, waiting) if waiting and name in spec.outputs else tensor
            for name, tensor in outputs.items()
        }


def _after(tensor: AnyTensor, conditions: list[tf.Tensor]) -> AnyTensor:
    ready = tf.reduce_all(conditions)
    return tf.nest.map_structure(lambda part: tf.where(ready, part, part), tensor, expand_composites=True)


def _as_text(path: Any) -> str:
    return tf.compat.as_text(path.numpy() if isinstance(path, tf.Tensor) else np.asarray(path).item())


def _analyze(spec: Spec, trace: Trace, plans: Mapping[str, vocabularies.Plan]) -> dict[str, Any]:
    """Each vocabulary's file. The analyzer also enforces the labels' checks, which the graph may have to waive."""
    tokens = [found for found in trace.tokens if found.vocabulary in spec.learnt_vocabularies]
    checks = [check for check in trace.checks if check.feature in spec.labels]
    if not plans and not checks:
        return {}
    tensors = [tf.reshape(found.rows.values, [-1]) for found in tokens] + [check.values for check in checks]
    analyzer = _Analyzer(
        plans,
        [found.vocabulary for found in tokens],
        [f"Feature {show(check.feature)}, {check.step}: {check.problem}" for check in checks],
    )
    if not tensors:  # tft wants an input that comes from the data
        tensors = [tf.reshape(trace.tokens[0].rows.values, [-1])[:0]]
    results = tft.experimental.ptransform_analyzer(
        tensors,
        analyzer,
        output_dtypes=[tf.string] * (len(plans) or 1),
        output_shapes=[[]] * (len(plans) or 1),
        output_asset_default_values=[b"placeholder"] * len(plans) or None,
    )
    return dict(zip(plans, results, strict=False))


class _Analyzer(tft_beam.experimental.PTransformAnalyzer):
    def __init__(self, plans: Mapping[str, vocabularies.Plan], counted: list[str], problems: list[str]) -> None:
        super().__init__()
        self._plans, self._counted, self._problems = plans, counted, problems

    @untyped
    def expand(self, batches: beam.PCollection) -> list[beam.PCollection]:
        counts = batches | "Count" >> beam.ParDo(_Count(self._counted, self._problems))
        if not self._plans:
            return [counts | "Checked" >> beam.CombineGlobally(lambda _: b"")]
        files = vocabularies.select(counts, self._plans) | "Write" >> beam.Map(_write, self.base_temp_dir, self._plans)
        return [files | f"Pick[{i}]" >> beam.FlatMap(_pick, name) for i, name in enumerate(self._plans)]


class _Count(beam.DoFn):
    def __init__(self, counted: list[str], problems: list[str]) -> None:
        self._counted, self._problems = counted, problems

    def start_bundle(self) -> None:
        self._counter = vocabularies.Counter(_SHARDS)

    @untyped
    def process(self, batch: tuple[np.ndarray, ...]) -> Iterator[vocabularies.ShardCounts]:
        for problem, values in zip(self._problems, batch[len(self._counted) :], strict=False):
            if len(values):
                raise RemapError(f"{problem} Got: {show(values.tolist()[0])}")
        tokens = zip(self._counted, batch, strict=False)
        yield from self._counter.add(
            (name, vocabularies.count(pa.array(values, pa.large_binary()))) for name, values in tokens
        )

    def finish_bundle(self) -> Iterator[Any]:
        yield from map(beam.window.GlobalWindows.windowed_value, self._counter.flush())


@untyped
def _write(
    grouped: tuple[str, Iterable[bytes]], folder: str, plans: Mapping[str, vocabularies.Plan]
) -> tuple[str, str]:
    name, shards = grouped
    return name, vocabularies.write(folder, name, shards, plans[name]).path


@untyped
def _pick(file: tuple[str, str], name: str) -> list[str]:
    return [file[1]] if file[0] == name else []
