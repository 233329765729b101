"""What the engine needs of a file format."""

import contextlib
import functools
import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from isal import igzip, isal_zlib

from tfx_remap import paths
from tfx_remap.errors import RemapError, shorten
from tfx_remap.formats.survey import Survey, facts_of_lists
from tfx_remap.formats.usage import Usage
from tfx_remap.spec.reading import Reading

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
    is_lookup: bool = False
    """Whether a mapping or vocabulary lacks the value."""


@dataclass(frozen=True)
class Block:
    """Consecutive records of one file, not yet decoded."""

    path: str
    numbers: Sequence[int]
    """Of each record, or of its line, counted from 1."""
    records: Any
    size: int
    header: tuple[str, ...] = ()
    """The columns that the file declares, if its format has a place for that."""
    dialect: Any = None
    """Whatever else its format needs to decode it."""
    counts: str = ""
    """What `numbers` counts, if that is not what the format usually counts."""

    def part(self, start: int, end: int) -> "Block":
        numbers = self.numbers[start:end]
        size = self.size * len(numbers) // len(self.numbers)
        return replace(self, numbers=numbers, records=self.records[start:end], size=size)


@dataclass(frozen=True)
class Piece:
    """A file, or the part of it from `start` to `end`, in units that its format chooses."""

    path: str
    start: int = 0
    end: int | None = None


@dataclass(frozen=True)
class Source:
    """The files of one split in one format."""

    split: str
    format: str
    files: tuple[str, ...]
    span: int = 0
    reading: Reading = field(default_factory=Reading)
    root: str = ""
    """The folder that the user named. Folders below it such as `country=US` give their files a column."""


@dataclass(frozen=True)
class Request:
    """What is wanted of each chunk."""

    types: ColumnTypes = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    dictionaries: Collection[str] = ()
    """The columns that may come as lists of dictionary-encoded text."""
    surveys: bool = False
    """Whether to gather the facts that a schema is inferred from."""
    known_text: Collection[str] = ()
    """The columns that are text whatever the survey finds."""
    schema_columns: Collection[str] = ()
    """All of them, wanted or not."""
    wants_all: bool = False
    """Whether even the columns that nothing is made from are wanted."""
    whole_numbers: Collection[str] = ()
    """The float columns in which no whole number may be rounded."""

    @functools.cached_property
    def _lower_names(self) -> set[str]:
        return set(map(str.lower, self.types))

    def wants(self, name: str) -> bool:
        return self.wants_all or name.lower() in self._lower_names or (self.surveys and not self.usage.ignores(name))


@dataclass
class Parsed:
    columns: dict[str, pa.Array]
    """A list column for each of the request's types, with every record."""
    faults: dict[int, Fault]
    """The bad records by position."""
    survey: Survey = field(default_factory=Survey)
    unrounded: dict[str, pa.Array] = field(default_factory=dict)
    """As float64, the float columns that rows are filtered by, if the file holds more than float32 does."""


class Format:
    """A format defines `read`, `decode`, `natural_columns` and `original`. The rest lets it do less work."""

    counts = "record"
    has_typed_records = True
    """Whether its records hold tf.Example's own types, so that every column is read to check them."""
    may_quote_numbers = False
    """Whether its writers often put numbers in quotes, which makes them text."""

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

    def originals(self, block: Block, positions: Sequence[int]) -> list[bytes]:
        return [self.original(block, position) for position in positions]

    def size(self, path: str) -> int | None:
        """In bytes, if that is known without reading it."""
        with paths.accessing(path):
            return tf.io.gfile.stat(path).length

    def cut(self, path: str, reading: Reading, size: int, count: int) -> list[Piece]:
        """Up to `count` pieces that can each be read without the others."""
        return [Piece(path)]

    def read_piece(self, piece: Piece, reading: Reading, request: Request | None) -> Iterator[Block]:
        """The blocks may lack the columns that `request` does not want."""
        return self.read(piece.path)

    def parse(self, blocks: Sequence[Block], source: Source, request: Request) -> Parsed:
        parsed = Parsed(*self.decode(blocks, request.types))
        for found in self.natural_columns(blocks) if request.surveys else ():
            facts = [(name, facts_of_lists(column)) for name, column in found.items()]
            parsed.survey.add(Survey.of(max(map(len, found.values()), default=0), facts, source.split))
        return parsed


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
        except (EOFError, OSError, isal_zlib.error, pa.ArrowInvalid) as error:  # type: ignore[misc]
            raise damaged(path, str(error)) from None


def is_gzipped(stream: Any) -> bool:
    return isinstance(stream, igzip.IGzipFile)


def damaged(path: str, how: str) -> RemapError:
    return RemapError(f"{path} is truncated or corrupt: {shorten(how, 200)}. Restore it, or write it again.")
