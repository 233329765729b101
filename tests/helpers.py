import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_transform.tf_metadata import schema_utils

from tfx_remap import Spec

REPO = Path(__file__).parent.parent
KINDS = {bytes: "bytes_list", int: "int64_list", float: "float_list"}
ONE_TEXT, ONE_INT, ONE_FLOAT = (tf.io.FixedLenFeature([1], dtype) for dtype in (tf.string, tf.int64, tf.float32))
TEXTS, INTS, FLOATS = (tf.io.VarLenFeature(dtype) for dtype in (tf.string, tf.int64, tf.float32))


def spec_of(*steps, **keys):
    """A spec with one feature, x. Each step is YAML."""
    return Spec.from_text(f"features: {{x: {{steps: [{', '.join(steps)}]}}}}").replace(**keys)


def schema_of(singles=(), **features):
    schema = schema_utils.schema_from_feature_spec(features)
    for feature in schema.feature:
        if feature.name in singles:
            feature.value_count.min = feature.value_count.max = 1
    return schema


def serialize(row):
    if isinstance(row, bytes):
        return row
    example = tf.train.Example()
    for name, values in row.items():
        for value in values if isinstance(values, list) else [values]:
            value = value.encode() if isinstance(value, str) else value
            getattr(example.features.feature[name], KINDS[type(value)]).value.append(value)
    return example.SerializeToString(deterministic=True)


def write_examples(folder, **splits):
    for split, rows in splits.items():
        (folder / f"Split-{split}").mkdir(parents=True)
        with tf.io.TFRecordWriter(str(folder / f"Split-{split}/data.gz"), "GZIP") as writer:
            for row in rows:
                writer.write(serialize(row))
    return folder


def records(folder, split="train"):
    files = sorted(tf.io.gfile.glob(f"{folder}/Split-{split}/*"))
    return [record for batch in tf.data.TFRecordDataset(files, "GZIP").batch(4096) for record in batch.numpy()]


def parse(record):
    features = tf.train.Example.FromString(record).features.feature
    return {name: list(getattr(f, f.WhichOneof("kind") or "bytes_list").value) for name, f in sorted(features.items())}


def rows_in(folder, split="train"):
    return [parse(record) for record in records(folder, split)]


def stored(output, split="train"):
    return rows_in(f"{output}/transformed_examples", split)


def column(output, name, split="train"):
    return [row[name] for row in stored(output, split)]


def unordered(rows):
    return sorted(map(repr, rows))


def plain(tensor):
    if isinstance(tensor, tf.SparseTensor):
        tensor = tf.RaggedTensor.from_sparse(tensor)
    return tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else np.asarray(tensor).tolist()


def picture(pixels, format="PNG"):
    data = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(data, format)
    return data.getvalue()


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPO / page).read_text(), re.DOTALL)


def python(*args, code=0, cwd=REPO):
    done = subprocess.run([sys.executable, *map(str, args)], capture_output=True, text=True, cwd=cwd, timeout=500)
    assert done.returncode == code, done.stdout[-2000:] + done.stderr[-4000:]
    return done
