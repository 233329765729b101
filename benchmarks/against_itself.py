"""How Remap's own costs grow: with distinct tokens, with rows in each format, and over a bare import.

Usage: python -m benchmarks.against_itself [tokens] [rows] [start] [--runs N]
"""

import argparse
import functools
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks import against_table_tools as tables
from benchmarks.harness import in_process, median_run, print_header, print_row, run_python

SPEC = {"features": {"cat*": {"steps": ["vocabulary"]}}}
Run = dict[str, float]


def _run(spec: dict[str, Any], source: Path, output_format: str = "parquet") -> Run:
    arguments = {"spec": spec, "input": str(source), "output": str(source.parent / "out"), "overwrite": True}
    return in_process("scaling", "--measure", json.dumps({**arguments, "output_format": output_format}))


def tokens(folder: Path, runs: int) -> None:
    print_header("Distinct tokens", "CPU seconds, 500k / 5M", "Growth", "Target", "Peak MB at 5M", "Target")
    for count in (500_000, 5_000_000):
        numbers = pa.array(np.random.default_rng(0).permutation(count) * 7919).cast(pa.string())
        pq.write_table(pa.table({"x": pc.binary_join_element_wise("token", numbers, "_")}), folder / f"{count}.parquet")
    for title, options in (("All kept", {}), ("`top_k: 10000`", {"top_k": 10_000})):
        spec = {"features": {"x": {"steps": [{"vocabulary": options}]}}}
        few, many = (
            median_run(functools.partial(_run, spec, folder / f"{count}.parquet"), runs)
            for count in (500_000, 5_000_000)
        )
        cpu = f"{few['cpu']:.1f} / {many['cpu']:.1f}"
        print_row([title, cpu, f"{many['cpu'] / few['cpu']:.1f}x", "11x", f"{many['peak_mb']:,.0f}", "2,048"])


def rows(folder: Path, runs: int) -> None:
    """Hashes, since a vocabulary grows with the rows by itself."""
    print_header("Ten times the rows", "Wall seconds, 400k / 4M", "Growth", "Peak MB", "Growth")
    spec = {
        "features": {"cat*": {"steps": [{"hash": {"buckets": 1000}}]}, "num0": {"steps": [{"scale": {"to": "unit"}}]}}
    }
    for suffix in ("tfrecord", "parquet", "csv", "jsonl"):
        found = []
        for count in (400_000, 4_000_000):
            with tempfile.TemporaryDirectory(dir=folder) as temp:
                source = Path(temp, f"table.{suffix.replace('tfrecord', 'parquet')}")
                tables.write_table(source, count, seed=3)
                if suffix == "tfrecord":
                    _run({}, source, "tfrecord")
                    source = (source.parent / "out/transformed_examples").rename(source.parent / "examples")
                found.append(median_run(functools.partial(_run, spec, source), runs))
        cells = [
            cell
            for key, digits in (("wall", 1), ("peak_mb", 0))
            for cell in (
                " / ".join(f"{run[key]:,.{digits}f}" for run in found),
                f"{found[1][key] / found[0][key]:.2f}x",
            )
        ]
        print_row([suffix, *cells])


def _process(*args: object) -> Run:
    start = time.perf_counter()
    run_python(*args)
    return {"wall": time.perf_counter() - start}


def start(folder: Path, runs: int) -> None:
    print_header("Whole process", "`import tensorflow`", "`tfx-remap run`", "More", "Target")
    tables.write_table(folder / "rows.csv", 1000, seed=3)
    (folder / "remap.json").write_text(json.dumps(SPEC))
    command = [
        Path(sys.executable).with_name("tfx-remap"),
        "run",
        folder / "remap.json",
        "--input",
        folder / "rows.csv",
    ]
    bare = median_run(functools.partial(_process, "-c", "import tensorflow"), runs)["wall"]
    ours = median_run(functools.partial(_process, *command, "--output", folder / "small", "--overwrite"), runs)["wall"]
    print_row(["1,000 rows of CSV", f"{bare:.1f}", f"{ours:.1f}", f"{ours - bare:.1f} s", "2.5 s"])


if __name__ == "__main__":
    parts = {"tokens": tokens, "rows": rows, "start": start}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(parts)}. Default: all.")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    for name in args.parts or parts:
        with tempfile.TemporaryDirectory() as temp:
            parts[name](Path(temp), args.runs)
