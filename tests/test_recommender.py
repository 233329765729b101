"""pipelines/recommender, retrained for three days of rolling spans."""

import itertools
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf
from apache_beam.options.pipeline_options import StandardOptions
from helpers import parse, records

from pipelines.recommender import demo, trainer
from tfx_remap import load
from tfx_remap.compat import LOCAL_RUNNER


@pytest.fixture(scope="module")
def days(tmp_path_factory):
    """Each day's raw examples, graph and model. The last day trains for one step only."""
    root = tmp_path_factory.mktemp("recommender")
    with mock.patch.object(StandardOptions, "DEFAULT_RUNNER", LOCAL_RUNNER):
        for day, steps in ((1, 60), (2, 60), (3, 1)):
            demo.run_day(root, day, steps)
    outputs = ("ImportExampleGen/examples", "Remap/transform_graph", "Trainer/model")
    folders = [sorted((root / output).iterdir(), key=lambda path: int(path.name)) for output in outputs]
    return [(raw, load(graph), str(model / "Format-Serving")) for raw, graph, model in zip(*folders, strict=True)]


def served(model, requests):
    loaded = tf.saved_model.load(model)
    return loaded.signatures["serving_default"](examples=tf.constant(requests))["scores"].numpy()


def test_widths_hold_while_the_catalogue_grows(days):
    vocabularies = [graph.vocabulary("items") for _, graph, _ in days]
    assert [len(vocabulary) for vocabulary in vocabularies] == [500] * 3
    assert [len(set(vocabulary) - {None}) for vocabulary in vocabularies] == [20, 40, 60]
    assert days[0][1].output_specs == days[1][1].output_specs == days[2][1].output_specs


def test_yesterday_s_users_score_alike_before_any_new_training(days):
    for (raw, _, old_model), (_, graph, _) in itertools.pairwise(days):
        requests = records(raw)
        lists = {"history": tf.io.VarLenFeature(tf.string), "hours_ago": tf.io.VarLenFeature(tf.float32)}
        users = tf.io.parse_example(requests, {"item": tf.io.FixedLenFeature([1], tf.string), **lists})
        scores = trainer.build_model(graph, old_model)(graph.transform(users))
        np.testing.assert_allclose(scores, served(old_model, requests), atol=1e-5)


def test_training_goes_on_from_yesterday_s_weights(days):
    requests = records(days[1][0], "eval")
    clicked = np.array([parse(request)["clicked"] for request in requests])
    assert np.mean((served(days[2][2], requests) > 0.5) == clicked) > 0.9
