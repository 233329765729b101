"""The steps and augmentations of a spec, as Python classes."""

from tfx_remap.steps.base import Step
from tfx_remap.steps.encode import MultiHot, OneHot
from tfx_remap.steps.lists import FillMissing, Group, Pad, Strip
from tfx_remap.steps.numbers import Cast, DecodeRaw
from tfx_remap.steps.relabel import Relabel
from tfx_remap.steps.strings import CleanText, PathPart, Split
from tfx_remap.steps.vision.augment import Augmentation, RandomBrightness, RandomCentralCrop, RandomFlip
from tfx_remap.steps.vision.boxes import Boxes
from tfx_remap.steps.vision.images import CentralCrop, DecodeImage, Resize
from tfx_remap.steps.vocabulary import Vocabulary

__all__ = [
    "Augmentation",
    "Boxes",
    "Cast",
    "CentralCrop",
    "CleanText",
    "DecodeImage",
    "DecodeRaw",
    "FillMissing",
    "Group",
    "MultiHot",
    "OneHot",
    "Pad",
    "PathPart",
    "RandomBrightness",
    "RandomCentralCrop",
    "RandomFlip",
    "Relabel",
    "Resize",
    "Split",
    "Step",
    "Strip",
    "Vocabulary",
]

_CLASSES = [globals()[name] for name in __all__ if hasattr(globals()[name], "kind")]
STEPS: dict[str, type[Step]] = {cls.kind: cls for cls in _CLASSES if issubclass(cls, Step)}
AUGMENTATIONS: dict[str, type[Augmentation]] = {cls.kind: cls for cls in _CLASSES if issubclass(cls, Augmentation)}
