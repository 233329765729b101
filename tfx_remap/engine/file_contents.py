"""Fills the inputs under the spec's `files`."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_remap import limits, paths
from tfx_remap.engine.batches import BATCH_BYTES, Batch, Outcome
from tfx_remap.errors import shorten
from tfx_remap.formats import columns
from tfx_remap.formats.base import Fault
from tfx_remap.graph import file_reader

_FILES_AT_ONCE = 8


def with_files(batch: Batch, outcome: Outcome, files: Mapping[str, str], root: str) -> Iterator[Batch]:
    """Cuts the batch wherever the files read so far reach the size of one."""
    if not files:
        yield batch
        return
    named = {name: _located(batch.columns[source].to_pylist(), root) for name, source in files.items()}
    start, size, contents = 0, 0, []
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        for first in range(0, len(batch), _FILES_AT_ONCE):
            rows = range(first, min(first + _FILES_AT_ONCE, len(batch)))
            read = list(pool.map(lambda row: {n: _read(n, named[n][row]) for n in named}, rows))
            contents += read
            size += sum(len(data) for row in read for data in row.values() if isinstance(data, bytes))
            if size >= BATCH_BYTES or rows.stop == len(batch):
                yield _filled(batch.part(start, rows.stop), contents, outcome)
                start, size, contents = rows.stop, 0, []


def _located(rows: list[list[bytes] | None], root: str) -> list[list[bytes]]:
    given = tf.constant([path for row in rows for path in row or []], tf.string)
    located = iter(file_reader.locate(given, root).numpy())
    return [[next(located) for _ in row or []] for row in rows]


def _read(name: str, located: list[bytes]) -> bytes | Fault:
    """Only a fault of the file itself makes a bad row. An outage or a refusal raises, so that Beam tries again."""
    if len(located) != 1:
        return Fault(name, "files", "the row needs one path. Correct it.", f"{len(located)} paths")
    path, shown = located[0], located[0].decode(errors="replace")
    paths.check_scheme(shown)
    with paths.accessing(shown):
        problem = _problem_with(path, paths.is_local(shown))
        if not problem:
            return file_reader.read(tf.constant(path)).numpy()
    # The report groups bad rows by their problem, so the path goes in the value.
    remedy = "the file cannot be read. Restore it, or correct its path or `files_root`."
    return Fault(name, "files", remedy, f"{shorten(shown, 150)} {problem}.")


def _problem_with(path: bytes, is_local: bool) -> str | None:
    try:
        found = tf.io.gfile.stat(path)
    except (tf.errors.NotFoundError, UnicodeDecodeError):  # TensorFlow cannot word the error for such a name
        return "does not exist"
    except (tf.errors.InvalidArgumentError, tf.errors.FailedPreconditionError):
        if not is_local:
            raise
        return "does not exist"  # the name is too long, or leads through a file
    if found.is_directory:
        return "is a folder"
    if found.length > limits.FILE_BYTES:
        return f"has {found.length:,} bytes, and the limit is {limits.FILE_BYTES:,}"
    return None


def _filled(batch: Batch, contents: list[dict[str, bytes | Fault]], outcome: Outcome) -> Batch:
    faults = {row: data for row, files in enumerate(contents) for data in files.values() if isinstance(data, Fault)}
    added = {}
    for name in contents[0]:
        data = pa.array(
            [b"" if row in faults else files[name] for row, files in enumerate(contents)], pa.large_binary()
        )
        added[name] = columns.from_lengths(data, np.ones(len(batch)))
    return outcome.reject(Batch({**batch.columns, **added}, batch.positions), faults)
