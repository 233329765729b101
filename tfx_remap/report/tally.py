"""Counts from one batch, which add up to those of a split."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_remap.graph.folder import TransformGraph
from tfx_remap.report import pictures
from tfx_remap.steps.rows import AnyTensor
from tfx_remap.steps.scope import Probe

MOST_DISTINCT = 2_000
"""A count by value keeps this many of the commonest, so that memory stays bounded."""

Key = tuple[Any, ...]


@dataclass
class Tally:
    rows: Counter[str] = field(default_factory=Counter)
    totals: Counter[Key] = field(default_factory=Counter)
    """By (what, feature, step)."""
    values: dict[Key, Counter[Any]] = field(default_factory=dict)
    hits: dict[Key, np.ndarray] = field(default_factory=dict)
    """For each mapping, whether each key was met."""
    images: list[dict[str, Any]] = field(default_factory=list)
    first_rejection: tuple[float, str] = (float("inf"), "")

    def add(self, other: "Tally", rank: int = 0) -> None:
        """Of two first rejections, that of the lower `rank` is kept, or else the earlier added."""
        self.rows.update(other.rows)
        self.totals.update(other.totals)
        for key, counts in other.values.items():
            self._count_values(key, counts)
        for key, hit in other.hits.items():
            self.hits[key] = self.hits[key] | hit if key in self.hits else hit
        self.images = (self.images + other.images)[: pictures.MOST_PICTURES]
        if other.first_rejection[1] and rank < self.first_rejection[0]:
            self.first_rejection = (rank, other.first_rejection[1])

    def _count_values(self, key: Key, counts: Mapping[Any, int]) -> None:
        held = self.values.setdefault(key, Counter())
        held.update(counts)
        if len(held) > 2 * MOST_DISTINCT:
            self.values[key] = Counter(dict(held.most_common(MOST_DISTINCT)))

    def count_missing(self, lengths: Mapping[str, np.ndarray]) -> None:
        self.totals.update(
            {("missing", name): len(sizes) - int(np.count_nonzero(sizes)) for name, sizes in lengths.items()}
        )

    def count_rejection(self, message: str, feature: str | None, step: str, problem: str, value: Any) -> None:
        self.rows["rows_rejected"] += 1
        self.totals["rejected", feature, step, problem] += 1
        if not self.first_rejection[1]:
            self.first_rejection = (0, message)
        if problem.startswith("the value is not in the"):
            self.totals.update([("seen", feature, step), ("unknown", feature, step)])
            self._count_values(("unknown", feature, step), {value: 1})

    def count_probes(self, probed: Iterable[tuple[Probe, list[tf.Tensor]]]) -> None:
        for probe, tensors in probed:
            where = (probe.feature, probe.step)
            if probe.kind == "removed":
                before, after = (int(np.asarray(splits)[-1]) for splits in tensors)
                self.totals.update({("offered", *where): before, ("removed", *where): before - after})
            elif probe.kind == "file_bytes":
                sizes = np.asarray(tensors[0])
                self.totals.update(
                    {("files", probe.feature): sizes.size, ("file_bytes", probe.feature): int(sizes.sum())}
                )
            elif probe.kind in ("before", "after"):
                self._count_values((probe.kind, probe.feature), _commonest(tensors[0], probe.is_vectors))
            else:
                ids, (first, end) = np.asarray(tensors[1]).ravel(), probe.unknown_ids
                unknown = np.flatnonzero((ids >= first) & (ids < end))
                self.totals.update({("seen", *where): len(ids), ("unknown", *where): len(unknown)})
                if len(unknown):
                    values = tf.gather(tf.reshape(tensors[0], [-1]), unknown)
                    self._count_values(("unknown", *where), _commonest(values, False))
                if probe.kind == "relabel":
                    self.hits.setdefault(where, np.zeros(end, bool))[ids] = True

    def sample_images(self, graph: TransformGraph, outputs: Mapping[str, AnyTensor]) -> None:
        self.images += pictures.samples(graph, outputs, pictures.MOST_PICTURES - len(self.images))


def _commonest(values: tf.Tensor, is_vectors: bool) -> dict[Any, int]:
    values = tf.reshape(values, [-1, values.shape[-1]] if is_vectors else [-1])
    distinct, _, counts = tf.raw_ops.UniqueWithCountsV2(x=values, axis=[0])
    kept = np.argsort(-counts.numpy(), kind="stable")[: MOST_DISTINCT // 4]
    keys = tf.gather(distinct, kept).numpy().tolist()
    return dict(zip(map(tuple, keys) if is_vectors else keys, counts.numpy()[kept].tolist(), strict=True))
