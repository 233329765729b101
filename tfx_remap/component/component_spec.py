"""The component's parameters, inputs and outputs."""

from tfx import types
from tfx.proto import transform_pb2
from tfx.types import standard_artifacts, system_executions
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from tfx_remap.component.artifacts import Mappings, Report

STATISTICS = {
    "pre_transform_schema": standard_artifacts.Schema,
    "pre_transform_stats": standard_artifacts.ExampleStatistics,
    "post_transform_schema": standard_artifacts.Schema,
    "post_transform_stats": standard_artifacts.ExampleStatistics,
    "post_transform_anomalies": standard_artifacts.ExampleAnomalies,
}


class RemapSpec(types.ComponentSpec):
    PARAMETERS = {
        "spec": ExecutionParameter(type=str, optional=True),
        "files_digest": ExecutionParameter(type=str, optional=True),
        "pipeline_job_id": ExecutionParameter(type=str, optional=True),
        "step_modules": ExecutionParameter(type=str, optional=True),
        "output_format": ExecutionParameter(type=str, optional=True),
        "stats_options_updater_fn": ExecutionParameter(type=str, optional=True),
        "files_root": ExecutionParameter(type=str, optional=True),
        "splits_config": ExecutionParameter(type=transform_pb2.SplitsConfig, optional=True),
        "module_file": ExecutionParameter(type=str, optional=True),
        "module_path": ExecutionParameter(type=str, optional=True),
        "preprocessing_fn": ExecutionParameter(type=str, optional=True),
        "custom_config": ExecutionParameter(type=str, optional=True),
    }
    INPUTS = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
        "previous_graph": ChannelParameter(type=standard_artifacts.TransformGraph, optional=True, allow_empty=True),
        "analyzer_cache": ChannelParameter(type=standard_artifacts.TransformCache, optional=True, allow_empty=True),
        "mappings": ChannelParameter(type=Mappings, optional=True),
    }
    OUTPUTS = {
        "transform_graph": ChannelParameter(type=standard_artifacts.TransformGraph),
        "transformed_examples": ChannelParameter(type=standard_artifacts.Examples, optional=True),
        "updated_analyzer_cache": ChannelParameter(type=standard_artifacts.TransformCache, optional=True),
        "rejected_examples": ChannelParameter(type=standard_artifacts.Examples),
        "report": ChannelParameter(type=Report),
        **{name: ChannelParameter(type=kind, optional=True) for name, kind in STATISTICS.items()},
    }
    TYPE_ANNOTATION = system_executions.Transform
