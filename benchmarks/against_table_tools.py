"""Remap beside what people use on tables outside TFX: CSV or Parquet in, Parquet out. Outputs must agree.

Usage: python -m benchmarks.against_table_tools [--rows N] [--seed S] [--runs N]

The job learns eight vocabularies, relabels a class and keeps four floats. Each side runs in a fresh process, with
imports left out. scikit-learn keeps a fitted transform, as Remap does, and is the peer. Polars keeps none, and marks
the limit.
"""

import argparse
import functools
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.harness import in_process, median_run, peak_mb, print_header, print_row

CARDINALITIES = (8, 40, 200, 1_000, 5_000, 20_000, 100_000, 1_000_000)
TEXTS = [f"cat{c}" for c in range(len(CARDINALITIES))]
NEW_LABELS = dict(enumerate([0, 6, 1, 2, 3, 4, 9, 5, 7, 8]))
Job = Callable[[Path, Path], object]


def write_table(path: Path, rows: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    columns = {
        name: pc.binary_join_element_wise(name, pa.array(rng.zipf(1.2, rows) % n * 7919).cast(pa.string()), "_")
        for name, n in zip(TEXTS, CARDINALITIES, strict=True)
    }
    columns["label"] = rng.integers(0, 10, rows)
    columns.update({f"num{c}": rng.normal(size=rows).astype("f4") for c in range(4)})
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))
    elif path.suffix == ".jsonl":
        import polars as pl

        pl.from_arrow(pa.table(columns)).write_ndjson(path)
    else:
        pq.write_table(pa.table(columns), path, row_group_size=100_000)


def remap() -> Job:
    from tfx_remap import run

    features = {name: {"steps": ["vocabulary"]} for name in TEXTS}
    spec = {"features": {**features, "label": {"steps": [{"relabel": {"mapping": NEW_LABELS}}]}}, "labels": ["label"]}
    return lambda source, out: run(spec, source, out, output_format="parquet")


def sklearn() -> Job:
    import pandas as pd
    from sklearn.preprocessing import OrdinalEncoder

    def job(source: Path, out: Path) -> None:
        table = pd.read_csv(source) if source.suffix == ".csv" else pd.read_parquet(source)
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, dtype="int64")
        table[TEXTS] = encoder.fit_transform(table[TEXTS])
        table["label"] = table["label"].map(NEW_LABELS)
        table.to_parquet(out)

    return job


def polars() -> Job:
    import polars as pl

    def job(source: Path, out: Path) -> None:
        rows = pl.scan_csv(source) if source.suffix == ".csv" else pl.scan_parquet(source)
        texts, columns = rows.select(TEXTS).collect(), [pl.col("label").replace_strict(NEW_LABELS)]
        for name in TEXTS:
            known = texts[name].value_counts().sort(["count", name], descending=True)[name]
            columns.append(pl.col(name).cast(pl.Enum(known)).to_physical().cast(pl.Int64))
        rows.with_columns(columns).sink_parquet(out)

    return job


SIDES = {"remap": remap, "sklearn": sklearn, "polars": polars}


def measure(side: str, source: Path) -> dict[str, float]:
    shutil.rmtree(source.parent / side, ignore_errors=True)
    return in_process("against_table_tools", "--time", side, source)


def _require_agreement(folder: Path) -> None:
    """Polars gives the same ids. scikit-learn sorts its own, so they must match one to one."""
    ours = pq.read_table(folder / "remap/transformed_examples/Split-train")
    same, sorted_ids = pq.read_table(folder / "polars"), pq.read_table(folder / "sklearn")
    for name in ours.column_names:
        found = ours[name].to_numpy()
        np.testing.assert_array_equal(found, same[name].to_numpy().astype(found.dtype), name)
        theirs = sorted_ids[name].to_numpy()
        if name in TEXTS:
            renumbered = np.zeros(found.max() + 1, np.int64)
            renumbered[found] = theirs
            found = renumbered[found] if len(renumbered) == theirs.max() + 1 else -found
        np.testing.assert_allclose(found, theirs, rtol=1e-6, err_msg=name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.time:
        side, source = args.time[0], Path(args.time[1])
        job, start = SIDES[side](), time.perf_counter()
        job(source, source.parent / side)
        print(json.dumps({"wall": time.perf_counter() - start, "peak_mb": peak_mb()}))
        return
    print_header(
        f"To Parquet, {args.rows:,} rows",
        "scikit-learn",
        "Remap",
        "Ratio",
        "Target",
        "Polars, the limit",
        "Peak MB, scikit-learn / Remap",
    )
    csv_wall = 0.0
    for suffix, title in (("parquet", "From Parquet"), ("csv", "From CSV"), ("jsonl", "From JSON Lines")):
        with tempfile.TemporaryDirectory() as temp:
            write_table(source := Path(temp, f"table.{suffix}"), args.rows, args.seed)
            ours = median_run(functools.partial(measure, "remap", source), args.runs)
            if suffix == "jsonl":
                ratio = f"{ours['wall'] / csv_wall:.1f}x the time of CSV"
                print_row([title, "", f"{ours['wall']:.1f}", ratio, "at most 1.6x", "", f"{ours['peak_mb']:,.0f}"])
                continue
            peer, limit = (median_run(functools.partial(measure, s, source), args.runs) for s in ("sklearn", "polars"))
            _require_agreement(Path(temp))
        csv_wall = ours["wall"]
        walls = [f"{peer['wall']:.1f}", f"{ours['wall']:.1f}", f"**{peer['wall'] / ours['wall']:.1f}x**"]
        print_row([title, *walls, "2x", f"{limit['wall']:.1f}", f"{peer['peak_mb']:,.0f} / {ours['peak_mb']:,.0f}"])


if __name__ == "__main__":
    main()
