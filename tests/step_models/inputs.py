"""Random input columns, of every type and layout."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from step_models.base import ROWS, VALUES, Column, values

DTYPES = {int: tf.int64, float: tf.float32, bytes: tf.string}


@dataclasses.dataclass(frozen=True)
class Layout:
    """How the schema describes an input."""

    shape: tuple | None = None
    lengths: tuple = ()
    """Those that a row may have, if there is no fixed shape."""
    at_most_one: bool = False
    is_ragged: bool = False

    def feature(self, name, dtype):
        if self.shape is not None:
            return tf.io.FixedLenFeature(self.shape, DTYPES[dtype])
        return tf.io.RaggedFeature(DTYPES[dtype], name) if self.is_ragged else tf.io.VarLenFeature(DTYPES[dtype])


ONE_VALUE, LIST = Layout((1,)), Layout(lengths=(0, 1, 2, 3, 4, 6))
OPTIONAL = Layout(lengths=(0, 1, 1), at_most_one=True)
LAYOUTS = [
    ONE_VALUE,
    Layout(()),
    Layout((4,)),
    Layout((3, 2)),
    OPTIONAL,
    Layout(lengths=(0, 1, 1)),  # gaps, as SchemaGen describes them
    LIST,
    Layout(lengths=(0, 2, 4, 8), is_ragged=True),
]


def draw_column(random, layout, kinds=VALUES):
    dtype, draw = random.choice(kinds)
    if layout.shape is None:
        return Column(dtype, [[draw(random) for _ in range(random.choice(layout.lengths))] for _ in range(ROWS)])
    rows = np.array([draw(random) for _ in range(ROWS * math.prod(layout.shape))], object)
    return Column(dtype, rows.reshape(ROWS, *(layout.shape or [1])).tolist(), layout.shape[1:])


@values(int)
def class_id(random):
    return random.randrange(6)


@values(int)
def any_integer(random):
    return random.choice([-(2**63), 2**63 - 1, 2**24 + 1, 17031081403, -1, 0, 7, 30, 200, 5000])


@values(float)
def measurement(random):
    return random.choice([0.0, -0.0, 1.0, 3.0, random.randrange(-3, 400) / 4])


@values(float)
def id_as_float(random):
    return float(random.randrange(5))


@values(bytes)
def word(random):
    return random.choice(["a", "bb", "Red", "red", "SQUARE", " Öl ", "ΟΔΟΣ", "A\0B", "日本"]).encode()


@values(bytes)
def awkward_token(random):
    return random.choice([b"", b"a", b"a\nb", b"a\\nb", b"\r", b"\0", b"\xff\n", b"__remap__:", b"__remap__:YQpi"])


@values(bytes)
def sentence(random):
    return "".join(random.choices("abAÄß  É|,.\t\n\0", k=random.randrange(9))).encode()


@values(bytes)
def path(random):
    return random.choice([b"train/", b"/data//", b"..\\x\\"]) + random.choice([b"ants/1.jpg", b"./bees/22.jpg", b"3"])


@values(bytes)
def number_as_text(random):
    return random.choice([b"007", b" -3", b"12", b"4.0", b"0", b"+25"])
