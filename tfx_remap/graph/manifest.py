"""remap.json: what Remap stores beside a transform graph. docs/formats.md describes it."""

import dataclasses
import json
import os
from collections.abc import Mapping
from typing import Any

import pydantic
import tensorflow as tf

from tfx_remap import paths
from tfx_remap.errors import RemapError
from tfx_remap.spec.model import Spec
from tfx_remap.steps.scope import Check, Probe, Trace
from tfx_remap.steps.vision.encodings import Encoding
from tfx_remap.steps.vocabulary_file import VocabularyFile

FILE = "remap.json"
FORMAT_VERSION = 2


class Manifest(pydantic.BaseModel):
    format_version: int = FORMAT_VERSION
    spec: Spec
    vocabularies: dict[str, VocabularyFile]
    checks: list[Check]
    """With tensor names in place of tensors, as in `probes`."""
    probes: list[Probe]
    op_scopes: dict[str, tuple[str, str]]
    element_shapes: dict[str, list[int]]
    """Of the lists whose elements are groups or vectors. They are stored flat."""
    unit_range: list[str]
    encodings: dict[str, Encoding] = {}
    singles: list[str] = []
    """The lists that hold one value or none, as far as the raw schema is right about their inputs."""
    learnt: dict[str, Any] = {}
    """The state of each learnt step that is no vocabulary."""
    warnings: list[str] = []
    input_splits: dict[str, str] = {}
    """The tensor that holds the row splits of each sparse input."""

    @property
    def states(self) -> dict[str, Any]:
        return {**self.vocabularies, **self.learnt}

    @classmethod
    def of(cls, spec: Spec, trace: Trace) -> "Manifest":
        vocabularies = {key: state for key, state in trace.states.items() if isinstance(state, VocabularyFile)}
        return cls(
            spec=spec,
            vocabularies=vocabularies,
            learnt={key: state for key, state in trace.states.items() if key not in vocabularies},
            warnings=trace.warnings,
            input_splits={name: splits.name for name, splits in trace.input_splits.items()},
            checks=[
                dataclasses.replace(check, rows=check.rows.name, values=check.values.name) for check in trace.checks
            ],
            probes=[
                dataclasses.replace(probe, tensors=tuple(tensor.name for tensor in probe.tensors))
                for probe in trace.probes
            ],
            op_scopes=trace.op_scopes,
            element_shapes={
                name: rows.element_shape for name, rows in trace.outputs.items() if rows.is_list and rows.element_shape
            },
            unit_range=sorted(trace.unit_range),
            encodings=trace.encodings,
            singles=sorted(
                name
                for name, rows in trace.outputs.items()
                if rows.is_list and rows.at_most_one and not rows.element_shape
            ),
        )

    def write(self, graph_dir: str) -> None:
        document = {**self.model_dump(exclude={"spec"}), "spec": self.spec.to_dict()}
        for vocabulary in document["vocabularies"].values():
            vocabulary["path"] = os.path.basename(vocabulary["path"])
        paths.write(os.path.join(graph_dir, FILE), json.dumps(document))

    @classmethod
    def exists(cls, graph_dir: str) -> bool:
        return tf.io.gfile.exists(os.path.join(graph_dir, FILE))

    @classmethod
    def read(cls, graph_dir: str) -> "Manifest":
        path = os.path.join(graph_dir, FILE)
        if not cls.exists(graph_dir):
            raise RemapError(f"{graph_dir} has no {FILE}. Give the transform_graph folder of a Remap run.")
        try:
            document: Mapping[str, Any] = json.loads(paths.read_text(path))
            if document["format_version"] > FORMAT_VERSION:
                raise RemapError(
                    f"{path} has format version {document['format_version']}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade tfx_remap."
                )
            for vocabulary in document["vocabularies"].values():
                vocabulary["path"] = os.path.join(graph_dir, "transform_fn", "assets", vocabulary["path"])
            for check in document["checks"] if document["format_version"] == 1 else []:
                check["is_lookup"] = check["problem"].startswith("the value is not in the")
            return cls.model_validate({**document, "spec": Spec.of_graph(document["spec"])})
        except (ValueError, KeyError, TypeError):
            raise RemapError(f"{path} is damaged. Restore it, or run Remap again.") from None
