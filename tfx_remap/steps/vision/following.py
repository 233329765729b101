"""What `boxes` and `mask` know of the image that they follow."""

import tensorflow as tf

from tfx_remap.steps.base import Step
from tfx_remap.steps.rows import Rows, View, count
from tfx_remap.steps.scope import Scope
from tfx_remap.steps.vision.images import view_of
from tfx_remap.steps.vision.orientation import UPRIGHT

TURNED = (
    "EXIF says that the file is stored turned, so the annotations may be meant for either view. Give "
    "`decode_image` `orientation: upright` if they were drawn on the upright picture, or else `orientation: stored`."
)


class Follower(Step):
    image: str

    @property
    def follows(self) -> str:
        return self.image

    def view_for(self, rows: Rows, scope: Scope) -> View:
        """The view of its row's image, for each of the values in `rows`."""
        image = scope.trace.outputs[self.image]
        view, owners = view_of(image, self.image), owners_of(rows)
        if image.is_list:
            has_image = tf.gather(image.lengths(), owners) == 1
            scope.check(rows, ~has_image, "the row does not have exactly one image. Correct the row.")
            owners = tf.where(has_image, tf.gather(image.splits, owners), count(view.window))
        check_not_turned(rows, image, scope)

        def of_each(part: tf.Tensor) -> tf.Tensor:
            with_stand_in = tf.pad(part, [[0, 1], [0, 0]], constant_values=1) if image.is_list else part
            return tf.gather(with_stand_in, owners)

        frame = None if view.frame is None else of_each(view.frame)
        return View(of_each(view.original_size), of_each(view.window), frame, view.files)


def owners_of(rows: Rows) -> tf.Tensor:
    """The row of each entry along the first axis of the values."""
    places = tf.range(count(rows.values))
    # Rows.owners is faster on long lists, but takes far longer to trace.
    return tf.searchsorted(rows.row_splits[1:], places, "right", tf.int64) if rows.is_list else places


def check_not_turned(annotations: Rows, image: Rows, scope: Scope) -> None:
    """Annotations on a turned image are bad, unless `decode_image` was told which way they are meant."""
    files = image.view and image.view.files
    if files and files.orientation is None:
        codes = files.codes
        if image.is_list:
            codes = tf.maximum(tf.math.unsorted_segment_max(codes, image.owners(), count(image.splits) - 1), UPRIGHT)
        codes = tf.gather(codes, owners_of(annotations))
        scope.check(annotations, codes != UPRIGHT, TURNED, shown=codes)
