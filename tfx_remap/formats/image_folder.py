"""Folders of images."""

from collections.abc import Iterator

import pyarrow as pa

from tfx_remap import paths
from tfx_remap.formats.base import Block
from tfx_remap.formats.tables import Table

# Those that decode_image cannot read are listed too, so that they become bad rows and are not passed over.
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".avif")


class ImageFolder(Table):
    """Each "file" is a folder, and each image directly in it is a row with one feature, `path`."""

    counts = "image"

    def size(self, path: str) -> None:
        return None

    def read(self, path: str) -> Iterator[Block]:
        if images := [child for child in paths.children(path) if child.lower().endswith(IMAGE_SUFFIXES)]:
            batch = pa.RecordBatch.from_arrays([pa.array(images, pa.large_string())], ["path"])
            yield Block(path, range(1, len(images) + 1), batch, batch.nbytes)
