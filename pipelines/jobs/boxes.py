"""Paths with ragged boxes: the PASCAL VOC photograph that imgviz ships, cropped with its boxes.

Usage: python -m pipelines.jobs.boxes [PICTURE.png]
"""

import importlib.resources
import sys

import imgviz
import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

from tfx_remap import Spec

SPEC = """
files: {image: path}
features:
  image: {steps: [decode_image: {}, central_crop: {fraction: 0.6}, resize: {size: [375, 375]}]}
  boxes: {steps: [boxes: {image: image, format: xyxy}]}
aligned: [[boxes, classes]]
augment:
  image: [random_flip: {}, random_central_crop: {min: 0.6, max: 0.9}]
"""

voc = imgviz.data.voc()
row = {
    "path": str(importlib.resources.files("imgviz") / "data/voc/rgb.jpg"),
    "boxes": voc["bboxes"][:, [1, 0, 3, 2]],
    "classes": [voc["class_names"][label] for label in voc["labels"]],
}
dataset = tf.data.Dataset.from_tensors({name: tf.constant(value) for name, value in row.items()})
spec = Spec.from_text(SPEC)

views = {"before": {**row, "image": voc["rgb"] / 255}}
for title, training in (("after", False), ("in training", True)):
    views[title] = next(dataset.map(spec.as_function(batched=False, training=training, seed=3)).as_numpy_iterator())

pictures = []
for title, view in views.items():
    names = list(map(tf.compat.as_text, view["classes"]))
    print(f"{title}: {view['image'].shape}, {len(view['boxes'])} boxes, {names}")
    pictures.append(Image.fromarray((view["image"] * 255).astype("uint8")))
    for box, name in zip(view["boxes"].tolist(), names, strict=True):
        ImageDraw.Draw(pictures[-1]).rectangle(box, outline="yellow", width=2)
        ImageDraw.Draw(pictures[-1]).text((box[0] + 4, box[1] + 3), name, "yellow")
if sys.argv[1:]:
    Image.fromarray(np.hstack(pictures)).save(sys.argv[1])
