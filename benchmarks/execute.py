"""Runs one executor once, and prints its wall time, CPU time and peak memory as JSON.

Usage: python -m benchmarks.execute {transform,remap} DATA OUT [--function NAME] [--workers N]

Imports are left out of the time. Statistics are off, and a function is named by its import
path, so neither side pays for a wheel build.
"""

import argparse
import importlib
import json
import os
import time
from pathlib import Path
from typing import Any

from tfx.components.transform import executor as transform
from tfx.types import standard_artifacts as artifacts

from benchmarks.harness import peak_mb
from tfx_remap import Report
from tfx_remap.compat import LOCAL_RUNNER
from tfx_remap.component import executor as remap


def _artifact(kind: Any, uri: Path) -> list[Any]:
    artifact = kind()
    artifact.uri = str(uri)
    return [artifact]


def execute(side: str, data: Path, out: Path, function: str | None, workers: int) -> dict[str, float]:
    inputs = {
        "examples": _artifact(artifacts.Examples, data / "examples"),
        "schema": _artifact(artifacts.Schema, data / "schema"),
    }
    inputs["examples"][0].split_names = json.dumps(["train", "eval"])
    if "##SEQUENCE##" in (data / "schema/schema.pbtxt").read_text():
        inputs["examples"][0].set_string_custom_property("payload_format", "FORMAT_TF_SEQUENCE_EXAMPLE")
    kinds = {"transform_graph": artifacts.TransformGraph, "transformed_examples": artifacts.Examples}
    properties: dict[str, Any] = {"spec": str(data / "remap.yaml")}
    if function:
        importlib.import_module("benchmarks.stock_transform")
        properties = {"preprocessing_fn": f"benchmarks.stock_transform.{function}", "disable_statistics": 1}
    beam_args = [f"--runner={LOCAL_RUNNER}"] if side == "transform" else []
    if workers > 1:
        beam_args += [f"--direct_num_workers={workers}", "--direct_running_mode=multi_processing"]
    if side == "remap":
        kinds.update(rejected_examples=artifacts.Examples, report=Report)
    outputs = {name: _artifact(kind, out / name) for name, kind in kinds.items()}
    executor_class = (transform if side == "transform" else remap).Executor
    # TFX packs itself for workers when an executor is made. That is left out of the time too.
    executor = executor_class(
        executor_class.Context(beam_pipeline_args=beam_args, tmp_dir=str(out / "tmp"), unique_id="1")
    )
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    executor.Do(inputs, outputs, properties)
    return {
        "wall": time.perf_counter() - wall,
        "cpu": sum(os.times()[:4]) - cpu,
        "peak_mb": peak_mb(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("side", choices=["transform", "remap"])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--function")
    parser.add_argument("--workers", type=int, default=1)
    print(json.dumps(execute(**vars(parser.parse_args()))))
