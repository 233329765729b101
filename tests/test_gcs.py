"""Runs the tests in gcs/ in a process whose gs:// is served from memory."""

import subprocess
import sys

import pytest
from helpers import REPO, python


def test_on_gcs():
    if subprocess.run("unshare --net openssl version", shell=True, capture_output=True).returncode:
        pytest.skip("The fake GCS needs root, unshare and openssl.")
    done = python(REPO / "tools/with-fake-gcs", sys.executable, "-m", "pytest", "-q", "tests/gcs")
    assert " passed" in done.stdout
