"""Have Compose resolve a call's files into one model, and write a model out to be run."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence

import attrs

from toolcall_safe_path import state_folder
from toolcall_spi import InvalidToolCallError

from .._call import DockerCall
from .._engine.cli import Unfinished, flags
from .._engine.containers import SCRATCH_PREFIX, Container, Detail
from .._engine.janitor import if_killed
from .._engine.output import tidy_warnings
from .._files import within
from .._model import Model, map_strings, variable_tables
from .discovery import ChosenFiles, choose_files
from .shell_variables import ShellVariables, find_shell_variables, names_with_values
from .stack_files import stack_files
from .stage import Scope, Stage

_CACHED_MODELS = 16
_LARGEST_SECRET_FILE = 65536
# YAML takes these only as escapes, and has no surrogate pairs, so ensure_ascii will not do.
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


@contextlib.contextmanager
def open_loader(call: DockerCall) -> Iterator[Loader]:
    """Yield a call's loader. Its copies hold secrets, and go even if this process is killed."""
    # The checked model must be out of reach of the containers that mount the project.
    is_mounted = within(os.path.realpath(tempfile.gettempdir()), call.files.root)
    parent = state_folder("compose") if is_mounted else None
    with (
        tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=parent) as scratch,
        if_killed(["rm", "-rf", "--", scratch], call.cli.environment()),
    ):
        yield Loader(call, os.path.realpath(scratch))


class Loader:
    """Loads the model of one call.

    Attributes:
        chosen: The files that it is made from.
        findings: The references to other files that were refused, and so left out.
        shell: What `load` took from the project's containers.
        warnings: What Compose had to say about the files.
    """

    def __init__(self, call: DockerCall, scratch: str) -> None:
        self._call = call
        self._scratch = scratch
        self._removed: dict[str, Detail] = {}
        root = call.files.root
        # Reading COMPOSE_FILE takes a stage already.
        self._use(ChosenFiles([], [], root, root))
        self.chosen = choose_files(call.args, call.files, self._listed_files)

    def made_from_these_files(self, everyone: Sequence[Container]) -> list[Container]:
        """Return the containers whose first Compose file is the call's."""
        root, file = self._call.files.root, self.chosen.compose[0]
        return [c for c in everyone if c.lives_in(root) and c.files[0] == file]

    def load(self, everyone: Sequence[Container], *, shell_variables: bool = True) -> Model:
        """Return the model, with the call's service in it even if its profile is not active.

        Call it once. If the user started the project with other files, those become `chosen`.

        Args:
            everyone: The engine's containers.
            shell_variables: Take the variables that the call lacks from the project's containers.

        Raises:
            Unfinished: Compose rejects the files, or ran out of time.
            InvalidToolCallError: A file is unreadable, or Compose lacks one that was refused.
        """
        call, usual = self._call, self.chosen
        known = [c for c in everyone if c.lives_in(call.files.root) and not c.is_oneoff]
        for container, detail in call.stack.removed.beside(known).values():
            known.append(container)
            self._removed[container.id] = detail
        sources = known if shell_variables else []
        for container, theirs in stack_files(known, usual, call.args, call.files):
            if self._takes_the_place_of(container):
                self._use(theirs)
                model = self._load_from(sources)
                if model["name"] == container.project:
                    return model
            self._use(usual)
        return self._load_from(sources)

    def blank_grants(self, model: Model, name: str) -> list[str]:
        """Return the variables behind a service's secrets and configs that have no value."""
        return [
            model[section][grant["source"]]["environment"]
            for section in ("secrets", "configs")
            for grant in model["services"][name].get(section, ())
            if "environment" in model[section][grant["source"]]
            and not self._stage.variables.get((section, grant["source"]))
        ]

    def write(self, model: Model) -> tuple[list[str], dict[str, str]]:
        """Store a model. Return the flags and variables that make Compose read just that."""
        model = map_strings(model, lambda text: text.replace("$", "$$"), keys=False)
        # No env file is given, as a builder would inherit LD_PRELOAD and the like from it.
        env = {"COMPOSE_MENU": "0"}
        if self._call.args.service:
            env["COMPOSE_IGNORE_ORPHANS"] = "1"  # the other services are only left out
        for section in ("secrets", "configs"):
            for name, entry in model.get(section, {}).items():
                if "environment" in entry:
                    entry["environment"] = variable = f"TOOLCALL_VALUE_{len(env)}"
                    env[variable] = self._stage.variables.get((section, name), "")
        # Compose would fill these in from the client's own environment.
        private = {*env, *self._call.cli.environment()}
        for service in model["services"].values():
            for table in variable_tables(service):
                for name in [name for name in private if table.get(name, "") is None]:
                    del table[name]
        # The containers' label then ends in the file that they came from, as it does by hand.
        path = f"{self._scratch}/model{self.chosen.compose[0]}"
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(_as_yaml(model))
        return [f"--file={path}", f"--project-directory={self.chosen.folder}"], env

    def _use(self, chosen: ChosenFiles) -> None:
        """Start afresh with these files."""
        copies = f"{self._scratch}/files"
        shutil.rmtree(copies, ignore_errors=True)
        self.chosen = chosen
        self.findings = self._call.findings()
        self._stage = Stage(copies, self._call.files, self.findings, self._interpolate)
        self.shell = ShellVariables()
        self.warnings = ""

    def _takes_the_place_of(self, container: Container) -> bool:
        """Whether the files that are chosen now describe this container's project and service."""
        has_same_file = container.files[0] == self.chosen.compose[0]
        try:
            model = self._resolve(())
        except InvalidToolCallError, Unfinished:
            return has_same_file  # They may lack a variable that only the user's env file sets.
        has_service = has_same_file or container.service in model["services"]
        return model["name"] == container.project and has_service

    def _load_from(self, known: Sequence[Container]) -> Model:
        """Resolve the files with the variables of their own project, but of no other."""
        containers = self.made_from_these_files(known)
        model = self._resolve(containers)
        own = [container for container in containers if container.project == model["name"]]
        if own == containers:
            return model
        self._use(self.chosen)
        return self._resolve(own)

    def _resolve(self, containers: Sequence[Container]) -> Model:
        args = self._call.args
        copies, scope = self._copy(args.environment)
        if containers:
            defined = self._defined(scope[1:]) | args.environment.keys()
            self.shell = find_shell_variables(
                self._call, containers, self._removed, self.chosen, self._stage, defined
            )
        if self.shell.values:
            self._call.secrets.learn_variables(self.shell.values)
            copies, scope = self._copy(self.shell.values | args.environment)
        if not copies:
            self.findings.refuse()
        try:
            model, self.warnings = self._config(copies, scope, *flags("--profile", args.profiles))
            if args.service and args.service not in model["services"]:
                model, self.warnings = self._config(copies, scope, "--profile=*")
        except Unfinished as stop:
            if stop.outcome.ending == "exited":
                self.findings.refuse()  # Compose may only have missed what was kept from it
            raise
        self._learn_secrets(model)
        return model

    def _copy(self, given: Mapping[str, str]) -> tuple[list[str], Scope]:
        """Stage the files. Return the copies of those that passed, and of the env files."""
        stage = self._stage
        try:
            scope = self._scope(self.chosen.env, given)
            files = self.chosen.compose
            copies = [
                stage.compose_file("compose_file", f, self.chosen.folder, scope) for f in files
            ]
        finally:
            self._learn_staged_secrets()
        return [copy for copy in copies if copy], scope

    def _scope(self, env_files: Sequence[str], given: Mapping[str, str]) -> Scope:
        copies = [self._stage.env_file("env_file", path, given) for path in env_files]
        return (self._stage.variables_file(given), *copies)

    def _defined(self, env_copies: Sequence[str]) -> set[str]:
        in_files = (names_with_values(self._stage.contents.get(copy, b"")) for copy in env_copies)
        return set(self._call.cli.environment(interpolating=True)).union(*in_files)

    def _listed_files(self, env_files: Sequence[str]) -> list[str]:
        """Return the paths in COMPOSE_FILE."""
        scope = self._scope(env_files, {})
        if "COMPOSE_FILE" not in self._defined(scope):
            return []
        self._learn_staged_secrets()
        both = self._interpolate("${COMPOSE_PATH_SEPARATOR:-:}\n${COMPOSE_FILE}", scope)
        separator, _, paths = both.partition("\n")
        return [path for path in paths.split(separator or ":") if path]

    def _interpolate(self, text: str, scope: Scope) -> str:
        probe = self._stage.write("/probe", _as_yaml({"name": "x", "services": {}, "x-text": text}))
        return str(self._config([probe], scope)[0]["x-text"])

    def _config(self, copies: list[str], scope: Scope, *options: str) -> tuple[Model, str]:
        """Return the model and the warnings. They are cached by all that Compose could read."""
        stage, cache = self._stage, self._call.caches.models
        argv = [
            *("compose", "--ansi=never", *options, *flags("--file", copies)),
            *(
                f"--project-directory={stage.directory(self.chosen.folder)}",
                *flags("--env-file", scope),
            ),
            *("config", "--format=json"),
        ]
        env = self._call.cli.environment(interpolating=True) | {"PWD": self.chosen.pwd}
        inputs = repr((argv, env, stage.contents)).replace(self._scratch, "")
        key = hashlib.sha256(inputs.encode()).digest()
        answer = cache.get(key)
        if answer is None:
            outcome = self._call.cli.ask(*argv, env=env)
            stderr = tidy_warnings(stage.original(outcome.stderr))
            if not outcome.ok:
                raise Unfinished(attrs.evolve(outcome, stdout="", stderr=stderr))
            if len(cache) >= _CACHED_MODELS:
                cache.clear()
            answer = cache[key] = (stage.original(outcome.stdout), stderr)
        model = map_strings(json.loads(answer[0]), lambda text: text.replace("$$", "$"))
        model.setdefault("services", {})
        return model, answer[1]

    def _learn_staged_secrets(self) -> None:
        secrets, stage = self._call.secrets, self._stage
        # The keeper follows the env files that it has once made a redactor for.
        secrets.redactor(
            env_files=[os.path.relpath(p, self._call.files.root) for p in stage.env_files]
        )
        secrets.learn_variables(
            ("SECRET", value)
            for (section, _), value in stage.variables.items()
            if section == "secrets"
        )

    def _learn_secrets(self, model: Model) -> None:
        files = self._call.files
        variables: list[tuple[str, str]] = []
        commands: list[Sequence[str]] = []
        for service in model["services"].values():
            for table in variable_tables(service):
                variables += [(name, value) for name, value in table.items() if value]
            commands.append([*(service.get("entrypoint") or ()), *(service.get("command") or ())])
            commands.append(service.get("healthcheck", {}).get("test") or ())
            for key in ("pre_start", "post_start", "pre_stop"):
                commands += [hook.get("command") or () for hook in service.get(key, ())]
        for entry in model.get("secrets", {}).values():
            real = files.resolve(entry.get("file", ""))
            if real and os.path.isfile(real) and os.path.getsize(real) < _LARGEST_SECRET_FILE:
                variables.append(
                    ("SECRET", (files.read(real) or b"").decode(errors="replace").strip())
                )
        self._call.secrets.learn_variables(variables, commands)


def _as_yaml(data: Model) -> bytes:
    text = json.dumps(data, ensure_ascii=False, indent=0)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()
