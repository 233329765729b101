"""Arrow list columns as serialized tf.Examples, byte for byte as protobuf would write them.

tfx_bsl's encoder builds a message for every row, which takes several times as long. Here a feature is its values'
bytes behind a header that depends only on how many bytes those are, and Arrow joins the pieces of all rows at once.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tfx_remap.formats.columns import from_bytes, offsets_from

# The first byte of a field that has a length, by the field's number.
_FIRST, _SECOND, _THIRD = b"\x0a", b"\x12", b"\x1a"
_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = _FIRST, _SECOND, _THIRD
_LARGE_PIECE = 1024  # from here on, copying bytes once beats handling all rows at once


class _Pieces(NamedTuple):
    """Some bytes for each row: those in `choices` at the row's entry in `chosen`."""

    choices: pa.LargeBinaryArray
    chosen: np.ndarray

    @classmethod
    def of(cls, rows: pa.LargeBinaryArray) -> "_Pieces":
        return cls(rows, np.arange(len(rows)))

    @classmethod
    def by_size(cls, sizes: np.ndarray, make: Callable[[int], bytes]) -> "_Pieces":
        """`make` is called once for each size."""
        least, most = (int(sizes.min()), int(sizes.max())) if len(sizes) else (0, 0)
        if most - least < 16:
            distinct, chosen = list(range(least, most + 1)), sizes - least
        else:
            encoded = pa.array(sizes).dictionary_encode()
            distinct, chosen = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        return cls(pa.array(list(map(make, distinct)), pa.large_binary()), chosen)

    def sizes(self) -> np.ndarray:
        return np.diff(_offsets_of(self.choices))[self.chosen]

    def views(self) -> list[memoryview]:
        data, ends = memoryview(self.choices.buffers()[2] or b""), _offsets_of(self.choices).tolist()
        return [data[ends[choice] : ends[choice + 1]] for choice in self.chosen.tolist()]


def encode(columns: Mapping[str, pa.Array]) -> list[bytes]:
    """A null row is written as an empty list."""
    parts = []
    for name in sorted(columns):
        kind, values = _values(columns[name])
        headers = _Pieces.by_size(np.diff(_offsets_of(values)), functools.partial(_header, name, kind))
        parts += [headers, _Pieces.of(values)]
    sizes = np.sum([part.sizes() for part in parts], axis=0)
    parts.insert(0, _Pieces.by_size(sizes, functools.partial(_opening, _FIRST)))
    if sizes.sum() > _LARGE_PIECE * len(sizes) * len(parts):
        return list(map(b"".join, zip(*(part.views() for part in parts), strict=True)))
    return _joined(parts).to_numpy(zero_copy_only=False).tolist()


def _joined(parts: Sequence[_Pieces]) -> pa.LargeBinaryArray:
    """Each row's pieces, one after another."""
    rows = len(parts[0].chosen)
    # Padded, since transposing is slow where a power of two maps every line to one set of the cache.
    order, start = np.empty((len(parts), rows + 16), np.uint32)[:, :rows], 0
    for places, (choices, chosen) in zip(order, parts, strict=True):
        np.add(chosen, start, out=places, casting="unsafe")
        start += len(choices)
    laid_out = pa.concat_arrays([part.choices for part in parts]).take(order.T.ravel())
    return from_bytes(laid_out.buffers()[2], _offsets_of(laid_out)[:: len(parts)])


def _offsets_of(rows: pa.LargeBinaryArray) -> np.ndarray:
    return np.frombuffer(rows.buffers()[1], np.int64, len(rows) + 1, 8 * rows.offset) if len(rows) else np.zeros(1, int)


def _values(column: pa.Array) -> tuple[bytes, pa.LargeBinaryArray]:
    """The kind of list, and the bytes of each row's values."""
    values, lengths = column.flatten(), column.value_lengths().fill_null(0).to_numpy()
    ends = offsets_from(lengths)
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.null_count:
        raise ValueError("A tf.Example cannot hold a null among a list's values.")
    if pa.types.is_floating(values.type):
        return _FLOAT_LIST, from_bytes(values.to_numpy().astype("<f4", copy=False), 4 * ends)
    if pa.types.is_integer(values.type):
        data, value_ends = _varints(values.cast(pa.int64()).to_numpy())
        return _INT64_LIST, from_bytes(data, value_ends[ends])
    texts = values.cast(pa.large_binary())
    fields = _joined(
        [_Pieces.by_size(np.diff(_offsets_of(texts)), functools.partial(_opening, _FIRST)), _Pieces.of(texts)]
    )
    return _BYTES_LIST, from_bytes(fields.buffers()[2], _offsets_of(fields)[ends])


def _varints(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of all, and where each ends. Seven bits go to a byte, whose eighth says that more follow."""
    rest = numbers.view(np.uint64)
    largest = int(rest.max(initial=0))
    width = len(_varint(largest))
    if width == 1:
        return rest.astype(np.uint8), np.arange(len(rest) + 1)
    rest = rest.astype(np.min_scalar_type(largest))
    digits, goes_on = np.empty((len(rest), width), np.uint8), []
    for place in range(width):
        low, rest = rest.astype(np.uint8), rest >> rest.dtype.type(7)
        goes_on.append(rest > 0)
        digits[:, place] = low | (goes_on[-1].view(np.uint8) * np.uint8(128))
    if goes_on[-2].all():  # all are as wide, as timestamps are
        return digits.ravel(), np.arange(0, digits.size + 1, width)
    is_used, sizes = np.ones(digits.shape, bool), np.ones(len(digits), np.uint8)
    for place, has_more in enumerate(goes_on[:-1], 1):
        is_used[:, place] = has_more
        sizes += has_more
    return np.compress(is_used.ravel(), digits.ravel()), offsets_from(sizes)


@functools.lru_cache(maxsize=1 << 14)
def _header(name: str, kind: bytes, size: int) -> bytes:
    """All of a feature that comes before `size` bytes of values, built from the inside out."""
    header = _opening(_FIRST, size) if size and kind != _BYTES_LIST else b""  # numbers are packed in one field
    header = _opening(kind, len(header) + size) + header
    header = _opening(_SECOND, len(header) + size) + header
    key = name.encode()
    header = _opening(_FIRST, len(key)) + key + header
    return _opening(_FIRST, len(header) + size) + header


def _opening(field: bytes, size: int) -> bytes:
    return field + _varint(size)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
