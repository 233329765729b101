"""The size of the serialized Beam pipeline, which a remote runner must accept, as vocabularies are added."""

import tempfile
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from tensorflow_transform.tf_metadata import schema_utils

from benchmarks import stock_transform
from benchmarks.harness import print_header, print_row
from tfx_remap import Spec
from tfx_remap.compat import LOCAL_RUNNER
from tfx_remap.engine import analysis, application, checking, plans, record_batches
from tfx_remap.engine.job import Job
from tfx_remap.engine.workers import Workers
from tfx_remap.formats import sharing
from tfx_remap.graph.raw_schema import RawSchema


def _schema(count: int) -> RawSchema:
    features = {f"f{i}": tf.io.FixedLenFeature([1], tf.string) for i in range(count)}
    return RawSchema(schema_utils.schema_from_feature_spec(features))


def remap_pipeline(count: int, folder: str) -> Any:
    schema = _schema(count)
    spec = Spec(features={name: {"steps": ["vocabulary"]} for name in schema.features})
    spec, schema, trace = checking.check(spec, schema)
    job = Job(spec, schema, ".", Workers.of([], folder))
    source = sharing.Source("train", "tfrecord", ("a.gz",))
    shares = [sharing.Share(source)]
    built = beam.Pipeline(runner=LOCAL_RUNNER)
    graph = analysis.save_graph(built, analysis.Analysis(job, plans.plans_of(trace.observations, {}), [source], shares))
    application.apply_graph(graph, job, shares, ["train"])
    return built.to_runner_api()


def transform_pipeline(count: int, folder: str) -> Any:
    """Only tft's part. The Transform component adds its readers and writers."""
    built = beam.Pipeline(runner=LOCAL_RUNNER)
    with tft_beam.Context(folder):
        data = built | beam.Create([]), record_batches.adapter_config(_schema(count))
        _ = data | tft_beam.AnalyzeAndTransformDataset(stock_transform.wide, output_record_batches=True)
    return built.to_runner_api()


def main() -> None:
    print_header("Vocabularies", "Transform, kB", "Its Beam steps", "Remap, kB", "Its Beam steps")
    for count in (5, 500):
        cells: list[object] = [count]
        for build in (transform_pipeline, remap_pipeline):
            with tempfile.TemporaryDirectory() as folder:
                proto = build(count, folder)
            cells += [f"{proto.ByteSize() / 1000:,.0f}", f"{len(proto.components.transforms):,}"]
        print_row(cells)


if __name__ == "__main__":
    main()
