"""A script exits cleanly whatever it imports first."""

from helpers import python

BEAM_FIRST = """
import tempfile

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from tfx_remap import Spec, run
from tfx_remap.compat import LOCAL_RUNNER

spec = Spec.from_text("features: {x: {steps: [vocabulary]}}")
metadata = tft.DatasetMetadata.from_feature_spec({"x": tf.io.FixedLenFeature([], tf.string)})
with beam.Pipeline(LOCAL_RUNNER) as pipeline, tft_beam.Context(tempfile.mkdtemp(dir=".")):
    (pipeline | beam.Create([{"x": "a"}]), metadata) | tft_beam.AnalyzeAndTransformDataset(spec.preprocessing_fn)
print(run(spec, "pets.csv", "out")["splits"]["train"]["rows_out"])
"""


def test_beam_before_tft(tmp_path, monkeypatch):
    monkeypatch.setenv("MALLOC_PERTURB_", "165")  # a read of freed memory then crashes every time
    (tmp_path / "pets.csv").write_text("x\npug\n")
    assert python("-c", BEAM_FIRST, cwd=tmp_path).stdout.split() == ["1"]
