"""Three days of made-up visits through the pipeline: python -m pipelines.recommender.demo FOLDER"""

import random
import sys
from pathlib import Path

import tensorflow as tf
from apache_beam.options.pipeline_options import StandardOptions
from tfx import v1 as tfx

from pipelines.recommender import pipeline
from tfx_remap.compat import LOCAL_RUNNER

VISITS_A_DAY = 600


def visit(day: int, rng: random.Random) -> bytes:
    """Each user likes either books or films, and clicks on those. The catalogue grows each day."""
    liked, offered = rng.choices(["book", "film"], k=2)
    history = [f"{liked}{rng.randrange(10 * day)}".encode() for _ in range(rng.randrange(80))]
    example = tf.train.Example()
    features = example.features.feature
    features["history"].bytes_list.value.extend(history)
    features["hours_ago"].float_list.value.extend(sorted((rng.uniform(0, 500) for _ in history), reverse=True))
    features["item"].bytes_list.value.append(f"{offered}{rng.randrange(10 * day)}".encode())
    features["clicked"].int64_list.value.append(int(liked == offered))
    return example.SerializeToString()


def run_day(root: Path, day: int, steps: int = 60) -> None:
    folder, rng = root / f"data/day-{day}", random.Random(day)
    folder.mkdir(parents=True)
    with tf.io.TFRecordWriter(str(folder / "visits.tfrecord")) as writer:
        for _ in range(VISITS_A_DAY):
            writer.write(visit(day, rng))
    tfx.orchestration.LocalDagRunner().run(pipeline.daily(root, steps))


if __name__ == "__main__":
    StandardOptions.DEFAULT_RUNNER = LOCAL_RUNNER  # Beam's own default may want a download
    for day in (1, 2, 3):
        run_day(Path(sys.argv[1]).absolute(), day)
    print(f"Each day's model is under {sys.argv[1]}/Trainer/model.")
