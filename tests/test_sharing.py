"""Spreading files over workers: every row once, with its place, and every byte read about once a pass."""

import csv
import dataclasses
import gzip
import json
import os
import random
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from helpers import serialize, stored
from isal import igzip
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap import Spec, run
from tfx_remap.engine import surveying
from tfx_remap.engine.workers import Workers
from tfx_remap.formats import discovery, gzip_stream, sharing, text_lines, tfrecord
from tfx_remap.formats.output import deflated_records
from tfx_remap.formats.registry import FORMATS

WORKERS = 32
NAMES = ["a.csv", "a.jsonl", "groups.parquet", "whole.parquet", "a.gz"]


def write(path, rows):
    if ".csv" in path.name or ".jsonl" in path.name:
        with (igzip.open if path.suffix == ".gz" else open)(path, "wt", newline="") as file:
            if ".csv" in path.name:
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)
    elif path.suffix == ".parquet":
        group_rows = len(rows) // (64 if "groups" in path.name else 1)
        pq.write_table(
            pa.Table.from_pylist(rows),
            path,
            row_group_size=group_rows,
            use_dictionary=["kind"],
            data_page_size=1 << 14,
            write_batch_size=16,
        )
    else:
        data = tfrecord.compressed(list(map(serialize, rows)))
        path.write_bytes(data if path.suffix == ".gz" else igzip.decompress(data))
    return path


def tasks(path, is_costly=False):
    shares = sharing.share_out(discovery.find(path), WORKERS, is_costly)
    return [task for share in shares for task in (share.handed_on() if share.hands_on else [share])]


def values(shares, name, kind):
    chunks = [(share.source.format, chunk) for share in shares for chunk in share.chunks()]
    return [v for format, chunk in chunks for v in FORMATS[format].decode(chunk, {name: kind})[0][name].to_pylist()]


def bytes_read():
    """By this process, as the kernel counts them, so that no buffer hides any."""
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.fixture
def small_sizes(monkeypatch):
    """Small files are then cut as large ones are."""
    monkeypatch.setattr(sharing, "_LEAST_SHARE_BYTES", 1 << 10)
    monkeypatch.setattr(sharing, "_LEAST_LOCAL_PIECE_BYTES", 1 << 10)
    monkeypatch.setattr(text_lines, "HEAD_BYTES", 1 << 10)


def padded_rows(count, width):
    rng = np.random.default_rng(0)
    return [{"n": n, "kind": "ab"[n % 2] if n != 1500 else "odd", "pad": rng.bytes(width).hex()} for n in range(count)]


@pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="Only Linux counts the bytes")
@pytest.mark.parametrize("name", NAMES)
def test_a_run_s_sample_and_two_passes_read_a_large_file_about_twice(tmp_path, name):
    megabytes = int(os.environ.get("SHARED_FILE_MB", 64))
    path = write(tmp_path / name, padded_rows(count := megabytes * 64, 8192 * (2 if name.endswith(".gz") else 1)))
    before = bytes_read()
    surveying._survey_first_rows(Spec(), discovery.find(path))
    sample = bytes_read() - before
    shares = tasks(path)
    assert values(shares, "n", schema_pb2.INT) == [[n] for n in range(count)]
    ratio = (2 * (bytes_read() - before) - sample) / path.stat().st_size
    print(f"{name}: {path.stat().st_size >> 20} MB, read {ratio:.2f} times, in {len(shares)} shares")
    assert 2 <= ratio <= 2.5 and len(shares) >= WORKERS - 2
    path.unlink()


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.csv.gz", "groups.parquet"])
def test_a_shared_run_stores_each_row_once_and_places_the_bad_one(tmp_path, monkeypatch, small_sizes, name):
    path, of = write(tmp_path / name, padded_rows(2000, 10)), Workers.of
    monkeypatch.setattr(Workers, "of", lambda *args: dataclasses.replace(of(*args), count=4))
    monkeypatch.setattr(surveying, "_SAMPLE_ROWS", 100)
    monkeypatch.setattr(surveying, "_survey_all_rows", None)  # a right guess needs no pass of its own
    steps = [{"relabel": {"mapping": {"a": "a", "b": "b"}}}, "vocabulary"]
    run({"features": {"kind": {"steps": steps}}, "omit": ["pad"], "max_bad_rows": 0.01}, path, tmp_path / "out")
    assert len(list(tmp_path.glob("out/transformed_examples/*/*"))) >= 4
    assert [row["n"][0] for row in stored(tmp_path / "out")] == [n for n in range(2000) if n != 1500]
    reason = json.loads(next(tmp_path.glob("out/rejected_examples/Reasons-train/*")).read_text())
    unit, number = reason["place"].rsplit(" ", 1)
    assert reason["file"] == str(path)
    if unit == text_lines.BY_BYTE:
        assert path.read_bytes()[int(number) :].startswith((b"1500,", b'{"n": 1500,'))
    else:
        assert int(number) == 1501 + (".csv" in name)


@pytest.mark.parametrize("seed", range(6))
def test_a_csv_file_is_never_cut_inside_a_quoted_cell(tmp_path, small_sizes, seed):
    rng = random.Random(seed)
    pieces = ["a", ",", "\n", "1,b\n", '"', "\r\n"][: 3 + seed]
    texts = ["t" + "".join(rng.choices(pieces, k=rng.randrange(20))) for _ in range(4000)]
    shares = tasks(write(tmp_path / "a.csv", [{"n": n, "text": text} for n, text in enumerate(texts)]))
    assert len(shares) == WORKERS and not any(share.packed_blocks for share in shares)
    assert values(shares, "text", schema_pb2.BYTES) == [[text.encode()] for text in texts]


def test_costly_rows_spread_however_small_their_list(tmp_path):
    (tmp_path / "images").mkdir()
    names = [f"{n:04}.jpg" for n in range(1000)]
    for name in names:
        (tmp_path / "images" / name).touch()
    for given in (tmp_path / "images", write(tmp_path / "a.csv", [{"path": name} for name in names])):
        shares = tasks(given, is_costly=True)
        assert len(shares) == WORKERS
        assert [path[-8:].decode() for (path,) in values(shares, "path", schema_pb2.BYTES)] == names


def test_tensorflow_reads_a_shard_to_its_end_wherever_its_parts_meet(tmp_path):
    """It stops early at a gzip member whose trailer straddles its buffer of 256 KB."""
    noise = np.random.default_rng(0).bytes(1 << 18)
    for size in range((1 << 18) - 400, 1 << 18, 5):
        with gzip_stream.writing(path := str(tmp_path / "a.gz")) as append:
            for records in ([], [noise[:size]], [b"last"]):
                append(deflated_records(records))
        assert list(tf.compat.v1.io.tf_record_iterator(path, "GZIP")) == [noise[:size], b"last"]
    assert len(gzip.decompress((tmp_path / "a.gz").read_bytes())) == size + 4 + 2 * 16
