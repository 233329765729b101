"""Remap beside stock Transform, job by job. Outputs must be equal.

Usage: python -m benchmarks.against_transform [JOB...] [--seed S]
"""

import argparse
import importlib.metadata
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import in_process, print_header, print_row, workload


@dataclass(frozen=True)
class Job:
    title: str
    workload: str
    rows: int
    target: int
    function: str
    remap_has_spec: bool = True
    approximate: tuple[str, ...] = ()
    peer_workers: tuple[int, ...] = (1, 2)


JOBS = {
    "tabular": Job("tabular, 1M rows", "tabular", 1_000_000, 5, "tabular"),
    "sequences": Job("sequences, 500k rows", "sequences", 500_000, 5, "sequences"),
    "images": Job("images, 2,000 photographs", "images", 2_000, 3, "images", approximate=("boxes",)),
    "small": Job("tabular, 1,000 rows", "tabular", 1_000, 4, "tabular"),
    # Transform needs 23 GB for this job with one worker. With two it is killed on a 24 GiB machine.
    "wide": Job("200 vocabularies, 50k rows", "wide", 50_000, 10, "wide", peer_workers=(1,)),
    "mapping": Job("a 1M-entry mapping, 200k rows", "mapping", 200_000, 5, "mapping"),
    "scaled": Job(
        "own function, no spec: z-scores and hashes, 1M rows",
        "tabular",
        1_000_000,
        2,
        "scaled",
        False,
        approximate=tuple(f"num{i}" for i in range(4)),
    ),
    "function": Job("own function, no spec: nine tft vocabularies, 1M rows", "tabular", 1_000_000, 2, "tabular", False),
}


def _stored_bytes(out: Path) -> int:
    return sum(path.stat().st_size for path in out.glob("transformed_examples/*/*.gz"))


def _transform(job: Job, data: Path, out: Path, workers: int) -> dict[str, float]:
    return in_process(
        "execute", "transform", data, out / str(workers), "--function", job.function, "--workers", workers
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"Of {', '.join(JOBS)}. Default: all.")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"TFX {importlib.metadata.version('tfx')}, {os.cpu_count()} cores. Wall seconds; every output was compared.")
    print_header(
        "Job", "Transform, 1 / 2 workers", "Remap", "Ratio", "Target", "Peak MB, Transform / Remap", "File size"
    )
    with tempfile.TemporaryDirectory() as temp:
        peers = {}
        for name in args.jobs or JOBS:
            job = JOBS[name]
            data = workload(job.workload, job.rows, args.seed)
            theirs, ours = Path(temp, f"{data.name}-{job.function}"), Path(temp, name)
            if theirs not in peers:
                try:
                    peers[theirs] = [_transform(job, data, theirs, workers) for workers in job.peer_workers]
                except MemoryError:
                    print_row([job.title, "killed: out of memory", *["-"] * 5])
                    continue
            walls = [run["wall"] for run in peers[theirs]]
            remap = in_process(
                "execute", "remap", data, ours, *([] if job.remap_has_spec else ["--function", job.function])
            )
            in_process("compare", theirs / "1", ours, *job.approximate)
            print_row(
                [
                    job.title,
                    " / ".join(f"{wall:.1f}" for wall in walls),
                    f"{remap['wall']:.1f}",
                    f"**{min(walls) / remap['wall']:.1f}x**",
                    f"{job.target}x",
                    f"{peers[theirs][0]['peak_mb']:,.0f} / {remap['peak_mb']:,.0f}",
                    f"{_stored_bytes(ours) / _stored_bytes(theirs / '1') - 1:+.0%}",
                ]
            )


if __name__ == "__main__":
    main()
