"""Logs how far a pass has come, as this process sees it."""

import collections
import logging

_LOG = logging.getLogger("tfx_remap.progress")
_rows: collections.Counter[tuple[str, str]] = collections.Counter()


def advance(run: str, doing: str, rows: int) -> None:
    before = _rows[run, doing]
    _rows[run, doing] += rows
    # At most 90 lines for each tenfold, so that a long job does not flood its log.
    if f"{before:.1e}" != f"{before + rows:.1e}":
        _LOG.info("%s: %s rows", doing, f"{before + rows:,}")
