"""Each step as a table: rows in, rows out."""

import struct

import numpy as np
import pytest
import tensorflow as tf
from helpers import plain, spec_of

from tfx_remap import RemapError, Spec

NAN = float("nan")
HOLLOW = tf.make_tensor_proto(0, tf.int32, [2**30]).SerializeToString()  # a few bytes that claim 4 GB


def serialized(values):
    return tf.io.serialize_tensor(values).numpy()


def apply(steps, rows):
    is_list = any(isinstance(row, list) for row in rows)
    tensor = tf.ragged.constant(rows, ragged_rank=1) if is_list else tf.constant(rows)
    return plain(spec_of(steps).as_function(batched=True)(tensor))


def apply_by_row(steps, rows):
    function = spec_of(steps).as_function(batched=False)
    dtype = tf.ragged.constant(rows).dtype
    return [plain(function(tf.constant(row, dtype))) for row in rows]


@pytest.mark.parametrize(
    ("steps", "rows", "expected"),
    [
        ("relabel: {mapping: {a: b, b: c}, unknown: keep}", ["a", "b", "z"], [b"b", b"c", b"z"]),
        ("relabel: {mapping: {1: 5}, default: 0}", [[1, 2], []], [[5, 0], []]),
        ("relabel: {mapping: {1: 5}, unknown: drop}", [1, 2], [[5], []]),
        (
            "relabel: {mapping: {010: 1, NO: 2, 1.10: 3, true: 4, ~: 5}}",
            ["010", "NO", "1.10", "true", "~"],
            [1, 2, 3, 4, 5],
        ),
        ("relabel: {mapping: {010: 1, 7.0: 2}}", [10, 7], [1, 2]),
        ("relabel: {mapping: {1e-7: 1, 2e-7: 2, 0: 3, nan: 4}}", [1e-7, 2e-7, -0.0, NAN], [1, 2, 3, 4]),
        ("relabel: {mapping: {a: 007, b: NO}}", ["a", "b"], [b"007", b"NO"]),
        ("relabel: {mapping: {a: 0.50, b: 1}}", ["a", "b"], [0.5, 1.0]),
        ("relabel: {mapping: {a: [1, 2]}, default: [0, 0]}", [["a", "b"], []], [[[1, 2], [0, 0]], []]),
        ("relabel: {mapping: {a: 1}, unknown: keep}", ["a", "b"], [b"1", b"b"]),
        ("vocabulary: {values: [b, a]}", ["a", "b", "z"], [1, 0, 2]),
        ("vocabulary: {values: [007, 1.10, true]}", ["007", "7", "1.10", "1.1", "true"], [0, 3, 1, 3, 2]),
        ("vocabulary: {values: [164, 28]}, one_hot", [28.0, 5.0], [[0, 1, 0], [0, 0, 1]]),
        ("vocabulary: {values: [a], unknown: drop}, multi_hot", [["a", "z"], ["z"], []], [[1], [0], [0]]),
        ("one_hot: {depth: 2}", [[1, 0], []], [[[0, 1], [1, 0]], []]),
        ("strip: {every: 1, start: 2}", [[1, 2, 3, 4], [1]], [[1, 2], [1]]),
        ("strip: {values: [a, a]}", [["a", "b"], ["a"]], [[b"b"], []]),
        ("group: {size: 2}, strip: {indices: [0]}", [[1, 2, 3, 4], []], [[[3, 4]], []]),
        ("group: {size: 2}, pad: {length: 2, value: -1}", [[1, 2]], [[[1, 2], [-1, -1]]]),
        ("pad: {length: 1, value: 0, truncate: true}", [[1, 2], []], [[1], [0]]),
        ("fill_missing: {value: 007}", [["a", "b"], []], [[b"a", b"b"], [b"007"]]),
        ("decode_raw: {dtype: uint32, big_endian: true}", [b"\xff\0\0\1", b""], [[0xFF000001], []]),
        ("decode_raw: {dtype: float64}, cast: {to: float32}", [struct.pack("<d", 0.5)], [[0.5]]),
        ("decode_raw: {dtype: int8}", [[b"\1", b"\2\3"], []], [[1, 2, 3], []]),
        ("split", [" a  b ", ""], [[b"a", b"b"], []]),
        ("split: {separator: '::'}", [["a::b", "c"], []], [[b"a", b"b", b"c"], []]),
        ("clean_text: {lower: true, trim: true}", ["\u00a0ÖL\t"], ["öl".encode()]),
        ("cast: {to: int64}", ["007", " -3.0", str(-(2**63)), str(2**63 - 1)], [7, -3, -(2**63), 2**63 - 1]),
        ("cast: {to: float32}", ["1e3", ".5", "-inf"], [1000, 0.5, -np.inf]),
        ("cast: {to: string}", [1e-7, 0.1, 16777216.0], [b"1e-07", b"0.1", b"16777216"]),
        ("path_part: {index: -2}", ["a/ants/1.jpg", "..\\t\\bees\\2", "x//./3"], [b"ants", b"bees", b"x"]),
        (
            "clean_text: {lower: true}",
            [["A\0B\0", "C"], ["\0", "\1\3\0É"]],
            [[b"a\0b\0", b"c"], [b"\0", "\1\3\0é".encode()]],
        ),
        (r"replace: {pattern: '<.*?>|(\d)', by: '\1\1'}", ["<b>é</b>7", ""], ["é77".encode(), b""]),
        ("replace: {pattern: 007, by: 1.10}", ["a007"], [b"a1.10"]),
        ("strip: {keep_last: 2}", [[1, 2, 3], [], [4]], [[2, 3], [], [4]]),
        ("strip: {keep_first: 2}", [[1, 2, 3], [], [4]], [[1, 2], [], [4]]),
        ("pad: {length: 2, value: 0, side: left, truncate: true}", [[1, 2, 3], [], [4]], [[1, 2], [0, 0], [0, 4]]),
        ("one_hot: {depth: 2}, pad: {length: 1, value: 0}", [1, 0], [[[0, 1]], [[1, 0]]]),
        ("one_hot: {depth: 3}, group: {size: 1}, strip: {indices: [0]}", [1, 0], [[[1], [0]], [[0], [0]]]),
        ("parse_tensor: {dtype: bool}", [serialized([True, False]), serialized(True)], [[1, 0], [1]]),
        ("parse_tensor: {dtype: string}", [serialized([["a", ""]]), serialized("b")], [[b"a", b""], [b"b"]]),
        ("parse_tensor: {dtype: int32}, strip: {keep_last: 1}", [serialized(range(70_000))], [[69_999]]),
        ("path_part: {index: 0}", [["/a/b", "c"], []], [[b"a", b"c"], []]),
    ],
)
def test_result(steps, rows, expected):
    assert apply(steps, rows) == apply_by_row(steps, rows) == expected


@pytest.mark.parametrize(
    ("steps", "rows", "message"),
    [
        ("relabel: {mapping: {1: 0}}", [1, 7741], r"Feature `x`, step 1 \(relabel\).*7741"),
        ("vocabulary: {values: [a], unknown: error}", ["wasp"], "not in the vocabulary.*wasp"),
        ("vocabulary: {values: [1]}", [1.5], "whole number.*1.5"),
        ("one_hot: {depth: 2}", [-1], "between 0 and 1"),
        ("one_hot: {depth: 1000000}", [[1], [0] * 100_000], "would hold more than"),
        ("multi_hot: {depth: 2}", [[0, 2]], "between 0 and 1"),
        ("vocabulary: {values: [a]}, pad: {length: 2, value: -1}, one_hot: {depth: 2}", [["a"]], "between 0 and 1"),
        ("decode_raw: {dtype: int16}", [b"123", b"1"], "multiple of 2"),
        ("decode_raw: {dtype: uint64}", [b"\xff" * 8], "int64.*18446744073709551615"),
        ("group: {size: 2}", [[1, 2, 3], [4]], "multiple of 2"),
        ("pad: {length: 1, value: 0}", [[1, 2]], "more than 1"),
        ("clean_text: {lower: true}", [b"\xff"], "UTF-8"),
        *(
            ("cast: {to: int64}", [value], "cannot hold|whole")
            for value in ["1.5", "", "x", str(-(2**63) - 1), str(2**63), "9" * 25, 0.5, NAN, 1e30]
        ),
        *(
            ("cast: {to: float32}", [value], "cannot hold")
            for value in [2**24 + 1, "16777217", "1e99", "1e999", "1e-99", "1,5"]
        ),
        *(
            ("parse_tensor: {dtype: int32}", [serialized([1]), value], "whole int32 tensor")
            for value in [
                b"",
                b"\x08\x03\x12",
                serialized([1.0]),
                serialized([1, 2])[:-4],
                serialized([1]) + b"more",
                HOLLOW,
            ]
        ),
        ("parse_tensor: {dtype: string}", [HOLLOW.replace(b"\x08\x03", b"\x08\x07")], "whole string tensor"),
        ("path_part: {index: -2}", ["a/b", "stray.jpg"], "stray.jpg"),
    ],
)
def test_bad_row(steps, rows, message):
    for run in (apply, apply_by_row):
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            run(steps, rows)


@pytest.mark.parametrize(
    ("steps", "rows", "message"),
    [
        ("relabel: {mapping: {cat: 1}}", [1], r"Feature 'x', step 1 \(relabel\): 'cat' is not an integer"),
        ("relabel: {mapping: {7: 1, 07: 2}}", [7], "mapped two ways"),
        ("relabel: {mapping: {1: a}, unknown: keep}", [1], "would mix"),
        ("relabel: {mapping: {1: a, 2: 3}}", [1], "mix text with numbers"),
        ("relabel: {mapping: {1: [1], 2: [1, 2]}}", [1], "one length"),
        ("vocabulary: {values: [1, 01]}", [1], "twice"),
        ("one_hot", [1], "depth"),
        ("one_hot: {depth: 2}", ["a"], "vocabulary"),
        ("pad: {length: 2}", [[1]], "needs a `value`"),
        ("one_hot: {depth: 2}, strip: {indices: [0]}", [1], "one vector"),
        ("replace: {pattern: '(?=a)'}", ["a"], "not an RE2 pattern"),
        (r"replace: {pattern: a, by: '\1'}", ["a"], "names a group"),
        (r"replace: {pattern: a, by: '\n'}", ["a"], "backslash"),
        ("split", [1], "takes string"),
        ("pad: {length: 2, value: x}", [[1]], "not an integer"),
        ("decode_raw: {dtype: float64}", [b""], "cast"),
        ("group: {size: 2}, strip: {values: [1]}", [[1, 2]], "single values"),
        ("decode_image", [b""], "Add a `resize`"),
        ("resize: {size: [2, 2]}", [b""], "decode_image"),
    ],
)
def test_step_that_does_not_fit_its_input(steps, rows, message):
    with pytest.raises(RemapError, match=message):
        apply(steps, rows)


@pytest.mark.parametrize(
    ("steps", "given", "shape"),
    [
        ("relabel: {mapping: {0: 1}}", [5, 2, 3], [5, 2, 3]),
        ("relabel: {mapping: {0: [1, 2]}}", [5, 1], [5, 2]),
        ("one_hot: {depth: 4}", [5], [5, 4]),
        ("one_hot: {depth: 4}", [5, 1], [5, 4]),
        ("one_hot: {depth: 4}", [5, 2], [5, 2, 4]),
        ("strip: {every: 3}", [5, 6], [5, 4]),
        ("strip: {indices: [0, -6, 9]}", [5, 6], [5, 5]),
    ],
)
def test_fixed_shapes_stay_fixed(steps, given, shape):
    result = spec_of(steps).as_function(batched=True)(tf.zeros(given, tf.int64))
    assert isinstance(result, tf.Tensor)
    assert result.shape == shape


ALIGNED = """
features:
  a: {steps: [strip: {values: [0]}]}
  b: {steps: [relabel: {mapping: {p: 1, q: 2}, unknown: drop}, pad: {length: 2, value: -1}]}
aligned: [[a, b, c]]
"""


def test_aligned_lists_lose_the_same_elements():
    rows = {"a": [[0, 5, 6, 7], [], [8]], "b": [["p", "x", "q", "p"], [], ["q"]], "c": [[1, 2, 3, 4], [], [9]]}
    result = Spec.from_text(ALIGNED).as_function(batched=True)({k: tf.ragged.constant(v) for k, v in rows.items()})
    assert {k: plain(v) for k, v in result.items()} == {
        "a": [[6, 7], [], [8]],
        "b": [[2, 1], [-1, -1], [2, -1]],
        "c": [[3, 4], [], [9]],
    }


def test_unequal_lengths_do_not_cancel():
    rows = {"a": [[1, 2], [3]], "b": [["p"], ["p", "q"]], "c": [[1, 2], [3]]}
    with pytest.raises(tf.errors.InvalidArgumentError, match="length differs"):
        Spec.from_text(ALIGNED).as_function(batched=True)({k: tf.ragged.constant(v) for k, v in rows.items()})
