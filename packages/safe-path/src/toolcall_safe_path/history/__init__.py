"""Earlier versions of the project's files."""

from ._snapshots import Snapshot, Snapshots

__all__ = ["Snapshot", "Snapshots"]
