"""Tallies to the content of report.json. docs/report.md describes it."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_remap.errors import shorten
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.report import warnings
from tfx_remap.report.tally import MOST_LISTED_CLASSES, Tally
from tfx_remap.steps import lines
from tfx_remap.steps.scope import Probe
from tfx_remap.steps.vocabulary_file import VocabularyFile

FORMAT_VERSION = 1
ROW_COUNTS = ("rows_in", "rows_out", "rows_dropped", "rows_rejected")
_MOST_VALUES = 20


def summarize(graph: TransformGraph, splits: Mapping[str, Tally], afresh: Collection[str] = ()) -> dict[str, Any]:
    """`afresh` has the keys of the states that continue nothing, though there was a previous graph."""
    order = sorted(splits, key=lambda split: (split != "train", split))
    whole = Tally()
    for split in order:
        whole.add(splits[split])
    masks = [name for name, feature in graph.spec.outputs.items() if feature.is_mask]
    names = {label: _class_names(graph, label) for label in [*graph.spec.labels, *masks]}
    report: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "splits": {split: _split(splits[split], names) for split in order},
        "mappings": [
            _mapping(graph, probe, whole)
            for probe in graph.manifest.probes
            if probe.kind == "relabel" and (probe.feature, probe.step) in whole.hits
        ],
        "vocabularies": {name: _vocabulary(file) for name, file in graph.manifest.vocabularies.items()},
        "learnt": graph.manifest.learnt,
        "images": whole.images,
        "masks": masks,
    }
    return {"warnings": warnings.find(graph, report, whole, afresh), **report}


def _split(tally: Tally, names: Mapping[str, list[bytes | None] | None]) -> dict[str, Any]:
    def totals(what: str) -> list[tuple[Any, int]]:
        return sorted(((key[1:], count) for key, count in tally.totals.items() if key[0] == what and count), key=str)

    labels = {
        label: {
            "before": _counted(tally.values.get(("before", label), after), MOST_LISTED_CLASSES),
            "after": _counted(after, MOST_LISTED_CLASSES, names[label]),
        }
        for label in names
        if (after := tally.values.get(("after", label))) is not None
    }
    return {
        **{key: tally.rows[key] for key in ROW_COUNTS},
        "labels": labels,
        "unknown": [
            {
                "feature": feature,
                "step": step,
                "count": count,
                "rate": count / tally.totals["seen", feature, step],
                "commonest": _counted(_unknown_values(tally, feature, step), _MOST_VALUES),
            }
            for (feature, step), count in totals("unknown")
        ],
        "missing": {
            name: {"count": count, "rate": count / tally.rows["rows_out"]} for (name,), count in totals("missing")
        },
        "numbers": {name: _number(tally, name) for name in sorted({*tally.ranges, *(n for (n,), _ in totals("nan"))})},
        "removed": [
            {"feature": feature, "step": step, "count": count, "rate": count / tally.totals["offered", feature, step]}
            for (feature, step), count in totals("removed")
        ],
        "rejected": [
            {"feature": feature, "step": step, "problem": problem, "count": count}
            for (feature, step, problem), count in totals("rejected")
        ],
    }


def _unknown_values(tally: Tally, feature: str, step: str) -> Counter[Any]:
    return sum((tally.values.get((kind, feature, step), Counter()) for kind in ("unknown", "refused")), Counter())


def _number(tally: Tally, name: str) -> dict[str, Any]:
    """JSON has no infinity, so that is text."""
    least, most = (x if x is None or math.isfinite(x) else str(x) for x in tally.ranges.get(name, (None, None)))
    return {"min": least, "max": most, "missing": tally.totals["missing", name], "nan": tally.totals["nan", name]}


def _vocabulary(file: VocabularyFile) -> dict[str, Any]:
    return {
        "ids": file.size,
        "unknown_ids": file.buckets,
        "padding_id": 0 if file.padding else None,
        "capacity": file.capacity,
        "used_ids": file.used,
        "continues": file.continues,
        "added": file.added,
        "first_added": _first_added(file),
    }


def _class_names(graph: TransformGraph, label: str) -> list[bytes | None] | None:
    lookups = [step for step in graph.spec.outputs[label].steps if step.looks_up]
    if lookups and lookups[-1].names_ids:
        file = graph.manifest.vocabularies[lookups[-1].state_key(label, "")]
        return [b"(padding)", *file.read()[1:]] if file.padding else file.read()
    return None


def _counted(counts: Counter[Any], most: int, names: list[bytes | None] | None = None) -> list[dict[str, Any]]:
    entries = []
    for value, count in sorted(counts.items(), key=lambda item: (-item[1], str(item[0])))[:most]:
        if names is not None and isinstance(value, int) and 0 <= value < len(names):
            entries.append(
                {"value": "(unknown)" if names[value] is None else _text(names[value]), "id": value, "count": count}
            )
        else:
            entries.append({"value": _text(value), "count": count})
    return entries


def _mapping(graph: TransformGraph, probe: Probe, whole: Tally) -> dict[str, Any]:
    """The keys come from the graph's own table, since the mapping file may have changed or gone."""
    unused = np.flatnonzero(np.unpackbits(whole.hits[probe.feature, probe.step], count=probe.unknown_ids[0]) == 0)
    shown: list[Any] = []
    if len(unused):
        queries, index = map(graph.saved.graph.get_tensor_by_name, probe.tensors)
        keys, places = graph.saved.table_behind(index.op)  # type: ignore[misc]
        found = np.flatnonzero(np.isin(places, unused[:_MOST_VALUES]))
        chosen = tf.gather(keys, found[np.argsort(places.numpy()[found])]).numpy()
        if queries.dtype.is_floating:
            chosen = chosen.view(np.float64)
        shown = [lines.unescape(key) if isinstance(key, bytes) else key for key in chosen.tolist()]
    return {
        "feature": probe.feature,
        "step": probe.step,
        "keys": probe.unknown_ids[0],
        "never_hit": len(unused),
        "first_never_hit": list(map(_text, shown)),
    }


def _first_added(file: VocabularyFile) -> list[dict[str, Any]]:
    start = file.used - file.added - (0 if file.has_unknown_lines else file.buckets)
    tokens = file.read(start + min(file.added, _MOST_VALUES))[start:] if file.added else []
    return [{"id": number, "value": _text(token)} for number, token in enumerate(tokens, start)]


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return shorten(f"[{', '.join(map(_text, value))}]")
    if isinstance(value, bytes):
        return shorten(value.decode(errors="backslashreplace"))
    return f"{value:.7g}" if isinstance(value, float) else str(value)
