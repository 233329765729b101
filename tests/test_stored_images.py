import io

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from helpers import serialize, stored, write_examples
from pictures import CHINA, FLOWER, png, saved
from PIL import Image

from tfx_remap import RemapError, Spec, load, run, verify

SPEC = Spec.from_text("""
features:
  image: {steps: [decode_image, resize: {size: [64, 80]}], store: jpeg}
  depth: {steps: [decode_image: {channels: 1}, resize: {size: [3, 5]}], store: png}
  extras: {steps: [decode_image, resize: {size: [3, 5]}], store: png}
  mask: {steps: [mask: {image: image}], store: png}
labels: [mask]
augment: {image: [random_flip]}
""")
RNG = np.random.default_rng(0)
PHOTOS = [np.ascontiguousarray(photo[100:164, 200:280]) for photo in (CHINA, FLOWER, CHINA[::-1])]
DEPTHS = RNG.integers(2**16, size=[3, 3, 5])
EXTRA = RNG.integers(256, size=[3, 5, 3], dtype=np.uint8)
MASKS = [RNG.integers(2**bits, size=[64, 80]) for bits in (8, 16, 24)]
MASK_FILES = [png(MASKS[0], 8, 0), png(MASKS[1], 16, 0), png(MASKS[2][..., None] >> [16, 8, 0] & 255, 8, 2)]
ROWS = [
    {"image": saved(PHOTOS[i]), "depth": png(DEPTHS[i], 16, 0), "extras": [saved(EXTRA)] * i, "mask": MASK_FILES[i]}
    for i in range(3)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    run(SPEC, write_examples(folder / "in", train=ROWS), folder / "out")
    return folder


@pytest.fixture(scope="module")
def graph(folder):
    return load(folder / "out")


@pytest.fixture(scope="module")
def batch(graph, folder):
    return next(iter(graph.dataset(folder / "out/transformed_examples/Split-train")))


def test_the_stored_files_are_ordinary_ones_and_dataset_gives_their_pixels(folder, batch):
    rows = stored(folder / "out")
    for row, photo, pixels in zip(rows, PHOTOS, batch["image"].numpy(), strict=True):
        image = Image.open(io.BytesIO(row["image"][0]))
        assert image.format == "JPEG"
        assert np.abs(pixels * 255 - np.asarray(image)).mean() < 1.5
        assert np.abs(pixels * 255 - photo).mean() < 6
    assert [Image.open(io.BytesIO(row["mask"][0])).mode for row in rows] == ["L", "I;16", "RGB"]
    np.testing.assert_array_equal(batch["mask"], np.array(MASKS), strict=True)
    np.testing.assert_array_equal(np.round(batch["depth"][..., 0] * 65_535), DEPTHS)
    assert batch["extras"].row_lengths().numpy().tolist() == [0, 1, 2]
    np.testing.assert_array_equal(np.round(batch["extras"].values * 255), [EXTRA] * 3)


def test_every_interface_gives_the_pixels_of_dataset(graph, batch):
    raw = {name: tf.constant([row[name] for row in ROWS]) for name in ("image", "depth", "mask")}
    raw["extras"] = tf.ragged.constant([row["extras"] for row in ROWS])
    one = {name: tf.constant(value) for name, value in ROWS[0].items() if name != "extras"}
    for result in (graph.transform(raw, batched=True), SPEC.as_function(batched=True)(raw)):
        for name, expected in batch.items():
            np.testing.assert_array_equal(*(getattr(t, "values", t) for t in (result[name], expected)), strict=True)
    alone = SPEC.replace(features={name: SPEC.features[name] for name in one}).as_function()(one)
    np.testing.assert_array_equal(alone["image"], batch["image"][0])
    assert graph.output_specs["image"] == tf.TensorSpec([None, 64, 80, 3])


def test_an_export_is_fed_the_pixels_of_dataset(graph, batch, folder):
    image = keras.Input([64, 80, 3], name="image")
    graph.export(keras.Model({"image": image}, keras.layers.Flatten()(image)), folder / "model")
    request = tf.constant([serialize({"image": row["image"]}) for row in ROWS])
    (served,) = tf.saved_model.load(folder / "model").signatures["serving_default"](examples=request).values()
    np.testing.assert_array_equal(served, tf.reshape(batch["image"], [3, -1]))
    assert verify(folder / "model", folder / "in", folder / "out").differences == []
    assert verify(folder / "out", folder / "in").differences == []


def test_tft_alone_gives_the_files_without_the_label(folder):
    output = tft.TFTransformOutput(str(folder / "out/transform_graph"))
    features = {name: feature for name, feature in output.raw_feature_spec().items() if name != "mask"}
    served = output.transform_raw_features(tf.io.parse_example([serialize(ROWS[1])], features))
    assert served["image"].numpy().tolist() == stored(folder / "out")[1]["image"]


def test_a_stored_mask_is_flipped_with_its_image(graph, batch, folder):
    dataset = graph.dataset(folder / "out/transformed_examples/Split-train", training=True, seed=0)
    pairs = {
        (image[:, ::step].tobytes(), mask[:, ::step].tobytes()): step
        for image, mask in zip(batch["image"].numpy(), batch["mask"].numpy(), strict=True)
        for step in (1, -1)
    }
    drawn = [row for _ in range(4) for row in dataset.unbatch().map(lambda row: (row["image"], row["mask"]))]
    assert {pairs[image.numpy().tobytes(), mask.numpy().tobytes()] for image, mask in drawn} == {1, -1}


def test_a_run_says_which_images_far_outgrow_their_files(tmp_path):
    feature = {"from": "file", "steps": ["decode_image", {"resize": {"size": [160, 160]}}]}
    spec = {"features": {"floats": feature, "png": feature | {"store": "png"}, "jpeg": feature | {"store": "jpeg"}}}
    data = write_examples(tmp_path / "in", train=[{"file": saved(FLOWER[100:300, 200:400].copy(), "JPEG")}])
    floats, lossless = run(spec, data, tmp_path / "out")["warnings"]
    assert floats.startswith("The images of 'floats' are stored as numbers") and "`store: jpeg`" in floats
    assert lossless.startswith("The images of 'png' are stored as PNG") and "`store: jpeg`" in lossless


@pytest.mark.parametrize(
    ("feature", "error", "message"),
    [
        ("{steps: [mask: {image: image}], store: jpeg}", RemapError, "store: png"),
        ("{store: png}", RemapError, "an image or a mask"),
        ("{steps: [decode_image: {channels: 4}], store: jpeg}", RemapError, "alpha"),
        ("{steps: [decode_image, cast: {to: string}], store: png}", RemapError, "pixels of `decode_image`"),
        ("{steps: [mask: {image: image}, one_hot: {depth: 256}], store: png}", RemapError, "one integer"),
        (
            "{steps: [mask: {image: image}, relabel: {mapping: {0: 0}, default: -1}], store: png}",
            tf.errors.InvalidArgumentError,
            "classes from 0",
        ),
    ],
)
def test_what_a_file_cannot_hold_is_refused(feature, error, message):
    with pytest.raises(error, match=message):
        spec = Spec.from_text(f"features: {{image: {{steps: [decode_image]}}, x: {feature}}}")
        spec.as_function(batched=False)({"image": ROWS[0]["image"], "x": MASK_FILES[0]})
