"""Merge and drop a detection set's classes: imgviz's PASCAL VOC photograph, as the Object Detection API stores it.

Usage: python -m pipelines.jobs.detection [PICTURE.png]
"""

import sys
import tempfile
from pathlib import Path

import imgviz
import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw

import tfx_remap

SPEC = """
features:
  image: {from: image/encoded, steps: [decode_image, resize: {size: [384, 384], fit: pad}], store: jpeg}
  boxes:
    from: [image/object/bbox/xmin, image/object/bbox/ymin, image/object/bbox/xmax, image/object/bbox/ymax]
    steps: [boxes: {image: image, format: xyxy_relative}]
  classes:
    from: image/object/class/label
    steps:
      - relabel: {file: label_map.pbtxt, key: id, value: name}
      - relabel: {mapping: {person: person, chair: furniture, diningtable: furniture}, unknown: drop}
      - vocabulary
aligned: [[boxes, classes]]
labels: [boxes, classes]
omit: [image/encoded]
augment: {image: [random_flip, random_central_crop: {min: 0.6}]}
"""


def write_detection_set(folder: Path) -> None:
    voc = imgviz.data.voc()
    example = tf.train.Example()
    feature = example.features.feature
    feature["image/encoded"].bytes_list.value.append(tf.io.encode_jpeg(voc["rgb"]).numpy())
    feature["image/object/class/label"].int64_list.value.extend(voc["labels"])
    corners = voc["bboxes"] / np.tile(voc["rgb"].shape[:2], 2)
    for name, values in zip(("ymin", "xmin", "ymax", "xmax"), corners.T, strict=True):
        feature[f"image/object/bbox/{name}"].float_list.value.extend(values)
    with tf.io.TFRecordWriter(str(folder / "train.record")) as writer:
        writer.write(example.SerializeToString())
    items = [f"item {{\n  id: {number}\n  name: '{name}'\n}}\n" for number, name in enumerate(voc["class_names"])]
    (folder / "label_map.pbtxt").write_text("".join(items[1:]))


with tempfile.TemporaryDirectory() as temp:
    write_detection_set(Path(temp))
    Path(temp, "remap.yaml").write_text(SPEC)
    tfx_remap.run(f"{temp}/remap.yaml", f"{temp}/train.record", f"{temp}/out")
    graph, files = tfx_remap.load(f"{temp}/out"), f"{temp}/out/transformed_examples/Split-train"
    batches = [*graph.dataset(files), *graph.dataset(files, training=True, seed=1).repeat(3)]
    class_names = graph.vocabulary("classes")

pictures = []
for batch in batches:
    names = [str(class_names[number]) for number in batch["classes"][0].numpy()]
    print(f"{len(batch['boxes'][0])} boxes:", {name: names.count(name) for name in sorted(names)})
    pictures.append(Image.fromarray((batch["image"][0].numpy() * 255).astype(np.uint8)))
    for box, name in zip((batch["boxes"][0].numpy() * 384).tolist(), names, strict=True):
        colour = "yellow" if name == "person" else "cyan"
        ImageDraw.Draw(pictures[-1]).rectangle(box, outline=colour, width=2)
        ImageDraw.Draw(pictures[-1]).text((box[0] + 4, box[1] + 3), name, colour)
if sys.argv[1:]:
    Image.fromarray(np.hstack(pictures)).save(sys.argv[1])
