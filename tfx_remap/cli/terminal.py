"""Keeps the terminal for results, progress and short errors."""

import contextlib
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from typing import TextIO

from rich.console import Console

from tfx_remap.errors import RemapError, shorten


@contextlib.contextmanager
def quiet_libraries(verbose: bool = False) -> Iterator[TextIO]:
    """Yields the real standard error. TensorFlow writes to the descriptor itself, so that is what is diverted."""
    if verbose:
        logging.basicConfig(level=logging.INFO)
        yield sys.stderr
        return
    sys.stderr.flush()
    with os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace") as real, tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield real
        finally:
            sys.stderr.flush()
            os.dup2(real.fileno(), 2)


@contextlib.contextmanager
def session(verbose: bool, doing: str) -> Iterator[None]:
    """Runs a command's work with progress on standard error, and turns a failure into a few lines."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished output is removed
    with quiet_libraries(verbose) as stream:
        console = Console(file=stream, markup=False, highlight=False, soft_wrap=True)
        try:
            with _progress(console, doing):
                yield
        except RemapError as error:
            console.print(f"Error: {printable(str(error))}")
            sys.exit(1)
        except Exception as error:
            if verbose:
                raise
            last = (str(error).strip().splitlines() or [""])[-1]
            console.print(
                f"Error: {type(error).__name__}: {printable(shorten(last, 500))}\nAdd --verbose for the whole log."
            )
            sys.exit(1)


@contextlib.contextmanager
def _progress(console: Console, doing: str) -> Iterator[None]:
    """A live line on a terminal. In a log file, a line every ten seconds."""
    log = logging.getLogger("tfx_remap.progress")
    with console.status(doing) as status:

        class Show(logging.Handler):
            shown = 0.0

            def emit(self, record: logging.LogRecord) -> None:
                if console.is_terminal:
                    status.update(record.getMessage())
                elif record.relativeCreated - self.shown > 10_000:
                    self.shown = record.relativeCreated
                    console.print(record.getMessage())

        handler = Show()
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            yield
        finally:
            log.removeHandler(handler)


def printable(text: str) -> str:
    """Text from the data must not steer the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
