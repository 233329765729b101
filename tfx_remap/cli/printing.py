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
    rows: Sequence[tuple[Mapping[str, list[Any]], Mapping[str, list[Any]]]],
    sources: Mapping[str, Sequence[str]],
    classes: Sequence[Mapping[str, list[Any]]] = (),
) -> None:
    """The features that changed, before and after, and then the others.

    `sources` has the inputs behind each output that is made, and `classes` what each row's ids stand for.
    """
    names = list(
        dict.fromkeys(name for name in (*sources, *(rows[0][1] if rows else ())) if rows and name in rows[0][1])
    )
    changed = [name for name in names if any(repr(before.get(name)) != repr(after[name]) for before, after in rows)]
    lines = []
    for number, (before, after) in enumerate(rows):
        for i, name in enumerate(changed):
            inputs = sources.get(name, [name])
            label = name if inputs == [name] else f"{name} (from {', '.join(inputs)})"
            given = "; ".join(values(before.get(source, [])) for source in inputs)
            meaning = classes[number].get(name) if classes else None
            lines.append(
                ["" if i else number + 1, label, given, values(after[name]), values(meaning) if meaning else ""]
            )
    print_table(["row", "feature", "before", "after", "class" if any(classes) else ""], lines)
    if unchanged := [[name, *(values(after[name]) for _, after in rows)] for name in names if name not in changed]:
        print_table(["unchanged", *(f"row {number + 1}" for number in range(len(rows)))], unchanged)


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
