"""The last pass: runs the saved graph on every row, and writes the results and the report."""

import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine import proof
from tfx_remap.engine.distribution import Distribute
from tfx_remap.engine.job import Job
from tfx_remap.engine.shards import EXAMPLES, Counts, ShareWriter, output_for, program_for
from tfx_remap.errors import RemapError
from tfx_remap.formats.output import Output
from tfx_remap.formats.sharing import Share
from tfx_remap.formats.survey import merge, refuse_doubtful_points
from tfx_remap.report import page, summary
from tfx_remap.report.tally import Tally

RESULT_FILE = "result.json"


def apply_graph(graph_dir: beam.PCollection, job: Job, shares: Sequence[Share], stored_splits: Sequence[str]) -> None:
    """Leaves RESULT_FILE in the staging folder. Other splits than `stored_splits` are only checked."""
    graph = beam.pvalue.AsSingleton(graph_dir)
    done = (
        graph_dir.pipeline
        | "Shares" >> Distribute(shares, job.workers)
        | "Apply" >> beam.FlatMap(_apply, graph, job, stored_splits).with_outputs("counts", main="shards")
    )
    counts = done.counts | "AddCounts" >> beam.CombinePerKey(_AddCounts(job))
    _ = graph_dir | "Report" >> beam.Map(_finish, beam.pvalue.AsList(done.shards), beam.pvalue.AsDict(counts), job)


@untyped
def _apply(share: Share, graph_dir: str, job: Job, stored_splits: Sequence[str]) -> Iterator[Any]:
    source, folder = share.source, job.attempt_folder()
    with job.workers.reporting_errors():
        counts = ShareWriter(share, graph_dir, job, source.split in stored_splits).write(folder)
    yield {"index": share.number, "split": source.split, "span": source.span, "folder": folder, **counts.tally.rows}
    yield beam.pvalue.TaggedOutput("counts", (source.split, counts))


class _AddCounts(beam.CombineFn):
    def __init__(self, job: Job) -> None:
        self._workers = job.workers

    def create_accumulator(self) -> Counts:
        return Counts()

    @untyped
    def add_input(self, accumulator: Counts, counts: Counts) -> Counts:
        with self._workers.reporting_errors():
            return accumulator.add(counts)

    @untyped
    def merge_accumulators(self, accumulators: Iterable[Counts]) -> Counts:
        return functools.reduce(self.add_input, accumulators)

    @untyped
    def extract_output(self, accumulator: Counts) -> Counts:
        return accumulator


@untyped
def _finish(graph_dir: str, shards: list[dict[str, Any]], counts: Mapping[str, Counts], job: Job) -> None:
    splits = {split: found.tally for split, found in sorted(counts.items())}
    shards = sorted(shards, key=lambda shard: shard["index"])
    with job.workers.reporting_errors():
        survey = merge(found.survey for found in counts.values())
        if job.guess:
            job.guess.confirm(survey, job.workers.staging)
        else:
            refuse_doubtful_points(survey.columns)
        program = program_for(graph_dir, job)
        _check_counts(splits)
        proof.check_vocabularies(program.graph, splits, job.analyzed_splits)
        report, folder = summary.summarize(program.graph, splits, job.afresh), job.attempt_folder()
        paths.write(os.path.join(folder, "report.json"), json.dumps(report, indent=1))
        paths.write(os.path.join(folder, "report.html"), page.render(report))
        result = {
            "graph": graph_dir,
            "report": folder,
            "shards": shards,
            "empty": _reconciled(output_for(program, job), shards, job),
            "failure": _too_many_bad_rows(splits, job.spec.max_bad_rows),
            "warnings": report["warnings"],
        }
        paths.write(job.staged(RESULT_FILE), json.dumps(result))


def _reconciled(output: Output, shards: list[dict[str, Any]], job: Job) -> str:
    """Makes the shards agree. Returns one more that has no rows, which keeps an empty split readable."""
    paths.make_folder(folder := job.attempt_folder())
    with output.shard(empty := os.path.join(folder, EXAMPLES)):
        pass
    output.reconcile([empty, *(os.path.join(shard["folder"], EXAMPLES) for shard in shards if shard.get("rows_out"))])
    return empty


def _check_counts(splits: Mapping[str, Tally]) -> None:
    for split, tally in splits.items():
        rows = tally.rows
        if rows["rows_in"] != rows["rows_out"] + rows["rows_dropped"] + rows["rows_rejected"]:
            raise RemapError(f"The rows of split {split!r} do not add up: {dict(rows)}. This is a fault in tfx_remap.")


def _too_many_bad_rows(splits: Mapping[str, Tally], max_bad_rows: float) -> str | None:
    for split, tally in splits.items():
        bad, rows = tally.rows["rows_rejected"], tally.rows["rows_in"]
        if bad and bad / rows > max_bad_rows:
            return (
                f"{bad:,} of the {rows:,} rows in split {split!r} are bad, which is more than max_bad_rows "
                f"({max_bad_rows:g}). Correct them, or raise it. The first:\n{tally.first_rejection[1]}"
            )
    return None
