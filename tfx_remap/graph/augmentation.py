"""Applies a spec's `augment` to a batch of outputs, with boxes and their partners following."""

from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from tfx_remap.errors import RemapError, located, show
from tfx_remap.spec.model import Spec
from tfx_remap.steps.lists import padded
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.vision.augment import Change
from tfx_remap.steps.vision.boxes import Boxes


class Augmenter:
    """The generator's state outlives an iterator, so each epoch draws afresh even with a seed."""

    def __init__(self, spec: Spec, seed: int | None) -> None:
        self._spec = spec
        with tf.init_scope():
            generators = tf.random.Generator
            self._random = generators.from_non_deterministic_state() if seed is None else generators.from_seed(seed)

    def names(self) -> set[str]:
        """Every output that it may change."""
        boxes = [name for image in self._spec.augment for name in self._boxes_on(image)]
        return {*self._spec.augment, *boxes, *(o for name in boxes for o in self._spec.partners(name))}

    def __call__(self, outputs: Mapping[str, Rows], unit_range: Collection[str]) -> dict[str, Rows]:
        outputs = dict(outputs)
        for name, augmentations in self._spec.augment.items():
            with located(f"Augmenting {show(name)}"):
                rows = outputs[name]
                if rows.values.shape.rank != 4 or rows.dtype == tf.string:
                    raise RemapError("it is not an image of [height, width, channels]. Give it `decode_image`.")
                if rows.is_list and self._boxes_on(name):
                    raise RemapError(
                        "boxes can only follow an image that every row has. Give it a shape in the schema."
                    )
            dtype = rows.dtype
            white = 1.0 if name in unit_range else 255.0 if dtype in (tf.uint8, tf.int32, tf.int64) else None
            images = tf.cast(rows.values, tf.float32)
            for augmentation in augmentations:
                change = augmentation.apply(images, self._random.uniform(tf.shape(images)[:1]), white)
                images = change.images
                if change.mirrored is not None or change.window is not None:
                    for boxes_name, boxes in self._boxes_on(name).items():
                        self._follow(outputs, boxes_name, boxes, change)
            outputs[name] = rows.with_values(tf.cast(tf.round(images) if dtype.is_integer else images, dtype))
        return outputs

    def _boxes_on(self, image: str) -> dict[str, Boxes]:
        steps = {name: feature.follower for name, feature in self._spec.outputs.items()}
        return {name: boxes for name, boxes in steps.items() if boxes and boxes.image == image}

    def _pad_of(self, name: str) -> Any:
        steps = self._spec.outputs[name].steps
        return steps[-1] if steps and steps[-1].pads else None

    def _follow(self, outputs: dict[str, Rows], name: str, boxes: Boxes, change: Change) -> None:
        rows = outputs[name].as_list()
        owners, size = rows.owners(), tf.cast(tf.shape(change.images)[1:3], tf.float32)
        corners = boxes.to_corners(rows.values, size)
        window = tf.concat([tf.zeros(2), size], 0)[None]
        if change.mirrored is not None:
            top, left, bottom, right = tf.unstack(corners, 4, axis=1)
            flipped = tf.stack([top, size[1] - right, bottom, size[1] - left], axis=1)
            corners = tf.where(tf.gather(change.mirrored, owners)[:, None], flipped, corners)
        else:
            window = tf.gather(change.window, owners)
        moved, kept = boxes.within(corners, window, size)
        if pad := self._pad_of(name):
            kept &= tf.reduce_any(rows.values != float(pad.value), axis=1)
        if change.mirrored is not None:  # a flip removes nothing, and leaves padding as it is
            moved = tf.where(kept[:, None], moved, rows.values)
            outputs[name] = outputs[name].with_values(tf.reshape(moved, [-1, pad.length, 4]) if pad else moved)
            return
        outputs[name] = self._repadded(name, rows.with_values(moved).keep(kept))
        for other in self._spec.partners(name):
            if other in outputs:
                outputs[other] = self._repadded(other, _keep_alike(outputs[other].as_list(), rows, kept))

    def _repadded(self, name: str, rows: Rows) -> Rows:
        pad = self._pad_of(name)
        return Rows(padded(rows, pad.length, pad.value)) if pad else rows


def _keep_alike(partner: Rows, boxes: Rows, kept: tf.Tensor) -> Rows:
    """Keeps the partner's elements at the positions of the kept boxes. Either list may be padded."""
    owners, positions = partner.owners(), tf.cast(partner.positions(), tf.int64)
    has_box = positions < tf.gather(boxes.lengths(), owners)
    places = tf.where(has_box, tf.gather(boxes.splits, owners) + positions + 1, 0)
    return partner.keep(tf.gather(tf.concat([[False], kept], 0), places))
