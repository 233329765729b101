"""The spec as data, read from and written to YAML or JSON."""

import functools
import json
import os
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

import pydantic
import yaml
from typing_extensions import Self

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, located, show
from tfx_remap.spec import patterns, rules
from tfx_remap.spec.feature import Feature, Name, Names, listed, read_operations, with_absent_steps, with_shared_options
from tfx_remap.spec.reading import Reading
from tfx_remap.steps import Augmentation, Step
from tfx_remap.steps.options import Options
from tfx_remap.steps.vocabulary import Vocabulary
from tfx_remap.text import documents, scalars

FORMAT_VERSION = 1


Filter = dict[Name, Annotated[scalars.Scalars, pydantic.Field(min_length=1), pydantic.BeforeValidator(listed)]]


class Spec(Options):
    """What to relabel, encode and strip. docs/spec.md describes every key."""

    version: int = pydantic.Field(default=FORMAT_VERSION, ge=1)
    features: dict[Name, Feature] = {}
    labels: Names = []
    omit: Names = []
    keep: Names = []
    files: dict[Name, Name] = {}
    aligned: list[Annotated[list[Name], pydantic.Field(min_length=2)]] = []
    drop_rows: Filter = {}
    keep_rows: Filter = {}
    read: Reading = Reading()
    max_bad_rows: float = pydantic.Field(default=0, ge=0, le=1)
    augment: dict[Name, list[pydantic.SerializeAsAny[Augmentation]]] = {}

    @pydantic.field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise RemapError(f"its format version is {version}, newer than {FORMAT_VERSION}. Upgrade tfx_remap.")
        return version

    @pydantic.field_validator("features", "augment", mode="before")
    @classmethod
    def _read_by_feature(cls, given: Any, info: pydantic.ValidationInfo) -> Any:
        if not isinstance(given, Mapping):
            return given
        if len(given) > limits.FEATURES:
            raise RemapError(f"it has {len(given):,} features, and the limit is {limits.FEATURES:,}. Split it.")
        read = {}
        for name, entry in given.items():
            with located(f"Feature {show(name)}"):
                read[name] = (
                    Feature.of(entry) if info.field_name == "features" else read_operations(entry, Augmentation)
                )
        return read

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
            self.features, [*inputs, *self.files], taken={*self.omit, *filter(self.omits, inputs), *self._used_up}
        )
        return self if features == self.features else self.replace(features=features)

    @property
    def steps(self) -> list[Step]:
        return [step for feature in self.outputs.values() for step in feature.steps]

    @property
    def step_files(self) -> list[str]:
        return list(dict.fromkeys(file for step in self.steps for file in step.files))

    @property
    def step_modules(self) -> list[str]:
        """The modules of users' own steps, which must be imported before the spec's text is read."""
        operations = [*self.steps, *(change for changes in self.augment.values() for change in changes)]
        return sorted({type(step).__module__ for step in operations if not step.is_built_in()})

    @property
    def learns(self) -> bool:
        return any(step.learns for step in self.steps)

    @property
    def label_sources(self) -> set[str]:
        """The inputs that labels of another name are made from. They hold the answer."""
        return {source for label in self.labels for source in self.outputs[label].sources if source != label}

    @property
    def _used_up(self) -> set[str]:
        """The inputs that are left out for what is made of them."""
        replaced = {source for feature in self.outputs.values() for source in feature.replaced_inputs}
        return (self.label_sources | replaced) - set(self.keep)

    def partners(self, name: str) -> list[str]:
        return [other for group in self.aligned if name in group for other in group if other != name]

    @functools.cached_property
    def outputs(self) -> dict[str, Feature]:
        """Every output that does not merely pass through, with all defaults filled in."""
        implied = [*self.labels, *(name for group in self.aligned for name in group)]
        features = {**self.features, **{name: Feature() for name in implied if name not in self.features}}
        steps = {
            name: [step.with_defaults(name, name in self.labels) for step in feature.steps]
            for name, feature in features.items()
        }
        steps = with_shared_options(steps)
        return {
            name: feature.model_copy(update={"from_": feature.from_ or name, "steps": steps[name]})
            for name, feature in features.items()
        }

    @property
    def vocabularies(self) -> dict[str, Vocabulary]:
        return {str(step.name): step for feature in self.outputs.values() if (step := feature.vocabulary)}

    def passed_through(self, inputs: Collection[str]) -> list[str]:
        left_out = {*self.outputs, *self._used_up}
        return [name for name in inputs if name not in left_out and not self.omits(name)]

    def omits(self, name: str) -> bool:
        return name not in self.keep and any(rules.covers(entry, name) for entry in self.omit)


SpecLike = Spec | Mapping[str, Any] | paths.AnyPath | None
