"""Steps on text: `split`, `clean_text` and `path_part`."""

from typing import ClassVar

import pydantic
import tensorflow as tf

from tfx_remap.errors import RemapError
from tfx_remap.steps.base import Step
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, require

_SPACE = r"[\s\v\x1c-\x1f\x{85}\p{Z}]+"  # what Python's str.strip removes
_NEEDS_TEXT = "Put `cast: {to: string}` before it."


class Split(Step):
    """Splits text into a list, at white space unless a separator is given: "a|b" -> ["a", "b"]."""

    kind: ClassVar[str] = "split"
    makes_list: ClassVar[bool] = True

    separator: str | None = pydantic.Field(default=None, min_length=1)

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require(rows, [tf.string], _NEEDS_TEXT)
        rows = rows.flattened()
        parts = _split(rows.values, self.separator or "")
        return Rows(parts.values, tf.gather(parts.splits, rows.splits))


class CleanText(Step):
    """Lowers the case and trims white space, in any script: " Öl " -> "öl"."""

    kind: ClassVar[str] = "clean_text"

    lower: bool = False
    trim: bool = False

    @pydantic.model_validator(mode="after")
    def _does_something(self) -> "CleanText":
        if not (self.lower or self.trim):
            raise RemapError("it would change nothing. Set `lower: true`, `trim: true` or both.")
        return self

    @property
    def elementwise(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require(rows, [tf.string], _NEEDS_TEXT)
        text = rows.values
        if self.lower:
            # Lowering turns every undecodable byte into U+FFFD, which would merge distinct values.
            garbled = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8") != text
            scope.check(rows, garbled, "the value is not UTF-8 text. Store it as UTF-8.")
            text = tf.strings.lower(text, "utf-8")
        if self.trim:
            for edge in (f"^{_SPACE}", f"{_SPACE}$"):
                text = tf.strings.regex_replace(text, edge, "", replace_global=False)
        return rows.with_values(text)


class PathPart(Step):
    """Takes one part of a path: with index -2, "train/ants/1.jpg" -> "ants"."""

    kind: ClassVar[str] = "path_part"

    index: int = pydantic.Field(gt=-(2**31), lt=2**31)

    @property
    def elementwise(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require(rows, [tf.string], "Change `from` to the feature that holds the path.")
        parts = _split(forward_slashes(tf.reshape(rows.values, [-1])), "/")
        parts = parts.keep((parts.values != "") & (parts.values != "."))
        starts, ends = parts.row_splits[:-1], parts.row_splits[1:]
        place = (ends if self.index < 0 else starts) + self.index
        exists = (place >= starts) & (place < ends)
        found = tf.gather(tf.concat([[""], parts.values], 0), tf.where(exists, place + 1, 0))
        found = tf.reshape(found, tf.shape(rows.values))
        found.set_shape(rows.values.shape)
        scope.check(rows, found == "", f"the path has no part {self.index}. Move the file, or change `index`.")
        return rows.with_values(found)


def forward_slashes(paths: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(paths, r"\\", "/")


def _split(text: tf.Tensor, separator: str) -> Rows:
    return Rows.from_batch(tf.SparseTensor(*tf.raw_ops.StringSplitV2(input=text, sep=separator)))
