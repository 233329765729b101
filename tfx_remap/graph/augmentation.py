"""Applies a spec's `augment` to a batch of outputs, with masks, boxes and their partners following."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tfx_remap.errors import RemapError, located, show
from tfx_remap.spec.model import Spec
from tfx_remap.steps.lists import padded
from tfx_remap.steps.rows import Rows, count
from tfx_remap.steps.scope import Trace
from tfx_remap.steps.vision.augment import Change
from tfx_remap.steps.vision.boxes import Boxes
from tfx_remap.steps.vision.following import owners_of
from tfx_remap.steps.vision.geometry import whole


def check_images(spec: Spec, trace: Trace, inputs: Mapping[str, tf.TypeSpec]) -> None:
    """Refuses, before a run, an `augment` that training could not apply."""
    for name in spec.augment:
        rank = (trace.outputs[name].values if name in trace.outputs else inputs[name]).shape.rank
        if rank != 4 and name not in trace.encodings and not (name in spec.outputs and spec.outputs[name].is_mask):
            raise RemapError(f"`augment`: {show(name)} is not an image. Give it `decode_image` and `resize`.")


class Augmenter:
    """The generator's state outlives an iterator, so each epoch draws afresh even with a seed."""

    def __init__(self, spec: Spec, seed: int | None) -> None:
        self._spec = spec
        with tf.init_scope():
            generators = tf.random.Generator
            self._random = generators.from_non_deterministic_state() if seed is None else generators.from_seed(seed)

    def names(self) -> set[str]:
        """Every output that it may change."""
        followers = [name for image in self._spec.augment for name in self._followers(image)]
        return {*self._spec.augment, *followers, *(o for name in followers for o in self._spec.partners(name))}

    def __call__(self, outputs: Mapping[str, Rows], unit_range: Collection[str]) -> dict[str, Rows]:
        outputs = dict(outputs)
        shared_draws: dict[tuple[str, int], tf.Tensor] = {}
        for name in self._spec.augment:
            if not (name in self._spec.outputs and self._spec.outputs[name].is_mask):
                with located(f"Augmenting {show(name)}"):
                    self._augment(outputs, name, name in unit_range, shared_draws)
        return outputs

    def _augment(
        self, outputs: dict[str, Rows], name: str, is_unit: bool, shared_draws: dict[tuple[str, int], tf.Tensor]
    ) -> None:
        rows, followers = outputs[name], self._followers(name)
        if rows.values.shape.rank != 4 or rows.dtype == tf.string:
            raise RemapError("it is not an image of [height, width, channels]. Give it `decode_image`.")
        dtype = rows.dtype
        white = 1.0 if is_unit else 255.0 if dtype in (tf.uint8, tf.int32, tf.int64) else None
        images = tf.cast(rows.values, tf.float32)
        seen: Counter[str] = Counter()
        for augmentation in self._spec.augment[name]:
            if augmentation.moves:  # each image's first flip has the row's first draw for flips, and so on
                seen[augmentation.kind] += 1
                key = (augmentation.kind, seen[augmentation.kind])
                if key not in shared_draws:
                    shared_draws[key] = self._random.uniform(
                        [count(rows.splits) - 1 if rows.is_list else count(images)]
                    )
                draws = tf.gather(shared_draws[key], owners_of(rows))
            else:
                draws = self._random.uniform([count(images)])
            change = augmentation.apply(images, draws, white)
            images = change.images
            if change.mirrored is not None or change.window is not None:
                change = _by_row(change, rows) if rows.is_list else change
                for other, step in followers.items():
                    with located(f"Feature {show(other)}"):
                        if step.makes_mask:
                            outputs[other] = step.changed(outputs[other], change)
                        else:
                            self._move_boxes(outputs, other, step, change)
        outputs[name] = rows.with_values(tf.cast(tf.round(images) if dtype.is_integer else images, dtype))

    def _followers(self, image: str) -> dict[str, Any]:
        steps = {name: feature.follower for name, feature in self._spec.outputs.items()}
        return {name: step for name, step in steps.items() if step and step.follows == image}

    def _pad_of(self, name: str) -> Any:
        steps = self._spec.outputs[name].steps
        return steps[-1] if steps and steps[-1].pads else None

    def _move_boxes(self, outputs: dict[str, Rows], name: str, step: Boxes, change: Change) -> None:
        rows = outputs[name].as_list()
        if pad := self._pad_of(name):
            rows = rows.keep(tf.reduce_any(rows.values != float(pad.value), axis=1))
        owners, size = rows.owners(), tf.cast(tf.shape(change.images)[1:3], tf.float32)
        corners = step.to_corners(rows.values, size)
        if change.mirrored is not None:  # a flip removes nothing
            top, left, bottom, right = tf.unstack(corners, 4, axis=1)
            flipped = tf.stack([top, size[1] - right, bottom, size[1] - left], axis=1)
            moved, _ = step.within(flipped, whole(size)[None], size)
            moved = tf.where(tf.gather(change.mirrored, owners)[:, None], moved, rows.values)
            outputs[name] = self._repadded(name, rows.with_values(moved))
            return
        moved, kept = step.within(corners, tf.gather(change.window, owners), size)
        outputs[name] = self._repadded(name, rows.with_values(moved).keep(kept))
        for other in self._spec.partners(name):
            if other in outputs:
                partner, pad = outputs[other].as_list(), self._pad_of(other)
                if pad and pad.side == "left":
                    first = pad.length - tf.gather(rows.lengths(), partner.owners())
                    partner = partner.keep(tf.cast(partner.positions(), tf.int64) >= first)
                outputs[other] = self._repadded(other, _keep_alike(partner, rows, kept))

    def _repadded(self, name: str, rows: Rows) -> Rows:
        pad = self._pad_of(name)
        if not pad:
            return rows
        # Only a vocabulary with `padding` lets `pad` go without a value, and its padding id is 0.
        return Rows(padded(rows, pad.length, 0 if pad.value is None else pad.value, pad.side))


def _by_row(change: Change, images: Rows) -> Change:
    """For a list of images, the change to each row's first. Only a row with exactly one has boxes or masks."""

    def of_first(part: tf.Tensor | None) -> tf.Tensor | None:
        if part is None:
            return None
        with_stand_in = tf.concat([part, tf.zeros([1, *part.shape[1:]], part.dtype)], 0)
        return tf.gather(with_stand_in, images.row_splits[:-1])

    return Change(change.images, of_first(change.mirrored), of_first(change.window))


def _keep_alike(partner: Rows, boxes: Rows, kept: tf.Tensor) -> Rows:
    """Keeps the partner's elements at the positions of the kept boxes. The partner may be padded on the right."""
    owners, positions = partner.owners(), tf.cast(partner.positions(), tf.int64)
    has_box = positions < tf.gather(boxes.lengths(), owners)
    places = tf.where(has_box, tf.gather(boxes.splits, owners) + positions + 1, 0)
    return partner.keep(tf.gather(tf.concat([[False], kept], 0), places))
