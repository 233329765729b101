"""CSV, JSON Lines, Parquet and image folders, and the schemas inferred for them."""

import csv
import datetime
import decimal
import gzip
import io
import itertools
import json
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import (
    INTS,
    ONE_FLOAT,
    ONE_INT,
    ONE_TEXT,
    TEXTS,
    column,
    picture,
    rows_in,
    schema_of,
    stored,
)

from tfx_remap import RemapError, Spec, apply, limits, load, run
from tfx_remap.engine import surveying
from tfx_remap.engine.api import spec_and_sources
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.programs import Program
from tfx_remap.engine.screening import Screen
from tfx_remap.engine.surveying import survey_chunk
from tfx_remap.formats import discovery, inference, json_lines, sharing, survey
from tfx_remap.graph.raw_schema import RawSchema


def read(path, content=None, schema=None, **spec):
    """The rows as the graph would get them."""
    if isinstance(content, dict):
        pq.write_table(pa.table(content), path)
    elif content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    spec, sources = spec_and_sources(spec, path, schema and RawSchema(schema))
    chunks = [(source, chunk) for source in sources for chunk in sharing.Share(source).chunks()]
    schema = schema or inference.schema_of(survey.merge(survey_chunk(spec, *pair) for pair in chunks), spec)
    screen, found = Screen(spec, RawSchema(schema), ".", Program()), {}
    for pair in chunks:
        for batch, _ in screen.good_batches(Outcome(*pair)):
            for name, values in batch.columns.items():
                found.setdefault(name, []).extend(row or [] for row in values.to_pylist())
    return found


def same(found, expected):
    """1 and 1.0 differ."""
    assert repr(sorted(found.items())) == repr(sorted(expected.items()))


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def steps(*given):
    return {"features": {"x": {"steps": list(given)}}}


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
        ("a.csv", CSV.replace("\n10", "\n\ufeffzip,age,kg,name\n10")),
        ("a.csv", CSV.replace("1.50", "15E-01").replace(",3,", ",+3,")),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("a.jsonl", '{"zip":"007","age":3,"kg":1.5,"name":"NA"}\r\n\r\n{"name":"Zoë","zip":"10","age":null,"kg":2}'),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    same(read(tmp_path / name, content), EXPECTED)


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "1"],
        ["+4930123456", "1"],
        ["12E3", "5"],
        ["9" * 20, "1"],
        ["2020-01-02", "2020-01-03"],
        ["TRUE", "FALSE"],
        ["(1)", "(2)"],
        ["192.168.100.200", "10.0.0.1"],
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
        ("a.csv", "a;b\n1 234,5;x\n2;y\n", "decimals or thousands"),
        ("a.csv", "a\n1\n#DIV/0!\n", "spreadsheet errors"),
        ("a.csv", "a\n" + "1\n" * 9 + "kg\n", "numbers, but also 'kg'"),
        ("a.csv", "a,b\nname,kg\nx,1.5\ny,2\n", "looks like units"),
        ("a.csv", "a,b,c\n,-,-\nx,1,2\n", "only dashes"),
        ("a.csv", "a|b\n---|---\nx|y\n", "only dashes"),
        ("a.csv", "a;b\n3;x\n1.200;y\n", "'1.200', whose point may stand for"),
        *(
            ("a.csv", f"a\n1\n{cell}\n{cell}\n", "some of them written as")
            for cell in ("\u22124", "(4.5)", "4-", "\uff14", "1.234.567")
        ),
        ("a.csv", "Size,,Price\nw,h,usd\n1,2,3\n4,5,6\n", "second header"),
        ("a.csv", "tags\nred|big\nblue|small\n", "may be a title"),
        ("a.tsv", 'w\tt\n"\tOPEN\nhi\tWORD\n"\tCLOSE\n', "line 2.*quotes: false"),
        ("a.tsv", 'w\tt\n"hi" he said\tx\n', "line 2.*quotes: false"),
        ("a.jsonl", '{"a": 1, "a": 2}\n{"a": 1}', "each key once"),
        ("a.jsonl", '{"a": 1} {"a": 2}\n{"a": 1}', "line 1"),
        ("a.jsonl", '{"a": [1]}\n{"a": [null, 1]}', "line 2"),
        ("a.jsonl", '{"o": [{"a": 1}, {"b": 2}]}', "only some of its objects"),
        ("a.json", '{"images": [{"file_name": "a"}], "annotations": []}', "format: coco"),
        ("a.csv", "a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like a row of totals"),
        ("a.csv", "a,a\n1,2\n", "columns 1 and 2 .* same name"),
        ("a.csv", "a;b\n1,5;x\n2;y\n", "decimals or thousands"),
        ("a.csv", "a\nZoë\n".encode("cp1252"), "UTF-8"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "line 2"),
        ("a.jsonl", '{"a": [1]}\n{"a": [1, null]}\n', "line 2"),
        ("a.jsonl", '{"a": 1}\n' + '{"a":' * 5000 + "1" + "}" * 5000, "levels deep"),
        ("a.json", '[\n{"a": 1}\n]', "not JSON Lines"),
    ],
    ids=itertools.count(),
)
def test_what_is_ambiguous_or_broken_is_named(tmp_path, name, content, message):
    with pytest.raises(RemapError, match=message):
        read(tmp_path / name, content)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("x\n-\n1\n", {}, [[], [1]]),
        ("x,y\n1,2\n-,-\n", {}, [[1], []]),
        ("x\n5\n1e+05\n1.2E+01\n", {}, [[5], [100000], [12]]),
        ("x\n1e+05\n1.5E+00\n", {}, [[100000.0], [1.5]]),
        ("x\n1e+30\n1\n", {}, [[float(np.float32(1e30))], [1.0]]),
        ("x;y\n1.250;0.5\n", {}, [[1.25]]),
        ("x;y\n1.250;a\n", {"decimal": "."}, [[1.25]]),
        ("x;y\n1.250;a\n", {"decimal": ","}, [[1250]]),
        ("x;y\n1.250;a\n", {"types": {"x": "string"}}, [[b"1.250"]]),
    ],
)
def test_dashes_exponents_and_points(tmp_path, content, options, expected):
    assert repr(read(tmp_path / "a.csv", content, read=options)["x"]) == repr(expected)


def test_a_schema_does_not_settle_what_a_point_means(tmp_path):
    with pytest.raises(RemapError, match="decimals or thousands"):
        read(tmp_path / "a.csv", "a;b\n2.000;x\n", schema_of(a=ONE_INT, b=ONE_TEXT))


def test_neither_a_schema_of_floats_nor_a_graph_settles_what_a_point_means(tmp_path):
    (tmp_path / "doubtful.csv").write_text("kg;name\n950;a\n1.200;b\n")
    (tmp_path / "plain.csv").write_text("kg;name\n0.5;a\n1.250;b\n")
    spec, schema = {"features": {"name": {"steps": ["vocabulary"]}}}, schema_of(kg=ONE_FLOAT, name=ONE_TEXT)
    run(spec, tmp_path / "plain.csv", tmp_path / "plain", schema)
    assert column(tmp_path / "plain", "kg") == [[0.5], [1.25]]

    with pytest.raises(RemapError, match=r"'kg' holds numbers such as '1\.200'"):
        run(spec, tmp_path / "doubtful.csv", tmp_path / "refused", schema)
    with pytest.raises(RemapError, match=r"'kg' holds numbers such as '1\.200'"):
        apply(tmp_path / "plain/transform_graph", tmp_path / "doubtful.csv", tmp_path / "refused")
    assert not (tmp_path / "refused/transformed_examples").exists()

    run({**spec, "read": {"decimal": ","}}, tmp_path / "doubtful.csv", tmp_path / "named", schema)
    assert column(tmp_path / "named", "kg") == [[950.0], [1200.0]]


def test_numbers_in_quotes_are_named_until_they_have_a_type(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines({"kg": "1.5", "zip": "007", "x": "3"}, {"kg": "2", "zip": "1", "x": "4"}))
    (warning,) = run(steps("vocabulary"), tmp_path / "a.jsonl", tmp_path / "text")["warnings"]
    assert "of 'kg' are in quotes" in warning
    assert column(tmp_path / "text", "kg") == [[b"1.5"], [b"2"]]
    typed = {**steps("vocabulary"), "read": {"types": {"kg": "float32"}}}
    assert not run(typed, tmp_path / "a.jsonl", tmp_path / "numbers")["warnings"]
    assert column(tmp_path / "numbers", "kg") == [[1.5], [2.0]]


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


BIG = 2**53 + 1


@pytest.mark.parametrize(
    ("name", "content", "values"),
    [
        ("a.csv", "x,k\n17031081403.0,1\n,1\n17031081402.0,1\n", [[17031081403], [], [17031081402]]),
        ("a.csv", f"x\n{BIG}.0\n1e3\n-{2**63}\n{2**63 - 1}\n", [[BIG], [1000], [-(2**63)], [2**63 - 1]]),
        ("a.csv", "x\n1.0\n2.0\n", [[1.0], [2.0]]),
        ("a.csv", "x\n123456789\n0.5\n1E3\n-inf\n", [[123456792.0], [0.5], [1000.0], [-np.inf]]),
        ("a.csv", "x\n0x1F\n0x20\n", [[b"0x1F"], [b"0x20"]]),
        ("a.csv", 'x\n1\n""\n\n2\n', [[1], [], [2]]),
        ("a.csv", 'x,k\n5" pipe,1\n "a, ""b""\r\nc",2\n', [[b'5" pipe'], [b'a, "b"\r\nc']]),
        ("a.csv", "x\ncalm|old\nold|big\n", [[b"calm|old"], [b"old|big"]]),
        ("a.jsonl", f'{{"x": {BIG}}}\n{{"x": 2.0}}\n{{"x": NaN}}', [[BIG], [2], []]),
        ("a.jsonl", lines({"x": 2**64}, {"x": 1}), [[b"%d" % 2**64], [b"1"]]),
        ("a.jsonl", lines({"x": 1}, {"x": [2, 3]}, {}), [[1], [2, 3], []]),
        ("a.jsonl", lines({"x": 1}, {"x": "n/a"}), [[1], []]),
        ("a.jsonl", lines({"x": 1}, {"x": "2"}), [[b"1"], [b"2"]]),
        ("a.jsonl", lines({"x": "2020-01-02T03:04:05Z"}), [[b"2020-01-02T03:04:05Z"]]),
        ("a.parquet", {"x": [20000001.0, np.nan, None]}, [[20000001], [], []]),
        ("a.parquet", {"x": pa.array([2**64 - 1, 1], pa.uint64())}, [[b"%d" % (2**64 - 1)], [b"1"]]),
        ("a.parquet", {"x": [decimal.Decimal(f"{BIG}.00")]}, [[BIG]]),
        ("a.parquet", {"x": [decimal.Decimal("1.50")]}, [[1.5]]),
        ("a.parquet", {"x": [["a", "b"], None, ["a"]]}, [[b"a", b"b"], [], [b"a"]]),
        ("a.parquet", {"x": [None, None], "k": [1, 2]}, [[], []]),
    ],
    ids=itertools.count(),
)
def test_values_are_exact(tmp_path, name, content, values):
    same({"x": read(tmp_path / name, content)["x"]}, {"x": values})


def test_shards_of_differing_type_keep_whole_numbers(tmp_path):
    pq.write_table(pa.table({"N": [BIG], "code": ["a"]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"n": [2.0], "code": [17031081403.0]}), tmp_path / "b.parquet")
    same(read(tmp_path), {"n": [[BIG], [2]], "code": [[b"a"], [b"17031081403"]]})


@pytest.mark.parametrize(
    ("name", "content"), [("a.csv", "x\n3.10\n1e3\n"), ("a.jsonl", '{"x": 3.10}\n{"x": 1e3}')], ids=["csv", "jsonl"]
)
def test_a_cast_to_string_gets_the_text_as_typed(tmp_path, name, content):
    assert read(tmp_path / name, content, **steps({"cast": {"to": "string"}})) == {"x": [[b"3.10"], [b"1e3"]]}


def test_floats_that_would_become_one_id_are_bad(tmp_path):
    with pytest.raises(RemapError, match=r"(?s)line 3.*cannot tell.*1\.00000001"):
        read(tmp_path / "a.csv", "x\n0.1\n1.00000001\n", **steps({"relabel": {"mapping": {1: 0}, "default": 1}}))


@pytest.mark.parametrize(
    ("name", "content", "dropped", "left"),
    [
        ("a.csv", "x,k\n-0.0,1\n0.5,2\n1e-60,3\n", 0, [2, 3]),
        ("a.csv", "x,k\n0.1,1\n0.1000000001,2\n", 0.1, [2]),
        ("a.csv", "x,k\nTrue,1\nFalse,2\nTRUE,3\n", True, [2]),
        ("a.parquet", {"x": pa.array([0.1, 0.2], pa.float32()), "k": [1, 2]}, 0.1, [2]),
        ("a.parquet", {"x": [True, False], "k": [1, 2]}, "True", [2]),
    ],
    ids=itertools.count(),
)
def test_row_filters_match_what_the_file_says(tmp_path, name, content, dropped, left):
    assert read(tmp_path / name, content, drop_rows={"x": [dropped]})["k"] == [[k] for k in left]


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('1\t"a\t\n0\tb"\t7\n', {"columns": ["y", "c", "n"], "quotes": False}, [[1, 0], [b'"a', b'b"'], [7]]),
        ("39, State-gov\n?, Private\n\n", {"columns": ["age", "work"]}, [[39], [b"State-gov", b"Private"]]),
        ('a::b\n1::"é::x"\n'.encode("latin-1"), {"separator": "::", "encoding": "latin-1"}, [[1], ["é::x".encode()]]),
        ("a\tb\r\n1\té\r\n".encode("utf-16"), {"encoding": "utf-16"}, [[1], ["é".encode()]]),
        ("a;b\n1.234,5;1,5 l\n-2;x\n", {"decimal": ","}, [[1234.5, -2.0], [b"1,5 l", b"x"]]),
        ('a,b\n"1,234.5",1\n', {"decimal": "."}, [[1234.5], [1]]),
        ("a,b,c\n007,7,7\n", {"types": {"a": "int64", "b": "string", "c": "float32"}}, [[7], [b"7"], [7.0]]),
    ],
    ids=itertools.count(),
)
def test_read_options(tmp_path, content, options, expected):
    found = read(tmp_path / "a.data", content, read={"format": "csv", **options})
    names = options.get("columns") or sorted(found)
    assert repr([[value for row in found[name] for value in row] for name in names]) == repr(expected)


def test_random_csv_reads_as_python_s_csv_module_reads_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_remap.formats.text_lines.HEAD_BYTES", 200)
    monkeypatch.setattr("tfx_remap.formats.text_lines._READ_BYTES", 64)
    rng = random.Random(0)
    for _ in range(30):
        rows = [["k" + "".join(rng.choices('ab ,"\n\ré', k=rng.randrange(5))) for _ in "xyz"] for _ in range(40)]
        text = io.StringIO(newline="")
        csv.writer(text, quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])).writerows([list("xyz"), *rows])
        found = read(tmp_path / "a.csv", text.getvalue(), read={"separator": ","})
        assert [[found[name][i][0].decode() for name in "xyz"] for i in range(len(found["x"]))] == rows


def test_arrow_and_python_read_json_alike(tmp_path, monkeypatch):
    rng = random.Random(0)
    leaves = [lambda: rng.randrange(9), lambda: rng.randrange(9) / 4, lambda: rng.random() < 0.5, lambda: "2020-01-02"]

    def maker(depth):
        kind = rng.randrange(3) if depth else 0
        if kind == 1:
            inner = maker(depth - 1)
            return lambda: [inner() for _ in range(rng.randrange(3))]
        fields = {key: maker(depth - 1) for key in "ab"} if kind else None
        make = (lambda: {key: each() for key, each in fields.items()}) if kind else rng.choice(leaves)
        return lambda: None if rng.random() < 0.1 else make()

    for _ in range(40):
        make = maker(3)
        text = lines(*({"k": k, "x": make()} for k in range(12)))
        fast = read(tmp_path / "a.jsonl", text, max_bad_rows=1)
        with monkeypatch.context() as patch:
            patch.setattr(json_lines, "_by_arrow", lambda *_: None)
            same(read(tmp_path / "a.jsonl", text, max_bad_rows=1), fast)


def test_omit_takes_a_whole_object_even_one_whose_keys_are_data(tmp_path):
    text = lines(*({"k": k, "user": {f"key{k}": [None, 1]}} for k in range(12_000)))
    assert list(read(tmp_path / "a.jsonl", text, omit=["user"])) == ["k"]
    with pytest.raises(RemapError, match="more than 10,000 columns"):
        read(tmp_path / "a.jsonl")


def test_files_whose_columns_differ(tmp_path):
    (tmp_path / "a.csv").write_text("w,n\na,1\n")
    (tmp_path / "b.csv").write_text("w\nb\n")
    with pytest.raises(RemapError, match=r"b\.csv lacks the column 'n'"):
        read(tmp_path)
    assert read(tmp_path, read={"optional": ["n"]})["n"] == [[1], []]
    assert read(tmp_path, omit=["n"]) == {"w": [[b"a"], [b"b"]]}
    (tmp_path / "0.csv").write_text("c,222-22\nd,333-33\n")
    for schema in (None, schema_of(w=TEXTS, n=INTS)):
        with pytest.raises(RemapError, match=r"0\.csv") as refusal:
            read(tmp_path, schema=schema)
        assert "222-22" not in str(refusal.value)


def test_partition_folders_give_columns(tmp_path):
    for folder in ("year=2020/city=New%20York", "year=2021/city=__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / "run=1" / folder).mkdir(parents=True)
        pq.write_table(pa.table({"k": [1]}), tmp_path / "run=1" / folder / "part-0.parquet")
    assert read(tmp_path / "run=1") == {"city": [[b"New York"], []], "k": [[1], [1]], "year": [[2020], [2021]]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv.gz", gzip.compress(bytes(8 << 20), mtime=0), "a line of more than"),
        ("a.jsonl.gz", gzip.compress(bytes(8 << 20), mtime=0), "a line of more than"),
        ("a.csv", 'a,b\n1,"2\n' + "3,4\n" * (1 << 20), "line 2: a quote is still open"),
    ],
    ids=itertools.count(),
)
def test_endless_lines_are_refused(tmp_path, monkeypatch, name, content, message):
    monkeypatch.setattr(limits, "LINE_BYTES", 1 << 20)
    with pytest.raises(RemapError, match=message):
        read(tmp_path / name, content)


def test_a_small_parquet_file_that_stands_for_gigabytes_comes_in_small_chunks(tmp_path):
    values = pa.DictionaryArray.from_arrays(np.zeros(8192, np.int32), ["x" * 500_000])
    pq.write_table(pa.table({"x": values}), tmp_path / "a.parquet")
    (source,) = discovery.find(tmp_path)
    rows = [sum(len(block.numbers) for block in chunk) for chunk in sharing.Share(source).chunks()]
    assert sum(rows) == 8192 and max(rows) * 500_000 < 40 << 20


def test_a_wrong_guess_gives_the_schema_of_all_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(surveying, "_SAMPLE_ROWS", 4)
    # The first fails under the guess. The second only rounds, so that nothing but the survey can tell.
    for number, (last, expected) in enumerate(
        [("0.5,", {"x": [0.5], "n": []}), ("17031081403.0,1", {"x": [17031081403], "n": [1]})]
    ):
        (tmp_path / "a.csv").write_text("x,n,secret\n" + "1.0,1,a\n" * 9 + last + ",\n")
        run({"omit": ["secret"]}, tmp_path / "a.csv", tmp_path / f"out{number}")
        same(stored(tmp_path / f"out{number}")[-1], expected)


def test_types_hold_under_previous_graph_and_apply(tmp_path):
    def given(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    spec = {
        "features": {
            "w": {"steps": ["vocabulary"]},
            "n": {"steps": ["vocabulary"]},
            "zip": {"steps": [{"cast": {"to": "string"}}]},
        }
    }
    run(spec, given("a.csv", "w,n,zip,gap\n1.0,1,2134,\n1.0,1,2134,1\nx,2,2134,1\n"), first := tmp_path / "first")
    run(spec, given("b.csv", "w,n,zip,gap\n1.0,2.0,1,1\n"), tmp_path / "second", previous_graph=first)
    assert stored(tmp_path / "second") == [{"gap": [1], "n": [1], "w": [0], "zip": [b"1"]}]
    with pytest.raises(RemapError, match=r"'n' held numbers.*'other'"):
        run(spec, given("c.csv", "w,n,zip,gap\nx,other,1,1\n"), tmp_path / "third", previous_graph=first)
    apply(first, given("d.csv", "w,n,zip,gap\nx,1,02134,\n"), tmp_path / "applied")
    assert column(tmp_path / "applied", "zip") == [[b"02134"]]
    with pytest.raises(RemapError, match=r"e\.csv has no column 'gap'"):
        apply(first, given("e.csv", "w,n,zip\nx,1,1\n"), tmp_path / "lacking")


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_apply_rounds_measurements_but_not_a_column_that_held_whole_numbers(tmp_path, ending):
    def given(name, **table):
        frame, path = pa.table(table).to_pandas(), tmp_path / f"{name}.{ending}"
        if ending == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, f"to_{ending}")(path, index=False)
        return path

    spec = {"features": {"size": {"steps": [{"clip": {"min": 0}}]}}}
    run(spec, given("first", tract=[7.0, None], price=[0.5, 2.0], size=[1.0, 2.0]), graph := tmp_path / "graph")
    large = float(2**24 + 1)
    apply(graph, given("exact", tract=[2.0**30], price=[large], size=[large]), tmp_path / "applied")
    assert stored(tmp_path / "applied") == [{"tract": [2.0**30], "price": [2.0**24], "size": [2.0**24]}]
    with pytest.raises(RemapError, match=r"(?s)tract.*would round this whole number"):
        apply(graph, given("rounded", tract=[17031081403.0], price=[1.0], size=[1.0]), tmp_path / "refused")
