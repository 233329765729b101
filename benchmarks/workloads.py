"""Writes a benchmark workload as a TFX Examples folder plus its schema.

Usage: python -m benchmarks.workloads WORKLOAD OUT_DIR [--rows N] [--seed S]

OUT_DIR gets examples/Split-{train,eval}/*.gz and schema/schema.pbtxt, laid out as
ExampleGen and SchemaGen leave them, and the job as remap.yaml. stock_transform.py holds
the same job for Transform.
"""

import argparse
import io
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image
from sklearn.datasets import load_sample_images
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.tf_metadata import schema_utils

CARDINALITIES = (8, 40, 200, 1_000, 5_000, 20_000, 100_000, 1_000_000)
WIDE_COLUMNS = 200
MAPPING_ENTRIES = 1_000_000
SHARDS = {"train": 4, "eval": 1}
Row = dict[str, list]


def tabular(rng: np.random.Generator, rows: int) -> Iterator[Row]:
    """A click log: a class id, skewed string ids, a tag list and plain floats."""
    ids = [(rng.zipf(1.2, rows) * 2654435761 % n).tolist() for n in CARDINALITIES]
    for i in range(rows):
        row: Row = {f"cat{c}": [b"c%d_%x" % (c, col[i])] for c, col in enumerate(ids)}
        row["label"] = [int(rng.integers(10))]
        row["tags"] = [b"tag%d" % (t % 5_000) for t in rng.zipf(1.3, rng.integers(1, 9))]
        row.update({f"num{c}": [float(x)] for c, x in enumerate(rng.normal(size=4))})
        yield row


def sequences(rng: np.random.Generator, rows: int) -> Iterator[Row]:
    """Pen strokes: packed float32 (x, y, time) triples of varying length."""
    for _ in range(rows):
        points = int(rng.integers(10, 120))
        walk = np.cumsum(rng.integers(-9, 10, (points, 3)), axis=0).astype("<f4")
        yield {"coords": [walk.tobytes()], "word": [b"word%d" % rng.integers(345)]}


def images(rng: np.random.Generator, rows: int) -> Iterator[Row]:
    """500x375 photographs, each with its path and one to five boxes."""
    photos = load_sample_images().images
    for i in range(rows):
        top, left = rng.integers(0, 52), rng.integers(0, 140)
        jpeg = io.BytesIO()
        Image.fromarray(photos[i % 2][top : top + 375, left : left + 500]).save(jpeg, "JPEG")
        corners = np.sort(rng.random((rng.integers(1, 6), 2, 2)), axis=1)
        yield {
            "image": [jpeg.getvalue()],
            "path": [b"data/train/class%d/%d.jpg" % (rng.integers(20), i)],
            "boxes": corners.ravel().tolist(),
        }


def masks(rng: np.random.Generator, rows: int) -> Iterator[Row]:
    """Those photographs, each with a grey PNG of Cityscapes' 34 class ids."""
    for row in images(rng, rows):
        png = io.BytesIO()
        Image.fromarray(rng.integers(34, size=(15, 20), dtype=np.uint8).repeat(25, 0).repeat(25, 1)).save(png, "PNG")
        yield {"image": row["image"], "mask": [png.getvalue()]}


def clicks(rng: np.random.Generator, rows: int) -> Iterator[Row]:
    """Criteo's layout: a label, 13 counts and 26 hashed ids, a tenth of them missing."""
    for start in range(0, rows, 50_000):
        count = min(50_000, rows - start)
        columns: dict[str, list] = {
            f"i{c}": rng.lognormal(3 + c / 4, 1.5, count).astype(int).tolist() for c in range(13)
        }
        for c in range(26):
            ids = rng.zipf(1.2, count) % CARDINALITIES[c % 7] * 2654435761 % 2**32
            columns[f"c{c}"] = [b"%08x" % number for number in ids.tolist()]
        present = (rng.random((count, len(columns))) > 0.1).tolist()
        for label, values, given in zip(
            rng.integers(2, size=count).tolist(), zip(*columns.values(), strict=True), present, strict=True
        ):
            yield {"label": [label], **{n: [v] for n, v, there in zip(columns, values, given, strict=True) if there}}


def histories(rng: np.random.Generator, rows: int) -> Iterator[Row]:
    """Each user's items, up to 300 of them, with their times."""
    for _ in range(rows):
        length = int(rng.integers(1, 301))
        yield {
            "items": (rng.zipf(1.2, length) % 100_000).tolist(),
            "times": (1_700_000_000 + rng.integers(86_400, size=length).cumsum()).tolist(),
            "country": [b"c%d" % rng.integers(200)],
        }


def sessions(rng: np.random.Generator, rows: int) -> Iterator[bytes]:
    """tf.SequenceExamples: a country, and up to 60 items with the seconds spent on each."""
    for _ in range(rows):
        record = tf.train.SequenceExample.FromString(serialize({"country": [b"c%d" % rng.integers(200)]}))
        items, seconds = (record.feature_lists.feature_list[name].feature for name in ("item", "seconds"))
        length = int(rng.integers(5, 61))
        for item, spent in zip(
            (rng.zipf(1.2, length) % 100_000).tolist(), rng.integers(600, size=length).tolist(), strict=True
        ):
            items.add().bytes_list.value.append(b"item%d" % item)
            seconds.add().int64_list.value.append(spent)
        yield record.SerializeToString()


def _sessions_schema() -> schema_pb2.Schema:
    schema = schema_utils.schema_from_feature_spec({"country": _scalar(tf.string)})
    lists = schema.feature.add(name="##SEQUENCE##", type="STRUCT").struct_domain
    tensors = schema.tensor_representation_group[""].tensor_representation
    tensors["country"].dense_tensor.column_name = "country"
    tensors["country"].dense_tensor.shape.dim.add(size=1)
    for name, kind in (("item", "BYTES"), ("seconds", "INT")):
        lists.feature.add(name=name, type=kind)
        tensors[name].ragged_tensor.feature_path.step.extend(["##SEQUENCE##", name])
    return schema


def _clicks_schema() -> schema_pb2.Schema:
    texts = {f"c{c}": tf.io.VarLenFeature(tf.string) for c in range(26)}
    counts = {f"i{c}": tf.io.VarLenFeature(tf.int64) for c in range(13)}
    schema = schema_utils.schema_from_feature_spec({**texts, **counts, "label": _scalar(tf.int64)})
    for feature in schema.feature:
        if feature.name != "label":
            feature.value_count.min = feature.value_count.max = 1
    return schema


def wide(rng: np.random.Generator, rows: int) -> Iterator[Row]:
    """A survey: many text columns, each with its own vocabulary."""
    ids = [(rng.zipf(1.3, rows) % (10 + 25 * c)).tolist() for c in range(WIDE_COLUMNS)]
    for i in range(rows):
        yield {f"cat{c}": [b"v%d" % col[i]] for c, col in enumerate(ids)}


def mapping(rng: np.random.Generator, rows: int) -> Iterator[Row]:
    """Product codes, to be looked up in a large catalogue."""
    for code in rng.integers(MAPPING_ENTRIES, size=rows).tolist():
        yield {"product": [b"sku%07d" % code], "price": [float(rng.random())]}


def catalogue() -> tuple[list[str], list[int]]:
    return [f"sku{i:07}" for i in range(MAPPING_ENTRIES)], [i * 7919 % 5000 for i in range(MAPPING_ENTRIES)]


def _scalar(dtype: tf.DType) -> tf.io.FixedLenFeature:
    return tf.io.FixedLenFeature([1], dtype)


WORKLOADS = {
    "tabular": (
        tabular,
        1_000_000,
        {
            **{f"cat{c}": _scalar(tf.string) for c in range(len(CARDINALITIES))},
            **{f"num{c}": _scalar(tf.float32) for c in range(4)},
            "label": _scalar(tf.int64),
            "tags": tf.io.VarLenFeature(tf.string),
        },
    ),
    "sequences": (sequences, 500_000, {"coords": _scalar(tf.string), "word": _scalar(tf.string)}),
    "clicks": (clicks, 1_000_000, _clicks_schema()),
    "histories": (
        histories,
        500_000,
        {"items": tf.io.VarLenFeature(tf.int64), "times": tf.io.VarLenFeature(tf.int64), "country": _scalar(tf.string)},
    ),
    "sessions": (sessions, 300_000, _sessions_schema()),
    "masks": (masks, 2_000, {"image": _scalar(tf.string), "mask": _scalar(tf.string)}),
    "wide": (wide, 50_000, {f"cat{c}": _scalar(tf.string) for c in range(WIDE_COLUMNS)}),
    "mapping": (mapping, 200_000, {"product": _scalar(tf.string), "price": _scalar(tf.float32)}),
    "images": (
        images,
        2_000,
        {
            "image": _scalar(tf.string),
            "path": _scalar(tf.string),
            "boxes": tf.io.VarLenFeature(tf.float32),
        },
    ),
}


def serialize(row: Row) -> bytes:
    example = tf.train.Example()
    for name, values in row.items():
        kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])]
        getattr(example.features.feature[name], kind).value.extend(values)
    return example.SerializeToString()


def write(name: str, out: Path, rows: int | None = None, seed: int = 0) -> None:
    make_rows, default_rows, feature_spec = WORKLOADS[name]
    writers = []
    for split, shards in SHARDS.items():
        folder = out / "examples" / f"Split-{split}"
        folder.mkdir(parents=True)
        for shard in range(shards):
            path = folder / f"data_tfrecord-{shard:05}-of-{shards:05}.gz"
            writers.append(tf.io.TFRecordWriter(str(path), "GZIP"))
    for i, row in enumerate(make_rows(np.random.default_rng(seed), rows or default_rows)):
        writers[i % len(writers)].write(row if isinstance(row, bytes) else serialize(row))
    for writer in writers:
        writer.close()
    (out / "schema").mkdir()
    schema = schema_utils.schema_from_feature_spec(feature_spec) if isinstance(feature_spec, dict) else feature_spec
    (out / "schema" / "schema.pbtxt").write_text(str(schema))
    if name == "wide":
        spec = {"features": {column: {"steps": ["vocabulary"]} for column in feature_spec}}
        (out / "remap.yaml").write_text(json.dumps(spec))
    else:
        shutil.copy(Path(__file__).parent / "specs" / f"{name}.yaml", out / "remap.yaml")
    if name == "mapping":
        lines = (f"{key},{value}\n" for key, value in zip(*catalogue(), strict=True))
        (out / "catalogue.csv").write_text("product,group\n" + "".join(lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("out", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    write(args.workload, args.out, args.rows, args.seed)
