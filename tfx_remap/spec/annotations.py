"""The inputs that are known to describe the objects in an image: the Object Detection API's, and COCO's."""

from collections.abc import Collection

from tfx_remap.errors import RemapError, listing, show
from tfx_remap.spec.keys import SpecKeys

_OBJECTS = "image/object/"
_CORNERS = [f"{_OBJECTS}bbox/{corner}" for corner in ("xmin", "ymin", "xmax", "ymax")]
_COCO_BOXES, _COCO_CLASSES = "boxes", "classes"


def unmoved_boxes(spec: SpecKeys, inputs: Collection[str]) -> list[str]:
    """The coordinates that reach an output with no `boxes` step. `keep` says that this is meant."""
    names = [_COCO_BOXES] if spec.read.format == "coco" else _CORNERS
    unmoved = {source for feature in spec.outputs.values() if not feature.follower for source in feature.sources}
    unmoved.update(spec.passed_through(inputs))
    return [name for name in names if name in unmoved and name not in spec.keep]


def unaligned_lists(spec: SpecKeys, inputs: Collection[str]) -> dict[str, dict[str, str]]:
    """For each list of boxes, the outputs with a value for each box that are not aligned with it, and their inputs."""
    is_coco = spec.read.format == "coco"

    def describes_objects(name: str) -> bool:
        return name in (_COCO_BOXES, _COCO_CLASSES) if is_coco else name.startswith(_OBJECTS)

    lists = {name: name for name in spec.passed_through(inputs)}
    lists |= {name: f.source for name, f in spec.outputs.items() if all(s.looks_up or s.pads for s in f.steps)}
    lists = {name: source for name, source in lists.items() if describes_objects(source) and source not in spec.keep}
    boxes = [
        name
        for name, feature in spec.outputs.items()
        if feature.follower and not feature.is_mask and describes_objects(feature.source)
    ]
    aligned = {other for name in boxes for other in spec.partners(name)}
    return {name: {other: source for other, source in lists.items() if other not in aligned} for name in boxes}


def check(spec: SpecKeys, inputs: Collection[str]) -> None:
    unmoved = unmoved_boxes(spec, inputs)
    if unmoved and (image := _moved_image(spec, in_pixels=unmoved == [_COCO_BOXES])):
        source, format = (
            ("boxes", "xywh") if unmoved == [_COCO_BOXES] else (f"[{', '.join(_CORNERS)}]", "xyxy_relative")
        )
        raise RemapError(
            f"The spec moves the pixels of {show(image)}, but {listing(unmoved)} would stay where they were. "
            f"Add the feature `boxes: {{from: {source}, steps: [boxes: {{image: {image}, format: {format}}}]}}`, "
            "or list them under `omit`."
        )
    for name, lists in unaligned_lists(spec, inputs).items():
        if lists and any(change.crops for change in spec.augment.get(spec.outputs[name].follower.image, [])):
            raise RemapError(
                f"A random crop removes some of {show(name)}, but not their entries in {listing(lists)}. "
                f"List those with {show(name)} under `aligned`, or under `omit`."
            )


def _moved_image(spec: SpecKeys, in_pixels: bool) -> str | None:
    """Relative coordinates still hold on an image that is only stretched."""
    moved = [name for name, changes in spec.augment.items() if any(change.moves for change in changes)]
    for name, feature in spec.outputs.items():
        steps = [step for step in feature.steps if step.takes_images and not step.decodes_image and not step.follows]
        if any(in_pixels or step.reframes for step in steps):
            moved.append(name)
    return next(iter(moved), None)
