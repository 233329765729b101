"""The component in real pipelines, under LocalDagRunner."""

import csv
import importlib.resources
import inspect
import json
import uuid
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_model_analysis as tfma
from apache_beam.options.pipeline_options import StandardOptions
from helpers import ONE_FLOAT, ONE_TEXT, records, rows_in, schema_of, snippets, unordered, write_examples
from tensorflow_serving.apis import prediction_log_pb2
from tfx import v1 as tfx
from tfx.examples.penguin import penguin_pipeline_local as penguin
from tfx.examples.penguin import penguin_utils_base
from tfx.orchestration.beam.beam_dag_runner import BeamDagRunner
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as kubeflow
from tfx.types import standard_artifacts as artifacts
from tfx_helpers import execute, importer, latest, outputs, run_pipeline, run_task

from pipelines.taxi import pipeline as taxi
from tfx_remap import Mappings, Remap, RemapError, Spec, load, steps
from tfx_remap.compat import LOCAL_RUNNER
from tfx_remap.component import spec_transport
from tfx_remap.component.executor import Executor

TEST_DATA = Path(importlib.resources.files("tfx") / "components/testdata")
BY_FILE = "features: {x: {steps: [relabel: {file: m.csv}]}}"
OWN_STEP = """
import tensorflow as tf
from tfx_remap.steps import Step

class Shout(Step):
    kind = "shout"

    def apply(self, rows, scope):
        return rows.with_values(tf.strings.upper(rows.values))
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(StandardOptions, "DEFAULT_RUNNER", LOCAL_RUNNER)


def write_trips(path, start, end):
    with open(f"{taxi.DATA}/data.csv") as file:
        header, *rows = csv.reader(file)
    path.parent.mkdir(parents=True)
    with path.open("w") as file:
        csv.writer(file).writerows([header, *rows[:8], *rows[start:end]])


def evaluator(name, examples, model, **options):
    metrics = [tfma.MetricConfig(class_name=kind) for kind in ("ExampleCount", "SparseCategoricalAccuracy")]
    config = tfma.EvalConfig(
        model_specs=[tfma.ModelSpec(label_key="payment", prediction_key="scores", **options)],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics)],
        slicing_specs=[tfma.SlicingSpec()],
    )
    return tfx.components.Evaluator(examples=examples, model=model, eval_config=config).with_id(name)


def test_train_evaluate_push_infer_and_retrain_with_the_same_ids(tmp_path):
    def components():
        previous = latest("previous", artifacts.TransformGraph)
        spans = tfx.proto.Input(splits=[tfx.proto.Input.Split(name="all", pattern="span-{SPAN}/*")])
        made = taxi.preprocessing(str(tmp_path / "data"), input_config=spans, previous_graph=previous.outputs["found"])
        made |= taxi.training(made["remap"], str(tmp_path / "serving"), steps=5)
        model, raw = made["trainer"].outputs["model"], made["examples"].outputs["examples"]
        on_raw = evaluator("OnRaw", raw, model, preprocessing_function_names=["transform_features"])
        stored = made["remap"].outputs["transformed_examples"]
        on_stored = evaluator("OnStored", stored, model, signature_name="transformed_examples")
        inferrer = tfx.components.BulkInferrer(
            examples=raw, model=model, data_spec=tfx.proto.DataSpec(example_splits=["eval"])
        )
        return [previous, *made.values(), on_raw, on_stored, inferrer]

    for span, (start, end) in enumerate([(8, 400), (9000, 10_000)], 1):
        write_trips(tmp_path / f"data/span-{span}/trips.csv", start, end)
        run_pipeline(tmp_path, components())
    first, second = map(load, outputs(tmp_path, "Remap/transform_graph"))
    for name in ("payment", "company", "area"):
        assert second.vocabulary(name)[: len(first.vocabulary(name))] == first.vocabulary(name)
    assert len(second.vocabulary("company")) > len(first.vocabulary("company"))
    rows = len(rows_in(outputs(tmp_path, "CsvExampleGen/examples")[-1], "eval"))
    metrics, on_stored = (
        tfma.load_eval_result(str(outputs(tmp_path, f"{name}/evaluation")[-1])).get_metrics_for_slice()
        for name in ("OnRaw", "OnStored")
    )
    assert metrics == on_stored
    assert metrics["example_count"]["doubleValue"] == rows
    assert 0.3 < metrics["sparse_categorical_accuracy"]["doubleValue"] <= 1
    files = [str(path) for path in outputs(tmp_path, "BulkInferrer/inference_result")[-1].iterdir()]
    logs = [
        prediction_log_pb2.PredictionLog.FromString(log)
        for log in tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator()
    ]
    assert len(logs) == rows
    assert {log.predict_log.response.outputs["class_name"].string_val[0] for log in logs} <= {
        b"cash",
        b"card",
        b"other",
    }
    assert list((tmp_path / "serving").glob("*/saved_model.pb"))


def test_tfx_s_own_taxi_function_gives_the_same_examples_as_under_transform(tmp_path):
    write_trips(tmp_path / "data/trips.csv", 8, 600)
    function = "tfx.examples.chicago_taxi_pipeline.taxi_utils.preprocessing_fn"
    made = taxi.preprocessing(str(tmp_path / "data"), None, preprocessing_fn=function)
    given = {"examples": made["examples"].outputs["examples"], "schema": made["schema"].outputs["schema"]}
    run_pipeline(
        tmp_path,
        [*made.values(), tfx.components.Transform(**given, preprocessing_fn=function, disable_statistics=True)],
    )
    for split in ("train", "eval"):
        ours, theirs = (
            rows_in(outputs(tmp_path, f"{name}/transformed_examples")[0], split) for name in ("Remap", "Transform")
        )
        assert len(ours) == len(theirs) > 100
        for one, other in zip(
            *(sorted(rows, key=lambda row: list(row.values())) for rows in (ours, theirs)), strict=True
        ):
            assert one == {name: pytest.approx(values, abs=1e-5) for name, values in other.items()}


@pytest.fixture
def imported(tmp_path):
    (tmp_path / "schema").mkdir()
    (tmp_path / "schema/schema.pbtxt").write_text(str(schema_of(x=ONE_TEXT, n=ONE_FLOAT)))
    nodes = [importer("schema", tmp_path / "schema", artifacts.Schema)]
    for span, (a, b) in enumerate(["ab", "cd"], 1):
        write_examples(tmp_path / f"span{span}", train=[{"x": a, "n": 1.0}], eval=[{"x": b, "n": float(span)}])
        nodes.append(
            importer(
                f"span{span}", tmp_path / f"span{span}", artifacts.Examples, split_names='["train", "eval"]', span=span
            )
        )
    return nodes


MODULE = """
import tensorflow_transform as tft
from sibling import FACTOR

def preprocessing_fn(inputs, custom_config):
    return {"x": inputs["x"], "n": tft.scale_to_0_1(inputs["n"]) * FACTOR + custom_config["shift"]}

def stats_options_updater_fn(stats_type, options):
    options.feature_allowlist = ["n"]
    return options
"""


def test_spans_splits_a_module_file_and_statistics(tmp_path, imported):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/users_module.py").write_text(MODULE)
    (tmp_path / "code/sibling.py").write_text("FACTOR = 10.0")
    strategy = tfx.dsl.experimental.LatestArtifactStrategy
    both = tfx.dsl.Resolver(
        strategy_class=strategy, config={"desired_num_of_artifacts": 2}, found=tfx.dsl.Channel(type=artifacts.Examples)
    ).with_id("both")
    both.add_upstream_nodes(imported[1:])
    remap = Remap(
        both.outputs["found"],
        imported[0].outputs["result"],
        {"features": {"x": {"steps": [{"vocabulary": {"order": "sorted"}}]}}},
        module_file=tmp_path / "code/users_module.py",
        custom_config={"shift": 0.5},
        splits_config=tfx.proto.SplitsConfig(analyze=["eval"], transform=["eval"]),
        disable_statistics=False,
    ).with_beam_pipeline_args(["--direct_num_workers=1"])
    store = run_pipeline(tmp_path, [*imported, both, remap])
    by_span = {
        a.custom_properties["span"].int_value: a
        for a in store.get_artifacts_by_type("Examples")
        if "transformed_examples" in a.uri
    }
    assert {span: rows_in(a.uri, "*") for span, a in by_span.items()} == {
        1: [{"n": [0.5], "x": [0]}],
        2: [{"n": [10.5], "x": [1]}],
    }
    (report,) = store.get_artifacts_by_type("tfx_remap.Report")
    assert report.custom_properties["rows_out"].int_value == report.custom_properties["eval_rows_in"].int_value == 2
    for side, most in (("pre", 2), ("post", 10.5)):
        (dataset,) = tfdv.load_stats_binary(
            str(outputs(tmp_path, f"Remap/{side}_transform_stats")[0] / "FeatureStats.pb")
        ).datasets
        assert [f.num_stats.max for f in dataset.features] == [most]
    assert (outputs(tmp_path, "Remap/post_transform_anomalies")[0] / "SchemaDiff.pb").exists()


SPEC_AS_MODULE = """
from tfx_remap import Spec

preprocessing_fn = Spec.from_text("features: {x: {steps: [vocabulary, one_hot]}}").preprocessing_fn
"""


def test_a_spec_in_the_transform_component(tmp_path, imported, monkeypatch):
    (tmp_path / "spec_module.py").write_text(SPEC_AS_MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    transform = tfx.components.Transform(
        imported[1].outputs["result"], imported[0].outputs["result"], preprocessing_fn="spec_module.preprocessing_fn"
    )
    run_pipeline(tmp_path, [*imported[:2], transform])
    (examples,) = outputs(tmp_path, "Transform/transformed_examples")
    assert [rows_in(examples, split)[0]["x"] for split in ("train", "eval")] == [[1, 0], [0, 1]]


def test_an_edit_invalidates_the_cache_and_statistics_gen_reads_the_output(tmp_path, imported):
    filler = "".join(f"k{i},0\n" for i in range(5000))
    (tmp_path / "m.csv").write_text(f"from,to\na,1\nb,2\n{filler}")
    (tmp_path / "remap.yaml").write_text("features: {x: {steps: [relabel: {file: m.csv}]}}\n")
    remap = Remap(imported[1].outputs["result"], imported[0].outputs["result"], tmp_path / "remap.yaml")
    statistics = tfx.components.StatisticsGen(remap.outputs["transformed_examples"])

    def results():
        run_pipeline(tmp_path, [*imported[:2], remap, statistics], enable_cache=True)
        return [rows_in(path) for path in outputs(tmp_path, "Remap/transformed_examples")]

    assert results() == results() == [[{"n": [1], "x": [1]}]]
    assert "k4999" not in remap.exec_properties["spec"]
    (tmp_path / "m.csv").write_text(f"from,to\na,3\nb,2\n{filler}")
    assert results()[1:] == [[{"n": [1], "x": [3]}]]
    (tmp_path / "remap.yaml").write_text("features: {x: {steps: [relabel: {file: m.csv}]}}\nomit: [n]")
    assert results()[2:] == [[{"x": [3]}]]
    (dataset,) = tfdv.load_stats_binary(
        str(outputs(tmp_path, "StatisticsGen/statistics")[-1] / "Split-eval/FeatureStats.pb")
    ).datasets
    assert dataset.features[0].num_stats.max == 2


def test_an_edit_to_imported_mappings_is_not_served_from_the_cache(tmp_path, imported):
    (tmp_path / "maps").mkdir()
    maps = importer("maps", tmp_path / "maps", Mappings)
    given = imported[1].outputs["result"], imported[0].outputs["result"]
    remap = Remap(*given, BY_FILE, mappings=maps.outputs["result"], materialize=False)
    for value in (2, 2, 3):
        (tmp_path / "maps/m.csv").write_text(f"from,to\na,1\nb,{value}\n")
        run_pipeline(tmp_path, [*imported[:2], maps, remap], enable_cache=True)
    assert not (tmp_path / "Remap/transformed_examples").exists()
    assert [int(load(graph).transform("b")) for graph in outputs(tmp_path, "Remap/transform_graph")] == [2, 3]


def test_only_small_mappings_travel_inside_the_pipeline(tmp_path):
    (tmp_path / "m.csv").write_text("from,to\n007,1\n")
    (tmp_path / "remap.yaml").write_text(BY_FILE)
    packed = spec_transport.pack(tmp_path / "remap.yaml")
    assert json.loads(packed["spec"])["features"]["x"]["steps"] == [{"relabel": {"mapping": {"007": 1}}}]
    assert packed["pipeline_job_id"] is None
    large = with_mapping({uuid.uuid5(uuid.NAMESPACE_OID, str(i)).hex: i for i in range(6000)})
    with pytest.raises(RemapError, match="cannot travel"):
        spec_transport.pack(large)
    large.to_file(tmp_path / "large.json")
    packed = spec_transport.pack(tmp_path / "large.json")
    assert (packed["spec"], packed["pipeline_job_id"]) == (str(tmp_path / "large.json"), "{{$.pipeline_job_uuid}}")
    assert spec_transport.unpack(packed["spec"], None).to_dict() == large.to_dict()


def with_mapping(mapping):
    return Spec(features={"x": {"steps": [{"relabel": {"mapping": mapping}}]}})


@pytest.mark.parametrize("content", ['{"a": 1, "b": "x"}', '{"a": 1, "b": 2.5}', '{"a": [1, 2], "b": [3, 4]}'])
def test_a_mapping_file_means_the_same_once_it_has_travelled(tmp_path, content):
    (tmp_path / "m.json").write_text(content)
    spec = Spec(features={"x": {"steps": [{"relabel": {"file": tmp_path / "m.json"}}]}})
    travelled = Spec.of(spec_transport.unpack(spec_transport.pack(spec)["spec"], None).to_dict())
    one, other = (each.as_function()(tf.constant(["a", "b"])) for each in (spec, travelled))
    assert (one.dtype, one.numpy().tolist()) == (other.dtype, other.numpy().tolist())


class Backwards(steps.Relabel):
    def apply(self, rows, scope):
        return rows.with_values(-super().apply(rows, scope).values)


def test_a_subclass_of_a_step_stays_itself_in_the_component(tmp_path, imported):
    (tmp_path / "m.csv").write_text("from,to\na,1\nb,2\n")
    spec = Spec(features={"x": {"steps": [Backwards(file=tmp_path / "m.csv")]}})
    execute(tmp_path / "span1", tmp_path / "schema", tmp_path, **spec_transport.pack(spec))
    assert rows_in(tmp_path / "transformed_examples")[0]["x"] == [-1]


def test_a_large_spec_with_a_step_of_the_module_file_runs_as_a_kubeflow_task(tmp_path, imported):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/shouting.py").write_text(OWN_STEP)
    mapping = {"a": "x", "b": "y", **{f"key{i}": f"value{i}" for i in range(9000)}}
    text = json.dumps({"features": {"x": {"steps": [{"relabel": {"mapping": mapping}}, "shout"]}}})
    assert len(text) > 200_000
    remap = Remap(
        imported[1].outputs["result"], imported[0].outputs["result"], text, module_file=tmp_path / "code/shouting.py"
    )
    runner = kubeflow.KubeflowV2DagRunner(kubeflow.KubeflowV2DagRunnerConfig(use_pipeline_spec_2_1=True))
    job = runner.run(tfx.dsl.Pipeline("test", str(tmp_path), components=[*imported[:2], remap]), write_out=False)
    (tmp_path / "code/shouting.py").unlink()
    finished = {
        "span1": imported_artifact("tfx.Examples", tmp_path / "span1", split_names='["train", "eval"]', span=7),
        "schema": imported_artifact("tfx.Schema", tmp_path / "schema"),
    }
    run_task("Remap", job["pipelineSpec"], tmp_path, finished)
    assert rows_in(tmp_path / "Remap/transformed_examples", "*") == [{"n": [1], "x": [b"Y"]}, {"n": [1], "x": [b"X"]}]
    assert finished["Remap"]["transformed_examples"]["metadata"]["span"] == 7


def imported_artifact(kind, path, **properties):
    described = {"name": path.name, "type": {"instanceSchema": f"title: {kind}\ntype: object\n"}, "uri": str(path)}
    return {"result": {**described, "metadata": properties}}


def test_tfx_s_own_penguin_pipeline_swaps_and_reuses_its_cache(tmp_path, monkeypatch):
    rows = rows_in(TEST_DATA / "penguin/data", "*")
    (tmp_path / "data/labelled").mkdir(parents=True)
    with (tmp_path / "data/labelled/penguins.csv").open("w") as file:
        csv.writer(file).writerows([rows[0], *([values[0] for values in row.values()] for row in rows)])
    monkeypatch.setattr(tfx.components, "Transform", Remap)
    unused = dict.fromkeys(inspect.signature(penguin.create_pipeline).parameters)
    folders = {name: str(tmp_path / name) for name in ("pipeline_root", "serving_model_dir", "metadata_path")}
    given = {**unused, **folders, "pipeline_name": "test", "data_root": str(tmp_path / "data"), "accuracy_threshold": 0}
    given |= {"module_file": penguin_utils_base.__file__, "enable_transform_input_cache": True}
    for _ in range(2):
        nodes = penguin.create_pipeline(**given).components
        wanted = ("CsvExampleGen", "StatisticsGen", "SchemaGen", "transform_cache_resolver", "Remap")
        kept = [node for node in nodes if node.id in wanted]
        for node in kept:
            for later in node.downstream_nodes - set(kept):
                node.remove_downstream_node(later)
        store = run_pipeline(tmp_path, kept, enable_cache=True)
    first, second = (rows_in(folder) for folder in outputs(tmp_path, "Remap/transformed_examples"))
    assert unordered(first) == unordered(second)
    masses = np.array([row["body_mass_g_xf"] for row in first])
    assert (masses.mean(), masses.std()) == pytest.approx((0, 1), abs=1e-4)
    caches = store.get_artifacts_by_type("TransformCache")
    assert len(caches) == 2 and all(list(Path(cache.uri).rglob("*.gz")) for cache in caches)


def test_sequence_examples_in_and_parquet_out_for_statistics_gen(tmp_path):
    examples = tfx.dsl.Importer(
        str(TEST_DATA / "tfrecord_sequence"),
        artifacts.Examples,
        properties={"split_names": '["train", "eval"]', "span": 4},
        custom_properties={"payload_format": "FORMAT_TF_SEQUENCE_EXAMPLE"},
    ).with_id("examples")
    schema = importer("schema", TEST_DATA / "schema_gen_sequence", artifacts.Schema)
    spec = {"features": {"seq_s": {"steps": ["vocabulary"]}}}
    given = examples.outputs["result"], schema.outputs["result"]
    remap = Remap(*given, spec, output_format="parquet", disable_statistics=False)
    statistics = tfx.components.StatisticsGen(remap.outputs["transformed_examples"])
    store = run_pipeline(tmp_path, [examples, schema, remap, statistics])
    (stored,) = (a for a in store.get_artifacts_by_type("Examples") if "transformed_examples" in a.uri)
    assert stored.custom_properties["span"].int_value == 4
    ids = pc.list_flatten(pq.read_table(f"{stored.uri}/Split-train")["seq_s"]).to_pylist()
    (path,) = tmp_path.glob("StatisticsGen/statistics/*/Split-train/FeatureStats.pb")
    (dataset,) = tfdv.load_stats_binary(str(path)).datasets
    (found,) = (feature.num_stats for feature in dataset.features if feature.path.step == ["seq_s"])
    assert dataset.num_examples == len(records(TEST_DATA / "tfrecord_sequence"))
    assert found.mean == pytest.approx(np.mean(ids))


def test_too_many_bad_rows_leave_their_report_beside_the_artifact(tmp_path, imported):
    spec = {**with_mapping({"b": 1}).to_dict(), "max_bad_rows": 0.5}
    remap = Remap(imported[1].outputs["result"], imported[0].outputs["result"], spec)
    with pytest.raises(RemapError, match="max_bad_rows") as error:
        run_pipeline(tmp_path, [*imported[:2], remap])
    (kept,) = tmp_path.glob("Remap/report/*.failed-*")
    assert str(kept) in str(error.value)
    assert rows_in(kept / "rejected_examples") == [{"n": [1], "x": [b"a"]}]
    assert not list(tmp_path.glob("Remap/transform*/*/*"))


def test_the_executor_opens_its_pipelines_with_tfx_s_function(tmp_path, imported):
    made = []

    def make_pipeline():
        made.append(beam.Pipeline(LOCAL_RUNNER))
        return made[-1]

    context = Executor.Context(make_beam_pipeline_fn=make_pipeline)
    execute(tmp_path / "span1", tmp_path / "schema", tmp_path, context, spec=with_mapping({"a": 5, "b": 6}).to_json())
    assert rows_in(tmp_path / "transformed_examples")[0]["x"] == [5]
    assert made[-1].applied_labels


def test_each_argument_of_transform_is_accepted_or_refused_by_name(imported):
    given = {"examples": imported[1].outputs["result"], "schema": imported[0].outputs["result"]}
    defaults = {name: each.default for name, each in inspect.signature(tfx.components.Transform).parameters.items()}
    given = {**defaults, **given, "preprocessing_fn": "module.function"}
    assert Remap(**given).outputs.keys() >= tfx.components.Transform(**given).outputs.keys()
    cache = latest("cache", artifacts.TransformCache).outputs["found"]
    for name, more in {
        "force_tf_compat_v1": {"force_tf_compat_v1": True},
        "disable_analyzer_cache": {"disable_analyzer_cache": True, "analyzer_cache": cache},
        "stats_options_updater_fn": {"stats_options_updater_fn": print},
        "output_format": {"output_format": "avro"},
        "module_file=": {"spec": "module.py"},
    }.items():
        with pytest.raises(RemapError, match=name):
            Remap(**{**given, **more})
    with pytest.raises(RemapError, match="Pass disable_statistics=False"):
        Remap(given["examples"], given["schema"], {}).outputs["post_transform_stats"]


def test_the_manual_s_snippets_define_components(tmp_path, imported, monkeypatch):
    (tmp_path / "remap.yaml").write_text(BY_FILE)
    (tmp_path / "m.csv").write_text("from,to\na,1\nb,2\n")
    monkeypatch.chdir(tmp_path)
    example_gen = tfx.components.CsvExampleGen(str(tmp_path))
    schema_gen = tfx.components.ImportSchemaGen(str(tmp_path / "schema/schema.pbtxt"))
    names = {"tfx": tfx, "example_gen": example_gen, "schema_gen": schema_gen, "folder_uri": str(tmp_path)}
    names |= {"examples": example_gen.outputs["examples"], "schema": schema_gen.outputs["schema"]}
    inputs = set()
    for snippet in (*snippets("docs/transform.md", "python"), *snippets("docs/cloud.md", "python")):
        if "remap = Remap(" in snippet:
            exec(snippet, names)
            inputs |= names["remap"].inputs.keys()
    assert inputs == {"examples", "schema", "analyzer_cache", "mappings"}


def test_runs_under_the_older_launcher(tmp_path):
    """BeamDagRunner takes it when given arguments, as Airflow's runner always does. It reserves some names."""
    data = write_examples(tmp_path / "data", train=[{"x": "a"}, {"x": "b"}])
    (tmp_path / "schema").mkdir()
    (tmp_path / "schema/schema.pbtxt").write_text(str(schema_of(x=ONE_TEXT)))
    examples = importer("examples", data, artifacts.Examples, split_names='["train"]')
    schema = importer("schema", tmp_path / "schema", artifacts.Schema)
    spec = Spec(features={"x": {"steps": [{"relabel": {"mapping": {"a": 7, "b": 8}}}]}})
    remap = Remap(examples.outputs["result"], schema.outputs["result"], spec)
    store = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite"))
    pipeline = tfx.dsl.Pipeline("test", str(tmp_path), store, [examples, schema, remap])
    BeamDagRunner([f"--runner={LOCAL_RUNNER}"]).run(pipeline)
    assert rows_in(outputs(tmp_path, "Remap/transformed_examples")[0]) == [{"x": [7]}, {"x": [8]}]
