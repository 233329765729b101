"""Takes a chunk of records to batches of good rows: decode, filter, read files, run a program."""

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_remap.engine.batches import BATCH_BYTES, Batch, Outcome
from tfx_remap.engine.file_contents import with_files
from tfx_remap.engine.programs import Program, cause_of
from tfx_remap.engine.row_filters import is_dropped, row_filters
from tfx_remap.errors import RemapError, shorten
from tfx_remap.formats import columns
from tfx_remap.formats.base import Block, Fault, Request
from tfx_remap.formats.registry import FORMATS
from tfx_remap.formats.sharing import MOST_CHUNK_ROWS, Share
from tfx_remap.formats.usage import Usage
from tfx_remap.graph.raw_schema import RawSchema, columns_of
from tfx_remap.spec.model import Spec

_CHUNK_FILES = 256
_CHUNK_CELLS = 2 << 20
_COLUMN_BYTES = 640 << 10
_CHUNK_BYTES = (9 << 20, 24 << 20)


class Screen:
    def __init__(
        self,
        spec: Spec,
        schema: RawSchema,
        files_root: str,
        program: Program,
        inputs: Collection[str] | None = None,
        tolerant: bool = False,
        known_text: Collection[str] | None = None,
    ) -> None:
        """Reads only `inputs`, if given. Unless `tolerant` or the spec allows some, a bad row raises.

        With `known_text`, which are the columns that need no closer look, it also surveys each chunk.
        """
        inputs = schema.features if inputs is None else inputs
        self._files = {name: source for name, source in spec.files.items() if name in inputs}
        self._path_columns: dict[str | None, str] = {
            name: schema.columns([self._files[feature.source]])[0]
            for name, feature in spec.outputs.items()
            if feature.source in self._files
        }
        self._filters = row_filters(spec, schema)
        wanted = {*inputs, *self._files.values()} - self._files.keys()
        self._features = {name: feature for name, feature in schema.features.items() if name in wanted}
        keys = {*schema.columns(self._features), *(key for key, _, _ in self._filters)}
        usage = Usage.of(spec)
        takes_dictionaries = {*program.takes_dictionaries} - {*self._files.values()}
        types = schema.column_types(keys)
        self._request = Request(
            types,
            usage,
            takes_dictionaries,
            surveys=known_text is not None,
            known_text=known_text or (),
            schema_columns=schema.columns(schema.features),
            whole_numbers=schema.whole_numbers,
        )
        # A list may hold any number of values, so one that nothing is made from need not be read from a table.
        unread = {n for n, f in self._features.items() if isinstance(f, tf.io.VarLenFeature) and usage.ignores(n)}
        read_types = {name: kind for name, kind in types.items() if name not in unread}
        self._table_request = dataclasses.replace(self._request, types=read_types or types)
        self._cut_up = {s for f in spec.outputs.values() if any(step.makes_list for step in f.steps) for s in f.sources}
        self._files_root, self._program = files_root, program
        self._tolerant = tolerant or spec.max_bad_rows > 0
        most = _CHUNK_FILES if self._files else min(MOST_CHUNK_ROWS, _CHUNK_CELLS // (len(types) + 1))
        self.chunk_rows = int(np.clip(BATCH_BYTES // (program.row_bytes + 1), 1, most))
        # A small chunk stays in the processor's cache, but each column has a fixed cost in each chunk.
        self._chunk_bytes = int(np.clip(len(types) * _COLUMN_BYTES, *_CHUNK_BYTES))

    def chunks(self, share: Share) -> Iterator[list[Block]]:
        """Where bad rows are set aside they are stored whole, so only then are all columns read."""
        return share.chunks(self.chunk_rows, None if self._tolerant else self._table_request, self._chunk_bytes)

    def good_batches(self, outcome: Outcome) -> Iterator[tuple[Batch, Any]]:
        """Each with the program's result on it."""
        reader = FORMATS[outcome.source.format]
        request = self._request if reader.has_typed_records else self._table_request
        parsed = reader.parse(outcome.chunk, outcome.source, request)
        outcome.survey = parsed.survey
        # A row that could not be read may match no `keep_rows`, but it is bad, not unwanted.
        batch = outcome.reject(Batch(parsed.columns, np.arange(outcome.rows)), parsed.faults)
        is_unwanted = is_dropped({**parsed.columns, **parsed.unrounded}, outcome.rows, self._filters)
        dropped = np.flatnonzero(is_unwanted[batch.positions])
        batch, outcome.dropped = batch.without(dropped), len(dropped)
        batch = outcome.reject(batch, self._misfits(batch))
        for filled in with_files(batch, outcome, self._files, self._files_root):
            for part in self._bounded(filled):
                yield from self._run(part, outcome)
        if outcome.faults and not self._tolerant:
            first = outcome.first_rejection()
            raise RemapError(f"{first}\nTo set such rows aside and go on, give the spec a `max_bad_rows`.")

    def _misfits(self, batch: Batch) -> dict[int, Fault]:
        faults: dict[int, Fault] = {}
        for name, feature in self._features.items():
            key, *indices = columns_of(name, feature)
            if key not in batch.columns:
                continue
            sizes = columns.lengths(batch.columns[key])
            if isinstance(feature, tf.io.FixedLenFeature):
                rule = f"{math.prod(feature.shape)} value(s)"
                bad = (sizes != math.prod(feature.shape)) & ((sizes > 0) | (feature.default_value is None))
            elif isinstance(feature, tf.io.SparseFeature):
                rule = "an index for each value"
                bad = np.any([columns.lengths(batch.columns[index]) != sizes for index in indices], axis=0)
            elif isinstance(feature, tf.io.RaggedFeature) and feature.partitions:
                rule, bad = "values that fill its partitions", _overhangs(feature, sizes, batch)
            else:
                continue
            for row in np.flatnonzero(bad).tolist():
                problem = f"the schema requires {rule}. Correct the row or the schema."
                faults.setdefault(row, Fault(name, "schema", problem, f"{sizes[row]} value(s)"))
        return faults

    def _bounded(self, batch: Batch) -> Iterator[Batch]:
        """Cuts a batch whose lists would grow too large, as when each word becomes a one-hot vector."""
        grown = np.zeros(len(batch))
        for name, value_bytes in self._program.value_bytes.items():
            if (column := batch.columns.get(name)) is not None:
                grown += columns.lengths(column) * float(value_bytes)
                if name in self._cut_up and not pa.types.is_primitive(column.type.value_type):
                    text_bytes = columns.value_sizes(column.flatten())
                    grown += np.bincount(columns.owners(column), text_bytes, len(batch)) * value_bytes / 2
        cuts = np.flatnonzero(np.diff(np.cumsum(grown) // BATCH_BYTES)) + 1
        for start, end in itertools.pairwise([0, *cuts.tolist(), len(batch)]):
            yield batch.part(start, end)

    def _run(self, batch: Batch, outcome: Outcome) -> Iterator[tuple[Batch, Any]]:
        if not len(batch):
            return
        try:
            faults, result = self._program.run(batch.columns)
        except tf.errors.InvalidArgumentError as error:
            yield from self._run_halves(batch, outcome, self._program.explain(error))
            return
        except tf.errors.OpError as error:
            raise RemapError(
                f"TensorFlow cannot run the graph: {cause_of(error)}\n"
                "If the op is in a function or a step of your own, replace it by one that a saved graph can run."
            ) from None
        if not faults:
            yield batch, result
            return
        del result
        yield from self._run(outcome.reject(batch, self._with_paths(faults, batch)), outcome)

    def _run_halves(self, batch: Batch, outcome: Outcome, fault: Fault) -> Iterator[tuple[Batch, Any]]:
        """Only an image decoder or a user's own op raises, and it does not say which row it was on."""
        if len(batch) == 1:
            outcome.reject(batch, self._with_paths({0: fault}, batch))
            return
        known = len(outcome.faults)
        yield from self._run(batch.part(0, len(batch) // 2), outcome)
        yield from self._run(batch.part(len(batch) // 2, len(batch)), outcome)
        if len(outcome.faults) == known:
            raise RemapError(
                f"The graph fails on a batch of {len(batch)} rows, but on none of them alone, so it could not serve: "
                f"{fault.value}\nMake your function or step take any number of rows, along the first axis."
            )

    def _with_paths(self, faults: dict[int, Fault], batch: Batch) -> dict[int, Fault]:
        """A fault in a file's content is shown with the file's path."""
        named = dict(faults)
        for row, fault in faults.items() if self._path_columns else ():
            if column := self._path_columns.get(fault.feature):
                path = shorten(batch.columns[column][row].as_py()[0].decode(errors="replace"), 120)
                detail = "" if isinstance(fault.value, bytes) else f" ({shorten(str(fault.value), 70)})"
                named[row] = dataclasses.replace(fault, value=f"the file {path}{detail}")
        return named


def _overhangs(feature: Any, sizes: np.ndarray, batch: Batch) -> np.ndarray:
    bad = np.zeros(len(batch), bool)
    for partition in reversed(feature.partitions):
        if hasattr(partition, "length"):
            bad |= sizes % partition.length != 0
            sizes = sizes // partition.length
        else:
            inner = batch.columns[partition.key]
            owners, lengths = columns.owners(inner), columns.to_numpy(inner.flatten())
            bad |= np.bincount(owners, lengths, len(batch)) != sizes
            bad[owners[lengths < 0]] = True
            sizes = columns.lengths(inner)
    return bad
