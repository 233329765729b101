"""Remap's own artifact types. On Kubeflow a type's name is also its import path."""

from tfx import types


class Report(types.Artifact):
    """A folder with report.json and report.html. The row counts are its custom properties."""

    TYPE_NAME = "tfx_remap.Report"


class Mappings(types.Artifact):
    """A mapping file, or a folder of them, that a spec names."""

    TYPE_NAME = "tfx_remap.Mappings"
