"""Each step against plain Python or numpy, on dense, sparse and ragged batches of several sizes."""

import json

import numpy as np
import pytest
import tensorflow as tf
from helpers import plain, spec_of
from hypothesis import given
from hypothesis import strategies as st

small = st.integers(0, 5)
words = st.text("abÄß É|/\\.\t\n", max_size=8).map(str.encode)
tokens = st.sampled_from(
    [b"", b"a", b"a\nb", b"a\\nb", b"\r", b"\0", b"\xff\n", b"__remap__:", b"__remap__:YQpi", b"\t"]
)
KNOWN = ["", "a\nb", "a\\nb", "\r", "__remap__:", "\t", "\0"]
MAPPING = {0: 3, 1: 0, 3: 1}


def each(function):
    return lambda row: [function(value) for value in row]


def parts(path):
    return [part for part in path.replace(b"\\", b"/").split(b"/") if part not in (b"", b".")]


CASES = {
    "relabel: {mapping: {0: 3, 1: 0, 3: 1}, unknown: keep}": (small, each(lambda v: MAPPING.get(v, v))),
    "relabel: {mapping: {0: 3, 1: 0, 3: 1}, unknown: drop}": (
        small,
        lambda row: [MAPPING[v] for v in row if v in MAPPING],
    ),
    f"vocabulary: {{values: {json.dumps(KNOWN)}}}": (
        tokens,
        each(lambda v: {k.encode(): i for i, k in enumerate(KNOWN)}.get(v, 7)),
    ),
    "one_hot: {depth: 6}": (small, each(lambda v: np.eye(6)[v].tolist())),
    "multi_hot: {depth: 6}": (small, lambda row: [float(i in row) for i in range(6)]),
    "strip: {every: 3}": (small, lambda row: np.delete(row, np.s_[2::3]).tolist()),
    "strip: {every: 2, start: 3}": (small, lambda row: np.delete(row, np.s_[3::2]).tolist()),
    "strip: {indices: [1, -1, -4, 6]}": (
        small,
        lambda row: np.delete(row, [i for i in (1, -1, -4, 6) if -len(row) <= i < len(row)]).tolist(),
    ),
    "strip: {values: [0, 4]}": (small, lambda row: [v for v in row if v not in (0, 4)]),
    "pad: {length: 4, value: -1, truncate: true}": (small, lambda row: [*row, -1, -1, -1, -1][:4]),
    "pad: {length: 8, value: -1}, group: {size: 2}": (
        small,
        lambda row: np.reshape([*row, *[-1] * 8][:8], [4, 2]).tolist(),
    ),
    "fill_missing: {value: 9}": (small, lambda row: row or [9]),
    "decode_raw: {dtype: int16, big_endian: true}": (
        st.binary(max_size=4).map(lambda data: data * 2),
        lambda row: np.frombuffer(b"".join(row), ">i2").tolist(),
    ),
    "split: {separator: '|'}": (words, lambda row: [part for value in row for part in value.split(b"|")]),
    "split": (words, lambda row: [part for value in row for part in value.split()]),
    "clean_text: {lower: true, trim: true}": (words, each(lambda v: v.decode().lower().strip().encode())),
    "cast: {to: string}, cast: {to: int64}": (st.integers(-(2**63), 2**63 - 1), list),
    "cast: {to: string}": (st.integers(-(2**63), 2**63 - 1), each(lambda v: b"%d" % v)),
    "cast: {to: string}, cast: {to: float32}": (st.floats(width=32, allow_nan=False, allow_subnormal=False), list),
    "path_part: {index: -2}": (words.map(lambda tail: b"a/b/" + tail), each(lambda v: parts(v)[-2])),
}


@pytest.mark.parametrize("steps", CASES)
def test_step_equals_its_reference(steps):
    values, reference = CASES[steps]
    function = spec_of(steps).as_function(batched=True)
    traced = {}

    def run(tensor, spec):
        if spec not in traced:
            traced[spec] = tf.function(function).get_concrete_function(spec)
        return plain(traced[spec](tensor))

    @given(values, st.lists(st.lists(values, max_size=7), min_size=1, max_size=9))
    def check(sample, rows):
        dtype = {bytes: tf.string, int: tf.int64, float: tf.float32}[type(sample)]
        for size in (1, 2, 9):
            for start in range(0, len(rows), size):
                batch = rows[start : start + size]
                ragged, expected = tf.ragged.constant(batch, dtype, ragged_rank=1), [reference(row) for row in batch]
                assert run(ragged, tf.RaggedTensorSpec([None, None], dtype, 1)) == expected
                assert run(ragged.to_sparse(), tf.SparseTensorSpec([None, None], dtype)) == expected
        dense = [[*row, sample, sample, sample][:3] for row in rows]
        assert run(tf.constant(dense, dtype), tf.TensorSpec([None, 3], dtype)) == [reference(row) for row in dense]

    check()
