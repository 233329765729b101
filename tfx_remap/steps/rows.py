"""The value that steps pass on: one feature of a batch of rows."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

import tensorflow as tf

from tfx_remap.errors import RemapError

AnyTensor = Any
"""A dense, sparse or ragged tensor."""


@dataclass(frozen=True)
class Survivors:
    """Which of a list's first elements are left. Parallel lists are kept in step with it."""

    first_splits: tf.Tensor
    positions: tf.Tensor
    skipped: tf.Tensor | None = None
    """If what each row has left is one unbroken run, how many elements came before it."""


@dataclass(frozen=True)
class ImageFiles:
    """What the headers of encoded images say, and what `decode_image` was told to make of it."""

    orientation: Literal["upright", "stored"] | None
    codes: tf.Tensor | None
    """Each image's EXIF orientation. None if images stay as they are stored."""
    is_16_bit: tf.Tensor


@dataclass(frozen=True)
class View:
    """What each image shows of its original. Boxes and masks follow it."""

    original_size: tf.Tensor
    """[images, 2]: height and width."""
    window: tf.Tensor
    """[images, 4]: top, left, height and width, in the original's pixels."""
    frame: tf.Tensor | None = None
    """[images, 4]: where the window lies in a padded image, in that image's pixels. None if it fills the image."""
    files: ImageFiles | None = None


@dataclass(frozen=True)
class Undecoded:
    """Images of mixed size cannot share a tensor, so decoding and cropping wait for `resize`."""

    channels: int
    files: ImageFiles
    crops: tuple[float, ...] = ()


@dataclass(frozen=True)
class Rows:
    values: tf.Tensor
    """[rows, ...] for a fixed shape. For a list, [elements, ...] of all rows in order."""
    splits: tf.Tensor | None = None
    """Where each row's elements start, with the total at the end. None for a fixed shape."""
    at_most_one: bool = False
    """Whether a list is one value that may be missing."""
    survivors: Survivors | None = None
    id_count: int | None = None
    """The values are ids below this number."""
    padding_id: int | None = None
    """The id that no value is given."""
    one_element: bool = False
    """Whether a fixed shape is one vector a row, rather than a list of numbers."""
    view: View | None = None
    undecoded: Undecoded | None = None
    step_lengths: tf.Tensor | None = None
    """For a feature list, how many elements each step had. Only one is right."""

    @classmethod
    def from_batch(cls, tensor: AnyTensor, at_most_one: bool = False) -> "Rows":
        if not tensor.shape.rank:
            raise RemapError("its tensor has no known batch axis. Batch it, or set its shape with tf.ensure_shape.")
        if isinstance(tensor, tf.SparseTensor) and tensor.shape.rank == 2:
            return cls(tensor.values, _places(tensor.indices[:, 0], tf.range(tensor.dense_shape[0] + 1)), at_most_one)
        if isinstance(tensor, tf.RaggedTensor) and None not in tensor.shape[2:]:
            values = tensor.values.to_tensor() if tensor.ragged_rank > 1 else tensor.values
            return cls(values, tf.cast(tensor.row_splits, tf.int64), at_most_one)
        if isinstance(tensor, tf.RaggedTensor) and tensor.ragged_rank == 2 and None not in tensor.shape[3:]:
            steps = tensor.values
            values = steps.to_tensor(shape=[None, 1, *steps.shape[2:]])[:, 0]
            return cls(values, tf.cast(tensor.row_splits, tf.int64), step_lengths=steps.row_lengths())
        if isinstance(tensor, tf.SparseTensor | tf.RaggedTensor):
            raise RemapError("it is a list of lists. Steps take one list a row: flatten it first.")
        return cls(tensor)

    @classmethod
    def from_row(cls, tensor: AnyTensor) -> "Rows":
        """A batch of one."""
        if isinstance(tensor, tf.SparseTensor) and tensor.shape.rank == 1:
            tensor = tensor.values
        elif isinstance(tensor, tf.SparseTensor | tf.RaggedTensor):
            raise RemapError("it is a list of lists. If that is a batch, pass batched=True.")
        if tensor.shape.rank and tensor.shape[0] is None and tensor.shape.rank < 3:
            return cls(tensor, tf.stack([0, count(tensor)]))
        return cls.from_batch(tf.expand_dims(tensor, 0))

    @classmethod
    def from_lengths(cls, values: tf.Tensor, lengths: tf.Tensor) -> "Rows":
        return cls(values, tf.pad(tf.cumsum(tf.cast(lengths, tf.int64)), [[1, 0]]))

    @property
    def dtype(self) -> tf.DType:
        return self.values.dtype

    @property
    def is_list(self) -> bool:
        return self.splits is not None

    @property
    def is_one_value(self) -> bool:
        return not (self.is_list or self.one_element) and self.values.shape[1:].as_list() in ([], [1])

    @property
    def element_shape(self) -> list[Any]:
        return self.values.shape[1 if self.is_list or self.one_element else 2 :].as_list()

    @property
    def row_splits(self) -> tf.Tensor:
        return self.as_list().splits

    def lengths(self) -> tf.Tensor:
        splits = self.row_splits
        return splits[1:] - splits[:-1]

    def owners(self) -> tf.Tensor:
        """Each element's row."""
        return tf.ragged.row_splits_to_segment_ids(self.row_splits)

    def positions(self) -> tf.Tensor:
        """Each element's place in its row."""
        return tf.ragged.range(tf.cast(self.lengths(), tf.int32)).values

    def replace(self, **changes: Any) -> "Rows":
        return dataclasses.replace(self, **changes)

    def with_values(self, values: tf.Tensor, id_count: int | None = None, padding_id: int | None = None) -> "Rows":
        """The same rows, with a new value for each old one."""
        return self.replace(values=values, id_count=id_count, padding_id=padding_id)

    def with_vectors(self, vectors: tf.Tensor) -> "Rows":
        """The same rows, with a vector for each old value. One value a row gives [rows, width]."""
        if self.is_one_value and vectors.shape.rank == 3:
            vectors = tf.squeeze(vectors, 1)
        return self.with_values(vectors).replace(one_element=self.one_element or self.is_one_value)

    def as_list(self) -> "Rows":
        if self.is_list:
            return self
        size = tf.shape(self.values, tf.int64)
        splits, values = tf.range(size[0] + 1), self.values
        if values.shape.rank > 1 and not self.one_element:
            splits *= size[1]
            values = tf.reshape(values, tf.concat([[size[0] * size[1]], size[2:]], 0))
            values.set_shape([None, *self.element_shape])
        at_most_one = self.is_one_value or self.one_element
        return self.replace(values=values, splits=splits, at_most_one=at_most_one, one_element=False)

    def flattened(self) -> "Rows":
        """A list of single values."""
        rows = self.as_list()
        if not rows.element_shape:
            return rows
        width = tf.reduce_prod(tf.shape(rows.values, tf.int64)[1:])
        return Rows(
            tf.reshape(rows.values, [-1]), rows.splits * width, id_count=rows.id_count, padding_id=rows.padding_id
        )

    def as_files(self) -> "Rows":
        """With one string for each file: that of each row, or of each element of a list."""
        return self.with_values(tf.reshape(self.values, [-1])) if self.is_one_value else self.flattened()

    def keep(self, wanted: tf.Tensor) -> "Rows":
        """Only the elements at which the flat mask `wanted` is true."""
        rows = self.as_list()
        kept = tf.reshape(tf.where(wanted), [-1])
        return rows._taken(tf.gather(rows.values, kept), _places(kept, rows.splits), kept)

    def keep_run(self, skipped: tf.Tensor, most: tf.Tensor | int) -> "Rows":
        """Up to `most` elements of each row, after the first `skipped`. Unlike `keep`, it never visits the others."""
        rows = self.as_list()
        starts = tf.minimum(rows.row_splits[:-1] + skipped, rows.row_splits[1:])
        ends = tf.minimum(starts + most, rows.row_splits[1:])
        runs = _runs(rows.values, starts, ends)
        return rows._taken(runs.values, runs.row_splits, tf.ragged.range(starts, ends).values, skipped)

    def _taken(self, values: tf.Tensor, splits: tf.Tensor, kept: tf.Tensor, skipped: tf.Tensor | None = None) -> "Rows":
        if earlier := self.survivors:
            survivors = Survivors(earlier.first_splits, tf.gather(earlier.positions, kept))
        else:
            survivors = Survivors(self.splits, kept, skipped)
        return self.replace(values=values, splits=splits, survivors=survivors)

    def widened(self) -> "Rows":
        """Narrow numbers as the int64 or float32 that holds them exactly."""
        if self.dtype in (tf.float16, tf.bfloat16):
            return self.replace(values=tf.cast(self.values, tf.float32))
        if self.dtype == tf.bool or (self.dtype.is_integer and self.dtype.size < 8):
            return self.replace(values=tf.cast(self.values, tf.int64))
        return self

    def to_batch(self) -> AnyTensor:
        if not self.is_list:
            return self.values
        return tf.RaggedTensor.from_row_splits(self.values, self.splits, validate=False)

    def to_row(self) -> tf.Tensor:
        return self.values if self.is_list else tf.squeeze(self.values, 0)

    def to_stored(self) -> AnyTensor:
        """As tft stores it under one name: dense, or sparse with a list's elements laid flat."""
        if not self.is_list:
            return self.values
        flat = self.flattened()
        indices, values, shape = tf.raw_ops.RaggedTensorToSparse(
            rt_nested_splits=[flat.splits], rt_dense_values=flat.values
        )
        return tf.SparseTensor(indices, values, shape)


def _runs(values: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.RaggedTensor:
    """values[start:end] for each pair, which must not overlap. Five times as fast as a gather of their elements."""
    cuts = tf.pad(tf.reshape(tf.stack([starts, ends], 1), [-1]), [[1, 0]])
    (splits,), taken = tf.raw_ops.RaggedGather(
        params_nested_splits=[cuts],
        params_dense_values=values,
        indices=tf.range(1, 2 * count(starts) + 1, 2),  # the pieces between the runs are the even ones
        OUTPUT_RAGGED_RANK=1,
    )
    return tf.RaggedTensor.from_row_splits(taken, splits, validate=False)


def _places(ordered: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """tf.searchsorted for vectors, in fewer ops. Each op is traced, saved and loaded for every list of a spec."""
    found = tf.raw_ops.LowerBound(
        sorted_inputs=tf.expand_dims(ordered, 0), values=tf.expand_dims(values, 0), out_type=tf.int64
    )
    return tf.squeeze(found, 0)


def count(tensor: tf.Tensor) -> tf.Tensor:
    return tf.shape(tensor, tf.int64)[0]
