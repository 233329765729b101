"""Relabel, encode and strip the elements of a data set from a declarative spec."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from tfx_remap import shutdown  # noqa: F401  (it registers what must run at exit)
from tfx_remap.errors import RemapError
from tfx_remap.version import __version__ as __version__

if TYPE_CHECKING:
    from tfx_remap import steps
    from tfx_remap.component.artifacts import Mappings, Report
    from tfx_remap.component.component import Remap
    from tfx_remap.engine.api import apply, run
    from tfx_remap.public_spec import Spec
    from tfx_remap.serving.loading import load
    from tfx_remap.serving.verify import verify
    from tfx_remap.spec.feature import Feature

__all__ = ["Feature", "Mappings", "Remap", "RemapError", "Report", "Spec", "apply", "load", "run", "steps", "verify"]

# TensorFlow reads this as it loads. By default it clears and fills 64 MB for each file that it opens on GCS.
os.environ.setdefault("GCS_READ_CACHE_BLOCK_SIZE_MB", "4")

# TensorFlow, Beam and TFX take seconds to import, so each name loads on first use.
_HOMES = {
    "Feature": "spec.feature",
    "Spec": "public_spec",
    "Remap": "component.component",
    "Mappings": "component.artifacts",
    "Report": "component.artifacts",
    "apply": "engine.api",
    "run": "engine.api",
    "load": "serving.loading",
    "verify": "serving.verify",
}


def __getattr__(name: str) -> Any:
    if name == "steps":
        return importlib.import_module("tfx_remap.steps")
    if name not in _HOMES:
        raise AttributeError(f"module 'tfx_remap' has no attribute {name!r}")
    try:
        return getattr(importlib.import_module(f"tfx_remap.{_HOMES[name]}"), name)
    except ModuleNotFoundError as error:
        if error.name != "tfx":
            raise
        raise MissingExtraError(
            f"{name} is part of the TFX component, and TFX is not installed. Install the extra: "
            "pip install 'tfx_remap[tfx]'. tfx_remap.run and the command line work without it."
        ) from None


class MissingExtraError(RemapError, ImportError):
    """An optional dependency is not installed."""
