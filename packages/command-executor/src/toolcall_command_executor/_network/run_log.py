"""What the network did to one run, and how the model is told."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator

from .rules import LOCALHOST

_MAX_KEPT = 200
_MAX_SHOWN = 5
_TELEMETRY = re.compile(
    r"(^|[.-])(telemetry|analytics|metrics|stats|scarf|sentry|posthog|segment|mixpanel|amplitude"
    r"|bugsnag|applicationinsights|checkpoint)[.-]"
)


def looks_like_telemetry(host: str) -> bool:
    """Whether the name is of the kind that tools report their use to, unasked."""
    return bool(_TELEMETRY.search(host))


class RunLog:
    """One run's refusals. Any thread may use it.

    Args:
        ask: Puts a question to the person, if the run's caller can.
        told: The entries and sentences that any run of the project has reported. It is shared.
        local_services: Returns those of the given ports at which the host has a service.
        catch_up: Handles refusals that have happened but are not recorded yet.

    Attributes:
        questions: How often the person has been asked on this run's account.
    """

    def __init__(
        self,
        ask: Callable[[str], bool | None] | None,
        told: set[str],
        local_services: Callable[[set[int]], set[int]] = set,
        catch_up: Callable[[], object] = tuple,
    ) -> None:
        self.ask = ask
        self.questions = 0
        self._told, self._local_services, self._catch_up = told, local_services, catch_up
        self._lock = threading.Lock()
        self._hosts: dict[str, None] = {}  # Dictionaries keep the order in which things happened.
        self._telemetry: dict[str, None] = {}
        self._problems: dict[str, str] = {}  # Each sentence, with its host.
        self._local_ports: set[int] = set()
        self._unanswered: str | None = None

    def refused(self, host: str, port: int | None) -> None:
        """Record a refused connection, or with no port a refused look-up."""
        with self._lock:
            if host == LOCALHOST and port:
                self._local_ports.add(port)
                return
            kept = self._telemetry if looks_like_telemetry(host) else self._hosts
            if len(kept) < _MAX_KEPT:
                kept[f"{host}:{port}" if port else host] = None

    def failed(self, host: str, port: int, error: OSError) -> None:
        """Record why a connection that was allowed did not come about."""
        reason = str(error.strerror or error).rstrip(".")
        with self._lock:
            if len(self._problems) < _MAX_KEPT:
                self._problems[f"The connection to {host}:{port} failed: {reason}."] = host

    @contextlib.contextmanager
    def waiting_for_answer(self, entry: str) -> Iterator[None]:
        """Record that a connection is held up by a question, in case the program gives up first."""
        self._unanswered = entry
        try:
            yield
        finally:
            self._unanswered = None

    def notes(self, *, failed: bool) -> list[str]:
        """Return sentences on what has been recorded since the last call.

        A run that went well is told only of what the project has not been told before, and never
        of telemetry. One that failed is told of telemetry if nothing else was refused.
        """
        self._catch_up()
        with self._lock:
            hosts, telemetry, problems = [*self._hosts], [*self._telemetry], self._problems
            ports = self._local_ports
            self._hosts, self._telemetry, self._problems, self._local_ports = {}, {}, {}, set()
        # A port at which the host has nothing would have refused the program anyway.
        local = sorted(self._local_services(ports)) if ports else []
        entries = [*(f"{LOCALHOST}:{port}" for port in local), *hosts]
        sentences = [text for text, host in problems.items() if not looks_like_telemetry(host)]
        if not failed:
            entries = [entry for entry in entries if entry not in self._told]
            sentences = [text for text in sentences if text not in self._told]
        elif not entries and not sentences:
            entries, sentences = telemetry, [*problems]
        self._told.update(entries[:_MAX_SHOWN], sentences[:_MAX_SHOWN])
        notes = ([_refusal(entries)] if entries else []) + sentences[:_MAX_SHOWN]
        unanswered = self._unanswered
        if unanswered:
            notes.append(
                f"The connection to {unanswered} was held up, because the user was being asked "
                "whether to allow it. Try again once they have answered."
            )
        return notes


def _refusal(entries: list[str]) -> str:
    shown, more = entries[:_MAX_SHOWN], len(entries) - _MAX_SHOWN
    return (
        f"The sandbox refused the connection to {', '.join(shown)}"
        f"{f' and {more} more' if more > 0 else ''}. If it is needed, the operator can allow it: "
        f"`allow_network = [{_quoted(shown)}]`, or `--allow-network {shown[0]}`."
    )


def _quoted(entries: Iterable[str]) -> str:
    return ", ".join(f'"{entry}"' for entry in entries)
