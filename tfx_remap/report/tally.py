"""Counts from one batch, which add up to those of a split."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_remap.formats import columns
from tfx_remap.formats.base import Fault
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.report import pictures
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Probe
from tfx_remap.text import numerals

MOST_DISTINCT = 2_000
"""A count by value keeps this many of the commonest, so that memory stays bounded."""
MOST_LISTED_CLASSES = 200
_SAMPLED_TEXTS = 200

Key = tuple[Any, ...]


class Probed(NamedTuple):
    """A probe's tensors for one batch."""

    probe: Probe
    tensors: list[tf.Tensor]
    counts: np.ndarray | None
    """How many rows each entry along the first axis stands for, where only distinct rows were run."""

    def weights(self, tensor: tf.Tensor) -> np.ndarray | None:
        """Of each of a tensor's values, laid flat."""
        return None if self.counts is None else columns.value_weights(self.counts, tensor)

    def in_runs(self) -> "Probed":
        """A mask has long runs of one class, so it is counted far faster by the first pixel of each."""
        values = self.tensors[0]
        if self.counts is not None or self.probe.is_vectors or values.dtype != tf.int64 or values.shape.rank < 3:
            return self
        flat = [np.asarray(tensor).ravel() for tensor in self.tensors]
        starts = np.flatnonzero(np.concatenate([[True], flat[0][1:] != flat[0][:-1]])[: len(flat[0])])
        firsts = [tf.constant(part[starts]) for part in flat]
        return Probed(self.probe, firsts, np.diff(starts, append=len(flat[0])))


@dataclass
class Tally:
    rows: Counter[str] = field(default_factory=Counter)
    totals: Counter[Key] = field(default_factory=Counter)
    """By (what, feature, step)."""
    values: dict[Key, Counter[Any]] = field(default_factory=dict)
    hits: dict[Key, np.ndarray] = field(default_factory=dict)
    """For each mapping, whether each key was met, eight to a byte."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    images: list[dict[str, Any]] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)
    """Features of the data that the schema does not have."""
    first_rejection: tuple[float, str] = (math.inf, "")
    """With the number of its share."""

    def add(self, other: "Tally") -> "Tally":
        self.rows.update(other.rows)
        self.totals.update(other.totals)
        for key, counts in other.values.items():
            self._count_values(key, counts)
        for key, hit in other.hits.items():
            self._count_hits(key, hit)
        for name, extremes in other.ranges.items():
            self._widen(name, *extremes)
        self.images = (self.images + other.images)[: pictures.MOST_PICTURES]
        self.unread |= other.unread
        if other.first_rejection[0] < self.first_rejection[0]:
            self.first_rejection = other.first_rejection
        return self

    def _count_hits(self, key: Key, hit: np.ndarray) -> None:
        self.hits[key] = self.hits[key] | hit if key in self.hits else hit

    def _widen(self, name: str, least: float, most: float) -> None:
        known = self.ranges.get(name, (least, most))
        self.ranges[name] = min(known[0], least), max(known[1], most)

    def _count_values(self, key: Key, counts: Mapping[Any, int]) -> None:
        held = self.values.setdefault(key, Counter())
        held.update(counts)
        if len(held) > 2 * MOST_DISTINCT:
            self.values[key] = Counter(dict(held.most_common(MOST_DISTINCT)))

    def count_inputs(self, batch: Mapping[str, pa.Array]) -> None:
        for name, column in batch.items():
            self.totals["missing", name] += len(column) - int(np.count_nonzero(columns.lengths(column)))
            if column.type.value_type in (pa.int64(), pa.float32()) and len(values := column.flatten().to_numpy()):
                least, most = values.min(), values.max()
                if np.isnan(least):
                    self.totals["nan", name] += int(np.isnan(values).sum())
                    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
                if not np.isnan(least):
                    self._widen(name, least.item(), most.item())

    def count_rejection(self, share: int, rejection: object, fault: Fault) -> None:
        self.rows["rows_rejected"] += 1
        self.totals["rejected", fault.feature, fault.step, fault.problem] += 1
        if not self.first_rejection[1]:
            self.first_rejection = (share, str(rejection))
        if fault.is_lookup:
            self.totals.update((what, fault.feature, fault.step) for what in ("seen", "unknown"))
            self._count_values(("refused", fault.feature, fault.step), {fault.value: 1})

    def count_probes(self, probed: Iterable[Probed]) -> None:
        for found in map(Probed.in_runs, probed):
            probe, tensors, _ = found
            if probe.kind == "removed":
                before, after = (int(np.asarray(splits)[-1]) for splits in tensors)
                where = (probe.feature, probe.step)
                self.totals.update({("offered", *where): before, ("removed", *where): before - after})
            elif probe.kind in ("file_bytes", "stored_bytes"):
                sizes = np.asarray(tensors[0])
                self.totals[probe.kind, probe.feature] += int(sizes.sum())
                self.totals["files", probe.feature] += sizes.size if probe.kind == "file_bytes" else 0
            elif probe.kind in ("before", "after"):
                commonest = _commonest(tensors[0], found.weights(tensors[0]), probe.is_vectors)
                self._count_values((probe.kind, probe.feature), commonest)
            else:
                self._count_lookup(found)

    def _count_lookup(self, found: Probed) -> None:
        (values, ids), (first, end) = found.tensors, found.probe.unknown_ids
        where, weights, ids = (found.probe.feature, found.probe.step), found.weights(ids), np.asarray(ids).ravel()
        unknown = np.flatnonzero((ids >= first) & (ids < end))
        self.totals[("seen", *where)] += len(ids) if weights is None else int(weights.sum())
        if len(unknown):
            weights = None if weights is None else weights[unknown]
            self.totals[("unknown", *where)] += len(unknown) if weights is None else int(weights.sum())
            self._count_values(("unknown", *where), _commonest(tf.gather(tf.reshape(values, [-1]), unknown), weights))
        if found.probe.kind == "relabel":
            hit = np.zeros(end, bool)
            hit[ids] = True
            self._count_hits(where, np.packbits(hit))

    def sample_texts(self, batch: Mapping[str, pa.Array]) -> None:
        """Notes whether each column of text starts with numbers alone."""
        for name, column in batch.items():
            if columns.is_bytes(column.type.value_type) and (texts := column.flatten()[:_SAMPLED_TEXTS].to_pylist()):
                are_numbers = all(numerals.number(text.decode(errors="replace")) is not None for text in texts)
                self.totals["numerals" if are_numbers else "words", name] += 1

    def sample_images(self, graph: TransformGraph, outputs: Mapping[str, AnyTensor]) -> None:
        self.images += pictures.samples(graph, outputs, pictures.MOST_PICTURES - len(self.images))


def _commonest(values: tf.Tensor, weights: np.ndarray | None, is_vectors: bool = False) -> dict[Any, int]:
    values = tf.reshape(values, [-1, values.shape[-1]] if is_vectors else [-1])
    distinct, places = tf.raw_ops.UniqueV2(x=values, axis=[0])
    weights = weights[:: values.shape[-1]] if weights is not None and is_vectors else weights
    counts = np.bincount(places.numpy(), weights).astype(np.int64)
    kept = np.argsort(-counts, kind="stable")[: MOST_DISTINCT // 4]
    keys = tf.gather(distinct, kept).numpy().tolist()
    return dict(zip(map(tuple, keys) if is_vectors else keys, counts[kept].tolist(), strict=True))
