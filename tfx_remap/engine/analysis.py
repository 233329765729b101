"""The passes that learn, and the saving of the graph."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import apache_beam as beam

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine import analyzer_cache, learning, plans
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.distribution import Distribute
from tfx_remap.engine.job import Job
from tfx_remap.engine.observing import ObservingProgram
from tfx_remap.engine.screening import Screen
from tfx_remap.formats.base import Block
from tfx_remap.formats.sharing import Share, Source
from tfx_remap.graph.writer import write_graph
from tfx_remap.steps.learnt import State


@dataclass(frozen=True)
class Analysis:
    job: Job
    plans: plans.Plans
    sources: Sequence[Source]
    """Those to learn from."""
    shares: Sequence[Share]
    """Of those sources."""

    def shares_by_span(self, states: Mapping[str, State]) -> dict[str, list[Share]]:
        names = analyzer_cache.span_names(self.job, self.sources, states)
        spans = {path: name for name, source in zip(names, self.sources, strict=True) for path in source.files}
        found: dict[str, list[Share]] = {}
        # A lone worker takes each source whole, so that it has files to read side by side.
        for share in map(Share, self.sources) if self.job.workers.count == 1 else self.shares:
            if share.source.files:
                found.setdefault(spans[share.source.files[0]], []).append(share)
        return found


def save_graph(pipeline: beam.Pipeline, analysis: Analysis) -> beam.PCollection:
    """One element: the folder in which the graph was saved."""
    job = analysis.job
    settled = plans.settle(analysis.plans, job.attempt_folder())
    learnt: list[beam.pvalue.AsList] = []
    for number, ready in enumerate(plans.passes(analysis.plans, settled), 1):
        states = pipeline | f"Learn[{number}]" >> _Pass(analysis, ready, settled, tuple(learnt))
        learnt.append(beam.pvalue.AsList(states))
    return pipeline | "Once" >> beam.Create([None]) | "SaveGraph" >> beam.Map(_save, job, settled, *learnt)


def saved_graph(analysis: Analysis) -> str:
    """`save_graph` as a job of its own, where there is anything to learn."""
    job = analysis.job
    settled = plans.settle(analysis.plans, job.attempt_folder())
    if not plans.passes(analysis.plans, settled):
        return _save(None, job, settled)
    pointer = job.attempt_folder()
    with job.workers.pipeline() as pipeline:
        _ = save_graph(pipeline, analysis) | "Remember" >> beam.Map(functools.partial(paths.write, pointer))
    return paths.read_text(pointer)


class _Pass(beam.PTransform):
    def __init__(
        self,
        analysis: Analysis,
        ready: plans.Plans,
        settled: Mapping[str, State],
        learnt: Sequence[beam.pvalue.AsList],
    ) -> None:
        super().__init__()
        self._analysis, self._ready, self._settled, self._learnt = analysis, ready, settled, learnt

    @untyped
    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        job, ready = self._analysis.job, self._ready
        # A later pass observes what depends on the whole window, and the files under `files` may change unseen.
        reads_files = ObservingProgram.inputs_of(job.spec, ready) & job.spec.files.keys()
        can_cache = not self._learnt and not reads_files
        spans = self._analysis.shares_by_span(self._settled)
        cached = {span: analyzer_cache.files_of(job.cache_in if can_cache else None, span) for span in spans}
        shares = [share for span in spans if not cached[span] for share in spans[span]]
        span_of = {share.source.files[0]: span for span in spans for share in spans[span]}
        parts = (
            begin
            | "Shares" >> Distribute(shares, job.workers)
            | "Observe" >> beam.ParDo(_Observe(job, ready, span_of), self._settled, *self._learnt)
        )
        if files := [(span, path) for span in spans for path in cached[span]]:
            earlier = begin | "Cached" >> beam.Create(files) | "ReadCache" >> beam.FlatMap(_read_cache, job, ready)
            parts = (parts, earlier) | beam.Flatten()
        return learning.learn(parts, ready, job.workers, job.cache_out if can_cache else None)


class _Observe(beam.DoFn):
    def __init__(self, job: Job, ready: plans.Plans, span_of: Mapping[str, str]) -> None:
        self._job, self._ready, self._span_of = job, ready, span_of
        self._screen: Screen | None = None

    @untyped
    def process(
        self, share: Share, settled: Mapping[str, State], *learnt: Iterable[tuple[str, State]]
    ) -> Iterator[learning.Part]:
        job, workers = self._job, self._job.workers
        with workers.reporting_errors():
            if self._screen is None:
                program = ObservingProgram(job.spec, job.schema, self._ready, _known(settled, learnt))
                self._screen = Screen(job.spec, job.schema, job.files_root, program, program.inputs)
            accumulators = learning.Accumulators(self._ready, workers)
            observe = functools.partial(self._observe, self._screen, share.source)
            # Learning does so little with a row that one reader could not keep two cores busy.
            chunks = workers.interleaved([self._screen.chunks(half) for half in share.halves()])
            for observed in workers.map(observe, workers.watched("Learning", chunks)):
                for key, accumulator in observed:
                    accumulators.add(self._span_of[share.source.files[0]], key, accumulator)
                if accumulators.is_full:
                    yield from accumulators.parts()
            yield from accumulators.parts()

    def _observe(self, screen: Screen, source: Source, chunk: list[Block]) -> list[tuple[str, bytes]]:
        return [
            (key, self._ready[key].step.observe(values))
            for _, observed in screen.good_batches(Outcome(source, chunk))
            for key, values in observed
            if len(values)
        ]


@untyped
def _read_cache(file: tuple[str, str], job: Job, ready: plans.Plans) -> Iterator[learning.Part]:
    span, path = file
    with job.workers.reporting_errors():
        accumulators = learning.Accumulators(ready, job.workers)
        for key, accumulator in analyzer_cache.read(path):
            accumulators.add(span, key, accumulator)
        yield from accumulators.parts()


def _known(settled: Mapping[str, State], learnt: Iterable[Iterable[tuple[str, State]]]) -> dict[str, State]:
    return dict(sorted({**settled, **{key: state for states in learnt for key, state in states}}.items()))


@untyped
def _save(_: None, job: Job, settled: Mapping[str, State], *learnt: Iterable[tuple[str, State]]) -> str:
    graph_dir = job.attempt_folder()
    with job.workers.reporting_errors():
        write_graph(graph_dir, job.spec, job.schema, _known(settled, learnt))
    return graph_dir
