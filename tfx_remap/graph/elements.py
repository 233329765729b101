"""The elements of a tf.data.Dataset, which may be dicts, tuples or bare tensors, as named features."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfx_remap.errors import RemapError, listing, show, suggest
from tfx_remap.graph import file_reader
from tfx_remap.spec.model import Spec
from tfx_remap.steps.rows import AnyTensor

Features = dict[str, AnyTensor]


def map_element(
    transform: Callable[[Features], Features],
    parts: tuple[Any, ...],
    inputs: Sequence[str],
    names: Sequence[str] | None,
    outputs: Sequence[str] | None,
) -> Any:
    """Runs `transform` on an element, and answers in the element's form where the outputs fit it."""
    if len(parts) == 1 and isinstance(parts[0], tuple):
        parts = parts[0]
    is_dict = len(parts) == 1 and isinstance(parts[0], Mapping)
    if is_dict:
        features = dict(parts[0])
    else:
        names = [names] if isinstance(names, str) else names or (inputs if len(inputs) == len(parts) == 1 else [])
        if len(set(names)) != len(parts) or any(isinstance(part, Mapping) for part in parts):
            raise RemapError(
                f"The element has {len(parts)} part(s), and the spec reads {listing(inputs)}. Pass `names=` with one "
                "name for each tensor, or make the element one dict."
            )
        features = dict(zip(names, parts, strict=True))
    results = transform({name: _as_tensor(value) for name, value in features.items()})
    if outputs:
        for name in [outputs] if isinstance(outputs, str) else outputs:
            if name not in results:
                raise RemapError(f"`outputs`: there is no output {show(name)}. {suggest(name, results)}")
        return results[outputs] if isinstance(outputs, str) else tuple(results[name] for name in outputs)
    if is_dict:
        return results
    if len(parts) == 1:
        made = [name for name in results if name not in features] or list(results)
        return results[made[0]] if len(made) == 1 else results
    return tuple(results[name] for name in features) if results.keys() == features.keys() else results


def _as_tensor(value: Any) -> Any:
    is_ready = isinstance(value, tf.Tensor | tf.SparseTensor | tf.RaggedTensor | Mapping | None)
    return value if is_ready else tf.convert_to_tensor(value)


def given_inputs(spec: Spec, read: Sequence[str]) -> list[str]:
    """What a caller supplies so that the inputs `read` are there: paths in place of files."""
    return list(dict.fromkeys(spec.files.get(name, name) for name in read))


def with_files(spec: Spec, features: Features) -> Features:
    """Reads each of the spec's `files` whose path is given and whose bytes are not."""
    features = dict(features)
    for name, source in spec.files.items():
        if name in features or source not in features:
            continue
        paths = features[source]
        if not isinstance(paths, tf.Tensor) or paths.dtype != tf.string:
            raise RemapError(f"`files`: {show(source)} must be one path a row, as a dense string tensor.")
        features[name] = file_reader.read(file_reader.locate(paths))
    return features


def in_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, traced when it is called eagerly. Inside a trace its ops go straight into the caller's graph."""
    traced = tf.function(function, autograph=False, reduce_retracing=True)
    return lambda *args: function(*args) if tf.inside_function() else traced(*args)
