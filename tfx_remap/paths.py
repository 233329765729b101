"""Local paths and cloud URIs alike, through TensorFlow's file systems."""

import contextlib
import os
from collections.abc import Iterator

import tensorflow as tf

from tfx_remap.errors import RemapError, shorten

AnyPath = str | os.PathLike[str]


def absolute(path: AnyPath, folder: str = "") -> str:
    """`path` as every worker can find it. A relative one starts at `folder`."""
    text = os.fspath(path)
    if "://" not in text:
        text = os.path.join(folder, os.path.expanduser(text))
    return text.rstrip("/") if "://" in text else os.path.abspath(text)


@contextlib.contextmanager
def accessing(path: str) -> Iterator[None]:
    """Turns a file system's refusal into a RemapError."""
    try:
        yield
    except tf.errors.NotFoundError:
        raise RemapError(f"{shorten(path, 300)} does not exist. Check the path.") from None
    except tf.errors.OpError as error:
        raise RemapError(
            f"Cannot use {shorten(path, 300)}: {shorten(error.message, 300)}. Check the path and its permissions."
        ) from None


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


def write(path: str, content: bytes | str) -> None:
    with accessing(path):
        tf.io.gfile.makedirs(os.path.dirname(path))
        with tf.io.gfile.GFile(path, "wb") as file:
            file.write(content)


def move(source: str, target: str) -> None:
    with accessing(target):
        tf.io.gfile.makedirs(os.path.dirname(target))
        tf.io.gfile.rename(source, target, overwrite=True)


def children(folder: str) -> list[str]:
    """The entries of a folder, in order, without hidden ones and markers such as _SUCCESS."""
    with accessing(folder):
        names = sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder))
    markers = ("_SUCCESS", "_metadata", "_common_metadata", "__MACOSX")
    return [os.path.join(folder, name) for name in names if not name.startswith(".") and name not in markers]
