import pytest
from helpers import ONE_TEXT, column, plain, schema_of, write_examples

from tfx_remap import RemapError, Spec, load, run
from tfx_remap.text import mapping_files

CLEAN = {"007": "Zürich", "7": "NA", "NO": "no"}


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return dict(zip(*mapping_files.read(str(tmp_path / name)), strict=True))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "from,to\n007,Zürich\n7,NA\nNO,no"),
        ("m.CSV", "\ufeffFrom;To\r\n007;Zürich\r\n\r\n7;NA\r\n;\r\nNO;no\r\n"),
        ("m.csv", "from,to\r007,Zürich\r7,NA\rNO,no\r"),
        ("m.tsv", "from\tto\t\n007\tZürich\t\n7\tNA\t\nNO\tno\t\n"),
        ("m.csv", "sep=|\nfrom|to\n007|Zürich\n7|NA\nNO|no\n"),
        ("m.csv", 'Postal codes\n\nfrom, to\n"007", "Zürich"\n7, NA \nNO, no\n7, NA\n'),
        ("m.csv", "Codes, as of May;\n;\nfrom;to\n007;Zürich\n7;NA\nfrom;to\nNO;no\n"),
        ("m.csv", ",to\n007,Zürich\n7,NA\nNO,no"),
        ("m.yaml", "007: Zürich\n7: NA\nNO: no\n7: NA\n"),
        ("m.json", '{\n\t"007": "Z\\u00fcrich", "7": "NA", "NO": "no"}'),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    assert read(tmp_path, name, text) == CLEAN


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("k,v\na,1\nb,-2", {"a": 1, "b": -2}),
        ("k,v\na,1\nb,0.5", {"a": 1, "b": 0.5}),
        ("k,v\na,1\nb,007", {"a": "1", "b": "007"}),
        ("k,v,w\na,1,0.5\nb,0,1", {"a": [1, 0.5], "b": [0, 1]}),
        ("k,v\na ,x", {"a ": "x", "a": "x"}),
    ],
)
def test_values_are_numbers_only_if_all_read_back(tmp_path, rows, expected):
    assert repr(read(tmp_path, "m.csv", rows)) == repr(expected)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.csv", "k,v\ntabby,1\npug,2\ntabby,3", "'tabby' is mapped two ways, on lines 2 and 4"),
        ("m.yaml", "tabby: 1\npug: 2\ntabby: 3", "'tabby'.*lines 1 and 3"),
        ("m.json", '{"tabby": 1,\n"tabby": 3}', "'tabby'.*lines 1 and 2"),
        ("m.csv", "tabby,1\npug,2", "header"),
        ("m.csv", "tabby,cat\npug,dog\nmanx,cat", "header"),
        ("m.csv", "Pets, May\nbreed,number\na,1\nb,2\nc,3", "title"),
        ("m.csv", "k,v\na,1\nb,\nc,3", "line 3"),
        ("m.csv", "k,v\na,1\nb,2,3\nc,3", "line 3"),
        ("m.csv", 'k,v\na,"1\nb,2\n', "quotes"),
        ("m.csv", "k;v\na;0,5\nb;1", "decimal"),
        ("m.csv", 'k,v\na,0.5\nb,"1,200.5"', "thousands"),
        ("m.csv", "k,v\na,1\nb,#N/A", "spreadsheet's error"),
        ("m.csv", "k,v,note\na,1,old", "'note' does not hold numbers"),
        ("m.csv", "k,v,note\na,b,old", "does not hold numbers"),
        ("m.csv", "To,From\ncat,tabby", "Swap"),
        ("m.csv", "k\na\nb", "two columns"),
        ("m.csv", "k,v\n", "maps nothing"),
        ("m.csv", "", "empty"),
        ("m.csv", "k,v\nZürich,1".encode("cp1252"), "UTF-8"),
        ("m.json", "[1]", "expected keys"),
        ("m.xlsx", "", "Save it as"),
    ],
)
def test_refused_file(tmp_path, name, text, message):
    with pytest.raises(RemapError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)


def test_large_mappings_are_assets_and_outlive_their_files(tmp_path):
    size = 30_000
    (tmp_path / "text.csv").write_text('k,v\n"two\nlines","a\nb"\n' + "".join(f"k{i},v{i}\n" for i in range(size)))
    (tmp_path / "vectors.csv").write_text("k,a,b\n" + "".join(f"{i / 4},{i},{i + 0.1}\n" for i in range(size)))
    (tmp_path / "remap.yaml").write_text("""
    features:
      x: {steps: [relabel: {file: text.csv}]}
      y: {steps: [cast: {to: float32}, relabel: {file: vectors.csv}]}
    """)
    data = write_examples(tmp_path / "in", train=[{"x": "k29999", "y": "0.25"}, {"x": "two\nlines", "y": "0"}])
    report = run(Spec.from_file(tmp_path / "remap.yaml"), data, tmp_path / "out", schema_of(x=ONE_TEXT, y=ONE_TEXT))
    for name in ("text.csv", "vectors.csv"):
        (tmp_path / name).unlink()
    assert column(tmp_path / "out", "x") == [[b"v29999"], [b"a\nb"]]
    assert column(tmp_path / "out", "y") == [pytest.approx([1, 1.1]), pytest.approx([0, 0.1])]
    assert plain(load(tmp_path / "out").transform({"x": ["k5"], "y": ["1"]})["x"]) == [b"v5"]
    assert (tmp_path / "out/transform_graph/transform_fn/saved_model.pb").stat().st_size < 100_000
    assert [(m["never_hit"], m["first_never_hit"][0]) for m in report["mappings"]] == [
        (size - 1, "k0"),
        (size - 2, "0.5"),
    ]
