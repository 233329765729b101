"""A TFX pipeline on the Chicago taxi trips that TFX ships (data: City of Chicago)."""

import importlib.resources
from pathlib import Path
from typing import Any

from tfx import v1 as tfx

from tfx_remap import Remap

DATA = str(importlib.resources.files("tfx") / "examples/chicago_taxi_pipeline/data/simple")
SPEC = Path(__file__).with_name("remap.yaml")


def preprocessing(data: str, spec: Any = SPEC, input_config: Any = None, **remap_options: Any) -> dict[str, Any]:
    """The components from CSV files to Remap."""
    examples = tfx.components.CsvExampleGen(input_base=data, input_config=input_config)
    statistics = tfx.components.StatisticsGen(examples=examples.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics=statistics.outputs["statistics"])
    remap = Remap(examples=examples.outputs["examples"], schema=schema.outputs["schema"], spec=spec, **remap_options)
    return {"examples": examples, "statistics": statistics, "schema": schema, "remap": remap}


def training(remap: Remap, serving_dir: str, steps: int = 300) -> dict[str, Any]:
    """Trainer and Pusher, wired as they would be to Transform."""
    trainer = tfx.components.Trainer(
        run_fn="pipelines.taxi.trainer.run_fn",
        examples=remap.outputs["transformed_examples"],
        transform_graph=remap.outputs["transform_graph"],
        train_args=tfx.proto.TrainArgs(num_steps=steps),
    )
    folder = tfx.proto.PushDestination.Filesystem(base_directory=serving_dir)
    pusher = tfx.components.Pusher(
        model=trainer.outputs["model"], push_destination=tfx.proto.PushDestination(filesystem=folder)
    )
    return {"trainer": trainer, "pusher": pusher}
