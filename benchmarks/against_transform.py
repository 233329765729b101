"""Remap beside stock Transform, job by job. Outputs must be equal.

Usage: python -m benchmarks.against_transform [JOB...] [--seed S] [--runs N]
"""

import argparse
import functools
import importlib.metadata
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.harness import in_process, median_run, print_header, print_row, workload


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


_SCALED = tuple(f"num{i}" for i in range(4))
_COUNTS = (*(f"b{i}" for i in range(4)), *(f"i{i}" for i in range(13)))
JOBS = {
    "small": Job("tabular, 1,000 rows", "tabular", 1_000, 4, "tabular"),
    "tabular": Job("tabular, 1M rows", "tabular", 1_000_000, 10, "tabular"),
    "function": Job("own function, no spec: nine tft vocabularies, 1M rows", "tabular", 1_000_000, 3, "tabular", False),
    "scaled": Job(
        "own function, no spec: z-scores and hashes, 1M rows", "tabular", 1_000_000, 2, "scaled", False, _SCALED
    ),
    "clicks": Job("click log, 1M rows of 40 columns", "clicks", 1_000_000, 8, "clicks", approximate=_COUNTS),
    "sequences": Job("sequences, 500k rows", "sequences", 500_000, 12, "sequences"),
    "histories": Job("histories, 500k rows", "histories", 500_000, 8, "histories"),
    "sessions": Job("tf.SequenceExample, 300k rows", "sessions", 300_000, 5, "sessions"),
    "images": Job("images, 2,000, as floats", "images", 2_000, 6, "images", approximate=("boxes",)),
    "masks": Job("images and masks, 2,000", "masks", 2_000, 4, "masks"),
    "mapping": Job("a 1M-entry mapping, 200k rows", "mapping", 200_000, 8, "mapping"),
    # Transform needs 23 GB for this job with one worker. With two it is killed on a 24 GiB machine.
    "wide": Job("200 vocabularies, 50k rows", "wide", 50_000, 10, "wide", peer_workers=(1,)),
}
Run = dict[str, float]


def _stored_bytes(out: Path) -> int:
    return sum(path.stat().st_size for path in out.glob("transformed_examples/*/*.gz"))


def _execute(side: str, data: Path, out: Path, *options: object) -> Run:
    shutil.rmtree(out, ignore_errors=True)
    return in_process("execute", side, data, out, *options)


def _transform(job: Job, data: Path, out: Path, runs: int) -> list[Run]:
    """With each number of workers. Only the faster is run again."""
    measures = [
        functools.partial(_execute, "transform", data, out, "--function", job.function, "--workers", workers)
        for workers in job.peer_workers
    ]
    found = [measure() for measure in measures]
    best = min(range(len(found)), key=lambda i: found[i]["wall"])
    found[best] = median_run(measures[best], runs, found[best])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"Of {', '.join(JOBS)}. Default: all.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=3, help="For the median, where a run is under a minute.")
    args = parser.parse_args()
    print(f"TFX {importlib.metadata.version('tfx')}, {os.cpu_count()} cores. Wall seconds; every output was compared.")
    print_header(
        "Job",
        "Transform, 1 / 2 workers",
        "Remap",
        "Ratio",
        "Without start-up",
        "Target",
        "Peak MB, Transform / Remap",
        "File size",
    )
    with tempfile.TemporaryDirectory() as temp:
        peers: dict[Path, list[Run]] = {}
        start_up = None
        for name in dict.fromkeys(["small", *(args.jobs or JOBS)]):
            job = JOBS[name]
            data = workload(job.workload, job.rows, args.seed)
            theirs, ours = Path(temp, f"{data.name}-{job.function}"), Path(temp, "remap")
            if theirs not in peers:
                try:
                    peers[theirs] = _transform(job, data, theirs, args.runs)
                except MemoryError:
                    print_row([job.title, "killed: out of memory", *["-"] * 6])
                    continue
            walls = [run["wall"] for run in peers[theirs]]
            # On 1,000 rows, all that two workers add is their start, and most of that is their imports.
            start_up = max(walls[1] - walls[0], 0) if start_up is None else start_up
            options = [] if job.remap_has_spec else ["--function", job.function]
            remap = median_run(functools.partial(_execute, "remap", data, ours, *options), args.runs)
            in_process("compare", theirs, ours, *job.approximate)
            print_row(
                [
                    job.title,
                    " / ".join(f"{wall:.1f}" for wall in walls),
                    f"{remap['wall']:.1f}",
                    f"**{min(walls) / remap['wall']:.1f}x**",
                    f"{min([walls[0], *(wall - start_up for wall in walls[1:])]) / remap['wall']:.1f}x",
                    f"{job.target}x",
                    f"{peers[theirs][0]['peak_mb']:,.0f} / {remap['peak_mb']:,.0f}",
                    f"{_stored_bytes(ours) / _stored_bytes(theirs) - 1:+.0%}",
                ]
            )


if __name__ == "__main__":
    main()
