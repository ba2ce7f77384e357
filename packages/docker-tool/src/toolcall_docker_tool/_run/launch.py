"""Start the services of a plan, leaving alone the containers that must stay."""

import contextlib
import time
from collections.abc import Iterator

from toolcall_command_executor import Outcome

from .._engine.cli import Unfinished
from .._engine.containers import Container, inspect
from .._engine.output import outcomes
from .._model import mounts_of
from .compose import ComposeRunner
from .diagnosis import explain_containers, explain_stale_mounts
from .images import prepare_images
from .keeping import Keeping
from .verifying import stop_if_misdirected


class Launch:
    """The containers that one up or run starts.

    Attributes:
        services: Those that are started as services, which the target of a run is not.
        kept: Those of them whose containers stay as they are.
    """

    def __init__(self, compose: ComposeRunner) -> None:
        self._compose = compose
        self._call, self._plan = compose.call, compose.plan
        args, model = self._call.args, self._plan.model
        target = {args.service} if args.service else set(model["services"])
        self._made = target if args.no_deps else set(model["services"])
        self.services = self._made - target if args.action == "compose_run" else self._made
        self._forced = target if args.force_recreate else set()
        prepare_images(compose)
        keeping = Keeping(compose)
        self.kept = keeping.choose(sorted(self.services), self._forced)
        keeping.check_shared(sorted(self._made - self.kept))

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Guard protected paths while the block starts containers, then check and explain them."""
        call, plan = self._call, self._plan
        kept = [container for name in self.kept for container in plan.containers_of(name)]
        call.enter([container for container in kept if not container.is_running])
        for name in self._made - self.kept:
            call.watch(mounts_of(plan.model, name))
        self._explain_changes()
        try:
            yield
        finally:
            stop_if_misdirected(call, self._compose.started() if self.services else [])
        now = [c for c in self._compose.containers() if not c.is_oneoff] if self.services else []
        old = {container.id for container in plan.everyone}
        call.notes += explain_containers(call, now)
        call.notes += explain_stale_mounts(call, [c for c in now if c.id in old])

    def up(self, *options: str) -> Outcome:
        """Start the services, detached."""
        options = ("--detach", *options, *["--no-deps"] * self._call.args.no_deps)
        if not self.kept:
            forced = sorted(self._forced)
            return self._compose.run(
                "up",
                *options,
                *["--force-recreate"] * bool(forced),
                "--",
                *(forced or sorted(self.services)),
            )
        # Compose has no "recreate all but these". So the others are brought up to date first.
        others = [n for n in sorted(self.services - self.kept) if self._plan.containers_of(n)]
        forced = [name for name in others if name in self._forced]
        rest = [name for name in others if name not in self._forced]
        for names, flags in ((rest, []), (forced, ["--force-recreate"])):
            if names:
                self._compose.step("up", "--no-start", "--no-deps", *flags, "--", *names)
        if others:
            self._stop_dependents()
        return self._compose.run("up", *options, "--no-recreate", "--", *sorted(self.services))

    def await_dependencies(self, name: str) -> None:
        """Wait for what a service's `depends_on` asks, as `compose run` does unless `--no-deps`.

        Raises:
            Unfinished: A dependency failed, or the call ended first.
        """
        needs = self._plan.model["services"][name].get("depends_on", {})
        for container in self._compose.containers():
            need = needs.get(container.service)
            if need and not container.is_oneoff:
                problem = self._await(container, need["condition"])
                if problem and need.get("required", True):
                    self._call.notes += explain_containers(self._call, self._compose.containers())
                    text = f"The dependency {container.name} {problem}.\n"
                    raise Unfinished(Outcome("", outcomes(self._compose.log) + text, 1))

    def _await(self, container: Container, condition: str) -> str | None:
        """Return why a container will not meet a condition, or None once it does."""
        while condition != "service_started":
            detail = inspect(self._call.engine, container.id)
            if detail is None:
                return "was removed"
            state = detail["State"]
            if condition == "service_completed_successfully":
                if not state["Running"]:
                    return f"exited with code {state['ExitCode']}" if state["ExitCode"] else None
            elif not state["Running"]:
                return f"exited with code {state['ExitCode']}"
            elif not state.get("Health"):
                return "has no health check"
            elif state["Health"]["Status"] != "starting":
                return None if state["Health"]["Status"] == "healthy" else "is unhealthy"
            self._call.cli.raise_if_over()
            time.sleep(0.1)
        return None

    def _stop_dependents(self) -> None:
        """Stop what asks to restart with a dependency that is new, so that it starts afresh."""
        call, old = self._call, {container.id for container in self._plan.everyone}
        now = [container for container in self._compose.containers() if not container.is_oneoff]
        new = {container.service for container in now if container.id not in old}
        for container in (c for c in now if c.is_running and c.service in self.services):
            needs = self._plan.model["services"][container.service].get("depends_on", {})
            if any(name in new and need.get("restart") for name, need in needs.items()):
                findings = call.findings()
                call.check([container], findings, only_starts=True)
                if not findings:
                    call.enter([container])
                    self._compose.step("stop", "--", container.service)

    def _explain_changes(self) -> None:
        """Say how the containers that are made differ from the files."""
        call, made = self._call, self._made - self.kept
        # A command's result would otherwise repeat them with every run.
        if call.args.action == "compose_up":
            call.notes += [
                a.sentence(call.allowed) for a in self._plan.adjustments if a.service in made
            ]
        taken = sorted(self._compose.loader.shell.values)
        if taken and made:
            call.notes.append(
                f"These variables keep the value that the stack had: {', '.join(taken)}. To "
                'change one, set it in "environment" or an env file.'
            )
