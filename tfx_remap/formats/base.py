"""What the engine needs of a file format."""

import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from isal import igzip, isal_zlib

from tfx_remap import paths
from tfx_remap.errors import RemapError, shorten

BLOCK_BYTES = 1 << 20
ColumnTypes = Mapping[str, int]
"""The schema_pb2.FeatureType of each wanted column."""


@dataclass(frozen=True)
class Fault:
    """Why a row is bad."""

    feature: str | None
    step: str
    problem: str
    value: Any = None


@dataclass(frozen=True)
class Block:
    """Consecutive records of one file, not yet decoded."""

    path: str
    numbers: Sequence[int]
    """Of each record, or of its line, counted from 1."""
    records: Any
    size: int
    header: tuple[str, ...] = ()

    def part(self, start: int, end: int) -> "Block":
        numbers = self.numbers[start:end]
        size = self.size * len(numbers) // len(self.numbers)
        return Block(self.path, numbers, self.records[start:end], size, self.header)


class Format:
    counts = "record"

    def read(self, path: str) -> Iterator[Block]:
        raise NotImplementedError

    def decode(self, blocks: Sequence[Block], types: ColumnTypes) -> tuple[dict[str, pa.Array], dict[int, Fault]]:
        """A list column for each of `types`, with every record, and the bad records by position."""
        raise NotImplementedError

    def natural_columns(self, blocks: Sequence[Block]) -> Iterator[dict[str, pa.Array]]:
        """Batches of the readable records, each column in the file's own type, for inferring a schema."""
        raise NotImplementedError

    def original(self, block: Block, position: int) -> bytes:
        """A record as it was read, as a serialized tf.Example."""
        raise NotImplementedError


def without_faults(found: dict[str, pa.Array], faults: Mapping[int, Fault]) -> dict[str, pa.Array]:
    if not faults:
        return found
    return {name: column.take(np.delete(np.arange(len(column)), list(faults))) for name, column in found.items()}


class _RawFile(io.RawIOBase):
    """A GFile as the standard library's readers expect one."""

    def __init__(self, file: tf.io.gfile.GFile) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        return self._file.tell()


@contextlib.contextmanager
def open_input(path: str) -> Iterator[Any]:
    """The file's bytes, inflated if it is gzipped. Damage raises a RemapError that names the file."""
    with paths.accessing(path), tf.io.gfile.GFile(path, "rb") as file:
        stream: Any = io.BufferedReader(_RawFile(file), 1 << 16)
        start = stream.peek(3)[:3]
        if not start and path.endswith(".gz"):
            raise damaged(path, "it has no bytes")
        try:
            yield igzip.IGzipFile(fileobj=stream) if start == b"\x1f\x8b\x08" else stream
        except UnicodeDecodeError:
            raise paths.not_utf8(path) from None
        except (EOFError, OSError, isal_zlib.error, pa.ArrowInvalid) as error:  # type: ignore[misc]
            raise damaged(path, str(error)) from None


def damaged(path: str, how: str) -> RemapError:
    return RemapError(f"{path} is truncated or corrupt: {shorten(how, 200)}. Restore it, or write it again.")
