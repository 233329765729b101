"""The vocabularies in a graph that tft saved. It records neither their buckets nor who uses them."""

import dataclasses
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft

from tfx_remap import paths
from tfx_remap.errors import show
from tfx_remap.graph.saved_model import SavedGraph
from tfx_remap.steps import vocabulary_file
from tfx_remap.steps.vocabulary_file import VocabularyFile

_TFT_SCOPE = re.compile(r"(.*/)?apply_vocab[^/]*/")
_SPEC_SCOPE = re.compile(r"(.*/)?remap(_\d+)?/[^/]*__vocabulary[^/]*/")
_UNKNOWN_DEFAULT = (
    "gives unknown values an id that is neither negative nor a bucket's, which Remap cannot keep. If its file is "
    "truncated, restore it"
)


@dataclass
class Earlier:
    file: VocabularyFile
    outputs: set[str]
    inputs: set[str]
    doubt: str | None = None
    """Why its ids cannot be continued."""


def id_lookups(saved: SavedGraph) -> list[tf.Operation]:
    operations = saved.graph.get_operations()
    return [op for op in operations if op.type == "LookupTableFindV2" and op.outputs[0].dtype == tf.int64]


def vocabularies(graph_dir: str, scratch: str, with_spec: bool) -> list[Earlier]:
    """Those of tft's analyzers, and `with_spec` those of a `Spec.preprocessing_fn`, written again under `scratch`."""
    saved = SavedGraph(graph_dir)
    assets = os.path.join(graph_dir, "transform_fn", "assets")
    files = {path: paths.read_bytes(path) for path in paths.children(assets)} if tf.io.gfile.exists(assets) else {}
    behind = {output: saved.upstream(saved.output_tensors(output)) for output in saved.outputs}
    found: dict[tuple[str, int | None], Earlier] = {}
    for number, lookup in enumerate(id_lookups(saved)):
        of_spec = _SPEC_SCOPE.match(lookup.name) if with_spec else None
        scope = of_spec or _TFT_SCOPE.match(lookup.name)
        if not scope or not (tokens := _tokens_of(saved, lookup)):
            continue
        inside = [op for op in saved.graph.get_operations() if op.name.startswith(scope[0])]
        outputs = {output for output, ops in behind.items() if lookup.name in ops}
        inputs = saved.inputs_behind([lookup.name])
        name = _asset_name(files, tokens, {*outputs, *inputs}) or lookup.name
        buckets, folder = _buckets_of(saved, lookup, inside, len(tokens)), os.path.join(scratch, str(number))
        if of_spec:
            is_integer = any(op.type == "AsString" for op in inside)
            file = vocabulary_file.rewrite(folder, name, tokens, buckets or 0, is_integer)
        else:
            is_integer = lookup.inputs[1].dtype != tf.string
            file = vocabulary_file.write(folder, name, pa.array(tokens, pa.large_binary()), buckets or 0, is_integer)
            file = dataclasses.replace(file, skips_odd_tokens=bool(buckets))
        doubt = _UNKNOWN_DEFAULT if buckets is None else _size_doubt(graph_dir, saved, scope[0], outputs, file.size)
        # Features that share a spec's vocabulary have the same ids, though only some may use its buckets.
        earlier = found.setdefault((name, None if of_spec else buckets), Earlier(file, set(), set(), doubt))
        earlier.file = max(earlier.file, file, key=lambda candidate: candidate.buckets)
        earlier.outputs |= outputs
        earlier.inputs |= inputs
    return list(found.values())


def _tokens_of(saved: SavedGraph, lookup: tf.Operation) -> list[bytes] | None:
    """The table's keys in the order of their ids, if its values are ids."""
    table = saved.table_behind(lookup)
    if table is None:
        return None
    keys, ids = (part.numpy() for part in table)
    if not np.array_equal(np.sort(ids), np.arange(len(ids))):
        return None
    return [key if isinstance(key, bytes) else b"%d" % key for key in keys[np.argsort(ids)]]


def _buckets_of(saved: SavedGraph, lookup: tf.Operation, inside: list[tf.Operation], size: int) -> int | None:
    """Unknown values are hashed beside the lookup, or get the table's default. None if that is not understood."""
    for op in inside:
        if op.type == "StringToHashBucketFast":
            return int(op.get_attr("num_buckets"))
    default = saved.constant(lookup.inputs[2])
    return None if default is None else 1 if default == size else 0 if default < 0 else None


def _size_doubt(graph_dir: str, saved: SavedGraph, scope: str, outputs: set[str], size: int) -> str | None:
    """The schema has the range of any output that is the ids themselves, which bears out lines and buckets alike."""
    for feature in tft.TFTransformOutput(graph_dir).transformed_metadata.schema.feature:
        is_ids = feature.name in outputs and saved.copies(feature.name)[-1].name.startswith(scope)
        if is_ids and feature.int_domain.is_categorical and feature.int_domain.max + 1 != size:
            return (
                f"has {size:,} ids, but its schema gives {show(feature.name)} {feature.int_domain.max + 1:,}. "
                "Its file is truncated or edited: restore it"
            )
    return None


def _asset_name(files: Mapping[str, bytes], tokens: list[bytes], likely: set[str]) -> str | None:
    text = b"\n".join([*tokens, b""])
    names = [os.path.basename(path) for path, content in files.items() if content == text]
    return next((name for name in names if name in likely), names[0] if len(names) == 1 else None)
