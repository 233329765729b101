"""Encode by a dictionary: the wine cultivars of scikit-learn, stored as floats, to vectors of one's own."""

import tensorflow as tf
from sklearn.datasets import load_wine

from tfx_remap import Spec

SPEC = """
features:
  soft: {from: cultivar, steps: [relabel: {mapping: {0: [1.0, 0.0], 1: [0.5, 0.5], 2: [0.0, 1.0]}}]}
  hot: {from: cultivar, steps: [vocabulary: {values: [2, 1, 0], unknown: error}, one_hot: {}]}
"""

cultivars = tf.data.Dataset.from_tensor_slices(load_wine().target[::60].astype("float32"))
for row in cultivars.map(Spec.from_text(SPEC).as_function(outputs=("cultivar", "soft", "hot"))):
    print(*(part.numpy().tolist() for part in row))
