"""Detection sets as they come: the Object Detection API's records, and COCO's files."""

import json

import numpy as np
import pytest
import tensorflow as tf
from helpers import stored, write_examples
from pictures import exif, saved

from tfx_remap import RemapError, Spec, run
from tfx_remap.formats.coco import Coco

CORNERS = [f"image/object/bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]
CLASSES = "image/object/class/label"
BLACK = np.zeros([40, 80, 3], np.uint8)
ROW = {"image": saved(BLACK), CLASSES: [1, 2]}
ROW |= dict(zip(CORNERS, [[0.0, 0.5], [0.0, 0.25], [0.2, 0.75], [0.2, 0.5]], strict=True))
BOXES = f"boxes: {{from: {CORNERS}, steps: [boxes: {{image: image, format: xyxy_relative}}]}}"
CROP = "central_crop: {fraction: 0.5}, resize: {size: [4, 4]}"
STRETCH = "resize: {size: [4, 4]}"


def spec_with(steps, feature="", more="", decode=""):
    return Spec.from_text(f"features: {{image: {{steps: [decode_image: {{{decode}}}, {steps}]}}, {feature}}}\n{more}")


def result_of(spec, **changes):
    row = {name: tf.constant(value) for name, value in (ROW | changes).items()}
    return spec.as_function(batched=False)(row)


def test_four_lists_become_one_and_are_left_out_unless_kept():
    result = result_of(spec_with(CROP, BOXES, f"aligned: [[boxes, {CLASSES}]]\nkeep: [{CORNERS[0]}]"))
    assert set(result) == {"image", "boxes", CLASSES, CORNERS[0]}
    assert (result["boxes"].numpy().tolist(), result[CLASSES].numpy().tolist()) == ([[0.5, 0, 1, 0.5]], [2])


def test_four_lists_of_unequal_length_are_a_bad_row():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"differ in length.*2 2 1"):
        result_of(spec_with(STRETCH, BOXES), **{CORNERS[2]: [0.9]})


@pytest.mark.parametrize(
    ("steps", "more"),
    [
        (CROP, ""),
        (CROP, f"labels: {CORNERS}"),
        ("resize: {size: [4, 4], fit: pad}", ""),
        (STRETCH, "augment: {image: [random_flip]}"),
    ],
)
def test_an_image_may_not_move_without_its_boxes(steps, more):
    with pytest.raises(RemapError, match=r"image/object/bbox/xmin.*would stay where they were"):
        result_of(spec_with(steps, more=more))


def test_boxes_may_stay_where_that_is_right_or_meant():
    assert result_of(spec_with(STRETCH))[CORNERS[0]].numpy().tolist() == [0, 0.5]
    assert set(result_of(spec_with(CROP, more="omit: " + str(CORNERS)))) == {"image", CLASSES}
    turned = saved(BLACK, exif=exif(6))
    assert CORNERS[0] in result_of(spec_with(STRETCH, decode="orientation: stored"), image=turned)


def test_a_run_sets_aside_boxes_that_pass_by_a_turned_image(tmp_path):
    turned = saved(BLACK, exif=exif(6))
    data = write_examples(tmp_path / "in", train=[ROW, ROW | {"image": turned}, {"image": turned}])
    report = run(spec_with(STRETCH, more="max_bad_rows: 0.5"), data, tmp_path / "out")
    assert [row[CLASSES] for row in stored(tmp_path / "out")] == [[1, 2], []]
    assert "orientation: upright" in report["splits"]["train"]["rejected"][0]["problem"]


def test_a_box_is_not_removed_from_under_its_class():
    assert len(result_of(spec_with(STRETCH, BOXES))["boxes"]) == 2
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{CLASSES}.* would stay"):
        result_of(spec_with(CROP, BOXES))
    with pytest.raises(RemapError, match="`aligned`"):
        result_of(spec_with(STRETCH, BOXES, "augment: {image: [random_central_crop: {min: 0.5}]}"))


def annotation(image, category, box):
    return {"id": 1, "image_id": image, "category_id": category, "bbox": box, "segmentation": [[1, 2]], "iscrowd": 0}


COCO = {
    "info": {"year": 2020},
    "images": [{"id": 7, "file_name": "a.png"}, {"id": 3, "file_name": "b.png"}, {"id": 5, "file_name": "a.png"}],
    "annotations": [
        annotation(5, 2, [0, 0, 80, 40]),
        annotation(7, 1, [8, 4, 16, 8.5]),
        annotation(7, 9, [1, 1, 2, 2]),
    ],
    "categories": [
        {"id": 1, "name": "heron", "supercategory": "bird"},
        {"id": 2, "name": "van", "supercategory": "car"},
    ],
}


def test_a_coco_file_gives_a_row_for_each_image(tmp_path):
    (tmp_path / "coco.json").write_text(json.dumps(COCO, indent=1))
    (tmp_path / "remap.yaml").write_text("""
    read: {format: coco}
    files: {image: path}
    features:
      image: {steps: [decode_image, resize: {size: [20, 20], fit: pad}]}
      boxes: {steps: [boxes: {image: image, format: xywh}]}
      classes: {steps: [relabel: {file: coco.json, key: id, value: supercategory, unknown: drop}]}
    aligned: [[boxes, classes]]
    """)
    for name in ("a.png", "b.png"):
        (tmp_path / name).write_bytes(ROW["image"])
    run(tmp_path / "remap.yaml", tmp_path / "coco.json", tmp_path / "out", files_root=tmp_path)
    assert [(row["path"], row["boxes"], row["classes"]) for row in stored(tmp_path / "out")] == [
        ([b"a.png"], [2, 6, 4, 2.125], [b"bird"]),
        ([b"b.png"], [], []),
        ([b"a.png"], [0, 5, 20, 10], [b"car"]),
    ]
    unmoved = spec_with(STRETCH, more="read: {format: coco}\nfiles: {image: path}")
    with pytest.raises(RemapError, match="'boxes' would stay where they were"):
        run(unmoved, tmp_path / "coco.json", tmp_path / "other", files_root=tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(COCO)[:-9], "not one JSON document"),
        (json.dumps(COCO["annotations"]), "no list of `images`"),
        (json.dumps(COCO | {"images": COCO["images"] * 2}), "image 4: an earlier image has the id 7"),
        (json.dumps(COCO | {"annotations": [annotation(4, 1, [1, 1, 1, 1])]}), "annotation 1: no image has its"),
        (json.dumps(COCO | {"annotations": [annotation(7, 1, [1, 1, 1])]}), "`bbox` must be x, y"),
        (json.dumps(COCO | {"annotations": [annotation(7, None, [1, 1, 1, 1])]}), "`category_id` must be an integer"),
        (json.dumps(COCO | {"annotations": [{"image_id": 7, "caption": "a bird"}]}), "it has no `bbox`"),
    ],
    ids=range(7),
)
def test_a_faulty_coco_file_is_refused(tmp_path, text, message):
    (tmp_path / "coco.json").write_text(text)
    with pytest.raises(RemapError, match=message):
        list(Coco().read(str(tmp_path / "coco.json")))
