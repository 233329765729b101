"""What the benchmarks share: cached data, a fresh process for each measurement, and tables."""

import json
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

DATA = Path(tempfile.gettempdir()) / "tfx_remap_bench"


def run_python(*args: object) -> str:
    """Runs a fresh interpreter, and returns what it printed."""
    command = [sys.executable, *map(str, args)]
    done = subprocess.run(command, capture_output=True, errors="replace", check=False, cwd=Path(__file__).parent.parent)
    if done.returncode == -signal.SIGKILL:
        raise MemoryError(f"{' '.join(command)} was killed, most likely for lack of memory.")
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def in_process(module: str, *args: object) -> Any:
    """Runs a module of this package, and returns the JSON on its last line."""
    return json.loads((run_python("-m", f"benchmarks.{module}", *args).splitlines() or ["null"])[-1])


def peak_mb() -> float:
    """Of this process alone. getrusage would count what its parent held when it forked."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def workload(name: str, rows: int, seed: int = 0) -> Path:
    folder = DATA / f"{name}-{rows}-{seed}"
    if not folder.exists():
        DATA.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DATA) as temp:
            in_process("workloads", name, f"{temp}/data", "--rows", rows, "--seed", seed)
            Path(temp, "data").rename(folder)
    return folder


def median_run(
    measure: Callable[[], dict[str, float]], runs: int, first: dict[str, float] | None = None
) -> dict[str, float]:
    """The run of median wall time. One that takes a minute or more is not repeated."""
    found = [first or measure()]
    found += [measure() for _ in range(runs - 1 if found[0]["wall"] < 60 else 0)]
    return sorted(found, key=lambda run: run["wall"])[len(found) // 2]


def interleaved(actions: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """Median seconds. The actions take turns, so that a slow spell of the machine hits them alike."""
    times: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(rounds + 1):
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def print_header(*names: str) -> None:
    print()
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Sequence[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
