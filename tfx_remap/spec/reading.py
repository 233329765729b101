"""The spec's `read` key."""

from typing import Literal

from tfx_remap.steps.options import Options


class Reading(Options):
    """How table files are read, where their names and content leave it open."""

    format: Literal["csv", "jsonl", "parquet", "tfrecord", "images"] | None = None
