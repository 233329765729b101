"""Which files an input holds, and which split each belongs to."""

import contextlib
import os
import re
import signal

import pytest
from click.testing import CliRunner
from helpers import REPO, snippets, stored

from tfx_remap import RemapError, load, run
from tfx_remap.cli import main
from tfx_remap.formats import discovery
from tfx_remap.spec.reading import Reading


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def find(names, given=".", **options):
        for name in names.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        splits = {}
        for source in discovery.find(given, **options):
            splits.setdefault(source.split, []).extend(map(os.path.relpath, source.files))
        return {split: " ".join(sorted(files)) for split, files in splits.items()}

    return find


@pytest.mark.parametrize(
    "splits",
    [
        {"train": "train.csv", "test": "test.csv"},
        {"train": "train/a.csv", "test": "test.csv"},
        {"train": "Training/a.csv", "test": "Testing/blood_test.csv"},
        {"train": "pets_train.record", "val": "pets_val.record"},
        {"train": "toy-train.tfrecord-00000-of-00001", "test": "toy-test.tfrecord-00000-of-00001"},
        {"train": "train_jan.csv train_part2.csv", "test": "test_mar.csv", "dev": "dev.tsv"},
        {"train": "TrainData.csv", "test": "testset.csv"},
        {"train": "2020/train/a.csv 2021/train/a.csv", "eval": "2020/eval/a.csv"},
        {"train": "split=train/part-0.snappy.parquet", "test": "split=test/part-0.snappy.parquet"},
        {"train": "Split-train/x", "holdout": "Split-holdout/y.gz"},
        {"val": "val.csv", "test": "test.csv"},
        {"train": "test.csv"},
        {"train": "blood_test_1.csv urine_test_1.csv"},
        {"train": "contest.csv device.csv evaluate.txt part-00000"},
        {"train": "by=bus/a.parquet by=train/a.parquet"},
    ],
    ids=str,
)
def test_plain_names(found, splits):
    assert found(" ".join(splits.values())) == splits


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("train2017/1.jpg val2017/2.jpg", {"train": "train2017", "val": "val2017"}),
        ("train_images/1.jpg test_images/2.jpg", {"train": "train_images", "test": "test_images"}),
        ("bus/1.jpg test_tube/2.jpg train/3.jpg", {"train": "bus test_tube train"}),
        ("train/train/1.jpg test/train/2.jpg", {"train": "train/train", "test": "test/train"}),
        ("images/train/1.jpg images/val/2.jpg labels/val/2.txt", {"train": "images/train", "val": "images/val"}),
    ],
)
def test_folders_of_images_are_splits_or_classes(found, names, splits):
    assert found(names) == splits


@pytest.mark.parametrize("given", [["d/train", "d/test"], "d/*", "d/*/*.csv", ["d/train/a.csv", "d/test/a.csv"], "d"])
def test_every_way_to_give_two_folders(found, given):
    names = "d/train/a.csv d/test/a.csv d/README.md d/_temporary/a.csv"
    assert found(names, given) == {"train": "d/train/a.csv", "test": "d/test/a.csv"}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("sales.csv dev_ops.csv", "dev_ops.csv.*--input train=PATH"),
        ("train.csv dev_ops.csv", "dev_ops.csv.*--input train=PATH"),
        ("train/a.csv holdout/a.csv", "holdout.*--input train=PATH"),
        ("train/a.csv train/test.csv val/a.csv", "test.csv.*--input train=PATH"),
        ("trainval.csv test.csv", "trainval.csv"),
        ("train/1.jpg test/1.jpg extra/1.jpg", "extra"),
        ("Split-train/a.gz more.csv", "more.csv"),
        ("a.csv b.xlsx", "b.xlsx.*read: {format"),
        ("a.csv 1.png", "both images and data"),
        ("a.parquet _delta_log/0.json", "Delta table"),
        (" ".join(f"{v}/dataset_info.json {v}/t-train.tfrecord-0-of-1" for v in "12"), "several TFDS"),
        ("1.png 2.ppm", "2.ppm is an image"),
        ("README.md", "holds no"),
    ],
)
def test_the_rest_is_refused(found, names, message):
    with pytest.raises(RemapError, match=message):
        found(names)


def test_the_caller_names_the_splits(found):
    names = "d/sales.csv d/dev_ops.csv test.csv"
    assert found(names, {"train": "d", "later": ["test.csv"]}) == {
        "train": "d/dev_ops.csv d/sales.csv",
        "later": "test.csv",
    }
    with pytest.raises(RemapError, match=r"test\.csv is in both"):
        found(names, {"train": ".", "test": "test.csv"})
    with pytest.raises(RemapError, match="cannot name a split"):
        found(names, {"../up": "d"})


def test_what_is_no_data_is_passed_over(found):
    tfds = "toy-train.tfrecord-00000-of-00001 toy-extra.tfrecord-00000-of-00001"
    others = "dataset_info.json features.json label.labels.txt LICENSE notes.txt .a.crc _SUCCESS _temporary/0/a.csv"
    ours = "map.csv out/x.csv old/report/report.json old/transformed_examples/Split-train/a.gz"
    assert found(f"{tfds} {others} {ours}", ignored=["map.csv", "out"]) == dict(
        zip(["train", "extra"], tfds.split(), strict=True)
    )


def test_a_stated_format_overrides_the_names(found):
    assert found("a.dat b.json 1.png", reading=Reading(format="csv")) == {"train": "a.dat b.json"}
    (source,) = discovery.find(".", Reading(format="csv"))
    assert (source.format, source.reading.format) == ("csv", "csv")


def test_a_link_back_up_is_refused(found, tmp_path):
    (tmp_path / "again").symlink_to(tmp_path)
    with pytest.raises(RemapError, match="links to a folder that holds it"):
        found("a.csv")


def test_nothing_is_learnt_from_a_named_test_split(tmp_path):
    (tmp_path / "jan.csv").write_text("w,k\nseen,1\n")
    (tmp_path / "feb.csv").write_text("w,k\nunseen,2\n")
    splits = {"train": tmp_path / "jan.csv", "test": tmp_path / "feb.csv"}
    run({"features": {"w": {"steps": ["vocabulary"]}}}, splits, tmp_path / "out")
    assert load(tmp_path / "out").vocabulary("w") == ["seen", None]
    assert stored(tmp_path / "out", "test") == [{"w": [1], "k": [2]}]


@pytest.mark.parametrize(
    ("names", "splits"),
    re.findall(r"^\| (`[^|]+\.\w+`) \| (`train`[^|]*|Refused) \|$", (REPO / "docs/running.md").read_text(), re.M),
)
def test_the_manuals_table(found, names, splits):
    with pytest.raises(RemapError, match="Name the splits") if splits == "Refused" else contextlib.nullcontext():
        assert set(found(names.replace("`", ""))) == set(splits.replace("`", "").split())


def test_the_manuals_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "remap.yaml").write_text("features: {w: {steps: [vocabulary]}}")
    for name in ("pets", "jan", "feb"):
        (tmp_path / f"{name}.csv").write_text(f"w,k\n{name},1\n")
    handler = signal.getsignal(signal.SIGTERM)
    for line in "".join(snippets("docs/running.md", "sh")).splitlines():
        result = CliRunner().invoke(main, line.split()[1:])
        signal.signal(signal.SIGTERM, handler)
        assert result.exit_code == 0, result.output
    assert load("out").vocabulary("w") == ["pets", None]
    assert load("by_month").vocabulary("w") == ["jan", None]
    assert stored("by_month", "eval") == [{"w": [1], "k": [1]}]
