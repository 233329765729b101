"""The report's sample images, with their boxes and masks."""

import base64
import colorsys
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_remap.graph.folder import TransformGraph
from tfx_remap.steps.rows import AnyTensor

MOST_PICTURES = 6
_THUMBNAIL_SIDE = 192
_MASK_OPACITY = 140
_GOLDEN_RATIO = 0.618034


def samples(graph: TransformGraph, outputs: Mapping[str, AnyTensor], most: int) -> list[dict[str, Any]]:
    """Pictures of the first rows of a batch, as a model sees them."""
    return list(itertools.islice(_pictures(graph, outputs, most), most))


def class_colour(value: int) -> tuple[int, int, int]:
    """Black for 0 and white for 255, which are the usual background and void. Neighbours get distant hues."""
    if value in (0, 255):
        return value, value, value
    red, green, blue = colorsys.hsv_to_rgb(value * _GOLDEN_RATIO % 1, 0.9, 255)
    return round(red), round(green), round(blue)


def _pictures(graph: TransformGraph, outputs: Mapping[str, AnyTensor], rows: int) -> Iterator[dict[str, Any]]:
    present = sorted(graph.spec_outputs & outputs.keys())
    for name in present:
        if name not in graph.manifest.unit_range or not isinstance(outputs[name], tf.Tensor):
            continue
        images = graph.decoded(name, outputs[name][:rows])
        if images.shape.rank != 4 or images.dtype != tf.float32:
            continue
        steps = {other: graph.spec.outputs[other].follower for other in present}
        followers = {other: step for other, step in steps.items() if step and step.follows == name}
        size = np.array(images.shape[1:3])
        small = np.maximum(size * min(1, _THUMBNAIL_SIDE / size.max()), 1).astype(np.int32)
        for row, image in enumerate(images):
            pixels = tf.image.convert_image_dtype(tf.image.resize(image, small), tf.uint8, saturate=True)
            picture: dict[str, Any] = {"feature": name, "png": _png(pixels), "boxes": [], "masks": []}
            for other, step in followers.items():
                values = graph.decoded(other, outputs[other][row : row + 1])[0]
                if not step.makes_mask:
                    picture["boxes"] += _relative_boxes(step, values, size)
                elif values.dtype == tf.int64 and tuple(values.shape[-2:]) == tuple(size):
                    mask = tf.reshape(values, [-1, *size, 1])[:1]
                    picture["masks"] += [{"feature": other, "png": _png(_overlay(each, small))} for each in mask]
            yield picture


def _png(pixels: Any) -> str:
    return base64.b64encode(tf.io.encode_png(pixels).numpy()).decode()


def _overlay(mask: tf.Tensor, size: np.ndarray) -> np.ndarray:
    classes, places = np.unique(tf.image.resize(mask, size, "nearest").numpy().ravel(), return_inverse=True)
    colours = np.array([(*class_colour(value), _MASK_OPACITY) for value in classes.tolist()], np.uint8)
    return colours[places].reshape([*size, 4])


def _relative_boxes(step: Any, values: tf.Tensor, size: np.ndarray) -> list[list[float]]:
    """Top, left, bottom and right, from 0 to 1."""
    if values.dtype != tf.float32 or int(tf.size(values)) % 4:
        return []
    corners = step.to_corners(tf.reshape(values, [-1, 4]), size).numpy() / np.tile(size, 2)
    return corners[(corners[:, 2:] > corners[:, :2]).all(axis=1)].round(4).tolist()
