"""`cast`, `decode_raw` and `parse_tensor`."""

import re

import numpy as np
import tensorflow as tf

from step_models.base import flat, float32, model, need, refuse_unless, values

_SERIALIZED = {}
"""What each serialized tensor was made from: its type and its values."""


def whole(value):
    refuse_unless(value == int(value) and -(2**63) <= int(value) < 2**63)
    return int(value)


def _as_integer(value):
    if not isinstance(value, bytes):
        return whole(value)
    refuse_unless(re.fullmatch(rb"\s*[-+]?\d+(\.0*)?\s*", value))
    return whole(int(value.partition(b".")[0]))


def _as_float(value):
    if isinstance(value, bytes):
        refuse_unless(re.fullmatch(rb"\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*", value))
        value = int(value) if re.fullmatch(rb"\s*[-+]?\d+\s*", value) and int(value) else float(value)
    refuse_unless(isinstance(value, float) or float32(value) == value)
    return float32(value)


def _as_text(value):
    if isinstance(value, int):
        return b"%d" % value
    return next(text for digits in (7, 8, 9) if float32(text := b"%.*g" % (digits, value)) == value)


@model("cast")
def cast(column, random):
    to, dtype, convert = random.choice(
        [("int64", int, _as_integer), ("float32", float, _as_float), ("string", bytes, _as_text)]
    )
    need(not column.tolerance)
    return {"to": to}, column if dtype is column.dtype else column.each_value(convert, dtype=dtype)


@values(bytes)
def packed(random):
    return random.randbytes(4 * random.randrange(4))


@model("decode_raw")
def decode_raw(column, random):
    need(column.dtype is bytes)
    name, big_endian = random.choice(["int8", "uint8", "int16", "uint16", "int32", "uint32"]), random.random() < 0.5
    dtype = np.dtype(name).newbyteorder(">" if big_endian else "<")

    def unpacked(row):
        refuse_unless(all(len(data) % dtype.itemsize == 0 for data in row))
        return np.frombuffer(b"".join(row), dtype).tolist()

    return {"dtype": name, "big_endian": big_endian}, column.flattened().each_row(unpacked, dtype=int)


def _serialized(random, dtype):
    shape = random.choice([(), (0,), (3,), (2, 0), (2, 1, 2), (130,)])
    numbers = np.reshape([random.randrange(-9, 99) for _ in range(int(np.prod(shape)))], shape).astype(int)
    tensor = tf.strings.as_string(numbers) if dtype == "string" else tf.constant(numbers.astype(dtype))
    data = tf.io.serialize_tensor(tensor).numpy()
    _SERIALIZED[data] = dtype, tf.reshape(tensor, [-1]).numpy().tolist()
    return data


for _dtype in ("int32", "float32", "string"):
    values(bytes)(lambda random, dtype=_dtype: _serialized(random, dtype))


@model("parse_tensor")
def parse_tensor(column, random):
    known = [_SERIALIZED[data][0] for data in column.all_values() if data in _SERIALIZED]
    need(known and not column.is_learnt)

    def parsed(row):
        refuse_unless(all(data in _SERIALIZED for data in row))
        return flat([_SERIALIZED[data][1] for data in row])

    dtype = {"int32": int, "float32": float, "string": bytes}[known[0]]
    return {"dtype": known[0]}, column.flattened().each_row(parsed, dtype=dtype)
