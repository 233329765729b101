"""Each spec of docs/images.md, on the kind of input that the page describes."""

import json

import numpy as np
import pytest
from helpers import snippets, write_examples
from pictures import FLOWER, saved

from tfx_remap import load, run

CLASSIFICATION, SEGMENTATION, DETECTION, COCO = snippets("docs/images.md", "yaml")
PHOTO = saved(FLOWER[:64, :128].copy(), "JPEG")


@pytest.fixture
def first_row(tmp_path):
    def of(spec, input):
        (tmp_path / "remap.yaml").write_text(spec)
        run(tmp_path / "remap.yaml", input, tmp_path / "out", files_root=tmp_path)
        batch = next(iter(load(tmp_path / "out").dataset(tmp_path / "out/transformed_examples/Split-train")))
        return {name: values[0].numpy() for name, values in batch.items()}

    (tmp_path / "photos/train/ants").mkdir(parents=True)
    (tmp_path / "photos/train/ants/1.jpg").write_bytes(PHOTO)
    return of


def test_classification(first_row, tmp_path):
    row = first_row(CLASSIFICATION, tmp_path / "photos")
    assert (row["image"].shape, row["label"].item()) == ((224, 224, 3), 0)


def test_a_folder_s_files_can_be_kept(first_row, tmp_path):
    assert first_row("keep: [image]", tmp_path / "photos")["image"].item() == PHOTO


def test_segmentation(first_row, tmp_path):
    (tmp_path / "1.png").write_bytes(saved(np.tile(np.uint8([0, 15, 11, 4]).repeat(32), [64, 1])))
    (tmp_path / "train.csv").write_text("path,mask_path\nphotos/train/ants/1.jpg,1.png\n")
    mask = first_row(SEGMENTATION, tmp_path / "train.csv")["mask"]
    assert mask[::64, ::64].tolist() == [[255] * 4, [0, 1, 2, 255], [0, 1, 2, 255], [255] * 4]


def test_detection(first_row, tmp_path):
    (tmp_path / "label_map.pbtxt").write_text("item { id: 1 name: 'cat' }\nitem { id: 2 name: 'sofa' }\n")
    corners = {"xmin": [0.0, 0.5], "ymin": [0.0, 0.5], "xmax": [0.5, 1.0], "ymax": [0.5, 1.0]}
    given = {f"image/object/bbox/{name}": values for name, values in corners.items()}
    given |= {"image/encoded": PHOTO, "image/object/class/label": [1, 2]}
    row = first_row(DETECTION, write_examples(tmp_path / "in", train=[given]))
    assert set(row) == {"image", "boxes", "classes"}
    assert (row["boxes"].tolist(), row["classes"].tolist()) == ([[0.5, 0.5, 1, 0.75]], [1])


def test_coco(first_row, tmp_path):
    document = {
        "images": [{"id": 1, "file_name": "photos/train/ants/1.jpg"}],
        "annotations": [{"image_id": 1, "category_id": 7, "bbox": [1, 2, 3, 4]}],
        "categories": [{"id": 7, "name": "van", "supercategory": "vehicle"}],
    }
    (tmp_path / "instances.json").write_text(json.dumps(document))
    row = first_row(COCO, tmp_path / "instances.json")
    assert (row["boxes"].tolist(), row["classes"].tolist()) == ([[4, 136, 12, 16]], [0])
    assert load(tmp_path / "out").vocabulary("classes") == ["vehicle"]
