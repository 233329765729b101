"""Marks the rows on which known annotations that follow no image would be wrong."""

from collections.abc import Mapping

import tensorflow as tf

from tfx_remap.errors import show
from tfx_remap.spec import annotations
from tfx_remap.spec.model import Spec
from tfx_remap.steps.rows import AnyTensor, Rows
from tfx_remap.steps.scope import Scope, Trace
from tfx_remap.steps.vision.following import check_not_turned


def check(spec: Spec, inputs: Mapping[str, AnyTensor], trace: Trace) -> None:
    """`trace` holds the finished outputs."""

    def as_list(name: str) -> Rows:
        return (Rows.from_row if trace.one_row else Rows.from_batch)(inputs[name]).as_list()

    with tf.name_scope("annotations"):
        for name in annotations.unmoved_boxes(spec, inputs)[:1]:
            for image in sorted(trace.unit_range):
                check_not_turned(as_list(name), trace.outputs[image], Scope(trace, image, "orientation"))
        for name, lists in annotations.unaligned_lists(spec, inputs).items():
            if survivors := trace.survivors.get(name):
                before = survivors.first_splits[1:] - survivors.first_splits[:-1]
                kept = tf.searchsorted(survivors.positions, survivors.first_splits, out_type=tf.int64)
                for other, source in lists.items():
                    lengths = as_list(source).lengths()
                    problem = (
                        f"a box is removed, but its entry in {show(other)} would stay. "
                        f"List that with {show(name)} under `aligned`, or under `omit`."
                    )
                    is_stale = (kept[1:] - kept[:-1] < before) & (lengths == before)
                    Scope(trace, name, "aligned").check_rows(is_stale, lengths, problem)
