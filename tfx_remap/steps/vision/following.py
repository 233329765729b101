"""What `boxes` and `mask` know of the image that they follow."""

import tensorflow as tf

from tfx_remap.steps.rows import Rows, View, count
from tfx_remap.steps.scope import Scope
from tfx_remap.steps.vision.images import view_of
from tfx_remap.steps.vision.orientation import UPRIGHT

TURNED = (
    "the file is stored turned, as its EXIF code says, so its annotations may be meant for either view. Give "
    "`decode_image` `orientation: upright` if they were drawn on the upright picture, or else `orientation: stored`."
)


def view_for(rows: Rows, image_name: str, scope: Scope) -> View:
    """The view of its row's image, for each of the values in `rows`."""
    image = scope.trace.outputs[image_name]
    view = view_of(image, image_name)
    owners = rows.owners() if rows.is_list else tf.range(count(rows.values))
    if image.is_list:
        has_image = tf.gather(image.lengths(), owners) == 1
        scope.check(rows, ~has_image, "the row does not have exactly one image. Correct the row.")
        owners = tf.where(has_image, tf.gather(image.splits, owners), count(view.window))

    def of_each(part: tf.Tensor) -> tf.Tensor:
        if image.is_list:  # ones stand in for a missing image
            part = tf.pad(part, [[0, 1]] + [[0, 0]] * (part.shape.rank - 1), constant_values=1)
        return tf.gather(part, owners)

    if view.files and view.files.orientation is None:
        codes = of_each(view.files.codes)
        scope.check(rows, codes != UPRIGHT, TURNED, shown=codes)
    frame = None if view.frame is None else of_each(view.frame)
    return View(of_each(view.original_size), of_each(view.window), frame, view.files)
