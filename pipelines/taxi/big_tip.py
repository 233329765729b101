"""The label of TFX's taxi example, as a step of one's own."""

from collections.abc import Sequence

import tensorflow as tf

from tfx_remap.steps import Rows, Scope, Step


class BigTip(Step):
    """1 where the tip is more than `share` of the fare."""

    kind = "big_tip"
    takes_several = True

    share: float = 0.2

    def combine(self, inputs: Sequence[Rows], scope: Scope) -> Rows:
        tips, fare = (scope.one_value(rows, missing=0.0) for rows in inputs)
        return Rows(tf.cast(tips > self.share * fare, tf.int64)[:, None])
