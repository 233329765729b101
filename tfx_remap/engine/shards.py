"""One share's part of the last pass: the saved graph on each of its rows, and the files that result."""

import contextlib
import json
import os
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tfx_remap import paths
from tfx_remap.engine import proof
from tfx_remap.engine.batches import Outcome, Rejection
from tfx_remap.engine.job import Job
from tfx_remap.engine.programs import GraphProgram
from tfx_remap.engine.screening import Screen
from tfx_remap.formats import gzip_stream
from tfx_remap.formats.base import Block, Request
from tfx_remap.formats.output import Output, deflated_records
from tfx_remap.formats.registry import FORMATS, output_named
from tfx_remap.formats.sharing import Share
from tfx_remap.formats.survey import Survey
from tfx_remap.graph import feature_lists
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.report.tally import Tally
from tfx_remap.spec.keys import covers

EXAMPLES, REJECTED, REASONS = "examples", "rejected.gz", "reasons.jsonl"
_SURVEYED_ROWS = 100


@dataclass
class Counts:
    """They travel as data, not as Beam metrics, so a retry cannot double them."""

    tally: Tally = field(default_factory=Tally)
    survey: Survey = field(default_factory=Survey)

    def add(self, other: "Counts") -> "Counts":
        self.tally.add(other.tally)
        self.survey.add(other.survey)
        return self


@dataclass
class _Chunk:
    counts: Counts
    written: list[tuple[str, Any]] = field(default_factory=list)
    """What to append to which file."""
    sample: proof.Sample | None = None


def program_for(graph_dir: str, job: Job) -> GraphProgram:
    return job.loaded.acquire(lambda: GraphProgram(TransformGraph(graph_dir), job.schema), tag=graph_dir)


def output_for(program: GraphProgram, job: Job) -> Output:
    return output_named(job.output_format)(program.graph, program.stored, job.stores_lists)


class ShareWriter:
    def __init__(self, share: Share, graph_dir: str, job: Job, is_stored: bool) -> None:
        """Rows that are not stored are only checked and counted."""
        self._share, self._job, self._is_stored = share, job, is_stored
        self._program = program = program_for(graph_dir, job)
        known_text = job.guess and job.guess.known_text
        self._screen = Screen(job.spec, job.schema, job.files_root, program, known_text=known_text)
        self._output = output_for(program, job)
        untyped = set(job.schema.columns(program.copied)) - job.spec.read.types.keys()
        self._may_be_quoted = untyped if FORMATS[share.source.format].may_quote_numbers else set()
        self._wants_sample = is_stored and program.proofs_left > 0

    def write(self, folder: str) -> Counts:
        workers, counts, sample = self._job.workers, Counts(), None
        paths.make_folder(folder)
        with contextlib.ExitStack() as stack:
            writers = {EXAMPLES: stack.enter_context(self._output.shard(os.path.join(folder, EXAMPLES)))}
            chunks = enumerate(workers.watched("Transforming", self._screen.chunks(self._share)))
            for chunk in workers.map(self._process, chunks):
                counts.add(chunk.counts)
                sample = sample or chunk.sample
                self._wants_sample &= sample is None
                for name, data in chunk.written:
                    if name not in writers:
                        writers[REJECTED] = stack.enter_context(gzip_stream.writing(os.path.join(folder, REJECTED)))
                        reasons = stack.enter_context(tf.io.gfile.GFile(os.path.join(folder, REASONS), "wb"))
                        writers[REASONS] = reasons.write
                    writers[name](data)
        if sample:
            self._program.proofs_left -= 1
            proof.check_shard(self._program, self._output, sample, os.path.join(folder, EXAMPLES))
        return counts

    def _process(self, numbered: tuple[int, list[Block]]) -> _Chunk:
        number, blocks = numbered
        program, outcome, tally = self._program, Outcome(self._share.source, blocks), Tally()
        chunk = _Chunk(Counts(tally))
        for batch, result in self._screen.good_batches(outcome):
            if self._is_stored:
                chunk.written.append((EXAMPLES, self._output.encode(program.stored_columns(batch.columns, result))))
            if self._wants_sample and not chunk.sample:
                chunk.sample = proof.sample(batch, outcome, self._job, program)
            tally.rows["rows_out"] += len(batch)
            tally.count_inputs(batch.columns)
            tally.count_probes(result.probed)
            if number == 0:
                tally.sample_images(program.graph, result.outputs)
                tally.sample_texts({name: batch.columns[name] for name in self._may_be_quoted})
        tally.rows.update(rows_in=outcome.rows, rows_dropped=outcome.dropped)
        if number == 0 and not self._job.guess:
            tally.unread = self._unread(blocks[0])
        chunk.counts.survey = outcome.survey
        chunk.written += self._set_aside(outcome, tally)
        return chunk

    def _set_aside(self, outcome: Outcome, tally: Tally) -> list[tuple[str, Any]]:
        """Rows that are bad in the same way share the work of saying so."""
        reasons, records = [], []
        for block, counts, numbers, faults, originals in outcome.bad_rows_by_block():
            start = f'{{"file": {json.dumps(block.path)}, "place": "{counts} '
            ends: dict[Any, str] = {}
            for number, fault in zip(numbers, faults, strict=True):
                if (key := (fault.feature, fault.step, fault.problem, repr(fault.value))) not in ends:
                    rejection = Rejection(outcome.source.split, block.path, f"{counts} {number}", fault)
                    why = {"feature": fault.feature, "step": fault.step, "problem": fault.problem}
                    ends[key] = json.dumps({**why, "value": rejection.value})[1:]
                tally.count_rejection(self._share.number, rejection, fault)
                reasons.append(f'{start}{number}", {ends[key]}\n')
            records += originals
        return [(REJECTED, deflated_records(records)), (REASONS, "".join(reasons).encode())] if records else []

    def _unread(self, block: Block) -> set[str]:
        """The features of the first rows that the schema does not have."""
        source, names = self._share.source, set(block.header)
        if not names:
            sample = [block.part(0, _SURVEYED_ROWS)]
            names = set(FORMATS[source.format].parse(sample, source, Request(surveys=True)).survey.columns)
        known = [feature.name for feature in self._program.graph.raw_schema.flat_proto.feature]
        unknown = {name for name in names - {*known} if name and not feature_lists.Lengths.in_column(name)}
        return {n for n in unknown if not self._job.spec.omits(n) and not any(covers(n, name) for name in known)}
