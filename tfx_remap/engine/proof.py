"""Before a run publishes, it shows that a sample of what it stored is what its graph serves.

The raw rows go as requests through TensorFlow's parser and the whole saved function. So the proof shares neither the
engine's Arrow columns, nor its cut-down graph, nor its writers.
"""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfx_remap.engine.batches import Batch, Outcome
from tfx_remap.engine.job import Job
from tfx_remap.engine.programs import GraphProgram, cause_of
from tfx_remap.errors import RemapError, show
from tfx_remap.formats import raw_records
from tfx_remap.formats.output import Output
from tfx_remap.formats.registry import FORMATS
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.report.tally import Tally
from tfx_remap.steps.rows import AnyTensor

_MOST_ROWS = 32
_MOST_BYTES = 1 << 20
_VERDICT = (
    "Nothing was published. If a function or a step of your own makes it, its result depends on the other rows of a "
    "batch, and must not. Otherwise this is a fault in tfx_remap: please report it."
)


@dataclass(frozen=True)
class Sample:
    """What is served for the raw rows behind the first rows of a shard."""

    served: Mapping[str, AnyTensor]
    places: list[str]


def sample(batch: Batch, outcome: Outcome, job: Job, program: GraphProgram) -> Sample:
    row_bytes = program.row_bytes + sum(column.nbytes for column in batch.columns.values()) // len(batch)
    batch = batch.part(0, int(np.clip(_MOST_BYTES // (row_bytes + 1), 2, _MOST_ROWS)))
    if FORMATS[outcome.source.format].has_typed_records:
        files = [{name: batch.columns[name][row].as_py() for name in job.spec.files} for row in range(len(batch))]
        joined = map(bytes.__add__, map(outcome.record, batch.positions), map(raw_records.as_example, files))
        # Protobuf merges the two, and spells them as TensorFlow's parser expects.
        requests = [tf.train.SequenceExample.FromString(record).SerializeToString() for record in joined]
    else:
        requests = raw_records.serialize(batch.columns)
    places = list(map(outcome.describe, batch.positions))
    with _explaining(places):
        return Sample(_served(program.graph, job, requests, batch.columns), places)


def check_shard(program: GraphProgram, output: Output, raw: Sample, path: str) -> None:
    graph = program.graph
    names = [name for name in program.stored if not graph.saved.is_random(name)]
    features = {name: graph.stored_features[name] for name in names}
    if not features:
        return
    with _explaining(raw.places):
        stored = tf.io.parse_example(output.first_rows(path, len(raw.places)), features)
    for name in names:
        for place, ours, theirs in zip(raw.places, _rows(stored[name]), _rows(raw.served[name]), strict=True):
            if not _are_equal(ours, theirs):
                raise RemapError(
                    f"The run's own check failed at {place}: {show(name)} is stored as {show(ours[0].tolist())}, but "
                    f"served as {show(theirs[0].tolist())}.\n{_VERDICT}"
                )


def check_vocabularies(graph: TransformGraph, splits: Mapping[str, Tally], analyzed: Sequence[str]) -> None:
    """A vocabulary with no cap must know every token of the rows that it was learnt from."""
    for name, feature in graph.spec.outputs.items():
        step = feature.vocabulary
        if not (step and step.takes_every_token):
            continue
        key = (name, step.label(feature.steps.index(step) + 1))
        file = graph.manifest.vocabularies[str(step.name)]
        for split in splits.keys() & analyzed:
            # A rejected row may have been left out of the counts, so only stored rows tell.
            unknown = splits[split].values.get(("unknown", *key)) or ()
            if missed := [token for token in unknown if not file.skips(token)]:
                raise RemapError(
                    f"The run's own check failed: the vocabulary {show(step.name)} was learnt from the split "
                    f"{show(split)}, but lacks its value {show(missed[0])}. "
                    f"Did the input change during the run?\n{_VERDICT}"
                )


@contextlib.contextmanager
def _explaining(places: Sequence[str]) -> Iterator[None]:
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        cause = cause_of(error)
        raise RemapError(f"The rows from {places[0]} on cannot be served and read back: {cause}\n{_VERDICT}") from None


def _served(graph: TransformGraph, job: Job, requests: list[bytes], read: Collection[str]) -> Mapping[str, AnyTensor]:
    schema = job.schema
    given = [name for name in schema.features if set(schema.columns([name])) <= set(read)]
    inputs = schema.parse(tf.constant(requests), given)
    absent = {n: _stand_in(spec, len(requests)) for n, spec in graph.saved.input_specs.items() if n not in inputs}
    return graph.saved.module.transform_fn({**{n: inputs[n] for n in graph.saved.input_specs if n in inputs}, **absent})


def _stand_in(spec: tf.TypeSpec, rows: int) -> AnyTensor:
    """What tft feeds for an input that a request leaves out."""
    shape = [rows, *(side or 0 for side in spec.shape[1:])]
    if isinstance(spec, tf.SparseTensorSpec):
        return tf.SparseTensor(tf.zeros([0, len(shape)], tf.int64), tf.zeros([0], spec.dtype), shape)
    if isinstance(spec, tf.RaggedTensorSpec):
        lengths = [[0] * rows, *[[]] * (spec.ragged_rank - 1)]
        flat = tf.zeros([0, *shape[spec.ragged_rank + 1 :]], spec.dtype)
        return tf.RaggedTensor.from_nested_row_lengths(flat, [tf.constant(n, spec.row_splits_dtype) for n in lengths])
    return tf.zeros(shape, spec.dtype)


def _rows(tensor: AnyTensor) -> list[tuple[np.ndarray, list[int]]]:
    """Each row's values, laid flat, and the lengths of the lists inside it."""
    if isinstance(tensor, tf.SparseTensor):
        owners, values = tensor.indices.numpy()[:, 0], tensor.values.numpy()
        return [(values[owners == row], []) for row in range(int(tensor.dense_shape[0]))]
    if not isinstance(tensor, tf.RaggedTensor):
        return [(np.ravel(row), []) for row in tensor.numpy().reshape(len(tensor), -1)]
    splits = [part.numpy() for part in tensor.nested_row_splits]
    inner = [part for part, side in zip(splits[1:], tensor.shape[2:], strict=False) if side is None]
    values, rows = tensor.flat_values.numpy(), []
    for start, end in zip(splits[0], splits[0][1:], strict=False):
        lengths: list[int] = []
        for part in splits[1:]:
            lengths += np.diff(part[start : end + 1]).tolist() if any(part is other for other in inner) else []
            start, end = part[start], part[end]
        rows.append((values[start:end].ravel(), lengths))
    return rows


def _are_equal(stored: tuple[np.ndarray, list[int]], served: tuple[np.ndarray, list[int]]) -> bool:
    """A float's last digits depend on where in a batch the processor meets it."""
    (ours, our_lengths), (theirs, their_lengths) = stored, served
    if ours.shape != theirs.shape or (our_lengths != their_lengths and our_lengths and their_lengths):
        return False
    if ours.dtype.kind == "f":
        return np.array_equal(ours, theirs) or np.allclose(ours, theirs, 1e-5, 1e-6, equal_nan=True)
    return np.array_equal(ours, theirs)
