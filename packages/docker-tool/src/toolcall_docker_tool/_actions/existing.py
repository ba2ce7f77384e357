"""The containers that a call's Compose files have made already."""

from collections.abc import Sequence

from toolcall_spi import InvalidToolCallError

from .._adjust.model import adjust_model
from .._call import DockerCall
from .._check.model import check_model
from .._check.ownership import Ownership
from .._engine.cli import Unfinished, compose_by_name
from .._engine.containers import Container, list_containers
from .._load.loader import Loader
from .._model import Model, select

_HOOKS = ("pre_stop", "post_start")


class ExistingProject:
    """A Compose project as the engine has it. Its files may be refused by now, or even broken.

    Attributes:
        everyone: All of the engine's containers.
        containers: The project's.
        model: What the files resolve to. It has no services if they do not.

    Raises:
        InvalidToolCallError: The project's name belongs to another folder.
    """

    def __init__(self, call: DockerCall, loader: Loader) -> None:
        self._call = call
        self._loader = loader
        self.everyone = list_containers(call.engine)
        self.model = self._load()
        self._from_files = loader.made_from_these_files(self.everyone)
        self.name: str = self.model["name"]
        self.ownership = Ownership(self.name, self.everyone, call.engine, call.files)
        self.containers = self.ownership.containers
        findings = call.findings()
        self.ownership.check_containers(findings)
        findings.refuse()

    def chosen(self) -> list[Container]:
        """Return the containers of the call's service, or else of all services of its files.

        Another file of the same project keeps its services, as it would by hand.

        Raises:
            InvalidToolCallError: The call names a service that has no container.
        """
        service = self._call.args.service
        containers = [container for container in self.containers if not container.is_oneoff]
        if not service:
            return [
                c
                for c in containers
                if c.service in self.model["services"] or c in self._from_files
            ]
        containers = [container for container in containers if container.service == service]
        if containers:
            return containers
        if self.model["services"]:
            select(self.model, [service])  # it raises if the name is mistyped
        others = sorted({c.project for c in self._from_files if c.service == service} - {self.name})
        advice = "Call compose_up first."
        if others:
            advice = (
                f'This file made one under the project name "{others[0]}". To use that, set '
                'COMPOSE_PROJECT_NAME in "environment".'
            )
        raise InvalidToolCallError(f'The service "{service}" has no container. {advice}')

    def compose(self, containers: Sequence[Container]) -> tuple[list[str], dict[str, str]]:
        """Return the arguments and variables for a Compose that stops or restarts containers.

        It needs a file only for their hooks, which run if the file and the containers pass.
        """
        call, services = self._call, self.model["services"]
        by_name = compose_by_name(self.name)
        names = {container.service for container in containers}
        hooked = [c for c in containers if services.get(c.service, {}).keys() & _HOOKS]
        if not (hooked and names <= services.keys()):
            return by_name, {}
        model, findings = select(self.model, names), call.findings()
        adjust_model(model, call.files, call.allowed)
        check_model(model, call.files, findings)
        call.check(hooked, findings)
        if findings:
            call.notes.append(f"The services' hooks were not run:\n{findings.report()}")
            return by_name, {}
        call.enter(hooked)
        file, env = self._loader.write(model)
        return [*by_name, *file], env

    def _load(self) -> Model:
        try:
            return self._loader.load(self.everyone, shell_variables=False)
        except InvalidToolCallError, Unfinished:
            names = {c.project for c in self._loader.made_from_these_files(self.everyone)}
            if len(names) != 1:
                raise
            return {"name": names.pop(), "services": {}}
