"""What the first pass observed in each span, kept so that a rolling window reads only its new one.

A span's folder is named by a digest of its files and of all that decides what is observed in them.
"""

import collections
import hashlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import tensorflow as tf

from tfx_remap import paths
from tfx_remap.engine.job import Job
from tfx_remap.errors import RemapError
from tfx_remap.formats.sharing import Source
from tfx_remap.steps.arrow_bytes import packed, unpacked
from tfx_remap.steps.learnt import State
from tfx_remap.version import __version__

_FOLDER = "remap"  # beside the folders of tft's own cache


def span_names(job: Job, sources: Sequence[Source], states: Mapping[str, State]) -> list[str]:
    """A name for each source. With a cache, it changes whenever what is observed there could."""
    if not (job.cache_in or job.cache_out):
        return [_digest(source.files) for source in sources]
    spec, schema = job.spec, job.schema
    code = [getattr(sys.modules.get(module), "__file__", None) for module in spec.step_modules]
    recipe = _digest(
        __version__,
        spec.with_steps(lambda step: step.with_files(["file"] * len(step.files))).to_json(),
        [hashlib.sha256(paths.read_bytes(path)).hexdigest() for path in (*spec.step_files, *filter(None, code))],
        schema.features,
        sorted(schema.singles),
        {key: getattr(state, "digest", state) for key, state in sorted(states.items())},
    )
    return [f"{_digest(source.files)}-{_digest(recipe, paths.each(_version, source.files))}" for source in sources]


def files_of(cache: str | None, span: str) -> list[str]:
    """None if the span is not in the cache."""
    folder = os.path.join(cache or "", _FOLDER, span)
    return paths.children(folder) if cache and tf.io.gfile.exists(folder) else []


def write(cache: str, shard: int, accumulators: Mapping[tuple[str, str], bytes]) -> None:
    """A retried bundle writes the same files again."""
    by_span: dict[str, dict[str, bytes]] = collections.defaultdict(dict)
    for (span, key), accumulator in accumulators.items():
        by_span[span][key] = accumulator
    for span, found in by_span.items():
        table = pa.table({"key": list(found), "accumulator": pa.array(found.values(), pa.large_binary())})
        data = packed(table)
        paths.write(os.path.join(cache, _FOLDER, span, str(shard)), hashlib.sha256(data).digest() + data)


def read(path: str) -> Iterator[tuple[str, bytes]]:
    content = paths.read_bytes(path)
    checksum, data = content[:32], content[32:]
    if hashlib.sha256(data).digest() != checksum:
        raise RemapError(f"The analyzer cache's file {path} is damaged. Run once without `analyzer_cache`.")
    table = unpacked(data)
    yield from zip(table["key"].to_pylist(), table["accumulator"].to_pylist(), strict=True)


def _version(path: str) -> tuple[int, int]:
    with paths.accessing(path):
        found = tf.io.gfile.stat(path)
    return found.length, found.mtime_nsec


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]
