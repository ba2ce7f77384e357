"""One look at the engine and the project, for a call or for work between calls."""

from collections.abc import Iterable
from typing import Self

from toolcall_command_executor.tools import Programs
from toolcall_safe_path.masking import Redactor

from ._arguments import Settings
from ._check.containers import check_container
from ._engine.cli import DockerCli
from ._engine.connections import Connections
from ._engine.containers import Container, Detail, environment_of, inspect
from ._files import ProjectFiles
from ._findings import Allowances, Findings


class Inspector:
    """Describes and checks containers. Use it with `with`, in one thread, and not for long.

    Attributes:
        cli: The docker command.
        engine: A connection to its engine.
        files: The project's files.
        secrets: The project's secrets, which learn those of each container that is described.
        allowed: The operator's `allow` setting.
    """

    def __init__(
        self, programs: Programs, settings: Settings, cli: DockerCli, connections: Connections
    ) -> None:
        self._connections = connections
        self._executor = programs.executor
        self.settings = settings
        self.cli = cli
        self.engine = connections.take(cli)
        self.files = ProjectFiles(programs.workspace)
        self.secrets = programs.workspace.secrets
        self.allowed = Allowances(settings.allow, self.files.root, self.redact)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connections.give_back(self.engine)

    def redactor(self) -> Redactor:
        """Return what masks the project's secrets, and shows its root as `.`."""
        return self._executor.redactor()

    def redact(self, text: str) -> str:
        """Mask one text."""
        return self.redactor().redact(text)

    def findings(self) -> Findings:
        """Return an empty list of findings."""
        return Findings(self.allowed)

    def describe(self, containers: Iterable[Container]) -> list[Detail]:
        """Inspect those containers that still exist, and have their secrets masked from now on."""
        details = list(filter(None, (inspect(self.engine, c.id) for c in containers)))
        for detail in details:
            command = [detail["Path"], *(detail["Args"] or ())]
            self.secrets.learn_variables(environment_of(detail), [command])
        return details

    def check(
        self, containers: Iterable[Container], findings: Findings, *, only_starts: bool = False
    ) -> list[Detail]:
        """Describe containers of the project, and check each as `check_container` does."""
        details = self.describe(containers)
        for detail in details:
            check_container(detail, self.engine, self.files, findings, only_starts=only_starts)
        return details
