"""What a finished pass left in the staging folder, with each shard under the name that it is to have."""

import json
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfx_remap import paths, publishing
from tfx_remap.engine import application
from tfx_remap.engine.job import Job
from tfx_remap.engine.shards import EXAMPLES, REASONS, REJECTED
from tfx_remap.formats import tfrecord
from tfx_remap.formats.registry import output_named
from tfx_remap.formats.sharing import Share

Files = dict[str, str]
"""Staged files, by their names in the folder that they are to form. Each is moved only once, when it is published."""


@dataclass(frozen=True)
class Staged:
    """Finished artifacts that are still in the staging folder."""

    graph: str
    report: str
    examples: dict[int, Files]
    """By span."""
    rejected: Files

    def read_report(self) -> dict[str, Any]:
        return json.loads(paths.read_text(os.path.join(self.report, "report.json")))


def collect(job: Job, shares: Sequence[Share], stored_splits: Sequence[str]) -> Staged:
    """Raises if the run failed by its counts, with its report and its bad rows."""
    result = json.loads(paths.read_text(job.staged(application.RESULT_FILE)))
    rejected: Files = {}
    for split in dict.fromkeys(share.source.split for share in shares):
        shards = [shard for shard in result["shards"] if shard["split"] == split and shard.get("rows_rejected")]
        records = _files(shards, REJECTED) or [_new_file(job, tfrecord.compressed([]))]
        rejected |= _numbered(records, f"Split-{split}/rejected_examples", ".gz")
        rejected |= _numbered(_files(shards, REASONS), f"Reasons-{split}/rejected_examples", ".jsonl")
    if result.get("failure"):
        kept = {publishing.REJECTED: rejected, publishing.REPORT: result["report"]}
        raise publishing.ExplainedError(result["failure"], kept)
    for warning in result["warnings"]:
        logging.getLogger("tfx_remap").warning(warning)
    examples: dict[int, Files] = {share.source.span: {} for share in shares}
    for span, files in examples.items():
        for split in dict.fromkeys(stored_splits):
            shards = [s for s in result["shards"] if (s["split"], s["span"]) == (split, span) and s.get("rows_out")]
            stored = _files(shards, EXAMPLES) or [_new_file(job, paths.read_bytes(result["empty"]))]
            files |= _numbered(stored, f"Split-{split}/transformed_examples", output_named(job.output_format).suffix)
    return Staged(result["graph"], result["report"], examples, rejected)


def _files(shards: list[dict[str, Any]], name: str) -> list[str]:
    return [os.path.join(shard["folder"], name) for shard in shards]


def _new_file(job: Job, content: bytes) -> str:
    """One file with no rows keeps an empty split readable."""
    paths.write(path := os.path.join(job.attempt_folder(), "empty"), content)
    return path


def _numbered(files: list[str], prefix: str, suffix: str) -> Files:
    return {f"{prefix}-{number:05}-of-{len(files):05}{suffix}": file for number, file in enumerate(files)}
