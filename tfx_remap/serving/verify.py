"""`verify`: proves on a user's own data that serving gives what training read."""

import collections
import itertools
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft

from tfx_remap import paths, publishing
from tfx_remap.engine.api import spec_and_sources
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.programs import Program
from tfx_remap.engine.screening import Screen
from tfx_remap.errors import RemapError, listing, shorten, show
from tfx_remap.formats import discovery, raw_records, sharing
from tfx_remap.formats.base import Fault
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.serving import export, stored_files
from tfx_remap.steps.rows import AnyTensor

_MOST_DIFFERENCES = 10
_BATCH_ROWS = 256
_MOST_HELD_BYTES = 256 << 20

_Row = dict[str, np.ndarray]


@dataclass(frozen=True)
class Verification:
    """True if no difference was found."""

    rows: int
    differences: list[str]
    """The first few."""

    def __bool__(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        return "\n".join(self.differences) or f"All {self.rows:,} rows checked are served as they were stored."


def verify(
    target: paths.AnyPath,
    input: discovery.Input,
    stored: paths.AnyPath | None = None,
    *,
    rows: int = 1000,
    files_root: paths.AnyPath = ".",
) -> Verification:
    """Sends raw rows to a graph or an export as records, and looks for each result among the stored rows.

    Args:
      target: A transform_graph folder, or a SavedModel from `export`.
      input: The raw data, as `run` takes it.
      stored: The transformed_examples folder, or the output folder that holds it. By default, that beside the graph.
      rows: How many rows to check from the start of each split. Wide rows stop at 256 MB.
      files_root: Where a relative path under the spec's `files` starts.
    """
    graph, served = _open(paths.absolute(target))
    if stored is None:
        stored = os.path.join(os.path.dirname(graph.folder), "transformed_examples")
        if not tf.io.gfile.exists(stored):
            raise RemapError("There are no transformed_examples beside the target. Name them with `stored` (--stored).")
    stored = paths.absolute(stored)
    stored = inner if tf.io.gfile.exists(inner := os.path.join(stored, "transformed_examples")) else stored
    stored_splits = stored_files.splits(stored)
    _, found = spec_and_sources(graph.spec, input, graph.raw_schema, [*_outputs_beside(stored), target])
    sources = [source for source in found if source.split in stored_splits]
    screen = Screen(graph.spec, graph.raw_schema, paths.absolute(files_root), served, tolerant=True)
    checked, differences = 0, []
    for source in sources:
        results, refused = _serve(screen, source, rows, _batch_rows(graph))
        if len(refused) > _rejected_rows(stored, source.split, graph.spec.max_bad_rows):
            differences += refused
        checked += len(results)
        differences += (
            _compare(results, _stored_rows(graph, stored_splits[source.split], list(results[0][1]))) if results else []
        )
    if not checked and not differences:
        raise RemapError(
            f"No row was checked. The input needs rows in one of the stored splits: {listing(stored_splits)}."
        )
    return Verification(checked, differences[:_MOST_DIFFERENCES])


def _outputs_beside(stored: str) -> list[str]:
    """What the run wrote, which may lie inside its input."""
    output = os.path.dirname(stored)
    return [
        stored,
        *(os.path.join(output, name) for name in (publishing.GRAPH, publishing.REJECTED, publishing.REPORT)),
    ]


def _rejected_rows(stored: str, split: str, max_bad_rows: float) -> float:
    """How many refusals the run explains. Without its report at hand, any number if it allowed some."""
    report = os.path.join(os.path.dirname(stored), "report", "report.json")
    if tf.io.gfile.exists(report):
        return json.loads(paths.read_text(report))["splits"][split]["rows_rejected"]
    return math.inf if max_bad_rows else 0


class _Served(Program):
    def __init__(self, answer: Callable[[tf.Tensor], Mapping[str, tuple[tf.Tensor, tf.Tensor]]]) -> None:
        self._answer = answer

    def run(self, batch: Mapping[str, pa.Array]) -> tuple[dict[int, Fault], Any]:
        records = raw_records.serialize(batch)
        return {}, _rows(self._answer(tf.constant(records)))


def _open(target: str) -> tuple[TransformGraph, _Served]:
    if tf.io.gfile.exists(description := os.path.join(target, export.DESCRIPTION_DIR)):
        model = tf.saved_model.load(target)

        def from_export(examples: tf.Tensor) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
            found = model.signatures["model_inputs"](examples=examples)
            names = {key.rpartition("/")[0] for key in found}
            return {name: (found[f"{name}/values"], found[f"{name}/row_splits"]) for name in names}

        return TransformGraph(description), _Served(from_export)
    graph = TransformGraph(target)
    output = tft.TFTransformOutput(graph.folder)

    def from_graph(examples: tf.Tensor) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        return _stored_forms(graph, output.transform_raw_features(graph.raw_schema.parse(examples)))

    return graph, _Served(from_graph)


def _stored_forms(graph: TransformGraph, features: Mapping[str, AnyTensor]) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
    return {name: export.stored_form(graph.decoded(name, tensor)) for name, tensor in features.items()}


def _rows(features: Mapping[str, tuple[tf.Tensor, tf.Tensor]]) -> list[_Row]:
    by_name = {
        name: np.split(values.numpy(), splits.numpy()[1:-1]) for name, (values, splits) in sorted(features.items())
    }
    return [dict(zip(by_name, row, strict=True)) for row in zip(*by_name.values(), strict=True)]


def _serve(
    screen: Screen, source: sharing.Source, most: int, batch_rows: int
) -> tuple[list[tuple[str, _Row]], list[str]]:
    """Each served row with its place, and why the others were refused."""
    results: list[tuple[str, _Row]] = []
    refused, held = [], 0
    for chunk in sharing.Share(source).chunks(max(1, min(batch_rows, most))):
        outcome = Outcome(source, chunk)
        for batch, served in screen.good_batches(outcome):
            results += [
                (outcome.describe(position), row) for position, row in zip(batch.positions, served, strict=True)
            ]
            held += sum(values.nbytes for row in served for values in row.values())
        refused += [str(rejection) for rejection, _ in outcome.rejections()]
        if len(results) + len(refused) >= most or held > _MOST_HELD_BYTES:
            break
    return results[:most], refused


def _stored_rows(graph: TransformGraph, folder: str, names: list[str]) -> Iterator[_Row]:
    features = {name: graph.stored_features[name] for name in names}
    for records in stored_files.records(stored_files.find(folder)).batch(_batch_rows(graph)):
        try:
            parsed = tf.io.parse_example(records, features)
        except tf.errors.InvalidArgumentError as error:
            cause = shorten(error.message.rpartition("}}")[2].strip(), 200)
            raise RemapError(f"{folder} was not stored by this graph: {cause} Give that run's output.") from None
        yield from _rows(_stored_forms(graph, parsed))


def _batch_rows(graph: TransformGraph) -> int:
    return max(1, min(_BATCH_ROWS, _MOST_HELD_BYTES // (graph.decoded_bytes + 1)))


def _key(row: _Row) -> int:
    return hash(tuple(tuple(values) if values.dtype == object else values.tobytes() for values in row.values()))


def _compare(served: list[tuple[str, _Row]], stored: Iterator[_Row]) -> list[str]:
    """Workers store rows in any order, so rows are matched by content, and the rest by nearness."""
    waiting = collections.defaultdict(list)
    for index, (_, row) in enumerate(served):
        waiting[_key(row)].append(index)
    unmatched: list[_Row] = []
    for row in stored:
        if indices := waiting.get(key := _key(row)):
            indices.pop(0)
            if not indices:
                del waiting[key]
        elif len(unmatched) < 2 * len(served):
            unmatched.append(row)
        if not waiting:
            break
    differences = []
    for index in sorted(itertools.chain.from_iterable(waiting.values())):
        place, row = served[index]
        if not unmatched:
            differences.append(f"{place}: the row is served, but no such row is stored.")
        else:
            twin = next((i for i, other in enumerate(unmatched) if not any(_differing(row, other))), None)
            nearest = (
                min(range(len(unmatched)), key=lambda i: len(list(_differing(row, unmatched[i]))))
                if twin is None
                else twin
            )
            other = unmatched.pop(nearest)
            differences += [
                f"{place}: {show(name)} is served as {show(row[name].tolist())}, "
                f"but stored as {show(other[name].tolist())}."
                for name in _differing(row, other)
            ]
        if len(differences) >= _MOST_DIFFERENCES:
            break
    return differences


def _differing(served: _Row, stored: _Row) -> Iterator[str]:
    """Floats may differ in their last digits, as they do between processors."""
    for name, values in served.items():
        other = stored[name]
        is_close = (
            values.dtype.kind == "f" and values.shape == other.shape and np.allclose(values, other, 1e-5, 1e-6, True)
        )
        if not (is_close or np.array_equal(values, other)):
            yield name
