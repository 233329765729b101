"""Carries the class of a user's step to workers that cannot import its module, as when it is in a script."""

import contextlib
import functools
import pkgutil
import sys
from typing import Any

import cloudpickle


@functools.cache
def pickled(cls: type) -> bytes:
    """With whatever the class uses of its own module."""
    module = sys.modules.get(cls.__module__)
    with contextlib.ExitStack() as stack:
        if module:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return cloudpickle.dumps(cls)


def blank_instance(path: str, pickled_class: bytes) -> Any:
    cls = _class_of(path, pickled_class)
    return cls.__new__(cls)


@functools.cache
def _class_of(path: str, pickled_class: bytes) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError):
        return cloudpickle.loads(pickled_class)
