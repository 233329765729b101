"""The kinds of input file, and of stored examples."""

import os

from tfx_remap.errors import RemapError, show, suggest
from tfx_remap.formats.base import Format
from tfx_remap.formats.coco import Coco
from tfx_remap.formats.csv_files import Csv
from tfx_remap.formats.image_folder import ImageFolder
from tfx_remap.formats.json_lines import JsonLines
from tfx_remap.formats.output import Output, TfRecordOutput
from tfx_remap.formats.parquet_files import Parquet
from tfx_remap.formats.parquet_output import ParquetOutput
from tfx_remap.formats.tfrecord import TfRecord

FORMATS: dict[str, Format] = {
    "tfrecord": TfRecord(),
    "csv": Csv(),
    "jsonl": JsonLines(),
    "parquet": Parquet(),
    "coco": Coco(),
    "images": ImageFolder(),
}
OUTPUTS: dict[str, type[Output]] = {"tfrecord": TfRecordOutput, "parquet": ParquetOutput}
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".tfrecord", ".tfrecords", ".tfrec", ".record"), "tfrecord"),
}


def output_named(name: str) -> type[Output]:
    if name not in OUTPUTS:
        raise RemapError(f"There is no output format {show(name)}. {suggest(str(name), OUTPUTS)}")
    return OUTPUTS[name]


def format_of(path: str) -> str | None:
    """By the file's name. Shards such as data-00000-of-00004 and bare .gz files are TFRecords."""
    name = os.path.basename(path).lower()
    named = _BY_SUFFIX.get(os.path.splitext(name.removesuffix(".gz"))[1])
    named = named or next((kind for suffix, kind in _BY_SUFFIX.items() if f"{suffix}-" in name), None)
    return named or ("tfrecord" if name.endswith(".gz") or "-of-0" in name else None)
