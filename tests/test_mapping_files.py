import numpy as np
import pytest
import tensorflow as tf
from helpers import ONE_TEXT, column, plain, schema_of, snippets, stored, write_examples

from tfx_remap import RemapError, Spec, load, run
from tfx_remap.steps.relabel import Relabel
from tfx_remap.text import name_lists

CLEAN = {"007": "Zürich", "7": "NA", "NO": "no"}


def read(tmp_path, name, text, **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Relabel(file=tmp_path / name, **options).entries().as_dict()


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
        ("m.csv", ",from,,to\n,007,,Zürich\n,7,,NA\n,NO,,no"),
        ("m.csv", ",to\n007,Zürich\n7,NA\nNO,no"),
        ("m.csv", "from,to,Remarks\n007,Zürich,checked\n7,NA,\nNO,no"),
        ("m.csv", "from,notes,to\n007,,Zürich\n7,,NA\nNO,,no"),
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
        ("k,v\na,1\nb,0.5", {"a": 1.0, "b": 0.5}),
        ("k,v\na,0.50\nb,1E-05\nc,+2", {"a": 0.5, "b": 1e-5, "c": 2.0}),
        ("k,v\na,1\nb,007", {"a": "1", "b": "007"}),
        ("k,v,w\na,1,0.5\nb,0,1", {"a": [1.0, 0.5], "b": [0.0, 1.0]}),
        ("k,v\na ,x", {"a ": "x", "a": "x"}),
        ("k,v\na,1E+00\nb,1.200e+03\nc,7", {"a": 1, "b": 1200, "c": 7}),
        ("k,v\na,1E+00\nb,1.5E+00", {"a": 1.0, "b": 1.5}),
        ("k;v\na;1.200\nb;0.5", {"a": 1.2, "b": 0.5}),
        ("k,v\na,1.200", {"a": 1.2}),
        ("k,v,w,comment\na,1,2,old", {"a": [1, 2]}),
        ("k,v,note\na,1,2", {"a": [1, 2]}),
        ("k,note\na,good", {"a": "good"}),
        ("k,v,w\no\u0308,1,2\nb,3,4", {"o\u0308": [1, 2], "b": [3, 4], "ö": [1, 2]}),
        ("k,v\no\u0308,x\nö,y", {"o\u0308": "x", "ö": "y"}),
    ],
)
def test_values_are_numbers_only_if_all_are(tmp_path, rows, expected):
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
        ("m.csv", "k,v,group\na,1,old", "'group' does not hold numbers"),
        ("m.csv", "k,v,group\na,b,old", "does not hold numbers"),
        ("m.csv", "k;v\na;3\nb;1.200", "'1.200' may be a decimal"),
        ("m.csv", "kind,breed\ndog,pug\ndog,collie", "name it with `key`"),
        ("m.csv", "To,From\ncat,tabby", "Swap"),
        ("m.csv", "k\na\nb", "two columns"),
        ("m.csv", "k,v\n", "maps nothing"),
        ("m.csv", "", "empty"),
        ("m.csv", "k,v\nZürich,1".encode("cp1252"), "UTF-8"),
        ("m.json", "[1]", "expected keys"),
        ("m.csv", "/m/01,heron\n/m/02,stoat", "header: false"),
        ("m.csv", "k,v\na,1\nb,n/a\nc,3", "'n/a' is no plain number"),
        ("m.json", '{"a": 1, "b": "n/a"}', "'n/a' is no plain number"),
        ("m.json", '[{"label": "a", "id": 1}]', "entry 1 has no 'name'.*`key`"),
        ("m.pbtxt", "item { id: 1 name: 'a' ", "not a label map"),
        ("m.pbtxt", "item { id: 1 name: 'a' } item { id: 2 name: 'a' }", "mapped two ways"),
        ("m.pbtxt", "a {" * 5000, "not a label map"),
        ("m.csv", "k,v\na,1\nb,\u22124", "no plain number"),
        ("m.csv", "k,v\na,1\nb,(4)", "no plain number"),
        ("m.csv", "k,v\na,1\nb,\uff14", "no plain number"),
        ("m.xlsx", "", "Save it as"),
    ],
    ids=lambda value: str(value)[:30],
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


PBTXT = """# pets
item { id: 1, name: 'heron' display_name: "H\\303\\251ron" keypoints { id: 0 label: "beak" } }
item: {
  name: "stoat"  # a mustelid
  id: 3
  display_name: "Stoat"
}
"""
COCO = '{"images": [], "categories": [{"id": 1, "name": "heron", "supercategory": "bird"}]}'


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("m.pbtxt", PBTXT, {}, {"heron": 1, "stoat": 3}),
        ("m.pbtxt", PBTXT, {"key": "id", "value": "display_name"}, {"1": "Héron", "3": "Stoat"}),
        ("m.json", COCO, {}, {"heron": 1}),
        ("m.json", COCO, {"key": "id"}, {"1": "heron"}),
        ("m.json", COCO, {"key": "id", "value": "supercategory"}, {"1": "bird"}),
        ("m.json", '[{"k": "a", "rgb": [1, 2], "x": null}]', {"key": "k", "value": "rgb"}, {"a": [1, 2]}),
        ("m.yaml", "train: images\nnames: [cat, dog]", {"key": "id"}, {"0": "cat", "1": "dog"}),
        ("m.csv", "Id,note,name\n0,,road\n13,ok,car", {"key": "name", "value": "id"}, {"road": 0, "car": 13}),
        ("m.csv", "k,r,note,g\na,1,x,2", {"value": ["g", "r"]}, {"a": [2, 1]}),
        ("m.csv", "tabby,cat\npug,dog", {"header": False}, {"tabby": "cat", "pug": "dog"}),
        ("m.csv", '1,"x, y",cat\n2,z,dog', {"header": False, "key": 3, "value": 1}, {"cat": 1, "dog": 2}),
        ("m.csv", ",0\ncat,0\ndog,1", {"header": True}, {"cat": 0, "dog": 1}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_label_maps_as_people_have_them(tmp_path, name, text, options, expected):
    assert read(tmp_path, name, text, **options) == expected


def outcome(step, values):
    function = Spec(features={"x": {"steps": [step]}}).as_function(batched=True)
    try:
        return repr(plain(function({"x": tf.constant(values)})["x"]))
    except tf.errors.InvalidArgumentError as error:
        return "first line" if "first line" in error.message else "refused"


@pytest.mark.parametrize(
    ("name", "text", "options", "expected"),
    [
        ("m.json", '{"a": 1, "b": "x"}', {}, [b"1", b"x"]),
        ("m.yaml", "a: 1.10\nb: x", {}, [b"1.10", b"x"]),
        ("m.csv", "k,v\na,0.50", {"default": "none"}, [b"0.50", b"none"]),
        ("m.csv", "k,v\na,x", {"default": 0}, [b"x", b"0"]),
        ("m.csv", "k,v\na,0.50", {"default": 0}, [0.5, 0.0]),
        ("m.csv", "k,v\na,1\nc,0.5", {"unknown": "keep"}, [b"1", b"b"]),
        ("m.csv", "k,v\na,17031081403.0\nb,17031081404.0", {}, [17031081403, 17031081404]),
        ("m.csv", "k,v\na,1E+00\nb,1.2E+01", {}, [1, 12]),
        ("m.csv", "a,x\nb,y", {"header": False}, [b"x", b"y"]),
        ("m.csv", "a,x\nb,y", {"default": "z"}, "first line"),
        ("m.csv", "a,x\nb,y", {"default": "z", "header": True}, [b"z", b"y"]),
    ],
)
def test_a_file_gives_the_same_when_it_is_inlined(tmp_path, name, text, options, expected):
    (tmp_path / name).write_text(text)
    step = Relabel(file=tmp_path / name, **options)
    sent = Spec.from_text(Spec(features={"x": {"steps": [step.inlined()]}}).to_json()).steps[0]
    assert not sent.files
    expected = expected if isinstance(expected, str) else repr(expected)
    assert outcome(step, ["a", "b"]) == outcome(sent, ["a", "b"]) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("obj.names", "\ufefftraffic light\r\n007 \r\nno\r\n\r\n"),
        ("data.yaml", "path: x\nnc: 3\nnames: [traffic light, 007, no]"),
        ("data.yaml", "names:\n  2: no\n  0: traffic light\n  1: '007'"),
        ("names.json", '["traffic light", "007", "no"]'),
    ],
)
def test_files_of_names(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert name_lists.read(str(tmp_path / name)) == ["traffic light", "007", "no"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("n.txt", "a\n\nb", "line 2 is empty"),
        ("n.txt", "a\nb\na", "'a' is listed more than once"),
        ("n.txt", "\n", "no names"),
        ("n.yaml", "names: {1: a, 2: b}", "from 0"),
        ("n.yaml", "nc: 3\nnames: [a, b]", "`nc` is 3"),
        ("n.csv", "name\na", "header"),
    ],
)
def test_refused_file_of_names(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(RemapError, match=message):
        name_lists.read(str(tmp_path / name))


@pytest.mark.parametrize("kind", [np.int64, np.float32])
def test_every_number_of_a_large_mapping_comes_back_exactly(kind):
    rng = np.random.default_rng(0)
    values = rng.integers(-(2**63), 2**63 - 1, 10_007) >> rng.integers(64, size=10_007)
    values = (values if kind is np.int64 else values / 7).astype(kind)
    keys = rng.permutation(len(values)) - 50
    step = Relabel(mapping=dict(zip(keys.tolist(), values.tolist(), strict=True)), default=3)
    assert outcome(step, [[key] for key in [*keys.tolist(), -51]]) == repr(
        [[v] for v in np.append(values, kind(3)).tolist()]
    )


def test_the_manuals_spec(tmp_path):
    files = {
        "remap.yaml": snippets("docs/mappings.md", "yaml")[0],
        "kinds.csv": "from,to\ntabby,cat\n",
        "labels.csv": "train_id,remarks,name\n13,checked,stoat\n",
        "label_map.pbtxt": PBTXT,
        "instances.json": COCO,
        "data.yaml": "names: [heron, stoat]",
        "rows.csv": "kind,name,category\ntabby,stoat,1\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    run(tmp_path / "remap.yaml", tmp_path, tmp_path / "out")
    expected = {"kind": [b"cat"], "train_id": [13], "class_id": [3], "group": [b"bird"], "yolo_id": [1]}
    assert stored(tmp_path / "out") == [{**expected, "name": [b"stoat"], "category": [1]}]


def test_entries_in_use_are_shared_until_the_file_or_its_options_change(tmp_path):
    (path := tmp_path / "m.csv").write_text("from,to\na,x\n")
    held = Relabel(file=path).entries()
    assert Relabel(file=path).entries() is held
    assert Relabel(file=path, key="to").entries().as_dict() == {"x": "a"}
    assert read(tmp_path, "m.csv", "from,to\na,y\n") == {"a": "y"}
