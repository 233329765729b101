import copy
import json
import random

import jsonschema
import numpy as np
import pytest
import yaml
from helpers import ONE_INT, ONE_TEXT, REPO, schema_of

from tfx_remap import Feature, RemapError, Spec, steps
from tfx_remap.engine.checking import check
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.spec.json_schema import json_schema

WHOLE = (REPO / "tests/data/every_key.yaml").read_text()


def test_python_and_yaml_give_the_same_spec():
    written = Spec(
        features={"y": Feature(from_="x", steps=[steps.Relabel(mapping={np.int64(4): np.array([1.0, 0.5])})])}
    )
    assert written == Spec.from_text("features: {y: {from: x, steps: [relabel: {mapping: {4: [1.0, 0.5]}}]}}")


@pytest.mark.parametrize("name", ["spec.yaml", "spec.json"])
def test_a_spec_reads_back_as_it_was_written(tmp_path, name):
    spec = Spec.from_text(WHOLE)
    spec.to_file(tmp_path / name)
    assert Spec.from_file(tmp_path / name).to_dict() == spec.to_dict()
    assert spec.drop_rows == {"name": ["007", "1.10", "NO", "1e3", "", "null"]}


@pytest.mark.parametrize(
    "change", [lambda t: "\ufeff" + t, lambda t: t.replace("\n", "\r\n"), lambda t: f"---\n\n{t}\n\n...\n"]
)
def test_a_spec_as_editors_save_it(tmp_path, change):
    (tmp_path / "s.yaml").write_bytes(change(WHOLE).encode())
    assert Spec.from_file(tmp_path / "s.yaml").to_dict() == Spec.from_text(WHOLE).to_dict()


def x(steps_text, rest=""):
    return f"features: {{x: {{steps: [{steps_text}]}}}}\n{rest}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("featurs: {}", "Did you mean 'features'"),
        ("version: 2", "Upgrade"),
        (x("vocabluary"), "Feature 'x': step 1: .*Did you mean 'vocabulary'"),
        (x("split, vocabulary: {topk: 1}"), r"Feature 'x': step 2 \(vocabulary\): .*Did you mean 'top_k'"),
        (x("pad: {length: 99999999, value: 0}"), "1000000"),
        (x("one_hot: {depth: 99999999}"), "1000000"),
        (x("strip: {every: 2, values: [1]}"), "exactly one"),
        (x("relabel: {mapping: {a: 1}, unknown: keep, default: 2}"), "Keep one"),
        (x("relabel: {mapping: {a:1}}"), "space after the colon"),
        (x("vocabulary, vocabulary"), "two `vocabulary`"),
        (x("vocabulary: {values: [null]}"), "Quote it"),
        (x("", "omit: [x]"), "also an output"),
        (x("strip: {values: [1]}", "labels: [x]\naligned: [[x, y]]"), "label 'x' removes elements from 'y'"),
        (x("pad: {length: 2, value: 0}, strip: {every: 2}", "aligned: [[x, y]]"), "must come before"),
        (
            "features: {a: {steps: [vocabulary: {name: v}]}, b: {steps: [vocabulary: {name: v, top_k: 2}]}}",
            "differ in top_k",
        ),
        ("labels: [a]\nomit: []\nlabels: [b]", "lines 1 and 3"),
        ('{"labels": [],\n"labels": []}', "lines 1 and 2"),
        ("labels: !!python/object/apply:os.getcwd []", "tag"),
        ("features:\n\tx: {}", "line 2"),
        ("max_bad_rows: 1%", "max_bad_rows"),
    ],
)
def test_refused_spec(text, message):
    with pytest.raises(RemapError, match=message):
        Spec.from_text(text)


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]\n" for i in range(1, 15))


@pytest.mark.parametrize(
    "text", ["[" * 10**6, "[" * 500 + "]" * 500, LAUGHS, "#" * (17 << 20), x("split, " * 101)], ids=range(5)
)
def test_input_past_a_limit_is_refused(text):
    with pytest.raises(RemapError, match=r"nest|more than|longer than|limit"):
        Spec.from_text(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("features: {y: {from: lable}}", "Feature 'y': there is no input 'lable'. Did you mean 'label'"),
        ("features: {note: {steps: [pad: {length: 2}]}}", "`value`"),
        ("omit: [noet]", "Did you mean 'note'"),
        ("labels: [lable]", "`labels`: .*Did you mean 'label'"),
        ("drop_rows: {label: [junk]}", "'junk' is not an integer"),
        ("files: {image: label}", "not paths"),
        ("files: {label: note}", "overwrite"),
        ("augment: {note: [random_flip]}", "not an image"),
        (
            "features: {label: {steps: [vocabulary: {name: v}]}, note: {steps: [vocabulary: {name: v}]}}",
            "text and by integers",
        ),
    ],
)
def test_spec_that_does_not_fit_the_schema(text, message):
    with pytest.raises(RemapError, match=message):
        check(Spec.from_text(text), RawSchema(schema_of(label=ONE_INT, note=ONE_TEXT)))


JUNK = [
    None,
    True,
    -1,
    0,
    1.5,
    10**30,
    float("nan"),
    "",
    "x",
    "\ud800",
    [],
    [[]],
    [None],
    {},
    {"a": None},
    {1: {}},
    [{"a": 1, "b": 2}],
    "vocabulary",
]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []:
        yield node, key
        yield from places(node[key])


def test_malformed_specs_raise_only_remap_errors():
    rng, document, refused = random.Random(0), Spec.from_text(WHOLE).to_dict(), 0
    for _ in range(1500):
        spoilt = json.loads(json.dumps(document))
        node, key = rng.choice(list(places(spoilt)))
        node[key] = copy.deepcopy(rng.choice(JUNK))
        cut = rng.randrange(len(WHOLE))
        typo = (
            WHOLE[:cut]
            + rng.choice([*"{}[]:,&*!|>'\"%@`\t\0\n-?#", "", "<<: ", "\ud800"])
            + WHOLE[cut + rng.randrange(3) :]
        )
        for load, given in ((Spec.of, spoilt), (Spec.from_text, json.dumps(spoilt)), (Spec.from_text, typo)):
            try:
                load(given)
            except RemapError as error:
                assert len(str(error)) < 700
                refused += 1
    assert refused > 3000


def test_the_shipped_json_schema_is_current_and_accepts_real_specs():
    shipped = json.loads((REPO / "tfx_remap/spec.schema.json").read_text())
    assert shipped == json_schema(), "run `make json-schema`"
    jsonschema.validate(yaml.safe_load((REPO / "pipelines/taxi/remap.yaml").read_text()), shipped)
    jsonschema.validate(json.loads(Spec.from_text(WHOLE).to_json()), shipped)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(x("pad: {lenght: 1}")), shipped)
