"""The bytes of TFRecord files, against protobuf, TensorFlow and tfx_bsl."""

import itertools
import random

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from helpers import FLOATS, INTS, TEXTS, schema_of, serialize, stored, write_examples

from tfx_remap import RemapError, run, verify
from tfx_remap.compat import ExamplesToRecordBatchDecoder
from tfx_remap.formats import example_bytes, examples, tfrecord
from tfx_remap.formats.output import TfRecordOutput

EDGES = [sign * 2**bits + step for bits in range(63) for sign in (1, -1) for step in (-1, 0)] + [2**63 - 1, -(2**63)]
TYPES = {"int64_list": pa.int64(), "float_list": pa.float32(), "bytes_list": pa.large_binary()}
DTYPES = {"int64_list": tf.int64, "float_list": tf.float32, "bytes_list": tf.string}


def random_rows(rng, kind, rows):
    top, longest = rng.choice([1, 128, 129, 2**14 + 1, 2**40]), rng.choice([1, 5, 200, 17_000 if rows < 3 else 130])
    value = {
        "int64_list": rng.choice(
            [lambda: rng.randrange(top), lambda: rng.choice(EDGES), lambda: top + rng.randrange(9)]
        ),
        "float_list": lambda: float(np.float32(rng.choice([rng.gauss(0, 1e6), -0.0, 1e-42, np.inf]))),
        "bytes_list": lambda: rng.randbytes(rng.randrange(longest)),
    }[kind]
    least, most = rng.choice([(0, 0), (1, 1), (0, 1), (3, 3), (0, 40)])
    return [[value() for _ in range(rng.randint(least, most))] for _ in range(rows)]


def as_arrow(rng, kind, rows):
    """In one of the layouts that the engine hands on: sliced, with nulls, or with a dictionary."""
    with_nulls = [row or rng.choice([None, []]) for row in [rows[-1], *rows]]
    column = pa.array(with_nulls, rng.choice([pa.list_, pa.large_list])(TYPES[kind]))
    if kind == "bytes_list" and rng.random() < 0.3:
        column = type(column).from_arrays(column.offsets, column.values.dictionary_encode())
    return column[1:]


def write(path, columns, times=1):
    output = TfRecordOutput(None, columns, stores_lists=False)
    with output.shard(str(path)) as add:
        for _ in range(times):
            add(output.encode(columns))


def read(path):
    reader = tfrecord.TfRecord()
    return [record for block in reader.read(str(path)) for record in reader.originals(block, range(len(block.numbers)))]


def written_by_tensorflow(path, records):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)
    return path


@pytest.mark.parametrize("block_bytes", [1, 13, 100, 1 << 20])
def test_records_of_any_size_are_read_across_blocks(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(tfrecord, "BLOCK_BYTES", block_bytes)
    rng = random.Random(block_bytes)
    records = [rng.randbytes(rng.choice([0, 0, 1, 3, 50, 700])) for _ in range(200)]
    assert read(written_by_tensorflow(tmp_path / "a", records)) == records


@pytest.mark.parametrize("block_bytes", [40, 1 << 20])
def test_every_flipped_bit_is_found_in_its_own_record(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(tfrecord, "BLOCK_BYTES", block_bytes)
    records = [b"first", b"", b"\0" * 20, b"x", b"last"]
    whole = written_by_tensorflow(tmp_path / "a", records).read_bytes()
    owners = [number for number, record in enumerate(records, 1) for _ in range(len(record) + 16)]
    for (place, owner), bit in itertools.product(enumerate(owners), range(8)):
        (tmp_path / "a").write_bytes(whole[:place] + bytes([whole[place] ^ 1 << bit]) + whole[place + 1 :])
        with pytest.raises(RemapError, match=rf"record {owner}\b" + "|is not a TFRecord file" * (owner == 1)):
            read(tmp_path / "a")


@pytest.mark.parametrize("seed", range(60))
def test_three_parsers_read_what_is_written(tmp_path, seed):
    rng = random.Random(seed)
    count = rng.choice([1, 2, 30])
    kinds = {f"{i}{rng.choice(['', 'é/x', 'n' * 130])}": rng.choice(list(TYPES)) for i in range(rng.randint(1, 6))}
    rows = {name: random_rows(rng, kind, count) for name, kind in kinds.items()}
    write(tmp_path / "a.gz", {name: as_arrow(rng, kinds[name], rows[name]) for name in rows}, times=2)

    (records,) = tf.data.TFRecordDataset(str(tmp_path / "a.gz"), "GZIP").batch(2 * count)
    written = records.numpy().tolist()
    assert read(tmp_path / "a.gz") == written
    for position, record in enumerate(written):
        features = {n: tf.train.Feature(**{kind: {"value": rows[n][position % count]}}) for n, kind in kinds.items()}
        expected = tf.train.Example(features=tf.train.Features(feature=features))
        assert tf.train.Example.FromString(record) == expected
        assert len(record) == expected.ByteSize()
    by_tensorflow = tf.io.parse_example(records, {n: tf.io.RaggedFeature(DTYPES[kind]) for n, kind in kinds.items()})
    by_tfx_bsl = ExamplesToRecordBatchDecoder().DecodeBatch(written).to_pydict()
    for name in kinds:
        assert repr(by_tensorflow[name].to_list()) == repr(by_tfx_bsl[name]) == repr(2 * rows[name])


def test_no_rows_make_an_empty_file(tmp_path):
    nothing = {name: pa.array([], pa.large_list(kind)) for name, kind in TYPES.items()}
    assert len(example_bytes.encode(nothing)) == 0
    write(tmp_path / "a.gz", nothing)
    assert list(tf.data.TFRecordDataset(str(tmp_path / "a.gz"), "GZIP")) == []


def test_any_damage_to_a_record_spares_its_neighbours_and_the_log(capfdbinary):
    good = serialize({"a": "private", "b": 1, "c": [1.5, 2.5]})
    types = {feature.name: feature.type for feature in schema_of(a=TEXTS, b=INTS, c=FLOATS).feature}
    rng, refused = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(good)
        place = rng.randrange(len(good))
        damaged[place : place + 1] = rng.choice([b"", b"\x00", b"\x08", b"\x12", rng.randbytes(1)])
        found, faults = examples.decode(tf.constant([good, bytes(damaged), good]), types)
        assert found["a"].to_pylist()[::2] == [[b"private"]] * 2
        assert set(faults) <= {1}
        refused += len(faults)
    assert refused > 500
    assert b"private" not in b"".join(capfdbinary.readouterr())


@pytest.mark.parametrize(
    ("entry", "values"),
    [(b"\x12\x05\x1a\x03\x0a\x01\x07" + b"\x0a\x01x", [7]), (b"\x0a\x01x", [])],
    ids=["value before key", "empty value left out"],
)
def test_other_writers_encodings_of_an_example(entry, values):
    record = bytes([10, len(entry) + 2, 10, len(entry)]) + entry
    found, faults = examples.decode(tf.constant([record]), {"x": schema_of(x=INTS).feature[0].type})
    assert (found["x"].to_pylist(), faults) == ([values], {})


def test_a_representation_may_rename_its_column(tmp_path):
    schema = schema_of(a=INTS, b=TEXTS)
    tensors = schema.tensor_representation_group[""].tensor_representation
    tensors["age"].dense_tensor.column_name, tensors["age"].dense_tensor.default_value.int_value = "a", 5
    tensors["tags"].varlen_sparse_tensor.column_name = "b"
    data = write_examples(tmp_path / "in", train=[{"a": 1, "b": ["x", "y"]}, {"b": "y"}, {"a": 9, "b": "gone"}])
    spec = {"features": {"ids": {"from": "tags", "steps": ["vocabulary"]}}, "drop_rows": {"age": [9]}}
    run(spec, data, tmp_path / "out", schema)
    assert stored(tmp_path / "out") == [
        {"age": [1], "ids": [1, 0], "tags": [b"x", b"y"]},
        {"age": [5], "ids": [0], "tags": [b"y"]},
    ]
    assert verify(tmp_path / "out", data)
