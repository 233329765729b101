"""Infers the schema where the caller gives none.

The first rows give a guess. The run goes ahead with it, and surveys every row on the way. Only if it fails, or the
survey gives another schema, is it run again, so the result is always that of a schema inferred from all rows.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import apache_beam as beam
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine.distribution import Distribute
from tfx_remap.engine.workers import Workers
from tfx_remap.errors import RemapError
from tfx_remap.formats import inference, sharing
from tfx_remap.formats.base import Block, ColumnTypes, Request, Source
from tfx_remap.formats.registry import FORMATS
from tfx_remap.formats.survey import Survey, merge
from tfx_remap.formats.usage import Usage
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.model import Spec

_Result = TypeVar("_Result")
_SCHEMA_FILE = "inferred_schema"
_SAMPLE_ROWS = 1 << 15
_SAMPLE_BYTES = 2 << 20


@dataclass(frozen=True)
class Guess:
    """A schema from the first rows, which the survey of all rows has yet to confirm."""

    schema: RawSchema
    spec: Spec
    earlier: ColumnTypes
    known_text: frozenset[str]

    def confirm(self, survey: Survey, staging: str) -> None:
        """Raises if all rows give another schema. One that holds is left for the next run."""
        usage = Usage.of(self.spec.expanded(survey.columns))
        guessed = self.schema.proto
        # What nothing reads was not surveyed, so the guess stands for it.
        unread = [feature for feature in guessed.feature if survey.has_tables and usage.ignores(feature.name)]
        found = inference.schema_of(survey, self.spec, self.earlier, unread)
        paths.write(os.path.join(staging, _SCHEMA_FILE), found.SerializeToString())
        if RawSchema(found).proto != guessed:
            raise RemapError("The first rows gave another schema than all rows do.")


def with_inferred_schema(
    run: Callable[[RawSchema, Guess | None, Workers], _Result],
    spec: Spec,
    sources: Sequence[Source],
    earlier: ColumnTypes,
    workers: Workers,
) -> _Result:
    """`run` gets a guess to confirm, or None where the schema is certain."""
    survey, is_complete = _survey_first_rows(spec, sources)
    if is_complete:
        return run(RawSchema(inference.schema_of(survey, spec, earlier)), None, workers)
    guessed = failure = None
    try:
        guessed = RawSchema(proto := inference.schema_of(survey, spec, earlier))
        return run(guessed, Guess(guessed, spec, earlier, inference.known_text(survey, proto, spec)), workers)
    except RemapError as error:
        failure = error
    path = os.path.join(workers.staging, _SCHEMA_FILE)
    workers = dataclasses.replace(workers, staging=os.path.join(workers.staging, "again"))
    if not paths.exists(path):
        _survey_all_rows(spec, sources, earlier, path, workers)
    schema = RawSchema(schema_pb2.Schema.FromString(paths.read_bytes(path)))
    if guessed and schema.proto == guessed.proto:
        raise failure
    return run(schema, None, workers)


def survey_chunk(spec: Spec, source: Source, chunk: Sequence[Block]) -> Survey:
    request = Request(usage=Usage.of(spec), surveys=True, wants_all=True)
    return FORMATS[source.format].parse(chunk, source, request).survey


def _survey_first_rows(spec: Spec, sources: Sequence[Source]) -> tuple[Survey, bool]:
    """Also whether those were all."""
    survey, is_complete = Survey(), True
    for source in sources:
        rows = size = 0
        for chunk in sharing.chunks(sharing.Share(source).blocks(), _SAMPLE_ROWS, _SAMPLE_BYTES):
            survey.add(survey_chunk(spec, source, chunk))
            rows, size = rows + sum(len(b.numbers) for b in chunk), size + sum(block.size for block in chunk)
            if rows >= _SAMPLE_ROWS or size >= _SAMPLE_BYTES:
                is_complete = False
                break
    return survey, is_complete


def _survey_all_rows(spec: Spec, sources: Sequence[Source], earlier: ColumnTypes, path: str, workers: Workers) -> None:
    with workers.pipeline() as pipeline:
        _ = (
            pipeline
            | "Shares" >> Distribute(sharing.share_out(sources, workers.count, is_costly=False), workers)
            | "Survey" >> beam.Map(_survey, spec, workers)
            | "Merge" >> beam.CombineGlobally(_merge)
            | "WriteSchema" >> beam.Map(_write_schema, spec, earlier, path, workers)
        )


@untyped
def _survey(share: sharing.Share, spec: Spec, workers: Workers) -> Survey:
    with workers.reporting_errors():
        chunks = workers.watched("Inferring the schema", share.chunks(_SAMPLE_ROWS))
        return merge(workers.map(lambda chunk: survey_chunk(spec, share.source, chunk), chunks))


@untyped
def _write_schema(survey: Survey, spec: Spec, earlier: ColumnTypes, path: str, workers: Workers) -> None:
    with workers.reporting_errors():
        paths.write(path, inference.schema_of(survey, spec, earlier).SerializeToString())


@untyped
def _merge(surveys: Iterable[Survey]) -> Survey:
    return merge(surveys)
