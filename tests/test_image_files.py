"""What `decode_image` makes of a file: orientation, depth, and the crop of a JPEG."""

import io
import struct

import numpy as np
import pytest
import tensorflow as tf
from helpers import spec_of
from pictures import FLOWER, exif, png, saved
from PIL import Image, ImageOps

from tfx_remap import Spec
from tfx_remap.steps.vision import orientation

SMALL = np.ascontiguousarray(FLOWER[100:300:5, 150:450:5])


def floats(pixels):
    return tf.image.convert_image_dtype(pixels, tf.float32)


def upright(file):
    """TensorFlow's pixels, since JPEG decoders differ in their rounding, turned by Pillow."""
    image = Image.fromarray(tf.io.decode_image(file, 3).numpy())
    image.info["exif"] = Image.open(io.BytesIO(file)).info["exif"]
    return np.asarray(ImageOps.exif_transpose(image))


TURNED = [
    saved(SMALL, format, exif=exif(code, order, kind), **options)
    for code in range(1, 9)
    for order in "<>"
    for format, kind, options in [("JPEG", 3, {}), ("JPEG", 4, {"progressive": True}), ("PNG", 3, {})]
]


def test_every_orientation_equals_pillow_s():
    decode = tf.function(spec_of("decode_image").as_function(), input_signature=[tf.TensorSpec([], tf.string)])
    for file in TURNED:
        np.testing.assert_array_equal(decode(file), floats(upright(file)))
    assert len({upright(file).tobytes() for file in TURNED[2::3]}) == 8


def test_a_turned_image_is_cropped_and_resized_as_an_upright_one():
    spec = spec_of("decode_image", "central_crop: {fraction: 0.63}", "resize: {size: [20, 32], fit: pad}")
    for file, pixels in zip(TURNED, spec.as_function()(tf.constant(TURNED)), strict=True):
        expected = tf.image.resize_with_pad(tf.image.central_crop(floats(upright(file)), 0.63), 20, 32)
        np.testing.assert_array_equal(pixels, expected)


def test_an_image_can_stay_as_it_is_stored():
    pixels = spec_of("decode_image: {orientation: stored}").as_function()(tf.constant(TURNED[-1]))
    np.testing.assert_array_equal(pixels, floats(SMALL))


def with_segments(*segments, gap=b""):
    plain = saved(SMALL, "JPEG")
    parts = [bytes([0xFF, marker]) + struct.pack(">H", len(data) + 2) + data + gap for marker, data in segments]
    return plain[:20] + b"".join(parts) + plain[20:]


def test_exif_is_found_among_other_segments_and_nowhere_else():
    thumbnail = with_segments((0xE1, exif(3)))
    files = {
        with_segments((0xE2, bytes(65_000)), (0xE1, b"http://ns.adobe.com/xap/1.0/\0"), (0xE1, exif(6))): 6,
        with_segments((0xFE, b"a comment"), (0xE1, exif(8, ">")), gap=b"\xff\xff"): 8,
        with_segments((0xED, thumbnail)): 1,
        with_segments((0xE1, exif(1) + thumbnail)): 1,
        with_segments() + thumbnail: 1,
    }
    assert orientation.codes(tf.constant(list(files))).numpy().tolist() == list(files.values())


def test_a_damaged_exif_block_leaves_the_image_as_it_is_stored():
    good, rng = exif(6), np.random.default_rng(0)
    far_directory, no_order = good[:10] + b"\xff" * 4 + good[14:], good.replace(b"II", b"XX")
    unreadable = [exif(0), exif(9), exif(2**31, kind=4), far_directory, no_order, *(good[:n] for n in range(40))]
    mangled = [good[:at] + rng.bytes(3) + good[at + 3 :] for at in rng.integers(6, len(good), 100)]
    files = [with_segments((0xE1, block)) for block in [*unreadable, *mangled]]
    pixels = spec_of("decode_image", "resize: {size: [40, 60]}").as_function()(tf.constant(files)).numpy()
    assert (pixels[: len(unreadable)] == floats(tf.io.decode_jpeg(files[0])).numpy()).all()
    cut_files = [file[:n] for file in (files[0], TURNED[-1]) for n in range(100)]
    assert set(orientation.codes(tf.constant(cut_files)).numpy()) <= set(range(1, 9))


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (3, 2), (4, 6)])
def test_a_16_bit_png_keeps_its_depth(channels, colour_type):
    samples = np.random.default_rng(0).integers(2**16, size=[3, 5, channels])
    files = [png(samples, 16, colour_type), png(samples >> 8, 8, colour_type)]
    spec = spec_of(f"decode_image: {{channels: {channels}}}", "resize: {size: [3, 5]}")
    deep, shallow = spec.as_function()(tf.constant(files)).numpy()
    np.testing.assert_array_equal(np.round(deep * 65_535), samples)
    np.testing.assert_array_equal(np.round(shallow * 255), samples >> 8)


@pytest.mark.parametrize("channels", [1, 3])
def test_decoding_only_the_crop_of_a_jpeg_changes_no_pixel(channels):
    rng, files = np.random.default_rng(channels), []
    for number in range(36):
        image = Image.fromarray(rng.integers(256, size=[*rng.integers(1, 160, 2), 3], dtype=np.uint8))
        mode = ["RGB", "RGB", "L", "CMYK" if channels == 3 else "RGB"][number % 4]
        files.append(saved(image.convert(mode), "JPEG", subsampling=number % 3, progressive=number % 5 == 0))
    spec = spec_of(
        f"decode_image: {{channels: {channels}}}", "central_crop: {fraction: 0.4}", "resize: {size: [70, 70]}"
    )
    for file, pixels in zip(files, spec.as_function()(tf.constant(files)), strict=True):
        whole = floats(tf.io.decode_jpeg(file, channels))
        np.testing.assert_array_equal(pixels, tf.image.resize(tf.image.central_crop(whole, 0.4), [70, 70]))


def test_a_jpeg_that_is_cut_short_below_its_crop_is_still_corrupt():
    spec = spec_of("decode_image", "central_crop: {fraction: 0.2}")
    with pytest.raises(tf.errors.InvalidArgumentError):
        spec.as_function()(tf.constant(saved(FLOWER, "JPEG")[:-2000]))


@pytest.mark.parametrize(
    ("setting", "expected"), [("upright", [[0, 0, 20, 10]]), ("stored", [[0, 0, 40 / 3, 15]]), ("null", None)]
)
def test_boxes_on_a_turned_image_need_an_orientation(setting, expected):
    function = Spec.from_text(f"""
    features:
      image: {{steps: [decode_image: {{orientation: {setting}}}, resize: {{size: [60, 40]}}]}}
      boxes: {{steps: [boxes: {{image: image, format: xyxy}}]}}
    """).as_function(batched=True)
    files = [saved(SMALL, "JPEG", exif=exif(6))] * 2
    assert function({"image": files, "boxes": tf.ragged.constant([[], []], tf.float32)})["image"].shape[0] == 2
    batch = {"image": files, "boxes": tf.ragged.constant([[], [0.0, 0, 20, 10]])}
    if expected:
        np.testing.assert_allclose(function(batch)["boxes"][1], expected, 1e-6)
    else:
        with pytest.raises(tf.errors.InvalidArgumentError, match="orientation: upright"):
            function(batch)
