"""The spec's `read` key."""

from typing import Annotated, Literal

import pydantic

from tfx_remap.errors import RemapError, show
from tfx_remap.steps.base import Options

_Column = Annotated[
    str, pydantic.Field(min_length=1), pydantic.BeforeValidator(lambda name: str(name) if type(name) is int else name)
]


class Reading(Options):
    """How table files are read, where their names and content leave it open."""

    format: Literal["csv", "jsonl", "parquet", "tfrecord", "images", "coco"] | None = None
    separator: str | None = pydantic.Field(default=None, min_length=1, max_length=100)
    columns: list[_Column] = []
    """The names, for files with no header."""
    quotes: bool | None = None
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    types: dict[_Column, Literal["int64", "float32", "string"]] = {}
    optional: list[_Column] = []
    """The columns that some files may lack."""

    @pydantic.field_validator("separator")
    @classmethod
    def _one_line(cls, separator: str | None) -> str | None:
        if separator and set(separator) & set('\r\n"\0'):
            raise RemapError("`separator` cannot hold a line break, a quote or a NUL. Give what stands between cells.")
        return "\t" if separator == "\\t" else separator  # YAML leaves an unquoted \t as two characters

    @pydantic.field_validator("columns")
    @classmethod
    def _distinct(cls, columns: list[str]) -> list[str]:
        if len(set(columns)) < len(columns):
            twice = next(name for name in columns if columns.count(name) > 1)
            raise RemapError(f"`columns` has {show(twice)} twice. Rename one.")
        return columns

    @pydantic.field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except (LookupError, ValueError):
            raise RemapError(
                f"there is no encoding {show(encoding)}. Use one of Python's names, such as latin-1, cp1252 or utf-16."
            ) from None
        return encoding
