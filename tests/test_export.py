import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from helpers import INTS, ONE_TEXT, TEXTS, picture, plain, python, schema_of, serialize, write_examples

from tfx_remap import RemapError, Spec, load, run, verify

SPEC = Spec.from_text("""
features:
  kind: {from: name, steps: [relabel: {mapping: {tabby: cat, pug: dog}}, vocabulary]}
  size: {steps: [vocabulary, one_hot]}
  Tags: {from: Tag list, steps: [vocabulary: {unknown: error}, multi_hot]}
  image: {steps: [decode_image, resize: {size: [1, 1]}]}
  ids: {steps: [strip: {values: [0]}]}
  size_id: {from: size, steps: [vocabulary]}
  padded: {from: size, steps: [vocabulary, pad: {length: 2, value: -1}]}
  unused: {steps: [relabel: {mapping: {a: 1}}]}
labels: [kind]
""")
ROWS = [
    {"name": "tabby", "size": "s", "Tag list": ["a"], "image": picture([[0]]), "ids": [0, 1, 2], "unused": "a"},
    {"name": "pug", "size": "m", "Tag list": ["b"], "image": picture([[255]]), "unused": "a"},
]
SCHEMA = schema_of(name=ONE_TEXT, size=ONE_TEXT, image=ONE_TEXT, ids=INTS, unused=ONE_TEXT, **{"Tag list": TEXTS})
IN_A_SESSION = """
import json, sys
import tensorflow as tf
requests = [bytes.fromhex(text) for text in json.loads(sys.argv[1])]
for path in sys.argv[2:]:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
        fetches = {key: tensor.name for key, tensor in signature.outputs.items()}
        found = session.run(fetches, {signature.inputs["examples"].name: requests})
        print(json.dumps([found["scores"].tolist(), [name.decode() for (name,) in found["class_name"]]]))
assert not {"tfx_remap", "tensorflow_transform"} & set(sys.modules)
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    run(SPEC, write_examples(folder / "in", train=ROWS), folder / "out", SCHEMA)
    return folder


def model_of(package, units=2, activation=None, size=3):
    shapes = {"size": [size], "Tags": [2], "image": [1, 1, 3]}
    inputs = [package.Input(shape, name=name) for name, shape in shapes.items()]
    joined = package.layers.Concatenate()([package.layers.Flatten()(tensor) for tensor in inputs])
    model = package.Model(inputs, package.layers.Dense(units, activation)(package.layers.Dropout(0.5)(joined)))
    weights = np.zeros([size + 5, units])
    weights[:, -1] = np.arange(size + 5) / 10  # the bright image makes a dog
    model.layers[-1].set_weights([weights, np.array([0, -1.0][-units:])])
    return model


def requests(*names):
    return [serialize({name: row[name] for name in names}) for row in ROWS]


def test_moved_exports_answer_in_a_session_without_our_code(root, tmp_path):
    shutil.copytree(root / "out", tmp_path / "pipeline")
    graph = load(tmp_path / "pipeline")
    (batch,) = graph.dataset(root / "out/transformed_examples/Split-train")
    for package in (keras, tf_keras):
        model = model_of(package)
        graph.export(model, tmp_path / "pipeline" / package.__name__)
        shutil.move(tmp_path / "pipeline" / package.__name__, tmp_path)
    shutil.rmtree(tmp_path / "pipeline")
    sent = json.dumps([request.hex() for request in requests("size", "Tag list", "image")])
    answers = python("-c", IN_A_SESSION, sent, tmp_path / "keras", tmp_path / "tf_keras").stdout.splitlines()
    assert len(answers) == 2
    for scores, names in map(json.loads, answers):
        np.testing.assert_allclose(scores, model([batch["size"], batch["Tags"], batch["image"]]), atol=1e-6)
        assert names == ["cat", "dog"]


def test_signatures(root, tmp_path):
    graph = load(root / "out")
    graph.export(model_of(keras, 1, "sigmoid"), tmp_path / "model")
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    signatures = loaded.signatures
    tensors = {"size": ["s", "m"], "Tag_list": [["a"], ["b"]], "image": [row["image"] for row in ROWS]}
    assert plain(signatures["tensors"](**{k: tf.constant(v) for k, v in tensors.items()})["class_name"]) == [
        [b"cat"],
        [b"dog"],
    ]
    assert plain(signatures["transform_features"](examples=tf.constant(list(map(serialize, ROWS))))["kind"]) == [
        [0],
        [1],
    ]
    stored = tf.data.TFRecordDataset(list(map(str, root.glob("out/transformed_examples/*/*"))), "GZIP")
    assert plain(signatures["transformed_examples"](examples=next(iter(stored.batch(2))))["class_id"]) == [[0], [1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"size.*required"):
        signatures["serving_default"](examples=tf.constant(requests("Tag list", "image")))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Feature `Tags`.*wasp"):
        signatures["serving_default"](examples=tf.constant([serialize({**ROWS[0], "Tag list": "wasp"})]))
    assert verify(tmp_path / "model", root / "in", root / "out").rows == 2
    assert "'size' is served as" in str(
        verify(tmp_path / "model", write_examples(tmp_path / "other", train=[{**ROWS[0], "size": "xl"}]), root / "out")
    )
    with pytest.raises(RemapError, match="already exists"):
        graph.export(model_of(keras), tmp_path / "model")


def test_a_ragged_input(root, tmp_path):
    ids = tf_keras.Input([None], name="ids", dtype=tf.float32, ragged=True)
    load(root / "out").export(tf_keras.Model(ids, tf.reduce_sum(ids, axis=1)[:, None] * [1.0, 0.5]), tmp_path / "model")
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    assert plain(loaded.signatures["serving_default"](examples=tf.constant(list(map(serialize, ROWS))))["scores"]) == [
        [3, 1.5],
        [0, 0],
    ]


def test_a_list_feeds_a_dense_input_only_at_its_length(root, tmp_path):
    load(root / "out").export(single("ids", [2]), tmp_path / "model")
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    assert plain(loaded.signatures["serving_default"](examples=tf.constant([serialize(ROWS[0])]))["scores"]) == [[1, 2]]
    with pytest.raises(tf.errors.InvalidArgumentError, match="needs 2 value"):
        loaded.signatures["serving_default"](examples=tf.constant([serialize({"ids": [1, 2, 3, 4]}), b""]))


def embedding(rows, package=keras, name="size_id", width=1):
    given = package.Input([width], name=name, dtype="int64")
    inner = package.Sequential([package.layers.Embedding(rows, 2), package.layers.GlobalAveragePooling1D()])
    return package.Model(given, inner(given))


def single(name, shape):
    given = keras.Input(shape, name=name)
    return keras.Model(given, keras.layers.Identity()(given))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: single("szie", [3]), "Did you mean 'size'"),
        (lambda: single("kind", [1]), "takes the label"),
        (lambda: single("ids", [None]), "ragged=True"),
        (lambda: single("size", [3]), "3 score.*2 ids"),
        (lambda: model_of(keras, size=4), r"shape \(4,\)"),
        (lambda: model_of(keras, units=1), "threshold"),
        (lambda: embedding(2), "'size_id' has ids up to 2.*3 rows"),
        (lambda: embedding(2, tf_keras, "padded", 2), "'padded' has ids up to 2"),
        (object, "Keras model"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(root, tmp_path, make, message):
    with pytest.raises(RemapError, match=message):
        load(root / "out").export(make(), tmp_path / "model")
    assert not list(tmp_path.iterdir())
