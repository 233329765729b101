"""How a run copes with more rows, other layouts and formats, bad rows and many photographs.

Usage: python -m benchmarks.scaling [CASE...]

Each case is `tfx_remap.run` in a fresh process, on data with another seed than the main benchmark's.
"""

import contextlib
import csv
import functools
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import yaml

from benchmarks import workloads
from benchmarks.harness import in_process, peak_mb, print_header, print_row, workload
from tfx_remap import run
from tfx_remap.formats import tfrecord
from tfx_remap.report import page, summary
from tfx_remap.report.tally import Tally

SEED, ROWS = 7, 300_000
Arguments = dict[str, Any]


def tabular(rows: int = ROWS, **changes: Any) -> Arguments:
    data = workload("tabular", rows, SEED)
    spec = yaml.safe_load((data / "remap.yaml").read_text())
    return {"spec": spec, "input": str(data / "examples"), "schema": str(data / "schema"), **changes}


def _records() -> list[bytes]:
    files = map(str, sorted(workload("tabular", ROWS, SEED).glob("examples/*/*")))
    return [record for batch in tf.data.TFRecordDataset(list(files), "GZIP").batch(9999) for record in batch.numpy()]


def _write(folder: Path, groups: Iterable[list[bytes]]) -> str:
    for number, records in enumerate(groups):
        (folder / f"{number}.gz").write_bytes(tfrecord.compressed(records))
    return str(folder)


def ten_times(folder: Path) -> Arguments:
    for path in workload("tabular", ROWS, SEED).glob("examples/*/*"):
        (folder / path.parent.name).mkdir(exist_ok=True)
        for copy in range(10):
            os.symlink(path, folder / path.parent.name / f"{copy}{path.name}")
    return tabular(input=str(folder))


def one_huge_file(folder: Path) -> Arguments:
    (folder / "all.gz").write_bytes(tfrecord.compressed(_records()) * 10)
    return tabular(input=str(folder))


def tiny_files(folder: Path) -> Arguments:
    records = _records()
    return tabular(input=_write(folder, (records[i : i + 60] for i in range(0, ROWS, 60))))


def bad_rows(spoil: Callable[[bytes], bytes] | None, folder: Path) -> Arguments:
    records = _records()
    for i in np.flatnonzero(np.random.default_rng(SEED).random(ROWS) < 0.01) if spoil else []:
        records[i] = spoil(records[i])  # type: ignore[misc]
    arguments = tabular(input=_write(folder, [records]))
    return {**arguments, "spec": {**arguments["spec"], "max_bad_rows": 0.02}}


def _with_label(value: Any) -> Callable[[bytes], bytes]:
    return lambda record: record + workloads.serialize({"label": [value]})  # the later entry wins


def table(suffix: str, count: int, folder: Path) -> Arguments:
    rows = [
        {name: "|".join(map(bytes.decode, v)) if isinstance(v[0], bytes) else round(v[0], 6) for name, v in row.items()}
        for row in workloads.tabular(np.random.default_rng(SEED), count)
    ]
    path = folder / f"rows.{suffix}"
    if suffix == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif suffix == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]))
            writer.writeheader()
            writer.writerows(rows)
    arguments = tabular(input=str(path), schema=None)
    arguments["spec"]["features"]["tags"]["steps"].insert(0, {"split": {"separator": "|"}})
    return arguments


def shaped(
    rows: int, make: Callable[[np.random.Generator], workloads.Row], steps: list[Any], folder: Path
) -> Arguments:
    rng = np.random.default_rng(SEED)
    records = [workloads.serialize(make(rng)) for _ in range(rows)]
    return {"spec": {"features": {"x": {"steps": steps}}}, "input": _write(folder, [records])}


def photographs(count: int, corrupt_share: float | None, folder: Path) -> Arguments:
    rng = np.random.default_rng(SEED)
    for i, row in enumerate(workloads.images(rng, count)):
        (folder / f"class{i % 20}").mkdir(exist_ok=True)
        jpeg = row["image"][0]
        (folder / f"class{i % 20}/{i}.jpg").write_bytes(
            jpeg[: len(jpeg) // 2] if rng.random() < (corrupt_share or 0) else jpeg
        )
    features = {
        "image": {"steps": ["decode_image", {"resize": {"size": [224, 224]}}]},
        "label": {"from": "path", "steps": [{"path_part": {"index": -2}}, "vocabulary"]},
    }
    spec = {"features": features, "labels": ["label"], "max_bad_rows": 0 if corrupt_share is None else 0.03}
    return {"spec": spec, "input": str(folder)}


CASES: dict[str, Callable[[Path], Arguments]] = {
    "tabular": lambda _: tabular(),
    "tabular, ten times the rows": ten_times,
    "the same in one file": one_huge_file,
    "tabular in 5,000 files": tiny_files,
    "max_bad_rows, no bad row": functools.partial(bad_rows, None),
    "1% unknown labels": functools.partial(bad_rows, _with_label(77)),
    "1% of the wrong type": functools.partial(bad_rows, _with_label(b"seven")),
    "1% unparsable": functools.partial(bad_rows, lambda record: record[:-3]),
    **{f"{suffix}, schema inferred": functools.partial(table, suffix, ROWS) for suffix in ("csv", "jsonl", "parquet")},
    "strings of 20 kB": functools.partial(
        shaped, 10_000, lambda rng: {"x": [rng.bytes(10_000).hex().encode()]}, ["vocabulary"]
    ),
    "lists of 20,000": functools.partial(
        shaped,
        1_000,
        lambda rng: {"x": rng.integers(5000, size=20_000).tolist()},
        [{"strip": {"every": 3}}, "vocabulary"],
    ),
    "rows of 2,000 features": functools.partial(
        shaped,
        2_000,
        lambda rng: {"x": [b"a"], **{f"f{i}": [v] for i, v in enumerate(rng.random(2000).tolist())}},
        ["vocabulary"],
    ),
    "photographs by path": functools.partial(photographs, 20_000, None),
    "photographs, max_bad_rows": functools.partial(photographs, 2_000, 0),
    "photographs, 1% corrupt": functools.partial(photographs, 2_000, 0.01),
}


@contextlib.contextmanager
def _timing_the_report() -> Iterator[list[float]]:
    """The CPU seconds of each call that counts for the report or renders it."""
    spent: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any) -> Any:
            start = time.thread_time()
            result = function(*args)
            spent.append(time.thread_time() - start)
            return result

        return wrapper

    parts = [(Tally, name) for name in ("add", "count_inputs", "count_probes", "count_rejection", "sample_images")]
    for owner, name in [*parts, (summary, "summarize"), (page, "render")]:
        setattr(owner, name, timed(getattr(owner, name)))
    yield spent


def _measure(arguments: Arguments) -> dict[str, float]:
    with _timing_the_report() as spent:
        wall, cpu = time.perf_counter(), time.process_time()
        report = run(**arguments)
    return {
        "rows": sum(split["rows_in"] for split in report["splits"].values()),
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "report": sum(spent) / (time.process_time() - cpu),
        "peak_mb": peak_mb(),
    }


def main(wanted: list[str]) -> None:
    print_header("Case", "Rows", "Wall seconds", "Peak MB", "Report's share of CPU")
    for name, prepare in CASES.items():
        if not wanted or any(text in name for text in wanted):
            with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as out:
                found = in_process("scaling", "--measure", json.dumps({**prepare(Path(data)), "output": out}))
            print_row(
                [
                    name,
                    f"{found['rows']:,}",
                    f"{found['wall']:.1f}",
                    f"{found['peak_mb']:,.0f}",
                    f"{found['report']:.1%}",
                ]
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        print(json.dumps(_measure(json.loads(sys.argv[2]))))
    else:
        main(sys.argv[1:])
