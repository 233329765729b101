"""Compiles the taxi pipeline for Kubeflow Pipelines or Vertex AI. docs/cloud.md has the whole recipe.

Usage: python -m pipelines.taxi.kubeflow --image IMAGE --root URI --data URI [--dataflow PROJECT REGION]
"""

import argparse
from collections.abc import Sequence

from tfx import v1 as tfx
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as kubeflow

from pipelines.taxi import pipeline
from tfx_remap.compat import LOCAL_RUNNER


def beam_args(image: str, root: str, dataflow: Sequence[str] | None) -> list[str]:
    """One image serves the tasks and the Beam workers, so nothing is installed at run time."""
    args = [f"--sdk_container_image={image}", "--sdk_location=container"]
    if not dataflow:
        return [*args, f"--runner={LOCAL_RUNNER}"]
    project, region = dataflow
    cloud = [f"--project={project}", f"--region={region}", f"--temp_location={root}/tmp", "--disk_size_gb=50"]
    return [*args, "--runner=DataflowRunner", "--experiments=use_runner_v2", *cloud]


def compile_pipeline(image: str, root: str, data: str, output: str, dataflow: Sequence[str] | None = None) -> None:
    # Each run is given its spec, as text or as a URI.
    spec = tfx.dsl.experimental.RuntimeParameter("spec", ptype=str)
    components = pipeline.preprocessing(data, spec)
    components |= pipeline.training(components["remap"], f"{root}/serving")
    runner = kubeflow.KubeflowV2DagRunner(
        kubeflow.KubeflowV2DagRunnerConfig(default_image=image, use_pipeline_spec_2_1=True), output_filename=output
    )
    runner.run(
        tfx.dsl.Pipeline(
            "taxi", root, components=list(components.values()), beam_pipeline_args=beam_args(image, root, dataflow)
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image", required=True, help="Built from pipelines/Dockerfile.")
    parser.add_argument("--root", required=True, help="The pipeline root.")
    parser.add_argument("--data", required=True, help="The folder with the taxi CSV file.")
    parser.add_argument("--output", default="taxi.json", help="A .json name for Vertex, .yaml for Kubeflow Pipelines.")
    parser.add_argument("--dataflow", nargs=2, metavar=("PROJECT", "REGION"))
    compile_pipeline(**vars(parser.parse_args()))
