"""Rules that span several keys of a spec, and those that tie it to its inputs."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from tfx_remap.errors import RemapError, located, show, suggest
from tfx_remap.steps import Boxes, Pad, RandomCentralCrop, RandomFlip, Step, Vocabulary

if TYPE_CHECKING:
    from tfx_remap.spec.model import Feature, Spec


def check(spec: "Spec") -> None:
    for name in spec.omit:
        if name in spec.outputs or name in spec.keep:
            raise RemapError(f"{show(name)} is under `omit`, but is also an output. Remove one of the two.")
    for name, source in spec.files.items():
        if source in spec.files:
            raise RemapError(f"`files`: {show(name)} needs a name other than its path's, as in {{image: path}}.")
    _check_vocabularies(spec)
    _check_aligned(spec)
    for name, feature in spec.outputs.items():
        if boxes := boxes_step(feature):
            with located(f"Feature {show(name)}"):
                _check_boxes(spec, name, boxes)


def check_inputs(spec: "Spec", inputs: Collection[str]) -> None:
    """Every name in the spec must exist: a misspelt `omit` would leak a column."""
    known = {*inputs, *spec.files}
    wanted = [(f"Feature {show(name)}", spec.outputs[name].source) for name in spec.features]
    wanted += [(f"`{key}`", name) for key in ("omit", "keep", "drop_rows", "keep_rows") for name in getattr(spec, key)]
    wanted += [("`files`", source) for name, source in spec.files.items() if name not in inputs]
    for where, name in wanted:
        if name not in known:
            raise RemapError(f"{where}: there is no input {show(name)}. {suggest(name, known)}")
    outputs = {*spec.features, *(name for name in spec.outputs if name in known), *spec.passed_through(known)}
    lists = [name for group in spec.aligned for name in group]
    images = [boxes.image for feature in spec.outputs.values() if (boxes := boxes_step(feature))]
    for key, names in (("labels", spec.labels), ("aligned", lists), ("augment", spec.augment), ("boxes", images)):
        for name in names:
            if name not in outputs:
                raise RemapError(f"`{key}`: there is no output {show(name)}. {suggest(name, outputs)}")
    for name in (*spec.drop_rows, *spec.keep_rows):
        if name in spec.files:
            raise RemapError(f"Rows are filtered before {show(name)} is read. Filter on its path.")


def boxes_step(feature: "Feature") -> Boxes | None:
    return next((step for step in feature.steps if isinstance(step, Boxes)), None)


def partners(spec: "Spec", name: str) -> list[str]:
    return [other for group in spec.aligned if name in group for other in group if other != name]


def split_at_alignment(feature: "Feature") -> int:
    """How many steps run before a list is brought in step with its partners."""
    makers = [i for i, step in enumerate(feature.steps) if step.kind in ("split", "decode_raw", "group", "boxes")]
    after_makers = makers[-1] + 1 if makers else 0
    fixers = (i for i, step in enumerate(feature.steps) if step.fixes_length and i >= after_makers)
    return next(fixers, len(feature.steps))


def removes_elements(feature: "Feature") -> bool:
    """Whether it removes any of the elements that end up aligned. A `strip` before `group` does not."""
    removes = False
    for step in feature.steps[: split_at_alignment(feature)]:
        removes = step.removes or (removes and step.kind not in ("split", "decode_raw", "group"))
    return removes


def _check_vocabularies(spec: "Spec") -> None:
    first: dict[str | None, tuple[str, Vocabulary]] = {}
    for name, feature in spec.outputs.items():
        steps = [step for step in feature.steps if isinstance(step, Vocabulary)]
        if len(steps) > 1:
            raise RemapError(f"Feature {show(name)} has two `vocabulary` steps. Keep one, or use `relabel`.")
        for step in steps:
            other_name, other = first.setdefault(step.name, (name, step))
            differing = [key for key in Vocabulary.model_fields if getattr(step, key) != getattr(other, key)]
            if differing:
                raise RemapError(
                    f"Features {show(other_name)} and {show(name)} share the vocabulary {show(step.name)}, but differ "
                    f"in {', '.join(differing)} (a label has other defaults). Give both the same options."
                )


def _check_aligned(spec: "Spec") -> None:
    seen: set[str] = set()
    for group in spec.aligned:
        for name in group:
            if name in seen:
                raise RemapError(f"`aligned` lists {show(name)} twice. Put all its partners in one list.")
            seen.add(name)
            feature = spec.outputs[name]
            for step in feature.steps[split_at_alignment(feature) :]:
                if _too_late(step):
                    raise RemapError(
                        f"Feature {show(name)} is aligned, so `{step.kind}` must come before "
                        "`pad`, `fill_missing` or `multi_hot`. Move it up."
                    )
            needy = [other for other in group if other not in spec.labels]
            if name in spec.labels and needy and removes_elements(feature):
                raise RemapError(
                    f"The label {show(name)} removes elements from {show(needy[0])}, but a request carries no label, "
                    f"so serving would differ. List {show(needy[0])} under `labels` too, or remove nothing."
                )


def _too_late(step: Step) -> bool:
    return step.removes or (isinstance(step, Vocabulary) and not step.values)


def _check_boxes(spec: "Spec", name: str, boxes: Boxes) -> None:
    feature, image = spec.outputs[name], spec.outputs.get(boxes.image)
    if sum(isinstance(step, Boxes) for step in feature.steps) > 1:
        raise RemapError("it has two `boxes` steps, which would move the boxes twice. Keep one.")
    if image and (boxes_step(image) or partners(spec, boxes.image)):
        raise RemapError(f"`boxes` follows {show(boxes.image)}, which is not one image. Change `image`.")
    if boxes.image in spec.labels and name not in spec.labels:
        raise RemapError(f"it follows the label {show(boxes.image)}, which requests lack. List it under `labels` too.")
    changes = {type(change) for change in spec.augment.get(boxes.image, [])}
    tails = {}
    if changes & {RandomFlip, RandomCentralCrop}:
        tails[name] = [step for step in feature.steps[feature.steps.index(boxes) + 1 :] if step.kind != "strip"]
    if RandomCentralCrop in changes:
        for other in partners(spec, name):
            tails[other] = spec.outputs[other].steps[split_at_alignment(spec.outputs[other]) :]
    for other, tail in tails.items():
        if len(tail) > 1 or (tail and not isinstance(tail[0], Pad)):
            raise RemapError(
                f"{show(other)} must follow the augmentation of {show(boxes.image)}, which it cannot do after "
                f"`{tail[-1].kind}`. End it as a list, or with one `pad`."
            )
