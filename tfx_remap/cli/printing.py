"""Results as tables on standard output."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tfx_remap.cli.terminal import printable
from tfx_remap.errors import shorten

_MOST_VALUES = 8


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in header:
        table.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    console.print(table)
    console.print()


def print_counts(report: Mapping[str, Any]) -> None:
    keys = ("rows_in", "rows_out", "rows_dropped", "rows_rejected")
    rows = [[name, *(f"{split[key]:,}" for key in keys)] for name, split in report["splits"].items()]
    print_table(["split", "in", "out", "dropped", "rejected"], rows)
    for warning in report["warnings"]:
        print(f"Check this: {printable(warning)}")


def print_rows(
    rows: Sequence[tuple[Mapping[str, list[Any]], Mapping[str, list[Any]]]], sources: Mapping[str, str]
) -> None:
    """Each row's features before and after. `sources` has the input behind each output that is made."""
    lines = []
    for number, (before, after) in enumerate(rows, 1):
        names = [*(name for name in sources if name in after), *(name for name in after if name not in sources)]
        for i, name in enumerate(names):
            source = sources.get(name, name)
            label = name if source == name else f"{name} (from {source})"
            lines.append(["" if i else number, label, values(before.get(source, [])), values(after[name])])
    print_table(["row", "feature", "before", "after"], lines)


def values(given: Sequence[Any]) -> str:
    shown = ", ".join(map(_value, given[:_MOST_VALUES]))
    if len(given) > _MOST_VALUES:
        return f"[{shown}, ...] ({len(given):,})"
    return shown if len(given) == 1 else f"[{shown}]" if given else "(missing)"


def _value(value: Any) -> str:
    if isinstance(value, bytes):
        try:
            value = value.decode()
        except UnicodeDecodeError:
            return f"({len(value):,} bytes)"
    if isinstance(value, float):
        return repr(float(f"{value:.7g}"))
    return "(unknown)" if value is None else shorten(repr(value), 60)


def describe(spec: Any) -> str:
    """A batch's TypeSpec as the type and shape of one row."""
    sides = ["n" if side is None else str(side) for side in spec.shape[1:]]
    return f"{spec.dtype.name} [{', '.join(sides)}]"
