"""Runs a user's own tft function after the spec, in one graph. tft does its analysis and saves it."""

import functools
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow_transform.beam as tft_beam

from tfx_remap.compat import untyped
from tfx_remap.engine import record_batches
from tfx_remap.engine.job import Job
from tfx_remap.errors import RemapError, shorten
from tfx_remap.formats.sharing import Share
from tfx_remap.graph import previous, transform_fn
from tfx_remap.graph.manifest import Manifest
from tfx_remap.graph.writer import write_metadata
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Trace
from tfx_remap.steps.vocabulary_file import VocabularyFile

Function = Callable[[dict[str, AnyTensor]], Mapping[str, AnyTensor]]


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
    pipeline: beam.Pipeline, job: Job, shares: Sequence[Share], spec_graph: str, function: Function, holds_ids: bool
) -> beam.PCollection:
    """One element: the folder of the whole graph. `spec_graph` is the spec's own, which screens the rows."""
    manifest, graph_dir = Manifest.read(spec_graph), job.attempt_folder()
    config = record_batches.adapter_config(job.schema)
    batches = (
        pipeline
        | "AnalysisShares" >> beam.Create(shares)
        | "Screen" >> beam.FlatMap(record_batches.good_rows, job, spec_graph if job.spec.outputs else None)
    )
    whole = functools.partial(_after_spec, job, manifest.vocabularies, function)
    with tft_beam.Context(temp_dir=job.attempt_folder(), force_tf_compat_v1=False):
        try:
            transform_fn = (batches, config) | "Analyze" >> tft_beam.AnalyzeDataset(whole)
        except RemapError:
            raise
        except Exception as error:
            raise RemapError(
                f"The preprocessing_fn fails: {type(error).__name__}: {shorten(str(error), 600)}\n"
                "It gets the spec's outputs, and returns a dict of int64, float32 or string tensors."
            ) from error
    written = transform_fn | "WriteGraph" >> tft_beam.WriteTransformFn(graph_dir)
    return written | "Describe" >> beam.Map(_describe, graph_dir, job, manifest, holds_ids)


def _after_spec(
    job: Job, vocabularies: Mapping[str, VocabularyFile], function: Function, inputs: dict[str, AnyTensor]
) -> Mapping[str, AnyTensor]:
    trace = Trace(vocabularies=vocabularies)
    return function(transform_fn.transform(job.spec, inputs, job.schema.singles, trace, annotate_ids=True))


@untyped
def _describe(_: Any, graph_dir: str, job: Job, manifest: Manifest, holds_ids: bool) -> str:
    """The spec's ops have the same names in both graphs, so one manifest serves both."""
    with job.workers.reporting_errors():
        if holds_ids:
            previous.refuse_relearnt_ids(graph_dir)
        write_metadata(graph_dir, job.schema, manifest)
    return graph_dir
