"""CSV, JSON Lines, Parquet, and folders of images."""

import collections
import csv
import io
import itertools
import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, located, show
from tfx_remap.formats import columns, conversion
from tfx_remap.formats.base import BLOCK_BYTES, Block, ColumnTypes, Fault, Format, open_input, without_faults
from tfx_remap.text import delimited

# Those that decode_image cannot read are listed too, so that they become bad rows and are not passed over.
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".avif")
_TYPE_NAMES = {schema_pb2.INT: "an integer", schema_pb2.FLOAT: "a number", schema_pb2.BYTES: "text"}
_Columns = tuple[dict[str, pa.Array], dict[int, Fault]]


class _Table(Format):
    def _columns(self, block: Block, types: ColumnTypes | None) -> _Columns:
        """The block's columns as they are, or at least those in `types`, and its unreadable records."""
        raise NotImplementedError

    def natural_columns(self, blocks: Sequence[Block]) -> Iterator[dict[str, pa.Array]]:
        for block in _joined(blocks):
            yield without_faults(*self._columns(block, None))

    def decode(self, blocks: Sequence[Block], types: ColumnTypes) -> _Columns:
        parts, faults, start = collections.defaultdict(list), {}, 0
        for block in _joined(blocks):
            found, unreadable = self._columns(block, types)
            for name, kind in types.items():
                column = found.get(name, columns.from_lengths(pa.nulls(0), np.zeros(len(block.numbers))))
                column, misfits = conversion.convert(column, kind)
                parts[name].append(column)
                problem = f"the schema says {_TYPE_NAMES[kind]}. Correct the row or the schema."
                faults.update(
                    {start + row: Fault(name, "schema", problem, show(value)) for row, value in misfits.items()}
                )
            faults.update({start + row: fault for row, fault in unreadable.items()})
            start += len(block.numbers)
        return {name: pa.concat_arrays(arrays) for name, arrays in parts.items()}, faults

    def original(self, block: Block, position: int) -> bytes:
        example = tf.train.Example()
        for name, text in self._as_text(block, position).items():
            example.features.feature[name].bytes_list.value.extend(text)
        return example.SerializeToString(deterministic=True)

    def _as_text(self, block: Block, position: int) -> dict[str, list[bytes]]:
        found, _ = self._columns(block.part(position, position + 1), None)
        values = {name: column.flatten().to_pylist() for name, column in found.items()}
        return {name: [v if isinstance(v, bytes) else str(v).encode() for v in row] for name, row in values.items()}


def _joined(blocks: Sequence[Block]) -> Iterator[Block]:
    """Neighbouring blocks with one header as one, since converting costs much the same for few rows as for many."""
    for (header, is_list), group in itertools.groupby(blocks, lambda b: (b.header, isinstance(b.records, list))):
        if is_list:
            records = [record for block in group for record in block.records]
            yield Block("", range(len(records)), records, 0, header)
        else:
            yield from group


def _blocks(path: str, records: Iterable[tuple[int, Any, int]], header: tuple[str, ...] = ()) -> Iterator[Block]:
    """Groups (number, record, size)."""
    numbers, group, size = [], [], 0
    for number, record, length in records:
        numbers.append(number)
        group.append(record)
        size += length
        if size >= BLOCK_BYTES:
            yield Block(path, numbers, group, size, header)
            numbers, group, size = [], [], 0
    if group:
        yield Block(path, numbers, group, size, header)


def _spelt(name: str, types: ColumnTypes | None, present: Collection[str]) -> str:
    """A column's name as the schema spells it, if they differ only in letter case."""
    if types is None or name in types:
        return name
    return next((known for known in types if known.lower() == name.lower() and known not in present), name)


class Csv(_Table):
    counts = "line"

    def read(self, path: str) -> Iterator[Block]:
        csv.field_size_limit(limits.RECORD_BYTES)
        with open_input(path) as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig", newline="")
            start = text.readlines(BLOCK_BYTES)
            with located(path):
                layout = delimited.find_layout("".join(start))
                header = _header(layout)
            rows = delimited.reader(itertools.chain(start, text), layout.separator, strict=True)
            yield from _blocks(path, self._rows(path, rows, layout), header)

    def _rows(self, path: str, rows: Any, layout: delimited.Layout) -> Iterator[tuple[int, Any, int]]:
        line, last = 0, (0, [""])
        try:
            for row in rows:
                if line >= layout.header_end and row != layout.header and (size := len("".join(row).strip())):
                    last = (line + 1, row)
                    yield line + 1, tuple(row), size + len(row)  # tuples of text cost the garbage collector nothing
                line = rows.line_num
        except csv.Error as error:
            raise RemapError(
                f"{path}, line {line + 1}: {error}. Close its quote, and double any quote inside."
            ) from None

        if len(last[1]) > 1 and last[1][0].strip(" :").lower() in ("total", "totals", "grand total"):
            raise RemapError(
                f"{path}, line {last[0]} looks like a row of totals. Remove it, or move it up if it is data."
            )

    def _columns(self, block: Block, types: ColumnTypes | None) -> _Columns:
        width, faults, rows = len(block.header), {}, block.records
        if set(map(len, rows)) != {width} or not block.header[-1]:
            rows, named = list(rows), max(i + 1 for i, name in enumerate(block.header) if name)
            for position, row in enumerate(rows):
                if len(row) < named or "".join(row[named:]).strip():
                    problem = (
                        f"the header has {named} columns. Fill the line up, or quote text that holds the separator."
                    )
                    faults[position] = Fault(None, "reading", problem, f"{len(row)} cells")
                rows[position] = (*row, *[""] * width)[:width]
        found = {}
        for name, cells in zip(block.header, zip(*rows, strict=True), strict=True):
            name = _spelt(name, types, block.header)
            if name and (types is None or name in types):
                text = pa.array(cells, pa.large_string())
                column = columns.from_lengths(text, np.ones(len(text)))
                found[name] = conversion.without(column, columns.to_numpy(pc.equal(text, "")))
        return found, faults

    def _as_text(self, block: Block, position: int) -> dict[str, list[bytes]]:
        cells = enumerate(itertools.zip_longest(block.header, block.records[position]), 1)
        return {name or f"column {i}": [cell.encode()] for i, (name, cell) in cells if cell}


def _header(layout: delimited.Layout) -> tuple[str, ...]:
    names = list(layout.header)
    if not any(names):
        raise RemapError("its header is empty. Start the file with a row of column names.")
    for i in range(max(i for i, name in enumerate(names) if name)):
        names[i] = names[i] or f"column {i + 1}"
    name, count = collections.Counter(filter(None, names)).most_common(1)[0]
    if count > 1:
        raise RemapError(f"the header on line {layout.header_end} has {show(name)} twice. Rename one.")
    return tuple(names)


class JsonLines(_Table):
    counts = "line"

    def read(self, path: str) -> Iterator[Block]:
        with open_input(path) as stream:
            lines = enumerate(io.TextIOWrapper(stream, "utf-8-sig"), 1)
            for block in _blocks(path, ((number, line, len(line)) for number, line in lines if not line.isspace())):
                first = block.records[0].strip()
                if block.numbers[0] < 10 and (first.startswith("[") or first == "{"):
                    raise RemapError(f"{path} is not JSON Lines. Write one object on each line, with no brackets.")
                yield block

    def _columns(self, block: Block, types: ColumnTypes | None) -> _Columns:
        values: dict[str, list[Any]] = collections.defaultdict(list)
        owners: dict[str, list[int]] = collections.defaultdict(list)
        faults = {}
        for position, line in enumerate(block.records):
            try:
                row = json.loads(line)
                leaves = list(_leaves(row, "", 0)) if isinstance(row, dict) else None
            except (ValueError, RecursionError):
                leaves = None
            if leaves is None:
                problem = f"the line is not one JSON object, at most {limits.NESTING} levels deep. Correct it."
                faults[position] = Fault(None, "reading", problem)
            for name, value in leaves or ():
                values[name].append(value)
                owners[name].append(position)
        found = {}
        for given in values:
            name = _spelt(given, types, values)
            if types is None or name in types:
                array = _json_array(values[given], as_text=types is not None and types[name] == schema_pb2.BYTES)
                found[name] = columns.from_lengths(array, np.bincount(owners[given], minlength=len(block.records)))
        return found, faults

    def _as_text(self, block: Block, position: int) -> dict[str, list[bytes]]:
        return {"line": [block.records[position].rstrip("\n").encode()]}


def _leaves(row: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict | list):
            yield from _nested(value, prefix + key, depth + 1)
        elif value is not None:
            yield prefix + key, value


def _nested(value: Any, name: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > limits.NESTING:
        raise RecursionError
    if isinstance(value, dict):
        yield from _leaves(value, f"{name}.", depth)
    else:
        for item in value:
            yield from _nested(item, name, depth + 1) if isinstance(item, dict | list) else [(name, item)]


def _json_array(values: list[Any], as_text: bool) -> pa.Array:
    kinds = set(map(type, values)) - {type(None)}
    if not as_text and str not in kinds:
        try:
            numbers = (
                [int(value) if isinstance(value, bool) else value for value in values] if bool in kinds else values
            )
            return pa.array(numbers, pa.float64() if float in kinds else pa.int64())
        except (OverflowError, pa.ArrowInvalid):
            pass
    text = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    try:
        return pa.array(text, pa.large_string())
    except UnicodeEncodeError:  # half a surrogate pair: a bad value
        return pa.array(
            [v if v and v.encode(errors="ignore").decode() == v else v and None for v in text], pa.large_string()
        )


class Parquet(_Table):
    counts = "row"

    def read(self, path: str) -> Iterator[Block]:
        done = 0
        with open_input(path) as stream:
            file = pq.ParquetFile(stream)
            groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
            row_bytes = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
            for batch in file.iter_batches(
                int(np.clip(4 * BLOCK_BYTES // (row_bytes + 1), 1, 8192)), use_threads=False
            ):
                yield Block(path, range(done + 1, done + len(batch) + 1), batch, batch.nbytes)
                done += len(batch)

    def _columns(self, block: Block, types: ColumnTypes | None) -> _Columns:
        given = columns.of_batch(block.records)
        found = dict(pair for name, array in given.items() for pair in conversion.as_lists(name, array))
        return {_spelt(name, types, found): c for name, c in found.items()}, {}


class ImageFolder(_Table):
    """Each "file" is a folder, and each image directly in it is a row with one feature, `path`."""

    counts = "image"

    def read(self, path: str) -> Iterator[Block]:
        images = [child for child in paths.children(path) if child.lower().endswith(IMAGE_SUFFIXES)]
        yield from _blocks(path, ((number, image, len(image)) for number, image in enumerate(images, 1)))

    def _columns(self, block: Block, types: ColumnTypes | None) -> _Columns:
        images = pa.array(block.records, pa.large_string())
        return {"path": columns.from_lengths(images, np.ones(len(images)))}, {}
