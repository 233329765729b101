"""How a spec travels from the pipeline's author to the executor, as one text parameter."""

import hashlib
import os

import tensorflow as tf

from tfx_remap import limits, paths
from tfx_remap.errors import RemapError, located
from tfx_remap.spec.model import Spec, SpecLike
from tfx_remap.steps import Step

_LARGEST_INLINE_FILE = 16 << 10
_LARGEST_INLINE_SPEC = 256 << 10


def is_text(given: SpecLike) -> bool:
    """Whether a string is a spec itself, and not the path of one."""
    return isinstance(given, str) and ("\n" in given or ": " in given or given.lstrip().startswith("{"))


def pack(given: SpecLike, has_mappings: bool) -> tuple[str, str]:
    """The parameter, and a digest of every file that it names, so that an edit invalidates TFX's cache.

    Small things travel inside the pipeline, since a cluster cannot see the author's disk. With
    `has_mappings`, files stay as they are named, to be found in that artifact.
    """
    path = paths.absolute(given) if isinstance(given, str | os.PathLike) and not is_text(given) else None
    spec = _read(given)
    named: list[str] = []

    def inline_if_small(step: Step) -> Step:
        if step.files and all(map(_is_small, step.files)) and (inlined := step.inlined()):
            return inlined
        named.extend(step.files)
        return step

    packed = spec if has_mappings else spec.relative_to(os.path.dirname(path or "")).with_steps(inline_if_small)
    text = packed.to_json()
    if len(text) > _LARGEST_INLINE_SPEC:
        if not path:
            raise RemapError(
                f"The spec has {len(text):,} bytes, and more than {_LARGEST_INLINE_SPEC:,} cannot travel inside a "
                "pipeline. Move its large mapping to a file, or save it with spec.to_file and pass the path."
            )
        named.append(path)
    digest = hashlib.sha256(text.encode())
    for name in named:
        digest.update(hashlib.sha256(paths.read_bytes(name)).digest())
    return (path if path in named else text) or text, digest.hexdigest()


def _is_small(path: str) -> bool:
    with paths.accessing(path):
        return tf.io.gfile.stat(path).length <= _LARGEST_INLINE_FILE


def unpack(parameter: str | None, mappings: str | None) -> Spec:
    """`parameter` is a spec's text or its URI. `mappings` is the folder or file of that artifact."""
    if not parameter:
        return Spec()
    if mappings and not tf.io.gfile.isdir(mappings):
        mappings = os.path.dirname(mappings)
    return _read(parameter).relative_to(
        mappings or ("" if is_text(parameter) else os.path.dirname(paths.absolute(parameter)))
    )


def _read(given: SpecLike) -> Spec:
    """With the names of mapping files as they were written."""
    if not isinstance(given, str | os.PathLike):
        return Spec.of(given)
    if is_text(given):
        return Spec.from_text(str(given))
    path = paths.absolute(given)
    text = paths.read_text(path, limits.SPEC_BYTES)
    with located(path):
        return Spec.from_text(text)
