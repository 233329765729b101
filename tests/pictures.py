"""Image files as cameras and annotation tools write them."""

import io
import struct
import zlib

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

CHINA, FLOWER = load_sample_images().images


def saved(pixels, format="PNG", **options):
    file = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(file, format, **options)
    return file.getvalue()


def exif(code, order="<", kind=3):
    """A block whose orientation stands between two other tags, in a directory that does not come first."""
    value = struct.pack(f"{order}HH", code, 0) if kind == 3 else struct.pack(f"{order}I", code)
    entries = [(0x010F, 2, 4, b"abc\0"), (0x0112, kind, 1, value), (0x0128, 3, 1, struct.pack(f"{order}HH", 2, 0))]
    table = b"".join(struct.pack(f"{order}HHI4s", *entry) for entry in entries)
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, 12) + bytes(4)
    return b"Exif\0\0" + header + struct.pack(f"{order}H", len(entries)) + table + bytes(4)


def png(samples, depth, colour_type, **chunks):
    """Any depth and colour type, which Pillow cannot all write."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    samples = np.asarray(samples)
    bits = (samples.reshape(len(samples), -1, 1) >> np.arange(depth)[::-1]) & 1
    lines = b"".join(b"\0" + np.packbits(line.ravel()).tobytes() for line in bits)
    header = struct.pack(">IIBBBBB", samples.shape[1], samples.shape[0], depth, colour_type, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(lines), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(kind.encode(), data) for kind, data in parts.items())
