"""What a step leaves behind besides its result: checks, counts for the report, and values to learn from."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import tensorflow as tf

from tfx_remap.errors import RemapError, show
from tfx_remap.steps.lookups import Tables
from tfx_remap.steps.rows import Rows, Survivors

ProbeKind = Literal["relabel", "vocabulary", "removed", "before", "after", "file_bytes", "stored_bytes"]


@dataclass(frozen=True)
class Check:
    """Marks bad rows. Steps never raise on data: they leave a check, and carry on with a stand-in.

    So a run finds every bad row of a batch in one pass, and serving turns the same checks into errors.
    """

    feature: str
    step: str
    problem: str
    rows: Any
    """[faults, ...], each starting with its row. For one bare value, whether it is bad."""
    values: Any
    is_lookup: bool = False
    """Whether it marks the values that a mapping or vocabulary lacks."""

    @property
    def passed(self) -> tf.Tensor:
        return ~self.rows if self.rows.dtype == tf.bool else tf.equal(tf.size(self.rows), 0)

    def enforce(self, waived: tf.Tensor | None = None) -> tf.Operation:
        passed, values = self.passed, self.values
        if values.dtype == tf.string:  # short, and valid UTF-8, or Python cannot even read the error
            values = tf.strings.unicode_transcode(tf.strings.substr(values, 0, 80), "UTF-8", "UTF-8")
        return tf.raw_ops.Assert(
            condition=passed if waived is None else passed | waived,
            data=[f"Feature `{self.feature}`, {self.step}: {self.problem} Got:", values],
        )


@dataclass(frozen=True)
class Probe:
    """Tensors that the report counts. They are part of the computation, so serving pays nothing."""

    feature: str
    step: str
    kind: ProbeKind
    tensors: tuple[Any, ...]
    unknown_ids: tuple[int, int] = (0, 0)
    is_vectors: bool = False


@dataclass(frozen=True)
class Observation:
    """What reaches a learnt step."""

    key: str
    feature: str
    label: str
    step: Any
    values: tf.Tensor
    waits_for: frozenset[str]
    """The keys of the states that the values depend on, and that are not known yet."""


@dataclass
class Trace:
    """Shared by all the steps of one graph."""

    tables: Tables = field(default_factory=Tables)
    states: Mapping[str, Any] = field(default_factory=dict)
    """What has been learnt so far, by key. Any other learnt step gives placeholders."""
    one_row: bool = False
    is_dry: bool = False
    """Whether only types and shapes are wanted, so that ops which are slow to trace may be left out."""
    checks: list[Check] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    outputs: dict[str, Rows] = field(default_factory=dict)
    provisional: dict[str, frozenset[str]] = field(default_factory=dict)
    """Features that hold placeholders by now, on which a check would mean nothing, with the keys that they wait for."""
    warnings: list[str] = field(default_factory=list)
    no_class: dict[str, int] = field(default_factory=dict)
    """For a feature that has -1 among its classes, a number that is none of them."""
    unit_range: set[str] = field(default_factory=set)
    """Images whose pixels lie in [0, 1]."""
    encodings: dict[str, Any] = field(default_factory=dict)
    """Of the outputs that have a `store`."""
    survivors: dict[str, Survivors] = field(default_factory=dict)
    """What each list of boxes has left, before any padding."""
    input_splits: dict[str, tf.Tensor] = field(default_factory=dict)
    """The row splits of each sparse input."""
    op_scopes: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The feature and step behind each TensorFlow name scope."""

    @contextlib.contextmanager
    def trusting(self, features: set[str]) -> Iterator[None]:
        """For checks that placeholder ids cannot trip, such as that of a missing value."""
        doubted = {name: self.provisional.pop(name) for name in features & self.provisional.keys()}
        yield
        self.provisional.update(doubted)

    def share_doubts(self, features: Iterable[str]) -> None:
        """For features whose elements depend on one another's."""
        features = list(features)
        if waits_for := frozenset().union(*(self.provisional.get(name, ()) for name in features)):
            self.provisional.update(dict.fromkeys(features, waits_for))


@dataclass(frozen=True)
class Scope:
    """One step of one feature."""

    trace: Trace
    feature: str
    step: str

    def check(
        self, rows: Rows, bad: tf.Tensor, problem: str, shown: tf.Tensor | None = None, is_lookup: bool = False
    ) -> None:
        """A row is bad if `bad`, which is laid out like its values, is true for one of them."""
        if self.feature in self.trace.provisional:
            return
        if bad.shape.rank == 0:
            self.trace.checks.append(
                Check(self.feature, self.step, problem, bad, rows.values if shown is None else shown, is_lookup)
            )
            return
        places = tf.where(bad)
        if bad.shape.rank > 2:  # one pixel tells as much as thousands
            places = tf.boolean_mask(places, places[:, 0] != tf.pad(places[:, 0], [[1, 0]], constant_values=-1)[:-1])
        values = tf.gather_nd(rows.values if shown is None else shown, places)
        if rows.is_list:
            places = tf.searchsorted(rows.row_splits[1:], places[:, 0], side="right")[:, None]
        self.trace.checks.append(Check(self.feature, self.step, problem, places, values, is_lookup))

    def check_rows(self, bad: tf.Tensor, shown: tf.Tensor, problem: str) -> None:
        """`bad` and `shown` have one entry a row."""
        self.check(Rows(shown), bad, problem)

    def one_value(self, rows: Rows, missing: Any = None) -> tf.Tensor:
        """Each row's only value. Several make a bad row, and so does none, unless `missing` stands in for it."""
        flat = rows.flattened()
        lengths = flat.lengths()
        is_bad = lengths != 1 if missing is None else lengths > 1
        self.check_rows(is_bad, lengths, "the row does not have one value. Correct it.")
        stand_in = tf.zeros([1], rows.dtype) if missing is None else tf.constant([missing], rows.dtype)
        return tf.gather(tf.concat([stand_in, flat.values], 0), tf.where(lengths > 0, flat.row_splits[:-1] + 1, 0))

    def warn(self, doubt: str) -> None:
        """Names what is probably a mistake in the spec, at the end of the run."""
        self.trace.warnings.append(f"Feature {show(self.feature)}, {self.step}: {doubt}")

    def probe(self, kind: ProbeKind, *tensors: tf.Tensor, **details: Any) -> None:
        self.trace.probes.append(Probe(self.feature, self.step, kind, tensors, **details))

    def keep(self, rows: Rows, wanted: tf.Tensor) -> Rows:
        """`Rows.keep`, counted for the report."""
        before = rows.as_list()
        return self._counted(before, before.keep(tf.reshape(wanted, [-1])))

    def keep_run(self, rows: Rows, skipped: tf.Tensor, most: tf.Tensor | int) -> Rows:
        """`Rows.keep_run`, counted for the report."""
        before = rows.as_list()
        return self._counted(before, before.keep_run(skipped, most))

    def _counted(self, before: Rows, after: Rows) -> Rows:
        self.probe("removed", before.splits, after.splits)
        return after


def op_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", text)[:100].strip("_") or "feature"


def require(rows: Rows, dtypes: Iterable[tf.DType], remedy: str) -> None:
    dtypes = list(dtypes)
    if rows.dtype not in dtypes:
        raise RemapError(
            f"it takes {' or '.join(dtype.name for dtype in dtypes)}, but gets {rows.dtype.name}. {remedy}"
        )


def require_single_values(rows: Rows) -> None:
    if rows.element_shape:
        raise RemapError("it takes single values, but gets groups or vectors. Move it before the step that made them.")
