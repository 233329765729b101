"""What an earlier graph learnt, whose meaning the next one must keep."""

from collections.abc import Iterator
from typing import Any

from tfx_remap.errors import RemapError, listing, show
from tfx_remap.graph import stock_graph
from tfx_remap.graph.manifest import Manifest
from tfx_remap.graph.saved_model import SavedGraph
from tfx_remap.graph.stock_graph import Earlier
from tfx_remap.graph.writer import read_asset_map
from tfx_remap.spec.feature import Feature
from tfx_remap.spec.model import Spec
from tfx_remap.steps.learnt import State
from tfx_remap.steps.vocabulary_file import VocabularyFile


def match(spec: Spec, graph_dir: str, scratch: str) -> dict[str, State]:
    """The earlier state of each of the spec's learnt steps that has one."""
    manifest = Manifest.read(graph_dir) if Manifest.exists(graph_dir) else None
    candidates = _vocabularies_of(manifest) if manifest else []
    # The vocabularies of a user's function there may have moved into the spec since.
    if not manifest or read_asset_map(graph_dir).keys() - manifest.vocabularies.keys():
        candidates += stock_graph.vocabularies(graph_dir, scratch, with_spec=not manifest)
    return {**_match_vocabularies(spec, candidates), **(dict(_match_others(spec, manifest)) if manifest else {})}


def refuse_relearnt_ids(graph_dir: str) -> None:
    """For a graph as tft has just saved it: tft learns the vocabularies of a user's function afresh in each run."""
    learnt = read_asset_map(graph_dir)
    if learnt and any(not op.name.startswith("remap/") for op in stock_graph.id_lookups(SavedGraph(graph_dir))):
        raise RemapError(
            f"previous_graph cannot hold the ids of {listing(learnt)}, which the preprocessing_fn learns afresh. "
            "Make each a `vocabulary` step of the spec, where it continues the function's ids."
        )


def _vocabularies_of(manifest: Manifest) -> list[Earlier]:
    found = {name: Earlier(file, set(), set()) for name, file in manifest.vocabularies.items()}
    for output, feature in manifest.spec.outputs.items():
        if feature.vocabulary:
            found[str(feature.vocabulary.name)].outputs.add(output)
            found[str(feature.vocabulary.name)].inputs.update(feature.sources)
    return list(found.values())


def _match_vocabularies(spec: Spec, candidates: list[Earlier]) -> dict[str, VocabularyFile]:
    """Each continues the earlier one of its name, else of its output, else of its input."""
    matched, names = {}, spec.vocabularies
    for name in names:
        users = {key: f for key, f in spec.outputs.items() if f.vocabulary and f.vocabulary.name == name}
        sources = {source for feature in users.values() for source in feature.sources}
        found = (
            [c for c in candidates if c.file.name == name]
            or [c for c in candidates if c.outputs & users.keys()]
            or [c for c in candidates if c.inputs & sources and c.file.name not in names]
        )
        if len(found) > 1:
            raise RemapError(
                f"The vocabulary {show(name)} could continue any of {listing(c.file.name for c in found)} "
                "in previous_graph. Set its `name` to one of them."
            )
        for earlier in found:
            if earlier.doubt:
                raise RemapError(f"The vocabulary {show(earlier.file.name)} in previous_graph {earlier.doubt}.")
            earlier.file.text()  # refuses a damaged one before any data is read
            matched[name] = earlier.file
    return matched


def _match_others(spec: Spec, manifest: Manifest) -> Iterator[tuple[str, State]]:
    """A state holds for the same steps up to its own, in the same output or else on the same inputs."""
    earlier = [
        (name, feature, i, manifest.learnt[key])
        for name, feature in manifest.spec.outputs.items()
        for i, step in enumerate(feature.steps)
        if (key := step.state_key(name, step.label(i + 1))) in manifest.learnt
    ]
    for name, feature in spec.outputs.items():
        kin = [entry for entry in earlier if entry[0] == name]
        kin = kin or [e for e in earlier if e[1].sources == feature.sources and e[0] not in spec.outputs]
        for i, step in enumerate(feature.steps):
            same = [state for _, old, j, state in kin if _lineage(old, j) == _lineage(feature, i)]
            if same:
                yield step.state_key(name, step.label(i + 1)), same[0]
            elif step.learns and any(own == name and old.steps[j].kind == step.kind for own, old, j, _ in kin):
                raise RemapError(
                    f"Feature {show(name)}, {step.label(i + 1)}: its options or the steps before it differ from those "
                    "in previous_graph, so what it learnt there cannot hold. Restore them, or give the output a new "
                    "name to learn it afresh."
                )


def _lineage(feature: Feature, last: int) -> list[Any]:
    """A mapping may move, grow, or travel inside a pipeline, and still be the same step."""
    return [
        step.kind if step.looks_up and i < last else step.model_dump()
        for i, step in enumerate(feature.steps[: last + 1])
    ]
