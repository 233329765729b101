"""What differs between the supported versions of Beam and pyarrow, and tfx_bsl's one unexported class."""

import apache_beam as beam
import pyarrow as pa
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

__all__ = ["LOCAL_RUNNER", "ExamplesToRecordBatchDecoder", "decimals_as_text", "untyped"]

# The default runner of Beam 2.79 tries to download Prism. This one works offline on every version.
LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"

# Beam takes a function's annotations for type hints, and 2.59 fails on modern ones.
untyped = beam.typehints.no_annotations


def decimals_as_text(decimals: pa.Array) -> pa.Array:
    try:
        return decimals.cast(pa.string())
    except pa.ArrowNotImplementedError:  # pyarrow 10
        return pa.array(list(map(str, decimals.to_pylist())), pa.string())
