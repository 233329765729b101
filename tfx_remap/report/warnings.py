"""What is probably a mistake, though no value is wrong. The report starts with it, and a run ends with it."""

import collections
import math
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from tfx_remap.errors import listing, show
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.report.tally import MOST_LISTED_CLASSES, Tally

_MOST_OF_A_KIND = 5
_MOST_CLASSES = 100_000
_MOST_TOKENS = 500
_LARGEST_GROWTH = 4


def find(graph: TransformGraph, report: Mapping[str, Any], whole: Tally, afresh: Collection[str]) -> list[str]:
    classes = dict(_classes(graph, whole))
    kinds = [
        _mostly_unknown(report),
        _near_twins(classes),
        _empty_classes(graph, classes, report),
        _left_out(whole),
        _quoted_numbers(whole),
        _afresh(afresh),
        _outgrown(graph, whole),
        graph.manifest.warnings,
    ]
    warnings = []
    for found in map(list, kinds):
        warnings += found[:_MOST_OF_A_KIND]
        if len(found) > _MOST_OF_A_KIND:
            warnings[-1] += f" The same goes for {len(found) - _MOST_OF_A_KIND:,} more."
    return warnings


def _mostly_unknown(report: Mapping[str, Any]) -> Iterator[str]:
    for split, counts in report["splits"].items():
        for entry in counts["unknown"]:
            if entry["rate"] > 0.5:
                yield (
                    f"Feature {show(entry['feature'])}, {entry['step']}: {entry['rate']:.0%} of the values in split "
                    f"{show(split)} are unknown, such as {listing(item['value'] for item in entry['commonest'][:3])}. "
                    "Check their spelling and type."
                )


def _classes(graph: TransformGraph, whole: Tally) -> Iterator[tuple[str, list[bytes]]]:
    """A label's classes, and the commonest values of any other vocabulary of text."""
    for name, feature in graph.spec.outputs.items():
        is_label = name in graph.spec.labels
        if feature.vocabulary:
            file = graph.manifest.vocabularies[str(feature.vocabulary.name)]
            found: Iterable[Any] = [] if file.is_integer else file.read(_MOST_CLASSES if is_label else _MOST_TOKENS)
        else:
            found = whole.values.get(("after", name), ())
        yield name, [value for value in found if isinstance(value, bytes)]


def _near_twins(classes: Mapping[str, list[bytes]]) -> Iterator[str]:
    for name, values in classes.items():
        spellings = collections.defaultdict(list)
        for value in values:
            plain = unicodedata.normalize("NFKC", value.decode(errors="surrogateescape")).casefold()
            spellings["".join(plain.split())].append(value)
        if twins := next((group for group in spellings.values() if len(group) > 1), None):
            yield (
                f"Feature {show(name)} keeps {listing(twins)} apart, though they differ only in case, spaces or "
                "Unicode form. If they are one class, merge them with `clean_text` or `relabel`."
            )


def _empty_classes(
    graph: TransformGraph, classes: Mapping[str, list[bytes]], report: Mapping[str, Any]
) -> Iterator[str]:
    for label in graph.spec.labels:
        if any(not value.strip() for value in classes[label]):
            yield (
                f"The label {show(label)} has an empty class: blank text. If it stands for no label, remove such rows "
                "with `drop_rows`."
            )
        counted = report["splits"].get("train", {}).get("labels", {}).get(label, {}).get("after", [])
        ids = {entry["id"] for entry in counted if "id" in entry}
        if ids and len(counted) < MOST_LISTED_CLASSES:  # past that, the list is cut short
            file = graph.manifest.vocabularies[str(graph.spec.outputs[label].vocabulary.name)]  # type: ignore[union-attr]
            if absent := [value for i, value in enumerate(file.read()) if value is not None and i not in ids]:
                yield f"The label {show(label)} has an empty class: no row in split 'train' is {listing(absent)}."


def _left_out(whole: Tally) -> Iterator[str]:
    if whole.unread:
        yield (
            f"The data has {listing(sorted(whole.unread))}, which the schema lacks, so it is not stored. Add it to the "
            "schema to keep it."
        )


def _quoted_numbers(whole: Tally) -> Iterator[str]:
    if names := sorted(key[1] for key in whole.totals if key[0] == "numerals" and not whole.totals["words", key[1]]):
        yield (
            f"The numbers of {listing(names)} are in quotes, so they are stored as text. Name the type that you want "
            "under `read: {types: ...}`."
        )


def _afresh(afresh: Collection[str]) -> Iterator[str]:
    if afresh:
        yield f"previous_graph has nothing for {listing(afresh)}, which is learnt afresh."


def _outgrown(graph: TransformGraph, whole: Tally) -> Iterator[str]:
    for name, feature in graph.spec.outputs.items():
        if not (size := whole.totals["file_bytes", name]):
            continue
        shape = graph.manifest.element_shapes.get(name) or getattr(graph.stored_features.get(name), "shape", [])
        stored = whole.totals["stored_bytes", name] or 4 * math.prod(shape) * whole.totals["files", name]
        if stored > _LARGEST_GROWTH * size:
            form, remedy = {
                None: ("numbers", "Give the feature `store: jpeg`, or `store: png` to lose no detail."),
                "png": ("PNG", "`store: jpeg` is smaller, if you can spare some detail."),
                "jpeg": ("JPEG", "`store` cannot help: `resize` them to fewer pixels."),
            }[feature.store]
            yield (
                f"The images of {show(name)} are stored as {form}, at {stored / size:.0f} times the size of their "
                f"files. {remedy}"
            )
