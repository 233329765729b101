"""The first pass: counts the tokens of every vocabulary, and saves the graph."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import apache_beam as beam
import pyarrow as pa

from tfx_remap.compat import untyped
from tfx_remap.engine import vocabularies
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.job import Job
from tfx_remap.engine.programs import Program, TokenProgram
from tfx_remap.engine.screening import Screen
from tfx_remap.formats import columns, sharing
from tfx_remap.formats.base import Block
from tfx_remap.formats.sharing import Share, Source
from tfx_remap.graph.build import inputs_read, with_dependencies
from tfx_remap.graph.writer import write_graph
from tfx_remap.steps.vocabulary_file import VocabularyFile


def save_graph(
    pipeline: beam.Pipeline, job: Job, shares: Sequence[Share], plans: Mapping[str, vocabularies.Plan]
) -> beam.PCollection:
    """One element: the folder in which the graph was saved."""
    files: Iterable[VocabularyFile] = []
    if plans:
        counts = (
            pipeline
            | "AnalysisShares" >> beam.Create(shares if job.spec.learnt_vocabularies else [])
            | "Count" >> beam.ParDo(Count(job, plans))
        )
        written = vocabularies.select(counts, plans) | "WriteVocabularies" >> beam.Map(_write_vocabulary, job, plans)
        files = beam.pvalue.AsList(written)
    return pipeline | "Once" >> beam.Create([None]) | "SaveGraph" >> beam.Map(_save, files, job)


class Count(beam.DoFn):
    def __init__(self, job: Job, plans: Mapping[str, vocabularies.Plan]) -> None:
        self._job = job
        spec = job.spec
        counted = {name: f for name, f in spec.outputs.items() if f.vocabulary and not f.vocabulary.values}
        # Text that goes straight into a vocabulary is counted where it lies, in Arrow.
        self._direct = {
            name: (str(step.name), job.schema.columns([feature.source])[0])
            for name, feature in counted.items()
            if feature.steps[0] is (step := feature.vocabulary)
            and not plans[str(step.name)].is_integer
            and getattr(job.schema.features[feature.source], "default_value", None) is None
        }
        # Without `max_bad_rows` any bad row fails the run later on, so other features need not be looked at now.
        if spec.max_bad_rows:
            self._direct, self._traced, self._inputs = {}, set(spec.outputs), None
        else:
            self._traced = with_dependencies(spec, counted.keys() - self._direct.keys())
            self._direct = {name: found for name, found in self._direct.items() if name not in self._traced}
            self._inputs = inputs_read(spec, {*self._traced, *self._direct})

    def setup(self) -> None:
        job = self._job
        program = TokenProgram(job.spec, job.schema, self._traced) if self._traced else Program()
        self._screen = Screen(job.spec, job.schema, job.files_root, program, self._inputs)

    @untyped
    def process(self, share: Share) -> Iterator[vocabularies.ShardCounts]:
        with self._job.workers.reporting_errors():
            chunks = share.chunks(self._screen.chunk_rows)
            yield from self.count(share.source, itertools.chain.from_iterable(chunks))

    def count(self, source: Source, blocks: Iterable[Block]) -> Iterator[vocabularies.ShardCounts]:
        workers = self._job.workers
        counter = vocabularies.Counter(shards=workers.count)
        chunks = workers.watched("Counting", sharing.chunks(blocks, self._screen.chunk_rows))
        for counts in workers.map(functools.partial(self._count, source), chunks):
            yield from counter.add(counts)
        yield from counter.flush()

    def _count(self, source: Source, chunk: list[Block]) -> list[tuple[str, pa.Table]]:
        counts = []
        for batch, result in self._screen.good_batches(Outcome(source, chunk)):
            tokens = [(name, batch.columns[key].flatten()) for name, key in self._direct.values()]
            if result:
                tokens += [
                    (name, columns.to_arrow(tensor)) for name, tensors in result[0].items() for tensor in tensors
                ]
            counts += [(name, vocabularies.count(values)) for name, values in tokens]
        return counts


@untyped
def _write_vocabulary(
    grouped: tuple[str, Iterable[bytes]], job: Job, plans: Mapping[str, vocabularies.Plan]
) -> VocabularyFile:
    name, shards = grouped
    with job.workers.reporting_errors():
        return vocabularies.write(job.attempt_folder(), name, shards, plans[name])


@untyped
def _save(_: None, files: Iterable[VocabularyFile], job: Job) -> str:
    graph_dir = job.attempt_folder()
    with job.workers.reporting_errors():
        write_graph(graph_dir, job.spec, job.schema, {file.name: file for file in sorted(files, key=lambda f: f.name)})
    return graph_dir
