"""What a spec has to learn, and in how many passes."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import tensorflow as tf

from tfx_remap.errors import RemapError, listing, located, show
from tfx_remap.steps.learnt import Learning, LearntStep, State
from tfx_remap.steps.scope import Observation
from tfx_remap.steps.vocabulary_file import VocabularyFile


@dataclass
class Plan:
    """How one state is made."""

    key: str
    step: LearntStep
    dtype: tf.DType
    where: str
    earlier: State
    waits_for: frozenset[str] = frozenset()
    features: set[str] = field(default_factory=set)
    raw_features: set[str] = field(default_factory=set)
    """Those whose input reaches the step unchanged, so that it can be observed with no graph."""

    @contextlib.contextmanager
    def learning(self, folder: str) -> Iterator[Learning]:
        with located(self.where):
            yield Learning(self.key, self.dtype, folder, self.earlier)

    def finish(self, shards: Sequence[bytes], folder: str) -> State:
        with self.learning(folder) as learning:
            if not shards:
                return _storable(self.step.unobserved(learning))
            return _storable(self.step.finish(shards[0] if len(shards) == 1 else self.step.join(shards), learning))


Plans = Mapping[str, Plan]


def plans_of(observations: Sequence[Observation], earlier: Mapping[str, State]) -> dict[str, Plan]:
    """From a trace in which nothing was known yet."""
    plans: dict[str, Plan] = {}
    for seen in observations:
        where = f"Feature {show(seen.feature)}, {seen.label}"
        plan = plans.setdefault(seen.key, Plan(seen.key, seen.step, seen.values.dtype, where, earlier.get(seen.key)))
        if plan.dtype != seen.values.dtype:
            raise RemapError(
                f"The {seen.step.kind} {show(seen.key)} is shared by text and by integers. "
                "Put `cast: {to: string}` before it, or give one of them another `name`."
            )
        plan.waits_for |= seen.waits_for
        plan.features.add(seen.feature)
        if seen.values.op.type == "Placeholder":
            plan.raw_features.add(seen.feature)
    return plans


def settle(plans: Plans, folder: str) -> dict[str, State]:
    """The states that need no data: those that the spec fixes, or that previous_graph holds."""
    states = {}
    for key, plan in plans.items():
        with plan.learning(folder) as learning:
            if (state := plan.step.settled(learning)) is not None:
                states[key] = state
    return states


def passes(plans: Plans, settled: Mapping[str, State]) -> list[Plans]:
    """The other plans, each in the first pass that comes after all that it waits for."""
    known, found = set(settled), []
    while waiting := {key: plan for key, plan in plans.items() if key not in known}:
        ready = {key: plan for key, plan in waiting.items() if plan.waits_for <= known}
        if not ready:
            raise RemapError(f"Each of {listing(waiting)} can be learnt only after another. Share one vocabulary less.")
        found.append(ready)
        known.update(ready)
    return list(found)


def _storable(state: State) -> State:
    """As it will be read back from the graph's folder, so that a first run and a later one apply the same."""
    if isinstance(state, VocabularyFile):
        return state
    try:
        stored = json.loads(json.dumps(state, default=lambda value: value.tolist()))
    except (AttributeError, TypeError, ValueError):
        stored = None
    if stored is None:
        raise RemapError(f"its `finish` gives {show(state)}. Return numbers, text, or lists or dicts of them.")
    return stored
