"""Maps TFX's artifacts and properties to a run of the engine, and back."""

import contextlib
import functools
import inspect
import os
from collections.abc import Iterator, Mapping
from typing import Any

from tfx import types
from tfx.components.util import examples_utils, udf_utils
from tfx.dsl.components.base import base_beam_executor, base_executor
from tfx.proto import example_gen_pb2, transform_pb2
from tfx.types import artifact_utils
from tfx.utils import json_utils, proto_utils

from tfx_remap import paths, publishing
from tfx_remap.component import spec_transport
from tfx_remap.engine import pipeline, user_function
from tfx_remap.engine.job import Job
from tfx_remap.engine.workers import Workers, runs_locally
from tfx_remap.errors import RemapError, show, suggest
from tfx_remap.formats import discovery, sharing
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.report.summary import ROW_COUNTS

Artifacts = dict[str, list[types.Artifact]]
_READABLE = (example_gen_pb2.FORMAT_TF_EXAMPLE, example_gen_pb2.FORMAT_PARQUET)


class Executor(base_beam_executor.BaseBeamExecutor):
    def __init__(self, context: base_beam_executor.BaseBeamExecutor.Context | None = None) -> None:
        given = list(getattr(context, "beam_pipeline_args", None) or [])
        if runs_locally(given):
            # The Beam base class would spend seconds packing TFX for workers that already have it.
            base_executor.BaseExecutor.__init__(self, context)
            self._beam_pipeline_args = given
        else:
            super().__init__(context)

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        self._log_startup(input_dict, output_dict, exec_properties)
        examples = input_dict["examples"]
        spec = spec_transport.unpack(exec_properties.get("spec"), _only_uri(input_dict, "mappings"))
        analyzed, transformed = _splits(exec_properties.get("splits_config"), examples)
        stored_spans = self._match_spans(examples, output_dict)
        sources = _sources(examples, [*analyzed, *transformed], stored_spans)
        schema = RawSchema.given(artifact_utils.get_single_uri(input_dict["schema"]))
        graph_uri = artifact_utils.get_single_uri(output_dict["transform_graph"])
        wants_statistics = bool(output_dict.get("post_transform_stats"))
        stored = transformed if output_dict.get("transformed_examples") or wants_statistics else []
        with _user_code(exec_properties) as (function, packages), publishing.staging_for(graph_uri) as staging:
            workers = Workers.of([*self._beam_pipeline_args, *(f"--extra_package={p}" for p in packages)], staging)
            job = Job(spec, schema, paths.absolute(exec_properties.get("files_root") or "."), workers)
            staged = pipeline.execute(job, sources, analyzed, stored, _only_uri(input_dict, "previous_graph"), function)
            if wants_statistics:
                from tfx_remap.component import statistics  # TFDV takes seconds to import

                statistics.write(job, [s for s in sources if s.split in analyzed], staged, output_dict)
            _publish(staged, examples, transformed, output_dict, staging)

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


def _sources(examples: list[types.Artifact], splits: list[str], stored_spans: int) -> list[sharing.Source]:
    sources = []
    for span, artifact in enumerate(examples):
        if examples_utils.get_payload_format(artifact) not in _READABLE:
            raise RemapError(
                f"The examples in {artifact.uri} are neither tf.Examples nor Parquet. Remap reads those two."
            )
        for split in artifact_utils.decode_split_names(artifact.split_names):
            if split in splits:
                sources += discovery.of_split(
                    split, artifact_utils.get_split_uri([artifact], split), span if stored_spans > 1 else 0
                )
    return sources


@contextlib.contextmanager
def _user_code(properties: Mapping[str, Any]) -> Iterator[tuple[user_function.Function | None, list[str]]]:
    """The user's function, importable while the block lasts, and the wheels that workers need for it."""
    if not any(properties.get(key) for key in ("module_path", "module_file", "preprocessing_fn")):
        yield None, []
        return
    module, wheels = udf_utils.decode_user_module_key(properties.get("module_path"))
    with udf_utils.TempPipInstallContext(wheels):
        try:
            function = udf_utils.get_fn({**properties, "module_path": module}, "preprocessing_fn")
        except (ImportError, AttributeError) as error:
            raise RemapError(f"Cannot import the preprocessing_fn: {error}. Check its name and its module.") from error
        if "custom_config" in inspect.signature(function).parameters:
            function = functools.partial(
                function, custom_config=json_utils.loads(properties.get("custom_config") or "{}")
            )
        yield function, wheels


def _publish(
    staged: pipeline.Staged, examples: list[types.Artifact], splits: list[str], outputs: Artifacts, staging: str
) -> None:
    report = staged.read_report()
    moves = [(staged.rejected, outputs["rejected_examples"][0]), (staged.report, outputs["report"][0])]
    outputs["rejected_examples"][0].split_names = artifact_utils.encode_split_names(list(report["splits"]))
    if outputs.get("transformed_examples"):
        for span, artifact in enumerate(outputs["transformed_examples"]):
            artifact.split_names = artifact_utils.encode_split_names(splits)
            artifact.span, artifact.version = examples[span].span, examples[span].version
            moves.append((staged.examples[span], artifact))
    for key in ROW_COUNTS:
        outputs["report"][0].set_int_custom_property(key, sum(split[key] for split in report["splits"].values()))
        for name, split in report["splits"].items():
            outputs["report"][0].set_int_custom_property(f"{name}_{key}", split[key])
    for folder, artifact in [*moves, (staged.graph, outputs["transform_graph"][0])]:
        # A retried task finds its last attempt's files here, perhaps under other shard numbers.
        publishing.clear(artifact.uri)
        parts = {os.path.basename(part): part for part in paths.children(folder)}
        publishing.publish(parts, artifact.uri, staging, overwrite=True, last="transform_fn")
