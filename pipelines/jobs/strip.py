"""Strip elements: each inked pixel of scikit-learn's digits is packed as (x, y, ink), and the ink goes."""

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

from tfx_remap import Spec

SPEC = "features: {points: {steps: [decode_raw: {dtype: float32}, strip: {every: 3}, group: {size: 2}]}}"

packed = [
    np.column_stack([*image.nonzero()[::-1], image[image > 0]]).astype("<f4").tobytes()
    for image in load_digits().images
]
dataset = tf.data.Dataset.from_tensor_slices(packed).batch(3).map(Spec.from_text(SPEC).as_function(batched=True))

for before, points in zip(packed, next(iter(dataset)).to_list(), strict=False):
    print(f"{len(before)} bytes -> {len(points)} points, starting {points[:2]}")
