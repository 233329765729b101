"""A gzip file whose parts are compressed in parallel.

The parts form one member. TensorFlow can take the end of a member for the end of the file, and would then drop the
rest without a word.
"""

import contextlib
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import tensorflow as tf
from isal import isal_zlib

_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"
_LAST_BLOCK = b"\x03\x00"


class Deflated(NamedTuple):
    data: bytes
    checksum: int
    size: int


def deflated(data: bytes) -> Deflated:
    compressor = isal_zlib.compressobj(1, wbits=-isal_zlib.MAX_WBITS)
    blocks = compressor.compress(data) + compressor.flush(isal_zlib.Z_FULL_FLUSH)
    return Deflated(blocks, isal_zlib.crc32(data), len(data))


@contextlib.contextmanager
def writing(path: str) -> Iterator[Callable[[Deflated], None]]:
    checksum = size = 0

    def write(part: Deflated) -> None:
        nonlocal checksum, size
        checksum, size = isal_zlib.crc32_combine(checksum, part.checksum, part.size), size + part.size
        file.write(part.data)

    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(_HEADER)
        yield write
        file.write(_LAST_BLOCK + struct.pack("<II", checksum, size % 2**32))
