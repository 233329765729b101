"""The pass that infers a schema."""

import functools
import os
from collections.abc import Iterable, Sequence

import apache_beam as beam
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine.workers import Workers
from tfx_remap.formats.inference import Survey, merge, schema_of, survey_chunk
from tfx_remap.formats.sharing import Share
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.model import Spec


def infer_schema(spec: Spec, shares: Sequence[Share], workers: Workers) -> RawSchema:
    path = os.path.join(workers.staging, "inferred_schema")
    is_typed = all(share.source.format == "tfrecord" for share in shares)
    with workers.pipeline() as pipeline:
        _ = (
            pipeline
            | "Shares" >> beam.Create(shares)
            | "Survey" >> beam.Map(_survey, workers)
            | "Merge" >> beam.CombineGlobally(_merge)
            | "WriteSchema" >> beam.Map(_write_schema, spec, is_typed, path, workers)
        )
    return RawSchema(schema_pb2.Schema.FromString(paths.read_bytes(path)))


@untyped
def _survey(share: Share, workers: Workers) -> Survey:
    with workers.reporting_errors():
        return merge(
            workers.map(
                functools.partial(survey_chunk, share.source.format),
                workers.watched("Inferring the schema", share.chunks()),
            )
        )


@untyped
def _write_schema(survey: Survey, spec: Spec, is_typed: bool, path: str, workers: Workers) -> None:
    with workers.reporting_errors():
        paths.write(path, schema_of(survey, spec, is_typed).SerializeToString())


@untyped
def _merge(surveys: Iterable[Survey]) -> Survey:
    return merge(surveys)
