"""Parquet files as input."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.formats import columns, flattening
from tfx_remap.formats.base import Block, Piece, Request, open_input
from tfx_remap.formats.tables import Table
from tfx_remap.spec.reading import Reading

_BATCH_ROWS = 1 << 17
_BATCH_BYTES = 16 << 20
_COLUMN_BUFFER_BYTES = 8 << 20
_ALL_BUFFERS_BYTES = 256 << 20
_MOST_PREFIXED_ROWS = 512


class Parquet(Table):
    """A piece is a range of row groups."""

    counts = "row"

    def cut(self, path: str, reading: Reading, size: int, count: int) -> list[Piece]:
        with open_input(path) as stream:
            groups = pq.ParquetFile(stream).num_row_groups
        bounds = sorted({groups * number // count for number in range(count + 1)})
        return [Piece(path, start, end) for start, end in itertools.pairwise(bounds)] or [Piece(path)]

    def read_piece(self, piece: Piece, reading: Reading, request: Request | None) -> Iterator[Block]:
        with open_input(piece.path) as stream:
            plain = pq.ParquetFile(stream)
            metadata, leaves = plain.metadata, _leaves_by_field(plain.schema_arrow)
            header = tuple(name for names in leaves.values() for name in names)
            fields = [top for top, names in leaves.items() if not request or any(map(request.wants, names))]
            buffer = min(_COLUMN_BUFFER_BYTES, _ALL_BUFFERS_BYTES // max(metadata.num_columns, 1))
            opened_for = None
            done = sum(metadata.row_group(number).num_rows for number in range(piece.start))
            for number in range(piece.start, metadata.num_row_groups if piece.end is None else piece.end):
                group = metadata.row_group(number)
                chunks = [group.column(place) for place in range(group.num_columns)]
                # Text stays in its dictionary until its size is known: a few bytes can stand for gigabytes.
                coded = [c.path_in_schema for c in chunks if c.physical_type == "BYTE_ARRAY" and _is_mostly_coded(c)]
                if coded != opened_for:  # opening seeks to the end, which empties the file system's buffer
                    file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=coded, buffer_size=buffer)
                    opened_for = coded
                rows = _batch_rows(group.num_rows, chunks, metadata.schema)
                for batch in file.iter_batches(rows, [number], fields, use_threads=False) if group.num_rows else ():
                    yield from _bounded(Block(piece.path, range(done + 1, done + len(batch) + 1), batch, 0, header))
                    done += len(batch)


def _leaves_by_field(schema: pa.Schema) -> dict[str, list[str]]:
    return {
        field.name: [name for name, _ in flattening.flatten(field.name, pa.nulls(0, field.type))] for field in schema
    }


def _is_mostly_coded(chunk: Any) -> bool:
    """Values past a full dictionary are stored plain. Arrow would add them all to it, and copy it for each batch."""
    encodings = " ".join(chunk.encodings)
    if "DICTIONARY" not in encodings or "DELTA" in encodings:
        return False
    dictionary_bytes = chunk.data_page_offset - chunk.dictionary_page_offset if chunk.has_dictionary_page else 0
    return chunk.total_uncompressed_size <= _BATCH_BYTES or 2 * dictionary_bytes > chunk.total_compressed_size


def _batch_rows(rows: int, chunks: list[Any], schema: Any) -> int:
    """As many as fill a batch, to judge by the footer. A row group is cut evenly."""
    size = sum(
        max(chunk.total_uncompressed_size, chunk.num_values * max(8, schema.column(place).length))
        for place, chunk in enumerate(chunks)
    )
    is_prefixed = any("DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks)  # its footer hides its size
    most = np.clip(_BATCH_BYTES * rows // (size + 1), 1, _MOST_PREFIXED_ROWS if is_prefixed else _BATCH_ROWS)
    return -(-rows // max(-(-rows // int(most)), 1))


def _bounded(block: Block) -> Iterator[Block]:
    """Cuts the block where its rows, once out of their dictionaries, are far larger than the footer said."""
    batch, sizes, coded = block.records, np.zeros(len(block.numbers) + 1, np.int64), []
    size = 0
    for name, array in zip(batch.schema.names, batch.columns, strict=True):
        if "dictionary" not in str(array.type):
            size += array.nbytes
            continue
        coded += [cells for _, cells in flattening.flatten(name, array) if pa.types.is_dictionary(cells.values.type)]
    at_most = sum(len(c.values) * int(columns.value_sizes(c.values.dictionary).max(initial=0)) for c in coded)
    if at_most <= 2 * _BATCH_BYTES:
        yield Block(block.path, block.numbers, batch, size + at_most, block.header)
        return
    for cells in coded:
        sizes += columns.offsets_from(columns.value_sizes(cells.values))[cells.splits]
    if (largest := np.diff(sizes).max()) > limits.RECORD_BYTES:
        row = block.numbers[int(np.diff(sizes).argmax())]
        raise RemapError(f"Row {row} of {block.path} has {largest:,} bytes. The limit is {limits.RECORD_BYTES:,}.")
    cuts = np.flatnonzero(np.diff(sizes[:-1] // _BATCH_BYTES)) + 1
    for start, end in itertools.pairwise([0, *cuts.tolist(), len(batch)]):
        own_size = int(sizes[end] - sizes[start]) + size * (end - start) // len(batch)
        yield Block(block.path, block.numbers[start:end], batch[start:end], own_size, block.header)
