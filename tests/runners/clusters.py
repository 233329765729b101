"""Beam's job servers on loopback, each with Python workers in processes of their own."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

_DRIVERS = {
    "flink": ["org.apache.beam.runners.flink.FlinkJobServerDriver", "--flink-master=[local]", "--flink-conf-dir=."],
    "spark": ["org.apache.beam.runners.spark.SparkJobServerDriver", "--spark-master-url=local[2]"],
}
_OPENED = ("java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "java.util.concurrent", "sun.nio.ch")
_TWO_WORKERS = ["--sdk_worker_parallelism=2", "--environment_cache_millis=10000"]
_OPTIONS = {"flink": ["--parallelism=2", *_TWO_WORKERS], "spark": _TWO_WORKERS, "prism": []}


@dataclass
class Cluster:
    name: str
    beam_args: list[str]
    homes: Path
    """Each worker makes a folder here, whose name starts with its process id."""

    def configure_flink(self, text):
        """The job server reads it for each job."""
        (self.homes.parent / "config.yaml").write_text(text)

    def worker_ids(self):
        return {int(home.name.partition("-")[0]) for home in self.homes.iterdir()}


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _server_command(name, port, folder):
    fetched = Path(os.environ["JOB_SERVERS"]).absolute() / ("prism" if name == "prism" else f"{name}.classpath")
    if not fetched.exists():
        pytest.skip(f"{fetched} is missing, so {name} cannot be started.")
    if name == "prism":
        return [fetched, f"--job_port={port}", "--serve_http=false"]
    java = ["java", "-Xmx2g", "-XX:TieredStopAtLevel=1", f"-Djava.io.tmpdir={folder}", "-Dspark.ui.enabled=false"]
    java += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]
    ports = ["--job-host=127.0.0.1", f"--job-port={port}", "--artifact-port=0", "--expansion-port=0"]
    return [*java, "-cp", fetched.read_text(), *_DRIVERS[name], *ports, f"--artifacts-dir={folder}/artifacts"]


def _worker_command(folder, homes, hidden):
    """Where this user may mount, the workers see an empty folder in place of `hidden`."""
    boot = shlex.join([sys.executable, str(Path(__file__).with_name("worker_boot.py")), f"--home={homes}"])
    if subprocess.run("unshare --mount true", shell=True, capture_output=True).returncode == 0:
        hide = f'mount -t tmpfs none {shlex.quote(str(hidden))} && exec "$@"'
        boot = f"unshare --mount sh -c {shlex.quote(hide)} sh {boot}"
    script = folder / "worker"
    script.write_text(f'#!/bin/sh\nexec {boot} "$@" 2>>{shlex.quote(str(folder))}/workers.log\n')
    script.chmod(0o755)
    return str(script)


@contextlib.contextmanager
def started(name, folder, drivers_own):
    """`drivers_own` is the folder with the driver's code and temporary files, which no worker may need."""
    port, homes = _free_port(), folder / "workers"
    homes.mkdir()
    (folder / "config.yaml").touch()
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "localhost"}
    with (folder / "server.log").open("w") as log:
        command = _server_command(name, port, folder)
        server = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True)
    try:
        deadline = time.monotonic() + 120
        while not _listens(port):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()[-3000:]
            time.sleep(0.2)
        arguments = [
            "--runner=PortableRunner",
            f"--job_endpoint=127.0.0.1:{port}",
            "--sdk_location=container",
            "--experiments=disable_logging_submission_environment",
            "--environment_type=PROCESS",
            f"--environment_config={json.dumps({'command': _worker_command(folder, homes, drivers_own)})}",
        ]
        yield Cluster(name, [*arguments, *_OPTIONS[name]], homes)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # its workers too
        server.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
