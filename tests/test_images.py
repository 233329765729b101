import struct
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import ONE_TEXT, picture, plain, rows_in, schema_of, spec_of, stored, write_examples
from sklearn.datasets import load_sample_images

from tfx_remap import RemapError, Spec, load, run

PHOTOS = [Path(path).read_bytes() for path in load_sample_images().filenames]
FLOWER = load_sample_images().images[1]
MIXED = [
    *PHOTOS,
    picture(FLOWER[:51, :77]),
    picture(FLOWER[:40, :9, 0], "JPEG"),
    picture(FLOWER[:30, :31], "GIF"),
    picture(FLOWER[:7, :20], "BMP"),
]


@pytest.mark.parametrize("fraction", [0.5, 0.33, 0.9, 1.0])
def test_pixels_equal_those_of_tf_image(fraction):
    spec = spec_of("decode_image", f"central_crop: {{fraction: {fraction}}}", "resize: {size: [224, 200]}")
    for encoded, pixels in zip(MIXED, spec.as_function()(tf.constant(MIXED)), strict=True):
        image = tf.image.convert_image_dtype(tf.io.decode_image(encoded, 3, expand_animations=False), tf.float32)
        np.testing.assert_array_equal(pixels, tf.image.resize(tf.image.central_crop(image, fraction), [224, 200]))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_every_format_gives_every_channel_count(channels):
    grey = np.full([4, 4, 3], 102)
    images = [picture(grey, kind) for kind in ("PNG", "JPEG", "GIF", "BMP")] + [
        picture(grey[..., 0], "BMP"),
        picture(np.dstack([grey, grey[..., 0] * 0 + 255])),
    ]
    pixels = spec_of(f"decode_image: {{channels: {channels}}}", "resize: {size: [1, 1]}").as_function()(
        tf.constant(images)
    )
    np.testing.assert_allclose(pixels[:, 0, 0], [[0.4, 0.4, 0.4, 1][:channels]] * 6, atol=0.01)


def bomb(kind):
    data = picture(np.zeros([2, 2, 3]), kind)
    at, size = {
        "PNG": (16, struct.pack(">II", 20_000, 20_000)),
        "GIF": (6, struct.pack("<HH", 20_000, 20_000)),
        "BMP": (18, struct.pack("<ii", 20_000, -20_000)),
        "JPEG": (data.find(b"\xff\xc0") + 5, struct.pack(">HH", 20_000, 20_000)),
    }[kind]
    return data[:at] + size + data[at + len(size) :]


@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP", "JPEG"])
def test_a_header_with_too_many_pixels_is_a_bad_row(kind):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"declares more than 100,000,000 pixels.*400000000"):
        spec_of("decode_image", "resize: {size: [1, 1]}").as_function()(tf.constant([bomb(kind)]))


def detection(
    format="xyxy", steps="decode_image, central_crop: {fraction: 0.8}, resize: {size: [60, 90]}", pad="", augment="[]"
):
    return Spec.from_text(f"""
    features:
      image: {{steps: [{steps}]}}
      boxes: {{steps: [boxes: {{image: image, format: {format}}}, {pad}]}}
      classes: {{steps: [{pad}]}}
    aligned: [[boxes, classes]]
    augment: {{image: {augment}}}
    """)


@pytest.mark.parametrize(
    ("format", "box", "expected"),
    [
        ("xyxy", [0, 20, 110, 50], [0, 7.5, 50.625, 30]),
        ("xywh", [0, 20, 110, 30], [0, 7.5, 50.625, 22.5]),
        ("yxyx_relative", [0.2, 0, 0.5, 0.55], [0.125, 0, 0.5, 0.5625]),
        ("xyxy_relative", [0, 0.2, 0.55, 0.5], [0, 0.125, 0.5625, 0.5]),
        ("cxcywh_relative", [0.275, 0.35, 0.55, 0.3], [0.28125, 0.3125, 0.5625, 0.375]),
    ],
)
def test_box_formats(format, box, expected):
    row = {"image": picture(np.zeros([100, 200, 3])), "boxes": tf.constant([box], tf.float32), "classes": [7]}
    np.testing.assert_allclose(detection(format).as_function(batched=False)(row)["boxes"], [expected], atol=1e-5)


@pytest.mark.parametrize(
    ("format", "box"), [("xyxy", [9, 9, 5, 20]), ("xywh", [1, 1, np.nan, 1]), ("yxyx_relative", [0, 0, 50, 50])]
)
def test_numbers_that_are_no_box_are_a_bad_row(format, box):
    row = {"image": MIXED[2], "boxes": tf.constant(box, tf.float32), "classes": [7]}
    with pytest.raises(tf.errors.InvalidArgumentError, match="not a box"):
        detection(format).as_function(batched=False)(row)


def painted(seed):
    """Three boxes, each filled in the colour channel that is its class."""
    rng = np.random.default_rng(seed)
    pixels, boxes = np.zeros([*rng.integers(150, 250, 2), 3]), []
    for channel in range(3):
        x, y = rng.integers(0, 120, 2)
        boxes.append([x, y, x + 28, y + 24])
        pixels[y : y + 24, x : x + 28, channel] = 255
    return {"image": picture(pixels), "boxes": np.ravel(boxes).astype(float).tolist(), "classes": [0, 1, 2]}


def assert_boxes_frame_their_paint(image, boxes, classes):
    found = {kind: box for kind, box in zip(classes, boxes, strict=True) if kind >= 0}
    assert all(box == [-1] * 4 for kind, box in zip(classes, boxes, strict=True) if kind < 0)
    for channel in range(3):
        ys, xs = np.nonzero(np.array(image)[..., channel] > 0.5)
        if len(ys) > 20:
            np.testing.assert_allclose(found[channel], [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=2)
        elif channel in found:
            assert min(np.subtract(found[channel][2:], found[channel][:2])) < 5


CHANGES = "[random_flip, random_central_crop: {min: 0.5, max: 0.9}, random_brightness: {max_delta: 0.1}]"


@pytest.mark.parametrize(
    "spec",
    [
        detection(),
        detection(
            steps="decode_image, resize: {size: [200, 100]}, central_crop: {fraction: 0.6}, resize: {size: [60, 90]}"
        ),
        detection(steps="decode_image, resize: {size: [99, 150], fit: pad}, central_crop: {fraction: 0.7}"),
        detection(augment=CHANGES),
        detection(augment=CHANGES, pad="pad: {length: 4, value: -1}"),
        detection(augment=CHANGES, pad="pad: {length: 4, value: -1, side: left}"),
    ],
)
def test_boxes_and_classes_follow_the_pixels(spec):
    rows = [painted(seed) for seed in range(16)]
    result = spec.as_function(batched=True, training=True, seed=1)(
        {name: [row[name] for row in rows] for name in rows[0]}
    )
    classes = plain(result["classes"])
    assert 10 < sum(kind >= 0 for row in classes for kind in row) <= 48
    for row in zip(result["image"], plain(result["boxes"]), classes, strict=True):
        assert_boxes_frame_their_paint(*row)


def test_classes_follow_boxes_that_are_padded_on_the_other_side():
    plain_spec = detection(augment=CHANGES)
    left_padded = detection(pad="pad: {length: 5, value: -1, side: left}").features["boxes"]
    rows = [painted(seed) for seed in range(16)]
    batch = {name: [row[name] for row in rows] for name in rows[0]}
    expected, result = (
        spec.as_function(batched=True, training=True, seed=1)(batch)
        for spec in (plain_spec, plain_spec.replace(features={**plain_spec.features, "boxes": left_padded}))
    )
    assert plain(result["classes"]) == plain(expected["classes"])
    assert plain(result["boxes"]) == [[[-1] * 4] * (5 - len(row)) + row for row in plain(expected["boxes"])]


def test_training_data_is_drawn_afresh_each_epoch_and_nothing_random_is_saved(tmp_path):
    run(detection(augment=CHANGES), write_examples(tmp_path / "in", train=map(painted, range(8))), tmp_path / "out")
    graph, files = load(tmp_path / "out"), tmp_path / "out/transformed_examples/Split-train"

    def two_epochs():
        dataset = graph.dataset(files, training=True, seed=5)
        return [next(iter(dataset)) for _ in range(2)]

    (first, second), (again, _) = two_epochs(), two_epochs()
    np.testing.assert_array_equal(first["image"], again["image"])
    assert sorted(first["image"].numpy().sum(axis=(1, 2, 3))) != sorted(second["image"].numpy().sum(axis=(1, 2, 3)))
    for row in zip(first["image"], plain(first["boxes"]), plain(first["classes"]), strict=True):
        assert_boxes_frame_their_paint(*row)
    assert plain(next(iter(graph.dataset(files)))["image"][0])[0][0] == stored(tmp_path / "out")[0]["image"][:3]
    saved = (tmp_path / "out/transform_graph/transform_fn/saved_model.pb").read_bytes()
    assert not [op for op in (b"Random", b"Rng", b"PyFunc", b"ReadFile") if op in saved]


def test_files_and_their_faults(tmp_path):
    contents = {
        "ants/1.jpg": PHOTOS[0],
        "moths/cut.jpg": PHOTOS[0][:5000],
        "bees/2.png": MIXED[2],
        "flies/3.png": bomb("PNG"),
        "gnats/4": b"text",
    }
    for name, content in contents.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(content)
    names = [name.replace("bees/", "bees\\") for name in [*contents, "wasps/none.jpg", "x/../ants"]]
    spec = Spec.from_text("""
    files: {image: path}
    features:
      image: {steps: [decode_image, resize: {size: [8, 8]}]}
      label: {from: path, steps: [path_part: {index: -2}, vocabulary]}
    labels: [label]
    max_bad_rows: 0.8
    """)
    data = write_examples(tmp_path / "in", train=[{"path": name} for name in names])
    report = run(spec, data, tmp_path / "out", schema_of(path=ONE_TEXT), files_root=tmp_path)
    graph = load(tmp_path / "out")
    assert graph.vocabulary("label") == ["ants", "bees"]
    assert [row["path"][0].decode() for row in rows_in(tmp_path / "out/rejected_examples")] == [names[1], *names[3:]]
    assert {entry["feature"] for entry in report["splits"]["train"]["rejected"]} == {"image"}
    assert len(report["images"]) == 2
    assert b"ReadFile" not in (tmp_path / "out/transform_graph/transform_fn/saved_model.pb").read_bytes()
    served = graph.transform(tf.constant(str(tmp_path / "ants/1.jpg")))
    assert served["image"].numpy().ravel().tolist() == stored(tmp_path / "out")[0]["image"]
    with pytest.raises(RemapError, match=r"record 2\.\nFeature 'image', step \d .*corrupt"):
        run(spec.replace(max_bad_rows=0), data, tmp_path / "strict", schema_of(path=ONE_TEXT), files_root=tmp_path)
