"""Runs a user's own tft function after the spec, in one graph. tft does its analysis and saves it."""

import contextlib
import functools
import importlib
import os
import re
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from tensorflow_transform.beam import analyzer_cache as cache
from tensorflow_transform.beam.analysis_graph_builder import get_analysis_dataset_keys

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine import function_cache, function_graph, record_batches
from tfx_remap.engine.analysis import Analysis
from tfx_remap.engine.distribution import Distribute
from tfx_remap.engine.job import Job
from tfx_remap.errors import RemapError, shorten, show
from tfx_remap.formats.sharing import Share
from tfx_remap.graph import previous, transform_fn
from tfx_remap.graph.manifest import Manifest
from tfx_remap.graph.writer import write_metadata
from tfx_remap.steps.learnt import State
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Trace

Function = Callable[[dict[str, AnyTensor]], Mapping[str, AnyTensor]]

_UNKNOWN_SHAPE = re.compile(r"Feature ([^{\n]+?) \(Tensor.*had invalid shape (\([^)]*\)|<unknown>) for FixedLenFeature")


def resolve(function: Function | str) -> Function:
    if not isinstance(function, str):
        return function
    module, _, name = function.rpartition(".")
    try:
        return getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise RemapError(
            f"Cannot import {function!r} ({error}). Give its full path, as in my_module.preprocessing_fn."
        ) from None


def save_graph(
    pipeline: beam.Pipeline, analysis: Analysis, spec_graph: str, function: Function, holds_ids: bool
) -> beam.PCollection:
    """One element: the folder of the whole graph. `spec_graph` is the spec's own, which screens the rows."""
    job = analysis.job
    manifest, graph_dir = Manifest.read(spec_graph), job.attempt_folder()
    config = record_batches.adapter_config(job.schema)
    whole = functools.partial(_after_spec, job, manifest.states, function)

    def read(label: str, shares: Sequence[Share]) -> beam.PCollection:
        screening = beam.FlatMap(record_batches.good_rows, job, spec_graph if job.spec.outputs else None)
        return pipeline | f"Shares[{label}]" >> Distribute(shares, job.workers) | f"Screen[{label}]" >> screening

    with tft_beam.Context(temp_dir=job.attempt_folder(), force_tf_compat_v1=False), _blaming_the_function():
        if (job.cache_in or job.cache_out) and not job.spec.files:
            spans = {
                cache.DatasetKey(name): shares for name, shares in analysis.shares_by_span(manifest.states).items()
            }
            earlier = function_cache.read(pipeline, job.cache_in, list(spans)) if job.cache_in else {}
            needed = get_analysis_dataset_keys(whole, job.schema.type_specs, list(spans), earlier, False)
            batches = {key: read(key.key, shares) if key in needed else None for key, shares in spans.items()}
            analyze = tft_beam.AnalyzeDatasetWithCache(whole, pipeline)
            analyzed, updated = (batches, earlier, config) | "Analyze" >> analyze
            _write_cache(pipeline, job, updated, list(spans))
        else:
            analyzed = (read("analysis", analysis.shares), config) | "Analyze" >> tft_beam.AnalyzeDataset(whole)
    written = function_graph.write(analyzed, graph_dir)
    return written | "Describe" >> beam.Map(_describe, graph_dir, job, manifest, holds_ids)


def _write_cache(pipeline: beam.Pipeline, job: Job, updated: Mapping[Any, Any], spans: list[Any]) -> None:
    """tft adds its new entries to those that are in the folder already."""
    if not job.cache_out:
        return
    for span in spans if job.cache_in else []:
        folder = os.path.join(str(job.cache_in), span.key)
        for path in paths.children(folder) if tf.io.gfile.exists(folder) else []:
            paths.write(os.path.join(job.cache_out, span.key, os.path.basename(path)), paths.read_bytes(path))
    tf.io.gfile.makedirs(job.cache_out)
    function_cache.write(pipeline, updated, job.cache_out, spans)


@contextlib.contextmanager
def explaining_shapes() -> Iterator[None]:
    """A width may come from an analyzer, so tft can refuse an output's shape only on a worker, once all have run."""
    try:
        yield
    except Exception as error:
        if not (found := _UNKNOWN_SHAPE.search("".join(traceback.format_exception(error)))):
            raise
        raise RemapError(
            f"The preprocessing_fn's output {show(found[1])} has the shape {found[2]}, and a row's must be known. "
            "Set it with tf.ensure_shape, or return a ragged or sparse tensor."
        ) from None


@contextlib.contextmanager
def _blaming_the_function() -> Iterator[None]:
    try:
        yield
    except RemapError:
        raise
    except Exception as error:
        raise RemapError(
            f"The preprocessing_fn fails: {type(error).__name__}: {shorten(str(error), 600)}\n"
            "It gets the spec's outputs, and returns a dict of int64, float32 or string tensors."
        ) from error


def _after_spec(
    job: Job, states: Mapping[str, State], function: Function, inputs: dict[str, AnyTensor]
) -> Mapping[str, AnyTensor]:
    trace = Trace(states=states)
    return function(transform_fn.transform(job.spec, inputs, job.schema.singles, trace, annotate_ids=True))


@untyped
def _describe(_: Any, graph_dir: str, job: Job, manifest: Manifest, holds_ids: bool) -> str:
    """The spec's ops have the same names in both graphs, so one manifest serves both."""
    with job.workers.reporting_errors():
        if holds_ids:
            previous.refuse_relearnt_ids(graph_dir)
        write_metadata(graph_dir, job.schema, manifest)
    return graph_dir
