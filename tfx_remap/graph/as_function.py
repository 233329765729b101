"""`Spec.as_function`: a spec in plain tf.data, with no analysis and no saved graph."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfx_remap.errors import RemapError, located, show
from tfx_remap.graph import annotation_checks, elements
from tfx_remap.graph.augmentation import Augmenter
from tfx_remap.graph.build import build, enforce, inputs_read
from tfx_remap.spec import rules
from tfx_remap.spec.model import Spec
from tfx_remap.steps.lookups import Tables
from tfx_remap.steps.rows import AnyTensor, Rows
from tfx_remap.steps.scope import Trace


def as_function(
    spec: Spec,
    batched: bool | None,
    names: Sequence[str] | None,
    outputs: Sequence[str] | None,
    training: bool,
    seed: int | None,
) -> Callable[..., Any]:
    _check_usable(spec, batched)
    tables = Tables()
    augmenter = Augmenter(spec, seed) if training and spec.augment else None
    is_plain = not (augmenter or spec.aligned) and all(s.elementwise and not s.takes_images for s in spec.steps)

    def transform(features: elements.Features) -> elements.Features:
        return transform_by(spec.expanded(features), features)

    def transform_by(spec: Spec, features: elements.Features) -> elements.Features:
        read = inputs_read(spec)
        rules.check_inputs(spec, features)
        features = elements.with_files(spec, features)
        results = {name: features[name] for name in spec.passed_through(features)}
        changed = [name for name in augmenter.names() if name in results] if augmenter else []
        one_row = _is_one_row(spec, features, [*read, *changed]) if batched is None else not batched
        # In tf.data each op on a single value costs about as much as the lookup, so no batch axis is added.
        bare = (
            is_plain
            and one_row
            and all(isinstance(features[n], tf.Tensor) and features[n].shape.rank == 0 for n in read)
        )
        rows = {name: _as_rows(name, features[name], one_row, bare) for name in [*read, *changed]}
        trace = Trace(tables=tables, one_row=one_row)
        with tf.name_scope("remap"):
            made = build(spec, rows, trace)
            annotation_checks.check(spec, features, trace)
            enforce(trace)
            for name, encoding in trace.encodings.items():  # so that the pixels are those of a stored run
                made[name] = made[name].with_values(encoding.decode(made[name].values))
            if augmenter:
                made = augmenter({**{name: rows[name] for name in changed}, **made}, trace.unit_range)
        return results | {
            name: result.to_row() if one_row and not bare else result.to_batch() for name, result in made.items()
        }

    traced = elements.in_graph(transform)
    inputs = elements.given_inputs(spec, inputs_read(spec) or [*spec.files] or [*spec.augment])

    @tf.autograph.experimental.do_not_convert
    def remap(*parts: Any) -> Any:
        return elements.map_element(traced, parts, inputs, names, outputs)

    return remap


def _check_usable(spec: Spec, batched: bool | None) -> None:
    if learnt := [(name, step) for name, feature in spec.outputs.items() for step in feature.steps if step.learns]:
        raise RemapError(
            f"The `{learnt[0][1].kind}` of {show(learnt[0][0])} is learnt from the data, which as_function does not "
            "read. List its `values` or `boundaries`, or call tfx_remap.run and then map `load(...).transform`."
        )
    for key in ("drop_rows", "keep_rows", "max_bad_rows"):
        if getattr(spec, key):
            raise RemapError(f"as_function cannot remove rows, so it cannot honour `{key}`. Use Dataset.filter or run.")
    by_row = [
        step.kind
        for feature in spec.outputs.values()
        for step in feature.steps
        if not (step.elementwise or step.makes_mask)
    ]
    if batched is None and (by_row or spec.aligned):
        raise RemapError(
            f"`{by_row[0] if by_row else 'aligned'}` works on whole rows, and shape [6] may be one row or six. "
            "Pass batched=True or batched=False."
        )


def _is_one_row(spec: Spec, features: elements.Features, names: list[str]) -> bool:
    """Only element-wise steps get here, so the answer matters just where there is no batch axis to spare."""
    pixels = {
        f.source for f in spec.outputs.values() if f.steps and f.steps[0].takes_images and not f.steps[0].decodes_image
    }
    pixels |= {name for name in spec.augment if not (name in spec.outputs and spec.outputs[name].steps)}

    pixels |= {step.follows for step in spec.steps if step.follows and step.follows not in spec.outputs}
    masks = {feature.source for feature in spec.outputs.values() if feature.is_mask}

    def lacks_batch_axis(name: str) -> bool:
        tensor = features[name]
        return tensor.shape.rank == (1 if isinstance(tensor, tf.SparseTensor) else 3 if name in pixels else 0)

    return any(lacks_batch_axis(name) for name in names if name not in masks and hasattr(features[name], "shape"))


def _as_rows(name: str, tensor: AnyTensor, one_row: bool, bare: bool) -> Rows:
    with located(f"Input {show(name)}"):
        if not hasattr(tensor, "dtype"):
            raise RemapError("it is not a tensor. Flatten nested features into one dict.")
        if tensor.dtype == tf.uint64 or tensor.dtype.is_complex:
            raise RemapError(f"steps do not take {tensor.dtype.name}. Cast it to int64 or float32 first.")
        return Rows(tensor) if bare else Rows.from_row(tensor) if one_row else Rows.from_batch(tensor)
