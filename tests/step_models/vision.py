"""Images with their boxes and masks, in Pillow and numpy."""

import io

import numpy as np
from PIL import Image, ImageOps

from step_models.base import ROWS, Case, Column, float32, scenario
from step_models.inputs import LIST, ONE_VALUE

HEIGHT, WIDTH = 6, 8
PAD_VALUE = -7
FORMATS = {
    "xyxy": lambda top, left, bottom, right, h, w: [left, top, right, bottom],
    "xywh": lambda top, left, bottom, right, h, w: [left, top, right - left, bottom - top],
    "yxyx_relative": lambda top, left, bottom, right, h, w: [top / h, left / w, bottom / h, right / w],
    "xyxy_relative": lambda top, left, bottom, right, h, w: [left / w, top / h, right / w, bottom / h],
    "cxcywh_relative": lambda top, left, bottom, right, h, w: [
        (left + right) / 2 / w,
        (top + bottom) / 2 / h,
        (right - left) / w,
        (bottom - top) / h,
    ],
}


@scenario
def stretched(random, prefix):
    return _case(random, prefix, "stretch", "stored", ["xyxy", "yxyx_relative"])


@scenario
def padded(random, prefix):
    return _case(random, prefix, "pad", "upright", ["xywh", "cxcywh_relative", "xyxy_relative"])


def _case(random, prefix, fit, orientation, formats):
    """The boxes of the last format come as four lists."""
    rng = np.random.default_rng(random.getrandbits(32))
    channels, fraction = random.choice([1, 3, 4]), random.choice([0.5, 0.7, 1.0])
    files = [_image_file(rng, channels) for _ in range(ROWS)]
    originals = [_pixels(file, orientation) for file in files]
    layouts = [_Layout(image.shape[:2], fraction, fit) for image in originals]
    mask_files, classes = zip(*(_mask_file(rng, layout.size) for layout in layouts), strict=True)
    corners = [[_box(rng, layout.size) for _ in range(rng.integers(4))] for layout in layouts]

    image, mask = f"{prefix}_image", f"{prefix}_mask"
    decoding = {"decode_image": {"channels": channels, "orientation": orientation}}
    cropping, resizing = {"central_crop": {"fraction": fraction}}, {"resize": {"size": [HEIGHT, WIDTH], "fit": fit}}
    features = {
        image: {"steps": [decoding, cropping, resizing]},
        mask: {"steps": [{"mask": {"image": image, "pad_value": PAD_VALUE}}]},
    }
    inputs = {
        name: (Column(bytes, [[f] for f in given]), ONE_VALUE) for name, given in [(image, files), (mask, mask_files)]
    }
    expected = {
        image: Column(float, list(map(_Layout.image, layouts, originals)), tolerance=1e-5),
        mask: Column(int, list(map(_Layout.mask, layouts, classes))),
    }
    for format in formats:
        name, write = f"{prefix}_{format}", FORMATS[format]
        rows = list(zip(layouts, corners, strict=True))
        given = [[list(map(float32, write(*box, *layout.size))) for box in boxes] for layout, boxes in rows]
        features[name] = {"steps": [{"boxes": {"image": image, "format": format}}]}
        if format == formats[-1]:
            features[name]["from"] = [f"{name}_{i}" for i in range(4)]
            inputs |= {
                f"{name}_{i}": (Column(float, [[box[i] for box in row] for row in given]), LIST) for i in range(4)
            }
        else:
            inputs[name] = Column(float, given, (4,)).flattened(), LIST
        moved = [[write(*box, HEIGHT, WIDTH) for box in layout.boxes(boxes)] for layout, boxes in rows]
        expected[name] = Column(float, moved, (4,), tolerance=1e-4)
    return Case(inputs, {"features": features}, expected)


def _saved(image, **options):
    file = io.BytesIO()
    image.save(file, "PNG", **options)
    return file.getvalue()


def _image_file(rng, channels):
    is_deep = channels == 1 and rng.random() < 0.5
    shape = [*rng.integers(3, 20, 2), channels][: 2 if channels == 1 else 3]
    pixels = (
        rng.integers(2**16, size=shape, dtype=np.uint16) if is_deep else rng.integers(256, size=shape, dtype=np.uint8)
    )
    exif = Image.Exif()
    exif[0x0112] = int(rng.integers(1, 9))
    return _saved(Image.fromarray(pixels), exif=exif)


def _pixels(file, orientation):
    image = Image.open(io.BytesIO(file))
    pixels = np.atleast_3d(ImageOps.exif_transpose(image) if orientation == "upright" else image)
    return pixels / np.iinfo(pixels.dtype).max


def _mask_file(rng, size):
    kind = rng.choice(["grey", "deep", "palette", "colours"])
    if kind == "colours":
        colours = rng.integers(256, size=[*size, 3], dtype=np.uint8)
        return _saved(Image.fromarray(colours)), colours @ np.array([0x10000, 0x100, 1])
    count = {"grey": 256, "deep": 2**16, "palette": rng.choice([2, 4, 16, 256])}[kind]
    classes = rng.integers(count, size=size)
    image = Image.fromarray(classes.astype(np.uint16 if kind == "deep" else np.uint8))
    if kind == "palette":
        image.putpalette(rng.bytes(3 * count))
    return _saved(image), classes


def _box(rng, size):
    """Its edges lie between those of pixels, so rounding cannot decide whether a crop leaves any of it."""
    (top, bottom), (left, right) = (sorted(rng.choice(side + 1, 2, replace=False) - 0.5) for side in size)
    return top, left, bottom, right


class _Layout:
    """What a crop keeps of an image, and where the resize puts it."""

    def __init__(self, size, fraction, fit):
        self.size, target = np.array(size), np.array([HEIGHT, WIDTH])
        self.margin = ((self.size - self.size * fraction) / 2).astype(int)
        self.kept = self.size - 2 * self.margin
        self.offset, self.placed = np.zeros(2, int), target
        if fit == "pad":  # in float32, as tf.image.resize_with_pad
            kept = self.kept.astype(np.float32)
            sides = np.maximum(kept / (kept / target.astype(np.float32)).max(), 1)
            self.offset, self.placed = np.maximum((target - sides) / 2, 0).astype(int), sides.astype(int)

    def _centres(self, axis):
        scale = np.float32(self.kept[axis] / self.placed[axis])
        return (np.arange(self.placed[axis], dtype=np.float32) + np.float32(0.5)) * scale

    def _padded(self, values, filler):
        margins = np.stack([self.offset, [HEIGHT, WIDTH] - self.offset - self.placed], axis=1).tolist()
        return np.pad(values, margins + [[0, 0]] * (values.ndim - 2), constant_values=filler).tolist()

    def image(self, pixels):
        for axis in (0, 1):
            known = np.arange(self.kept[axis])
            weights = np.array([np.interp(self._centres(axis) - 0.5, known, known == i) for i in known]).T
            pixels = np.tensordot(weights, pixels.take(self.margin[axis] + known, axis), (1, axis)).swapaxes(0, axis)
        return self._padded(pixels, 0)

    def mask(self, classes):
        return self._padded(
            classes[np.ix_(*(self.margin[a] + self._centres(a).astype(int) for a in (0, 1)))], PAD_VALUE
        )

    def boxes(self, boxes):
        clipped = np.clip(np.reshape(boxes, [-1, 2, 2]) - self.margin, 0, self.kept)
        with_area = clipped[(clipped[:, 1] > clipped[:, 0]).all(axis=1)]
        return (self.offset + with_area * self.placed / self.kept).reshape(-1, 4).tolist()
