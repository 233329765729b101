"""CSV, JSON Lines, Parquet and image folders, and the schemas inferred for them."""

import datetime
import gzip
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from helpers import (
    FLOATS,
    INTS,
    ONE_INT,
    ONE_TEXT,
    TEXTS,
    column,
    picture,
    rows_in,
    schema_of,
    serialize,
    spec_of,
    stored,
    write_examples,
)

from tfx_remap import RemapError, Spec, load, run
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.programs import Program
from tfx_remap.engine.screening import Screen
from tfx_remap.formats import discovery, examples, inference, sharing
from tfx_remap.graph.raw_schema import RawSchema


def read(path, content=None, schema=None):
    """The rows as the graph would get them."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    (source,) = discovery.find(path)
    (chunk,) = sharing.Share(source).chunks()
    schema = schema or inference.schema_of(inference.survey_chunk(source.format, chunk), Spec(), False)
    ((batch, _),) = Screen(Spec(), RawSchema(schema), ".", Program()).good_batches(Outcome(source, chunk))
    return {name: [row or [] for row in values.to_pylist()] for name, values in batch.columns.items()}


CSV = "zip,age,kg,name\n007,3,1.50,NA\n10,,2,Zoë\n"
EXPECTED = {"zip": [[b"007"], [b"10"]], "age": [[3], []], "kg": [[1.5], [2.0]], "name": [[b"NA"], ["Zoë".encode()]]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("a.CSV", "\ufeff" + CSV.replace(",", ";").replace("\n", "\r\n")),
        ("a.tsv", CSV.replace(",", "\t").replace("\n", "\r")),
        ("a.csv", "Pets, May 2020\n\n" + CSV.replace("\n", "\n,,,\n \n")),
        ("a.csv", "Pets,,,\n" + CSV.replace("\n", ",\n")),
        ("a.csv", CSV.replace(",", ", ").replace("NA", '"NA"')),
        ("a.csv", CSV.replace(",,", ",N/A,").replace(",3,", ",3 ,")),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("a.jsonl", '{"zip":"007","age":3,"kg":1.5,"name":"NA"}\r\n\r\n{"name":"Zoë","zip":"10","age":null,"kg":2}'),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    assert repr(sorted(read(tmp_path / name, content).items())) == repr(sorted(EXPECTED.items()))


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "1"],
        ["+4912", "1"],
        ["12E3", "5"],
        ["9" * 20, "1"],
        ["2020-01-02", "2020-01-03"],
        ["TRUE", "FALSE"],
        ["NA", "NA"],
    ],
)
def test_codes_stay_as_typed(tmp_path, cells):
    assert read(tmp_path / "a.csv", "\n".join(["x", *cells])) == {"x": [[cell.encode()] for cell in cells]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2\n3\n4,5\n6,7\n", r"line 3\.\nReading: the header has 2"),
        ("a.csv", "a,b\n1,2\n3,4,5\n6,7\n", "line 3"),
        ("a.csv", 'a,b\n1,"2\n3,4\n', "line 2.*quote"),
        ("a.csv", "a;b\n1 234,5;x\n2;y\n", "numbers with commas"),
        ("a.csv", "a\n1\n#DIV/0!\n", "spreadsheet errors"),
        ("a.csv", "a\nkg\n" + "1.5\n" * 9, "numbers, but also 'kg'"),
        ("a.csv", "a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ("a.csv", "a,a\n1,2\n", "'a' twice"),
        ("a.csv", "a;b\n1,5;x\n2;y\n", "numbers with commas"),
        ("a.csv", "a\nZoë\n".encode("cp1252"), "UTF-8"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2"),
        ("a.jsonl", '{"a": [1]}\n{"a": [1, null]}\n', "line 2"),
        ("a.jsonl", '{"a": 1}\n' + '{"a":' * 5000 + "1" + "}" * 5000, "levels deep"),
        ("a.json", '[\n{"a": 1}\n]', "not JSON Lines"),
    ],
    ids=range(14),
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, name, content, message):
    with pytest.raises(RemapError, match=message):
        read(tmp_path / name, content)


def test_a_given_schema_decides_the_types(tmp_path):
    assert read(tmp_path / "a.csv", "A,b,c\n007,7,x\n", schema_of(a=ONE_INT, b=ONE_TEXT)) == {"a": [[7]], "b": [[b"7"]]}
    for name, content in (("a.csv", "a\n1\n1.5\n"), ("a.jsonl", '{"a": 1}\n{"a": 1.5}')):
        with pytest.raises(RemapError, match=r"(?s)says an integer.*1\.5"):
            read(tmp_path / name, content, schema_of(a=ONE_INT))


def test_nested_values_are_laid_flat(tmp_path):
    row = {"box": [[1, 2], [3, 4]], "pet": {"tame": True}, "parts": [{"id": "a"}, {"id": "b"}], "day": "2020-01-02"}
    expected = {"box": [[1, 2, 3, 4]], "pet.tame": [[1]], "parts.id": [[b"a", b"b"]], "day": [[b"2020-01-02"]]}
    assert read(tmp_path / "a.jsonl", str(row).replace("'", '"').replace("True", "true")) == expected
    table = pa.Table.from_pylist([{**row, "day": datetime.date(2020, 1, 2)}])
    pq.write_table(table.append_column("kind", pa.array(["x"]).dictionary_encode()), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == {**expected, "kind": [[b"x"]]}


def test_inference_sees_every_row_and_files_name_their_splits(tmp_path):
    (tmp_path / "train.csv").write_text("code,n\n" + "7,1\n" * 9000 + "007,\nbroken\n")
    (tmp_path / "test.jsonl").write_text('{"code": "new", "n": 0.5}')
    run({"features": {"code": {"steps": ["vocabulary"]}}, "max_bad_rows": 0.01}, tmp_path, tmp_path / "out")
    assert load(tmp_path / "out").vocabulary("code") == ["7", "007", None]
    assert stored(tmp_path / "out", "test") == [{"code": [2], "n": [0.5]}]
    assert rows_in(tmp_path / "out/rejected_examples") == [{"code": [b"broken"]}]


def test_a_folder_of_images(tmp_path):
    for name in (
        "train/ants/1.png",
        "train/bees/2.PNG",
        "val/bees/3.png",
        "train/ants/._1.png",
        "train/ants/Thumbs.db",
    ):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(picture(np.zeros([2, 2])))
    spec = Spec.from_text("""
    features:
      image: {steps: [decode_image, resize: {size: [1, 1]}]}
      y: {from: path, steps: [path_part: {index: -2}, vocabulary]}
    labels: [y]
    """)
    run(spec, tmp_path / "in", tmp_path / "out")
    assert column(tmp_path / "out", "y") == [[0], [1]]
    assert stored(tmp_path / "out", "val") == [{"image": [0, 0, 0], "y": [1]}]


def test_any_damage_to_a_record_spares_its_neighbours_and_the_log(capfdbinary):
    good = serialize({"a": "private", "b": 1, "c": [1.5, 2.5]})
    types = {feature.name: feature.type for feature in schema_of(a=TEXTS, b=INTS, c=FLOATS).feature}
    rng, refused = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(good)
        place = rng.randrange(len(good))
        damaged[place : place + 1] = rng.choice([b"", b"\x00", b"\x08", b"\x12", rng.randbytes(1)])
        found, faults = examples.decode([good, bytes(damaged), good], types)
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
    found, faults = examples.decode([record], {"x": schema_of(x=INTS).feature[0].type})
    assert (found["x"].to_pylist(), faults) == ([values], {})


@pytest.mark.parametrize("schema", [None, schema_of(x=INTS)], ids=["inferred", "given"])
def test_sequence_examples_are_refused(tmp_path, schema):
    sequence = tf.train.SequenceExample.FromString(serialize({"x": 1}))
    sequence.feature_lists.feature_list["frames"].feature.add().int64_list.value.append(2)
    data = write_examples(tmp_path / "in", train=[sequence.SerializeToString()])
    with pytest.raises(RemapError, match=r"data\.gz holds tf\.SequenceExample"):
        run(spec_of("vocabulary"), data, tmp_path / "out", schema)
