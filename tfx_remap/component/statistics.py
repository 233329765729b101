"""Transform's statistics outputs, on request."""

import copy
import os
from collections.abc import Callable, Sequence
from typing import Any

import apache_beam as beam
import tensorflow_data_validation as tfdv
import tensorflow_transform as tft
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.components.transform.stats_options_util import StatsType

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.engine import record_batches
from tfx_remap.engine.distribution import Distribute
from tfx_remap.engine.job import Job
from tfx_remap.errors import RemapError, show
from tfx_remap.formats import discovery, sharing
from tfx_remap.graph.raw_schema import SCHEMA_FILE, RawSchema
from tfx_remap.graph.writer import read_asset_map
from tfx_remap.spec.model import Spec

_STATS_FILE, _ANOMALIES_FILE = "FeatureStats.pb", "SchemaDiff.pb"


Updater = Callable[[StatsType, tfdv.StatsOptions], tfdv.StatsOptions]


def write(
    job: Job,
    analyzed: Sequence[sharing.Source],
    stored_folders: Sequence[str],
    graph_dir: str,
    updater: Updater | None,
    outputs: dict[str, list[types.Artifact]],
) -> None:
    """Before, on the analysed rows that fit the schema; after, on all that were stored."""
    uri = {name: artifacts[0].uri for name, artifacts in outputs.items() if artifacts}
    graph = tft.TFTransformOutput(graph_dir)
    after = RawSchema(graph.transformed_metadata.schema)
    stored = [source for folder in stored_folders for source in discovery.find(folder)]
    vocabularies = {name: str(graph.vocabulary_file_by_name(name)) for name in read_asset_map(graph_dir)}
    options = {
        "pre": _options(updater, StatsType.PRE_TRANSFORM, job.schema.flat_proto, None),
        "post": _options(updater, StatsType.POST_TRANSFORM, after.proto, vocabularies),
    }
    with job.workers.pipeline() as pipeline:
        for side, schema, sources in (("pre", job.schema, analyzed), ("post", after, stored)):
            if options[side].schema is not None:
                text = text_format.MessageToString(options[side].schema)
                paths.write(os.path.join(uri[f"{side}_transform_schema"], SCHEMA_FILE), text)
            shares = sharing.share_out(sources, job.workers.count, is_costly=False)
            reading = Job(Spec(max_bad_rows=1), schema, job.files_root, job.workers)
            _ = (
                pipeline
                | f"Shares[{side}]" >> Distribute(shares, job.workers)
                | f"Read[{side}]" >> beam.FlatMap(record_batches.good_rows, reading)
                | f"Statistics[{side}]" >> tfdv.GenerateStatistics(options[side])
                | f"Write[{side}]" >> beam.Map(_write, os.path.join(uri[f"{side}_transform_stats"], _STATS_FILE))
            )
    if options["post"].schema is not None:
        statistics = tfdv.load_stats_binary(os.path.join(uri["post_transform_stats"], _STATS_FILE))
        anomalies = tfdv.validate_statistics(statistics, options["post"].schema)
        paths.write(os.path.join(uri["post_transform_anomalies"], _ANOMALIES_FILE), anomalies.SerializeToString())


def _options(
    updater: Updater | None, side: StatsType, schema: schema_pb2.Schema, vocabularies: dict[str, str] | None
) -> tfdv.StatsOptions:
    options = tfdv.StatsOptions(schema=copy.deepcopy(schema), vocab_paths=vocabularies)
    updated = updater(side, options) if updater else options
    if not isinstance(updated, tfdv.StatsOptions):
        raise RemapError(f"The stats_options_updater_fn returned {show(updated)}. Make it return the options.")
    return updated


@untyped
def _write(statistics: Any, path: str) -> None:
    """Through TensorFlow's file systems, as all other output is. TFDV's writer would go through Beam's."""
    paths.write(path, statistics.SerializeToString())
