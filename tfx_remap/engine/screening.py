"""Takes a chunk of records to batches of good rows: decode, filter, read files, run a program."""

import bisect
import functools
import itertools
import math
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tfx_remap import limits, paths
from tfx_remap.engine import columns
from tfx_remap.engine.formats import FORMATS
from tfx_remap.engine.formats.base import Block, Fault
from tfx_remap.engine.inputs import CHUNK_ROWS, Source
from tfx_remap.engine.programs import Program
from tfx_remap.errors import RemapError, located, shorten, show
from tfx_remap.graph.raw_schema import RawSchema, columns_of
from tfx_remap.spec import Spec
from tfx_remap.text import scalars

_BATCH_BYTES = 16 << 20
_FILES_AT_ONCE = 8
_CHUNK_FILES = 256


@dataclass(frozen=True)
class Rejection:
    split: str
    path: str
    place: str
    fault: Fault

    def __str__(self) -> str:
        fault = self.fault
        where = f"Feature {show(fault.feature)}, {fault.step}" if fault.feature else fault.step.capitalize()
        value = "" if fault.value is None else f"\nGot: {self.value}"
        row = f"Bad row in split {self.split!r}, {shorten(self.path, 300)}, {self.place}."
        return f"{row}\n{where}: {fault.problem}{value}"

    @property
    def value(self) -> str | None:
        """Text is the engine's own description, and anything else is data."""
        value = self.fault.value
        return value if value is None else shorten(value, 200) if isinstance(value, str) else show(value)


@dataclass(frozen=True)
class Batch:
    columns: dict[str, pa.Array]
    positions: np.ndarray
    """Of each row in its chunk."""

    def __len__(self) -> int:
        return len(self.positions)

    def part(self, start: int, end: int) -> "Batch":
        return Batch({name: column[start:end] for name, column in self.columns.items()}, self.positions[start:end])

    def without(self, rows: Collection[int]) -> "Batch":
        if not len(rows):
            return self
        kept = np.delete(np.arange(len(self)), list(rows))
        return Batch({name: column.take(kept) for name, column in self.columns.items()}, self.positions[kept])


@dataclass
class Outcome:
    """What became of a chunk's other rows. It is complete once the good batches have all been taken."""

    source: Source
    chunk: list[Block]
    dropped: int = 0
    faults: dict[int, Fault] = field(default_factory=dict)

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(block.numbers) for block in self.chunk)]

    @property
    def rows(self) -> int:
        return self._starts[-1]

    def reject(self, batch: Batch, faults: dict[int, Fault]) -> Batch:
        self.faults.update({int(batch.positions[row]): fault for row, fault in faults.items()})
        return batch.without(faults)

    def rejections(self) -> Iterator[tuple[Rejection, bytes]]:
        """In the input's order, each with its record."""
        for position in sorted(self.faults):
            block, offset, place = self._find(position)
            record = FORMATS[self.source.format].original(block, offset)
            yield Rejection(self.source.split, block.path, place, self.faults[position]), record

    def describe(self, position: int) -> str:
        block, _, place = self._find(position)
        return f"{block.path}, {place}"

    def _find(self, position: int) -> tuple[Block, int, str]:
        index = bisect.bisect_right(self._starts, position) - 1
        block, offset = self.chunk[index], position - self._starts[index]
        return block, offset, f"{FORMATS[self.source.format].counts} {block.numbers[offset]}"


def row_filters(spec: Spec, schema: RawSchema) -> list[tuple[str, pa.Array, bool]]:
    """Each filter's column, its values in the column's type, and whether a match keeps the row."""
    filters = []
    for key in ("drop_rows", "keep_rows"):
        for name, values in getattr(spec, key).items():
            if name in schema.features:
                with located(f"`{key}`, feature {show(name)}"):
                    typed = tf.constant(scalars.convert(values, schema.features[name].dtype.as_numpy_dtype))
                filters.append((schema.columns([name])[0], columns.to_arrow(typed), key == "keep_rows"))
    return filters


class Screen:
    def __init__(
        self,
        spec: Spec,
        schema: RawSchema,
        files_root: str,
        program: Program,
        inputs: Collection[str] | None = None,
        tolerant: bool = False,
    ) -> None:
        """Reads only `inputs`, if given. Unless `tolerant` or the spec allows some, a bad row raises."""
        inputs = schema.features if inputs is None else inputs
        self._files = {name: source for name, source in spec.files.items() if name in inputs}
        self._filters = row_filters(spec, schema)
        wanted = {*inputs, *self._files.values()} - self._files.keys()
        self._features = {name: feature for name, feature in schema.features.items() if name in wanted}
        keys = {*schema.columns(self._features), *(key for key, _, _ in self._filters)}
        self._types = {feature.name: feature.type for feature in schema.proto.feature if feature.name in keys}
        self._files_root, self._program = files_root, program
        self._tolerant = tolerant or spec.max_bad_rows > 0
        most = _CHUNK_FILES if self._files else CHUNK_ROWS
        self.chunk_rows = int(np.clip(_BATCH_BYTES // (program.row_bytes + 1), 1, most))

    def good_batches(self, outcome: Outcome) -> Iterator[tuple[Batch, Any]]:
        """Each with the program's result on it."""
        decoded, unreadable = FORMATS[outcome.source.format].decode(outcome.chunk, self._types)
        # A row that could not be read may match no `keep_rows`, but it is bad, not unwanted.
        batch = outcome.reject(Batch(decoded, np.arange(outcome.rows)), unreadable)
        dropped = np.flatnonzero(self._is_dropped(batch))
        batch, outcome.dropped = batch.without(dropped), len(dropped)
        batch = outcome.reject(batch, self._misfits(batch))
        for filled in self._with_files(batch, outcome):
            for part in self._bounded(filled):
                yield from self._run(part, outcome)
        if outcome.faults and not self._tolerant:
            first, _ = next(outcome.rejections())
            raise RemapError(f"{first}\nTo set such rows aside and go on, give the spec a `max_bad_rows`.")

    def _is_dropped(self, batch: Batch) -> np.ndarray:
        dropped = np.zeros(len(batch), bool)
        for key, values, keeps in self._filters:
            column, matched = batch.columns[key], np.zeros(len(batch), bool)
            matched[columns.owners(column)[columns.to_numpy(pc.is_in(column.flatten(), values))]] = True
            dropped |= matched != keeps
        return dropped

    def _misfits(self, batch: Batch) -> dict[int, Fault]:
        faults: dict[int, Fault] = {}
        for name, feature in self._features.items():
            key, *indices = columns_of(name, feature)
            sizes = columns.lengths(batch.columns[key])
            if isinstance(feature, tf.io.FixedLenFeature):
                rule = f"{math.prod(feature.shape)} value(s)"
                bad = (sizes != math.prod(feature.shape)) & ((sizes > 0) | (feature.default_value is None))
            elif isinstance(feature, tf.io.SparseFeature):
                rule = "an index for each value"
                bad = np.any([columns.lengths(batch.columns[index]) != sizes for index in indices], axis=0)
            elif isinstance(feature, tf.io.RaggedFeature) and feature.partitions:
                rule, bad = "values that fill its partitions", _overhangs(feature, sizes, batch)
            else:
                continue
            for row in np.flatnonzero(bad).tolist():
                problem = f"the schema requires {rule}. Correct the row or the schema."
                faults.setdefault(row, Fault(name, "schema", problem, f"{sizes[row]} value(s)"))
        return faults

    def _with_files(self, batch: Batch, outcome: Outcome) -> Iterator[Batch]:
        """Cuts the batch wherever the files read so far reach the size of one."""
        if not self._files:
            yield batch
            return
        named = {name: batch.columns[source].to_pylist() for name, source in self._files.items()}
        start, size, contents = 0, 0, []
        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            for first in range(0, len(batch), _FILES_AT_ONCE):
                rows = range(first, min(first + _FILES_AT_ONCE, len(batch)))
                read = list(pool.map(lambda row: {n: self._read(n, named[n][row]) for n in named}, rows))
                contents += read
                size += sum(len(data) for row in read for data in row.values() if isinstance(data, bytes))
                if size >= _BATCH_BYTES or rows.stop == len(batch):
                    yield _filled(batch.part(start, rows.stop), contents, outcome)
                    start, size, contents = rows.stop, 0, []

    def _read(self, name: str, given: list[bytes] | None) -> bytes | Fault:
        if not given or len(given) > 1:
            return Fault(name, "files", "the row needs one path. Correct it.", f"{len(given or [])} paths")
        try:
            path = paths.absolute(given[0].decode().replace("\\", "/"), self._files_root)
            return paths.read_bytes(path, limits.FILE_BYTES)
        except (RemapError, ValueError) as error:
            # The report groups bad rows by their problem, so the path goes in the value.
            problem = "the file cannot be read. Restore it, or correct its path or `files_root`."
            return Fault(name, "files", problem, str(error) if isinstance(error, RemapError) else given[0])

    def _bounded(self, batch: Batch) -> Iterator[Batch]:
        """Cuts a batch whose lists would grow too large, as when each word becomes a one-hot vector."""
        grown = np.zeros(len(batch))
        for name, value_bytes in self._program.value_bytes.items():
            if (column := batch.columns.get(name)) is not None:
                grown += columns.lengths(column) * float(value_bytes)
                if pa.types.is_large_binary(column.type.value_type) and value_bytes < _BATCH_BYTES // 64:
                    text_bytes = columns.to_numpy(pc.binary_length(column.flatten()))  # text may yet be split
                    grown += np.bincount(columns.owners(column), text_bytes, len(batch)) * value_bytes / 4
        cuts = np.flatnonzero(np.diff(np.cumsum(grown) // _BATCH_BYTES)) + 1
        for start, end in itertools.pairwise([0, *cuts.tolist(), len(batch)]):
            yield batch.part(start, end)

    def _run(self, batch: Batch, outcome: Outcome) -> Iterator[tuple[Batch, Any]]:
        if not len(batch):
            return
        try:
            faults, result = self._program.run(batch.columns)
        except tf.errors.InvalidArgumentError as error:
            # Only an image decoder or a user's own op gets here. It does not say which row it was on.
            if len(batch) == 1:
                outcome.reject(batch, {0: self._program.explain(error)})
                return
            parts = [batch.part(0, len(batch) // 2), batch.part(len(batch) // 2, len(batch))]
        else:
            if not faults:
                yield batch, result
                return
            del result
            parts = [outcome.reject(batch, faults)]
        for part in parts:
            yield from self._run(part, outcome)


def _filled(batch: Batch, contents: list[dict[str, bytes | Fault]], outcome: Outcome) -> Batch:
    faults = {row: data for row, files in enumerate(contents) for data in files.values() if isinstance(data, Fault)}
    added = {}
    for name in contents[0]:
        data = pa.array(
            [b"" if row in faults else files[name] for row, files in enumerate(contents)], pa.large_binary()
        )
        added[name] = columns.from_lengths(data, np.ones(len(batch)))
    return outcome.reject(Batch({**batch.columns, **added}, batch.positions), faults)


def _overhangs(feature: Any, sizes: np.ndarray, batch: Batch) -> np.ndarray:
    bad = np.zeros(len(batch), bool)
    for partition in reversed(feature.partitions):
        if hasattr(partition, "length"):
            bad |= sizes % partition.length != 0
            sizes = sizes // partition.length
        else:
            inner = batch.columns[partition.key]
            bad |= np.bincount(columns.owners(inner), columns.to_numpy(inner.flatten()), len(batch)) != sizes
            sizes = columns.lengths(inner)
    return bad
