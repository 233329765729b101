"""Folders of images."""

# Those that decode_image cannot read are listed too, so that they become bad rows and are not passed over.
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".avif")
