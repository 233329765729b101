"""The Spec that users hold: the spec's data, and the two ways to run it without a job."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfx_remap.graph.as_function import as_function
from tfx_remap.spec import model


class Spec(model.Spec):
    """What to relabel, encode and strip. docs/spec.md describes every key."""

    def as_function(
        self,
        *,
        batched: bool | None = None,
        names: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        training: bool = False,
        seed: int | None = None,
    ) -> Callable[..., Any]:
        """A function for `tf.data.Dataset.map`, if the spec learns no vocabulary.

        Args:
          batched: Whether an element is a batch. Required if a step works on whole rows.
          names: The feature name of each part of a tuple.
          outputs: The outputs to return as a tuple, in this order.
          training: Whether to apply `augment`.
          seed: Makes the augmentation repeatable. It still differs in each epoch.
        """
        return as_function(self, batched, names, outputs, training, seed)

    @property
    def preprocessing_fn(self) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
        """The spec as a function for stock Transform or tft_beam."""
        from tfx_remap.engine.stock import preprocessing_fn  # Beam takes seconds to import

        return preprocessing_fn(self)
