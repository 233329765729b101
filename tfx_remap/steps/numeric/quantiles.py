"""A summary of numbers that gives any quantile: exact while few are distinct, and else within RANK_ERROR."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfx_remap.errors import RemapError
from tfx_remap.steps.arrow_bytes import packed, unpacked

RANK_ERROR = 0.001
"""The most by which a quantile's rank is off, as a share of all values."""
_MOST_EXACT = 16_384


@dataclass(frozen=True)
class Quantiles:
    values: np.ndarray
    """Distinct and in order."""
    counts: np.ndarray
    error: int = 0
    """The most by which any rank is off."""

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Quantiles":
        return cls(*np.unique(numbers + 0, return_counts=True))._thinned()  # adding 0 makes -0.0 the same as 0.0

    @classmethod
    def merged(cls, parts: Sequence["Quantiles"]) -> "Quantiles":
        values, places = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
        counts = np.bincount(places, np.concatenate([part.counts for part in parts])).astype(np.int64)
        return cls(values, counts, sum(part.error for part in parts))._thinned()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Quantiles":
        table = unpacked(data)
        return cls(table["value"].to_numpy(), table["count"].to_numpy(), int(table.schema.metadata[b"error"]))

    def to_bytes(self) -> bytes:
        return packed(pa.table({"value": self.values, "count": self.counts}, metadata={"error": str(self.error)}))

    @property
    def count(self) -> int:
        return int(self.counts.sum())

    def at(self, ranks: Sequence[int]) -> list[float]:
        """The values at these places, were all sorted."""
        if not len(self.values):
            raise RemapError("every value is NaN or infinite, so there is nothing to learn from. Correct them.")
        return self.values[np.searchsorted(np.cumsum(self.counts), ranks, side="right")].tolist()

    def _thinned(self) -> "Quantiles":
        """Keeps the values at every so many ranks. It spends at most half of the error that is left to spend."""
        stride = int(min(2 * self.count / _MOST_EXACT, (RANK_ERROR * self.count - self.error) / 2))
        if len(self.values) <= _MOST_EXACT or stride < 2:
            return self
        ends = np.cumsum(self.counts)
        kept = np.unique(np.append(np.searchsorted(ends, np.arange(0, ends[-1], stride), side="right"), len(ends) - 1))
        return Quantiles(self.values[kept], np.diff(ends[kept], prepend=0), self.error + stride)
