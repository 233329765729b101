"""A whole run, from sources to finished artifacts in the staging folder."""

import dataclasses
import os
from collections.abc import Callable, Sequence

import apache_beam as beam

from tfx_remap import paths
from tfx_remap.engine import analysis, application, results, user_function
from tfx_remap.engine.checking import check
from tfx_remap.engine.job import Job
from tfx_remap.engine.plans import plans_of
from tfx_remap.engine.results import Staged
from tfx_remap.errors import RemapError, listing, show, suggest
from tfx_remap.formats import sharing
from tfx_remap.graph import previous
from tfx_remap.graph.folder import find_graph
from tfx_remap.spec.model import Spec


def share_out(spec: Spec, sources: Sequence[sharing.Source], workers: int) -> list[sharing.Share]:
    decodes = any(step.decodes_image for step in spec.steps)
    return sharing.share_out(sources, workers, is_costly=decodes or bool(spec.files))


def execute(
    job: Job,
    sources: Sequence[sharing.Source],
    analyze_splits: Sequence[str],
    stored_splits: Sequence[str],
    previous_graph: paths.AnyPath | None,
    function: user_function.Function | None,
) -> Staged:
    """`job.schema` is the input's own. Every split in `sources` is checked and counted in the report."""
    if previous_graph is not None and not os.fspath(previous_graph).strip():
        raise RemapError("previous_graph is empty, as an unset variable leaves it. Name the graph, or leave it out.")
    spec, schema, trace = check(job.spec, job.schema, has_function=function is not None)
    job = dataclasses.replace(job, spec=spec, schema=schema)
    splits = list(dict.fromkeys(source.split for source in sources))
    if job.spec.learns or function:
        if not analyze_splits:
            raise RemapError(f"No split is named for analysis. Choose from: {listing(splits)}.")
        for split in analyze_splits:
            if split not in splits:
                raise RemapError(f"There is no split {show(split)} to analyze. Name another. {suggest(split, splits)}")
    earlier = previous.match(job.spec, find_graph(previous_graph), job.attempt_folder()) if previous_graph else {}
    plans = plans_of(trace.observations, earlier)
    afresh = [key for key, plan in plans.items() if previous_graph and plan.step.learns and key not in earlier]
    job = dataclasses.replace(job, analyzed_splits=tuple(analyze_splits), afresh=tuple(afresh))
    shares = share_out(job.spec, sources, job.workers.count)
    analyzed = analysis.Analysis(
        job,
        plans,
        [source for source in sources if source.split in analyze_splits],
        [share for share in shares if share.source.split in analyze_splits],
    )

    def spec_graph(pipeline: beam.Pipeline) -> beam.PCollection:
        return analysis.save_graph(pipeline, analyzed)

    if function is None:
        return _apply(job, shares, stored_splits, spec_graph)
    # tft traces the user's function while the pipeline is built, and by then the spec's widths must be known.
    first = analysis.saved_graph(analyzed)

    def whole_graph(pipeline: beam.Pipeline) -> beam.PCollection:
        return user_function.save_graph(pipeline, analyzed, first, function, holds_ids=bool(previous_graph))

    with user_function.explaining_shapes():
        return _apply(job, shares, stored_splits, whole_graph)


def execute_with_graph(job: Job, sources: Sequence[sharing.Source], graph_dir: str) -> Staged:
    shares = share_out(job.spec, sources, job.workers.count)
    return _apply(job, shares, [source.split for source in sources], lambda p: p | "Graph" >> beam.Create([graph_dir]))


def _apply(
    job: Job,
    shares: Sequence[sharing.Share],
    stored_splits: Sequence[str],
    graph: Callable[[beam.Pipeline], beam.PCollection],
) -> Staged:
    try:
        with job.workers.pipeline() as pipeline:
            application.apply_graph(graph(pipeline), job, shares, stored_splits)
    finally:
        job.loaded.acquire(set, tag="released")  # Beam keeps the last object alive, and a graph's tables are large
    return results.collect(job, shares, stored_splits)
