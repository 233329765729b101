import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent

setup(
    name="tfx_remap",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "tfx_remap/version.py").read_text("utf-8"))[0],
    description="A TFX component that relabels, encodes and strips a data set from a declarative spec",
    long_description=(HERE / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.10,<3.14",  # tfx-bsl, which tft needs, has no wheels for 3.14 or later
    packages=find_packages(include=["tfx_remap", "tfx_remap.*"]),
    package_data={"tfx_remap": ["py.typed", "spec.schema.json"], "tfx_remap.report": ["page.html"]},
    install_requires=[
        "tensorflow-transform>=1.16,<1.22",
        "click>=8.1",
        "cloudpickle>=2.2",
        "google-crc32c>=1.5",
        "isal>=1.6",
        "jinja2>=3.1",
        "pydantic>=2.7,<3",
        "pyyaml>=6",
        "rich>=13",
        "typing-extensions>=4",
    ],
    extras_require={
        "tfx": ["tfx>=1.16,<1.22"],
        "dev": [
            "build",
            "hypothesis",
            "imgviz",
            "import-linter",
            "jsonschema",
            "kfp",
            "mypy",
            "pillow",
            "polars",
            "pytest",
            "pytest-xdist",
            "ruff",
            "scikit-learn",
        ],
    },
    entry_points={"console_scripts": ["tfx-remap = tfx_remap.cli:launch"]},
)
