"""Moves and removes many files: by renaming a folder on a disk, and file by file in an object store."""

import contextlib
import os
from collections.abc import Mapping

import tensorflow as tf

from tfx_remap import paths

Tree = str | Mapping[str, str]
"""A file or folder, or else files that are to become a folder, by their names in it."""


def move(tree: Tree, target: str) -> None:
    """No bytes pass through this process. A saved model comes last, since it marks its folder as whole."""
    if not isinstance(tree, str):
        moves = {source: os.path.join(target, name) for name, source in tree.items()}
    elif paths.is_local(target) and _renamed(tree, target):
        return
    else:
        moves = {path: target + path.removeprefix(tree) for path in files_under(tree)}
    models = [source for source in moves if source.endswith("saved_model.pb")]
    for sources in (moves.keys() - models, models):
        paths.each(lambda source: _move_file(source, moves[source]), sources)
    if isinstance(tree, str):
        remove(tree)


def _renamed(source: str, target: str) -> bool:
    paths.make_folder(os.path.dirname(target))
    try:
        os.rename(source, target)
    except OSError:  # another device, or a mounted bucket
        return False
    return True


def _move_file(source: str, target: str) -> None:
    if not paths.is_local(target):
        paths.move(source, target)
    elif not _renamed(source, target):
        with paths.accessing(target):
            tf.io.gfile.copy(source, target, overwrite=True)
            tf.io.gfile.remove(source)


def files_under(path: str) -> list[str]:
    with paths.accessing(path):
        if not tf.io.gfile.isdir(path):
            return [path]
        return [os.path.join(folder, name) for folder, _, names in tf.io.gfile.walk(path) for name in names]


def remove(path: str) -> None:
    """A file or a folder, if it is there. Of a link, only the link goes."""
    with paths.accessing(path), contextlib.suppress(tf.errors.NotFoundError):
        if os.path.islink(path) or not tf.io.gfile.isdir(path):
            tf.io.gfile.remove(path)
        else:
            tf.io.gfile.rmtree(path)
