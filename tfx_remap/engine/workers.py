"""Where the work runs: Beam's options, threads within a worker, and errors on their way back."""

import base64
import collections
import contextlib
import functools
import gc
import logging
import os
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions

from tfx_remap import compat, paths
from tfx_remap.engine import progress, shipping
from tfx_remap.errors import RemapError, shorten
from tfx_remap.formats.base import Block

_In = TypeVar("_In")
_Out = TypeVar("_Out")
_MOST_THREADS = 8  # beyond this the reading thread cannot keep up
_FEWEST_REMOTE_WORKERS = 32
_WORKER_COUNTS = ("parallelism", "num_workers", "max_num_workers")
_LARGEST_REUSED_BLOCK = 31 << 20
_MESSAGE = re.compile(r"tfx_remap-message<([\w=-]+)>")


def runs_locally(beam_args: Sequence[str]) -> bool:
    return _is_local(_options(beam_args).get("runner") or "direct")


def needs_packages(beam_args: Sequence[str]) -> bool:
    """Whether the workers lack the code that the driver has installed."""
    return not runs_locally(beam_args) and not shipping.has_own_environment(_options(beam_args))


def _is_local(runner: str) -> bool:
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


@functools.cache
def _let_malloc_reuse_buffers() -> None:
    """Once it has freed a block this large, glibc reuses smaller ones, in place of mapping fresh pages for each."""
    bytes(_LARGEST_REUSED_BLOCK)


@dataclass(frozen=True)
class Workers:
    beam_args: tuple[str, ...]
    staging: str
    """A folder that the driver and every worker reach, for all that is not finished yet."""
    count: int
    """How many workers one file may be spread over."""
    threads: int
    packages: tuple[str, ...] = ()
    """Files that Beam installs on remote workers."""
    make_pipeline: Callable[[], beam.Pipeline] | None = field(default=None, compare=False)
    """The caller's own way to open a pipeline, in place of `beam_args`."""

    @classmethod
    def of(
        cls,
        beam_args: Sequence[str],
        staging: str,
        packages: Sequence[str] = (),
        make_pipeline: Callable[[], beam.Pipeline] | None = None,
    ) -> "Workers":
        if isinstance(beam_args, str):
            raise RemapError("beam_args is one string. Pass a list, with one argument in each item.")
        options, args = _options(beam_args) if beam_args else {}, list(beam_args)
        if make_pipeline:
            sample = make_pipeline()
            options = {**sample.options.get_all_options(), "runner": type(sample.runner).__name__}
        runner = options.get("runner") or "DirectRunner"
        if _is_local(runner):
            if runner.lower() in ("direct", "directrunner"):
                args.append(f"--runner={compat.LOCAL_RUNNER}")
            cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            in_memory = options.get("direct_running_mode", "in_memory") == "in_memory"
            count = 1 if in_memory else options["direct_num_workers"] or cores
            workers = cls(tuple(args), staging, count, threads=min(max(cores // count, 1), _MOST_THREADS))
        else:
            count = max(_FEWEST_REMOTE_WORKERS, *(int(options.get(name) or 0) for name in _WORKER_COUNTS))
            workers = cls(tuple(args), staging, count, threads=1, packages=(*shipping.own_package(options), *packages))
        return replace(workers, make_pipeline=make_pipeline)

    def __getstate__(self) -> dict[str, Any]:
        """A worker opens no pipeline, and the caller's function may not pickle."""
        return {**vars(self), "make_pipeline": None}

    @contextlib.contextmanager
    def pipeline(self) -> Iterator[beam.Pipeline]:
        """Runs when the block ends. A RemapError on a worker is raised again here, as it was."""
        pipeline = self._new_pipeline()
        log = logging.getLogger("apache_beam.runners.common")
        log.addFilter(_is_not_remap_error)
        try:
            with _older_objects_frozen(), pipeline:
                yield pipeline
        except Exception as error:
            if found := _MESSAGE.search("".join(traceback.format_exception(error))):
                raise RemapError(base64.urlsafe_b64decode(found[1]).decode()) from None
            raise
        finally:
            log.removeFilter(_is_not_remap_error)

    def _new_pipeline(self) -> beam.Pipeline:
        try:
            make = self.make_pipeline or (lambda: beam.Pipeline(options=PipelineOptions(list(self.beam_args))))
            pipeline = make()
        except ValueError as error:
            raise RemapError(f"Beam refuses its arguments: {shorten(str(error), 400)}") from None
        if self.packages:
            setup = pipeline.options.view_as(SetupOptions)
            setup.extra_packages = list(dict.fromkeys([*(setup.extra_packages or []), *self.packages]))
        return pipeline

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Runners hand back an exception as pages of text, so its message is marked to be found there.

        Nothing is written: the disk may be full, and an error that a retry got past must leave no trace.
        """
        try:
            with paths.naming_a_full_disk(self.staging):
                yield
        except RemapError as error:
            marked = base64.urlsafe_b64encode(str(error).encode(errors="replace")).decode()
            raise error from RuntimeError(f"tfx_remap-message<{marked}>")

    def watched(self, doing: str, chunks: Iterable[list[Block]]) -> Iterator[list[Block]]:
        for chunk in chunks:
            progress.advance(self.staging, doing, sum(len(block.numbers) for block in chunk))
            yield chunk

    def interleaved(self, streams: Sequence[Iterator[list[Block]]]) -> Iterator[list[Block]]:
        """A chunk of each in turn. They are read side by side, but the order never depends on which is faster."""
        with ThreadPoolExecutor(min(len(streams), self.threads)) as pool:
            pending = collections.deque((stream, pool.submit(next, stream, None)) for stream in streams)
            while pending:
                stream, reading = pending.popleft()
                if (chunk := reading.result()) is not None:
                    pending.append((stream, pool.submit(next, stream, None)))
                    yield chunk

    def map(self, function: Callable[[_In], _Out], items: Iterable[_In]) -> Iterator[_Out]:
        """In order, a few items ahead. Decoding, the graph, encoding and gzip all release the GIL."""
        _let_malloc_reuse_buffers()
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
