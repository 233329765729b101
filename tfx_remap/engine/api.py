"""`run` and `apply`: the engine without TFX."""

from collections.abc import Sequence
from typing import Any

from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap import paths, publishing
from tfx_remap.engine import pipeline, surveying, user_function
from tfx_remap.engine.job import Job
from tfx_remap.engine.workers import Workers
from tfx_remap.errors import RemapError
from tfx_remap.formats import discovery, sharing
from tfx_remap.graph.build import inputs_read
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.publishing import EXAMPLES, GRAPH, REJECTED, REPORT
from tfx_remap.spec.model import Spec, SpecLike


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
) -> dict[str, Any]:
    """Learns the vocabularies, saves the graph, and stores every row as that graph transforms it.

    Args:
      spec: A Spec, its dict, or its file. May be None if there is a `preprocessing_fn`.
      input: An Examples folder, data files or a pattern for them, or a folder of images.
      output: Gets transform_graph, transformed_examples, rejected_examples and report.
      schema: A Schema or its schema.pbtxt. Without one it is inferred, in one more pass.
      previous_graph: An earlier transform_graph, Remap's or Transform's, whose ids must hold.
      beam_args: Beam's command-line options. With no runner named, the job runs in this process.
      preprocessing_fn: A tft function, or its import path, to run on the spec's outputs.
      analyze_splits: The splits that vocabularies are learnt from.
      files_root: Where a relative path under the spec's `files` starts.
      overwrite: Whether to replace an earlier output.

    Returns:
      The content of report/report.json.
    """
    if spec is None and preprocessing_fn is None:
        raise RemapError("There is nothing to do. Give a spec, a preprocessing_fn, or both.")
    function = user_function.resolve(preprocessing_fn) if preprocessing_fn else None
    sources, output = discovery.find(input), paths.absolute(output)
    spec = reading_images(Spec.given(spec), sources)
    analyze_splits = [analyze_splits] if isinstance(analyze_splits, str) else analyze_splits
    publishing.check_target(output, (GRAPH, EXAMPLES, REJECTED, REPORT), overwrite, _files_of(sources))
    with publishing.staging_for(output) as staging:
        workers = Workers.of(beam_args, staging)
        if schema is None:
            raw = surveying.infer_schema(spec, sharing.share_out(sources, workers.count, is_costly=False), workers)
        else:
            raw = RawSchema.given(schema)
        job = Job(spec, raw, paths.absolute(files_root), workers)
        splits = [source.split for source in sources]
        staged = pipeline.execute(job, sources, analyze_splits, splits, previous_graph, function)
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
) -> dict[str, Any]:
    """Stores new rows as an existing graph transforms them. Nothing is learnt.

    With `labels=False` the rows need no labels, and none are stored. Other arguments are those of `run`.
    """
    opened, sources, output = TransformGraph(graph), discovery.find(input), paths.absolute(output)
    publishing.check_target(output, (EXAMPLES, REJECTED, REPORT), overwrite, _files_of(sources))
    schema = opened.raw_schema
    if not labels:
        schema = schema.without(opened.label_inputs - set(opened.spec.files.values()))
    with publishing.staging_for(output) as staging:
        job = Job(opened.spec, schema, paths.absolute(files_root), Workers.of(beam_args, staging))
        return _publish(pipeline.execute_with_graph(job, sources, opened.folder), {}, output, staging, overwrite)


def reading_images(spec: Spec, sources: Sequence[sharing.Source]) -> Spec:
    """A folder of images offers `image` as well as `path`."""
    is_images = {source.format for source in sources} == {"images"}
    return (
        spec.replace(files={"image": "path"}) if is_images and not spec.files and "image" in inputs_read(spec) else spec
    )


def _files_of(sources: Sequence[sharing.Source]) -> list[str]:
    return [path for source in sources for path in source.files]


def _publish(
    staged: pipeline.Staged, more: dict[str, str], output: str, staging: str, overwrite: bool
) -> dict[str, Any]:
    report = staged.read_report()
    artifacts = {EXAMPLES: staged.examples[0], REJECTED: staged.rejected, REPORT: staged.report, **more}
    publishing.publish(artifacts, output, staging, overwrite)
    return report
