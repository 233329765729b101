"""What a user waits for: whole processes, imports included, through the command line and the component."""

import functools
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import scaling
from benchmarks.harness import print_header, print_row, run_python, workload

SMALL, LARGE = 1_000, scaling.ROWS

_PIPELINE = """
import sys
from tfx import v1 as tfx
from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner
from tfx_remap import Remap
from tfx_remap.compat import LOCAL_RUNNER

data, root = sys.argv[1:]
kinds = tfx.types.standard_artifacts
examples = tfx.dsl.Importer(f"{data}/examples", kinds.Examples, properties={"split_names": '["train", "eval"]'})
schema = tfx.dsl.Importer(f"{data}/schema", kinds.Schema).with_id("schema")
remap = Remap(examples.outputs["result"], schema.outputs["result"], f"{data}/remap.yaml")
store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{root}/metadata.sqlite")
BeamDagRunner([f"--runner={LOCAL_RUNNER}"]).run(tfx.dsl.Pipeline("bench", root, store, [examples, schema, remap]))
"""


def _component(rows: int, folder: Path) -> list[object]:
    return ["-c", _PIPELINE, workload("tabular", rows, scaling.SEED), folder]


def _command(prepare: Callable[[int, Path], scaling.Arguments], rows: int, folder: Path) -> list[object]:
    (folder / "data").mkdir()
    arguments = prepare(rows, folder / "data")
    (folder / "remap.json").write_text(json.dumps(arguments["spec"]))
    schema = ["--schema", arguments["schema"]] if arguments.get("schema") else []
    program = Path(sys.executable).with_name("tfx-remap")
    return [program, "run", folder / "remap.json", "--input", arguments["input"], "--output", folder / "out", *schema]


def _seconds(prepare: Callable[[int, Path], list[object]], rows: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        args = prepare(rows, Path(folder))
        start = time.perf_counter()
        run_python(*args)
        return f"{time.perf_counter() - start:.1f}"


def main() -> None:
    formats: dict[str, Callable[[int, Path], scaling.Arguments]] = {
        "TFRecord": lambda rows, _: scaling.tabular(rows),
        **{suffix: functools.partial(scaling.table, suffix) for suffix in ("csv", "jsonl", "parquet")},
        "photographs, a hundredth as many": lambda rows, folder: scaling.photographs(rows // 100, None, folder),
    }
    cases: dict[str, Callable[[int, Path], list[object]]] = {
        "Component under BeamDagRunner, TFRecord": _component,
        **{f"Command line, {name}": functools.partial(_command, prepare) for name, prepare in formats.items()},
    }
    print_header("Wall seconds of the whole process", f"{SMALL:,} rows", f"{LARGE:,} rows")
    for name, prepare in cases.items():
        print_row([name, _seconds(prepare, SMALL), _seconds(prepare, LARGE)])


if __name__ == "__main__":
    main()
