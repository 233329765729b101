"""The subcommands. Each imports the engine only when it runs, so that --help answers at once."""

import contextlib
import glob
import importlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

import tfx_remap
from tfx_remap.errors import RemapError

_Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_INPUT_HELP = (
    "An Examples folder, a folder of images, or TFRecord, CSV, JSON Lines or Parquet files. "
    "SPLIT=PATH names its split. Repeatable."
)
_Inputs = tuple[str, ...] | dict[str, list[str]]


def _by_split(_context: Any, _parameter: Any, inputs: tuple[str, ...]) -> _Inputs:
    """A path that exists is a path, even if it looks like `country=US`."""
    named = [None if glob.glob(path) else re.fullmatch(r"([\w-]+)=(.+)", path, re.DOTALL) for path in inputs]
    if not any(named):
        return inputs
    if not all(named):
        raise click.UsageError("Name the split of every --input, as in --input train=PATH, or of none.")
    splits: dict[str, list[str]] = {}
    for match in filter(None, named):
        splits.setdefault(match[1], []).append(match[2])
    return splits


input_option: _Decorator = click.option(
    "--input", "inputs", multiple=True, required=True, metavar="[SPLIT=]PATH", callback=_by_split, help=_INPUT_HELP
)
output_option: _Decorator = click.option("--output", required=True, metavar="DIR", help="The folder to write.")
output_format_option: _Decorator = click.option(
    "--output-format",
    type=click.Choice(["tfrecord", "parquet"]),
    default="tfrecord",
    help="Of the transformed examples. Default: tfrecord.",
)
schema_option: _Decorator = click.option("--schema", metavar="FILE", help="A schema.pbtxt. By default it is inferred.")
overwrite_option: _Decorator = click.option("--overwrite", is_flag=True, help="Replace an earlier output.")
verbose_option: _Decorator = click.option("--verbose", is_flag=True, help="Show the libraries' logs.")
files_root_option: _Decorator = click.option(
    "--files-root", default=".", metavar="DIR", help="Where relative paths under `files` start. Default: here."
)
import_option: _Decorator = click.option(
    "--import", "modules", multiple=True, metavar="MODULE", help="A module with steps of your own. Repeatable."
)
beam_argument: _Decorator = click.argument(
    "beam_args", nargs=-1, metavar="[-- BEAM_ARGS]", callback=lambda _, __, args: _flags(args)
)


def _flags(args: tuple[str, ...]) -> tuple[str, ...]:
    """Beam ignores stray words, and a shell turns `--input *.csv` into some."""
    if args and not args[0].startswith("-"):
        raise click.UsageError(f"Unexpected argument {args[0]!r}. Repeat --input for each file, or quote the pattern.")
    return args


@contextlib.contextmanager
def _session(verbose: bool, doing: str, modules: Sequence[str] = ()) -> Iterator[None]:
    from tfx_remap.cli.terminal import session

    with session(verbose, doing):
        for module in modules:
            _import(module)
        yield


def _import(module: str) -> None:
    """Also from the working directory, as Python itself would."""
    sys.path.append("")
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise RemapError(f"Cannot import {module!r}: {error}. Name it as `import` would, without `.py`.") from None


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(tfx_remap.__version__)
def main() -> None:
    """Relabel, encode and strip a data set from a declarative spec."""


@main.command()
@click.argument("spec")
@input_option
@output_option
@output_format_option
@schema_option
@click.option("--previous-graph", metavar="DIR", help="An earlier transform_graph whose ids must hold.")
@click.option(
    "--analyze-split",
    "analyze_splits",
    multiple=True,
    default=["train"],
    metavar="NAME",
    help="Learn from this split. Default: train. Repeatable.",
)
@files_root_option
@overwrite_option
@verbose_option
@import_option
@beam_argument
def run(spec: str, inputs: _Inputs, output: str, verbose: bool, modules: Sequence[str], **options: Any) -> None:
    """Learn from the data, save the graph and transform every row."""
    with _session(verbose, "Starting", modules):
        report = tfx_remap.run(spec, inputs, output, **options)
    _print_result(report, output)


@main.command()
@click.argument("graph")
@input_option
@output_option
@output_format_option
@click.option("--labels/--no-labels", default=True, help="Whether the rows have labels. Default: they do.")
@files_root_option
@overwrite_option
@verbose_option
@beam_argument
def apply(graph: str, inputs: _Inputs, output: str, verbose: bool, **options: Any) -> None:
    """Transform new rows with an existing graph."""
    with _session(verbose, "Starting"):
        report = tfx_remap.apply(graph, inputs, output, **options)
    _print_result(report, output)


def _print_result(report: dict[str, Any], output: str) -> None:
    from tfx_remap.cli import printing

    printing.print_counts(report)
    click.echo(f"Wrote {output}. The report is {output.rstrip('/')}/report/report.html.")


@main.command()
@click.argument("spec_file", metavar="SPEC")
@input_option
@schema_option
@click.option("--rows", default=5, type=click.IntRange(1), help="How many rows to show. Default: 5.")
@files_root_option
@verbose_option
@import_option
def preview(
    spec_file: str,
    inputs: _Inputs,
    schema: str | None,
    rows: int,
    files_root: str,
    verbose: bool,
    modules: Sequence[str],
) -> None:
    """Show a few rows before and after."""
    from tfx_remap.cli import printing, terminal

    with _session(verbose, "Reading the first rows", modules):
        from tfx_remap.engine import preview

        spec, result = preview.preview(spec_file, inputs, schema, files_root, rows)
    printing.print_rows(result.rows, {name: feature.sources for name, feature in spec.outputs.items()}, result.classes)
    if spec.learns:
        click.echo(f"The spec learnt from the first {result.sampled:,} rows, so a full run may give other values.")
    if result.bad:
        click.echo(
            terminal.printable(f"{len(result.bad):,} of the first {result.sampled:,} rows are bad. {result.bad[0]}"),
            err=True,
        )
        sys.exit(int(not spec.max_bad_rows))


@main.command()
@click.argument("spec_file", metavar="SPEC")
@click.option("--schema", metavar="FILE", help="The schema.pbtxt to check against.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="PATH",
    callback=_by_split,
    help="Data whose first rows give the schema instead.",
)
@verbose_option
@import_option
def check(spec_file: str, schema: str | None, inputs: _Inputs, verbose: bool, modules: Sequence[str]) -> None:
    """Check a spec against a schema, and list its outputs."""
    from tfx_remap.cli import printing

    if not schema and not inputs:
        raise click.UsageError("Give --schema or --input to check the spec against.")
    with _session(verbose, "Checking", modules):
        from tfx_remap.engine import preview

        outputs = preview.output_types(spec_file, inputs, schema)
    printing.print_table(["output", "type"], outputs.items())
    click.echo("The spec fits the schema.")


@main.command()
@click.argument("graph")
@verbose_option
def show(graph: str, verbose: bool) -> None:
    """List a graph's features, and what it has learnt."""
    from tfx_remap.cli import printing

    with _session(verbose, "Loading"):
        from tfx_remap.cli import contents

        tables = contents.tables_of(graph)
    for header, rows in tables:
        if rows:
            printing.print_table(header, rows)


@main.command()
@click.argument("target")
@input_option
@click.option("--stored", metavar="DIR", help="The transformed_examples. Default: those beside the graph.")
@click.option("--rows", default=1000, type=click.IntRange(1), help="How many rows of each split. Default: 1000.")
@files_root_option
@verbose_option
def verify(target: str, inputs: _Inputs, stored: str | None, verbose: bool, **options: Any) -> None:
    """Check that a graph or an export serves what was stored."""
    from tfx_remap.cli import terminal

    with _session(verbose, "Verifying"):
        result = tfx_remap.verify(target, inputs, stored, **options)
    click.echo(terminal.printable(str(result)))
    sys.exit(int(not result))
