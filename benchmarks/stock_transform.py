"""The peer: each benchmark job as a well-written preprocessing_fn."""

from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from benchmarks import workloads

Features = dict[str, Any]
NEW_LABELS = [0, 6, 1, 2, 3, 4, 9, 5, 7, 8]
ROAD_CLASSES = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]


def tabular(inputs: Features) -> Features:
    """Relabels `label`, indexes cat0..7 and `tags` by frequency, keeps num0..3."""
    with tf.init_scope():
        pairs = tf.lookup.KeyValueTensorInitializer(range(10), NEW_LABELS, tf.int64, tf.int64)
        table = tf.lookup.StaticHashTable(pairs, default_value=-1)
    outputs = dict(inputs, label=table.lookup(inputs["label"]))
    for name in inputs:
        if name.startswith("cat") or name == "tags":
            outputs[name] = tft.compute_and_apply_vocabulary(inputs[name], num_oov_buckets=1, vocab_filename=name)
    return outputs


def sequences(inputs: Features) -> Features:
    """Unpacks `coords`, drops every third value of each row, indexes `word`."""
    packed = inputs["coords"][:, 0]
    values = tf.io.decode_raw(tf.strings.reduce_join(packed), tf.float32)
    rows = tf.RaggedTensor.from_row_lengths(values, tf.cast(tf.strings.length(packed) // 4, tf.int64), validate=False)
    positions = tf.ragged.range(rows.row_lengths())
    return {
        "coords": tf.ragged.boolean_mask(rows, positions % 3 != 2),
        "word": tft.compute_and_apply_vocabulary(inputs["word"], num_oov_buckets=1, vocab_filename="word"),
    }


def images(inputs: Features) -> Features:
    """Crops the central half, resizes to 224x224, moves the boxes, indexes the path's folder."""

    def load(jpeg: tf.Tensor) -> tf.Tensor:
        image = tf.image.central_crop(tf.io.decode_jpeg(jpeg, channels=3), 0.5)
        return tf.image.resize(tf.image.convert_image_dtype(image, tf.float32), [224, 224])

    pixels = tf.map_fn(load, inputs["image"][:, 0], fn_output_signature=tf.TensorSpec([224, 224, 3]))
    folder = tf.strings.regex_replace(inputs["path"], r".*/([^/]+)/[^/]+$", r"\1")
    flat = tf.RaggedTensor.from_sparse(inputs["boxes"])
    size, start, kept = [375.0, 500.0] * 2, [93.0, 125.0] * 2, [189.0, 250.0] * 2
    moved = tf.clip_by_value((tf.reshape(flat.values, [-1, 4]) * size - start) / kept, 0, 1)
    has_area = tf.repeat(tf.reduce_all(moved[:, 2:] > moved[:, :2], axis=1), 4)
    boxes = flat.with_values(tf.reshape(moved, [-1]))
    return {
        "image": pixels,
        "label": tft.compute_and_apply_vocabulary(folder, vocab_filename="label"),
        "boxes": tf.ragged.boolean_mask(boxes, flat.with_values(has_area)),
    }


def masks(inputs: Features) -> Features:
    """Resizes an image and its mask to 224x224, and maps the mask's classes to training ids."""
    training_ids = [ROAD_CLASSES.index(c) if c in ROAD_CLASSES else 255 for c in range(256)]

    def load(files: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        image = tf.image.convert_image_dtype(tf.io.decode_jpeg(files[0], channels=3), tf.float32)
        mask = tf.image.resize(tf.io.decode_png(files[1], channels=1), [224, 224], "nearest")[..., 0]
        return tf.image.resize(image, [224, 224]), mask

    signature = tf.TensorSpec([224, 224, 3]), tf.TensorSpec([224, 224], tf.uint8)
    pixels, classes = tf.map_fn(load, (inputs["image"][:, 0], inputs["mask"][:, 0]), fn_output_signature=signature)
    return {"image": pixels, "mask": tf.gather(tf.constant(training_ids, tf.int64), tf.cast(classes, tf.int32))}


def _filled(column: tf.SparseTensor, value: Any) -> tf.Tensor:
    return tf.sparse.to_dense(tf.SparseTensor(column.indices, column.values, [column.dense_shape[0], 1]), value)


def _ids(values: Any, name: str) -> Any:
    return tft.compute_and_apply_vocabulary(values, num_oov_buckets=1, vocab_filename=name)


def clicks(inputs: Features) -> Features:
    """Indexes 26 ids. Fills, logs and scales 13 counts, and bucketizes four of them."""
    outputs = {"label": inputs["label"], **{f"c{c}": _ids(_filled(inputs[f"c{c}"], "?"), f"c{c}") for c in range(26)}}
    for c in range(13):
        count = tf.cast(_filled(inputs[f"i{c}"], 0), tf.float32)
        outputs[f"i{c}"] = tft.scale_to_z_score(tf.math.log1p(count))
        if c < 4:
            outputs[f"b{c}"] = tft.bucketize(count, 10)
    return outputs


def histories(inputs: Features) -> Features:
    """Keeps the last 50 items with their times, and indexes the items and the country."""
    items, times = (tf.RaggedTensor.from_sparse(inputs[name])[:, -50:] for name in ("items", "times"))
    return {"items": _ids(items, "items"), "times": times, "country": _ids(inputs["country"], "country")}


def sessions(inputs: Features) -> Features:
    """The same, with the last 20 steps of two feature lists."""
    item, seconds = (inputs[name].merge_dims(1, 2)[:, -20:] for name in ("item", "seconds"))
    return {"item": _ids(item, "item"), "seconds": seconds, "country": _ids(inputs["country"], "country")}


def wide(inputs: Features) -> Features:
    return {
        name: tft.compute_and_apply_vocabulary(tensor, num_oov_buckets=1, vocab_filename=name)
        for name, tensor in inputs.items()
    }


def mapping(inputs: Features) -> Features:
    with tf.init_scope():
        pairs = tf.lookup.KeyValueTensorInitializer(*workloads.catalogue(), tf.string, tf.int64)
        table = tf.lookup.StaticHashTable(pairs, default_value=-1)
    return dict(inputs, product=table.lookup(inputs["product"]))


def scaled(inputs: Features) -> Features:
    """A function with no vocabulary: scales num0..3 and hashes the text."""
    outputs = dict(inputs)
    for name, tensor in inputs.items():
        if name.startswith("num"):
            outputs[name] = tft.scale_to_z_score(tensor)
        elif tensor.dtype == tf.string:
            outputs[name] = tft.hash_strings(tensor, 100_000)
    return outputs
