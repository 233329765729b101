"""What every step has: validated options, a name in the spec, traits, and TensorFlow ops."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, SupportsIndex

import pydantic
from typing_extensions import Self

from tfx_remap.errors import RemapError, show
from tfx_remap.steps import travelling
from tfx_remap.steps.options import Options
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope

ReadsAs = Literal["text", "identity", "amount"] | None

STEPS: dict[str, type["Step"]] = {}
"""Every step that has been imported, by its kind."""


class Operation(Options):
    """One entry of a list in a spec, written `kind: {options}`."""

    kind: ClassVar[str]
    registry: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if not isinstance(vars(cls).get("kind"), str):
            if cls.is_built_in():
                return
            cls.kind = f"{cls.__module__}.{cls.__qualname__}"  # its parent's would turn it into its parent when saved
        other = cls.registry.get(cls.kind, cls)
        if other.is_built_in() and not cls.is_built_in():
            raise RemapError(f"{cls.__name__} has the kind {show(cls.kind)}, which is built in. Choose another.")
        cls.registry[cls.kind] = cls

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("tfx_remap.")

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        cls = type(self)
        if cls.is_built_in():
            return super().__reduce_ex__(protocol)
        where = f"{cls.__module__}:{cls.__qualname__}"
        return travelling.blank_instance, (where, travelling.pickled(cls)), self.__getstate__()

    @pydantic.model_serializer(mode="wrap")
    def _under_its_kind(self, options: Any) -> dict[str, Any]:
        return {self.kind: options(self)}


class Step(Operation):
    """Changes one feature of a batch of rows. A subclass declares its options as fields, and defines `apply`.

    Everything else learns what a step does from the traits below.
    """

    registry: ClassVar[dict[str, Any]] = STEPS

    takes_several: ClassVar[bool] = False
    """Whether it can come first with several inputs, which it gets in `combine`."""
    makes_list: ClassVar[bool] = False
    """Whether its result has other elements than its input, so that parallel lists are matched only after it."""
    fixes_length: ClassVar[bool] = False
    """Whether it fills or folds a list, so that parallel lists must be in step before it runs."""
    fills_missing: ClassVar[bool] = False
    """Whether it turns a list of at most one value into exactly one."""
    only_removes: ClassVar[bool] = False
    """Whether the elements that it leaves are unchanged."""
    looks_up: ClassVar[bool] = False
    """Whether it maps classes to classes. The report counts a label before the first such step."""
    names_ids: ClassVar[bool] = False
    """Whether it is a vocabulary."""
    hides_classes: ClassVar[bool] = False
    """Whether a label's classes can no longer be counted after it."""
    keeps_class: ClassVar[bool] = False
    """Whether a row's one class id still means that class after it."""
    takes_images: ClassVar[bool] = False
    decodes_image: ClassVar[bool] = False
    makes_mask: ClassVar[bool] = False
    replaces_inputs: ClassVar[bool] = False
    """Whether the several inputs that it joins are left out of the outputs."""

    if not TYPE_CHECKING:  # so that pydantic lets a subclass set these two to a plain True, as it does those above
        elementwise: ClassVar[bool]
        removes: ClassVar[bool]

    @property
    def elementwise(self) -> bool:
        """Whether each value's result depends on that value alone, and not on its row."""
        return False

    @property
    def reads_as(self) -> ReadsAs:
        """What it needs of a table's cell: its spelling, which value it is, or its size. None if it hands it on."""
        return "amount"

    @property
    def removes(self) -> bool:
        """Whether it can take elements out of a list."""
        return False

    @property
    def truncates(self) -> bool:
        """Whether `cut_off` can take elements out."""
        return False

    @property
    def learns(self) -> bool:
        """Whether it needs to see the data before it can run."""
        return False

    @property
    def widens_integers(self) -> bool:
        """Whether it makes float64 of integers, which later steps take whole and the output holds as float32."""
        return False

    @property
    def pads(self) -> bool:
        """Whether it pads a list to its `length` with its `value`."""
        return False

    @property
    def is_as_wide_as_ids(self) -> bool:
        """Whether its result's width is the number of ids before it."""
        return False

    @property
    def has_integer_keys(self) -> bool:
        """Whether it looks numbers up among whole ones only."""
        return self.looks_up

    @property
    def largest_key(self) -> int | None:
        """For integers, the largest that it looks up, if the spec fixes that."""
        return None

    @property
    def reframes(self) -> bool:
        """Whether an image's edges are elsewhere in the scene after it."""
        return False

    @property
    def follows(self) -> str | None:
        """The image output that it needs, finished."""
        return None

    @property
    def files(self) -> list[str]:
        """The files that its options name. By default, that of an option `file`."""
        return [file] if (file := getattr(self, "file", None)) else []

    def with_files(self, files: Sequence[str]) -> Self:
        """With other paths in place of `files`."""
        return self.model_copy(update={"file": files[0]}) if files else self

    def inlined(self) -> Self | None:
        """The same step with the content of its files in its options, if they can hold it."""
        return None

    def among(self, sharers: Sequence[Any]) -> Self:
        """With the options that it takes from the steps of the same `state_key`. Refuses those that disagree."""
        return self

    def with_defaults(self, feature: str, is_label: bool) -> Self:
        """With the options filled in that depend on its place in the spec."""
        return self

    def state_key(self, feature: str, label: str) -> str:
        """Steps with one key share what they learn."""
        return f"{feature}, {label}"

    def label(self, number: int) -> str:
        return f"step {number} ({self.kind})"

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        """Never raises on data: `scope.check` marks the rows that it cannot take."""
        raise RemapError("it takes several inputs. Put it first, and list them under `from`.")

    def combine(self, inputs: Sequence[Rows], scope: Scope) -> Rows:
        """In place of `apply`, where `from` lists several inputs."""
        raise NotImplementedError(f"{type(self).__name__} sets takes_several, so it must define `combine`.")

    def cut_off(self, rows: Rows, scope: Scope) -> Rows:
        """Removes with `scope.keep` what `apply` would cut off, so that parallel lists lose it too."""
        return rows


class AbsentStep(Step):
    """Stands for a user's step whose module is not imported, in the spec of a graph that holds its ops already."""

    takes_several: ClassVar[bool] = True

    absent_kind: str
    options: Any = None

    @pydantic.model_serializer(mode="wrap")
    def _under_its_kind(self, options: Any) -> dict[str, Any]:
        return {self.absent_kind: self.options}

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.absent_kind

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        raise RemapError("its class is not imported. Import the module that defines it, then read the spec again.")

    def combine(self, inputs: Sequence[Rows], scope: Scope) -> Rows:
        return self.apply(inputs[0], scope)
