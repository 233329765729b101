"""Keeps two faults of the libraries from crashing the interpreter as it exits, whatever was imported first."""

import atexit
import ctypes
import gc
import sys


@atexit.register
def _keep_pipelines_alive() -> None:
    """A finished pipeline holds protobuf lists, and freeing one after protobuf's module is gone is a segfault.

    The order of imports decides whether a script's globals go before that module or after it.
    """
    if beam := sys.modules.get("apache_beam"):
        for holder in gc.get_referrers(beam.Pipeline):
            if type(holder) is beam.Pipeline:
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder))


@atexit.register
def _close_arrow_s3() -> None:
    """pyarrow 10 starts the AWS library on import and never stops it, so its destructors read freed memory."""
    file_systems = sys.modules.get("pyarrow.fs")
    if file_systems and hasattr(file_systems, "finalize_s3") and not hasattr(file_systems, "ensure_s3_finalized"):
        file_systems.finalize_s3()
