"""Judge what programs wrote while their guard was dead, or just before it died."""

import math
import time
from collections.abc import Callable
from typing import Any

from .._rules.paths import ProtectedPaths
from .._writers.reach import Reach
from .ledger import Ledger
from .reviewer import Reviewer
from .verdict import Accepted

# What a killed host's programs wrote is no newer than its last sign of life and this much more.
_LAST_MOMENTS_NS = 3_000_000_000
_PAUSE_SECONDS = 5.0


class Recovery:
    """Takes over the records of the project's dead guards. `tell` takes each note for the model."""

    def __init__(self, paths: ProtectedPaths, ledger: Ledger, tell: Callable[[str], None]) -> None:
        self._paths = paths
        self._ledger = ledger
        self._tell = tell
        self._looked_at = -math.inf

    def run(self, containers_ended: Callable[[], int | None] | None = None) -> None:
        """Judge the records, unless that was done a moment ago.

        Containers outlive their guard, so what they wrote later is only judged for a caller that
        can say whether they still run, or when they ended.
        """
        is_due = time.monotonic() > self._looked_at + _PAUSE_SECONDS
        if self._paths.is_off or not (is_due or containers_ended):
            return
        self._looked_at = time.monotonic()
        for record in self._ledger.unjudged(with_containers=containers_ended is not None):
            writers = [self._reach(w, record.seen_ns, containers_ended) for w in record.writers]
            accepted = Accepted(record.accepted, record.links)
            Reviewer(self._paths, self._ledger, accepted, self._tell).review(writers, "final")

    def _reach(
        self,
        fields: dict[str, Any],
        seen_ns: int,
        containers_ended: Callable[[], int | None] | None,
    ) -> Reach:
        def ended() -> int | None:
            if fields["lasts"] and containers_ended:
                return containers_ended()
            return seen_ns + _LAST_MOMENTS_NS

        return Reach.from_description(self._paths.root, fields, ended)
