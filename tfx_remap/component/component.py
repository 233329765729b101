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
from tfx_remap.errors import RemapError
from tfx_remap.spec.model import SpecLike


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
        disable_statistics: bool = True,
        mappings: types.BaseChannel | None = None,
        files_root: "paths.AnyPath | RuntimeParameter | None" = None,
    ) -> None:
        """Defines the component.

        Args:
          examples: One or more spans of tf.Examples.
          schema: Their schema.
          spec: A Spec, its dict, its text or its file. A RuntimeParameter holds the text or a URI.
          previous_graph: An earlier transform graph whose ids must hold. The channel may be empty.
          module_file: A Python file whose `preprocessing_fn` runs after the spec, in the same graph.
          preprocessing_fn: The import path of such a function.
          custom_config: Passed to that function if it has a parameter of this name.
          splits_config: The splits to analyze and to transform. By default, train and all.
          materialize: Whether to store the transformed examples. Rows are checked either way.
          disable_statistics: False adds Transform's five statistics outputs.
          mappings: A Mappings artifact in which the spec's mapping files are found.
          files_root: Where a relative path under the spec's `files` starts.
        """
        if module_file and preprocessing_fn:
            raise RemapError("Give either module_file or preprocessing_fn, not both.")
        if spec is None and not (module_file or preprocessing_fn):
            raise RemapError("There is nothing to do. Give a spec, a module_file or a preprocessing_fn.")
        if callable(preprocessing_fn):
            raise RemapError("preprocessing_fn must be an import path, such as 'my_module.preprocessing_fn'.")
        outputs = {
            "transform_graph": standard_artifacts.TransformGraph,
            "rejected_examples": standard_artifacts.Examples,
            "report": Report,
            **({"transformed_examples": standard_artifacts.Examples} if materialize else {}),
            **({} if disable_statistics else STATISTICS),
        }
        channels = {name: types.Channel(type=kind) for name, kind in outputs.items()}
        super().__init__(
            spec=RemapSpec(
                examples=examples,
                schema=schema,
                previous_graph=previous_graph,
                mappings=mappings,
                spec=spec if isinstance(spec, RuntimeParameter) else None,
                files_root=paths.absolute(files_root) if isinstance(files_root, str | os.PathLike) else files_root,
                splits_config=splits_config,
                module_file=os.fspath(module_file) if isinstance(module_file, os.PathLike) else module_file,
                preprocessing_fn=preprocessing_fn,
                custom_config=json_utils.dumps(custom_config) if custom_config else None,
                **channels,
            )
        )
        self._given_spec = None if isinstance(spec, RuntimeParameter) else spec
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
            text, digest = spec_transport.pack(self._given_spec, "mappings" in self.spec.inputs)
            self.spec.exec_properties.update(spec=text, files_digest=digest)
