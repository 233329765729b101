"""Maps TFX's artifacts and properties to a run of the engine, and back."""

import os
from typing import Any

from tfx import types
from tfx.components.util import examples_utils
from tfx.dsl.components.base import base_beam_executor, base_executor
from tfx.proto import example_gen_pb2, transform_pb2
from tfx.types import artifact_utils
from tfx.utils import proto_utils

from tfx_remap import moving, paths, publishing
from tfx_remap.component import spec_transport, user_code
from tfx_remap.engine import api, pipeline
from tfx_remap.engine.job import Job
from tfx_remap.engine.results import Staged
from tfx_remap.engine.workers import Workers, needs_packages
from tfx_remap.errors import RemapError, show, suggest
from tfx_remap.formats import discovery, sharing
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.report.summary import ROW_COUNTS
from tfx_remap.spec.reading import Reading

Artifacts = dict[str, list[types.Artifact]]
STORED_AS = {
    "tfrecord": (example_gen_pb2.FORMAT_TF_EXAMPLE, "tfrecords_gzip"),
    "parquet": (example_gen_pb2.FORMAT_PARQUET, "FILE_FORMAT_PARQUET"),
}
"""The payload format and the file format by which TFX's components know each `output_format`."""
_SEQUENCES = example_gen_pb2.FORMAT_TF_SEQUENCE_EXAMPLE
_READABLE = (example_gen_pb2.FORMAT_TF_EXAMPLE, _SEQUENCES, example_gen_pb2.FORMAT_PARQUET)


class Executor(base_beam_executor.BaseBeamExecutor):
    def __init__(self, context: base_beam_executor.BaseBeamExecutor.Context | None = None) -> None:
        given = list(getattr(context, "beam_pipeline_args", None) or [])
        if needs_packages(given):
            super().__init__(context)
        else:
            # The Beam base class would spend seconds packing TFX for workers that already have it.
            base_executor.BaseExecutor.__init__(self, context)
            self._beam_pipeline_args = given

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        self._log_startup(input_dict, output_dict, exec_properties)
        for artifacts in (*input_dict.values(), *output_dict.values()):
            for artifact in artifacts:
                paths.check_scheme(artifact.uri)
        examples = input_dict["examples"]
        analyzed, transformed = _splits(exec_properties.get("splits_config"), examples)
        stored_spans = self._match_spans(examples, output_dict)
        schema = RawSchema.given(artifact_utils.get_single_uri(input_dict["schema"]))
        wants_statistics = bool(output_dict.get("post_transform_stats"))
        stored = transformed if output_dict.get("transformed_examples") or wants_statistics else []
        # Not inside an artifact: TFX deletes those after a failure, and the report of one is to stay.
        report_uri = paths.absolute(artifact_utils.get_single_uri(output_dict["report"]))
        with user_code.installed(exec_properties) as code, publishing.staging_for(report_uri, beside=True) as staging:
            with code.blamed():
                spec = spec_transport.unpack(exec_properties.get("spec"), _only_uri(input_dict, "mappings"))
            code.check_is_used(spec)
            sources = _sources(examples, [*analyzed, *transformed], stored_spans, api.reading_for(spec, schema))
            make_pipeline = getattr(self._context, "make_beam_pipeline_fn", None)
            job = Job(
                spec,
                schema,
                paths.absolute(exec_properties.get("files_root") or "."),
                Workers.of(self._beam_pipeline_args, staging, code.wheels, make_pipeline),
                output_format=exec_properties.get("output_format") or "tfrecord",
                stores_lists=True,
                cache_in=_only_uri(input_dict, "analyzer_cache"),
                cache_out=os.path.join(staging, "cache") if output_dict.get("updated_analyzer_cache") else None,
            )
            previous_graph = _only_uri(input_dict, "previous_graph")
            staged = pipeline.execute(job, sources, analyzed, stored, previous_graph, code.preprocessing_fn)
            folders = _store_examples(job, staged, examples, transformed, output_dict)
            if wants_statistics:
                from tfx_remap.component import statistics  # TFDV takes seconds to import

                before = [source for source in sources if source.split in analyzed]
                statistics.write(job, before, folders, staged.graph, code.stats_options_updater_fn, output_dict)
            _publish_the_rest(job, staged, examples, output_dict)

    def _match_spans(self, examples: list[types.Artifact], outputs: Artifacts) -> int:
        """How many Examples artifacts are written: one for each span, as Transform has it, or one for all.

        Kubeflow passes no pipeline node, and refuses an output that holds several artifacts.
        """
        stored = outputs.get("transformed_examples") or []
        if len(stored) == 1 < len(examples) and getattr(self._context, "pipeline_node", None):
            outputs["transformed_examples"] = stored = artifact_utils.replicate_artifacts(stored[0], len(examples))
        return len(stored)


def _only_uri(artifacts: Artifacts, key: str) -> str | None:
    found = artifacts.get(key) or []
    if len(found) > 1:
        raise RemapError(f"`{key}` holds {len(found)} artifacts. Resolve it to one, as LatestArtifactStrategy does.")
    return found[0].uri if found else None


def _splits(config: Any, examples: list[types.Artifact]) -> tuple[list[str], list[str]]:
    """Those to analyze, and those to transform."""
    names = [artifact_utils.decode_split_names(artifact.split_names) for artifact in examples]
    if not config:
        return ["train"], list(dict.fromkeys(split for splits in names for split in splits))
    if isinstance(config, str):
        config = proto_utils.json_to_proto(config, transform_pb2.SplitsConfig())
    known = {split for splits in names for split in splits}
    for split in [*config.analyze, *config.transform]:
        if split not in known:
            raise RemapError(f"splits_config: there is no split {show(split)}. {suggest(split, known)}")
    return list(config.analyze), list(config.transform)


def _sources(
    examples: list[types.Artifact], splits: list[str], stored_spans: int, reading: Reading
) -> list[sharing.Source]:
    sources = []
    for span, artifact in enumerate(examples):
        if examples_utils.get_payload_format(artifact) not in _READABLE:
            raise RemapError(f"The examples in {artifact.uri} must be tf.Examples, tf.SequenceExamples or Parquet.")
        for split in artifact_utils.decode_split_names(artifact.split_names):
            if split in splits:
                sources += discovery.of_split(
                    split, artifact_utils.get_split_uri([artifact], split), span if stored_spans > 1 else 0, reading
                )
    return sources


def _store_examples(
    job: Job, staged: Staged, examples: list[types.Artifact], splits: list[str], outputs: Artifacts
) -> list[str]:
    """Returns their folders. Those that only the statistics need stay in the staging folder."""
    artifacts = outputs.get("transformed_examples")
    if not artifacts:
        moving.move(staged.examples[0], folder := job.staged("examples"))
        return [folder] if staged.examples[0] else []
    payload_format, file_format = STORED_AS[job.output_format]
    for span, artifact in enumerate(artifacts):
        artifact.split_names = artifact_utils.encode_split_names(splits)
        examples_utils.set_payload_format(artifact, payload_format)
        examples_utils.set_file_format(artifact, file_format)
        _copy_span(examples[span] if len(artifacts) > 1 else _latest(examples), artifact)
        publishing.fill(artifact.uri, staged.examples[span])
    return [artifact.uri for artifact in artifacts] if splits else []


def _publish_the_rest(job: Job, staged: Staged, examples: list[types.Artifact], outputs: Artifacts) -> None:
    splits = staged.read_report()["splits"]
    (rejected,), (report,), (graph,) = outputs["rejected_examples"], outputs["report"], outputs["transform_graph"]
    rejected.split_names = artifact_utils.encode_split_names(list(splits))
    _copy_span(_latest(examples), rejected)
    if examples_utils.get_payload_format(examples[0]) == _SEQUENCES:
        examples_utils.set_payload_format(rejected, _SEQUENCES)
    for key in ROW_COUNTS:
        report.set_int_custom_property(key, sum(split[key] for split in splits.values()))
        for name, split in splits.items():
            report.set_int_custom_property(f"{name}_{key}", split[key])
    for cache in outputs.get("updated_analyzer_cache") or []:
        paths.make_folder(cache.uri)
        publishing.fill(cache.uri, job.cache_out if job.cache_out and paths.exists(job.cache_out) else {})
    publishing.fill(rejected.uri, staged.rejected)
    publishing.fill(report.uri, staged.report)
    publishing.fill(graph.uri, staged.graph)


def _latest(examples: list[types.Artifact]) -> types.Artifact:
    """Stands for several spans that are stored as one."""
    return max(examples, key=lambda artifact: (_number(artifact, "span"), _number(artifact, "version")))


def _number(artifact: types.Artifact, name: str) -> int:
    """ExampleGen and the resolvers use a custom property, and Importer the attribute."""
    return artifact.get_int_custom_property(name) if artifact.has_custom_property(name) else getattr(artifact, name)


def _copy_span(source: types.Artifact, target: types.Artifact) -> None:
    for name in ("span", "version"):
        setattr(target, name, _number(source, name))
        if name == "span" or source.has_custom_property(name):
            target.set_int_custom_property(name, _number(source, name))
