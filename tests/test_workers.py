"""The same job on other workers, and the shape of the Beam pipeline."""

import json
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import ONE_TEXT, TEXTS, python, records, schema_of, stored, unordered, write_examples

from benchmarks.pipeline_size import remap_pipeline
from tfx_remap import RemapError, Spec, load, run
from tfx_remap.engine import learning
from tfx_remap.engine.workers import Workers
from tfx_remap.formats import sharing

SPEC = Spec.from_text("""
features:
  tags: {steps: [vocabulary: {top_k: 500}]}
  y: {steps: [relabel: {mapping: {0: a, 1: b}}, vocabulary]}
labels: [y]
max_bad_rows: 0.02
""")
SCHEMA = schema_of(tags=TEXTS, y=ONE_TEXT)
TWO_PROCESSES = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("workers"), np.random.default_rng(0)
    rows = [{"tags": [f"t{v}" for v in rng.zipf(1.2, 3)], "y": str(i % 2 if i % 99 else 5)} for i in range(20_000)]
    run(SPEC, write_examples(folder / "in", train=rows), folder / "one", SCHEMA)
    return folder


def assert_same_as_one_worker(root, out, beam_args, monkeypatch):
    monkeypatch.setattr(sharing, "_LEAST_SHARE_BYTES", 1000)
    report = run(SPEC, root / "in", out, SCHEMA, beam_args=beam_args)
    assert len(list(out.glob("transformed_examples/*/*"))) >= 2, "one file should spread over the workers"
    assert unordered(stored(out)) == unordered(stored(root / "one"))
    assert sorted(records(out / "rejected_examples")) == sorted(records(root / "one/rejected_examples"))
    assert load(out).vocabulary("tags") == load(root / "one").vocabulary("tags")
    assert (
        report["splits"]["train"]["labels"]
        == json.loads((root / "one/report/report.json").read_text())["splits"]["train"]["labels"]
    )


def test_two_worker_processes(root, tmp_path, monkeypatch):
    assert_same_as_one_worker(root, tmp_path / "out", TWO_PROCESSES, monkeypatch)


def test_the_portable_job_service(root, tmp_path, monkeypatch):
    port_file = tmp_path / "port"
    command = [sys.executable, "-m", "apache_beam.runners.portability.local_job_service_main", "--port_file", port_file]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as service:
        try:
            while service.poll() is None and not port_file.exists():
                time.sleep(0.1)
            args = [
                "--runner=PortableRunner",
                f"--job_endpoint=127.0.0.1:{port_file.read_text().strip()}",
                "--sdk_location=container",
                "--environment_type=beam:env:harness_subprocess_python:v1",
                f"--environment_config={sys.executable} -m apache_beam.runners.worker.sdk_worker_main",
            ]
            assert_same_as_one_worker(root, tmp_path / "out", args, monkeypatch)
        finally:
            service.kill()


def test_remote_workers_get_the_package_unless_they_have_an_image(tmp_path):
    assert len(Workers.of(["--runner=FlinkRunner", "--sdk_container_image=mine"], "").packages) == 0
    assert not Workers.of(["--runner=FlinkRunner", "--environment_config=mine"], "").packages
    sdist = Workers.of(["--runner=FlinkRunner"], "").packages[0]
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target", tmp_path, sdist)
    assert python("-c", "import tfx_remap; print(tfx_remap.__file__)", cwd=tmp_path).stdout.startswith(str(tmp_path))
    assert (tmp_path / "tfx_remap/report/page.html").exists()


def test_counts_that_travel_in_many_small_pieces_give_the_same_ids(root, tmp_path, monkeypatch):
    for limit in ("_LARGEST_ELEMENT", "_LEAST_MERGED_BYTES", "_MOST_HELD_BYTES"):
        monkeypatch.setattr(learning, limit, 1000)
    run(SPEC, root / "in", tmp_path / "out", SCHEMA)
    assert load(tmp_path / "out").vocabulary("tags") == load(root / "one").vocabulary("tags")


def test_the_pipeline_has_the_same_stages_for_5_vocabularies_and_for_500(tmp_path):
    few, many = (remap_pipeline(count, str(tmp_path)).components.transforms for count in (5, 500))
    assert len(few) == len(many)
    assert [t.unique_name for t in many.values()].count("Learn[1]/Observe") == 1


def test_beam_arguments_that_make_no_sense_are_named(tmp_path, root):
    for args in (["--runner=NoSuchRunner"], ["--direct_num_workers=two"], "--runner=DirectRunner"):
        with pytest.raises(RemapError, match=r"Beam refuses|Pass a list"):
            run(SPEC, root / "in", tmp_path / "out", SCHEMA, beam_args=args)
