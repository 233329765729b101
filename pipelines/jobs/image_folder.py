"""Label from a path, image from its file: scikit-learn's two photographs, each in its class's folder."""

import shutil
import tempfile
from pathlib import Path

from sklearn.datasets import load_sample_images

import tfx_remap

SPEC = """
files: {image: path}
features:
  image: {steps: [decode_image: {}, central_crop: {fraction: 0.5}, resize: {size: [224, 224]}]}
  label: {from: path, steps: [path_part: {index: -2}, vocabulary: {}]}
labels: [label]
augment:
  image: [random_flip: {}, random_brightness: {max_delta: 0.1}]
"""

with tempfile.TemporaryDirectory() as temp:
    for photo in map(Path, load_sample_images().filenames):
        Path(temp, "photos/train", photo.stem).mkdir(parents=True)
        shutil.copy(photo, Path(temp, "photos/train", photo.stem))

    tfx_remap.run(tfx_remap.Spec.from_text(SPEC), f"{temp}/photos", f"{temp}/out")
    graph = tfx_remap.load(f"{temp}/out")
    for batch in graph.dataset(f"{temp}/out/transformed_examples/Split-train", training=True):
        print(batch["image"].shape, sorted(graph.decode("label", batch["label"]).numpy().ravel()))
