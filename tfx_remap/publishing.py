"""Output is whole or absent: it is made in a hidden folder, and moved into place at the end."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping

import tensorflow as tf

from tfx_remap import moving, paths, replacing
from tfx_remap.errors import RemapError

GRAPH, EXAMPLES, REJECTED, REPORT = "transform_graph", "transformed_examples", "rejected_examples", "report"
ATTEMPTS = "attempts"
_OWN_ENTRIES = {EXAMPLES: ("Split-",), REJECTED: ("Split-", "Reasons-"), REPORT: ("report.json", "report.html")}


class ExplainedError(RemapError):
    """A failure that staged files explain. `staging_for` keeps them, and adds to the message where they are."""

    def __init__(self, message: str, artifacts: Mapping[str, moving.Tree] | None = None) -> None:
        super().__init__(message)
        self.artifacts = artifacts or {}


def graph_id(folder: str) -> str:
    """The same for a graph and its copies, and for no other."""
    digest = hashlib.sha256()
    for name in ("remap.json", "transform_fn/saved_model.pb"):
        if paths.exists(path := os.path.join(folder, name)):
            digest.update(paths.read_bytes(path))
    return digest.hexdigest()


def check_target(
    output: str, names: Collection[str], overwrite: bool, inputs: Iterable[str], applied: str | None = None
) -> None:
    """Refuses, before any work, what `publish` would. `applied` is the `graph_id` of a graph that is not published."""
    if not paths.exists(output):
        return
    if not tf.io.gfile.isdir(output):
        raise RemapError(f"The output {output} is a file. Name a folder.")
    with replacing.locked(output):
        taken = _check_entries(output, names, overwrite, applied)
    replaced = tuple(f"{_resolved(path)}/" for path in taken)
    for path in inputs if taken else ():
        if f"{_resolved(path)}/".startswith(replaced):
            raise RemapError(f"Replacing {output} would delete the input {path}. Choose another output.")


def _check_entries(output: str, names: Collection[str], overwrite: bool, applied: str | None) -> list[str]:
    """Returns the paths that would be replaced."""
    if applied and paths.exists(graph := os.path.join(output, GRAPH)) and graph_id(graph) != applied:
        raise RemapError(
            f"{output} holds another transform graph, which these examples would not match. Choose another output."
        )
    taken = [path for name in names if paths.exists(path := os.path.join(output, name))]
    for path in taken:
        if foreign := _foreign_entry(path):
            raise RemapError(
                f"{foreign} already exists and is no part of an earlier output, so it is never replaced. "
                "Move it, or choose another output."
            )
    if taken and not overwrite:
        raise RemapError(f"{taken[0]} already exists. Choose another output, or pass overwrite=True (--overwrite).")
    return taken


def _foreign_entry(path: str) -> str | None:
    """Something of the user's own, under a name that a run writes."""
    name = os.path.basename(path)
    if name != GRAPH and name not in _OWN_ENTRIES:
        return None
    if not tf.io.gfile.isdir(path):
        return path
    entries = {os.path.basename(entry): entry for entry in paths.children(path)}
    if name == GRAPH:
        return path if entries and "transform_fn" not in entries else None
    is_own = str.__eq__ if name == REPORT else str.startswith
    for entry, entry_path in entries.items():
        if not any(is_own(entry, own) for own in _OWN_ENTRIES[name]):
            return entry_path
    return path if name == REPORT and entries and not _is_report(entries.get("report.json")) else None


def _is_report(path: str | None) -> bool:
    try:
        return path is not None and {"format_version", "splits"} <= json.loads(paths.read_bytes(path)).keys()
    except (ValueError, AttributeError):
        return False


def _resolved(path: str) -> str:
    return os.path.realpath(path) if paths.is_local(path) else path


@contextlib.contextmanager
def staging_for(output: str, beside: bool = False) -> Iterator[str]:
    """A hidden folder on the output's file system, removed afterwards. Nothing in it is ever an only copy."""
    run = uuid.uuid4().hex[:12]
    is_inside = not beside and paths.exists(output)
    parent, stem = (output, "") if is_inside else (os.path.dirname(output), f"{os.path.basename(output)}.")
    staging, failed = os.path.join(parent, f".{stem}unfinished-{run}"), os.path.join(parent, f"{stem}failed-{run}")
    with paths.accessing(output):
        tf.io.gfile.makedirs(staging)
    try:
        yield staging
    except ExplainedError as error:
        for name, tree in error.artifacts.items():
            moving.move(tree, os.path.join(failed, name))
        raise RemapError(f"{error}\nThe report, and every bad row with its reason, are in {failed}.") from None
    finally:
        with contextlib.suppress(RemapError):
            if paths.exists(attempts := os.path.join(staging, ATTEMPTS)):
                paths.each(moving.remove, paths.children(attempts))
            moving.remove(staging)


def publish(
    artifacts: Mapping[str, moving.Tree],
    output: str,
    staging: str,
    overwrite: bool,
    last: str = GRAPH,
    applied: str | None = None,
) -> None:
    """Moves each staged artifact to its name under `output`. A new local folder appears in one step."""
    artifacts = {name: artifacts[name] for name in sorted(artifacts, key=lambda name: (name == last, name == EXAMPLES))}
    if paths.is_local(output):
        whole = os.path.join(staging, "whole")
        for name, tree in artifacts.items():
            moving.move(tree, os.path.join(whole, name))
        if not os.path.lexists(output):
            with contextlib.suppress(OSError):  # another run has just made it
                os.rename(whole, output)
                return
        paths.make_folder(output)
        artifacts = {name: os.path.join(whole, name) for name in artifacts}
    with replacing.locked(output):
        _check_entries(output, artifacts, overwrite, applied)  # another run may have finished meanwhile
        replacing.replace(output, artifacts)


def fill(folder: str, tree: moving.Tree) -> None:
    """For a folder that is this run's alone. A retried task finds its last attempt's files there, and removes them."""
    if paths.exists(folder):
        paths.each(moving.remove, paths.children(folder))
    moving.move(tree, folder)
