"""What the table formats share: from a file's own cells to the schema's columns, and to the survey."""

import collections
import itertools
import os
import urllib.parse
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.errors import RemapError, listing, show
from tfx_remap.formats import columns, example_bytes, flattening
from tfx_remap.formats.base import Block, ColumnTypes, Fault, Format, Parsed, Piece, Request, Source
from tfx_remap.formats.conversion import Column
from tfx_remap.formats.flattening import Cells
from tfx_remap.formats.survey import Survey, facts_of, facts_of_points
from tfx_remap.spec.reading import Reading

_NO_PARTITION_VALUE = ("", "__HIVE_DEFAULT_PARTITION__")
_EVERY_COLUMN = Request(wants_all=True)


@dataclass
class Part:
    """Consecutive records, parsed."""

    rows: int
    cells: Iterable[tuple[str, Cells]]
    unreadable: dict[int, Fault] = field(default_factory=dict)
    decimal: str | None = None
    """The decimal mark, where the format leaves it open and the user has named it."""
    doubts_points: bool = False
    """Whether a point may group thousands, as it does where spreadsheets write semicolons."""


class Table(Format):
    """By default a block's records are an Arrow batch. A format with other records overrides `parts`."""

    has_typed_records = False

    def read(self, path: str) -> Iterator[Block]:
        """A subclass defines this or `read_piece`."""
        return self.read_piece(Piece(path), Reading(), None)

    def parts(self, blocks: Sequence[Block], source: Source, request: Request) -> Iterator[Part]:
        """Of blocks with one header and dialect. A part has at least the columns that `request` wants."""
        for block in blocks:
            arrays = zip(block.records.schema.names, block.records.columns, strict=True)
            yield Part(len(block.numbers), [pair for name, array in arrays for pair in flattening.flatten(name, array)])

    def decode(self, blocks: Sequence[Block], types: ColumnTypes) -> tuple[dict[str, pa.Array], dict[int, Fault]]:
        parsed = self.parse(blocks, Source("", "", ()), Request(types))
        return parsed.columns, parsed.faults

    def parse(self, blocks: Sequence[Block], source: Source, request: Request) -> Parsed:
        results: list[tuple[int, Parsed]] = []
        if schema_pb2.STRUCT in request.types.values():
            raise RemapError(f"{blocks[0].path} cannot hold the schema's feature lists. Take them out of it.")
        groups = itertools.groupby(blocks, lambda b: (b.header, b.dialect, _partition_of(b.path, source.root)))
        for (header, _, partition), grouped in groups:
            group = list(grouped)
            declared = frozenset(filter(None, (*header, *partition)))
            if header:
                _require_columns(group[0].path, declared, source, request)
            for part in self.parts(group, source, request):
                parsed = _parse_part(part, partition, source, request)
                if header and request.surveys:
                    parsed.survey.headers[declared] = group[0].path
                results.append((part.rows, parsed))
        return results[0][1] if len(results) == 1 else _joined(results)

    def originals(self, block: Block, positions: Sequence[int]) -> list[bytes]:
        """The rows' cells, as text."""
        chosen = replace(block, numbers=positions, records=block.records.take(pa.array(positions, pa.int64())))
        (part,) = self.parts([chosen], Source("", "", ()), _EVERY_COLUMN)
        lists = {name: Column(cells).converted(schema_pb2.BYTES)[0] for name, cells in part.cells}
        records = example_bytes.encode({name: columns.decoded(column) for name, column in lists.items()})
        for row in part.unreadable:
            records[row] = self.unreadable_original(chosen, row)
        return records

    def unreadable_original(self, block: Block, position: int) -> bytes:
        raise NotImplementedError


def _partition_of(path: str, root: str) -> dict[str, str]:
    """The columns that folders such as `country=US` hold, as Hive and Spark write them."""
    below = os.path.dirname(path)[len(root) :].split("/") if root and path.startswith(root) else []
    pairs = (map(urllib.parse.unquote, folder.split("=", 1)) for folder in below if "=" in folder[1:])
    return dict(pairs)  # type: ignore[arg-type]


def _require_columns(path: str, declared: Collection[str], source: Source, request: Request) -> None:
    """The file's own names are not shown, since in a file with no header they are somebody's data."""
    present = {name.lower() for name in (*declared, *source.reading.optional)}
    lacking = [name for name in request.types if name.lower() not in present and not request.usage.ignores(name)]
    known = request.schema_columns
    if len(known) > 1 and not set(map(str.lower, declared)) & set(map(str.lower, known)):
        raise RemapError(
            f"{path} has none of the columns {listing(known)}. If it has no header, add one, "
            "or name the columns with `read: {columns: [...]}`."
        )
    if lacking and set(lacking) <= request.usage.labels:
        raise no_labels(path, lacking)
    if lacking:
        raise RemapError(
            f"{path} has no column {listing(lacking)}. Add it. If files may lack it, run with "
            "`read: {optional: [...]}` in the spec."
        )


def no_labels(where: str, names: Iterable[str]) -> RemapError:
    return RemapError(
        f"{where} has no {listing(names)}, which the labels are made from. Transform rows that have no labels "
        "on their own, with `apply --no-labels` (labels=False)."
    )


def _parse_part(part: Part, partition: dict[str, str], source: Source, request: Request) -> Parsed:
    found = _by_name((name, cells) for name, cells in part.cells if request.wants(name))
    own_names = set(map(str.lower, found))
    for name, value in partition.items():
        if name.lower() not in own_names and request.wants(name):
            is_missing = value in _NO_PARTITION_VALUE
            found[name] = Cells.empty(part.rows) if is_missing else Cells.one_a_row(pa.repeat(value, part.rows), True)
    marks = (part.decimal, part.doubts_points)
    by_name = {name: Column(cells) if name in partition else Column(cells, *marks) for name, cells in found.items()}
    other_spellings = {name.lower(): name for name in by_name if name not in request.types}
    parsed, usage = Parsed({}, {}), request.usage

    def column_for(name: str) -> Column:
        spelt = name if name in by_name else other_spellings.get(name.lower(), name)
        return by_name.get(spelt) or Column(Cells.empty(part.rows))

    for name, kind in request.types.items():
        column = column_for(name)
        lists, misfits = column.converted(
            kind, name in usage.as_identity, name in usage.as_text, name in request.whole_numbers
        )
        parsed.columns[name] = lists if name in request.dictionaries else columns.decoded(lists)
        for row, (problem, value) in misfits.items():
            parsed.faults.setdefault(row, Fault(name, "schema", problem, value))
        if kind == schema_pb2.FLOAT and name in usage.filtered:
            parsed.unrounded[name] = column.unrounded()
    parsed.faults.update(part.unreadable)
    if request.surveys:
        if part.unreadable:
            by_name = {name: Column(_only_readable(c.cells, part), *marks) for name, c in by_name.items()}
        facts = ((name, facts_of(column, name in request.known_text)) for name, column in by_name.items())
        parsed.survey = Survey.of(part.rows - len(part.unreadable), facts, source.split)
        parsed.survey.has_tables = True
    elif part.doubts_points:  # a schema does not say what a point means, so the whole input must show it
        numeric = [name for name, kind in request.types.items() if kind != schema_pb2.BYTES and not usage.ignores(name)]
        parsed.survey = Survey(columns={name: facts_of_points(column_for(name)) for name in numeric})
    return parsed


def _by_name(named: Iterable[tuple[str, Cells]]) -> dict[str, Cells]:
    found: dict[str, Cells] = {}
    for name, cells in named:
        if name in found and len(found[name].values) and len(cells.values):
            raise RemapError(f"The input has two columns named {show(name)}, once objects are laid flat. Rename one.")
        if name not in found or len(cells.values):
            found[name] = cells
    return found


def _only_readable(cells: Cells, part: Part) -> Cells:
    """Unreadable rows hold no values, so only their places go."""
    return replace(cells, splits=np.delete(cells.splits, list(part.unreadable)))


def _joined(results: Sequence[tuple[int, Parsed]]) -> Parsed:
    whole, start = Parsed({}, {}), 0
    lists, unrounded = collections.defaultdict(list), collections.defaultdict(list)
    for rows, parsed in results:
        for name, column in parsed.columns.items():
            lists[name].append(columns.decoded(column))
        for name, column in parsed.unrounded.items():
            unrounded[name].append(column)
        whole.faults.update({start + row: fault for row, fault in parsed.faults.items()})
        whole.survey.add(parsed.survey)
        start += rows
    whole.columns = {name: pa.concat_arrays(arrays) for name, arrays in lists.items()}
    whole.unrounded = {name: pa.concat_arrays(arrays) for name, arrays in unrounded.items()}
    return whole
