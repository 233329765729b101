"""A saved transform graph, from which callers run just the part that they need.

The saved function must be fed every input and computes every output. A run also wants the
tensors behind the checks, and a server wants no label. So the function's own ops are imported
into the caller's graph, cut down to what the wanted tensors depend on.
"""

import dataclasses
import functools
import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_transform as tft

from tfx_remap.errors import RemapError, shorten
from tfx_remap.steps.rows import AnyTensor, Rows
from tfx_remap.steps.scope import Check

# tf.function chains these with control edges, which would tie every feature to every other.
_GUARDS = ("Assert", "If")
_DRAWS = re.compile("^(?!Stateless).*(Random|Truncated|Multinomial|Rng|Sampler|Timestamp)")


class SavedGraph:
    def __init__(self, graph_dir: str, input_splits: Mapping[str, str] | None = None) -> None:
        self._input_splits = input_splits or {}
        try:
            self.module = tf.saved_model.load(os.path.join(graph_dir, tft.TFTransformOutput.TRANSFORM_FN_DIR))
        except (OSError, ValueError, tf.errors.OpError) as error:
            raise RemapError(
                f"{graph_dir} is not a whole transform graph ({shorten(str(error).strip(), 200)}). "
                "Give the transform_graph folder of a finished run."
            ) from None
        if not hasattr(self.module, "transform_fn"):
            raise RemapError(f"{graph_dir} is in TF1 format. Run Transform once with force_tf_compat_v1=False.")
        function = getattr(self.module.transform_fn, "concrete_functions", [self.module.transform_fn])[0]
        self.graph = function.graph
        self.input_specs: dict[str, tf.TypeSpec] = dict(function.structured_input_signature[0][0])
        arguments = iter(self.graph.inputs)
        self._arguments = {
            name: [next(arguments).name for _ in _flat(self.input_specs[name])] for name in sorted(self.input_specs)
        }
        self._captures = dict(zip((tensor.name for tensor in arguments), function.captured_inputs, strict=True))
        self._input_of = {_node(tensor): name for name, tensors in self._arguments.items() for tensor in tensors}
        self._definition = self.graph.as_graph_def()
        self._nodes = {node.name: node for node in self._definition.node}
        for node in self._definition.node:
            for edge in [edge for edge in node.input if edge.startswith("^")]:
                if self._nodes[_node(edge)].op in (*_GUARDS, "NoOp"):
                    node.input.remove(edge)
        structure = function.graph.structured_outputs
        outputs = tf.nest.pack_sequence_as(structure, self.graph.outputs, expand_composites=True)
        self.outputs: dict[str, AnyTensor] = dict(outputs)

    def has(self, *tensors: str) -> bool:
        """tft leaves out what a user's function does not use."""
        return all(_node(tensor) in self._nodes for tensor in tensors)

    def upstream(self, tensors: Iterable[str], given: Iterable[str] = ()) -> set[str]:
        """The names of the ops that `tensors` depend on, where the tensors `given` need not be computed."""
        seen: set[str] = set()
        ends = set(map(_node, given))
        waiting = [_node(tensor) for tensor in tensors]
        while waiting:
            if (name := waiting.pop()) not in seen:
                seen.add(name)
                waiting.extend(() if name in ends else map(_node, self._nodes[name].input))
        return seen

    def inputs_behind(self, tensors: Iterable[str]) -> set[str]:
        return {self._input_of[name] for name in self.upstream(tensors) if name in self._input_of}

    def output_tensors(self, output: str) -> list[str]:
        return [tensor.name for tensor in _flat(self.outputs[output])]

    def inputs_of(self, outputs: Iterable[str]) -> set[str]:
        return self.inputs_behind(tensor for output in outputs for tensor in self.output_tensors(output))

    def copies(self, output: str) -> list[tf.Tensor]:
        """The output's values, and each tensor that they are a plain copy of."""
        tensor = self.outputs[output]
        return _copies(getattr(tensor, "flat_values", getattr(tensor, "values", tensor)))

    def is_input(self, output: str) -> bool:
        """Whether the output is the input of the same name, untouched."""
        sources = [_copies(tensor)[-1].name for tensor in _flat(self.outputs[output])]
        return sources == self._arguments.get(output)

    def is_random(self, output: str) -> bool:
        """Whether a user's function draws it anew in each call."""
        return bool(self._random_ops) and not self._random_ops.isdisjoint(self.upstream(self.output_tensors(output)))

    @functools.cached_property
    def _random_ops(self) -> set[str]:
        """Those that draw numbers, and those that call a function of which some may."""
        inner = (node for function in self._definition.library.function for node in function.node_def)
        calls_may_draw = any(_DRAWS.search(node.op) for node in inner)
        return {
            name
            for name, node in self._nodes.items()
            if _DRAWS.search(node.op) or (calls_may_draw and any(attr.HasField("func") for attr in node.attr.values()))
        }

    def constant(self, tensor: tf.Tensor) -> Any:
        """The value of a tensor that no input affects, or None."""
        source = _copies(tensor)[-1]
        return tf.get_static_value(self._captures.get(source.name, source))

    def table_behind(self, lookup: tf.Operation) -> tuple[tf.Tensor, tf.Tensor] | None:
        """The keys and values of the table that a lookup op reads."""
        handle = self._captures.get(_copies(lookup.inputs[0])[-1].name)
        if handle is None:
            return None
        return tf.raw_ops.LookupTableExportV2(
            table_handle=handle, Tkeys=lookup.inputs[1].dtype, Tvalues=lookup.outputs[0].dtype
        )

    def compute(
        self, inputs: Mapping[str, AnyTensor], outputs: Collection[str], tensors: Collection[str] = ()
    ) -> tuple[dict[str, AnyTensor], dict[str, tf.Tensor]]:
        """Inside a tf.function, the wanted outputs and inner tensors. The spec's lists come out ragged.

        A sparse list may be given ragged too, which spares it two int64 indices for each value.
        Assertions in a user's own function run if their inputs are given. The spec's do not: see `enforced`.
        """
        lists = {name: parts for name in outputs if (parts := self._ragged_parts(name))}
        wanted = [tensor for name in outputs for tensor in lists.get(name) or self.output_tensors(name)]
        found = self._import(inputs, list(dict.fromkeys([*wanted, *tensors])), self.user_assertions(inputs.keys()))
        results = {}
        for name in outputs:
            if name in lists:
                results[name] = tf.RaggedTensor.from_row_splits(*(found[part] for part in lists[name]), validate=False)
            else:
                parts = [found[tensor] for tensor in self.output_tensors(name)]
                results[name] = tf.nest.pack_sequence_as(self.outputs[name], parts, expand_composites=True)
        return results, {tensor: found[tensor] for tensor in tensors}

    def enforced(
        self, inputs: Mapping[str, AnyTensor], outputs: Collection[str], checks: Iterable[Check]
    ) -> dict[str, AnyTensor]:
        """The outputs, raising on any of `checks` that the inputs allow to run. None is waived."""
        checks = self.runnable(checks, inputs.keys())
        results, found = self.compute(
            inputs, outputs, [name for check in checks for name in (check.rows, check.values)]
        )
        for check in checks:
            dataclasses.replace(check, rows=found[check.rows], values=found[check.values]).enforce()
        return results

    def runnable(self, checks: Iterable[Check], inputs: Collection[str]) -> list[Check]:
        return [check for check in checks if self.inputs_behind([check.rows, check.values]) <= set(inputs)]

    def user_assertions(self, inputs: Collection[str]) -> list[str]:
        """The ops of a user's own function that may raise, and that `inputs` allow to run."""
        guards = [name for name, node in self._nodes.items() if node.op in _GUARDS and not name.startswith("remap/")]
        return [name for name in guards if self.inputs_behind([name]) <= set(inputs)]

    def _ragged_parts(self, output: str) -> list[str] | None:
        """The values and row splits behind a sparse list."""
        tensor = self.outputs[output]
        if not isinstance(tensor, tf.SparseTensor):
            return None
        sources = {_copies(part)[-1].op for part in _flat(tensor)}
        source = sources.pop()
        if sources or source.type != "RaggedTensorToSparse" or not source.name.startswith("remap/"):
            return None
        return [source.inputs[1].name, source.inputs[0].name]

    def _parts(self, name: str, value: AnyTensor) -> dict[str, tf.Tensor]:
        """What an input gives, by the graph's names for it."""
        splits = {}
        if isinstance(value, tf.RaggedTensor) and isinstance(self.input_specs[name], tf.SparseTensorSpec):
            splits = {self._input_splits[name]: value.row_splits} if name in self._input_splits else {}
            # The indices are computed only if something else reads them.
            value = Rows.from_batch(value).to_stored().with_values(value.values)
        return {**dict(zip(self._arguments[name], _flat(value), strict=True)), **splits}

    def _import(self, inputs: Mapping[str, AnyTensor], wanted: list[str], guards: list[str]) -> dict[str, tf.Tensor]:
        given = {
            tensor: value
            for name in sorted(inputs.keys() & self._arguments.keys())
            for tensor, value in self._parts(name, inputs[name]).items()
        }
        needed = self.upstream([*wanted, *guards], given)
        feeds = {name: tf.identity(value) for name, value in self._captures.items() if _node(name) in needed}
        feeds.update({tensor: value for tensor, value in given.items() if _node(tensor) in needed})
        needed -= set(map(_node, feeds))
        part = tf.compat.v1.GraphDef(versions=self._definition.versions, library=self._definition.library)
        part.node.extend(node for name, node in self._nodes.items() if name in needed)
        inner = [name for name in wanted if name not in feeds]
        read = {_node(edge) for node in part.node for edge in node.input}
        input_map = {name: value for name, value in feeds.items() if _node(name) in read}
        imported = tf.graph_util.import_graph_def(part, input_map, inner, name="saved") if needed else []
        found = {**feeds, **dict(zip(inner, imported or [], strict=True))}
        for name in inner:
            found[name].set_shape(self.graph.get_tensor_by_name(name).shape)
        return found


def _node(tensor: str) -> str:
    return tensor.lstrip("^").partition(":")[0]


def _flat(value: Any) -> list[Any]:
    return tf.nest.flatten(value, expand_composites=True)


def _copies(tensor: tf.Tensor) -> list[tf.Tensor]:
    chain = [tensor]
    while chain[-1].op.type == "Identity":
        chain.append(chain[-1].op.inputs[0])
    return chain
