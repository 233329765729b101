"""Relabel by a rule: new class ids for scikit-learn's digits, with the images untouched."""

import tensorflow as tf
from sklearn.datasets import load_digits

from tfx_remap import Feature, Spec, steps

NEW_IDS = {0: 0, 1: 6, 2: 1, 3: 2, 4: 3, 5: 4, 6: 9, 7: 5, 8: 7, 9: 8}

digits = load_digits()
dataset = tf.data.Dataset.from_tensor_slices((digits.images.astype("uint8"), digits.target))

spec = Spec(features={"label": Feature(steps=[steps.Relabel(mapping=NEW_IDS)])})
dataset = dataset.map(spec.as_function(names=("image", "label")))

images, labels = next(iter(dataset.batch(10)))
print(digits.target[:10].tolist(), "->", labels.numpy().tolist())
