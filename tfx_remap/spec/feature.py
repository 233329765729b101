"""One output of a spec: its inputs and its steps."""

import collections
from collections.abc import Mapping
from typing import Annotated, Any, cast

import pydantic

from tfx_remap import limits
from tfx_remap.errors import RemapError, listing, located, show, suggest
from tfx_remap.steps import STEPS, Step
from tfx_remap.steps.base import AbsentStep, Operation
from tfx_remap.steps.options import Options
from tfx_remap.steps.vision.encodings import StoredAs
from tfx_remap.steps.vocabulary import Vocabulary


def _name(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Name = Annotated[str, pydantic.Field(min_length=1), pydantic.BeforeValidator(_name)]
Names = Annotated[list[Name], pydantic.BeforeValidator(listed)]


def read_operations(given: Any, base: type[Operation]) -> list[Operation]:
    if not isinstance(given, list | tuple):
        raise RemapError(f"expected a list, each entry starting with `- `, but got {show(given)}.")
    if len(given) > limits.STEPS_PER_FEATURE:
        raise RemapError(f"it has {len(given):,} steps, and the limit is {limits.STEPS_PER_FEATURE}. Merge some.")
    classes: Mapping[str, type[Operation]] = base.registry
    operations: list[Any] = []
    for number, entry in enumerate(given, 1):
        if isinstance(entry, base):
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
            advice = f"{suggest(str(kind), classes)} If it is your own, import its module first (--import)."
            raise RemapError(f"step {number}: there is no step {show(kind)} here. {advice}")
        with located(f"step {number} ({kind})"):
            operations.append(classes[kind].of(options))
    return operations


def with_absent_steps(entries: list[Any]) -> list[Any]:
    """A saved feature's steps, with a stand-in for each whose class is not imported."""
    return [
        entry if kind in STEPS else AbsentStep(absent_kind=kind, options=entry[kind])
        for entry in entries
        for kind in entry
    ]


def with_shared_options(steps: Mapping[str, list[Step]]) -> dict[str, list[Step]]:
    """Each feature's steps, once those that share what they learn have agreed on their options."""
    sharers = collections.defaultdict(list)
    for name, chain in steps.items():
        for i, step in enumerate(chain):
            sharers[step.state_key(name, step.label(i + 1))].append((name, i))
    agreed = {name: list(chain) for name, chain in steps.items()}
    for key, places in sharers.items():
        group = [steps[name][i] for name, i in places]
        with located(f"Features {listing(name for name, _ in places)} share the {group[0].kind} {show(key)}"):
            for name, i in places:
                agreed[name][i] = steps[name][i].among(group)
    return agreed


class Feature(Options):
    """How one output is made: an input, by default that of the same name, and the steps applied to it."""

    from_: Name | Annotated[list[Name], pydantic.Field(min_length=1)] | None = pydantic.Field(
        default=None, alias="from"
    )
    steps: list[pydantic.SerializeAsAny[Step]] = []
    store: StoredAs | None = None

    @pydantic.field_validator("steps", mode="before")
    @classmethod
    def _read_steps(cls, given: Any) -> list[Operation]:
        return read_operations(given, Step)

    @pydantic.model_validator(mode="after")
    def _first_step_takes_the_inputs(self) -> "Feature":
        if len(self.sources) > 1 and not (self.steps and self.steps[0].takes_several):
            able = " or ".join(f"`{kind}`" for kind, cls in STEPS.items() if cls.takes_several)
            raise RemapError(f"`from` lists several inputs, so the first step must join them, as {able} does.")
        return self

    @pydantic.model_validator(mode="after")
    def _can_be_stored(self) -> "Feature":
        if self.store and not (self.is_mask or any(step.decodes_image for step in self.steps)):
            raise RemapError("`store` encodes an image or a mask. Add `decode_image` or `mask`, or remove it.")
        if self.store == "jpeg" and self.is_mask:
            raise RemapError("JPEG would blur a mask's classes. Use `store: png`.")
        return self

    @property
    def sources(self) -> list[str]:
        """The inputs. Features in `Spec.outputs` always have some."""
        return listed(self.from_ or [])

    @property
    def source(self) -> str:
        """The first input."""
        return self.sources[0]

    @property
    def vocabulary(self) -> Vocabulary | None:
        return cast(Vocabulary | None, next((step for step in self.steps if step.names_ids), None))

    @property
    def follower(self) -> Any:
        """The step that follows an image, if there is one."""
        return next((step for step in self.steps if step.follows), None)

    @property
    def is_mask(self) -> bool:
        return any(step.makes_mask for step in self.steps)

    @property
    def replaced_inputs(self) -> list[str]:
        return self.sources if len(self.sources) > 1 and self.steps[0].replaces_inputs else []

    @property
    def split_at_alignment(self) -> int:
        """How many steps run before a list is brought in step with its partners."""
        after_makers = max((i + 1 for i, step in enumerate(self.steps) if step.makes_list), default=0)
        fixers = (i for i, step in enumerate(self.steps) if step.fixes_length and i >= after_makers)
        return next(fixers, len(self.steps))

    @property
    def learns_once_aligned(self) -> bool:
        return any(step.learns for step in self.steps[self.split_at_alignment :])

    @property
    def removes_elements(self) -> bool:
        """Whether it removes any of the elements that end up aligned. A `strip` before `group` does not."""
        removes = False
        for step in self.steps[: self.split_at_alignment]:
            removes = step.removes or (removes and not step.makes_list)
        return removes

    @property
    def truncator(self) -> Step | None:
        """The step that cuts the aligned elements short, if there is one."""
        for step in self.steps[self.split_at_alignment :]:
            if step.truncates:
                return step
            if step.fixes_length and not step.fills_missing:
                break
        return None
