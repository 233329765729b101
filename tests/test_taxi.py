"""The demo under BeamDagRunner, and the same pipeline as compiled Kubeflow tasks."""

import json
import shutil

import pytest
import yaml
from google.protobuf import json_format
from helpers import python, rows_in, snippets, unordered
from kfp.pipeline_spec import pipeline_spec_pb2
from tfx_helpers import run_task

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


def test_the_form_for_kubeflow_pipelines_is_a_bare_pipeline_spec(tmp_path):
    kubeflow.compile_pipeline("image", str(tmp_path), pipeline.DATA, str(tmp_path / "taxi.yaml"))
    written = yaml.safe_load((tmp_path / "taxi.yaml").read_text())
    assert "Remap" in json_format.ParseDict(written, pipeline_spec_pb2.PipelineSpec()).root.dag.tasks
