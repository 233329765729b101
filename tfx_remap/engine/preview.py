"""A look at the first rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfx_remap import paths
from tfx_remap.engine import analysis, checking, plans, surveying
from tfx_remap.engine.api import spec_and_sources
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.job import Job
from tfx_remap.engine.programs import GraphProgram
from tfx_remap.engine.screening import Screen
from tfx_remap.engine.workers import Workers
from tfx_remap.errors import RemapError
from tfx_remap.formats import discovery, inference, sharing
from tfx_remap.formats.base import Block
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.model import Spec, SpecLike
from tfx_remap.steps.lookups import scratch_folder

_SAMPLE_FILES = 256

Row = dict[str, list[Any]]


@dataclass(frozen=True)
class Preview:
    rows: list[tuple[Row, Row]]
    """Before and after."""
    classes: list[Row]
    """What each row's ids stand for."""
    bad: list[str]
    sampled: int
    """How many rows the spec learnt from."""


def output_types(given: SpecLike, data: discovery.Input, schema_path: str | None) -> dict[str, str]:
    """Checks a spec against a schema. `n` is a list's length, and `ids` a learnt vocabulary's size."""
    spec, _, schema = _opened(given, data, schema_path)
    spec, schema, trace = checking.check(spec, schema)
    found = {
        name: (t.dtype, t.shape[1:].as_list()) for name, t in schema.type_specs.items() if spec.passed_through([name])
    }
    for name, rows in trace.outputs.items():
        shape = [*[None] * rows.is_list, *rows.values.shape[1:]]
        hot = (
            [step for step in spec.outputs[name].steps[-1:] if step.is_as_wide_as_ids]
            if name in trace.provisional
            else []
        )
        found[name] = (rows.dtype, [*shape[:-1], "ids"] if hot else shape)
    return {
        name: f"{dtype.name} [{', '.join(str(side or 'n') for side in shape)}]"
        for name, (dtype, shape) in sorted(found.items())
    }


def preview(
    given: SpecLike, data: discovery.Input, schema_path: str | None, files_root: str, rows: int
) -> tuple[Spec, Preview]:
    spec, sources, schema = _opened(given, data, schema_path)
    source, sample = _sample(sources, _SAMPLE_FILES if spec.files else sharing.CHUNK_ROWS)
    spec, schema, trace = checking.check(spec, schema)
    tolerant = spec.replace(max_bad_rows=1)  # bad rows are shown, not raised
    job = Job(tolerant, schema, paths.absolute(files_root), Workers.of([], scratch_folder()))
    learning = analysis.Analysis(
        job, plans.plans_of(trace.observations, {}), [source], [sharing.Share.holding(source, sample)]
    )
    program = GraphProgram(TransformGraph(analysis.saved_graph(learning)), schema)
    screen = Screen(tolerant, schema, job.files_root, program)
    shown: list[tuple[Row, Row]] = []
    bad: list[str] = []
    for chunk in sharing.chunks(sample, screen.chunk_rows):
        outcome = Outcome(source, chunk)
        for batch, result in screen.good_batches(outcome):
            sides = (batch.columns, program.stored_columns(batch.columns, result))
            for row in range(min(len(batch), rows - len(shown))):
                before, after = ({name: column[row].as_py() or [] for name, column in side.items()} for side in sides)
                shown.append((before, after))
        bad += [str(rejection) for rejection, _ in outcome.rejections()]
    return spec, Preview(
        shown, _classes(program.graph, [after for _, after in shown]), bad, sum(len(block.numbers) for block in sample)
    )


def _classes(graph: TransformGraph, rows: list[Row]) -> list[Row]:
    found: list[Row] = [{} for _ in rows]
    for name, feature in graph.spec.outputs.items():
        if not feature.vocabulary:
            continue
        after = feature.steps[feature.steps.index(feature.vocabulary) + 1 :]
        is_hot = bool(after) and after[-1].is_as_wide_as_ids
        if all(step.keeps_class or step.pads or step.only_removes for step in after[: len(after) - is_hot]):
            file = graph.manifest.vocabularies[str(feature.vocabulary.name)]
            names = {**dict(enumerate(file.values())), **({0: "(padding)"} if file.padding else {})}
            for row, named in zip(rows, found, strict=True):
                ids = [place % file.size for place, hot in enumerate(row[name]) if hot] if is_hot else row[name]
                named[name] = [names[number] for number in ids if number in names]
    return found


def _opened(
    given: SpecLike, data: discovery.Input, schema_path: str | None
) -> tuple[Spec, list[sharing.Source], RawSchema]:
    schema = RawSchema.given(schema_path) if schema_path else None
    spec, sources = spec_and_sources(given, data, schema) if data else (Spec.given(given), [])
    if schema:
        return spec, sources, schema
    source, sample = _sample(sources, sharing.CHUNK_ROWS)
    return spec, sources, RawSchema(inference.schema_of(surveying.survey_chunk(spec, source, sample), spec))


def _sample(sources: Sequence[sharing.Source], rows: int) -> tuple[sharing.Source, list[Block]]:
    for source in sorted(sources, key=lambda source: source.split != "train"):
        if source.format == "images":  # a folder is usually one class, so each gives its share
            folders = [
                sharing.Share(sharing.Source(source.split, "images", (folder,))) for folder in source.files[:rows]
            ]
            return source, [block for folder in folders for block in next(folder.chunks(rows // len(folders)))]
        for chunk in itertools.islice(sharing.Share(source).chunks(rows), 1):
            return source, chunk
    raise RemapError("The input has no rows. Check it.")
