"""The steps and augmentations of a spec, as Python classes, and what a step of your own is built from.

A step registers itself when its class is defined, so a new one needs no entry here.
"""

import importlib
import pkgutil
from typing import Any

from tfx_remap.steps.base import STEPS, Step
from tfx_remap.steps.learnt import LearntStep
from tfx_remap.steps.rows import Rows
from tfx_remap.steps.scope import Scope
from tfx_remap.steps.vision.augment import AUGMENTATIONS, Augmentation

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

_BUILT_IN = {cls.__name__: cls for cls in (*STEPS.values(), *AUGMENTATIONS.values())}
__all__ = ["Augmentation", "LearntStep", "Rows", "Scope", "Step"]
__all__ += sorted(_BUILT_IN)


def __getattr__(name: str) -> Any:
    if name not in _BUILT_IN:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _BUILT_IN[name]
