"""The `tfx-remap` command."""

import atexit
import gc
import os
import sys

from tfx_remap.cli.commands import main

__all__ = ["launch", "main"]


def launch() -> None:
    """`main` in a process of its own, which need not spend seconds on TensorFlow's millions of objects."""
    gc.set_threshold(100_000)
    status: list[int] = []
    atexit.register(_leave, status)  # the first to be registered, so the last to run
    try:
        main(prog_name="tfx-remap")
    except SystemExit as end:
        status.append(int(end.code or 0))
        gc.freeze()
        raise


def _leave(status: list[int]) -> None:
    if status:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])
