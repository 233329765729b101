import numpy as np
import pytest
import tensorflow as tf
from helpers import stored, write_examples
from pictures import exif, png, saved
from PIL import Image

from tfx_remap import RemapError, Spec, load, run

RNG = np.random.default_rng(0)
CHANGES = "[random_flip, random_central_crop: {min: 0.4, max: 0.9}]"


def segmentation(image="resize: {size: [6, 11]}", mask="", after="", decode="", more=""):
    return Spec.from_text(f"""
    features:
      image: {{steps: [decode_image: {{{decode}}}, {image}]}}
      mask: {{steps: [mask: {{image: image, {mask}}}, {after}]}}
    {more}
    """)


PLAIN = segmentation().as_function()


def black(height, width, **options):
    return saved(np.zeros([height, width, 3], np.uint8), **options)


def masks_of(spec, files, size=(6, 11)):
    return spec.as_function()({"image": [black(*size)] * len(files), "mask": files})["mask"].numpy()


def test_every_kind_of_png_gives_its_classes():
    files = {}
    gamma = {"gAMA": (45_455).to_bytes(4, "big")}
    for depth in (1, 2, 4, 8, 16):
        classes = RNG.integers(2**depth, size=[6, 11])
        files[png(classes, depth, 0, **gamma, tRNS=bytes(2))] = classes
        if depth <= 8:
            files[png(classes, depth, 3, **gamma, PLTE=RNG.bytes(3 * 2**depth), tRNS=b"\0")] = classes
        if depth >= 8:
            files[png(np.dstack([classes, classes[::-1]]), depth, 4)] = classes
    colours = RNG.integers(256, size=[6, 11, 4])
    files[png(colours[..., :3], 8, 2)] = files[png(colours, 8, 6)] = colours[..., :3] @ [0x10000, 0x100, 1]
    few = Image.fromarray(RNG.integers(3, size=[6, 11], dtype=np.uint8))
    few.putpalette([9, 9, 9] * 3)
    files[saved(few)] = np.asarray(few)
    np.testing.assert_array_equal(masks_of(segmentation(), list(files)), list(files.values()))


@pytest.mark.parametrize(
    ("file", "problem"),
    [
        (black(6, 11, format="JPEG"), "not a PNG"),
        (png(np.zeros([6, 11, 3], int), 16, 2), "8-bit colours"),
        (b"", "not a PNG"),
        (black(11, 6), r"height and width are not those of .*image.*\[11 6\]"),
        (black(6, 11).replace(bytes([0, 0, 0, 11, 0, 0, 0, 6]), bytes([0, 1, 0, 0] * 2)), "declares more than"),
        (black(6, 11, exif=exif(3)), "orientation: upright"),
    ],
    ids=["jpeg", "48 bits", "empty", "another size", "too large", "turned"],
)
def test_a_file_that_is_not_the_image_s_mask_is_a_bad_row(file, problem):
    with pytest.raises(tf.errors.InvalidArgumentError, match=problem):
        PLAIN({"image": tf.constant([black(6, 11)] * 2), "mask": tf.constant([black(6, 11), file])})


def test_colours_are_not_looked_up_among_grey_levels():
    file = saved(np.full([6, 11, 3], 7, np.uint8))
    assert (masks_of(segmentation(after="relabel: {mapping: {0x070707: 1}, default: 255}"), [file]) == 1).all()
    with pytest.raises(tf.errors.InvalidArgumentError, match="holds colours"):
        masks_of(segmentation(after="relabel: {mapping: {7: 1}, default: 255}"), [file])


def test_masks_equal_tf_image_s_nearest_neighbour():
    spec = segmentation("central_crop: {fraction: 0.8}, resize: {size: [28, 42]}")
    masks = [RNG.integers(256, size=[*RNG.integers(1, 100, 2), 1], dtype=np.uint8) for _ in range(60)]
    files = [saved(mask[..., 0]) for mask in masks]
    for mask, result in zip(masks, spec.as_function()({"image": files, "mask": files})["mask"], strict=True):
        expected = tf.image.resize(tf.image.central_crop(mask, 0.8), [28, 42], "nearest")
        np.testing.assert_array_equal(result, expected[..., 0])


def test_a_mask_is_turned_upright_like_its_image():
    classes = RNG.integers(256, size=[6, 11], dtype=np.uint8)
    files = [saved(classes), saved(np.rot90(classes).copy(), exif=exif(6))]
    batch = {"image": [black(11, 6, exif=exif(6))] * 2, "mask": files}
    np.testing.assert_array_equal(
        segmentation(decode="orientation: upright").as_function()(batch)["mask"], [classes] * 2
    )


def test_a_mask_of_pixels_follows_an_image_of_pixels():
    spec = Spec.from_text("""
    features:
      image: {steps: [resize: {size: [2, 4]}]}
      mask: {steps: [mask: {image: image}, relabel: {mapping: {1: 0, 3: 1}}]}
    """)
    row = {"image": np.zeros([1, 2, 3], np.uint8), "mask": np.array([[[1], [3]]], np.uint8)}
    result = next(iter(tf.data.Dataset.from_tensors(row).map(spec.as_function())))
    assert result["mask"].numpy().tolist() == [[0, 0, 1, 1]] * 2


def painted(seed):
    """Patches whose red is 25 times their class."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(1, 10, rng.integers(3, 7, 2), dtype=np.uint8).repeat(24, 0).repeat(24, 1)
    image = saved(np.dstack([classes * 25, classes, classes]))
    return {"image": image, "twin": image, "mask": saved(classes)}


def assert_mask_lies_on_its_paint(image, mask):
    paint = np.asarray(image)[..., 0] * 255 / 25
    around = np.lib.stride_tricks.sliding_window_view(np.pad(paint, 1, "edge"), (3, 3))
    is_pure = np.ptp(around, axis=(2, 3)) < 1e-3
    assert is_pure.mean() > 0.3
    np.testing.assert_array_equal(np.asarray(mask)[is_pure], np.round(paint[is_pure]))


@pytest.mark.parametrize(
    "steps",
    [
        "central_crop: {fraction: 0.7}, resize: {size: [48, 64], fit: pad}",
        "resize: {size: [90, 90], fit: pad}, central_crop: {fraction: 0.8}, resize: {size: [48, 64], fit: pad}",
        "resize: {size: [90, 70]}, resize: {size: [80, 80], fit: pad}, resize: {size: [48, 64]}",
    ],
)
def test_masks_follow_padding_crops_and_augmentation(steps):
    spec = segmentation(steps, "pad_value: 0", more=f"augment: {{image: {CHANGES}, twin: {CHANGES}, mask: {CHANGES}}}")
    spec = spec.replace(features={**spec.features, "twin": spec.features["image"]})
    rows = [painted(seed) for seed in range(12)]
    result = spec.as_function(training=True, seed=1)({name: [row[name] for row in rows] for name in rows[0]})
    np.testing.assert_array_equal(result["image"], result["twin"])
    assert set(np.unique(result["mask"])) == set(range(10))
    for image, mask in zip(result["image"], result["mask"], strict=True):
        assert_mask_lies_on_its_paint(image, mask)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "resize: {size: [4, 4], fit: pad}"}, "pad_value"),
        ({"after": "relabel: {mapping: {0: 0}, unknown: drop}"}, "default: 255"),
        ({"more": "augment: {mask: [random_flip]}"}, "Take it out of `augment`"),
        ({"image": "resize: {size: [4, 4]}, vocabulary: {values: [0, 1]}"}, "`mask`"),
        ({"image": "resize: {size: [4, 4]}, relabel: {mapping: {0: 0, 1: 1}, default: 255}"}, "`mask`"),
    ],
)
def test_specs_that_would_spoil_classes_are_refused(options, message):
    with pytest.raises(RemapError, match=message):
        masks_of(segmentation(**options), [black(6, 11)])


def test_a_run_learns_a_mask_s_classes_and_reports_its_pixels(tmp_path):
    spec = segmentation("resize: {size: [2, 4]}", after="vocabulary", more="labels: [mask]\n    max_bad_rows: 0.5")
    red, blue, green = [128, 0, 0], [0, 0, 128], [0, 128, 0]
    masks = [[[red, blue]], [[red, red]], [[green] * 3]]
    rows = [{"image": black(1, 2), "mask": saved(np.array(mask, np.uint8))} for mask in masks]
    rows.append({"image": black(1, 2)})
    report = run(spec, write_examples(tmp_path / "in", train=rows), tmp_path / "out")
    graph = load(tmp_path / "out")
    assert graph.vocabulary("mask") == [0x000080, 0x800000]
    assert [row["mask"] for row in stored(tmp_path / "out")] == [[1, 1, 0, 0] * 2, [1] * 8]
    assert report["splits"]["train"]["labels"]["mask"] == {
        "before": [{"value": "8388608", "count": 12}, {"value": "128", "count": 4}],
        "after": [{"value": "8388608", "id": 1, "count": 12}, {"value": "128", "id": 0, "count": 4}],
    }
    assert [mask["feature"] for picture in report["images"] for mask in picture["masks"]] == ["mask", "mask"]
    assert (tmp_path / "out/report/report.html").read_text().count('class="mask"') == 2
    assert set(graph.transform({"image": tf.constant([black(1, 2)])}, batched=True)) == {"image"}


def test_masks_follow_the_augmentation_of_an_image_that_some_rows_lack():
    spec = segmentation("resize: {size: [48, 64]}", more=f"augment: {{image: {CHANGES}}}")
    rows = [painted(seed) for seed in range(8)]
    batch = {name: [[row[name]][: i % 2] for i, row in enumerate(rows)] for name in ("image", "mask")}
    result = spec.as_function(batched=True, training=True, seed=1)({k: tf.ragged.constant(v) for k, v in batch.items()})
    assert result["mask"].row_lengths().numpy().tolist() == [0, 1] * 4
    for image, mask in zip(result["image"].values, result["mask"].values, strict=True):
        assert_mask_lies_on_its_paint(image, mask)


def test_a_list_of_masks_follows_its_image_and_its_boxes():
    spec = Spec.from_text("""
    features:
      image: {steps: [decode_image, central_crop: {fraction: 0.5}, resize: {size: [2, 2]}]}
      boxes: {steps: [boxes: {image: image, format: xyxy}]}
      masks: {steps: [mask: {image: image}], store: png}
    aligned: [[boxes, masks]]
    augment: {image: [random_flip]}
    """)
    corner, column = np.zeros([2, 4, 4], np.uint8)
    corner[0, 0] = column[:, 1] = 1
    function = spec.as_function(batched=True, training=True, seed=0)

    def result(*rows):
        boxes, masks = zip(*rows, strict=True)
        batch = {"boxes": tf.ragged.constant(boxes, tf.float32), "masks": tf.ragged.constant(masks, tf.string)}
        return function({**batch, "image": tf.constant([black(4, 4)] * len(rows))})

    assert result(([], []))["masks"].to_list() == [[]]
    found = result(([], []), *[([0, 0, 1, 1, 1, 0, 2, 4], [saved(corner), saved(column)])] * 8)
    drawn = set(map(repr, zip(found["boxes"].to_list()[1:], found["masks"].to_list()[1:], strict=True)))
    assert drawn == {"([[0.0, 0.0, 1.0, 2.0]], [[[1, 0], [1, 0]]])", "([[1.0, 0.0, 2.0, 2.0]], [[[0, 1], [0, 1]]])"}
