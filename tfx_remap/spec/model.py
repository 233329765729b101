"""The spec: keys that agree with one another, read from and written to YAML or JSON."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

import pydantic
import yaml
from typing_extensions import Self

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, located
from tfx_remap.spec import patterns, rules
from tfx_remap.spec.feature import with_absent_steps
from tfx_remap.spec.keys import SpecKeys
from tfx_remap.steps import Step
from tfx_remap.text import documents


class Spec(SpecKeys):
    """What to relabel, encode and strip. docs/spec.md describes every key."""

    @pydantic.model_validator(mode="after")
    def _parts_agree(self) -> Self:
        rules.check(self)
        return self

    @classmethod
    def from_file(cls, path: paths.AnyPath) -> Self:
        """Reads YAML or JSON. Mapping files are found relative to it."""
        path = paths.absolute(path)
        text = paths.read_text(path, limits.SPEC_BYTES)
        with located(path):
            return cls.from_text(text).relative_to(os.path.dirname(path))

    @classmethod
    def from_text(cls, text: str) -> Self:
        if len(text) > limits.SPEC_BYTES:
            raise RemapError(f"the spec is longer than {limits.SPEC_BYTES:,} bytes. Put large mappings in files.")
        document = documents.parse(text, limits.SPEC_ITEMS)
        if document is None:
            raise RemapError("the spec is empty. Start it with `features:`.")
        if isinstance(document, dict):
            document.pop("$schema", None)
        return cls.of(document)

    @classmethod
    def given(cls, spec: "SpecLike") -> Self:
        """A Spec from whatever callers may pass for one."""
        if isinstance(spec, str | os.PathLike):
            return cls.from_file(spec)
        return cls.of(spec).relative_to("")

    @classmethod
    def of_graph(cls, document: Mapping[str, Any]) -> Self:
        """The spec that a graph was saved with. The graph holds the ops, so users' steps need not be imported."""
        features = {
            name: {**feature, "steps": with_absent_steps(feature.get("steps", []))}
            for name, feature in document.get("features", {}).items()
        }
        return cls.of({**document, "features": features})

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    def to_file(self, path: paths.AnyPath) -> None:
        """Writes JSON if the name ends in .json, and YAML otherwise."""
        path = paths.absolute(path)
        text = self.relative_to("").to_json()
        if not path.lower().endswith(".json"):
            text = yaml.dump(json.loads(text), Dumper=documents.Dumper, sort_keys=False, allow_unicode=True)
        paths.write(path, text)

    def with_steps(self, change: Callable[[Step], Step]) -> Self:
        features = {
            name: feature.model_copy(update={"steps": list(map(change, feature.steps))})
            for name, feature in self.features.items()
        }
        return self.replace(features=features)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{**{key: getattr(self, key) for key in Spec.model_fields}, **changes})

    def relative_to(self, folder: str) -> Self:
        """With the full path of each file that a step names."""
        return self.with_steps(lambda step: step.with_files([paths.absolute(file, folder) for file in step.files]))

    def expanded(self, inputs: Collection[str]) -> Self:
        """With a feature for each input that a pattern under `features` matches."""
        features = patterns.expand(
            self.features, [*inputs, *self.files], taken={*self.omit, *filter(self.omits, inputs), *self.used_up}
        )
        return self if features == self.features else self.replace(features=features)


SpecLike = Spec | Mapping[str, Any] | paths.AnyPath | None
