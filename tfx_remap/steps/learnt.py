"""Steps that learn from the data. One owns its whole life: observing, merging, finishing and applying."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa
import tensorflow as tf

from tfx_remap.errors import RemapError
from tfx_remap.steps.base import Step
from tfx_remap.steps.lookups import scratch_folder
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Observation, Scope

State = Any
"""What a step has learnt: anything that JSON can hold, but not None."""


@dataclass(frozen=True)
class Learning:
    """What a state is made with, besides the data."""

    key: str
    dtype: tf.DType
    """Of the observed values."""
    folder: str
    """For any file that the state needs."""
    earlier: State = None
    """The state in `previous_graph`."""


class LearntStep(Step):
    """A subclass defines `observe`, `merge`, `finish` and `transform`.

    An accumulator is plain bytes, so that it can travel between workers and into the analyzer cache.
    """

    observes_dictionaries: ClassVar[bool] = False
    """Whether `observe` also takes a dictionary-encoded array."""

    @property
    def learns(self) -> bool:
        return True

    def prepare(self, rows: Rows, scope: Scope) -> Rows:
        """Checks or converts the rows, before they are observed and before they are transformed."""
        return rows

    def observe(self, values: pa.Array) -> bytes:
        """The accumulator of one batch's values, laid flat. There is at least one, and none is null."""
        raise NotImplementedError

    def merge(self, accumulators: Sequence[bytes]) -> bytes:
        """One accumulator from several. Their order and grouping differ from run to run, and must not matter."""
        raise NotImplementedError

    def finish(self, accumulator: bytes, learning: Learning) -> State:
        raise NotImplementedError

    def transform(self, rows: Rows, state: State, scope: Scope) -> Rows:
        """The ops that apply the state."""
        raise NotImplementedError

    def settled(self, learning: Learning) -> State:
        """The state if no data can change it, or else None. By default an earlier state holds."""
        return learning.earlier

    def unobserved(self, learning: Learning) -> State:
        """The state where the data has no value."""
        raise RemapError(
            "it has no values to learn from. Check that the analysed splits have this feature in rows that are "
            "neither dropped nor bad."
        )

    def placeholder(self, rows: Rows, scope: Scope) -> Rows:
        """A result of the right type and shape, for use before the state is known."""
        sample = pa.array([b"a", b"b"] if rows.dtype == tf.string else [1, 2], arrow_type(rows.dtype))
        return self.transform(rows, self.finish(self.observe(sample), self._learning(rows, scope)), scope)

    def shard(self, accumulator: bytes, shards: int) -> Iterable[tuple[int, bytes]]:
        """For an accumulator that grows with the data: parts that different workers can merge."""
        return [(0, accumulator)]

    def prune(self, accumulator: bytes) -> bytes:
        """A finished shard without what `finish` cannot need."""
        return accumulator

    def join(self, shards: Sequence[bytes]) -> bytes:
        return self.merge(shards)

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        trace, rows = scope.trace, self.prepare(rows, scope)
        key = self.state_key(scope.feature, scope.step)
        waits_for = trace.provisional.get(scope.feature, frozenset())
        trace.observations.append(Observation(key, scope.feature, scope.step, self, rows.values, waits_for))
        state = trace.states.get(key)
        if state is None and not self.learns:
            state = trace.tables.once(("state", key, rows.dtype), lambda: self.settled(self._learning(rows, scope)))
        if state is None:
            trace.provisional[scope.feature] = waits_for | {key}
            return self.placeholder(rows, scope)
        return self.transform(rows, state, scope)

    def _learning(self, rows: Rows, scope: Scope) -> Learning:
        return Learning(self.state_key(scope.feature, scope.step), rows.dtype, scratch_folder())


def arrow_type(dtype: tf.DType) -> pa.DataType:
    return pa.large_binary() if dtype == tf.string else pa.from_numpy_dtype(dtype.as_numpy_dtype)
