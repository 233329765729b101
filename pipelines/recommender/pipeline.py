"""A TFX pipeline that retrains a recommender each day, on the last two days, from yesterday's ids and weights."""

from pathlib import Path
from typing import Any

from tfx import v1 as tfx
from tfx.proto import example_gen_pb2

from tfx_remap import Remap

HERE = Path(__file__).parent
WINDOW_DAYS = 2


def latest(name: str, artifact_type: Any) -> Any:
    """Finds nothing on the first day."""
    strategy = tfx.dsl.experimental.LatestArtifactStrategy
    return tfx.dsl.Resolver(strategy_class=strategy, found=tfx.dsl.Channel(type=artifact_type)).with_id(name)


def daily(root: Path, steps: int) -> Any:
    """Reads the newest folder root/data/day-N."""
    days = example_gen_pb2.Input(splits=[example_gen_pb2.Input.Split(name="all", pattern="day-{SPAN}/*")])
    today = tfx.components.ImportExampleGen(input_base=str(root / "data"), input_config=days)
    window = tfx.dsl.Resolver(
        strategy_class=tfx.dsl.experimental.SpanRangeStrategy,
        config={"range_config": tfx.proto.RangeConfig(rolling_range=tfx.proto.RollingRange(num_spans=WINDOW_DAYS))},
        examples=tfx.dsl.Channel(type=tfx.types.standard_artifacts.Examples, producer_component_id=today.id),
    ).with_id("window")
    window.add_upstream_node(today)
    schema = tfx.components.ImportSchemaGen(schema_file=str(HERE / "schema.pbtxt"))
    graph = latest("latest_graph", tfx.types.standard_artifacts.TransformGraph)
    model = latest("latest_model", tfx.types.standard_artifacts.Model)
    remap = Remap(
        examples=window.outputs["examples"],
        schema=schema.outputs["schema"],
        spec=HERE / "remap.yaml",
        previous_graph=graph.outputs["found"],
    )
    trainer = tfx.components.Trainer(
        run_fn="pipelines.recommender.trainer.run_fn",
        examples=remap.outputs["transformed_examples"],
        transform_graph=remap.outputs["transform_graph"],
        base_model=model.outputs["found"],
        train_args=tfx.proto.TrainArgs(num_steps=steps),
    )
    return tfx.dsl.Pipeline(
        pipeline_name="recommender",
        pipeline_root=str(root),
        components=[today, window, schema, graph, model, remap, trainer],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(str(root / "mlmd.db")),
    )
