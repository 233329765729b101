"""`load`: a transform graph for training and serving code."""

import collections
import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfx_remap import paths
from tfx_remap.errors import RemapError, listing, show, suggest
from tfx_remap.graph import elements, stock_graph
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.writer import read_asset_map
from tfx_remap.public_spec import Spec
from tfx_remap.serving import dataset, export, models, requests
from tfx_remap.serving.names import ClassNames
from tfx_remap.steps.lookups import scratch_folder
from tfx_remap.steps.vocabulary_file import VocabularyFile


def load(path: paths.AnyPath) -> "Graph":
    """Opens a transform_graph folder, or the output folder of a run."""
    return Graph(TransformGraph(path))


class Graph:
    def __init__(self, opened: TransformGraph) -> None:
        self._opened = opened
        self._names: dict[str, ClassNames] = {}
        self._transforms = {
            batched: elements.in_graph(functools.partial(requests.transform, opened, batched))
            for batched in (True, False)
        }

    @functools.cached_property
    def spec(self) -> Spec:
        return Spec(**{key: getattr(self._opened.spec, key) for key in Spec.model_fields})

    @property
    def output_specs(self) -> dict[str, tf.TypeSpec]:
        """The type and shape of a batch of each output, as `dataset` gives it and `export` feeds it."""
        return dataset.output_specs(self._opened)

    @tf.autograph.experimental.do_not_convert
    def transform(
        self,
        *element: Any,
        batched: bool | None = None,
        names: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
    ) -> Any:
        """Transforms one row or a batch, directly or in `Dataset.map`. Labels may be left out.

        The element is a dict, a bare tensor where the spec reads one input, or a tuple with `names`.
        `outputs` picks the outputs to return as a tuple.
        """

        def run(features: elements.Features) -> elements.Features:
            is_batch = requests.is_batch(self._opened, features) if batched is None else batched
            return self._transforms[is_batch](features)

        inputs = elements.given_inputs(self.spec, sorted(self._opened.inputs_read))
        return elements.map_element(run, element, inputs, names, outputs)

    def vocabulary(self, name: str) -> list[str | int | None]:
        """The value of each id, and None for an id that has none. `name` is a vocabulary or an output."""
        return self._file(name).values()

    def decode(self, name: str, ids: Any) -> Any:
        """Ids as text, in a tensor of the same shape. It also works in a graph.

        The padding id gives "[PAD]", and any other id that has no value gives "[UNK]".
        """
        if name not in self._names:
            self._names[name] = ClassNames(self._file(name))
        return self._names[name].decode(ids)

    def dataset(
        self,
        files: paths.AnyPath | Sequence[paths.AnyPath],
        batch_size: int = 64,
        training: bool = False,
        *,
        split_labels: bool = False,
        seed: int | None = None,
        shuffle_rows: int | None = None,
    ) -> tf.data.Dataset:
        """One epoch of stored examples, in batches.

        Args:
          files: Files, patterns, or the folder of a split.
          batch_size: Rows in a batch.
          training: Whether to shuffle and to apply the spec's `augment`, afresh in each epoch.
          split_labels: Gives (features, labels), as Keras wants, in place of one dict.
          seed: Makes the shuffling and augmentation repeatable.
          shuffle_rows: The shuffle buffer. By default, what fits in about 256 MB.
        """
        return dataset.build(self._opened, files, batch_size, training, split_labels, seed, shuffle_rows)

    def export(
        self, model: Any, path: paths.AnyPath, *, threshold: float | None = None, overwrite: bool = False
    ) -> None:
        """Saves a Keras 3 or tf_keras model behind this graph, as a SavedModel that takes raw requests.

        `threshold` is the score above which a model with one output unit predicts class 1. It is
        needed only where neither a final sigmoid nor the loss tells what the score means.
        """
        export.write(self._opened, model, paths.absolute(path), threshold, overwrite)

    @functools.cached_property
    def _function_files(self) -> dict[str, VocabularyFile]:
        """Those that a preprocessing_fn applies with tft, by file name and by each output that holds their ids."""
        with tf.init_scope():
            found = stock_graph.vocabularies(self._opened.folder, scratch_folder(), with_spec=False)
        highest, candidates = models.highest_ids(self._opened), collections.defaultdict(list)
        for applied in found:
            outputs = {output for output in applied.outputs if highest.get(output) == applied.file.size - 1}
            for name in {applied.file.name, *outputs}:
                candidates[name].append(applied)
        return {name: one.file for name, (one, *others) in candidates.items() if not (others or one.doubt)}

    def _file(self, name: str) -> VocabularyFile:
        files = self._opened.manifest.vocabularies
        by_output = {key: files[str(f.vocabulary.name)] for key, f in self.spec.outputs.items() if f.vocabulary}
        known = {**files, **by_output}
        if name not in known and read_asset_map(self._opened.folder).keys() - files.keys():
            known = {**self._function_files, **known}
        if name not in known:
            advice = (
                suggest(name, known) if known else f"The spec has none; its outputs are {listing(self.spec.outputs)}."
            )
            raise RemapError(f"There is no vocabulary {show(name)}. {advice}")
        return known[name]
