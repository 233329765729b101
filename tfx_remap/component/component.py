"""Remap, in the place of TFX's Transform."""

import os
from typing import Any

from tfx import types
from tfx.components.util import udf_utils
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.orchestration.data_types import RuntimeParameter
from tfx.proto import transform_pb2
from tfx.types import standard_artifacts
from tfx.utils import json_utils

from tfx_remap import paths
from tfx_remap.component import executor, spec_transport
from tfx_remap.component.artifacts import Report
from tfx_remap.component.component_spec import STATISTICS, RemapSpec
from tfx_remap.errors import RemapError, show, suggest
from tfx_remap.spec.model import SpecLike

_SWITCHES = {
    "transformed_examples": "materialize=True",
    "updated_analyzer_cache": "disable_analyzer_cache=False",
    **dict.fromkeys(STATISTICS, "disable_statistics=False"),
}


class SwitchedOffError(RemapError, KeyError):
    """An output was asked for that the component's arguments leave out."""

    __str__ = RemapError.__str__  # a KeyError would quote its message


class _Outputs(dict[str, types.Channel]):
    def __missing__(self, name: str) -> types.Channel:
        if name not in _SWITCHES:
            raise KeyError(name)
        raise SwitchedOffError(f"The output {show(name)} is switched off. Pass {_SWITCHES[name]} to Remap.")


class Remap(base_beam_component.BaseBeamComponent):
    """Relabels, encodes and strips examples, and emits the graph that training and serving share.

    `transform_graph` and `transformed_examples` are Transform's own outputs. `rejected_examples`
    holds the rows set aside under the spec's `max_bad_rows`, and `report` says what was done.
    """

    SPEC_CLASS = RemapSpec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(executor.Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        schema: types.BaseChannel,
        spec: "SpecLike | RuntimeParameter" = None,
        previous_graph: types.BaseChannel | None = None,
        *,
        module_file: "paths.AnyPath | RuntimeParameter | None" = None,
        preprocessing_fn: "str | RuntimeParameter | None" = None,
        custom_config: dict[str, Any] | None = None,
        splits_config: transform_pb2.SplitsConfig | None = None,
        materialize: bool = True,
        analyzer_cache: types.BaseChannel | None = None,
        disable_analyzer_cache: bool = False,
        disable_statistics: bool | None = None,
        stats_options_updater_fn: str | None = None,
        force_tf_compat_v1: bool = False,
        output_format: str = "tfrecord",
        mappings: types.BaseChannel | None = None,
        files_root: "paths.AnyPath | RuntimeParameter | None" = None,
    ) -> None:
        """Defines the component.

        Args:
          examples: One or more spans of tf.Examples, tf.SequenceExamples or Parquet.
          schema: Their schema.
          spec: A Spec, its dict, its text or its file. A RuntimeParameter holds the text or a URI.
          previous_graph: An earlier transform graph whose ids must hold. The channel may be empty.
          module_file: A Python file that defines steps of your own, or a `preprocessing_fn` to run after the spec
            in the same graph, or both. It may define a `stats_options_updater_fn`.
          preprocessing_fn: The import path of such a function.
          custom_config: Passed to that function if it has a parameter of this name.
          splits_config: The splits to analyze and to transform. By default, train and all.
          materialize: Whether to store the transformed examples. Rows are checked either way.
          analyzer_cache: An earlier run's `updated_analyzer_cache`. The channel may be empty.
          disable_analyzer_cache: Whether to leave out the `updated_analyzer_cache` output.
          disable_statistics: False adds Transform's five statistics outputs, as does the next argument.
          stats_options_updater_fn: The import path of a function that changes their options, as for Transform.
          force_tf_compat_v1: Only False is accepted.
          output_format: "tfrecord" or "parquet", for the transformed examples.
          mappings: A Mappings artifact in which the spec's mapping files are found.
          files_root: Where a relative path under the spec's `files` starts.
        """
        if module_file and preprocessing_fn:
            raise RemapError("Give either module_file or preprocessing_fn, not both.")
        if spec is None and not (module_file or preprocessing_fn):
            raise RemapError("There is nothing to do. Give a spec, a module_file or a preprocessing_fn.")
        if isinstance(spec, str | os.PathLike) and os.fspath(spec).endswith(".py"):
            raise RemapError("Remap's third argument is the spec. Pass a Python file by name, as module_file=.")
        functions = {"preprocessing_fn": preprocessing_fn, "stats_options_updater_fn": stats_options_updater_fn}
        for name, function in functions.items():
            if callable(function):
                raise RemapError(f"{name} must be an import path, such as 'my_module.{name}'.")
        if module_file and stats_options_updater_fn:
            raise RemapError("Give either module_file or stats_options_updater_fn. The module file may define it.")
        if force_tf_compat_v1:
            raise RemapError("force_tf_compat_v1=True is not supported: Remap saves TensorFlow 2 graphs. Leave it out.")
        if analyzer_cache is not None and disable_analyzer_cache:
            raise RemapError("analyzer_cache is given, but disable_analyzer_cache is True. Leave one of them out.")
        if output_format not in executor.STORED_AS:
            raise RemapError(
                f"There is no output_format {show(output_format)}. {suggest(str(output_format), executor.STORED_AS)}"
            )
        if disable_statistics is None:
            disable_statistics = not stats_options_updater_fn
        outputs = {
            "transform_graph": standard_artifacts.TransformGraph,
            "rejected_examples": standard_artifacts.Examples,
            "report": Report,
            **({"transformed_examples": standard_artifacts.Examples} if materialize else {}),
            **({} if disable_analyzer_cache else {"updated_analyzer_cache": standard_artifacts.TransformCache}),
            **({} if disable_statistics else STATISTICS),
        }
        channels = {name: types.Channel(type=kind) for name, kind in outputs.items()}
        super().__init__(
            spec=RemapSpec(
                examples=examples,
                schema=schema,
                previous_graph=previous_graph,
                analyzer_cache=analyzer_cache,
                mappings=mappings,
                output_format=output_format,
                stats_options_updater_fn=stats_options_updater_fn,
                spec=spec if isinstance(spec, RuntimeParameter) else None,
                files_root=paths.absolute(files_root) if isinstance(files_root, str | os.PathLike) else files_root,
                splits_config=splits_config,
                module_file=os.fspath(module_file) if isinstance(module_file, os.PathLike) else module_file,
                preprocessing_fn=preprocessing_fn,
                custom_config=json_utils.dumps(custom_config) if custom_config else None,
                **channels,
            )
        )
        self.spec.outputs = _Outputs(self.spec.outputs)
        self._given_spec = spec
        self._module_file = os.fspath(module_file) if isinstance(module_file, str | os.PathLike) else None
        self._pack_spec()
        if module_file and udf_utils.should_package_user_modules():
            udf_utils.add_user_module_dependency(self, "module_file", "module_path")

    @property
    def exec_properties(self) -> dict[str, Any]:
        """TFX reads these at each compilation, so an edit to the spec's files since the last one is seen."""
        self._pack_spec()
        return self.spec.exec_properties

    def _pack_spec(self) -> None:
        if getattr(self, "_given_spec", None) is not None:
            mappings = self.spec.inputs.get("mappings")
            self.spec.exec_properties.update(spec_transport.pack(self._given_spec, mappings, self._module_file))
