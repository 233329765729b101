"""Steps that change a value's type: `decode_raw`, `parse_tensor` and `cast`."""

from typing import ClassVar, Literal

import tensorflow as tf

from tfx_remap.steps import tensor_protos
from tfx_remap.steps.base import ReadsAs, Step
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope, require
from tfx_remap.text import numerals

_INTEGER = r"\s*[-+]?0*(\d{0,18})(\d)(\.0*)?\s*"
_REAL = rf"\s*({numerals.NUMBER}|[-+]?(?i:nan))\s*"
_LONGEST_NUMBER = 30  # TensorFlow's parser refuses longer text

_NumberType = Literal[
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"
]


class DecodeRaw(Step):
    """Unpacks bytes into a list of numbers: as int16, 01 00 02 00 -> [1, 2]."""

    kind: ClassVar[str] = "decode_raw"
    makes_list: ClassVar[bool] = True

    dtype: _NumberType
    big_endian: bool = False

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require(rows, [tf.string], "It unpacks bytes: remove it, or change `from`.")
        rows, dtype = rows.flattened(), tf.as_dtype(self.dtype)
        sizes = tf.strings.length(rows.values)
        whole = sizes % dtype.size == 0
        problem = f"the number of bytes is not a multiple of {dtype.size}. Check `dtype`, or correct the row."
        scope.check(rows, ~whole, problem, shown=sizes)
        # A bad value is left out before joining, or it would shift every row after it.
        joined = tf.strings.reduce_join(tf.where(whole, rows.values, ""))
        stored_as = {tf.uint32: tf.int32, tf.uint64: tf.int64}.get(dtype, dtype)
        values = tf.io.decode_raw(joined, stored_as, little_endian=not self.big_endian)
        by_value = Rows.from_lengths(values, tf.where(whole, sizes // dtype.size, 0))
        result = Rows(values, tf.gather(by_value.splits, rows.splits)).widened()
        if dtype == tf.uint64:
            scope.check(result, values < 0, "the value does not fit in int64.", shown=tf.bitcast(values, tf.uint64))
        return result.with_values(result.values % 2**32) if dtype == tf.uint32 else result


class ParseTensor(Step):
    """Reads what `tf.io.serialize_tensor` wrote, as a flat list: the bytes of [[1, 2], [3, 4]] -> [1, 2, 3, 4]."""

    kind: ClassVar[str] = "parse_tensor"
    makes_list: ClassVar[bool] = True

    dtype: Literal[_NumberType, "bool", "string"]

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        require(rows, [tf.string], "It unpacks bytes: remove it, or change `from`.")
        rows = rows.flattened()
        if self.dtype == "string":
            texts, valid = tensor_protos.texts(rows.values)
            self._check(rows, valid, scope)
            return Rows(texts.values, tf.gather(texts.splits, rows.splits))
        contents, valid = tensor_protos.contents(rows.values, tf.as_dtype(self.dtype))
        self._check(rows, valid, scope)
        return DecodeRaw(dtype="uint8" if self.dtype == "bool" else self.dtype).apply(rows.with_values(contents), scope)

    def _check(self, rows: Rows, valid: tf.Tensor, scope: Scope) -> None:
        problem = f"the value is not a whole {self.dtype} tensor in serialized form. Check `dtype`, or correct the row."
        scope.check(rows, ~valid, problem)


class Cast(Step):
    """Changes the type, if no value is lost: to int64, "007" -> 7."""

    kind: ClassVar[str] = "cast"
    keeps_class: ClassVar[bool] = True

    to: Literal["int64", "float32", "string"]

    @property
    def reads_as(self) -> ReadsAs:
        return "text" if self.to == "string" else "identity" if self.to == "int64" else "amount"

    @property
    def elementwise(self) -> bool:
        return True

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        if rows.dtype.name == self.to:
            return rows
        if self.to == "string":
            return rows.with_values(_as_text(rows.values))
        if self.to == "int64" and rows.dtype != tf.string:
            return whole_numbers(rows, scope)
        values, exact = _parse_integers(rows.values) if self.to == "int64" else _as_float32(rows.values)
        scope.check(rows, ~exact, f"{self.to} cannot hold the value. Correct it, or `relabel` it first.")
        return rows.with_values(values)


def whole_numbers(rows: Rows, scope: Scope) -> Rows:
    """Ids as int64, since they are often stored as floats."""
    if rows.dtype == tf.int64:
        return rows
    whole = (rows.values == tf.floor(rows.values)) & (rows.values >= -(2.0**63)) & (rows.values < 2.0**63)
    scope.check(rows, ~whole, "the value is not a whole number that fits in int64. Correct it, or `relabel` it first.")
    return rows.with_values(tf.cast(tf.where(whole, rows.values, 0), tf.int64))


def _parse_integers(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The last digit is parsed apart from the others, so that an overflow is seen and cannot raise."""
    valid = tf.strings.regex_full_match(text, _INTEGER)
    text = tf.where(valid, text, "0")
    tens, units = (
        tf.strings.to_number(tf.strings.regex_replace(text, f"^{_INTEGER}$", part), tf.int64)
        for part in (r"0\1", r"\2")
    )
    negative = tf.strings.substr(tf.strings.strip(text), 0, 1) == "-"
    most_tens, most_units = divmod(2**63 - 1, 10)
    fits = (tens < most_tens) | ((tens == most_tens) & (units <= most_units + tf.cast(negative, tf.int64)))
    size = tens * 10 + units
    return tf.where(negative, -size, size), valid & fits


def _as_float32(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Decimals round, as they must. Integers have to stay exact, and nothing may become 0 or infinite."""
    if values.dtype == tf.int64:
        rounded = tf.cast(values, tf.float32)
        return rounded, (rounded < 2.0**63) & (tf.cast(rounded, tf.int64) == values)
    valid = True
    if values.dtype == tf.string:
        text = values
        valid = tf.strings.regex_full_match(text, _REAL) & (tf.strings.length(text) <= _LONGEST_NUMBER)
        values = tf.strings.to_number(tf.where(valid, tf.strings.strip(text), "0"), tf.float64)
        inexact = tf.cast(tf.cast(values, tf.float32), tf.float64) != values
        valid &= ~(inexact & tf.strings.regex_full_match(text, r"\s*[-+]?\d+\s*"))
        valid &= ~tf.math.is_inf(values) | tf.strings.regex_full_match(text, r"(?i)\C*inf\C*")
    rounded = tf.cast(values, tf.float32)
    return rounded, valid & (tf.math.is_inf(rounded) == tf.math.is_inf(values)) & ((rounded == 0) == (values == 0))


def _as_text(values: tf.Tensor) -> tf.Tensor:
    """A float gets the fewest digits that read back as the same float."""
    if not values.dtype.is_floating:
        return tf.strings.as_string(values)
    most, *fewer = (9, 8, 7) if values.dtype == tf.float32 else (17, 16, 15)
    text = tf.strings.as_string(values, precision=most, shortest=True)
    for digits in fewer:
        shorter = tf.strings.as_string(values, precision=digits, shortest=True)
        text = tf.where(tf.strings.to_number(shorter, values.dtype) == values, shorter, text)
    return text
