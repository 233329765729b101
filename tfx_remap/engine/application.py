"""The second pass: runs the saved graph on every row, and writes the results and the report."""

import contextlib
import functools
import json
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import tensorflow as tf

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.distribution import Distribute
from tfx_remap.engine.job import Job
from tfx_remap.engine.programs import GraphProgram
from tfx_remap.engine.screening import Screen
from tfx_remap.errors import RemapError
from tfx_remap.formats import columns, tfrecord
from tfx_remap.formats.base import Block
from tfx_remap.formats.output import Output
from tfx_remap.formats.registry import output_named
from tfx_remap.formats.sharing import Share, Source
from tfx_remap.formats.survey import Survey
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.report import page, summary
from tfx_remap.report.tally import Tally

RESULT_FILE = "result.json"
EXAMPLES, REJECTED, REASONS = "examples", "rejected.gz", "reasons.jsonl"
_LOADING = threading.Lock()
_loaded: dict[tuple[str, str], GraphProgram] = {}
forget_program = _loaded.clear


@dataclass
class _Done:
    """One share's result. Counts travel as data, not as Beam metrics, so a retry cannot double them."""

    index: int
    split: str
    span: int
    folder: str
    tally: Tally = field(default_factory=Tally)
    survey: Survey = field(default_factory=Survey)


def apply_graph(graph_dir: beam.PCollection, job: Job, shares: Sequence[Share], stored_splits: Sequence[str]) -> None:
    """Leaves RESULT_FILE in the staging folder. Other splits than `stored_splits` are only checked."""
    graph = beam.pvalue.AsSingleton(graph_dir)
    done = (
        graph_dir.pipeline
        | "Shares" >> Distribute(shares, job.workers)
        | "Apply" >> beam.Map(_apply, graph, job, stored_splits)
    )
    _ = graph_dir | "Report" >> beam.Map(_finish, beam.pvalue.AsIter(done), job)


def program_for(graph_dir: str, job: Job) -> GraphProgram:
    """Loaded once in each process."""
    with _LOADING:
        key = (graph_dir, job.workers.staging)
        if (program := _loaded.get(key)) is None:
            _loaded.clear()
            program = _loaded[key] = GraphProgram(TransformGraph(graph_dir), job.schema)
        return program


@untyped
def _apply(share: Share, graph_dir: str, job: Job, stored_splits: Sequence[str]) -> _Done:
    source = share.source
    done = _Done(share.number, source.split, source.span, job.attempt_folder())
    with job.workers.reporting_errors(), contextlib.ExitStack() as stack:
        program = program_for(graph_dir, job)
        screen = Screen(job.spec, job.schema, job.files_root, program, known_text=job.guess and job.guess.known_text)
        output = _output(job, program)
        paths.make_folder(done.folder)
        writers = {EXAMPLES: stack.enter_context(output.shard(os.path.join(done.folder, EXAMPLES)))}
        work = functools.partial(_process, screen, program, source, output if source.split in stored_splits else None)
        chunks = enumerate(job.workers.watched("Transforming", screen.chunks(share)))
        for tally, survey, written in job.workers.map(work, chunks):
            done.tally.add(tally)
            done.survey.add(survey)
            for name, data in written:
                if name not in writers:
                    writers[name] = stack.enter_context(tf.io.gfile.GFile(os.path.join(done.folder, name), "wb")).write
                writers[name](data)
    return done


def _output(job: Job, program: GraphProgram) -> Output:
    saved, given = program.graph.saved, job.schema.features.keys()
    names = [name for name in saved.outputs if saved.inputs_of([name]) <= given]
    return output_named(job.output_format)(program.graph, names)


def _process(
    screen: Screen, program: GraphProgram, source: Source, output: Output | None, numbered: tuple[int, list[Block]]
) -> tuple[Tally, Survey, list[tuple[str, Any]]]:
    number, chunk = numbered
    outcome, tally, written = Outcome(source, chunk), Tally(), []
    for batch, result in screen.good_batches(outcome):
        if output:
            written.append((EXAMPLES, output.encode(program.stored_columns(batch.columns, result))))
        tally.rows["rows_out"] += len(batch)
        tally.count_missing({name: columns.lengths(column) for name, column in batch.columns.items()})
        tally.count_probes(result.probed)
        if number == 0:
            tally.sample_images(program.graph, result.outputs)
    tally.rows.update(rows_in=outcome.rows, rows_dropped=outcome.dropped)
    if rejections := list(outcome.rejections()):
        reasons = []
        for rejection, _ in rejections:
            fault = rejection.fault
            tally.count_rejection(str(rejection), fault.feature, fault.step, fault.problem, fault.value)
            place = {"file": rejection.path, "place": rejection.place, "feature": fault.feature, "step": fault.step}
            reasons.append(json.dumps({**place, "problem": fault.problem, "value": rejection.value}) + "\n")
        written.append((REJECTED, tfrecord.compressed([record for _, record in rejections])))
        written.append((REASONS, "".join(reasons).encode()))
    return tally, outcome.survey, written


@untyped
def _finish(graph_dir: str, results: Iterable[_Done], job: Job) -> None:
    splits: dict[str, Tally] = {}
    shards, survey = [], Survey()
    for done in results:
        with job.workers.reporting_errors():
            survey.add(done.survey)
        splits.setdefault(done.split, Tally()).add(done.tally, done.index)
        shards.append(
            {"index": done.index, "split": done.split, "span": done.span, "folder": done.folder, **done.tally.rows}
        )
    with job.workers.reporting_errors():
        if job.guess:
            job.guess.confirm(survey, job.workers.staging)
        for split, tally in sorted(splits.items()):
            _check_counts(split, tally, job.spec.max_bad_rows)
        report = summary.summarize(program_for(graph_dir, job).graph, splits)
        folder = job.attempt_folder()
        paths.write(os.path.join(folder, "report.json"), json.dumps(report, indent=1))
        paths.write(os.path.join(folder, "report.html"), page.render(report))
        shards.sort(key=lambda shard: shard["index"])  # type: ignore[arg-type, return-value]
        empty = _reconciled(_output(job, program_for(graph_dir, job)), shards, job)
        paths.write(
            job.staged(RESULT_FILE),
            json.dumps({"graph": graph_dir, "report": folder, "shards": shards, "empty": empty}),
        )


def _reconciled(output: Output, shards: list[dict[str, Any]], job: Job) -> str:
    """Makes the shards agree. Returns one more that has no rows, which keeps an empty split readable."""
    paths.make_folder(folder := job.attempt_folder())
    with output.shard(empty := os.path.join(folder, EXAMPLES)):
        pass
    output.reconcile([empty, *(os.path.join(shard["folder"], EXAMPLES) for shard in shards if shard.get("rows_out"))])
    return empty


def _check_counts(split: str, tally: Tally, max_bad_rows: float) -> None:
    rows = tally.rows
    if rows["rows_in"] != rows["rows_out"] + rows["rows_dropped"] + rows["rows_rejected"]:
        raise RemapError(f"The rows of split {split!r} do not add up: {dict(rows)}. This is a fault in tfx_remap.")
    if rows["rows_rejected"] and rows["rows_rejected"] / rows["rows_in"] > max_bad_rows:
        raise RemapError(
            f"{rows['rows_rejected']:,} of the {rows['rows_in']:,} rows in split {split!r} are bad, which is more than "
            f"max_bad_rows ({max_bad_rows:g}). Correct them, or raise it. The first:\n{tally.first_rejection[1]}"
        )
