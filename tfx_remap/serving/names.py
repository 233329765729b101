"""Ids back to their values, in the graph."""

from typing import Any

import tensorflow as tf

from tfx_remap.steps.vocabulary_file import VocabularyFile

UNKNOWN, PADDING = b"[UNK]", b"[PAD]"


class ClassNames:
    def __init__(self, file: VocabularyFile) -> None:
        self._name = file.name
        names = [UNKNOWN if token is None else token for token in file.read()]
        with tf.init_scope():
            self._names = tf.constant([PADDING, *names[1:]] if file.padding else names)

    def decode(self, ids: Any) -> Any:
        if isinstance(ids, tf.SparseTensor | tf.RaggedTensor):
            return ids.with_values(self.decode(ids.values))
        ids = tf.convert_to_tensor(ids, dtype_hint=tf.int64)
        ids = tf.cast(ids, tf.int64) if ids.dtype.is_integer else ids
        size = self._names.shape[0]
        outside = tf.boolean_mask(flat := tf.reshape(ids, [-1]), (flat < 0) | (flat >= size))
        message = f"The vocabulary `{self._name}` has ids from 0 to {size - 1}. Got:"
        with tf.control_dependencies([tf.debugging.Assert(tf.size(outside) == 0, [message, outside])]):
            return self.gather(tf.identity(ids))

    def gather(self, ids: tf.Tensor) -> tf.Tensor:
        """For ids that are known to be in range."""
        return tf.gather(self._names, ids)
