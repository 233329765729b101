"""Runs a spec's steps on a batch. Every interface gets its ops from here."""

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping

import tensorflow as tf

from tfx_remap.errors import RemapError, located, show
from tfx_remap.spec.model import Spec
from tfx_remap.steps import Step
from tfx_remap.steps.lists import only_value
from tfx_remap.steps.numeric.checks import as_stored_floats
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import ProbeKind, Scope, Trace, op_name
from tfx_remap.steps.vision.images import decoded
from tfx_remap.steps.vision.masks import check_keys
from tfx_remap.steps.vision.storing import encoded


def build(spec: Spec, inputs: Mapping[str, Rows], trace: Trace, only: Collection[str] | None = None) -> dict[str, Rows]:
    """The spec's outputs, or `only` some of them. Checks and probes are left in `trace`.

    A list whose partners are not wanted stops where it would be aligned, and has no output.
    """
    wanted = [name for name in spec.outputs if only is None or name in only]
    builders = {name: _FeatureBuilder(spec, name, inputs, trace) for name in wanted}
    # Boxes and masks go last, since they need their finished image.
    for builder in sorted(builders.values(), key=lambda builder: builder.follows is not None):
        if builder.follows and builder.follows not in spec.outputs:
            trace.outputs[builder.follows] = inputs[builder.follows]
        builder.run_until(builder.feature.split_at_alignment)
        if not builder.is_aligned:
            builder.finish()
    for group in spec.aligned:
        if builders.keys() >= set(group):
            members = [builders[name] for name in group]
            _align(members, "aligned")
            if any(member.feature.truncator for member in members):  # what is cut off depends on what is left
                for member in members:
                    member.cut_off()
                _align(members, "truncated")
            for member in members:
                member.finish()
    finished = [name for name in wanted if name in trace.outputs]
    for name in finished:
        builders[name].store()
    return {name: trace.outputs[name] for name in finished}


def needed_to_learn(spec: Spec, names: Collection[str]) -> set[str]:
    """`names`, the partners of those that learn from an aligned list, and the images that any of them follow."""
    late = [name for name in names if spec.outputs[name].learns_once_aligned]
    needed = {*names, *(other for name in late for other in spec.partners(name))}
    followed = (spec.outputs[name].follower for name in needed)
    return needed | {step.follows for step in followed if step}


def inputs_read(spec: Spec, only: Collection[str] | None = None) -> list[str]:
    names = spec.outputs if only is None else only
    needed = sorted(needed_to_learn(spec, [name for name in names if name in spec.outputs]))
    sources = (spec.outputs[name].sources if name in spec.outputs else [name] for name in needed)
    return list(dict.fromkeys(itertools.chain.from_iterable(sources)))


def enforce(trace: Trace) -> None:
    for check in trace.checks:
        check.enforce()


class _FeatureBuilder:
    def __init__(self, spec: Spec, name: str, inputs: Mapping[str, Rows], trace: Trace) -> None:
        self.name, self.feature, self.trace = name, spec.outputs[name], trace
        self.is_label = name in spec.labels
        self.is_aligned = any(name in group for group in spec.aligned)
        self.follows = step.follows if (step := self.feature.follower) else None
        self._inputs = [inputs[source] for source in self.feature.sources]
        for rows in self._inputs:
            if rows.step_lengths is not None:
                with self.scope("schema") as scope:
                    problem = (
                        "each step of a feature list must hold one value, or one group of the size that the "
                        "schema's `value_counts` gives. Correct the row or the schema."
                    )
                    scope.check(rows, rows.step_lengths != 1, problem, rows.step_lengths)
        if self.is_aligned:  # a schema calls a list fixed when the sample happened to be
            self._inputs = [rows.as_list().replace(at_most_one=False) for rows in self._inputs]
        self.rows = self._inputs[0]
        self._done, self._is_vectors = 0, False
        if self.rows.at_most_one and (self.is_label or any(s.fills_missing for s in self.feature.steps)):
            with self.scope("schema") as scope:  # it is going to be cut to one value
                lengths = self.rows.lengths()
                problem = "the row has several values, but the schema allows one. Correct the row or the schema."
                scope.check_rows(lengths > 1, lengths, problem)
        # Only masks, and labels made of plain values, have classes to report.
        is_plain = not any(step.takes_images or step.follows for step in self.feature.steps)
        self._unprobed = {"before", "after"} if (self.is_label and is_plain) or self.feature.is_mask else set()

    @contextlib.contextmanager
    def scope(self, step: str) -> Iterator[Scope]:
        with located(f"Feature {show(self.name)}, {step}"), tf.name_scope(op_name(f"{self.name} {step}")) as prefix:
            self.trace.op_scopes[prefix] = (self.name, step)
            yield Scope(self.trace, self.name, step)

    def run_until(self, end: int) -> None:
        for step in self.feature.steps[self._done : end]:
            self._done += 1
            with self.scope(step.label(self._done)) as scope:
                self._run(step, scope)

    def _run(self, step: Step, scope: Scope) -> None:
        if not step.takes_images:
            self._decode()
            self.rows = self.rows.widened()
        if self.rows.view and self.rows.dtype.is_floating and not self.feature.is_mask and step.has_integer_keys:
            raise RemapError(
                "it looks up integers, but decoding and resizing have made fractions of the pixels. If they are "
                "classes, replace the steps before it by `mask`, which keeps them."
            )
        if step.looks_up and self._done > 1 and self.feature.steps[self._done - 2].makes_mask:
            check_keys(self.rows, step, scope)
        if step.looks_up:
            self._probe_once("before", scope)
        if step.hides_classes:
            self._probe_once("after", scope)
        probed = len(self.trace.probes)
        if self._done == 1 and len(self._inputs) > 1:
            self.rows = step.combine([rows.widened() for rows in self._inputs], scope)
        else:
            self.rows = step.apply(self.rows, scope)
        if step.looks_up:
            self._is_vectors = any(probe.is_vectors for probe in self.trace.probes[probed:])
        if step.decodes_image:
            self.trace.unit_range.add(self.name)
        elif not (step.takes_images or step.only_removes or step.pads or step.keeps_class):
            self.trace.unit_range.discard(self.name)

    def cut_off(self) -> None:
        self.rows = self.rows.replace(survivors=None)
        if step := self.feature.truncator:
            with self.scope(f"{step.kind}, truncating") as scope:
                self.rows = step.cut_off(self.rows, scope)

    def _decode(self) -> None:
        if self.rows.undecoded:
            self.rows = decoded(self.rows, self.trace)

    def _probe_once(self, kind: ProbeKind, scope: Scope) -> None:
        if kind in self._unprobed:
            self._unprobed -= {kind, "before"}
            scope.probe(kind, self.rows.values, is_vectors=self._is_vectors)

    def finish(self) -> None:
        if self.follows and self.rows.survivors:
            self.trace.survivors[self.name] = self.rows.survivors
        self.run_until(len(self.feature.steps))
        with self.scope("result") as scope:
            self._decode()
            if self.rows.dtype == tf.float64 and any(step.widens_integers for step in self.feature.steps):
                self.rows = as_stored_floats(self.rows, scope)
            if self.rows.dtype == tf.float64 and self.feature.steps:
                raise RemapError("it is float64, which tf.Example cannot store. End it with `cast: {to: float32}`.")
            self._probe_once("after", scope)
            if self.is_label and self.rows.is_list and self.rows.at_most_one:
                problem = "the label is missing. Add `fill_missing`, or allow such rows with `max_bad_rows`."
                lengths = self.rows.lengths()
                with self.trace.trusting({self.name}):
                    scope.check_rows(lengths == 0, tf.fill(tf.shape(lengths), "no value"), problem)
                self.rows = only_value(self.rows.widened(), "" if self.rows.dtype == tf.string else -1)
        self.trace.outputs[self.name] = self.rows

    def store(self) -> None:
        """Comes last, since what follows an image needs its pixels."""
        if self.feature.store:
            with self.scope("store") as scope:
                self.trace.outputs[self.name] = encoded(self.rows, self.feature.store, self.feature.is_mask, scope)


def _align(members: list[_FeatureBuilder], step: str) -> None:
    """Removes from each list what any other has lost."""
    # The label, if there is one, takes the blame for unequal lengths, since a request may lack it.
    members = sorted(members, key=lambda member: member.is_label)
    lists = {member.name: member.rows.as_list() for member in members}
    originals = {
        name: Rows(rows.values, rows.survivors.first_splits) if rows.survivors else rows for name, rows in lists.items()
    }
    trace, first = members[0].trace, members[0].name
    for member in members:
        with member.scope(step) as scope, trace.trusting(set(lists)):
            rows, original = lists[member.name], originals[member.name]
            if member.name != first:
                problem = (
                    f"the list's length differs from that of {show(first)}. Give both one element for each object."
                )
                scope.check_rows(original.lengths() != originals[first].lengths(), original.lengths(), problem)
            if removers := [other for name, other in lists.items() if name != member.name and other.survivors]:
                member.rows = _without_lost(rows, original, removers, scope)
    trace.share_doubts(lists)


def _without_lost(rows: Rows, original: Rows, removers: list[Rows], scope: Scope) -> Rows:
    first = removers[0]
    if len(removers) == 1 and not rows.survivors and first.survivors and first.survivors.skipped is not None:
        return scope.keep_run(rows, first.survivors.skipped, first.lengths())
    kept = functools.reduce(tf.logical_and, [_survives(remover, original) for remover in removers])
    return scope.keep(rows, tf.gather(kept, rows.survivors.positions) if rows.survivors else kept)


def _survives(rows: Rows, partner: Rows) -> tf.Tensor:
    """Whether `rows` still has its element beside each of the partner's. It is safe on unequal lengths."""
    assert rows.survivors
    starts, left = rows.survivors.first_splits[:-1], rows.survivors.positions
    ends = starts + partner.lengths()
    size = tf.reduce_max(tf.concat([ends, rows.survivors.first_splits], 0))
    flags = tf.raw_ops.SparseToDense(  # many times faster than scatter_nd
        sparse_indices=left, output_shape=[size], sparse_values=True, default_value=False, validate_indices=False
    )
    return tf.gather(flags, tf.ragged.range(starts, ends).values)
