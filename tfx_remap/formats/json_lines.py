"""JSON Lines."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap import limits
from tfx_remap.errors import RemapError
from tfx_remap.formats import columns, example_bytes, flattening, survey, text_lines
from tfx_remap.formats.base import Block, Fault, Piece, Request, Source, open_input
from tfx_remap.formats.conversion import EXACT_IN_FLOAT64
from tfx_remap.formats.flattening import Cells
from tfx_remap.formats.tables import Part, Table
from tfx_remap.spec.reading import Reading
from tfx_remap.text import numerals

_SAMPLE_LINES = 64
_MOST_NOVEL_LINES = 2
_MOST_BRACKETS = 2000
_SLOW_PART_LINES = 1024
_MOST_KEPT_FIELDS = 100
_NOT_AN_OBJECT = Fault(
    None,
    "reading",
    f"the line is not one JSON object, with each key once and at most {limits.NESTING} levels deep. Correct it.",
)
_NamedCells = list[tuple[str, Cells]]


class JsonLines(Table):
    """A block's records are their text. Arrow parses them where it gives what was written, and Python elsewhere."""

    counts = "line"
    may_quote_numbers = True

    def cut(self, path: str, reading: Reading, size: int, count: int) -> list[Piece]:
        return text_lines.byte_ranges(path, reading, size, count)

    def read_piece(self, piece: Piece, reading: Reading, request: Request | None) -> Iterator[Block]:
        path = piece.path
        with open_input(path) as stream:
            size = None if piece.end is None else text_lines.next_line_start(stream, path, piece.end)
            byte = text_lines.next_line_start(stream, path, piece.start) if piece.start else 0
            if piece.start or size is not None:
                stream.seek(byte)
            line = 1
            for data in text_lines.whole_lines(stream, path, reading.encoding, size and size - byte):
                ends = text_lines.line_ends(data)
                numbers = byte + np.concatenate([[0], ends[:-1]]) if piece.start else line + np.arange(len(ends))
                records, numbers = _tidied(text_lines.as_array(data, ends), numbers)
                if len(records):
                    if line == 1 and not piece.start:
                        _refuse_documents(path, records[0].as_py(), data)
                    yield Block(path, numbers, records, len(data), counts=text_lines.BY_BYTE if piece.start else "")
                line, byte = line + len(ends), byte + len(data)

    def parts(self, blocks: Sequence[Block], source: Source, request: Request) -> Iterator[Part]:
        for block in _joined_if_small(blocks):
            if (cells := _by_arrow(block, request)) is not None:
                yield Part(len(block), cells)
            else:
                for start in range(0, len(block), _SLOW_PART_LINES):
                    yield _by_python(block[start : start + _SLOW_PART_LINES].to_pylist(), request)

    def originals(self, block: Block, positions: Sequence[int]) -> list[bytes]:
        lines = pc.utf8_rtrim(block.records.take(pa.array(positions, pa.int64())), "\r\n").cast(pa.large_binary())
        return example_bytes.encode({"line": columns.from_lengths(lines, np.ones(len(lines)))})


def _refuse_documents(path: str, first_line: str, head: bytes) -> None:
    is_spread = first_line == "{" or first_line.startswith("[")
    is_one_line = b"\n" not in head.strip()
    if b'"images"' in head and (
        first_line == "{" or (is_one_line and b'"annotations"' in head and b'"file_name"' in head)
    ):
        raise RemapError(f"{path} looks like a COCO annotation file. Read it with `read: {{format: coco}}`.")
    if is_spread:
        raise RemapError(f"{path} is not JSON Lines. Write one object on each line, with no brackets.")


def _joined_if_small(blocks: Sequence[Block]) -> list[pa.Array]:
    """Parsing costs much the same for few rows as for many."""
    is_small = sum(block.size for block in blocks) < len(blocks) * (1 << 20)
    return [text_lines.records_of(blocks)] if is_small else [block.records for block in blocks]


def _tidied(lines: pa.Array, numbers: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """Without blank lines, and without spaces or a byte order mark around an object."""
    if _look_like_objects(lines):
        return lines, numbers
    lines = pc.utf8_trim(lines, " \t\r\n\ufeff")
    is_filled = columns.value_sizes(lines) > 0
    return lines.filter(pa.array(is_filled)), numbers[is_filled]


def _look_like_objects(lines: pa.Array) -> bool:
    """No JSON value goes on from a line that ends with } to one that starts with {."""
    offsets, codes = columns.text_bytes(lines)
    last = offsets[1:] - 1
    for line_end in b"\n\r":
        last = last - (codes[last] == line_end)
    return bool((codes[offsets[:-1]] == ord("{")).all() and (codes[last] == ord("}")).all())


def _by_arrow(lines: pa.Array, request: Request) -> _NamedCells | None:
    """None where Arrow refuses the lines, would change a value, or would need too much memory or stack."""
    if not _look_like_objects(lines) or _may_be_deep(lines):
        return None
    sample = lines.take(np.unique(np.linspace(0, len(lines) - 1, _SAMPLE_LINES).astype(np.int64)))
    try:
        if len(lines) > _SLOW_PART_LINES and _keys_keep_changing(sample):
            return None
        table = _table(lines, dates := _dates_as_text(_table(sample, pa.schema([])).schema))
        if more_dates := _dates_as_text(table.schema):
            table = _table(lines, pa.unify_schemas([dates, more_dates]))
        table.validate()  # Arrow loses a null at the start of a list
    except (ValueError, RecursionError, pa.ArrowException):
        return None
    if len(table) != len(lines) or _depth(pa.struct(list(table.schema))) > limits.NESTING + 1:
        return None
    found, as_bytes = [], {name.lower() for name, kind in request.types.items() if kind == schema_pb2.BYTES}
    for top_name, array in zip(table.column_names, table.columns, strict=True):
        for name, cells in flattening.flatten(top_name, array.chunk(0)):
            kind = cells.values.type
            if not request.wants(name):
                continue
            if name.lower() in as_bytes and (pa.types.is_floating(kind) or "bool" in str(array.type)):
                return None
            if pa.types.is_floating(kind):
                numbers = columns.to_numpy(cells.values)
                if (abs(numbers) >= EXACT_IN_FLOAT64).any():
                    return None
                cells = cells.without(np.isnan(numbers))
            found.append((name, cells))
    return found


def _table(lines: pa.Array, known: pa.Schema) -> pa.Table:
    data = columns.text_bytes(lines)[1]
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    parsing = pyarrow.json.ParseOptions(explicit_schema=known, newlines_in_values=False)
    return pyarrow.json.read_json(pa.BufferReader(pa.py_buffer(data)), reading, parsing).combine_chunks()


def _may_be_deep(lines: pa.Array) -> bool:
    """Arrow builds nested columns by recursion."""
    long = lines.filter(pa.array(is_long)) if (is_long := columns.value_sizes(lines) > _MOST_BRACKETS).any() else None
    return (
        long is not None
        and pc.max(pc.add(pc.count_substring(long, "["), pc.count_substring(long, "{"))).as_py() > _MOST_BRACKETS
    )


def _keys_keep_changing(sample: pa.Array) -> bool:
    """Arrow gives every key a slot in every row."""
    keys: set[str] = set()
    decoder, counts = json.JSONDecoder(object_hook=keys.update), []
    for line in sample.to_pylist():
        decoder.decode(line)
        counts.append(len(keys))
    return len(set(counts[len(counts) // 2 :])) - 1 > _MOST_NOVEL_LINES


def _dates_as_text(schema: pa.Schema) -> pa.Schema:
    """The fields in which Arrow took text for a timestamp, with text in its place."""
    return pa.schema([(field.name, kind) for field in schema if (kind := _with_dates_as_text(field.type))])


def _with_dates_as_text(kind: pa.DataType) -> pa.DataType | None:
    if pa.types.is_struct(kind):
        return pa.struct(list(fields)) if (fields := _dates_as_text(pa.schema(list(kind)))) else None
    if pa.types.is_list(kind):
        return pa.list_(inner) if (inner := _with_dates_as_text(kind.value_type)) else None
    return pa.string() if pa.types.is_timestamp(kind) else None


def _depth(kind: pa.DataType) -> int:
    if pa.types.is_struct(kind):
        return 1 + max((_depth(field.type) for field in kind), default=0)
    return 1 + _depth(kind.value_type) if pa.types.is_list(kind) else 0


class _Numeral(str):
    """A JSON number, as it was typed."""

    __slots__ = ()


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found


_DECODER = json.JSONDecoder(
    parse_float=_Numeral,
    parse_int=_Numeral,
    parse_constant=lambda word: None if word == "NaN" else _Numeral(word),
    object_pairs_hook=_distinct_keys,
)


def _by_python(lines: list[str], request: Request) -> Part:
    rows, unreadable = [], {}
    for position, line in enumerate(lines):
        try:
            row = _DECODER.decode(line)
            if "\\ud" in line.lower():
                json.dumps(row, ensure_ascii=False).encode()  # half of a surrogate pair is no text
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict) or (line.count("{") + line.count("[") > limits.NESTING and _too_deep(row, 0)):
            row, unreadable[position] = {}, _NOT_AN_OBJECT
        rows.append(row)
    builder, found = _Builder(request), []
    for top_name, array in builder.fields("", rows).items():
        for name, cells in flattening.flatten(top_name, array):
            found.append((name, replace(cells, is_untyped=name in builder.numerals, has_quoted=name in builder.quoted)))
    return Part(len(lines), found, unreadable)


def _too_deep(value: Any, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth > limits.NESTING or any(_too_deep(item, depth + 1) for item in items)


class _Builder:
    """Makes Arrow arrays of JSON values whose shapes and types may differ from row to row. Every leaf is text."""

    def __init__(self, request: Request) -> None:
        self._request, self._leaves = request, 0
        self._as_text = {
            name.lower()
            for name, kind in request.types.items()
            if kind == schema_pb2.BYTES and (name in request.known_text or not request.surveys)
        }
        lower_names = (name.lower().split(".") for name in request.types)
        self._on_the_way = {".".join(parts[:end]) for parts in lower_names for end in range(1, len(parts))}
        self.numerals: set[str] = set()
        """The columns that hold numbers."""
        self.quoted: set[str] = set()
        """Those of them that hold strings too."""

    def fields(self, prefix: str, objects: list[Any]) -> dict[str, pa.Array]:
        by_key: dict[str, dict[int, Any]] = {}
        for position, members in enumerate(objects):
            for key, value in members.items() if type(members) is dict else ():
                by_key.setdefault(key, {})[position] = value
        if prefix and len(by_key) > _MOST_KEPT_FIELDS and self._request.usage.ignores(prefix[:-1]):
            return {"": pa.nulls(len(objects))}  # one column stands for an omitted object whose keys are data
        arrays = {}
        for key, values in by_key.items():
            if self._request.wants(name := prefix + key) or name.lower() in self._on_the_way:
                arrays[key] = self._array(name, list(values.values()))
                if len(values) < len(objects):
                    places = np.full(len(objects), -1)
                    places[list(values)] = np.arange(len(values))
                    arrays[key] = arrays[key].take(pa.array(places, mask=places < 0))
        return arrays

    def _array(self, name: str, values: list[Any]) -> pa.Array:
        kinds = set(map(type, values)) - {type(None)}
        if list in kinds:
            lists = [value if type(value) is list else [] if value is None else [value] for value in values]
            offsets = columns.offsets_from(np.fromiter(map(len, lists), np.int64))
            is_null = np.array([*(value is None for value in values), False])
            items = self._array(name, [item for items in lists for item in items])
            return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64(), mask=is_null), items)
        if dict in kinds:
            fields = self.fields(f"{name}.", values)
            if len(kinds) > 1:
                fields[""] = self._array(name, [None if type(value) is dict else value for value in values])
            if not fields:
                return pa.array([{}] * len(values), pa.struct([]))
            return pa.StructArray.from_arrays(list(fields.values()), list(fields))
        return self._leaf(name, values, kinds)

    def _leaf(self, name: str, values: list[Any], kinds: set[type]) -> pa.Array:
        self._leaves += 1
        if self._leaves > limits.FEATURES:
            raise survey.too_many_columns()
        if kinds & {_Numeral, bool}:
            self.numerals.add(name)
            if str in kinds and any(type(value) is str and value not in numerals.MISSING for value in values):
                self.quoted.add(name)
        if bool in kinds:
            words = ("false", "true") if name.lower() in self._as_text else ("0", "1")
            values = [words[value] if type(value) is bool else value for value in values]
        return pa.array(values, pa.large_string())
