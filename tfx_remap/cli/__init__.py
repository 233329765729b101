"""The `tfx-remap` command."""

from tfx_remap.cli.commands import main

__all__ = ["main"]
