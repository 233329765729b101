"""The count, range, mean and variance of numbers. Sums are exact, so no order of merging changes a result."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tfx_remap.errors import RemapError

_LIMB_BITS = 16
_SUMMED_AT_ONCE = 1 << 20  # so that a sum of products of two limbs is exact in a float64


@dataclass(frozen=True)
class Moments:
    count: int = 0
    total: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)
    extremes: tuple[float, ...] = ()
    """The least and the greatest, if there are any."""

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Moments":
        parts = (numbers[start : start + _SUMMED_AT_ONCE] for start in range(0, len(numbers), _SUMMED_AT_ONCE))
        return cls.merged(
            [cls(len(part), *_exact_sums(part), (part.min().item(), part.max().item())) for part in parts]
        )

    @classmethod
    def merged(cls, parts: Sequence["Moments"]) -> "Moments":
        extremes = [value for part in parts for value in part.extremes]
        return cls(
            sum(part.count for part in parts),
            sum((part.total for part in parts), Fraction(0)),
            sum((part.squares for part in parts), Fraction(0)),
            (min(extremes), max(extremes)) if extremes else (),
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Moments":
        count, total, squares, extremes = json.loads(data)
        return cls(count, Fraction(*total), Fraction(*squares), tuple(extremes))

    def to_bytes(self) -> bytes:
        sums = (self.total.as_integer_ratio(), self.squares.as_integer_ratio())
        return json.dumps([self.count, *sums, self.extremes]).encode()

    @property
    def mean(self) -> Fraction:
        if not self.count:
            raise RemapError("every value is NaN or infinite, so there is nothing to learn from. Correct them.")
        return self.total / self.count

    @property
    def variance(self) -> Fraction:
        return -(self.mean**2) + self.squares / self.count


def _exact_sums(numbers: np.ndarray) -> tuple[Fraction, Fraction]:
    """Of the numbers and of their squares. Each is an integer, cut into limbs, times a power of two."""
    if numbers.dtype.kind == "f":
        bits = np.finfo(numbers.dtype).nmant + 1
        fractions, exponents = np.frexp(numbers)
        integers, lowest = (fractions * 2.0**bits).astype(np.int64), int(exponents.min())
        powers, unit = (exponents - lowest).astype(np.intp), Fraction(2) ** (lowest - bits)
    else:
        bits = max(int(numbers.max()).bit_length(), int(numbers.min()).bit_length(), 1)
        integers, powers, unit = numbers, np.zeros(len(numbers), np.intp), Fraction(1)
    *low, top = range(0, bits, _LIMB_BITS)
    limbs = {shift: ((integers >> shift) & (2**_LIMB_BITS - 1)).astype(np.float64) for shift in low}
    limbs[top] = (integers >> top).astype(np.float64)  # it carries the sign

    def summed(weights: np.ndarray, degree: int) -> int:
        return sum(int(part) << (degree * power) for power, part in enumerate(np.bincount(powers, weights).tolist()))

    total = sum(summed(limb, 1) << shift for shift, limb in limbs.items())
    pairs = itertools.combinations_with_replacement(limbs, 2)
    squares = sum(summed(limbs[a] * limbs[b], 2) << (a + b + (a != b)) for a, b in pairs)
    return total * unit, squares * unit**2
