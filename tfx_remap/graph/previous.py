"""The ids that an earlier graph gave out, which the next one must keep."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfx_remap import paths
from tfx_remap.errors import RemapError, listing, show
from tfx_remap.graph.manifest import Manifest
from tfx_remap.graph.saved_model import SavedGraph
from tfx_remap.graph.writer import read_asset_map
from tfx_remap.spec.model import Spec
from tfx_remap.steps import lines, vocabulary_file
from tfx_remap.steps.vocabulary import Vocabulary
from tfx_remap.steps.vocabulary_file import VocabularyFile


@dataclass
class _Candidate:
    file: VocabularyFile
    outputs: set[str]
    inputs: set[str]


def match(spec: Spec, graph_dir: str, scratch: str) -> dict[str, VocabularyFile]:
    """The earlier vocabulary behind each of the spec's: the one of its name, else of its output, else of its input."""
    candidates = _of_remap(graph_dir, scratch) if Manifest.exists(graph_dir) else _of_transform(graph_dir, scratch)
    matched = {}
    for name, step in spec.vocabularies.items():
        users = {key: feature for key, feature in spec.outputs.items() if feature.vocabulary == step}
        sources = {feature.source for feature in users.values()}
        found = (
            [c for c in candidates if c.file.name == name]
            or [c for c in candidates if c.outputs & users.keys()]
            or [c for c in candidates if c.inputs & sources and c.file.name not in spec.vocabularies]
        )
        if len(found) > 1:
            raise RemapError(
                f"The vocabulary {show(name)} could continue any of {listing(c.file.name for c in found)} "
                "in previous_graph. Set its `name` to one of them."
            )
        if found:
            _check_buckets(step, found[0].file)
            matched[name] = found[0].file
    return matched


def new_fixed_tokens(name: str, tokens: Sequence[bytes], earlier: Sequence[bytes | None]) -> list[bytes]:
    known = [token for token in earlier if token is not None]
    if list(tokens[: len(known)]) != known:
        raise RemapError(
            f"The `values` of the vocabulary {show(name)} would change the ids of previous_graph. "
            f"Start them with {listing(known)}, and add new ones at the end."
        )
    return list(tokens[len(known) :])


def _check_buckets(step: Vocabulary, earlier: VocabularyFile) -> None:
    if step.buckets and earlier.buckets and step.buckets != earlier.buckets:
        raise RemapError(
            f"The vocabulary {show(step.name)} has {earlier.buckets} buckets for unknown values in previous_graph, and "
            f"{step.buckets} would change what those ids mean. Set `buckets: {earlier.buckets}`."
        )


def refuse_relearnt_ids(graph_dir: str) -> None:
    """For a graph as tft has just saved it: tft learns the vocabularies of a user's function afresh in each run."""
    learnt = read_asset_map(graph_dir)
    if learnt and any(not op.name.startswith("remap/") for op in _id_lookups(SavedGraph(graph_dir))):
        raise RemapError(
            f"previous_graph cannot hold the ids of {listing(learnt)}, which the preprocessing_fn learns afresh. "
            "Make each a `vocabulary` step of the spec, where it continues the function's ids."
        )


def _id_lookups(saved: SavedGraph) -> list[tf.Operation]:
    operations = saved.graph.get_operations()
    return [op for op in operations if op.type == "LookupTableFindV2" and op.outputs[0].dtype == tf.int64]


def _of_remap(graph_dir: str, scratch: str) -> list[_Candidate]:
    manifest = Manifest.read(graph_dir)
    candidates = {name: _Candidate(file, set(), set()) for name, file in manifest.vocabularies.items()}
    for output, feature in manifest.spec.outputs.items():
        if feature.vocabulary:
            candidates[str(feature.vocabulary.name)].outputs.add(output)
            candidates[str(feature.vocabulary.name)].inputs.add(feature.source)
    # The vocabularies of a user's function there may have moved into the spec since.
    has_others = bool(read_asset_map(graph_dir).keys() - candidates.keys())
    return [*candidates.values(), *(_of_transform(graph_dir, scratch, with_spec=False) if has_others else [])]


def _of_transform(graph_dir: str, scratch: str, with_spec: bool = True) -> list[_Candidate]:
    """tft records neither the buckets nor who uses a file, so both are read off its graph."""
    saved = SavedGraph(graph_dir)
    assets = os.path.join(graph_dir, "transform_fn", "assets")
    files = {path: paths.read_bytes(path) for path in paths.children(assets)} if tf.io.gfile.exists(assets) else {}
    behind = {output: saved.upstream(saved.output_tensors(output)) for output in saved.outputs}
    candidates: dict[tuple[str, int], _Candidate] = {}
    for lookup in _id_lookups(saved):
        is_spec_s = re.search(r"\bremap/.*__vocabulary/", lookup.name)
        tokens = _tokens_of(saved, lookup) if "apply_vocab" in lookup.name or (with_spec and is_spec_s) else None
        if not tokens:
            continue
        outputs = {output for output, ops in behind.items() if lookup.name in ops}
        inputs = saved.inputs_behind([lookup.name])
        name = _asset_name(files, tokens, {*outputs, *inputs}) or lookup.name
        buckets = _buckets_of(saved, lookup, len(tokens))
        if (name, buckets) not in candidates:
            folder = os.path.join(scratch, str(len(candidates)))
            is_integer = lookup.inputs[1].dtype != tf.string
            tokens = list(map(lines.unescape, tokens)) if is_spec_s else tokens
            candidates[name, buckets] = _Candidate(
                vocabulary_file.write(folder, name, tokens, buckets, is_integer), set(), set()
            )
        candidates[name, buckets].outputs |= outputs
        candidates[name, buckets].inputs |= inputs
    return list(candidates.values())


def _tokens_of(saved: SavedGraph, lookup: tf.Operation) -> list[bytes] | None:
    """The table's keys in the order of their ids, if its values are ids."""
    table = saved.table_behind(lookup)
    if table is None:
        return None
    keys, ids = (part.numpy() for part in table)
    if not np.array_equal(np.sort(ids), np.arange(len(ids))):
        return None
    return [key if isinstance(key, bytes) else b"%d" % key for key in keys[np.argsort(ids)]]


def _buckets_of(saved: SavedGraph, lookup: tf.Operation, size: int) -> int:
    """Unknown values get the table's default, or are hashed on the other branch of a choice that the ids go into."""
    for choice in lookup.outputs[0].consumers():
        for branch in choice.inputs[1:] if choice.type == "SelectV2" else []:
            for hashed in branch.op.inputs if branch.op.type == "AddV2" else []:
                if hashed.op.type == "StringToHashBucketFast":
                    return int(hashed.op.get_attr("num_buckets"))
    return int(saved.constant(lookup.inputs[2]) == size)


def _asset_name(files: Mapping[str, bytes], tokens: list[bytes], likely: set[str]) -> str | None:
    text = b"\n".join([*tokens, b""])
    names = [os.path.basename(path) for path, content in files.items() if content == text]
    return next((name for name in names if name in likely), names[0] if len(names) == 1 else None)
