"""Runs the taxi pipeline under BeamDagRunner, and sends a raw request to the pushed model.

Usage: python -m pipelines.taxi.demo [FOLDER]
"""

import itertools
import os
import sys
import time
from pathlib import Path
from typing import Any

from tfx_remap.cli import printing, terminal

SHOWN = {
    "payment": "payment_type",
    "company": "company",
    "area": "pickup_community_area",
    "trip_seconds": "trip_seconds",
}
REQUEST = {"company": "Taxi Affiliation Services", "pickup_community_area": 76, "fare": 38.5}


def run_pipeline(root: Path) -> None:
    from apache_beam.options.pipeline_options import StandardOptions
    from tfx import v1 as tfx
    from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner

    from pipelines.taxi import pipeline
    from tfx_remap.compat import LOCAL_RUNNER

    # BeamDagRunner and TFX's own components name no runner, and Beam's default may want a download.
    StandardOptions.DEFAULT_RUNNER = LOCAL_RUNNER
    components = pipeline.preprocessing(pipeline.DATA)
    components |= pipeline.training(components["remap"], str(root / "serving"))
    metadata = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(root / "metadata.sqlite"))
    BeamDagRunner().run(tfx.dsl.Pipeline("taxi", str(root), metadata, list(components.values())))


def _rows(folder: Path) -> Any:
    import tensorflow as tf

    for record in tf.data.TFRecordDataset(sorted(map(str, folder.glob("Split-train/*"))), "GZIP").as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        yield {name: list(getattr(f, f.WhichOneof("kind") or "bytes_list").value) for name, f in features.items()}


def show_results(root: Path) -> None:
    import tensorflow as tf

    def artifact(pattern: str) -> Path:
        return max(root.glob(f"{pattern}/[0-9]*"), key=lambda path: int(path.name))

    pairs = zip(_rows(artifact("CsvExampleGen/examples")), _rows(artifact("Remap/transformed_examples")), strict=True)
    by_kind = {
        (tuple(raw["payment_type"]), bool(raw["company"])): (raw, row) for raw, row in itertools.islice(pairs, 300)
    }
    sources = {name: [source] for name, source in SHOWN.items()}
    printing.print_rows(
        [(raw, {name: row[name] for name in SHOWN}) for raw, row in list(by_kind.values())[:4]], sources
    )
    places = {name: artifact(f"Remap/{name}") for name in ("transform_graph", "transformed_examples")}
    places |= {"report": artifact("Remap/report") / "report.html", "pushed model": artifact("serving")}
    for name, path in places.items():
        print(f"{name:22}{os.path.relpath(path)}")

    example = tf.train.Example()
    for name, value in REQUEST.items():
        kind = {str: "bytes_list", int: "int64_list", float: "float_list"}[type(value)]
        getattr(example.features.feature[name], kind).value.append(value.encode() if isinstance(value, str) else value)
    model = tf.saved_model.load(str(places["pushed model"]))
    answer = model.signatures["serving_default"](examples=tf.constant([example.SerializeToString()]))
    print(f"\nRaw request: {REQUEST}")
    print(f"Predicted payment: {answer['class_name'][0, 0].numpy().decode()} ({answer['scores'].numpy().max():.0%})")


def main() -> None:
    root = Path(sys.argv[1] if sys.argv[1:] else f"out/taxi-{time.strftime('%Y%m%d-%H%M%S')}").absolute()
    print("Running ExampleGen, StatisticsGen, SchemaGen, Remap, Trainer and Pusher on 15,000 taxi trips.\n", flush=True)
    with terminal.quiet_libraries():
        run_pipeline(root)
        show_results(root)


if __name__ == "__main__":
    main()
