"""What `show` lists of a graph."""

import os
from typing import Any

import tensorflow_transform as tft

from tfx_remap.cli import printing
from tfx_remap.graph.folder import TransformGraph
from tfx_remap.graph.writer import read_asset_map
from tfx_remap.report.page import brief
from tfx_remap.serving.loading import Graph


def tables_of(path: str) -> list[tuple[list[str], list[list[Any]]]]:
    """Each with its header."""
    opened = TransformGraph(path)
    spec, manifest, features = opened.spec, opened.manifest, []
    for name, type_spec in Graph(opened).output_specs.items():
        made = spec.outputs.get(name)
        how = " > ".join([", ".join(made.sources), *(step.kind for step in made.steps)]) if made else ""
        features.append([name, printing.describe(type_spec), "label" if name in spec.labels else "", how])
    vocabularies = {name: file.values() for name, file in manifest.vocabularies.items()}
    layout = tft.TFTransformOutput(opened.folder)
    of_function = {
        f"{name} (the function's)": layout.vocabulary_by_name(os.path.basename(name))
        for name in sorted(read_asset_map(opened.folder).keys() - vocabularies.keys())
    }
    return [
        (["output", "type", "", "made from"], features),
        (
            ["vocabulary", "ids", "values"],
            [[name, f"{len(found):,}", printing.values(found)] for name, found in (vocabularies | of_function).items()],
        ),
        (["step", "learnt"], [[key, brief(state)] for key, state in manifest.learnt.items()]),
    ]
