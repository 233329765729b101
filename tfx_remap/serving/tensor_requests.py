"""Requests of plain tensors, as JSON clients send them.

TensorFlow Serving needs the rows of a request to have one shape, and over REST it needs every input of
a signature, even one with a default. So the lengths that tell values from padding have a signature of their own.
"""

import re
from collections.abc import Collection, Sequence

import tensorflow as tf

from tfx_remap.graph.folder import TransformGraph
from tfx_remap.serving import requests
from tfx_remap.steps.rows import AnyTensor

WITH_LENGTHS = "tensors_with_lengths"


class TensorRequests:
    """A signature that takes what `outputs` are made from."""

    def __init__(self, graph: TransformGraph, outputs: Collection[str], with_lengths: bool) -> None:
        self._graph, self._outputs, self._with_lengths = graph, outputs, with_lengths
        self._specs = {name: graph.saved.input_specs[name] for name in sorted(graph.saved.inputs_of(outputs))}
        keys = [re.sub(r"[^A-Za-z0-9_]", "_", name).strip("_") or "input" for name in self._specs]
        keys = [key if keys.count(key) == 1 else f"{key}_{i}" for i, key in enumerate(keys)]
        self._keys = dict(zip(self._specs, keys, strict=True))

    @property
    def is_possible(self) -> bool:
        """Not for a sparse tensor with indices of its own, or for lists nested more than twice."""
        features = self._graph.raw_schema.features
        return not any(
            isinstance(features[name], tf.io.SparseFeature) or getattr(spec, "ragged_rank", 0) > 2
            for name, spec in self._specs.items()
        )

    @property
    def signature(self) -> list[tf.TensorSpec]:
        """Each input, followed by its lengths."""
        signature, taken = [], set(self._keys.values())
        for name, key in self._keys.items():
            signature.append(tf.TensorSpec(self._shape(name), self._specs[name].dtype, key))
            for rank, suffix in enumerate(["length", "step_lengths"][: self._length_count(name)], 1):
                length_key = f"{key}_{suffix}"
                while length_key in taken:  # an input may have that name already
                    length_key += "_of_list"
                taken.add(length_key)
                signature.append(tf.TensorSpec([None] * rank, tf.int64, length_key))
        return signature

    def transform(self, tensors: Sequence[tf.Tensor]) -> dict[str, AnyTensor]:
        """`tensors` are in the order of `signature`."""
        given, inputs, row_counts = iter(tensors), {}, []
        for name, spec in self._specs.items():
            tensor, lengths = next(given), [next(given) for _ in range(self._length_count(name))]
            if self._uneven_axes(name):
                tensor = self._as_lists(name, tensor, lengths)
            row_counts.append(requests.row_count(tensor))
            inputs[name] = requests.fit(name, tensor, spec, batched=True)
        if row_counts:
            _require(tf.stack(row_counts) == row_counts[0], "Every input needs the same number of rows.")
        return requests.run(self._graph, inputs, self._outputs)

    def _uneven_axes(self, name: str) -> int:
        spec = self._specs[name]
        if isinstance(spec, tf.TensorSpec):
            return 0
        return 1 if name in self._graph.raw_schema.even_lists else getattr(spec, "ragged_rank", 1)

    def _length_count(self, name: str) -> int:
        return self._uneven_axes(name) if self._with_lengths else 0

    def _element_shape(self, name: str) -> list[int]:
        spec = self._specs[name]
        return spec.shape[1 + getattr(spec, "ragged_rank", 1) :].as_list()

    def _shape(self, name: str) -> list[int | None] | None:
        """That of a list is left open, so that [B] may stand for [B, 1], and [B, 0] for [B, 0, k]."""
        shape = self._specs[name].shape
        return None if self._uneven_axes(name) else [None] if shape[1:] == [1] else shape.as_list()

    def _as_lists(self, name: str, tensor: tf.Tensor, lengths: list[tf.Tensor]) -> tf.RaggedTensor:
        key, axes, element = self._keys[name], self._uneven_axes(name), self._element_shape(name)
        tensor = _with_all_axes(key, tensor, axes, element)
        sides = tf.shape(tensor, tf.int64)
        if not lengths:
            if tensor.dtype == tf.string:
                advice = (
                    f'A row of `{key}` ends with "", which may be padding. Send it to the signature {WITH_LENGTHS}.'
                )
                _require(tensor[:, -1:] != "", advice)
            lengths = [tf.fill(sides[:axis], sides[axis]) for axis in range(1, axes + 1)]
        checks = []
        for axis, given in enumerate(lengths, 1):
            problem = f"`{key}` needs one length for each list, from 0 to the size that the list is padded to."
            checks += [_require(tf.shape(given, tf.int64) == sides[:axis], problem)]
            checks += [_require((given >= 0) & (given <= sides[axis]), problem)]
        with tf.control_dependencies(checks):
            steps, *inner = map(tf.identity, lengths)
        is_step = tf.sequence_mask(steps, sides[1])
        values = tf.boolean_mask(tensor, is_step)
        if inner:
            sizes = tf.boolean_mask(inner[0], is_step)
            values = tf.RaggedTensor.from_row_lengths(tf.boolean_mask(values, tf.sequence_mask(sizes, sides[2])), sizes)
        return tf.RaggedTensor.from_row_lengths(values, steps, validate=False)


def _with_all_axes(key: str, tensor: tf.Tensor, axes: int, element: list[int]) -> tf.Tensor:
    """JSON cannot show the axes inside an empty list, and one value may come without its list."""
    rank = 1 + axes + len(element)
    given = tf.shape(tensor)
    sides = tf.concat([given, tf.ones([rank], tf.int32)], 0)[:rank]
    wanted = tf.concat([sides[: 1 + axes], tf.constant(element, tf.int32)], 0)
    fits = (tf.size(given) >= 1) & (tf.reduce_prod(wanted) == tf.size(tensor))
    fits &= tf.reduce_all(wanted == sides) | (tf.size(tensor) == 0)
    shown = ", ".join(map(str, ["B", *["n", "m"][:axes], *element]))
    with tf.control_dependencies([_require(fits, f"`{key}` needs the shape [{shown}].")]):
        return tf.ensure_shape(tf.reshape(tensor, wanted), [None] * (1 + axes) + [*element])


def _require(condition: tf.Tensor, problem: str) -> tf.Operation:
    return tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=[problem])
