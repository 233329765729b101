"""Spec and Feature, read from and written to YAML or JSON."""

import functools
import json
import os
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

import pydantic
import yaml
from typing_extensions import Self

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, located, show, suggest
from tfx_remap.spec import rules
from tfx_remap.spec.reading import Reading
from tfx_remap.steps import AUGMENTATIONS, STEPS, Augmentation, Relabel, Step, Vocabulary
from tfx_remap.steps.base import Operation, Options
from tfx_remap.text import documents, scalars

FORMAT_VERSION = 1


def _name(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Name = Annotated[str, pydantic.Field(min_length=1), pydantic.BeforeValidator(_name)]
Names = Annotated[list[Name], pydantic.BeforeValidator(_listed)]
Filter = dict[Name, Annotated[scalars.Scalars, pydantic.Field(min_length=1), pydantic.BeforeValidator(_listed)]]


def _operations(given: Any, classes: Mapping[str, type[Operation]]) -> list[Operation]:
    if not isinstance(given, list | tuple):
        raise RemapError(f"expected a list, each entry starting with `- `, but got {show(given)}.")
    if len(given) > limits.STEPS_PER_FEATURE:
        raise RemapError(f"it has {len(given):,} steps, and the limit is {limits.STEPS_PER_FEATURE}. Merge some.")
    operations: list[Any] = []
    for number, entry in enumerate(given, 1):
        if isinstance(entry, tuple(classes.values())):
            operations.append(entry)
            continue
        entry = {entry: None} if isinstance(entry, str) else entry
        if not isinstance(entry, dict) or len(entry) != 1:
            raise RemapError(
                f"step {number} must be one name with its options, like `- strip: {{every: 3}}`, "
                f"but is {show(entry)}. Check its indentation."
            )
        ((kind, options),) = entry.items()
        if kind not in classes:
            raise RemapError(f"step {number}: there is no step {show(kind)} here. {suggest(str(kind), classes)}")
        with located(f"step {number} ({kind})"):
            operations.append(classes[kind].of(options))
    return operations


class Feature(Options):
    """How one output is made: an input, by default that of the same name, and the steps applied to it."""

    from_: Name | None = pydantic.Field(default=None, alias="from")
    steps: list[pydantic.SerializeAsAny[Step]] = []

    @pydantic.field_validator("steps", mode="before")
    @classmethod
    def _read_steps(cls, given: Any) -> list[Operation]:
        return _operations(given, STEPS)

    @property
    def source(self) -> str:
        """The input. Features in `Spec.outputs` always have one."""
        return str(self.from_)

    @property
    def vocabulary(self) -> Vocabulary | None:
        return next((step for step in self.steps if isinstance(step, Vocabulary)), None)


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
                read[name] = Feature.of(entry) if info.field_name == "features" else _operations(entry, AUGMENTATIONS)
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

    def with_relabels(self, change: Callable[[Relabel], Relabel]) -> Self:
        features = {
            name: feature.model_copy(
                update={"steps": [change(step) if isinstance(step, Relabel) else step for step in feature.steps]}
            )
            for name, feature in self.features.items()
        }
        return self.replace(features=features)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**{**{key: getattr(self, key) for key in Spec.model_fields}, **changes})

    def relative_to(self, folder: str) -> Self:
        """With the full path of each mapping file."""
        return self.with_relabels(
            lambda step: step.model_copy(update={"file": paths.absolute(step.file, folder)}) if step.file else step
        )

    @functools.cached_property
    def outputs(self) -> dict[str, Feature]:
        """Every output that does not merely pass through, with all defaults filled in."""
        implied = [*self.labels, *(name for group in self.aligned for name in group)]
        features = {**self.features, **{name: Feature() for name in implied if name not in self.features}}
        return {
            name: feature.model_copy(
                update={
                    "from_": feature.from_ or name,
                    "steps": [
                        step.with_defaults(name, name in self.labels) if isinstance(step, Vocabulary) else step
                        for step in feature.steps
                    ],
                }
            )
            for name, feature in features.items()
        }

    @property
    def vocabularies(self) -> dict[str, Vocabulary]:
        return {str(step.name): step for feature in self.outputs.values() if (step := feature.vocabulary)}

    @property
    def learnt_vocabularies(self) -> dict[str, Vocabulary]:
        return {name: step for name, step in self.vocabularies.items() if not step.values}

    def passed_through(self, inputs: Collection[str]) -> list[str]:
        answers = {self.outputs[label].source for label in self.labels} - set(self.keep)
        left_out = {*self.outputs, *self.omit, *answers}
        return [name for name in inputs if name not in left_out]


SpecLike = Spec | Mapping[str, Any] | paths.AnyPath | None
