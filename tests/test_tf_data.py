import numpy as np
import pytest
import tensorflow as tf
from helpers import picture, plain, spec_of

from tfx_remap import RemapError, Spec

SWAP = spec_of("relabel: {mapping: {0: 1, 1: 0}}")


def mapped(elements, function, batch=None):
    dataset = tf.data.Dataset.from_tensor_slices(elements)
    return list((dataset.batch(batch) if batch else dataset).map(function))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "bool", "float32", "float64"])
@pytest.mark.parametrize("batch", [None, 2])
def test_bare_tensors(dtype, batch):
    assert np.ravel(mapped(np.array([0, 1], dtype), SWAP.as_function(), batch)).tolist() == [1, 0]


def test_other_features_pass_through_as_they_are():
    elements = {"x": [0], "image": np.ones([1, 2, 2, 3], "uint8"), "nested": {"a": [1]}}
    (row,) = mapped(elements, SWAP.as_function())
    assert (plain(row["x"]), row["image"].dtype, plain(row["nested"]["a"])) == (1, tf.uint8, 1)
    ((image, label),) = mapped((elements["image"], [0]), SWAP.as_function(names=("image", "x")))
    assert (image.shape, plain(label)) == ([2, 2, 3], 1)


def test_a_shape_is_one_row_or_a_batch_as_told():
    values = tf.range(1, 7)
    assert plain(spec_of("strip: {every: 3}").as_function(batched=False)(values)) == [1, 2, 4, 5]
    assert plain(spec_of("strip: {every: 3}").as_function(batched=True)(values)) == [[v] for v in range(1, 7)]


def test_rows_of_varying_length():
    rows = (
        tf.data.Dataset.range(4)
        .map(tf.range)
        .map(spec_of("strip: {indices: [0]}", "fill_missing: {value: 9}").as_function(batched=False))
    )
    assert [plain(row) for row in rows] == [[9], [9], [1], [1, 2]]


@pytest.mark.parametrize("batch", [None, 2])
def test_from_file_names_to_images_and_labels(tmp_path, batch):
    for name, shade in (("ants", 0), ("bees", 255)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.png").write_bytes(picture(np.full([3 + shade, 5], shade)))
    spec = Spec.from_text("""
    files: {image: path}
    features:
      image: {steps: [decode_image, resize: {size: [2, 2]}]}
      label: {from: path, steps: [path_part: {index: -2}, vocabulary: {values: [ants, bees]}]}
    """)
    names = tf.data.Dataset.list_files(f"{tmp_path}/*/*.png", shuffle=False)
    dataset = (names.batch(batch) if batch else names).map(spec.as_function(outputs=("image", "label")))
    images, labels = next(iter(dataset if batch else dataset.batch(2)))
    assert (images.shape, plain(images[:, 0, 0, 0]), plain(labels)) == ([2, 2, 2, 3], [0, 1], [0, 1])


def test_augmentation_is_seeded_fresh_each_epoch_and_only_in_training():
    spec = Spec(augment={"image": [{"random_brightness": {"max_delta": 0.3}}]})
    images = tf.data.Dataset.from_tensors({"image": np.full([2, 2, 3], 128, "uint8")}).repeat(8)

    def epochs(**options):
        dataset = images.map(spec.as_function(**options))
        assert dataset.element_spec["image"] == tf.TensorSpec([2, 2, 3], tf.uint8)
        return [[int(row["image"][0, 0, 0]) for row in dataset] for _ in range(2)]

    first, second = epochs(training=True, seed=1)
    assert first != second
    assert len(set(first)) > 4
    assert [first, second] == epochs(training=True, seed=1)
    assert epochs() == [[128] * 8] * 2


def test_a_label_of_zero_is_checked_like_any_other():
    with pytest.raises(tf.errors.InvalidArgumentError, match="not in the mapping"):
        mapped([0], spec_of("relabel: {mapping: {1: 0}}", labels=["x"]).as_function())


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: spec_of("vocabulary").as_function(), "learnt from the data"),
        (lambda: spec_of("strip: {every: 2}").as_function(), "batched=True"),
        (lambda: spec_of(drop_rows={"x": [1]}).as_function(), "drop_rows"),
        (lambda: spec_of(max_bad_rows=0.1).as_function(), "max_bad_rows"),
        (lambda: spec_of(files={"x": "path"}).preprocessing_fn, "files"),
        (lambda: mapped(([0], [1]), SWAP.as_function()), "names="),
        (lambda: mapped({"X": [0]}, SWAP.as_function()), "Did you mean 'X'"),
        (lambda: mapped([0], SWAP.as_function(outputs=["y"])), "no output 'y'"),
    ],
)
def test_what_cannot_be_honoured_is_refused(action, message):
    with pytest.raises(RemapError, match=message):
        action()
