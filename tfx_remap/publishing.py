"""Output is whole or absent: it is made in a hidden folder, and moved into place at the end."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping

import tensorflow as tf

from tfx_remap import paths
from tfx_remap.errors import RemapError

GRAPH, EXAMPLES, REJECTED, REPORT = "transform_graph", "transformed_examples", "rejected_examples", "report"


def check_target(output: str, names: Iterable[str], overwrite: bool, inputs: Iterable[str]) -> None:
    with paths.accessing(output):
        if tf.io.gfile.exists(output) and not tf.io.gfile.isdir(output):
            raise RemapError(f"The output {output} is a file. Name a folder.")
        taken = [path for name in names if tf.io.gfile.exists(path := os.path.join(output, name))]
    if taken and not overwrite:
        raise RemapError(f"{taken[0]} already exists. Choose another output, or pass overwrite=True (--overwrite).")
    replaced = tuple(f"{_resolved(path)}/" for path in taken)
    for path in inputs if taken else ():
        if f"{_resolved(path)}/".startswith(replaced):
            raise RemapError(f"Replacing {output} would delete the input {path}. Choose another output.")


def _resolved(path: str) -> str:
    return path if "://" in path else os.path.realpath(path)


@contextlib.contextmanager
def staging_for(output: str) -> Iterator[str]:
    """A hidden folder on the output's file system, removed afterwards."""
    name = f"unfinished-{uuid.uuid4().hex[:12]}"
    with paths.accessing(output):
        if tf.io.gfile.exists(output):
            staging = os.path.join(output, f".{name}")
        else:
            staging = os.path.join(os.path.dirname(output), f".{os.path.basename(output)}.{name}")
        tf.io.gfile.makedirs(staging)
    try:
        yield staging
    finally:
        with contextlib.suppress(tf.errors.OpError):
            tf.io.gfile.rmtree(staging)


def publish(artifacts: Mapping[str, str], output: str, staging: str, overwrite: bool, last: str = GRAPH) -> None:
    """Moves each staged path to its name under `output`. A new local folder appears in one step."""
    if "://" not in output and not tf.io.gfile.exists(output) and os.path.dirname(staging) == os.path.dirname(output):
        whole = os.path.join(staging, "whole")
        for name, folder in artifacts.items():
            paths.move(folder, os.path.join(whole, name))
        paths.move(whole, output)
        return
    check_target(output, artifacts, overwrite, ())  # another run may have finished meanwhile
    # `last` goes first and comes last, so that a folder which has it is always complete.
    names = sorted(artifacts, key=lambda name: name == last)
    for name in reversed(names):
        if tf.io.gfile.exists(old := os.path.join(output, name)):
            move_tree(old, os.path.join(staging, "replaced", name))
    for name in names:
        move_tree(artifacts[name], os.path.join(output, name))


def clear(folder: str) -> None:
    """Removes all but hidden entries, such as the staging folder."""
    for path in paths.children(folder) if tf.io.gfile.exists(folder) else []:
        _remove(path)


def _remove(path: str) -> None:
    (tf.io.gfile.rmtree if tf.io.gfile.isdir(path) else tf.io.gfile.remove)(path)


def move_tree(source: str, target: str) -> None:
    """In one step where the file system can; otherwise file by file, the saved model last."""
    if "://" not in target:
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.rename(source, target)
            return
    with paths.accessing(target):
        is_folder = tf.io.gfile.isdir(source)
        files = [os.path.join(folder, name) for folder, _, names in tf.io.gfile.walk(source) for name in names]
        for path in sorted(files if is_folder else [source], key=lambda path: path.endswith("saved_model.pb")):
            destination = target + path.removeprefix(source)
            tf.io.gfile.makedirs(os.path.dirname(destination))
            tf.io.gfile.copy(path, destination, overwrite=True)
        _remove(source)
