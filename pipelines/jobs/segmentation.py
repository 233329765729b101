"""Relabel a mask: the PASCAL VOC photograph that imgviz ships, with its 21 classes merged into three.

Usage: python -m pipelines.jobs.segmentation [PICTURE.png]
"""

import sys
import tempfile
from pathlib import Path

import imgviz
import numpy as np
from PIL import Image

import tfx_remap

SPEC = """
files: {image: path, mask: mask_path}
features:
  image: {steps: [decode_image, resize: {size: [320, 320], fit: pad}], store: jpeg}
  mask:
    steps:
      - mask: {image: image, pad_value: 255}
      - relabel: {mapping: {0: 0, 15: 1, 9: 2, 11: 2, 18: 2}, default: 255}  # background, people, furniture
    store: png
labels: [mask]
augment: {image: [random_flip, random_central_crop: {min: 0.6}]}
"""
COLOURS = {1: (255, 0, 80), 2: (0, 160, 255), 255: (255, 255, 255)}

with tempfile.TemporaryDirectory() as temp:
    voc = imgviz.data.voc()
    Image.fromarray(voc["rgb"]).save(f"{temp}/dinner.jpg")
    mask = Image.fromarray(voc["class_label"].astype(np.uint8))
    mask.putpalette(imgviz.label_colormap().tobytes())
    mask.save(f"{temp}/dinner.png")
    Path(temp, "train.csv").write_text("path,mask_path\ndinner.jpg,dinner.png\n")

    tfx_remap.run(tfx_remap.Spec.from_text(SPEC), f"{temp}/train.csv", f"{temp}/out", files_root=temp)
    graph, files = tfx_remap.load(f"{temp}/out"), f"{temp}/out/transformed_examples/Split-train"
    batches = [*graph.dataset(files), *graph.dataset(files, training=True, seed=1).repeat(3)]

pictures = []
for batch in batches:
    image, classes = batch["image"][0].numpy() * 255, batch["mask"][0].numpy()
    print(f"image {image.shape}, mask {classes.shape}, classes {np.unique(classes).tolist()}")
    for value, colour in COLOURS.items():
        image[classes == value] = (image[classes == value] + colour) / 2
    pictures.append(image.astype(np.uint8))
if sys.argv[1:]:
    Image.fromarray(np.hstack(pictures)).save(sys.argv[1])
