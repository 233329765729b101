"""A batch of decoded rows, and what became of the rows of a chunk."""

import bisect
import functools
import itertools
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_remap.errors import shorten, show
from tfx_remap.formats.base import Block, Fault
from tfx_remap.formats.registry import FORMATS
from tfx_remap.formats.sharing import Source
from tfx_remap.formats.survey import Survey

BATCH_BYTES = 16 << 20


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


class BadRows(NamedTuple):
    """Those of one block."""

    block: Block
    counts: str
    numbers: list[int]
    faults: list[Fault]
    records: list[bytes]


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
    survey: Survey = field(default_factory=Survey)

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(block.numbers) for block in self.chunk)]

    @property
    def rows(self) -> int:
        return self._starts[-1]

    def reject(self, batch: Batch, faults: dict[int, Fault]) -> Batch:
        self.faults.update(zip(batch.positions[list(faults)].tolist(), faults.values(), strict=True))
        return batch.without(faults)

    def bad_rows_by_block(self) -> Iterator[BadRows]:
        """In the input's order."""
        reader, positions = FORMATS[self.source.format], np.array(sorted(self.faults), np.int64)
        parts = np.split(positions, np.searchsorted(positions, self._starts[1:-1]))
        for block, start, own in zip(self.chunk, self._starts, parts, strict=False):
            if offsets := (own - start).tolist():
                numbers, faults = [block.numbers[row] for row in offsets], [self.faults[row] for row in own.tolist()]
                yield BadRows(block, block.counts or reader.counts, numbers, faults, reader.originals(block, offsets))

    def rejections(self) -> Iterator[tuple[Rejection, bytes]]:
        """In the input's order, each with its record."""
        for block, counts, numbers, faults, records in self.bad_rows_by_block():
            for number, fault, record in zip(numbers, faults, records, strict=True):
                yield Rejection(self.source.split, block.path, f"{counts} {number}", fault), record

    def first_rejection(self) -> Rejection:
        return self._rejection(min(self.faults))

    def record(self, position: int) -> bytes:
        index = self._block_index(position)
        return FORMATS[self.source.format].originals(self.chunk[index], [position - self._starts[index]])[0]

    def describe(self, position: int) -> str:
        return ", ".join(self._find(position))

    def _rejection(self, position: int) -> Rejection:
        return Rejection(self.source.split, *self._find(position), self.faults[position])

    def _block_index(self, position: int) -> int:
        return bisect.bisect_right(self._starts, position) - 1

    def _find(self, position: int) -> tuple[str, str]:
        """The row's file, and its place there."""
        index = self._block_index(position)
        block, offset = self.chunk[index], position - self._starts[index]
        return block.path, f"{block.counts or FORMATS[self.source.format].counts} {block.numbers[offset]}"
