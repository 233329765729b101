"""Fills the inputs under the spec's `files`."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from tfx_remap import limits, paths
from tfx_remap.engine.batches import BATCH_BYTES, Batch, Outcome
from tfx_remap.errors import RemapError
from tfx_remap.formats import columns
from tfx_remap.formats.base import Fault

_FILES_AT_ONCE = 8


def with_files(batch: Batch, outcome: Outcome, files: Mapping[str, str], root: str) -> Iterator[Batch]:
    """Cuts the batch wherever the files read so far reach the size of one."""
    if not files:
        yield batch
        return
    named = {name: batch.columns[source].to_pylist() for name, source in files.items()}
    start, size, contents = 0, 0, []
    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        for first in range(0, len(batch), _FILES_AT_ONCE):
            rows = range(first, min(first + _FILES_AT_ONCE, len(batch)))
            read = list(pool.map(lambda row: {n: _read(n, named[n][row], root) for n in named}, rows))
            contents += read
            size += sum(len(data) for row in read for data in row.values() if isinstance(data, bytes))
            if size >= BATCH_BYTES or rows.stop == len(batch):
                yield _filled(batch.part(start, rows.stop), contents, outcome)
                start, size, contents = rows.stop, 0, []


def _read(name: str, given: list[bytes] | None, root: str) -> bytes | Fault:
    if not given or len(given) > 1:
        return Fault(name, "files", "the row needs one path. Correct it.", f"{len(given or [])} paths")
    try:
        path = paths.absolute(given[0].decode().replace("\\", "/"), root)
        return paths.read_bytes(path, limits.FILE_BYTES)
    except (RemapError, ValueError) as error:
        # The report groups bad rows by their problem, so the path goes in the value.
        problem = "the file cannot be read. Restore it, or correct its path or `files_root`."
        return Fault(name, "files", problem, str(error) if isinstance(error, RemapError) else given[0])


def _filled(batch: Batch, contents: list[dict[str, bytes | Fault]], outcome: Outcome) -> Batch:
    faults = {row: data for row, files in enumerate(contents) for data in files.values() if isinstance(data, Fault)}
    added = {}
    for name in contents[0]:
        data = pa.array(
            [b"" if row in faults else files[name] for row, files in enumerate(contents)], pa.large_binary()
        )
        added[name] = columns.from_lengths(data, np.ones(len(batch)))
    return outcome.reject(Batch({**batch.columns, **added}, batch.positions), faults)
