"""Replaces several entries of a folder together. However it is interrupted, all are old or all are new."""

import contextlib
import fcntl
import json
import os
import uuid
from collections.abc import Iterator, Mapping

from tfx_remap import moving, paths
from tfx_remap.errors import RemapError

EARLIER = "remap-earlier-output"
"""Holds the old entries while the new ones move in. It is not hidden, since it may be their only copy."""
_JOURNAL = "journal.json"
_LOCK = "remap-lock-"


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Keeps other runs from changing `folder`, and first undoes what a killed one left half done."""
    with (_system_lock if paths.is_local(folder) else _marker_lock)(folder):
        _settle(folder)
        yield


@contextlib.contextmanager
def _system_lock(folder: str) -> Iterator[None]:
    """Waits its turn. The system releases it when a process dies."""
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError:  # network file systems may not lock a folder
            stack.enter_context(_marker_lock(folder))
        yield


@contextlib.contextmanager
def _marker_lock(folder: str) -> Iterator[None]:
    """Each run leaves a marker and then looks for others, so that at most one goes ahead."""
    marker = os.path.join(folder, f"{_LOCK}{uuid.uuid4().hex[:12]}")
    try:
        paths.write(marker, "")
        for other in paths.children(folder):
            if os.path.basename(other).startswith(_LOCK) and other != marker:
                raise RemapError(
                    f"Another run is writing to {folder}. Wait for it. If it was killed, delete {other} and run again."
                )
        yield
    finally:
        moving.remove(marker)


def replace(folder: str, entries: Mapping[str, moving.Tree]) -> None:
    """The last entry leaves first and arrives last, so a folder that has it is whole. Call it under `locked`."""
    earlier = os.path.join(folder, EARLIER)
    journal = {"names": list(entries), "old": [name for name in entries if paths.exists(os.path.join(folder, name))]}
    try:
        _note(earlier, journal, "leaving")
        for name in reversed(journal["old"]):
            moving.move(os.path.join(folder, name), os.path.join(earlier, name))
        _note(earlier, journal, "arriving")
        for name, tree in entries.items():
            moving.move(tree, os.path.join(folder, name))
        _note(earlier, journal, "done")
    finally:
        _settle(folder)


def _note(earlier: str, journal: Mapping[str, object], stage: str) -> None:
    """Through a rename, so that the journal is never half written."""
    draft = os.path.join(earlier, f".{_JOURNAL}")
    paths.write(draft, json.dumps({**journal, "stage": stage}))
    paths.move(draft, os.path.join(earlier, _JOURNAL))


def _settle(folder: str) -> None:
    """Deletes the old entries if the new ones all arrived, and otherwise puts them back. Safe to repeat."""
    earlier = os.path.join(folder, EARLIER)
    if not paths.exists(earlier):
        return
    if paths.exists(path := os.path.join(earlier, _JOURNAL)):
        journal = json.loads(paths.read_text(path))
        kept = [name for name in journal["old"] if paths.exists(os.path.join(earlier, name))]
        if journal["stage"] == "arriving":
            # An old entry that is no longer in `earlier` has been put back by hand.
            for name in reversed(journal["names"]):
                if name in kept or name not in journal["old"]:
                    moving.remove(os.path.join(folder, name))
            _note(earlier, journal, "leaving")
        for name in kept:
            if journal["stage"] == "done":
                moving.remove(os.path.join(earlier, name))
            else:
                moving.move(os.path.join(earlier, name), os.path.join(folder, name))
    elif paths.children(earlier):
        raise RemapError(f"{earlier} holds an output that a killed run set aside. Move it back, or delete it.")
    moving.remove(earlier)
