"""Runs components in pipelines, as Kubeflow tasks, and by their executor alone."""

import json

from helpers import python
from ml_metadata import metadata_store
from tfx import v1 as tfx
from tfx.types import standard_artifacts

from tfx_remap.component.component_spec import RemapSpec
from tfx_remap.component.executor import Executor


def run_pipeline(root, components, pipeline_root=None, **options):
    config = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(root / "metadata.sqlite"))
    tfx.orchestration.LocalDagRunner().run(
        tfx.dsl.Pipeline("test", pipeline_root or str(root), config, list(components), **options)
    )
    return metadata_store.MetadataStore(config)


def outputs(root, name):
    return sorted((path for path in (root / name).iterdir() if path.name.isdigit()), key=lambda path: int(path.name))


def importer(name, path, kind, **properties):
    return tfx.dsl.Importer(str(path), kind, properties=properties).with_id(name)


def latest(name, kind):
    strategy = tfx.dsl.experimental.LatestArtifactStrategy
    return tfx.dsl.Resolver(strategy_class=strategy, found=tfx.dsl.Channel(type=kind)).with_id(name)


def run_task(name, compiled, root, finished):
    """Does what the cluster does for one task: fills in its ExecutorInput and runs its commands."""
    task = compiled["root"]["dag"]["tasks"][name]
    component = compiled["components"][task["componentRef"]["name"]]
    container = compiled["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
    parameters = {
        key: finished["parameters"][given["componentInputParameter"]]
        if "componentInputParameter" in given
        else given["runtimeValue"]["constant"]
        for key, given in task["inputs"].get("parameters", {}).items()
    }
    sources = {key: given["taskOutputArtifact"] for key, given in task["inputs"].get("artifacts", {}).items()}
    inputs = {key: {"artifacts": [finished[s["producerTask"]][s["outputArtifactKey"]]]} for key, s in sources.items()}
    outputs = {
        key: {"name": f"{name}/{key}", "type": given["artifactType"], "uri": str(root / name / key)}
        for key, given in component["outputDefinitions"]["artifacts"].items()
    }
    result = root / name / "executor_output.json"
    for step in filter(None, [container.get("lifecycle", {}).get("preCacheCheck"), container]):
        described = {
            "artifacts": {key: {"artifacts": [artifact]} for key, artifact in outputs.items()},
            "outputFile": str(result),
        }
        given = json.dumps({"inputs": {"parameterValues": parameters, "artifacts": inputs}, "outputs": described})
        assert step["command"][0] == "python"
        python(*step["command"][1:], *(given if arg == "{{$}}" else arg for arg in step["args"]))
        for key, written in json.loads(result.read_text())["artifacts"].items():
            outputs[key]["metadata"] = written["artifacts"][0].get("metadata", {})
    finished[name] = outputs


def execute(examples, schema, output, context=None, **properties):
    """Writes each of the component's outputs but the statistics to its name under `output`."""
    inputs = {"examples": [standard_artifacts.Examples()], "schema": [standard_artifacts.Schema()]}
    inputs["examples"][0].uri, inputs["schema"][0].uri = str(examples), str(schema)
    inputs["examples"][0].split_names = '["train"]'
    made = {name: [kind.type()] for name, kind in RemapSpec.OUTPUTS.items() if "_transform_" not in name}
    for name, (artifact,) in made.items():
        artifact.uri = f"{output}/{name}"
    Executor(context).Do(inputs, made, properties)
