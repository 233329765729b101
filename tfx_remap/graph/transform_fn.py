"""The spec as the function inside a transform graph: tft's tensors in and out, with assertions."""

import functools
import math
from collections.abc import Callable, Collection, Mapping

import tensorflow as tf
import tensorflow_transform as tft

from tfx_remap.errors import located, show
from tfx_remap.graph import annotation_checks
from tfx_remap.graph.build import build, inputs_read
from tfx_remap.spec import rules
from tfx_remap.spec.model import Spec
from tfx_remap.steps.rows import AnyTensor, Rows
from tfx_remap.steps.scope import Trace, op_name


def as_rows(
    spec: Spec, inputs: Mapping[str, AnyTensor], singles: Collection[str], only: Collection[str] | None = None
) -> dict[str, Rows]:
    """The inputs that the spec's steps read. `singles` are the lists that have at most one value."""
    rows = {}
    for name in inputs_read(spec, only):
        with located(f"Input {show(name)}"):
            rows[name] = Rows.from_batch(inputs[name], name in singles)
    return rows


def transform(
    spec: Spec,
    inputs: Mapping[str, AnyTensor],
    singles: Collection[str],
    trace: Trace,
    annotate_ids: bool = False,
) -> dict[str, AnyTensor]:
    """With `annotate_ids`, tft is told each id's range, for the schema that it infers."""
    rules.check_inputs(spec, inputs)
    with tf.name_scope("remap"):
        # Arguments are renamed when a function is saved, and checks and probes are found by name.
        named = {
            name: tf.nest.map_structure(tf.identity, inputs[name], expand_composites=True) for name in inputs_read(spec)
        }
        rows = as_rows(spec, named, singles)
        for name in (name for name in rows if isinstance(named[name], tf.SparseTensor)):
            trace.input_splits[name] = tf.identity(rows[name].splits, op_name(f"{name} splits"))
            rows[name] = rows[name].replace(splits=trace.input_splits[name])
        outputs = {name: inputs[name] for name in spec.passed_through(inputs)}
        results = build(spec, rows, trace)
        checked = {check.feature for check in trace.checks}
        absent = {label: _is_absent(spec, label, rows) for label in spec.labels if label in checked}
        for name, result in results.items():
            if name in absent:
                result = _classless_if_waived(result.widened(), name, absent[name], trace)
            with tf.name_scope(op_name(f"{name} output")) as prefix:
                trace.op_scopes[prefix] = (name, "output")
                outputs[name] = _on_values(result.widened().to_stored(), tf.identity)
                if annotate_ids and result.id_count:
                    outputs[name] = _on_values(outputs[name], functools.partial(_annotated, size=result.id_count))
        annotation_checks.check(spec, inputs, trace)
        for check in trace.checks:
            check.enforce(waived=absent.get(check.feature))
    return outputs


def _is_absent(spec: Spec, label: str, rows: Mapping[str, Rows]) -> tf.Tensor:
    """tft feeds 0 or "" for an input that a request leaves out, and a label's checks must let that pass."""
    names = [label, *(other for other in spec.partners(label) if other in spec.labels)]
    sources = [rows[source].values for name in names for source in spec.outputs[name].sources]
    blank = [tf.reduce_all(values == tf.zeros([], values.dtype)) for values in sources]
    return functools.reduce(tf.logical_or, blank)


def _classless_if_waived(rows: Rows, label: str, is_absent: tf.Tensor, trace: Trace) -> Rows:
    """A failed check leaves a stand-in, which may be a class. Where no error is raised, it must not stay one."""
    passed = tf.reduce_all([check.passed for check in trace.checks if check.feature == label])
    nothing = "" if rows.dtype == tf.string else trace.no_class.get(label, -1) if rows.dtype.is_integer else math.nan
    return rows.replace(values=tf.where(is_absent & ~passed, tf.constant(nothing, rows.dtype), rows.values))


def _on_values(tensor: AnyTensor, change: Callable[[tf.Tensor], tf.Tensor]) -> AnyTensor:
    return tensor.with_values(change(tensor.values)) if isinstance(tensor, tf.SparseTensor) else change(tensor)


def _annotated(ids: tf.Tensor, size: int) -> tf.Tensor:
    # apply_vocabulary is tft's only public way to record a range. With a lookup_fn it reads no file.
    return tft.apply_vocabulary(
        ids, tf.constant(""), num_oov_buckets=1, lookup_fn=lambda values, _: (values, tf.constant(size, tf.int64))
    )
