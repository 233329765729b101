"""The component in real pipelines, under LocalDagRunner."""

import csv
import json

import pytest
import tensorflow as tf
import tensorflow_data_validation as tfdv
import tensorflow_model_analysis as tfma
from apache_beam.options.pipeline_options import StandardOptions
from helpers import ONE_FLOAT, ONE_TEXT, rows_in, schema_of, write_examples
from ml_metadata import metadata_store
from tensorflow_serving.apis import prediction_log_pb2
from tfx import v1 as tfx
from tfx.types import standard_artifacts as artifacts

from pipelines.taxi import pipeline as taxi
from tfx_remap import Mappings, Remap, RemapError, Spec, load
from tfx_remap.compat import LOCAL_RUNNER
from tfx_remap.component import spec_transport


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr(StandardOptions, "DEFAULT_RUNNER", LOCAL_RUNNER)


def run_pipeline(root, components, **options):
    config = tfx.orchestration.metadata.sqlite_metadata_connection_config(str(root / "metadata.sqlite"))
    tfx.orchestration.LocalDagRunner().run(tfx.dsl.Pipeline("test", str(root), config, list(components), **options))
    return metadata_store.MetadataStore(config)


def outputs(root, name):
    return sorted((path for path in (root / name).iterdir() if path.name.isdigit()), key=lambda path: int(path.name))


def importer(name, path, kind, **properties):
    return tfx.dsl.Importer(str(path), kind, properties=properties).with_id(name)


def latest(name, kind):
    strategy = tfx.dsl.experimental.LatestArtifactStrategy
    return tfx.dsl.Resolver(strategy_class=strategy, found=tfx.dsl.Channel(type=kind)).with_id(name)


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
        a.properties["span"].int_value: a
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
        assert [f.num_stats.max for f in dataset.features if f.path.step == ["n"]] == [most]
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


def test_mappings_as_an_artifact_without_materializing(tmp_path, imported):
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps/m.csv").write_text("from,to\na,1\nb,2\n")
    maps = importer("maps", tmp_path / "maps", Mappings)
    spec = "features: {x: {steps: [relabel: {file: m.csv}]}}"
    remap = Remap(
        imported[1].outputs["result"],
        imported[0].outputs["result"],
        spec,
        mappings=maps.outputs["result"],
        materialize=False,
    )
    run_pipeline(tmp_path, [*imported[:2], maps, remap])
    assert not (tmp_path / "Remap/transformed_examples").exists()
    assert int(load(outputs(tmp_path, "Remap/transform_graph")[0]).transform("b")) == 2


def test_only_small_mappings_travel_inside_the_pipeline(tmp_path):
    (tmp_path / "m.csv").write_text("from,to\n007,1\n")
    (tmp_path / "remap.yaml").write_text("features: {x: {steps: [relabel: {file: m.csv}]}}")
    text, _ = spec_transport.pack(tmp_path / "remap.yaml", False)
    assert json.loads(text)["features"]["x"]["steps"] == [{"relabel": {"mapping": {"007": 1}}}]
    large = Spec(features={"x": {"steps": [{"relabel": {"mapping": {i: i for i in range(30_000)}}}]}})
    with pytest.raises(RemapError, match="cannot travel"):
        spec_transport.pack(large, False)
    large.to_file(tmp_path / "large.json")
    parameter, _ = spec_transport.pack(tmp_path / "large.json", False)
    assert parameter == str(tmp_path / "large.json")
    assert spec_transport.unpack(parameter, None) == large
