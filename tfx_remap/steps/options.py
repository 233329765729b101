"""Validated options: the base of a spec and of all its parts."""

import os
from typing import Annotated, Any

import pydantic

from tfx_remap.errors import RemapError, shorten, show, suggest

FilePath = Annotated[str, pydantic.BeforeValidator(lambda p: os.fspath(p) if isinstance(p, os.PathLike) else p)]


class Options(pydantic.BaseModel):
    """A frozen value whose validation errors are short RemapErrors."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", populate_by_name=True)

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except pydantic.ValidationError as error:
            raise RemapError(self._explain(error)) from None

    @classmethod
    def _explain(cls, error: pydantic.ValidationError) -> str:
        problems = error.errors()
        # A misspelt option also leaves the right one missing, and the misspelling is the cause.
        problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
        name = shorten(".".join(map(str, problem["loc"])))
        if problem["type"] == "extra_forbidden":
            known = [field.alias or key for key, field in cls.model_fields.items()]
            return f"there is no option {show(name)}. {suggest(name, known)}"
        if problem["type"] == "missing":
            return f"the option `{name}` is required. Add it."
        return f"`{name}`: {problem['msg']}, but got {show(problem['input'])}."

    @classmethod
    def of(cls, given: Any) -> Any:
        """An instance, from one or from its options as a spec file gives them."""
        if isinstance(given, cls):
            return given
        if not isinstance(given, dict | None) or not all(isinstance(key, str) for key in given or {}):
            known = ", ".join(field.alias or key for key, field in cls.model_fields.items())
            raise RemapError(f"expected `option: value` pairs ({known or 'none'}), but got {show(given)}.")
        return cls(**(given or {}))
