"""Fits the tensors that callers have to the signature that the graph was saved with."""

from collections.abc import Collection, Mapping

import tensorflow as tf

from tfx_remap.errors import RemapError, listing, located, show
from tfx_remap.graph import elements
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.steps.rows import AnyTensor, Rows, count


def is_batch(graph: TransformGraph, features: elements.Features) -> bool:
    """Tells a batch from one row, by the shapes that the schema gives a row."""
    specs, is_list = graph.raw_schema.type_specs, False
    for name in features.keys() & specs.keys():
        tensor, row = features[name], specs[name].shape[1:]
        rank = tensor.shape.rank
        if name in graph.raw_schema.even_lists:  # it may or may not have the axis of one value a step
            row = row[1:]
            if rank == row.rank + 1:
                is_list = True
                continue
        if not isinstance(tensor, tf.Tensor):
            return rank > row.rank
        if rank == 0 or (rank is not None and rank > row.rank):
            return rank > 0
        if row.is_fully_defined() and tensor.shape != row:
            return True
        is_list |= not row.is_fully_defined() and name not in graph.raw_schema.singles
        if row.is_fully_defined() and row.num_elements() > 1:
            return False
    if is_list:
        raise RemapError(
            "The features may be one row of lists or a batch of single values. Pass batched=True or False."
        )
    # Only shapes such as [1] are left. In a data set that is a parsed row; called directly, a batch of one.
    return tf.executing_eagerly() or any(features[name].shape != [1] for name in features.keys() & specs.keys())


def transform(graph: TransformGraph, batched: bool, features: elements.Features) -> elements.Features:
    saved = graph.saved
    features = elements.with_files(graph.spec, features)
    if missing := graph.inputs_required - features.keys():
        raise RemapError(f"The input {listing(sorted(missing))} is missing. Only labels may be left out.")
    given = graph.inputs_read & features.keys()
    inputs = {name: fit(name, features[name], saved.input_specs[name], batched) for name in given}
    computed = [name for name in graph.computed_outputs if saved.inputs_of([name]) <= given]
    results = {
        name: tensor
        for name, tensor in features.items()
        if name in graph.passed_outputs or (name not in saved.input_specs and name not in graph.spec.files.values())
    }
    for name, tensor in run(graph, inputs, computed).items():
        # A value that came without the schema's axis of length 1 goes back without it.
        sources = saved.inputs_of([name])
        came_bare = sources and all(features[source].shape.rank == int(batched) for source in sources)
        if came_bare and isinstance(tensor, tf.Tensor) and tensor.shape[1:] == [1]:
            tensor = tf.squeeze(tensor, 1)
        results[name] = tensor if batched else _only_row(tensor)
    return results


def run(graph: TransformGraph, inputs: Mapping[str, AnyTensor], outputs: Collection[str]) -> dict[str, AnyTensor]:
    """`outputs` in the form that a model sees. A label is checked only where it is asked for."""
    needed = graph.saved.upstream(tensor for name in outputs for tensor in graph.saved.output_tensors(name))
    unwanted = {
        label for label in graph.spec.labels if not any(op.startswith(graph.output_scopes[label]) for op in needed)
    }
    checks = [check for check in graph.manifest.checks if check.feature not in unwanted]
    return {name: graph.for_model(name, t) for name, t in graph.saved.enforced(inputs, outputs, checks).items()}


def _only_row(tensor: AnyTensor) -> AnyTensor:
    if isinstance(tensor, tf.SparseTensor):
        return tf.SparseTensor(tensor.indices[:, 1:], tensor.values, tensor.dense_shape[1:])
    return tensor.values if isinstance(tensor, tf.RaggedTensor) else tf.squeeze(tensor, 0)


def fit(name: str, tensor: AnyTensor, spec: tf.TypeSpec, batched: bool) -> AnyTensor:
    """`tensor` as a batch that matches `spec`."""
    with located(f"Input {show(name)}"):
        tensor = _with_dtype(tensor, spec.dtype)
        if batched and spec.is_compatible_with(tensor):
            return tensor
        if isinstance(spec, tf.TensorSpec):
            return _as_dense(tensor, spec.shape[1:], batched, name)
        if spec.shape.rank > 2:
            return _as_nested(tensor, spec, batched)
        rows = (Rows.from_batch(tensor) if batched else Rows.from_row(tensor)).flattened()
        if isinstance(spec, tf.SparseTensorSpec):
            return rows.to_stored()
        return rows.to_batch().with_row_splits_dtype(spec.row_splits_dtype)


def _as_nested(tensor: AnyTensor, spec: tf.TypeSpec, batched: bool) -> tf.RaggedTensor:
    """A feature list may come without the axis that only says that each step has one value or group."""
    misfit = RemapError(f"it must be a batch that matches {spec}.")
    if not isinstance(spec, tf.RaggedTensorSpec) or isinstance(tensor, tf.SparseTensor) or not tensor.shape.rank:
        raise misfit
    if not batched:
        tensor = tf.RaggedTensor.from_row_lengths(tensor, [row_count(tensor)])
    if spec.ragged_rank == 2 and tensor.shape.rank == spec.shape.rank - 1:
        steps = Rows.from_batch(tensor).as_list()
        tensor = steps.to_batch().with_values(tf.expand_dims(steps.values, 1))
    if tensor.shape.rank != spec.shape.rank or getattr(tensor, "ragged_rank", 0) > spec.ragged_rank:
        raise misfit
    tensor = _with_ragged_rank(tensor, spec.ragged_rank)
    if not spec.shape[1 + spec.ragged_rank :].is_compatible_with(tensor.flat_values.shape[1:]):
        raise misfit
    splits = [tf.cast(part, spec.row_splits_dtype) for part in tensor.nested_row_splits]
    return tf.RaggedTensor.from_nested_row_splits(tensor.flat_values, splits, validate=False)


def _with_ragged_rank(tensor: AnyTensor, rank: int) -> AnyTensor:
    if isinstance(tensor, tf.RaggedTensor):
        return tensor.with_values(_with_ragged_rank(tensor.values, rank - 1))
    return tf.RaggedTensor.from_tensor(tensor, ragged_rank=rank) if rank else tensor


def row_count(tensor: AnyTensor) -> tf.Tensor:
    return tensor.nrows(tf.int64) if isinstance(tensor, tf.RaggedTensor) else count(tensor)


def _with_dtype(tensor: AnyTensor, dtype: tf.DType) -> AnyTensor:
    if tensor.dtype == dtype:
        return tensor
    if (
        tf.string in (dtype, tensor.dtype)
        or tensor.dtype == tf.uint64
        or (dtype.is_integer and tensor.dtype.is_floating)
    ):
        raise RemapError(f"it is {tensor.dtype.name}, but the graph was made for {dtype.name}. Convert it first.")
    return tf.cast(tensor, dtype)


def _as_dense(tensor: AnyTensor, row: tf.TensorShape, batched: bool, name: str) -> tf.Tensor:
    size = row.num_elements()
    given = tensor.shape[int(batched) :]
    if isinstance(tensor, tf.Tensor) and given.is_fully_defined():
        # Flat or without axes of length 1, a row is the same row. Transposed, it is not.
        sides, wanted = ([side for side in shape if side != 1] for shape in (given, row))
        if given.num_elements() != size or (sides != wanted and min(len(sides), len(wanted)) > 1):
            raise RemapError(
                f"a row has shape {given}, but the graph was made for {row}. Reshape it, or pass `batched=`."
            )
        return tf.reshape(tensor, [-1, *row])
    rows = (Rows.from_batch(tensor) if batched else Rows.from_row(tensor)).flattened()
    fits = tf.debugging.assert_equal(
        rows.lengths(), tf.constant(size, tf.int64), f"Input `{name}` needs {size} value(s) a row."
    )
    with tf.control_dependencies([fits]):
        return tf.reshape(rows.values, [-1, *row])
