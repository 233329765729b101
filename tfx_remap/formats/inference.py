"""Infers a schema from all of the input, where the caller gives none."""

import collections
from collections.abc import Iterable
from dataclasses import dataclass, field

import pyarrow as pa
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_remap.errors import RemapError, show
from tfx_remap.formats import columns, conversion
from tfx_remap.formats.base import Block
from tfx_remap.formats.registry import FORMATS
from tfx_remap.spec.model import Spec
from tfx_remap.text.delimited import NUMBER_WITH_COMMAS, SPREADSHEET_ERROR

# A number with a leading zero or a plus sign is a code, and so is one too long for int64.
_INTEGER = r"^(0|-?[1-9]\d{0,17}|-?[1-8]\d{18})$"
_DECIMAL = r"^(-?(0|[1-9]\d{0,17})(\.\d*)?(e[-+]\d\d)?|[-+]?((0|[1-9]\d*)\.\d*|\.\d+)([eE][-+]?\d+)?|-?[iI]nf)$"
# A cell is of the first kind that matches.
_CELL_KINDS = {
    "int": _INTEGER,
    "float": _DECIMAL,
    "commas": f"^({NUMBER_WITH_COMMAS})$",
    "code": r"^\+?\d+([eE]\d+)?$",
    "error": f"^{SPREADSHEET_ERROR}$",
    "text": "",
}


@dataclass
class _Facts:
    """About one column."""

    kinds: collections.Counter[str] = field(default_factory=collections.Counter)
    lengths: set[int] = field(default_factory=set)
    rows: int = 0
    has_gaps_as_number: bool = False
    a_word: str = ""

    def add(self, other: "_Facts") -> None:
        self.kinds += other.kinds
        self.lengths = {pick(self.lengths | other.lengths) for pick in (min, max) if self.lengths | other.lengths}
        self.rows += other.rows
        self.a_word = self.a_word or other.a_word
        self.has_gaps_as_number |= other.has_gaps_as_number


Survey = tuple[int, dict[str, _Facts]]


def survey_chunk(format_name: str, chunk: list[Block]) -> Survey:
    surveys = []
    for found in FORMATS[format_name].natural_columns(chunk):
        rows = max(map(len, found.values()), default=0)
        surveys.append((rows, {name: _facts(column, format_name == "csv") for name, column in found.items()}))
    return merge(surveys)


def _facts(column: pa.Array, is_untyped: bool) -> _Facts:
    sizes = columns.lengths(column)
    facts = _Facts(lengths={int(sizes.min()), int(sizes.max())} if len(sizes) else set(), rows=len(sizes))
    if not sizes.any():
        return facts
    kind = column.type.value_type
    if is_untyped:
        cells = conversion.number_cells(column).flatten()
        facts.has_gaps_as_number = len(cells) < sizes.sum()
        for name, pattern in _CELL_KINDS.items():
            found = conversion.matches(cells, pattern)
            facts.kinds[name] = int(found.sum())
            if name == "text" and len(cells):
                facts.a_word = cells[0].as_py()
            cells = cells.filter(pa.array(~found))
    else:
        facts.kinds["int" if pa.types.is_integer(kind) else "float" if pa.types.is_floating(kind) else "text"] = len(
            sizes
        )
    return facts


def merge(surveys: Iterable[Survey]) -> Survey:
    total, merged = 0, collections.defaultdict(_Facts)  # type: ignore[var-annotated]
    for rows, survey in surveys:
        total += rows
        for name, facts in survey.items():
            merged[name].add(facts)
    return total, dict(merged)


def schema_of(survey: Survey, spec: Spec, is_typed: bool) -> schema_pb2.Schema:
    """`is_typed` says that a value cannot change its type, so the commonest one is the column's."""
    rows, found = survey
    if not rows:
        raise RemapError("The input has no readable rows to infer a schema from. Check it, or give a schema.")
    schema = schema_pb2.Schema()
    for name, facts in sorted(found.items()):
        kinds = +facts.kinds
        kind = "int" if kinds.keys() == {"int"} else "float" if kinds and kinds.keys() <= {"int", "float"} else "text"
        kind = kinds.most_common(1)[0][0] if is_typed and kinds else kind
        if kind == "text" and not is_typed:
            _refuse_spoilt_numbers(name, facts, spec)
        feature = schema.feature.add(name=name, type={"int": "INT", "float": "FLOAT"}.get(kind, "BYTES"))
        has_gaps = facts.rows < rows or (facts.has_gaps_as_number and feature.type != schema_pb2.BYTES)
        longest = max(facts.lengths, default=0)
        if longest and len(facts.lengths) == 1 and not has_gaps:
            feature.presence.min_fraction = 1
            feature.shape.dim.add(size=longest)
        elif longest <= 1:
            feature.value_count.min = feature.value_count.max = 1
    return schema


def _refuse_spoilt_numbers(name: str, facts: _Facts, spec: Spec) -> None:
    """Such a column would silently be text. That is safe only where a step reads it, or it is left out."""
    if not spec.passed_through([name]) or any(feature.source == name for feature in spec.outputs.values()):
        return
    kinds = facts.kinds
    numbers, words = kinds["int"] + kinds["float"], kinds["text"] + kinds["code"]
    if kinds["commas"] and not words:
        cause = "numbers with commas, which may mark decimals or thousands. Write them like 1234.5"
    elif kinds["error"] and numbers and not words:
        cause = "numbers and spreadsheet errors such as #DIV/0!. Correct or empty those cells"
    elif facts.a_word and not kinds["code"] and numbers >= 9 * words:
        cause = f"numbers, but also {show(facts.a_word)}. Correct or empty such cells"
    else:
        return
    raise RemapError(f"The column {show(name)} holds {cause}. If it is text, give it the step `cast: {{to: string}}`.")
