"""The one way in which a pass gets its input: shares of it, spread over the workers."""

from collections.abc import Iterator, Sequence

import apache_beam as beam

from tfx_remap.compat import untyped
from tfx_remap.engine.workers import Workers
from tfx_remap.formats.sharing import Share


class Distribute(beam.PTransform):
    """A PCollection of shares. Files that cannot be entered midway are read by one worker and handed on."""

    def __init__(self, shares: Sequence[Share], workers: Workers) -> None:
        super().__init__()
        self._shares, self._workers = shares, workers

    def expand(self, start: beam.pvalue.PBegin) -> beam.PCollection:
        # Building a shuffle takes Beam longer than a small pass takes to run.
        shares = start | "Shares" >> beam.Create(self._shares, reshuffle=self._workers.count > 1)
        if not any(share.hands_on for share in self._shares):
            return shares
        return shares | "Read" >> beam.FlatMap(_handed_on, self._workers) | "Spread" >> beam.Reshuffle()


@untyped
def _handed_on(share: Share, workers: Workers) -> Iterator[Share]:
    with workers.reporting_errors():
        yield from share.handed_on() if share.hands_on else [share]
