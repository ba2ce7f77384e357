"""The eight Compose actions."""

import json
import uuid
from collections.abc import MutableMapping, Sequence

import attrs

from toolcall_command_executor import MASK, Outcome
from toolcall_spi import InvalidToolCallError

from ._arguments import SECRET_KEY, Arguments
from ._client import Client, Unfinished, flags
from ._containers import Container, check_container, describe, execute, list_containers
from ._findings import Findings
from ._launch import Launch, by_name
from ._model import Loader, Model, map_strings, select
from ._output import outcomes, without_progress
from ._policy import check_model
from ._resources import Resources
from ._targets import uncovered

RECREATE = "Call compose_up, which recreates the container from a file that passes"


@attrs.define
class Compose:
    """One call on one Compose project."""

    args: Arguments
    client: Client
    findings: Findings
    loader: Loader
    max_output: int
    targets: MutableMapping[tuple[str, str], str]

    def up(self) -> Outcome:
        launch = self._checked()
        launch.prepare(rebuild=self.args.build)
        try:
            wait = ["--wait"] if self.args.wait else []
            outcome = launch.compose("up", "--detach", *wait, "--", *self._named())
        finally:
            launch.verify()
        return attrs.evolve(outcome, stderr=self.loader.warnings + launch.log + outcome.stderr)

    def build(self) -> Outcome:
        outcome = self._checked().compose("build", "--", *self._named())
        return attrs.evolve(outcome, stderr=self.loader.warnings + outcome.stderr)

    def run(self) -> Outcome:
        name = f"toolcall-run-{uuid.uuid4().hex[:12]}"
        options = ["--rm", "-T", f"--name={name}", *self._in_container()]
        launch = self._checked()
        launch.prepare(rebuild=self.args.build)
        outcome = None
        try:
            outcome = launch.compose(
                "run", *options, "--", *self._named(), *self.args.command, compact=None
            )
        finally:
            # Ending the client leaves its container running, and `--rm` undone.
            if not (outcome and outcome.ok):
                self.client.for_cleanup().run("rm", "--force", "--volumes", "--", name)
            if len(launch.model["services"]) > 1:
                launch.verify()
        stderr = without_progress(outcome.stderr)
        if outcome.exit_code and f"\n{stderr}".endswith("\n\n"):
            stderr = stderr[:-1]  # Compose prints its empty error message
        return attrs.evolve(outcome, stderr=self.loader.warnings + stderr)

    def exec(self) -> Outcome:
        everyone, _, containers = self._existing()
        running = [container for container in containers if container.state == "running"]
        details = describe(self.client, running[:1])
        if not details:
            raise InvalidToolCallError(
                f'The service "{self.args.service}" is not running ({containers[0].status}). '
                "See compose_logs, then call compose_up; or use compose_run."
            )
        check_container(self.client, details[0], everyone, self.findings)
        self.findings.refuse(RECREATE)
        # The kernel drops a mount when the host replaces the file under it, as editors do.
        for path in uncovered(details[0], self.findings):
            problem = f"{path} is protected, but its read-only mount is gone"
            self.findings.add(f"services.{self.args.service}.volumes", problem, f"path={path}")
        self.findings.refuse(f'Call restart with the container "{running[0].name}"')
        return execute(self.client, details[0], self._in_container(), self.args.command)

    def logs(self) -> Outcome:
        _, model, containers = self._existing()
        describe(self.client, containers)
        tail = [] if self.args.tail is None else [f"--tail={self.args.tail}"]
        return self.client.run(*by_name(model), "logs", "--no-color", *tail, "--", *self._named())

    def wait(self) -> Outcome:
        # Not `compose wait`, which overlooks a service that has already exited.
        _, _, containers = self._existing()
        if any(container.state == "created" for container in containers):
            raise InvalidToolCallError(
                f'The service "{self.args.service}" has never started. Call compose_up first.'
            )
        outcome = self.client.attempt("wait", "--", *(container.id for container in containers))
        if not outcome.ok:
            return attrs.evolve(outcome, stdout="")
        codes = [int(code) for code in outcome.stdout.split()]
        lines = (f"{c.name} exited with code {n}\n" for c, n in zip(containers, codes, strict=True))
        return Outcome("".join(lines), "", next(filter(None, codes), 0))

    def down(self) -> Outcome:
        everyone, model, containers = self._existing()
        services = model["services"]
        # Another file of the same project keeps its services, as it would by hand.
        ours = [c for c in containers if c.service in services or c.comes_from(self.loader.file)]
        if containers and not ours:
            return Outcome("", "No container of this file's services exists.\n", 0)
        names = sorted({container.service for container in ours})
        target = ["--remove-orphans"] if ours == containers else ["--", *names]
        argv = by_name(model)
        env: dict[str, str] = {}
        # Hooks are in the file alone. They run only if it and the containers pass.
        if set(names) <= set(services) and any("pre_stop" in services[name] for name in names):
            check_model(model := select(model, names), self.findings)
            for detail in describe(self.client, ours):
                check_container(self.client, detail, everyone, self.findings)
            if not self.findings.lines:
                file, env = self.loader.write(model)
                argv += file
        return self.client.run(*argv, "down", *target, env=env, compact=outcomes)

    def config(self) -> Outcome:
        model = self._load()
        self.findings.refuse()
        checked = select(model, [self.args.service] if self.args.service else model["services"])
        shown = map_strings(checked if self.args.service else model, self.client.redactor().redact)
        for service in shown["services"].values():
            for table in (service.get("environment", {}), service.get("build", {}).get("args", {})):
                table.update({k: MASK for k, v in table.items() if v and SECRET_KEY.search(k)})
        check_model(checked, self.findings)
        refusal = f"compose_up would be refused:\n{self.findings.report()}\n"
        stderr = self.loader.warnings + (refusal if self.findings.lines else "")
        return Outcome(_fitted(shown, self.max_output), stderr, 0)

    def _load(self) -> Model:
        try:
            return self.loader.load()
        except Unfinished as stop:
            # Compose may only have missed what was kept from it.
            if stop.outcome.ending == "exited":
                self.findings.refuse()
            raise

    def _checked(self) -> Launch:
        """Check all that the call can build or start. Compose gets exactly that."""
        args, service = self.args, self.args.service
        whole = self._load()
        model = select(whole, self._named() or whole["services"])
        if building := args.action == "compose_build":
            model = select(model, self._named(), building=True)
            if "build" not in (built := model["services"][service]):
                raise InvalidToolCallError(f'The service "{service}" has no "build" section.')
            built["build"].setdefault("args", {}).update(args.build_args)
        self.findings.checked.clear()  # what has been read so far was copied
        everyone = list_containers(self.client)
        check_model(model, self.findings)
        resources = Resources(model["name"], everyone, self.client, self.findings)
        tags = {s["image"] for s in whole["services"].values() if {"build", "image"} <= s.keys()}
        resources.separate_images(model, sorted(tags), rebuilds=building or args.build)
        resources.check(model, rebuilds=building or args.build)
        self.findings.refuse()
        resources.claim()
        return Launch(model, everyone, self.client, self.findings, self.loader, self.targets)

    def _existing(self) -> tuple[Sequence[Container], Model, Sequence[Container]]:
        """Return all containers, the model, and the containers of the project or of its service.

        These actions start nothing from the file, so it may be refused, or even broken.
        """
        everyone = list_containers(self.client)
        try:
            model = self._load()
        except (InvalidToolCallError, Unfinished):
            root, file = self.findings.files.root, self.loader.file
            names = {c.project for c in everyone if c.lives_in(root) and c.comes_from(file)}
            if len(names) != 1:
                raise
            model = {"name": names.pop(), "services": {}}
        self.findings.lines.clear()
        resources = Resources(model["name"], everyone, self.client, self.findings)
        resources.check_name()
        self.findings.refuse()
        if not (service := self.args.service):
            return everyone, model, resources.containers
        containers = [
            c for c in resources.containers if c.service == service and c.oneoff != "True"
        ]
        if not containers:
            if model["services"]:
                select(model, [service])
            raise InvalidToolCallError(
                f'The service "{service}" has no container. Call compose_up first.'
            )
        return everyone, model, containers

    def _named(self) -> list[str]:
        return [self.args.service] if self.args.service else []

    def _in_container(self) -> list[str]:
        variables = [f"{name}={value}" for name, value in self.args.environment.items()]
        return flags("--env", variables) + flags(
            "--user", [self.args.user] if self.args.user else []
        )


def _fitted(model: Model, limit: int) -> str:
    """Return valid JSON within the limit, by leaving out the largest parts."""

    def dump(value: object) -> str:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))

    for service in model["services"].values():
        for key in [key for key, value in service.items() if value is None]:
            del service[key]
    services = model["services"]
    parts = [(model, key) for key in model if key != "services"]
    parts += [(services, name) for name in services]
    size = len(dump(model))
    for table, key in sorted(parts, key=lambda part: -len(dump(part[0][part[1]]))):
        length = len(dump(table[key]))
        note = f"{length:,} characters omitted; pass 'service' to see less"
        if size > limit and length > len(note) + 2:
            table[key] = note
            size -= length - len(note) - 2
    if size > limit:
        return dump({"omitted": f"{len(services)} services; pass 'service' to see one"})
    return dump(model)
