"""The subcommands. Each imports the engine only when it runs, so that --help answers at once."""

import glob
import re
import sys
from collections.abc import Callable
from typing import Any

import click

import tfx_remap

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
beam_argument: _Decorator = click.argument(
    "beam_args", nargs=-1, metavar="[-- BEAM_ARGS]", callback=lambda _, __, args: _flags(args)
)


def _flags(args: tuple[str, ...]) -> tuple[str, ...]:
    """Beam ignores stray words, and a shell turns `--input *.csv` into some."""
    if args and not args[0].startswith("-"):
        raise click.UsageError(f"Unexpected argument {args[0]!r}. Repeat --input for each file, or quote the pattern.")
    return args


def _session(verbose: bool, doing: str) -> Any:
    from tfx_remap.cli.terminal import session

    return session(verbose, doing)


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
    help="Learn vocabularies from this split. Default: train. Repeatable.",
)
@files_root_option
@overwrite_option
@verbose_option
@beam_argument
def run(spec: str, inputs: _Inputs, output: str, verbose: bool, **options: Any) -> None:
    """Learn vocabularies, save the graph and transform every row."""
    with _session(verbose, "Starting"):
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
def preview(spec_file: str, inputs: _Inputs, schema: str | None, rows: int, files_root: str, verbose: bool) -> None:
    """Show a few rows before and after."""
    from tfx_remap.cli import printing, terminal

    with _session(verbose, "Reading the first rows"):
        from tfx_remap.engine import preview

        spec, result = preview.preview(spec_file, inputs, schema, files_root, rows)
    printing.print_rows(result.rows, {name: feature.source for name, feature in spec.outputs.items()})
    if spec.learns:
        click.echo(f"Ids are learnt from the first {result.sampled:,} rows, so a full run may give others.")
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
def check(spec_file: str, schema: str | None, inputs: _Inputs, verbose: bool) -> None:
    """Check a spec against a schema, and list its outputs."""
    from tfx_remap.cli import printing

    if not schema and not inputs:
        raise click.UsageError("Give --schema or --input to check the spec against.")
    with _session(verbose, "Checking"):
        from tfx_remap.engine import preview

        outputs = preview.output_types(spec_file, inputs, schema)
    printing.print_table(["output", "type"], outputs.items())
    click.echo("The spec fits the schema.")


@main.command()
@click.argument("graph")
@verbose_option
def show(graph: str, verbose: bool) -> None:
    """List a graph's features and vocabularies."""
    from tfx_remap.cli import printing

    with _session(verbose, "Loading"):
        loaded = tfx_remap.load(graph)
        spec, features = loaded.spec, []
        for name, type_spec in loaded.output_specs.items():
            made = spec.outputs.get(name)
            how = " > ".join([made.source, *(step.kind for step in made.steps)]) if made else ""
            features.append([name, printing.describe(type_spec), "label" if name in spec.labels else "", how])
        vocabularies = [
            [name, f"{len(v):,}", printing.values(v)] for name in spec.vocabularies for v in [loaded.vocabulary(name)]
        ]
    printing.print_table(["output", "type", "", "made from"], features)
    if vocabularies:
        printing.print_table(["vocabulary", "ids", "values"], vocabularies)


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
