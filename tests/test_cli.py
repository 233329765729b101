import signal
from pathlib import Path

import pytest
from click.testing import CliRunner
from helpers import column, python

from tfx_remap.cli import main

SPEC = """
features: {kind: {from: breed, steps: [relabel: {mapping: {pug: dog, tabby: cat}}, vocabulary, one_hot]}}
labels: [kind]
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    (folder / "remap.yaml").write_text(SPEC)
    (folder / "pets.csv").write_text("chip,name,breed\n007,[red]Rex\x1b[2J,pug\n012,Tom,tabby\n")
    (folder / "odd.csv").write_text("chip,name,breed\n007,Rex,pug\n009,Ada,axolotl\n")
    done = python("-m", "tfx_remap", "run", "remap.yaml", "--input", "pets.csv", "--output", "out", cwd=folder)
    assert all(line.endswith(" rows") for line in done.stderr.splitlines()), done.stderr
    return folder


@pytest.fixture
def cli(folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)
    handler = signal.getsignal(signal.SIGTERM)

    def cli(line, code=0):
        result = CliRunner().invoke(main, line.split())
        text = result.output + capfd.readouterr().err
        assert result.exit_code == code, text
        return " ".join(text.split())

    yield cli
    signal.signal(signal.SIGTERM, handler)


def test_run_infers_a_schema_without_retyping(folder):
    assert column(folder / "out", "chip") == [[b"007"], [b"012"]]
    assert column(folder / "out", "kind") == [[0, 1], [1, 0]]


def test_help_loads_no_heavy_library():
    loaded = python("-X", "importtime", "-m", "tfx_remap", "run", "--help")
    assert "--previous-graph" in loaded.stdout
    assert not [name for name in ("tensorflow", "apache_beam", "numpy", "pydantic") if name in loaded.stderr]


def test_without_tfx_the_component_names_the_extra():
    code = "import sys; sys.modules['tfx'] = None; from tfx_remap import Remap"
    assert "tfx_remap[tfx]" in python("-c", code, code=1).stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("line", "code", "expected"),
    [
        (
            "preview remap.yaml --input pets.csv",
            0,
            "kind (from breed) 'pug' [0.0, 1.0] 'dog' 2 kind (from breed)",
        ),
        ("preview remap.yaml --input pets.csv --rows 1", 0, r"chip '007' name '[red]Rex\x1b[2J'"),
        ("check remap.yaml --input pets.csv --import nowhere", 1, "Cannot import 'nowhere'"),
        ("preview remap.yaml --input odd.csv", 1, "1 of the first 2 rows are bad"),
        ("check remap.yaml --schema out/transform_graph/metadata/schema.pbtxt", 0, "kind float32 [ids]"),
        ("check remap.yaml --input pets.csv", 0, "chip string [1]"),
        ("check remap.yaml --schema pets.csv", 1, "not a schema"),
        ("show out", 0, "kind 2 ['cat', 'dog']"),
        ("show pets.csv", 1, "transform_graph folder"),
        ("verify out/transform_graph --input pets.csv", 0, "All 2 rows"),
        ("verify out --input odd.csv", 1, "axolotl"),
        ("apply out --input odd.csv --output new --no-labels", 0, "train 2 2 0 0"),
        ("run remap.yaml --input odd.csv --output no", 1, "odd.csv, line 3."),
        ("run remap.yaml --input pets.csv --output out", 1, "--overwrite"),
        ("run none.yaml --input pets.csv --output no", 1, "none.yaml does not exist"),
        ("run remap.yaml --input pets.csv odd.csv --output no", 2, "Repeat --input"),
        ("run remap.yaml --input pets.csv --output no -- --runner=Nothing", 1, "Beam refuses"),
    ],
)
def test_command(cli, line, code, expected):
    text = cli(line, code)
    assert expected in text
    assert "Traceback" not in text
    assert not Path("no").exists()


def test_inputs_name_their_splits(cli, folder):
    cli("apply out --input march=pets.csv --output named --output-format parquet")
    assert [path.suffix for path in (folder / "named/transformed_examples/Split-march").iterdir()] == [".parquet"]
    assert "every --input" in cli("apply out --input march=pets.csv --input odd.csv --output mixed", code=2)
