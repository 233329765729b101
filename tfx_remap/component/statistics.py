"""Transform's statistics outputs, on request."""

import os
from collections.abc import Sequence

import apache_beam as beam
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_transform as tft
from google.protobuf import text_format
from tfx import types

from tfx_remap import paths
from tfx_remap.engine import pipeline, record_batches
from tfx_remap.engine.job import Job
from tfx_remap.formats import discovery, sharing
from tfx_remap.graph.raw_schema import SCHEMA_FILE, RawSchema
from tfx_remap.spec.model import Spec

_STATS_FILE, _ANOMALIES_FILE = "FeatureStats.pb", "SchemaDiff.pb"


def write(
    job: Job, analyzed: Sequence[sharing.Source], staged: pipeline.Staged, outputs: dict[str, list[types.Artifact]]
) -> None:
    """Before, on the analysed rows that fit the schema; after, on all that were stored."""
    uri = {name: artifacts[0].uri for name, artifacts in outputs.items() if artifacts}
    stored = [
        source
        for folder in staged.examples.values()
        if tf.io.gfile.listdir(folder)
        for source in discovery.find(folder)
    ]
    after = RawSchema(tft.TFTransformOutput(staged.graph).transformed_metadata.schema)
    sides = {"pre": (job.schema, analyzed), "post": (after, stored)}
    with job.workers.pipeline() as beam_pipeline:
        for side, (schema, sources) in sides.items():
            paths.write(
                os.path.join(uri[f"{side}_transform_schema"], SCHEMA_FILE), text_format.MessageToString(schema.proto)
            )
            tf.io.gfile.makedirs(uri[f"{side}_transform_stats"])
            shares = sharing.share_out(sources, job.workers.count, is_costly=False)
            reading = Job(Spec(max_bad_rows=1), schema, job.files_root, job.workers)
            _ = (
                beam_pipeline
                | f"Shares[{side}]" >> beam.Create(shares)
                | f"Read[{side}]" >> beam.FlatMap(record_batches.good_rows, reading)
                | f"Statistics[{side}]" >> tfdv.GenerateStatistics(tfdv.StatsOptions(schema=schema.proto))
                | f"Write[{side}]"
                >> tfdv.WriteStatisticsToBinaryFile(os.path.join(uri[f"{side}_transform_stats"], _STATS_FILE))
            )
    anomalies = tfdv.validate_statistics(
        tfdv.load_stats_binary(os.path.join(uri["post_transform_stats"], _STATS_FILE)), after.proto
    )
    paths.write(os.path.join(uri["post_transform_anomalies"], _ANOMALIES_FILE), anomalies.SerializeToString())
