"""Imports the user's own code for the component: steps, a preprocessing_fn and a stats_options_updater_fn."""

import contextlib
import functools
import importlib
import inspect
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from tfx.components.util import udf_utils
from tfx.utils import import_utils, io_utils, json_utils

from tfx_remap import paths
from tfx_remap.engine import user_function
from tfx_remap.errors import RemapError, listing
from tfx_remap.spec.model import Spec


@dataclass(frozen=True)
class UserCode:
    preprocessing_fn: Callable[..., Any] | None
    stats_options_updater_fn: Callable[..., Any] | None
    wheels: list[str]
    """Local files that workers need in order to import it."""
    module: ModuleType | None
    absent_modules: dict[str, str]
    """Why each module of the spec's steps could not be imported. The module file may define those steps too."""

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds to an error in reading the spec that some of its steps' code is not here."""
        try:
            yield
        except RemapError as error:
            if not self.absent_modules:
                raise
            raise RemapError(
                f"{error}\nThe spec has steps from {listing(self.absent_modules)}, which this task cannot import "
                f"({'; '.join(self.absent_modules.values())}). Pass their file as module_file, or install it."
            ) from None

    def check_is_used(self, spec: Spec) -> None:
        """A misspelt function would otherwise be left out silently."""
        if self.module and not (self.preprocessing_fn or self.stats_options_updater_fn or spec.step_modules):
            raise RemapError(
                f"The module_file {self.module.__name__}.py defines no preprocessing_fn, and the spec has no step of "
                "your own. Check the function's name."
            )


@contextlib.contextmanager
def installed(properties: Mapping[str, Any]) -> Iterator[UserCode]:
    """The code stays importable while the block lasts."""
    name, wheel_uris = udf_utils.decode_user_module_key(properties.get("module_path"))
    with tempfile.TemporaryDirectory() as folder:
        # The wheel lies under the pipeline's root, and neither pip nor Beam reads a bucket.
        wheels = [os.path.join(folder, os.path.basename(uri)) for uri in wheel_uris]
        for uri, wheel in zip(wheel_uris, wheels, strict=True):
            paths.write(wheel, paths.read_bytes(uri))
        with udf_utils.TempPipInstallContext(wheels):
            absent = _import_steps(json.loads(properties.get("step_modules") or "[]"))
            module = _import_module(name, properties.get("module_file"))
            functions = (_function(key, module, properties) for key in ("preprocessing_fn", "stats_options_updater_fn"))
            yield UserCode(next(functions), next(functions), wheels, module, absent)


def import_file(path: str) -> None:
    """On the author's machine, under the name that it has in its wheel."""
    folder, name = os.path.split(os.path.abspath(io_utils.ensure_local(path)))
    sys.path.insert(0, folder)
    try:
        importlib.invalidate_caches()
        _import_module(name.removesuffix(".py"), None)
    finally:
        sys.path.remove(folder)


def _import_steps(names: list[str]) -> dict[str, str]:
    absent = {}
    for name in names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            absent[name] = str(error)
        if name == "__main__":
            absent[name] = "it is the script that defined the pipeline"
    return absent


def _import_module(name: str | None, file: str | None) -> ModuleType | None:
    """TFX's importers fetch one attribute and reload the module each time, so they are asked once, for its name."""
    try:
        if name:
            return sys.modules[import_utils.import_func_from_module(name, "__name__")]
        return sys.modules[import_utils.import_func_from_source(file, "__name__")] if file else None
    except ImportError as error:
        raise RemapError(f"Cannot import the module_file: {error.__cause__ or error}. Check its imports.") from error


def _function(key: str, module: ModuleType | None, properties: Mapping[str, Any]) -> Callable[..., Any] | None:
    function: Any = user_function.resolve(properties[key]) if properties.get(key) else getattr(module, key, None)
    if function and "custom_config" in inspect.signature(function).parameters:
        return functools.partial(function, custom_config=json_utils.loads(properties.get("custom_config") or "{}"))
    return function
