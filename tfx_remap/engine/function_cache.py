"""tft's own analyzer cache, through TensorFlow's file systems. Left alone, it would use Beam's client for a bucket."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import tensorflow as tf
from tensorflow_transform.beam import analyzer_cache

from tfx_remap import paths
from tfx_remap.compat import untyped
from tfx_remap.errors import RemapError


def read(pipeline: beam.Pipeline, folder: str, spans: Sequence[analyzer_cache.DatasetKey]) -> Mapping[Any, Any]:
    return pipeline | analyzer_cache.ReadAnalysisCacheFromFS(folder, spans, source=_ReadEntry)


def write(
    pipeline: beam.Pipeline, updated: Mapping[Any, Any], folder: str, spans: Sequence[analyzer_cache.DatasetKey]
) -> None:
    """Without each span's metadata, which only feeds tft's counters and has no sink to replace."""
    entries = {span: analyzer_cache.DatasetCache(found.cache_dict, None) for span, found in updated.items()}
    _ = entries | "WriteCache" >> analyzer_cache.WriteAnalysisCacheToFS(pipeline, folder, spans, sink=_WriteEntry)


class _WriteEntry(beam.PTransform):
    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._path = f"{prefix}-00000-of-00001.gz"

    @untyped
    def expand(self, records: beam.PCollection) -> beam.PCollection:
        return records.pipeline | beam.Create([self._path]) | beam.Map(_write, beam.pvalue.AsIter(records))


class _ReadEntry(beam.PTransform):
    def __init__(self, pattern: str) -> None:
        super().__init__()
        self._files = tf.io.gfile.glob(pattern)
        if not self._files:
            raise RemapError(f"The analyzer cache lacks {pattern}. Run once without `analyzer_cache`.")

    @untyped
    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        return start | beam.Create(self._files) | beam.FlatMap(_records).with_output_types(bytes)


@untyped
def _write(path: str, records: Iterable[bytes]) -> None:
    """A retried bundle writes the same file again."""
    with paths.accessing(path), tf.io.TFRecordWriter(path, "GZIP") as writer:
        for record in records:
            writer.write(record)


@untyped
def _records(path: str) -> Iterator[bytes]:
    for batch in tf.data.TFRecordDataset(path, "GZIP").batch(4096).as_numpy_iterator():
        yield from batch
