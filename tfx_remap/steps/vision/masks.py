"""`mask`: a class for each pixel of an image."""

from typing import ClassVar

import pydantic
import tensorflow as tf

from tfx_remap import limits
from tfx_remap.errors import RemapError, show
from tfx_remap.steps.base import Step
from tfx_remap.steps.rows import Rows, View
from tfx_remap.steps.scope import Scope
from tfx_remap.steps.vision import geometry, image_formats, mask_files, orientation
from tfx_remap.steps.vision.augment import Change
from tfx_remap.steps.vision.following import TURNED, Follower, owners_of


class Mask(Follower):
    """A PNG's integer classes on the final `image`, by nearest neighbour, as int64 [height, width].

    The classes are its grey levels, its palette indices, or its colours as 0xRRGGBB.
    """

    kind: ClassVar[str] = "mask"
    takes_images: ClassVar[bool] = True
    makes_mask: ClassVar[bool] = True

    pad_value: int | None = pydantic.Field(default=None, ge=-(2**63), lt=2**63)

    def apply(self, rows: Rows, scope: Scope) -> Rows:
        is_encoded = rows.dtype == tf.string and not rows.undecoded
        if is_encoded:
            rows = rows.as_files()
        elif not (rows.dtype.is_integer and (rows.values.shape.rank == 3 or rows.values.shape[3:] == [1])):
            raise RemapError(
                "it takes the bytes of a PNG file, or integers of shape [height, width] or [height, width, 1]. "
                "Put it first, with no `decode_image`."
            )
        view, image = self.view_for(rows, scope), scope.trace.outputs[self.image].values
        if view.frame is not None and self.pad_value is None:
            raise RemapError(
                f"{show(self.image)} is padded, and 0 is often a real class. Give the padding's class as `pad_value`."
            )
        size = tf.shape(image)[1:3]
        frame = geometry.whole(size)[None] if view.frame is None else view.frame
        (ys, in_height), (xs, in_width) = (geometry.nearest(view.window, frame, size[axis], axis) for axis in (0, 1))
        ys.set_shape([None, image.shape[1]])
        xs.set_shape([None, image.shape[2]])
        if scope.trace.is_dry:
            classes, sizes = ys[:, :, None] + xs[:, None, :], view.original_size
        elif is_encoded:
            classes, sizes = _from_files(rows, view, ys, xs, scope)
        else:
            classes, sizes = _from_pixels(rows.values, ys, xs)
        problem = f"the mask's height and width are not those of {show(self.image)}. Save both at one size."
        differs = tf.reduce_any(tf.cast(sizes, tf.float32) != view.original_size, axis=1)
        scope.check(rows, differs, problem, shown=sizes)
        classes = tf.cast(classes, tf.int64)
        if view.frame is not None:
            classes = tf.where(in_height[:, :, None] & in_width[:, None, :], classes, self.pad_value)
        classes.set_shape([None, *image.shape[1:3]])
        return rows.replace(values=classes, id_count=None, view=view)

    def changed(self, rows: Rows, change: Change) -> Rows:
        """The masks, after whatever steps made of their classes, once their images have had `change`."""
        masks, owners = rows.values, owners_of(rows)
        if masks.shape.rank < 3:
            raise RemapError("it is no longer a mask of [height, width]. Keep its shape, or remove the augmentation.")
        if change.mirrored is not None:
            mirrored = tf.reshape(tf.gather(change.mirrored, owners), [-1] + [1] * (masks.shape.rank - 1))
            return rows.replace(values=tf.where(mirrored, tf.reverse(masks, [2]), masks))
        size, window = tf.shape(masks)[1:3], tf.gather(change.window, owners)
        ys, xs = (geometry.nearest(window, geometry.whole(size)[None], size[axis], axis)[0] for axis in (0, 1))
        return rows.replace(values=tf.ensure_shape(_picked(masks, ys, xs), masks.shape))


def check_keys(masks: Rows, lookup: Step, scope: Scope) -> None:
    """A mask of grey levels or indices that was saved in colour would match no key, and get the default throughout."""
    if 0 < (lookup.largest_key or 0) < 256:
        largest = tf.reduce_max(masks.values, [1, 2])
        problem = (
            "the mask holds colours, but the keys are all below 256. Save it in grey or with a palette, "
            "or write the keys as 0xRRGGBB."
        )
        scope.check(masks, largest > 0xFFFF, problem, shown=largest)


def _from_files(rows: Rows, view: View, ys: tf.Tensor, xs: tf.Tensor, scope: Scope) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixels at `ys` and `xs` of each mask, and its size."""
    pixels = image_formats.declared_png_pixels(rows.values)
    unreadable, too_large = ~mask_files.is_readable(rows.values), pixels > limits.IMAGE_PIXELS
    problem = (
        "the value is not a PNG of grey levels, palette indices or 8-bit colours. Save the mask as one; "
        "if it is a path, read it with `files`."
    )
    scope.check(rows, unreadable, problem)
    problem = f"the mask declares more than {limits.IMAGE_PIXELS:,} pixels. Scale it down."
    scope.check(rows, too_large, problem, shown=tf.cast(pixels, tf.int64))
    safe = tf.where(unreadable | too_large, image_formats.BLANK_IMAGE, rows.values)
    masks = dict(zip(("bare", "kind"), mask_files.prepared(safe), strict=True)) | {"ys": ys, "xs": xs}
    setting = view.files.orientation if view.files else "stored"
    if setting == "upright":
        masks["code"] = orientation.png_codes(safe)
    elif setting is None:
        codes = orientation.png_codes(safe)
        scope.check(rows, codes != orientation.UPRIGHT, TURNED, shown=codes)

    def load(mask: dict[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        classes = mask_files.decode(mask["bare"], mask["kind"])
        if "code" in mask:
            classes = orientation.turned_upright(classes, mask["code"])
        size = tf.shape(classes)[:2]
        lines = tf.gather(tf.squeeze(classes, 2), tf.minimum(mask["ys"], size[0] - 1))
        return tf.gather(lines, tf.minimum(mask["xs"], size[1] - 1), axis=1), size

    if scope.trace.one_row and not rows.is_list:
        classes, size = load({key: values[0] for key, values in masks.items()})
        return classes[None], size[None]
    signature = tf.TensorSpec([ys.shape[1], xs.shape[1]], tf.int32), tf.TensorSpec([2], tf.int32)
    classes, sizes = tf.map_fn(load, masks, fn_output_signature=signature, parallel_iterations=2)
    return classes, sizes


def _from_pixels(masks: tf.Tensor, ys: tf.Tensor, xs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    masks = masks if masks.shape.rank == 3 else tf.squeeze(masks, 3)
    shape = tf.shape(masks)
    picked = _picked(masks, tf.minimum(ys, shape[1] - 1), tf.minimum(xs, shape[2] - 1))
    return picked, tf.tile(shape[None, 1:], [shape[0], 1])


def _picked(masks: tf.Tensor, ys: tf.Tensor, xs: tf.Tensor) -> tf.Tensor:
    return tf.gather(tf.gather(masks, ys, axis=1, batch_dims=1), xs, axis=2, batch_dims=1)
