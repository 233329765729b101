"""Writes the graph that tft has made of a user's function."""

import os
from typing import Any

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam

from tfx_remap import paths
from tfx_remap.compat import untyped


def write(analyzed: Any, graph_dir: str) -> beam.PCollection:
    """One element, once all is written. tft's own WriteTransformFn renames its source away, so a retry fails."""
    saved_model, metadata = analyzed
    folder = os.path.join(graph_dir, tft.TFTransformOutput.TRANSFORMED_METADATA_DIR)
    described = metadata | "WriteMetadata" >> tft_beam.WriteMetadata(folder, saved_model.pipeline)
    folder = os.path.join(graph_dir, tft.TFTransformOutput.TRANSFORM_FN_DIR)
    return saved_model | "WriteGraph" >> beam.Map(_copy, folder, beam.pvalue.AsList(described))


@untyped
def _copy(source: str, target: str, _: Any = None) -> None:
    """Without hidden entries, which are tft's notes to itself."""
    paths.make_folder(target)
    for path in paths.children(source):
        if tf.io.gfile.isdir(path):
            _copy(path, os.path.join(target, os.path.basename(path)))
        else:
            with paths.accessing(target):
                tf.io.gfile.copy(path, os.path.join(target, os.path.basename(path)), overwrite=True)
