"""Steps on text: `split`, `clean_text`, `replace` and `path_part`."""

import re
from typing import ClassVar

import pydantic
import tensorflow as tf

from tfx_remap.errors import RemapError, show
from tfx_remap.steps.base import Step
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, require
from tfx_remap.text import scalars

_SPACE = r"[\s\v\x1c-\x1f\x{85}\p{Z}]+"  # what Python's str.strip removes
_NUL_ESCAPES = (("\x01", "\x01\x02"), ("\x00", "\x01\x03"))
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
            text = _lowered(text)
        if self.trim:
            for edge in (f"^{_SPACE}", f"{_SPACE}$"):
                text = tf.strings.regex_replace(text, edge, "", replace_global=False)
        return rows.with_values(text)


class Replace(Step):
    """Replaces every match of a regular expression: with pattern "<.*?>" and by "", "<b>a</b>" -> "a"."""

    kind: ClassVar[str] = "replace"

    pattern: scalars.Scalar
    by: scalars.Scalar = ""

    @pydantic.model_validator(mode="after")
    def _is_valid(self) -> "Replace":
        pattern, by = str(self.pattern), str(self.by)
        if not pattern:
            raise RemapError("`pattern` is empty. Give a regular expression.")
        # RE2 ignores a replacement that it cannot carry out.
        if "\\" in re.sub(r"\\[0-9\\]", "", by):
            raise RemapError(rf"`by` is {show(by)}, but a backslash there must start \1 to \9, \0 or \\. Correct it.")
        try:
            with tf.init_scope(), tf.device("CPU"):
                tf.strings.regex_replace("", pattern, "")
                is_replaced = tf.strings.regex_replace("", f"|{pattern}", f"x{by}").numpy()
        except tf.errors.InvalidArgumentError as error:
            cause = error.message.rpartition("error: ")[2].partition(" [Op:")[0]
            raise RemapError(f"{show(pattern)} is not an RE2 pattern: {show(cause)}. Correct it.") from None
        if not is_replaced:
            raise RemapError(f"`by` names a group that {show(pattern)} lacks. Put that part in parentheses.")
        return self

    @property
    def elementwise(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require(rows, [tf.string], _NEEDS_TEXT)
        return rows.with_values(tf.strings.regex_replace(rows.values, str(self.pattern), str(self.by)))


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


def _lowered(text: tf.Tensor) -> tf.Tensor:
    """TensorFlow's op stops at a NUL, so the few values that have one are lowered again with it escaped."""
    flat = tf.reshape(text, [-1])
    places = tf.where(~tf.strings.regex_full_match(flat, r"[^\x00]*"))
    mended = tf.gather_nd(flat, places)
    for byte, escape in _NUL_ESCAPES:
        mended = tf.strings.regex_replace(mended, byte, escape)
    mended = tf.strings.lower(mended, "utf-8")
    for byte, escape in reversed(_NUL_ESCAPES):
        mended = tf.strings.regex_replace(mended, escape, byte)
    lowered = tf.tensor_scatter_nd_update(tf.strings.lower(flat, "utf-8"), places, mended)
    return tf.ensure_shape(tf.reshape(lowered, tf.shape(text)), text.shape)


def _split(text: tf.Tensor, separator: str) -> Rows:
    return Rows.from_batch(tf.SparseTensor(*tf.raw_ops.StringSplitV2(input=text, sep=separator)))
