"""Good rows as the Arrow batches that tft and TFDV take."""

from collections.abc import Iterator

import pyarrow as pa
from tfx_bsl.public import tfxio

from tfx_remap.compat import untyped
from tfx_remap.engine.batches import Outcome
from tfx_remap.engine.job import Job
from tfx_remap.engine.programs import Program
from tfx_remap.engine.screening import Screen
from tfx_remap.engine.shards import program_for
from tfx_remap.formats import columns
from tfx_remap.formats.base import Block
from tfx_remap.formats.sharing import Share
from tfx_remap.graph.raw_schema import RawSchema


def adapter_config(schema: RawSchema) -> tfxio.TensorAdapterConfig:
    return tfxio.TFExampleBeamRecord("tfrecord", ["Remap"], schema.flat_proto).TensorAdapterConfig()


@untyped
def good_rows(share: Share, job: Job, graph_dir: str | None = None) -> Iterator[pa.RecordBatch]:
    """The raw rows that fit the schema and pass the filters, and the graph's checks if one is given."""
    layout = adapter_config(job.schema).arrow_schema

    def screened(chunk: list[Block]) -> list[pa.RecordBatch]:
        return [
            pa.RecordBatch.from_arrays(
                [columns.decoded(batch.columns.get(field.name, pa.nulls(len(batch), field.type))) for field in layout],
                schema=layout,
            )
            for batch, _ in screen.good_batches(Outcome(share.source, chunk))
        ]

    with job.workers.reporting_errors():
        screen = Screen(job.spec, job.schema, job.files_root, program_for(graph_dir, job) if graph_dir else Program())
        for batches in job.workers.map(screened, screen.chunks(share)):
            yield from batches
