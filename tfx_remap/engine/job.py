"""Everything that a worker needs to know about a run."""

import os
import uuid
from dataclasses import dataclass, field
from typing import Any

from apache_beam.utils.shared import Shared

from tfx_remap.engine.workers import Workers
from tfx_remap.graph.raw_schema import RawSchema
from tfx_remap.publishing import ATTEMPTS
from tfx_remap.spec.model import Spec


@dataclass(frozen=True)
class Job:
    spec: Spec
    schema: RawSchema
    """The graph's inputs, with those that `files` fills."""
    files_root: str
    workers: Workers
    output_format: str = "tfrecord"
    guess: Any = None
    """The survey plan of a schema that was guessed, and is yet to be confirmed."""
    stores_lists: bool = False
    """Whether every Parquet column is a list, which is all that TFX's components read."""
    cache_in: str | None = None
    """The folder of an earlier run's analyzer cache, to be read only."""
    cache_out: str | None = None
    """A staged folder for this run's analyzer cache. None where no cache is wanted."""
    analyzed_splits: tuple[str, ...] = ()
    afresh: tuple[str, ...] = ()
    """The keys of the states that continue nothing, though there is a previous graph."""
    loaded: Shared = field(default_factory=Shared, compare=False)
    """Holds the graph, once in each process."""

    def staged(self, *parts: str) -> str:
        return os.path.join(self.workers.staging, *parts)

    def attempt_folder(self) -> str:
        """A new folder. Beam may run a step twice, and only the attempt whose result it keeps is ever used."""
        return self.staged(ATTEMPTS, uuid.uuid4().hex)
