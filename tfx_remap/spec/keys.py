"""The keys of a spec, each valid by itself, and what follows from them."""

import functools
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import pydantic

from tfx_remap import limits
from tfx_remap.errors import RemapError, located, show
from tfx_remap.spec.feature import Feature, Name, Names, listed, read_operations, with_shared_options
from tfx_remap.spec.reading import Reading
from tfx_remap.steps import Augmentation, Step
from tfx_remap.steps.options import Options
from tfx_remap.steps.vocabulary import Vocabulary
from tfx_remap.text import scalars

FORMAT_VERSION = 1


Filter = dict[Name, Annotated[scalars.Scalars, pydantic.Field(min_length=1), pydantic.BeforeValidator(listed)]]


def covers(omitted: str, name: str) -> bool:
    """An entry of `omit` stands for its name in any letter case, and for the fields of an object of that name."""
    return f"{name.lower()}.".startswith(f"{omitted.lower()}.")


class SpecKeys(Options):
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
    def used_up(self) -> set[str]:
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
        left_out = {*self.outputs, *self.used_up}
        return [name for name in inputs if name not in left_out and not self.omits(name)]

    def omits(self, name: str) -> bool:
        return name not in self.keep and any(covers(entry, name) for entry in self.omit)
