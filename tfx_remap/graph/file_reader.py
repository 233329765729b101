"""The one reader of the spec's `files`, for a run and for tf.data. Its ops are never saved in a graph."""

import os

import tensorflow as tf

from tfx_remap.steps.strings import forward_slashes

_ABSOLUTE = r"(/|[a-zA-Z][\w+.-]*://)\C*"


def locate(paths: tf.Tensor, root: str = "") -> tf.Tensor:
    """Paths as users write them, made into paths that open. A relative one starts at `root`."""
    paths = forward_slashes(paths)
    # The system would cut the path at a NUL, and open another file.
    paths = tf.strings.regex_replace(paths, r"\x00", "\N{SYMBOL FOR NULL}")
    paths = tf.strings.regex_replace(paths, r"^~/", os.path.expanduser("~/"))
    paths = tf.strings.regex_replace(paths, r"^(\./+)+", "")  # an object store takes these for part of the name
    if not root:
        return paths
    return tf.where(tf.strings.regex_full_match(paths, _ABSOLUTE), paths, root.rstrip("/") + "/" + paths)


def read(located: tf.Tensor) -> tf.Tensor:
    """The bytes of each file, in the shape of `located`."""
    if located.shape.rank == 0:
        return tf.io.read_file(located)
    contents = tf.map_fn(tf.io.read_file, tf.reshape(located, [-1]))
    return tf.ensure_shape(tf.reshape(contents, tf.shape(located)), located.shape)
