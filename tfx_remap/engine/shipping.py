"""Sends this package to remote workers as Beam's --extra_package."""

import importlib.metadata
import io
import os
import tarfile
from collections.abc import Mapping
from typing import Any

from tfx_remap.steps.lookups import scratch_folder
from tfx_remap.version import __version__

_OWN_ENVIRONMENT = (
    "sdk_container_image",
    "worker_harness_container_image",
    "environment_config",
    "environment_options",
)


def has_own_environment(options: Mapping[str, Any]) -> bool:
    """Whether the user supplies the workers' image or program, or the workers are the driver itself."""
    return options.get("environment_type") == "LOOPBACK" or any(options.get(name) for name in _OWN_ENVIRONMENT)


def own_package(options: Mapping[str, Any]) -> list[str]:
    """Nothing where the user supplies the workers' environment, or the package itself."""
    supplied = any(os.path.basename(path).startswith("tfx_remap") for path in options.get("extra_packages") or [])
    return [] if supplied or has_own_environment(options) else [build_sdist(scratch_folder())]


def build_sdist(folder: str) -> str:
    """Packs the installed source, so that workers run the driver's very code."""
    root = f"tfx_remap-{__version__}"
    needs = [need for need in importlib.metadata.requires("tfx_remap") or [] if "extra ==" not in need]
    # A graph saved by one TensorFlow may not load in another.
    needs += [f"{name}=={importlib.metadata.version(name)}" for name in ("tensorflow-transform", "tensorflow")]
    setup = (
        "import setuptools\n"
        f"setuptools.setup(name='tfx_remap', version={__version__!r}, install_requires={needs!r},\n"
        "    packages=setuptools.find_packages(), package_data={'': ['*.html', '*.json', 'py.typed']})\n"
    ).encode()
    os.makedirs(folder, exist_ok=True)
    path = os.path.join(folder, f"{root}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        source = os.path.dirname(os.path.dirname(__file__))
        archive.add(source, f"{root}/tfx_remap", filter=lambda entry: None if "__pycache__" in entry.name else entry)
        entry = tarfile.TarInfo(f"{root}/setup.py")
        entry.size = len(setup)
        archive.addfile(entry, io.BytesIO(setup))
    return path
