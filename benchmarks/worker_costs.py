"""Measures what one remote worker spends on each gigabyte, from which docs/cloud.md works out a large job.

Usage: tools/with-fake-gcs python -m benchmarks.worker_costs [ROWS]

Without the fake GCS, the costs that need a bucket are left out.
"""

import json
import os
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import tfx_remap
from benchmarks import workloads
from tfx_remap import paths, publishing
from tfx_remap.formats import discovery, sharing

SPEC = {"features": {"cat*": {"steps": ["vocabulary"]}, "num*": {"steps": [{"scale": {"to": "z_score"}}]}}}
FILES = SHARDS = 300


def cpu_seconds(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def write_inputs(folder: Path, rows: int) -> dict[str, Path]:
    """The tabular job's rows, without their list."""
    made = list(workloads.tabular(np.random.default_rng(0), rows))
    table = pa.table({name: [row[name][0] for row in made] for name in made[0] if name != "tags"})
    types = {pa.binary(): pa.string(), pa.float64(): pa.float32()}
    table = table.cast(pa.schema([field.with_type(types.get(field.type, field.type)) for field in table.schema]))
    pa.csv.write_csv(table, folder / "rows.csv")
    pq.write_table(table, folder / "rows.parquet")
    tfx_remap.run({}, folder / "rows.parquet", folder / "copy")  # which also warms the process up
    (records,) = folder.glob("copy/transformed_examples/*/*")
    return {"CSV": folder / "rows.csv", "Parquet": folder / "rows.parquet", "Gzipped TFRecord": records}


def print_format_costs(folder: Path, rows: int) -> None:
    print("| Input | Bytes a row | CPU seconds a GB, both passes | CPU seconds a GB to hand on, each pass |")
    print("|---|---|---|---|")
    for name, path in write_inputs(folder, rows).items():
        size, schema = path.stat().st_size, folder / "copy/transform_graph/metadata"
        whole = cpu_seconds(lambda: tfx_remap.run(SPEC, path, folder / name, schema))  # noqa: B023
        share = sharing.Share(*discovery.find(path), hands_on=2, size=size)
        handing = cpu_seconds(lambda: list(share.handed_on()))  # noqa: B023
        print(f"| {name} | {size / rows:.0f} | {whole / size * 1e9:.0f} | {handing / size * 1e9:.0f} |")


def print_bucket_costs(folder: Path) -> None:
    for number in range(FILES):
        paths.write(f"gs://bucket/files/{number}", bytes(100))
    seconds = []
    for count in (1, FILES):
        (listing := folder / f"{count}.csv").write_text("path\n" + "".join(f"files/{n}\n" for n in range(count)))
        given = {"files": {"data": "path"}}, listing, folder / f"{count}-files"
        seconds.append(cpu_seconds(lambda: tfx_remap.run(*given, files_root="gs://bucket")))  # noqa: B023
    print(f"\nA 100-byte file under `files`: {(seconds[1] - seconds[0]) / (FILES - 1) * 1000:.1f} ms of CPU")
    with publishing.staging_for("gs://bucket/out") as staging:
        shards = {f"Split-train/{number}": f"{staging}/{number}" for number in range(SHARDS)}
        for path in shards.values():
            paths.write(path, b"rows")
        before = _requests()
        publishing.publish({publishing.EXAMPLES: shards}, "gs://bucket/out", staging, overwrite=False)
        print(f"Publishing a shard: {(_requests() - before) / SHARDS:.1f} requests")


def _requests() -> int:
    with urllib.request.urlopen(os.environ["FAKE_GCS"]) as answer:
        return json.load(answer)["requests"]


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # a remote worker has one thread
    with tempfile.TemporaryDirectory() as temporary:
        print_format_costs(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
        if "FAKE_GCS" in os.environ:
            print_bucket_costs(Path(temporary))
