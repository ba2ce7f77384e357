"""Decide whether a project's programs may reach a host."""

import enum
import logging
import threading
from collections.abc import Callable, Iterable, Sequence

from .registries import Registries, rule_for
from .rules import LOCALHOST, Rule
from .run_log import RunLog, looks_like_telemetry
from .upstream import proxy_urls

DOWNLOAD_HOSTS = (
    # Composer, and what Yarn's lock files and pip's index point to.
    *("packagist.org", "repo.packagist.org", "getcomposer.org"),
    *("registry.yarnpkg.com", "repo.yarnpkg.com", "files.pythonhosted.org"),
    # `yarn add` asks here whether a package has types, and can crash if it gets no answer.
    "ofcncog2cu-dsn.algolia.net",
    # Packages and binaries that are kept on GitHub.
    *("github.com", "api.github.com", "codeload.github.com", "raw.githubusercontent.com"),
    *("objects.githubusercontent.com", "release-assets.githubusercontent.com"),
    # Native builds, database engines and browsers.
    *("nodejs.org", "binaries.prisma.sh", "download.cypress.io", "cdn.cypress.io"),
    *("cdn.playwright.dev", "playwright.download.prss.microsoft.com"),
    # Next.js fetches fonts while it builds.
    *("fonts.googleapis.com", "fonts.gstatic.com"),
)
"""What installs and builds fetch over HTTPS from elsewhere than a registry."""

_QUESTION = (
    "A program in the project wants to connect to {}. It could send the project's files there. "
    "Allow this until the session ends?"
)
_MAX_QUESTIONS = 5  # For one run, so that a program cannot wear the person down.
_MAX_REFUSALS = 10_000

_logger = logging.getLogger("toolcall")


class Verdict(enum.Enum):
    """What is done with a connection."""

    REFUSED = enum.auto()
    NAMED = enum.auto()
    """The host was allowed by its name, so it may lead to any address."""
    WILDCARD = enum.auto()
    """The host may lead only to a public address."""


class Permissions:
    """The rules of one project, and the answers given since. Any thread may use it.

    A method may wait for a package manager, and `decide` also for a person.

    Args:
        root: The project, which has no say in any of this.
        entries: The operator's `allow_network`.
        ask_operator: The operator's `ask_network`.
        registries: False keeps the package managers from being asked, for a trial of the sandbox.
    """

    def __init__(
        self,
        root: str | None,
        entries: Iterable[str] = (),
        ask_operator: Callable[[str], bool | None] | None = None,
        *,
        registries: bool = True,
    ) -> None:
        self.registries = Registries(root, enabled=registries)
        self._rules = [*map(Rule.parse, entries), *(Rule(host, 443) for host in DOWNLOAD_HOSTS)]
        self._ask_operator = ask_operator
        self._refused: set[Rule] = set()
        self._asking = threading.Lock()  # One question at a time, so that none is asked twice.

    def names(self, host: str) -> bool:
        """Whether the operator has allowed this very host, on some port."""
        return any(rule.host == host for rule in self._rules)

    def may_look_up(self, host: str, runs: Sequence[RunLog]) -> bool:
        """Whether some port of the host is allowed, or there is someone to ask about it."""
        return self.allows_some_port(host) or self._can_ask(host, runs)

    def allows_some_port(self, host: str) -> bool:
        """Whether the host is allowed without a question, or is the user's proxy."""
        if any(rule.covers(host, None) for rule in (*self._rules, *_proxy_rules())):
            return True
        return any(found.rule.host == host for found in self.registries.all())

    def decide(self, host: str, port: int, runs: Sequence[RunLog]) -> Verdict:
        """Judge a connection that one of these runs makes, and tell them if it is refused."""
        verdict = self._by_rules(host, port)
        if verdict is Verdict.REFUSED and self._can_ask(host, runs) and self._ask(host, port, runs):
            return Verdict.NAMED
        if verdict is Verdict.REFUSED:
            for run in runs:
                run.refused(host, port)
        return verdict

    def is_registry(self, host: str, port: int) -> bool:
        """Whether a package manager of the user's reports this host and port as a registry."""
        wanted = Rule(host, port)
        return any(found.rule == wanted and not found.proxy_url for found in self.registries.all())

    def proxy_at(self, host: str, port: int) -> str | None:
        """Return the URL of the user's proxy, if that is what this host and port are.

        Such a proxy would lead anywhere, so programs are served by one of ours in its place.
        """
        wanted = Rule(host, port)
        if any(rule.covers(host, port) for rule in self._rules if not rule.is_wildcard):
            return None
        for url in proxy_urls().values():
            if rule_for(url) == wanted:
                return url
        # What a wildcard covers is not worth the wait for the package managers' answers.
        is_covered = any(rule.covers(host, port) for rule in self._rules)
        known = self.registries.in_settings() if is_covered else self.registries.all()
        return next((found.proxy_url for found in known if found.rule == wanted), None)

    def local_ports(self) -> tuple[set[int], set[int]]:
        """Return the ports of the host's loopback that are allowed, and those of its proxies."""
        found = list(self.registries.in_settings())
        allowed = [*self._rules, *(each.rule for each in found if not each.proxy_url)]
        proxies = [*_proxy_rules(), *(each.rule for each in found if each.proxy_url)]
        return _local_ports(allowed), _local_ports(proxies)

    def _by_rules(self, host: str, port: int) -> Verdict:
        covering = [rule for rule in self._rules if rule.covers(host, port)]
        if any(not rule.is_wildcard for rule in covering):
            return Verdict.NAMED
        if covering:
            return Verdict.WILDCARD
        return Verdict.NAMED if self.is_registry(host, port) else Verdict.REFUSED

    def _can_ask(self, host: str, runs: Sequence[RunLog]) -> bool:
        return self._ask_operator is not None or _run_to_ask(host, runs) is not None

    def _ask(self, host: str, port: int, runs: Sequence[RunLog]) -> bool:
        wanted, entry = Rule(host, port), f"{host}:{port}"
        with self._asking:
            if wanted in self._rules or wanted in self._refused:
                return wanted in self._rules
            answer = _safely(self._ask_operator, entry)
            run = _run_to_ask(host, runs)
            if answer is None and run:
                run.questions += 1
                with run.waiting_for_answer(entry):
                    answer = _safely(run.ask, _QUESTION.format(entry))
                if answer is None:
                    run.questions = _MAX_QUESTIONS  # Nobody is there, or its call has returned.
            if answer is True:
                self._rules = [*self._rules, wanted]
            elif answer is False and len(self._refused) < _MAX_REFUSALS:
                self._refused.add(wanted)
            return answer is True


def _run_to_ask(host: str, runs: Sequence[RunLog]) -> RunLog | None:
    """Return the latest run whose caller can ask the person. Telemetry is not worth a question."""
    able = [run for run in runs if run.ask and run.questions < _MAX_QUESTIONS]
    return able[-1] if able and not looks_like_telemetry(host) else None


def _safely(ask: Callable[[str], bool | None] | None, text: str) -> bool | None:
    try:
        return ask(text) if ask else None
    except Exception:
        _logger.exception("The question about a network connection failed, so it is refused.")
        return None


def _proxy_rules() -> list[Rule]:
    return list(filter(None, map(rule_for, proxy_urls().values())))


def _local_ports(rules: Iterable[Rule]) -> set[int]:
    return {rule.port for rule in rules if rule.host == LOCALHOST and rule.port}
