"""The demo under BeamDagRunner, and the same pipeline as compiled Kubeflow tasks."""

import json
import shutil

import pytest
from helpers import python, rows_in, snippets, unordered

from pipelines.taxi import kubeflow, pipeline

SERVES_WHAT_WAS_STORED = """
import glob, sys
import tensorflow as tf, tensorflow_transform as tft
graph, total = tft.TFTransformOutput(sys.argv[1]), 0
for split in ("train", "eval"):
    files = (sorted(glob.glob(f"{folder}/Split-{split}/*")) for folder in sys.argv[2:])
    raw, stored = (next(iter(tf.data.TFRecordDataset(names, "GZIP").batch(99999))) for names in files)
    served = graph.transform_raw_features(tf.io.parse_example(raw, graph.raw_feature_spec()))
    sides = dict(served), tf.io.parse_example(stored, graph.transformed_feature_spec())
    assert sides[0].keys() == sides[1].keys()
    for one, other in zip(*(tf.nest.flatten(side, expand_composites=True) for side in sides), strict=True):
        assert one.numpy().tolist() == other.numpy().tolist()
    total += len(raw)
assert "tfx_remap" not in sys.modules
print(total)
"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    return root, python("-m", "pipelines.taxi.demo", root)


def only(root, name):
    (path,) = (root / name).glob("[0-9]*")
    return path


def test_the_demo_ends_with_a_class_name_and_no_log_noise(demo):
    _, done = demo
    assert done.stdout.splitlines()[-1].startswith(("Predicted payment: cash", "Predicted payment: card"))
    assert len((done.stdout + done.stderr).splitlines()) < 40


def test_the_moved_graph_serves_every_stored_row(demo, tmp_path):
    root, _ = demo
    shutil.copytree(only(root, "Remap/transform_graph"), tmp_path / "moved")
    data = only(root, "CsvExampleGen/examples"), only(root, "Remap/transformed_examples")
    assert python("-c", SERVES_WHAT_WAS_STORED, tmp_path / "moved", *data).stdout.split() == ["15002"]


def test_the_manual_s_training_snippet_runs_and_its_export_verifies(demo, tmp_path, monkeypatch):
    for name in ("transform_graph", "transformed_examples"):
        shutil.copytree(only(demo[0], f"Remap/{name}"), tmp_path / "out" / name)
    shutil.copytree(only(demo[0], "CsvExampleGen/examples"), tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    training, _, verifying, _ = snippets("docs/serving.md", "python")
    exec(training + verifying, names := {})
    assert names["result"].rows == 2000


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


def test_compiled_kubeflow_tasks_give_the_same_examples(demo, tmp_path):
    kubeflow.compile_pipeline("image", str(tmp_path), pipeline.DATA, str(tmp_path / "taxi.json"))
    job = json.loads((tmp_path / "taxi.json").read_text())
    finished = {"parameters": {"spec": str(pipeline.SPEC)}}
    for name in ("CsvExampleGen", "StatisticsGen", "SchemaGen", "Remap", "Trainer", "Pusher"):
        run_task(name, job["pipelineSpec"], tmp_path, finished)
    assert finished.keys() - {"parameters"} == job["pipelineSpec"]["root"]["dag"]["tasks"].keys()
    for split in ("train", "eval"):
        expected = rows_in(only(demo[0], "Remap/transformed_examples"), split)
        assert unordered(rows_in(tmp_path / "Remap/transformed_examples", split)) == unordered(expected)
    assert finished["Remap"]["report"]["metadata"]["rows_out"] == 15002
    assert list(tmp_path.glob("serving/*/saved_model.pb"))
