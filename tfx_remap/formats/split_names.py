"""Reads the splits from the names of files and folders, where those are plain."""

import itertools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tfx_remap.errors import RemapError, shorten

TRAIN = "train"
_SPLITS = {
    **{word: word for word in (TRAIN, "eval", "validation", "valid", "val", "dev", "test")},
    "training": TRAIN,
    "testing": "test",
    "evaluation": "eval",
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_JOINED_ENDING = re.compile(r"(?<=.)(set|data)$")
# Words that say nothing of what a file holds.
_FILLERS = frozenset(
    {"of", "part", "shard", "set", "data", "gz", "csv", "tsv", "txt", "json", "jsonl", "ndjson", "parquet", "pq"}
    | {"snappy", "tfrecord", "tfrecords", "tfrec", "record"}
)


class _Mention(NamedTuple):
    """A split's word in one name, such as `val` in `pets_val.record`."""

    split: str
    before: tuple[str, ...]
    after: tuple[str, ...]
    may_be_class: bool

    @property
    def is_bare(self) -> bool:
        return not self.before and not self.after


def splits_of(places: Sequence[str], image_folders: Collection[str], beside_named: bool = False) -> list[str]:
    """The split of each file or folder of images. `beside_named` says that other rows already have theirs."""
    parts = [place.split("/") for place in places]
    levels = zip(*(names[:-1] for names in parts), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    found = [_mentions(names[shared:], place in image_folders) for place, names in zip(places, parts, strict=True)]
    if not beside_named and _are_one_split(found):
        return [TRAIN] * len(places)
    everywhere = set(itertools.chain.from_iterable(found))
    shapes = {(mention.split, bool(mention.before), bool(mention.after)) for mention in everywhere}
    splits = []
    for place, mentions in zip(places, found, strict=True):
        if not (split := _plain_split(mentions, shapes)):
            raise _unclear(place, places, found)
        splits.append(split)
    return splits


def _mentions(names: list[str], holds_images: bool) -> list[_Mention]:
    mentions: list[_Mention] = []
    for depth, name in enumerate(names, 1):
        is_class_folder = holds_images and depth == len(names)
        if is_class_folder and mentions:
            break
        words = [_JOINED_ENDING.sub("", word.lower()) for word in _WORD.findall(name)]
        words = [word for word in words if word not in _FILLERS]
        for i, word in enumerate(words):
            if split := _SPLITS.get(word):
                # A train is also a vehicle, and `test_tube` a class of ImageNet.
                may_be_class = "=" in name or (is_class_folder and (split == TRAIN or len(words) > 1))
                mentions.append(_Mention(split, tuple(words[:i]), tuple(words[i + 1 :]), may_be_class))
    return mentions


def _are_one_split(found: list[list[_Mention]]) -> bool:
    if len({frozenset(mention.split for mention in mentions) for mentions in found}) <= 1:
        return True
    mentions = set(itertools.chain.from_iterable(found))
    wordings = {(mention.before, mention.after) for mention in mentions}
    differ_only_in_split = len(wordings) < len({(mention.split, mention.before, mention.after) for mention in mentions})
    return not all(found) and all(mention.may_be_class for mention in mentions) and not differ_only_in_split


def _plain_split(mentions: list[_Mention], shapes: set[tuple[str, bool, bool]]) -> str | None:
    if bare := [mention.split for mention in mentions if mention.is_bare]:
        return None if TRAIN in bare and len(set(bare)) > 1 else bare[0]
    if len({mention.split for mention in mentions}) != 1:
        return None
    # `dev_ops` is no split, unless another split is named in the same manner.
    split, before, after, _ = mentions[0]
    has_twin = any(other != split and shape == [bool(before), bool(after)] for other, *shape in shapes)
    return split if split == TRAIN or has_twin else None


def _unclear(place: str, places: Sequence[str], found: list[list[_Mention]]) -> RemapError:
    is_named = bool(found[places.index(place)])
    others = [other for other, mentions in zip(places, found, strict=True) if bool(mentions) != is_named]
    others += [other for other in places if other != place]
    beside = f", beside {shorten(others[0], 150)}" if others else ""
    return RemapError(
        f"The names do not make plain which split {shorten(place, 150)} belongs to{beside}. Name the splits, with "
        '`--input train=PATH --input test=PATH` or `input={"train": ..., "test": ...}`. '
        "Naming `train` alone makes one split of all its files."
    )
