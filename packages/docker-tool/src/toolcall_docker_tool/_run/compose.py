"""Run Compose on a model that has been checked, and see that its paths stay as they were."""

from collections.abc import Callable

from toolcall_command_executor import Outcome
from toolcall_spi import InvalidToolCallError

from .._call import DockerCall
from .._check.model import paths_in_use
from .._engine.cli import Unfinished, compose_by_name
from .._engine.containers import Container, kill, list_containers, remove
from .._engine.output import outcomes
from .._load.loader import Loader
from .plan import Plan


class ComposeRunner:
    """Runs Compose commands on one plan.

    Attributes:
        log: What the steps before the last command have printed.
    """

    def __init__(self, call: DockerCall, loader: Loader, plan: Plan) -> None:
        self.call = call
        self.loader = loader
        self.plan = plan
        self.log = ""
        self._paths = paths_in_use(plan.model, call.files)
        self._swapped: str | None = None

    def run(self, *args: str, compact: Callable[[str], str] | None = outcomes) -> Outcome:
        """Run a command, and end it as soon as a path that it uses turns into a link.

        Raises:
            InvalidToolCallError: That happened. The containers that it started are stopped.
        """
        file, env = self.loader.write(self.plan.model)
        argv = [*compose_by_name(self.plan.model["name"]), *file, *args]
        outcome = self.call.cli.run(*argv, env=env, compact=compact, abort=self._notices_swap)
        if self._notices_swap():
            old = {container.id for container in self.plan.everyone}
            for container in self.started():
                # A new container's log may hold what it read. An older one may hold user data.
                (kill if container.id in old else remove)(self.call.engine, container.id)
            raise InvalidToolCallError(
                f"Stopped, because {self._swapped} was replaced by a link after it was checked. "
                "The containers that this call started are stopped. Call again to have the link "
                "checked."
            )
        return outcome

    def step(self, *args: str) -> None:
        """Run a command that the call cannot go on without. Raise `Unfinished` if it fails."""
        self.record(self.run(*args))

    def record(self, outcome: Outcome) -> None:
        """Keep a step's output for the result. Raise `Unfinished` if the step failed."""
        if not outcome.ok:
            raise Unfinished(outcome)
        self.log += outcome.stdout + outcome.stderr

    def containers(self) -> list[Container]:
        """Return the containers that the plan's services have now."""
        model = self.plan.model
        ours = (c for c in list_containers(self.call.engine) if c.project == model["name"])
        return [container for container in ours if container.service in model["services"]]

    def started(self) -> list[Container]:
        """Return those of them that were not running when the plan was made."""
        running = {container.id for container in self.plan.everyone if container.is_running}
        return [container for container in self.containers() if container.id not in running]

    def _notices_swap(self) -> bool:
        self._swapped = self._swapped or next(filter(self.call.files.has_link, self._paths), None)
        return self._swapped is not None
