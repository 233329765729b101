"""`run` and `apply`: the engine without TFX."""

import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap import paths, publishing
from tfx_remap.engine import pipeline, surveying, user_function
from tfx_remap.engine.job import Job
from tfx_remap.engine.workers import Workers
from tfx_remap.errors import RemapError
from tfx_remap.formats import discovery, sharing
from tfx_remap.formats.base import ColumnTypes
from tfx_remap.formats.registry import output_named
from tfx_remap.graph.build import inputs_read
from tfx_remap.graph.folder import TransformGraph, find_graph, read_raw_schema
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.publishing import EXAMPLES, GRAPH, REJECTED, REPORT
from tfx_remap.spec.model import Spec, SpecLike
from tfx_remap.spec.reading import Reading


def run(
    spec: SpecLike,
    input: discovery.Input,
    output: paths.AnyPath,
    schema: "schema_pb2.Schema | paths.AnyPath | None" = None,
    previous_graph: paths.AnyPath | None = None,
    beam_args: Sequence[str] = (),
    *,
    preprocessing_fn: user_function.Function | str | None = None,
    analyze_splits: Sequence[str] = ("train",),
    files_root: paths.AnyPath = ".",
    overwrite: bool = False,
    output_format: str = "tfrecord",
) -> dict[str, Any]:
    """Learns the vocabularies, saves the graph, and stores every row as that graph transforms it.

    Args:
      spec: A Spec, its dict, or its file. May be None if there is a `preprocessing_fn`.
      input: An Examples folder, data files or a pattern for them, or a folder of images. A dict gives
        those of each split.
      output: Gets transform_graph, transformed_examples, rejected_examples and report.
      schema: A Schema or its schema.pbtxt. Without one it is inferred from every row.
      previous_graph: An earlier transform_graph, Remap's or Transform's, whose ids must hold.
      beam_args: Beam's command-line options. With no runner named, the job runs in this process.
      preprocessing_fn: A tft function, or its import path, to run on the spec's outputs.
      analyze_splits: The splits that vocabularies are learnt from.
      files_root: Where a relative path under the spec's `files` starts.
      overwrite: Whether to replace an earlier output.
      output_format: "tfrecord" or "parquet", for the transformed examples.

    Returns:
      The content of report/report.json.
    """
    if spec is None and preprocessing_fn is None:
        raise RemapError("There is nothing to do. Give a spec, a preprocessing_fn, or both.")
    function = user_function.resolve(preprocessing_fn) if preprocessing_fn else None
    output_named(output_format)
    output, raw = paths.absolute(output), None if schema is None else RawSchema.given(schema)
    spec, sources = spec_and_sources(spec, input, raw, [output])
    analyze_splits = [analyze_splits] if isinstance(analyze_splits, str) else analyze_splits
    publishing.check_target(output, (GRAPH, EXAMPLES, REJECTED, REPORT), overwrite, _files_of(sources))
    with publishing.staging_for(output) as staging:

        def execute(raw: RawSchema, guess: surveying.Guess | None, workers: Workers) -> pipeline.Staged:
            job = Job(spec, raw, paths.absolute(files_root), workers, output_format, guess)
            splits = [source.split for source in sources]
            return pipeline.execute(job, sources, analyze_splits, splits, previous_graph, function)

        workers = Workers.of(beam_args, staging)
        if raw:
            staged = execute(raw, None, workers)
        else:
            staged = surveying.with_inferred_schema(execute, spec, sources, _earlier_types(previous_graph), workers)
        return _publish(staged, {GRAPH: staged.graph}, output, staging, overwrite)


def apply(
    graph: paths.AnyPath,
    input: discovery.Input,
    output: paths.AnyPath,
    beam_args: Sequence[str] = (),
    *,
    labels: bool = True,
    files_root: paths.AnyPath = ".",
    overwrite: bool = False,
    output_format: str = "tfrecord",
) -> dict[str, Any]:
    """Stores new rows as an existing graph transforms them. Nothing is learnt.

    With `labels=False` the rows need no labels, and none are stored. Other arguments are those of `run`.
    """
    output_named(output_format)
    opened, output = TransformGraph(graph), paths.absolute(output)
    sources = discovery.find(input, opened.spec.read, [output, opened.folder, *opened.spec.step_files])
    applied = publishing.graph_id(opened.folder)
    publishing.check_target(output, (EXAMPLES, REJECTED, REPORT), overwrite, _files_of(sources), applied=applied)
    schema = opened.raw_schema
    if not labels:
        schema = schema.without(opened.label_inputs - set(opened.spec.files.values()))
    with publishing.staging_for(output) as staging:
        job = Job(opened.spec, schema, paths.absolute(files_root), Workers.of(beam_args, staging), output_format)
        return _publish(
            pipeline.execute_with_graph(job, sources, opened.folder), {}, output, staging, overwrite, applied
        )


def spec_and_sources(
    given: SpecLike, input: discovery.Input, schema: RawSchema | None, ignored: Sequence[paths.AnyPath] = ()
) -> tuple[Spec, list[sharing.Source]]:
    """The spec's own files are no data."""
    spec = Spec.given(given)
    own_files = [given] if isinstance(given, str | os.PathLike) else []
    reading = reading_for(spec, schema) if schema else spec.read
    sources = discovery.find(input, reading, [*ignored, *own_files, *spec.step_files])
    return reading_images(spec, sources), sources


def reading_for(spec: Spec, schema: RawSchema) -> Reading:
    """Where the schema says that a row may lack a column, so may a file."""
    optional = schema.columns([name for name, feature in schema.features.items() if _may_be_absent(feature)])
    return spec.read.model_copy(update={"optional": [*spec.read.optional, *optional]})


def _may_be_absent(feature: Any) -> bool:
    return not isinstance(feature, tf.io.FixedLenFeature) or feature.default_value is not None


def reading_images(spec: Spec, sources: Sequence[sharing.Source]) -> Spec:
    """A folder of images, or a COCO file, offers `image` as well as `path`."""
    is_images = sources and {source.format for source in sources} <= {"images", "coco"}
    is_wanted = "image" in {*inputs_read(spec), *spec.keep, *spec.augment}
    return spec.replace(files={"image": "path"}) if is_images and is_wanted and not spec.files else spec


def _earlier_types(previous_graph: paths.AnyPath | None) -> ColumnTypes:
    """A folder that is no graph is refused later, where its ids are looked for."""
    try:
        features = read_raw_schema(find_graph(previous_graph)).flat_proto.feature if previous_graph else []
    except RemapError:
        return {}
    return {feature.name: feature.type for feature in features}


def _files_of(sources: Sequence[sharing.Source]) -> list[str]:
    return [path for source in sources for path in source.files]


def _publish(
    staged: pipeline.Staged,
    more: dict[str, str],
    output: str,
    staging: str,
    overwrite: bool,
    applied: str | None = None,
) -> dict[str, Any]:
    report = staged.read_report()
    artifacts: dict[str, Any] = {EXAMPLES: staged.examples[0], REJECTED: staged.rejected, REPORT: staged.report, **more}
    publishing.publish(artifacts, output, staging, overwrite, applied=applied)
    return report
