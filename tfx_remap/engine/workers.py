"""Where the work runs: Beam's options, threads within a worker, and errors on their way back."""

import collections
import contextlib
import gc
import logging
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import apache_beam as beam
import tensorflow as tf
from apache_beam.options.pipeline_options import PipelineOptions

from tfx_remap import compat, paths
from tfx_remap.engine import progress, shipping
from tfx_remap.errors import RemapError, shorten
from tfx_remap.formats.base import Block

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_MOST_THREADS = 8  # beyond this the reading thread cannot keep up
_REMOTE_WORKERS = 32


def runs_locally(beam_args: Sequence[str]) -> bool:
    runner = _options(beam_args).get("runner") or "direct"
    return any(name in runner.lower() for name in ("direct", "fnapi"))


def _options(beam_args: Sequence[str]) -> dict[str, Any]:
    try:
        return PipelineOptions(list(beam_args)).get_all_options()
    except SystemExit:
        raise RemapError(
            f"Beam refuses the arguments {shorten(' '.join(beam_args), 200)}. Check their values."
        ) from None


def _is_not_remap_error(record: logging.LogRecord) -> bool:
    """Beam logs a traceback for an error that the caller is about to get anyway."""
    return not (record.exc_info and isinstance(record.exc_info[1], RemapError))


@contextlib.contextmanager
def _older_objects_frozen() -> Iterator[None]:
    """Each full garbage collection would otherwise walk all that TensorFlow and TFX import: a tenth of a run."""
    with contextlib.ExitStack() as stack:
        if not gc.get_freeze_count():
            gc.freeze()
            stack.callback(gc.unfreeze)
        yield


@dataclass(frozen=True)
class Workers:
    beam_args: tuple[str, ...]
    staging: str
    """A folder that the driver and every worker reach, for all that is not finished yet."""
    count: int
    """How many workers one file may be spread over."""
    threads: int

    @classmethod
    def of(cls, beam_args: Sequence[str], staging: str) -> "Workers":
        if isinstance(beam_args, str):
            raise RemapError("beam_args is one string. Pass a list, with one argument in each item.")
        options, args = _options(beam_args) if beam_args else {}, list(beam_args)
        if beam_args and not runs_locally(beam_args):
            return cls((*args, *shipping.package_args(options)), staging, _REMOTE_WORKERS, threads=1)
        if (options.get("runner") or "DirectRunner").lower() in ("direct", "directrunner"):
            args.append(f"--runner={compat.LOCAL_RUNNER}")
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        in_memory = options.get("direct_running_mode", "in_memory") == "in_memory"
        count = 1 if in_memory else options["direct_num_workers"] or cores
        return cls(tuple(args), staging, count, min(max(cores // count, 1), _MOST_THREADS))

    @contextlib.contextmanager
    def pipeline(self) -> Iterator[beam.Pipeline]:
        """Runs when the block ends. A RemapError on a worker is raised again here, as it was."""
        try:
            pipeline = beam.Pipeline(options=PipelineOptions(list(self.beam_args)))
        except ValueError as error:
            raise RemapError(f"Beam refuses its arguments: {shorten(str(error), 400)}") from None
        log = logging.getLogger("apache_beam.runners.common")
        log.addFilter(_is_not_remap_error)
        try:
            with _older_objects_frozen(), pipeline:
                yield pipeline
        except Exception:
            folder = os.path.join(self.staging, "errors")
            if tf.io.gfile.exists(folder):
                raise RemapError(min(paths.read_text(path) for path in paths.children(folder))) from None
            raise
        finally:
            log.removeFilter(_is_not_remap_error)

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Runners wrap an exception in pages of their own, so its message travels as a file."""
        try:
            yield
        except RemapError as error:
            paths.write(os.path.join(self.staging, "errors", uuid.uuid4().hex), str(error).encode(errors="replace"))
            raise

    def watched(self, doing: str, chunks: Iterable[list[Block]]) -> Iterator[list[Block]]:
        for chunk in chunks:
            progress.advance(self.staging, doing, sum(len(block.numbers) for block in chunk))
            yield chunk

    def map(self, function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
        """In order, a few items ahead. Decoding, the graph, encoding and gzip all release the GIL."""
        if self.threads == 1:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            pending: collections.deque[Future[_Out]] = collections.deque()
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
