"""Users' own steps, as docs/own_steps.md has them, and TFX's taxi example as a spec."""

import importlib.resources
import json
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from helpers import REPO, column, plain, python, snippets
from tensorflow_transform.tf_metadata import schema_utils

from pipelines.taxi import big_tip
from tfx_remap import Feature, RemapError, Spec, apply, load, run, steps
from tfx_remap.compat import LOCAL_RUNNER

# The classes are in a script, which no worker can import.
SCRIPT = """
import tfx_remap
processes = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]
tfx_remap.run("remap.yaml", "trips.csv", "out", beam_args=processes)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "trips.csv").write_text("tips,fare\n3.5,10.0\n1.0,20.0\n,30.0\n")
    (folder / "remap.yaml").write_text(snippets("docs/own_steps.md", "yaml")[0])
    (folder / "job.py").write_text("\n".join([*snippets("docs/own_steps.md", "python"), SCRIPT]))
    python("job.py", cwd=folder)
    return folder


def test_the_manual_s_steps_run_on_worker_processes(folder):
    assert column(folder / "out", "big_tip") == [[1], [0], [0]]
    assert column(folder / "out", "fare") == [[-10], [0], [10]]
    assert json.loads((folder / "out/report/report.json").read_text())["learnt"] == {
        "fare, step 1 (centre)": {"middle": 20}
    }


def test_their_graph_opens_and_applies_without_their_module(folder, tmp_path):
    assert "centre" not in steps.STEPS
    graph = load(folder / "out")
    assert plain(graph.transform({"fare": [25.0]})["fare"]) == [5]
    assert graph.spec.to_dict()["features"]["fare"] == {"steps": [{"centre": {}}]}
    apply(folder / "out", folder / "trips.csv", tmp_path / "again")
    assert column(tmp_path / "again", "fare") == [[-10], [0], [10]]
    with pytest.raises(RemapError, match="not imported"):
        run(graph.spec, folder / "trips.csv", tmp_path / "no")


def test_loading_a_spec_imports_nothing():
    with pytest.raises(RemapError, match="import its module first"):
        Spec.from_text("features: {x: {steps: [this.Zen]}}")
    assert "this" not in sys.modules


class Shouting(steps.CleanText):
    def apply(self, rows, scope):
        return rows.with_values(tf.strings.upper(rows.values))


def test_a_subclass_stays_itself_when_it_is_saved_or_sent():
    spec = Spec(features={"x": Feature(steps=[Shouting(trim=True)])})
    for copy in (Spec.from_text(spec.to_json()), pickle.loads(pickle.dumps(spec))):
        assert plain(copy.as_function()(tf.constant("a"))) == b"A"
    with pytest.raises(RemapError, match="built in"):
        type("Mine", (steps.Step,), {"kind": "pad", "__module__": __name__})


def test_tfx_s_taxi_preprocessing_as_a_spec_gives_transform_s_values(tmp_path):
    import apache_beam as beam
    from tfx.examples.chicago_taxi_pipeline import taxi_utils

    assert big_tip.BigTip.kind in steps.STEPS
    trips = importlib.resources.files("tfx") / "examples/chicago_taxi_pipeline/data/simple/data.csv"
    run(REPO / "pipelines/taxi/tips.yaml", trips, tmp_path / "out", output_format="parquet")
    ours = pd.read_parquet(tmp_path / "out/transformed_examples/Split-train")

    metadata = tft.TFTransformOutput(str(tmp_path / "out/transform_graph")).raw_metadata
    kinds = {feature.name: {1: str, 2: int, 3: float}[feature.type] for feature in metadata.schema.feature}
    table = pd.read_csv(trips)
    rows = [
        {name: [] if pd.isna(row[name]) else [kind(row[name])] for name, kind in kinds.items()}
        for row in table.to_dict("records")
    ]
    with beam.Pipeline(runner=LOCAL_RUNNER) as pipeline, tft_beam.Context(str(tmp_path / "tmp")):
        graph = (pipeline | beam.Create(rows), metadata) | tft_beam.AnalyzeDataset(taxi_utils.preprocessing_fn)
        _ = graph | tft_beam.WriteTransformFn(str(tmp_path / "stock"))
    stock = tft.TFTransformOutput(str(tmp_path / "stock"))
    requests = list(map(tft.coders.ExampleProtoCoder(metadata.schema).encode, rows))
    served = stock.transform_raw_features(
        tf.io.parse_example(requests, schema_utils.schema_as_feature_spec(metadata.schema).feature_spec)
    )
    theirs = {name.removesuffix("_xf"): np.ravel(tensor) for name, tensor in served.items()}

    assert sorted(ours) == sorted(theirs) and len(theirs) == 17
    for name, expected in theirs.items():
        found = ours[name].to_numpy()
        if name == "company":  # Transform leaves "" unknown. Here it has an id, and rarer values move up by one
            known = table[name].notna().to_numpy()
            (blank,) = set(found[~known])
            np.testing.assert_array_equal(found[known] - (found[known] > blank), expected[known])
        elif name.endswith("itude"):  # within tft's own error of rank
            values = table[name].fillna(0).to_numpy(np.float32)
            for bucket in range(1, 10):
                ours_from, theirs_from = (values[ids >= bucket].min() for ids in (found, expected))
                between = (values > min(ours_from, theirs_from)) & (values < max(ours_from, theirs_from))
                assert between.mean() <= 0.01
        else:
            np.testing.assert_allclose(found, expected, atol=1e-4, rtol=0)
