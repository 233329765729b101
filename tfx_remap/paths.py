"""Local paths and cloud URIs alike, through TensorFlow's file systems."""

import contextlib
import errno
import os
import traceback
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import tensorflow as tf

from tfx_remap.errors import RemapError, shorten

AnyPath = str | os.PathLike[str]
_OBJECT_STORES = ("gs://", "s3://")
_REQUESTS_AT_ONCE = 32
_Result = TypeVar("_Result")


def is_local(path: str) -> bool:
    return "://" not in path


def check_scheme(path: str) -> None:
    scheme = path.partition("://")[0]
    if not is_local(path) and scheme not in tf.io.gfile.get_registered_schemes():
        raise RemapError(
            f"Cannot use {shorten(path, 300)}: TensorFlow has no file system for {shorten(scheme, 20)}:// here. "
            "Use a gs:// URI, or a local or mounted folder."
        )


def absolute(path: AnyPath, folder: str = "") -> str:
    """`path` as every worker can find it. A relative one starts at `folder`."""
    text = os.fspath(path)
    if is_local(text):
        text = os.path.join(folder, os.path.expanduser(text))
    check_scheme(text)
    return os.path.abspath(text) if is_local(text) else text.rstrip("/")


@contextlib.contextmanager
def naming_a_full_disk(path: str) -> Iterator[None]:
    try:
        yield
    except (tf.errors.OpError, OSError) as error:
        if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise
        raise RemapError(
            f"The disk is full, so {shorten(path, 300)} cannot be written. Free some space, or write elsewhere."
        ) from None


@contextlib.contextmanager
def accessing(path: str) -> Iterator[None]:
    """Turns a file system's refusal into a RemapError. Any other error passes."""
    try:
        with naming_a_full_disk(path):
            yield
    except tf.errors.OpError as error:
        if not (path in error.message or _came_from_gfile(error)):
            raise
        if isinstance(error, tf.errors.NotFoundError):
            raise RemapError(f"{shorten(path, 300)} does not exist. Check the path.") from None
        is_outage = isinstance(error, tf.errors.AbortedError | tf.errors.UnavailableError)
        remedy = "Try again when its storage answers." if is_outage else "Check the path and its permissions."
        raise RemapError(
            f"Cannot use {shorten(path, 300)}: {shorten(' '.join(error.message.split()), 300)}. {remedy}"
        ) from None


def _came_from_gfile(error: Exception) -> bool:
    """A graph's ops raise the same classes as a file system does."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame.f_globals.get("__name__") == tf.io.gfile.exists.__module__


def read_bytes(path: str, limit: int | None = None) -> bytes:
    with accessing(path), tf.io.gfile.GFile(path, "rb") as file:
        size = file.size()
        if limit is not None and size > limit:
            raise RemapError(f"{path} has {size:,} bytes, and the limit is {limit:,}. Use a smaller file.")
        return file.read(size)


def read_text(path: str, limit: int | None = None) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise not_utf8(path) from None


def not_utf8(path: str) -> RemapError:
    return RemapError(f"{path} is not UTF-8 text. Save it again with the UTF-8 encoding.")


def make_folder(folder: str) -> None:
    """Readies a folder for files. An object store needs none, and making one costs a dozen requests."""
    if not folder.startswith(_OBJECT_STORES):
        with accessing(folder):
            tf.io.gfile.makedirs(folder)


def exists(path: str) -> bool:
    with accessing(path):
        return tf.io.gfile.exists(path)


def write(path: str, content: bytes | str) -> None:
    with accessing(path):
        make_folder(os.path.dirname(path))
        with tf.io.gfile.GFile(path, "wb") as file:
            file.write(content)


def move(source: str, target: str) -> None:
    with accessing(target):
        make_folder(os.path.dirname(target))
        tf.io.gfile.rename(source, target, overwrite=True)


def children(folder: str) -> list[str]:
    """The entries of a folder, in order, without hidden ones and markers such as _SUCCESS."""
    with accessing(folder):
        names = sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder))
    markers = ("_SUCCESS", "_metadata", "_common_metadata", "__MACOSX")
    return [os.path.join(folder, name) for name in names if not name.startswith(".") and name not in markers]


def each(action: Callable[[str], _Result], places: Collection[str]) -> list[_Result]:
    """The results in order. In a bucket each is a request that mostly waits, so many run at once."""
    if all(map(is_local, places)):
        return list(map(action, places))
    pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        return list(pool.map(action, places))
    finally:
        pool.shutdown(cancel_futures=True)  # whoever handles an error must find nothing still under way
