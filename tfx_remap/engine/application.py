"""The second pass: runs the saved graph on every row, and writes the results and the report."""

import contextlib
import functools
import json
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import apache_beam as beam
import tensorflow as tf
from tfx_bsl.public import tfxio

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.job import Job
from tfx_remap.engine.programs import GraphProgram
from tfx_remap.engine.screening import Screen
from tfx_remap.errors import RemapError
from tfx_remap.formats import columns, tfrecord
from tfx_remap.formats.base import Block
from tfx_remap.formats.sharing import Share, Source
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.report import page, summary
from tfx_remap.report.tally import Tally

RESULT_FILE = "result.json"
EXAMPLES, REJECTED, REASONS = "examples.gz", "rejected.gz", "reasons.jsonl"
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


def apply_graph(graph_dir: beam.PCollection, job: Job, shares: Sequence[Share], stored_splits: Sequence[str]) -> None:
    """Leaves RESULT_FILE in the staging folder. Other splits than `stored_splits` are only checked."""
    graph = beam.pvalue.AsSingleton(graph_dir)
    done = (
        graph_dir.pipeline
        | "Shares" >> beam.Create(list(enumerate(shares)))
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
def _apply(numbered: tuple[int, Share], graph_dir: str, job: Job, stored_splits: Sequence[str]) -> _Done:
    index, share = numbered
    source = share.source
    done = _Done(index, source.split, source.span, job.attempt_folder())
    with job.workers.reporting_errors(), paths.accessing(done.folder), contextlib.ExitStack() as stack:
        program = program_for(graph_dir, job)
        screen = Screen(job.spec, job.schema, job.files_root, program)
        tf.io.gfile.makedirs(done.folder)
        files = {
            name: stack.enter_context(tf.io.gfile.GFile(os.path.join(done.folder, name), "wb"))
            for name in (EXAMPLES, REJECTED, REASONS)
        }
        work = functools.partial(_process, screen, program, source, source.split in stored_splits)
        for tally, written in job.workers.map(
            work, enumerate(job.workers.watched("Transforming", share.chunks(screen.chunk_rows)))
        ):
            done.tally.add(tally)
            for name, data in written:
                files[name].write(data)
    return done


def _process(
    screen: Screen, program: GraphProgram, source: Source, store: bool, numbered: tuple[int, list[Block]]
) -> tuple[Tally, list[tuple[str, bytes]]]:
    number, chunk = numbered
    outcome, tally, written = Outcome(source, chunk), Tally(), []
    for batch, result in screen.good_batches(outcome):
        rows = len(batch)
        if store:
            stored = columns.to_batch(program.stored_columns(batch.columns, result))
            records = tfxio.RecordBatchToExamplesEncoder().encode(stored)
            written.append((EXAMPLES, tfrecord.compressed(records)))
            rows = len(records)
        tally.rows["rows_out"] += rows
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
    return tally, written


@untyped
def _finish(graph_dir: str, results: Iterable[_Done], job: Job) -> None:
    splits: dict[str, Tally] = {}
    shards = []
    for done in results:
        splits.setdefault(done.split, Tally()).add(done.tally, done.index)
        shards.append(
            {"index": done.index, "split": done.split, "span": done.span, "folder": done.folder, **done.tally.rows}
        )
    with job.workers.reporting_errors():
        for split, tally in sorted(splits.items()):
            _check_counts(split, tally, job.spec.max_bad_rows)
        report = summary.summarize(program_for(graph_dir, job).graph, splits)
        folder = job.attempt_folder()
        paths.write(os.path.join(folder, "report.json"), json.dumps(report, indent=1))
        paths.write(os.path.join(folder, "report.html"), page.render(report))
        shards.sort(key=lambda shard: shard["index"])  # type: ignore[arg-type, return-value]
        paths.write(job.staged(RESULT_FILE), json.dumps({"graph": graph_dir, "report": folder, "shards": shards}))


def _check_counts(split: str, tally: Tally, max_bad_rows: float) -> None:
    rows = tally.rows
    if rows["rows_in"] != rows["rows_out"] + rows["rows_dropped"] + rows["rows_rejected"]:
        raise RemapError(f"The rows of split {split!r} do not add up: {dict(rows)}. This is a fault in tfx_remap.")
    if rows["rows_rejected"] and rows["rows_rejected"] / rows["rows_in"] > max_bad_rows:
        raise RemapError(
            f"{rows['rows_rejected']:,} of the {rows['rows_in']:,} rows in split {split!r} are bad, which is more than "
            f"max_bad_rows ({max_bad_rows:g}). Correct them, or raise it. The first:\n{tally.first_rejection[1]}"
        )
