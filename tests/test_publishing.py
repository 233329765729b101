"""An output is one run's, whole, whatever interrupts its replacement. And failures say what happened."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import threading

import apache_beam as beam
import pytest
import tensorflow as tf
from helpers import ONE_INT, column, parse, records, schema_of, spec_of, write_examples

from tfx_remap import RemapError, apply, moving, paths, publishing, replacing, run
from tfx_remap.engine.workers import Workers

SCHEMA = schema_of(x=ONE_INT)
FILES = (
    "transform_graph/transform_fn/saved_model.pb",
    "transformed_examples/Split-train/{}.gz",
    "rejected_examples/Split-train/{}.gz",
    "report/report.json",
)


def files_of(run_name):
    return {name.format(run_name): json.dumps({"format_version": 1, "splits": run_name}) for name in FILES}


def publish(run_name, output):
    with publishing.staging_for(str(output)) as staging:
        for name, content in files_of(run_name).items():
            paths.write(f"{staging}/made/{name}", content)
        artifacts = {os.path.basename(path): path for path in paths.children(f"{staging}/made")}
        publishing.publish(artifacts, str(output), staging, overwrite=True)


def content(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes().decode("latin-1")
        for path in folder.rglob("*")
        if path.is_file()
    }


def interrupted_at(number, interrupt, monkeypatch):
    """Counts the renames and removals, and calls `interrupt` before one of them."""
    calls = []

    def counted(function):
        def wrapper(*args):
            calls.append(args)
            if len(calls) == number:
                interrupt()
            return function(*args)

        return wrapper

    for module, name in ((moving, "move"), (moving, "remove"), (paths, "move")):
        monkeypatch.setattr(module, name, counted(getattr(module, name)))


@pytest.mark.parametrize("number", range(4, 21))
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_overwrite_leaves_one_whole_output(tmp_path, monkeypatch, stop, number):
    def overwrite():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        interrupted_at(number, lambda: signal.raise_signal(stop), monkeypatch)
        publish("new", out)

    publish("old", out := tmp_path / "out")
    process = multiprocessing.get_context("fork").Process(target=overwrite)
    process.start()
    process.join()
    assert process.exitcode == (1 if stop == signal.SIGINT else -stop)
    for safe_to_delete in out.glob(".unfinished-*"):
        shutil.rmtree(safe_to_delete)
    visible = {name: text for name, text in content(out).items() if not name.startswith(replacing.EARLIER)}
    if stop == signal.SIGINT or (out / "transform_graph").exists():
        assert visible in (files_of("old"), files_of("new"))
    with pytest.raises(RemapError, match="already exists"):
        publishing.check_target(str(out), [publishing.GRAPH], False, ())
    assert content(out) == files_of("old" if number <= 15 else "new")


def test_runs_that_finish_together_take_turns(tmp_path):
    for attempt in range(10):
        out = tmp_path / str(attempt)
        threads = [threading.Thread(target=publish, args=(name, out)) for name in "abc"]
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, threads))
        assert content(out) in [files_of(name) for name in "abc"]


@pytest.mark.parametrize(
    "mine", ["report/thesis.tex", "report/report.html", "report/report.json", "report", "transformed_examples/notes"]
)
def test_a_user_s_own_files_are_never_replaced(tmp_path, mine):
    paths.write(str(tmp_path / "out" / mine), "[]")
    with pytest.raises(RemapError, match="no part of an earlier output"):
        run(spec_of(), write_examples(tmp_path / "in", train=[{"x": 1}]), tmp_path / "out", SCHEMA, overwrite=True)
    assert content(tmp_path / "out") == {mine: "[]"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    data = write_examples(folder / "in", train=[{"x": 1}, {"x": 2}, {"x": 2}])
    run(spec_of("vocabulary"), data, folder / "one", SCHEMA)
    run(spec_of("vocabulary: {order: sorted}"), data, folder / "other", SCHEMA)
    return folder


def test_apply_never_writes_beside_another_graph(finished):
    with pytest.raises(RemapError, match="holds another transform graph"):
        apply(finished / "one", finished / "in", finished / "other", overwrite=True)
    apply(finished / "other", finished / "in", finished / "other", overwrite=True)
    assert column(finished / "other", "x") == [[0], [1], [1]]


@pytest.mark.parametrize("is_there", [False, True])
def test_too_many_bad_rows_leave_their_report_and_reasons_apart(finished, tmp_path, is_there):
    out = tmp_path / "out"
    before = content(shutil.copytree(finished / "one", out)) if is_there else {}
    with pytest.raises(RemapError, match="2 of the 3 rows") as error:
        run(spec_of("relabel: {mapping: {1: 0}}", max_bad_rows=0.5), finished / "in", out, SCHEMA, overwrite=True)
    (kept,) = tmp_path.glob("out/failed-*" if is_there else "out.failed-*")
    assert str(kept) in str(error.value)
    assert sorted(path.name for path in kept.iterdir()) == ["rejected_examples", "report"]
    assert json.loads((kept / "report/report.json").read_text())["splits"]["train"]["rows_rejected"] == 2
    assert list(map(parse, records(kept / "rejected_examples"))) == [{"x": [2]}] * 2
    (reasons,) = kept.glob("rejected_examples/Reasons-train/*")
    assert [json.loads(line)["place"] for line in reasons.read_text().splitlines()] == ["record 2", "record 3"]
    shutil.rmtree(kept)
    assert (out.exists(), content(out)) == (is_there, before)


@pytest.mark.parametrize("size", ["4k", "16k", "128k"])
def test_a_full_disk_is_named(tmp_path, size):
    rows = [{"x": i * 2654435761 % 2**40} for i in range(40_000)]
    data, disk = write_examples(tmp_path / "in", train=rows), tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", disk], capture_output=True).returncode:
        pytest.skip("Mounting a small disk needs root.")
    try:
        with pytest.raises(RemapError, match="The disk is full"):
            run(spec_of(), data, disk / "out", SCHEMA)
        assert not list(disk.iterdir())
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_failing_op_is_not_blamed_on_a_path(tmp_path):
    with pytest.raises(tf.errors.OpError), paths.accessing(str(tmp_path)):
        tf.strings.to_number("word")


def _fails_after_an_error_that_passed(_, workers):
    with pytest.raises(RemapError), workers.reporting_errors():
        raise RemapError("A retry got past this.")
    raise ZeroDivisionError("the real error")


def test_an_error_that_a_retry_got_past_hides_no_later_one(tmp_path):
    workers = Workers.of([], str(tmp_path))
    with pytest.raises(Exception, match="the real error"), workers.pipeline() as pipeline:
        _ = pipeline | beam.Create([1]) | beam.Map(_fails_after_an_error_that_passed, workers)


@pytest.mark.parametrize("place", ["input", "output", "previous_graph", "files_root"])
def test_s3_is_refused_by_name(finished, tmp_path, place):
    given = {"input": finished / "in", "output": tmp_path / "out", place: "s3://bucket/folder"}
    with pytest.raises(RemapError, match="no file system for s3://"):
        run(spec_of("vocabulary"), schema=SCHEMA, **given)
    assert not list(tmp_path.iterdir())
