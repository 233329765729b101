"""How a spec travels from the pipeline's author to the executor, as one text parameter."""

import base64
import hashlib
import json
import os
import sys
import uuid
import zlib
from collections.abc import Iterable

import tensorflow as tf
from tfx import types
from tfx.dsl.components.base.base_component import BaseComponent
from tfx.dsl.components.common import importer
from tfx.orchestration.data_types import RuntimeParameter

from tfx_remap import limits, paths
from tfx_remap.component import user_code
from tfx_remap.errors import RemapError, located
from tfx_remap.spec.model import Spec, SpecLike
from tfx_remap.steps import Step

_LARGEST_INLINE_FILE = 16 << 10
# Kubeflow hands a task all of its parameters and artifacts as one argument, and Linux caps that at 128 KiB.
_LARGEST_PLAIN, _LARGEST_PACKED = 32 << 10, 96 << 10
_PACKED = "packed-spec:"
_PIPELINE_JOB_ID = "{{$.pipeline_job_uuid}}"  # Kubeflow and Vertex put each run's own id in its place


def is_text(given: SpecLike) -> bool:
    """Whether a string is a spec itself, and not the path of one."""
    return isinstance(given, str) and ("\n" in given or ": " in given or given.lstrip().startswith("{"))


def pack(
    given: "SpecLike | RuntimeParameter", mappings: types.BaseChannel | None = None, module_file: str | None = None
) -> dict[str, str | None]:
    """The component's properties that carry a spec. They keep a cache from hiding an edit to anything that it names.

    `files_digest` serves orchestrators that compile for each run. A compiled pipeline outlives its digest, so
    one that names files has a `pipeline_job_id` too.
    """
    if isinstance(given, RuntimeParameter):
        return {"files_digest": uuid.uuid4().hex, "pipeline_job_id": _PIPELINE_JOB_ID}
    spec = _read_with_steps(given, module_file)
    path = paths.absolute(given) if isinstance(given, str | os.PathLike) and not is_text(given) else None
    if mappings is None:
        spec = spec.relative_to(os.path.dirname(path or ""))
    # A cluster cannot see the author's disk, so small files travel inside the spec.
    for carried in (spec,) if mappings is not None else (spec.with_steps(_inlined_if_small), spec):
        if parameter := _as_parameter(carried):
            break
    if not (parameter or path):
        raise RemapError(
            f"The spec has {len(spec.to_json()):,} bytes, and cannot travel inside a pipeline. "
            "Move its large mapping to a file, or save it with spec.to_file and pass the path."
        )
    named = carried.step_files if mappings is None else _files_in_artifact(carried, mappings)
    if named is not None and path and not parameter:
        named.append(path)
    code = [file for name in spec.step_modules if (file := getattr(sys.modules.get(name), "__file__", None))]
    return {
        "spec": parameter or path,
        "step_modules": json.dumps(spec.step_modules),
        "files_digest": uuid.uuid4().hex if named is None else _digest([*named, *filter(os.path.isfile, code)]),
        "pipeline_job_id": None if named == [] else _PIPELINE_JOB_ID,
    }


def _read_with_steps(given: SpecLike, module_file: str | None) -> Spec:
    """The module file is imported only if the spec needs it, since its own imports may be on the cluster alone."""
    try:
        return _read(given)
    except RemapError:
        if not module_file:
            raise
    user_code.import_file(module_file)
    return _read(given)


def _inlined_if_small(step: Step) -> Step:
    for file in step.files:
        with paths.accessing(file):
            if tf.io.gfile.stat(file).length > _LARGEST_INLINE_FILE:
                return step
    return (step.inlined() if step.files else None) or step


def _as_parameter(spec: Spec) -> str | None:
    """None if it is too large."""
    text = spec.to_json()
    if len(json.dumps(text)) <= _LARGEST_PLAIN:
        return text
    packed = _PACKED + base64.b64encode(zlib.compress(text.encode(), 9)).decode()
    return packed if len(packed) <= _LARGEST_PACKED else None


def _files_in_artifact(spec: Spec, mappings: types.BaseChannel) -> list[str] | None:
    """Those that can change while the artifact stays the same. None if they cannot be read from here."""
    producer = getattr(mappings, "producer_component", None)
    if isinstance(producer, BaseComponent):  # its outputs never change
        return [file for file in spec.step_files if os.path.isabs(file) or not paths.is_local(file)]
    uri = producer.exec_properties[importer.SOURCE_URI_KEY] if isinstance(producer, importer.Importer) else None
    try:
        files = spec.relative_to(_folder_of(uri)).step_files if isinstance(uri, str) else None
        return files if files is not None and all(map(paths.exists, files)) else None
    except (RemapError, tf.errors.OpError):  # only the cluster reaches them
        return None


def _folder_of(mappings: str) -> str:
    return mappings if tf.io.gfile.isdir(mappings) else os.path.dirname(mappings)


def _digest(files: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(hashlib.sha256(paths.read_bytes(file)).digest())
    return digest.hexdigest()


def unpack(parameter: str | None, mappings: str | None) -> Spec:
    """`parameter` is a spec's text or its URI. `mappings` is the folder or file of that artifact."""
    if not parameter:
        return Spec()
    if parameter.startswith(_PACKED):
        parameter = zlib.decompress(base64.b64decode(parameter.removeprefix(_PACKED))).decode()
    beside_spec = "" if is_text(parameter) else os.path.dirname(paths.absolute(parameter))
    return _read(parameter).relative_to(_folder_of(mappings) if mappings else beside_spec)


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
