"""All that the steps of one call share."""

import contextlib
from collections.abc import Collection, Iterable

import attrs

from toolcall_command_executor.tools import Programs
from toolcall_spi import Context

from ._arguments import Arguments, Settings
from ._engine.cli import DockerCli
from ._engine.containers import Container
from ._inspector import Inspector
from ._model import Mount
from ._protected import exposed_in, real_binds
from ._stack.stack import Stack
from ._stack.writers import writer_for


@attrs.frozen
class Caches:
    """Answers that later calls can use again.

    Attributes:
        models: Compose's model and warnings, by a digest of all its inputs.
        targets: Where a path leads in an image, by the image's ID and the path.
    """

    models: dict[bytes, tuple[str, str]] = attrs.Factory(dict)
    targets: dict[tuple[str, str], str] = attrs.Factory(dict)


class DockerCall(Inspector):
    """One call of the tool. Leaving its `with` block ends the watches that it began.

    Attributes:
        timeout: The seconds that it has.
        stack: The project's containers between calls.
        notes: Sentences for the result. They are masked later.
    """

    def __init__(
        self,
        programs: Programs,
        settings: Settings,
        args: Arguments,
        context: Context,
        stack: Stack,
        caches: Caches,
    ) -> None:
        self.timeout = min(args.timeout or settings.default_timeout, settings.max_timeout)
        cli = DockerCli(programs, settings, context, self.timeout)
        super().__init__(programs, settings, cli, stack.connections)
        self.args = args
        self.context = context
        self.stack = stack
        self.caches = caches
        self.notes: list[str] = []
        self._guard = programs.workspace.guard
        self._watches = contextlib.ExitStack()

    def __exit__(self, *_: object) -> None:
        try:
            self._watches.close()
        finally:
            super().__exit__()

    def watch(self, mounts: Iterable[Mount], exposed: Collection[str] = ()) -> None:
        """Guard protected paths against a container with these mounts, and follow the engine.

        Args:
            exposed: The protected paths that it can write to. What it leaves there for the host
                to run is put back when the call ends.
        """
        self.stack.follow(self.engine)
        writer = writer_for(mounts, exposed, self.files)
        if writer:
            self._watches.enter_context(self._guard.watch(writer))

    def enter(self, containers: Iterable[Container]) -> None:
        """Do as `watch` does for existing containers, before code starts to run in them."""
        for detail in self.describe(containers):
            self.stack.entering(detail["Id"])
            self.watch(
                real_binds(detail["Mounts"], self.files),
                exposed_in(detail, self.files, self.allowed),
            )
