"""Rules that span several keys of a spec, and those that tie it to its inputs."""

from collections.abc import Collection
from typing import Any

from tfx_remap.errors import RemapError, located, show, suggest
from tfx_remap.spec import annotations
from tfx_remap.spec.keys import SpecKeys, covers


def check(spec: SpecKeys) -> None:
    for name in spec.omit:
        if name in spec.outputs or name in spec.keep:
            raise RemapError(f"{show(name)} is under `omit`, but is also an output. Remove one of the two.")
    for name, source in spec.files.items():
        if source in spec.files:
            raise RemapError(f"`files`: {show(name)} needs a name other than its path's, as in {{image: path}}.")
    _check_vocabularies(spec)
    _check_aligned(spec)
    for name, feature in spec.outputs.items():
        if step := feature.follower:
            with located(f"Feature {show(name)}"):
                _check_follower(spec, name, step)


def check_inputs(spec: SpecKeys, inputs: Collection[str]) -> None:
    """Every name in the spec must exist: a misspelt `omit` would leak a column."""
    known = {*inputs, *spec.files}
    wanted = [(f"Feature {show(name)}", source) for name in spec.features for source in spec.outputs[name].sources]
    wanted += [(f"`{key}`", name) for key in ("keep", "drop_rows", "keep_rows") for name in getattr(spec, key)]
    wanted += [("`omit`", entry) for entry in spec.omit if not any(covers(entry, name) for name in known)]
    wanted += [("`files`", source) for name, source in spec.files.items() if name not in inputs]
    for where, name in wanted:
        if name not in known:
            raise RemapError(f"{where}: there is no input {show(name)}. {suggest(name, known)}")
    outputs = {*spec.features, *(name for name in spec.outputs if name in known), *spec.passed_through(known)}
    lists = [name for group in spec.aligned for name in group]
    followed = [(step.kind, [step.follows]) for step in spec.steps if step.follows]
    for key, names in (("labels", spec.labels), ("aligned", lists), ("augment", spec.augment), *followed):
        for name in names:
            if name not in outputs:
                raise RemapError(f"`{key}`: there is no output {show(name)}. {suggest(name, outputs)}")
    annotations.check(spec, known)
    for name in (*spec.drop_rows, *spec.keep_rows):
        if name in spec.files:
            raise RemapError(f"Rows are filtered before {show(name)} is read. Filter on its path.")
    for name in spec.labels:
        needy = [other for other in spec.partners(name) if other not in spec.labels]
        if needy and spec.outputs[name].truncator:
            raise RemapError(
                f"The label {show(name)} truncates {show(needy[0])}, but a request carries no label, so serving would "
                f"differ. Truncate {show(needy[0])} in its place, and the label follows."
            )


def _check_vocabularies(spec: SpecKeys) -> None:
    for name, feature in spec.outputs.items():
        if sum(step.names_ids for step in feature.steps) > 1:
            raise RemapError(f"Feature {show(name)} has two `vocabulary` steps. Keep one, or use `relabel`.")


def _check_aligned(spec: SpecKeys) -> None:
    seen: set[str] = set()
    for group in spec.aligned:
        for name in group:
            if name in seen:
                raise RemapError(f"`aligned` lists {show(name)} twice. Put all its partners in one list.")
            seen.add(name)
            feature = spec.outputs[name]
            for step in feature.steps[feature.split_at_alignment :]:
                if step.removes:
                    raise RemapError(
                        f"Feature {show(name)} is aligned, so `{step.kind}` must come before "
                        "`pad`, `fill_missing` or `multi_hot`. Move it up."
                    )
            needy = [other for other in group if other not in spec.labels]
            if name in spec.labels and needy and feature.removes_elements:
                raise RemapError(
                    f"The label {show(name)} removes elements from {show(needy[0])}, but a request carries no label, "
                    f"so serving would differ. List {show(needy[0])} under `labels` too, or remove nothing."
                )


def _check_follower(spec: SpecKeys, name: str, step: Any) -> None:
    feature, image = spec.outputs[name], spec.outputs.get(step.image)
    if sum(bool(other.follows) for other in feature.steps) > 1:
        raise RemapError(f"it has two `{step.kind}` steps, which would move it twice. Keep one.")
    if image and (image.follower or spec.partners(step.image)):
        raise RemapError(f"`{step.kind}` follows {show(step.image)}, which is not one image. Change `image`.")
    if step.image in spec.labels and name not in spec.labels:
        raise RemapError(f"it follows the label {show(step.image)}, which requests lack. List it under `labels` too.")
    moves = [change for change in spec.augment.get(step.image, []) if change.moves]
    if not feature.is_mask:
        _check_augmented_boxes(spec, name, step)
    elif any(other.looks_up and other.removes for other in feature.steps[feature.steps.index(step) :]):
        raise RemapError("a mask keeps all its pixels. Give unwanted classes one id, such as `default: 255`.")
    elif spec.augment.get(name, moves) != moves:
        raise RemapError(f"a mask follows the crops and flips of {show(step.image)}. Take it out of `augment`.")


def _check_augmented_boxes(spec: SpecKeys, name: str, boxes: Any) -> None:
    feature, changes = spec.outputs[name], spec.augment.get(boxes.image, [])
    tails = {}
    if any(change.moves for change in changes):
        tails[name] = [step for step in feature.steps[feature.steps.index(boxes) + 1 :] if not step.only_removes]
    if any(change.crops for change in changes):
        for other in spec.partners(name):
            tails[other] = spec.outputs[other].steps[spec.outputs[other].split_at_alignment :]
    for other, tail in tails.items():
        if len(tail) > 1 or (tail and not tail[0].pads):
            raise RemapError(
                f"{show(other)} must follow the augmentation of {show(boxes.image)}, which it cannot do after "
                f"`{tail[-1].kind}`. End it as a list, or with one `pad`."
            )
