"""The tool's settings, and the arguments of a call."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import attrs
from annotated_types import Ge, MaxLen, MinLen

from toolcall_spi import Action, Actions

READ_ONLY = frozenset({"list", "compose_logs", "compose_config", "compose_wait"})
COMPOSE_NAME = re.compile(r"compose[^/]*\.ya?ml\Z")
"""Is found in the path of a file that is probably a Compose file."""
SECRET_KEY = re.compile("KEY|SECRET|TOKEN|PASS", re.IGNORECASE)
STEERING_VARIABLE = re.compile(
    r"(PATH|HOME|PWD)$|(LD|DYLD|DOCKER|COMPOSE|BUILDX|BUILDKIT|TOOLCALL)_"
)
"""Matches the variables that would change what the docker command itself does."""

_FORMS = {
    "container": (re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII), "a valid name"),
    "service": (re.compile(r"[\w.][\w.-]*", re.ASCII), "a valid name"),
    "user": (re.compile(r"\w[\w.-]*(:\w[\w.-]*)?", re.ASCII), "a valid name"),
    "profiles": (re.compile(r"\*|[A-Za-z0-9][\w.-]*", re.ASCII), "a valid name"),
    "workdir": (re.compile("/.*", re.DOTALL), "an absolute path in the container"),
    # Compose takes any other text for the beginning of time, and would show every line.
    "since": (
        re.compile(
            r"(\d+(\.\d+)?(ms|[smh]))+|\d{9,10}(\.\d+)?"
            r"|\d{4}-\d\d-\d\d(T\d\d(:\d\d(:\d\d(\.\d+)?)?)?)?(Z|[+-]\d\d:\d\d)?",
            re.ASCII,
        ),
        "a time such as 90s, 10m, 48h or 2025-01-31T13:00:00Z",
    ),
}
_VARIABLE = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_UNSENDABLE = re.compile("[\0\ud800-\udfff]")


@attrs.frozen
class Settings:
    """What the operator configures. The README describes each setting."""

    base_path: Path
    docker_path: Annotated[str, MinLen(1)] = "docker"
    default_timeout: Annotated[int, Ge(1)] = 900
    max_timeout: Annotated[int, Ge(1)] = 3600
    max_output_length: Annotated[int, Ge(200)] = 20_000
    allow: tuple[str, ...] = ()
    allow_containers: tuple[str, ...] | None = None
    allow_volume_removal: bool = False


@attrs.define
class Arguments:
    """What the model sends. `PARAMETERS` says which action takes which."""

    action: str
    container: Annotated[str | None, "For start, stop, restart."] = None
    compose_file: Annotated[str | None, "Default: as Compose finds it."] = None
    override_files: Annotated[
        tuple[str, ...], MaxLen(50), "Merged in order, in place of compose.override.yml."
    ] = ()
    service: Annotated[str | None, "Required for run, exec, build, wait."] = None
    profiles: Annotated[tuple[str, ...], MaxLen(50), "To activate."] = ()
    command: Annotated[tuple[str, ...], 'run, exec. For a shell: ["sh","-c","..."].'] = ()
    workdir: Annotated[str | None, "run, exec: folder in the container."] = None
    user: Annotated[str | None, "run, exec: name or uid[:gid]."] = None
    working_directory: Annotated[str | None, "Host folder to run Compose from."] = None
    env_file: Annotated[
        tuple[str, ...], MaxLen(50), "For ${VAR}, in place of .env. The way to pass secrets."
    ] = ()
    environment: Annotated[
        dict[str, str], "For ${VAR}; run and exec also set them in the container."
    ] = attrs.Factory(dict)
    build_args: Annotated[dict[str, str], "For build."] = attrs.Factory(dict)
    build: Annotated[bool, "up, run: rebuild first."] = False
    no_cache: Annotated[bool, "Rebuild every step."] = False
    pull: Annotated[bool, "Get newer images."] = False
    force_recreate: Annotated[bool, "For up."] = False
    no_deps: Annotated[bool, "Only this service."] = False
    wait: Annotated[bool, "up: until running or healthy."] = False
    remove_volumes: Annotated[bool, "down: erases their data."] = False
    tail: Annotated[int | None, Ge(0), "logs: lines."] = None
    since: Annotated[str | None, "logs: e.g. 10m."] = None
    timeout: Annotated[int | None, Ge(1), "Seconds."] = None

    def __attrs_post_init__(self) -> None:
        problems = [*self._malformed(), *self._refused_variables()]
        if problems:
            raise ValueError(" ".join(problems))

    def summary(self) -> str:
        """Return the call in a line, for the project's history."""
        return " ".join(filter(None, [self.action, self.container, self.service, *self.command]))

    def _malformed(self) -> Iterator[str]:
        for name, value in attrs.asdict(self).items():
            texts = [*value.values()] if isinstance(value, dict) else value
            for text in texts if isinstance(texts, list | tuple) else [texts]:
                if not isinstance(text, str):
                    continue
                if _UNSENDABLE.search(text):
                    yield f'"{name}" holds a NUL character or a lone surrogate.'
                elif name in _FORMS and not _FORMS[name][0].fullmatch(text):
                    yield f'"{name}" is not {_FORMS[name][1]}: {text[:80]!r}.'

    def _refused_variables(self) -> Iterator[str]:
        for name, variables in (("environment", self.environment), ("build_args", self.build_args)):
            for key in variables:
                if not _VARIABLE.fullmatch(key):
                    yield f'"{name}" has an invalid variable name: {key[:80]!r}.'
                elif SECRET_KEY.search(key):
                    yield (
                        f'"{name}" may not hold {key}, which looks like a secret (KEY, SECRET, '
                        'TOKEN, PASS). Put it in a file and pass that in "env_file". If it is '
                        'no secret, a command can be ["env", "NAME=value", ...].'
                    )
                elif name == "environment" and _steers(key):
                    yield (
                        f'"environment" may not set {key}, which steers docker itself. For the '
                        'container, set it in the Compose file or run ["env", "NAME=value", ...].'
                    )


def _steers(variable: str) -> bool:
    # The project's name is checked like one that a file gives.
    return variable != "COMPOSE_PROJECT_NAME" and bool(STEERING_VARIABLE.match(variable))


def _plain(needs: str = "", takes: str = "") -> Action:
    return Action(Arguments, needs, f"{takes} working_directory timeout")


def _compose(needs: str = "", takes: str = "") -> Action:
    return _plain(needs, f"compose_file override_files profiles env_file environment {takes}")


PARAMETERS: Actions[Arguments] = Actions(
    {
        "list": _plain(),
        "start": _plain("container"),
        "stop": _plain("container"),
        "restart": _plain("container"),
        "compose_up": _compose("", "service build no_cache pull force_recreate no_deps wait"),
        "compose_down": _compose("", "remove_volumes"),
        "compose_stop": _compose("", "service"),
        "compose_restart": _compose("", "service no_deps"),
        "compose_run": _compose("service", "command workdir user build no_cache pull no_deps"),
        "compose_exec": _compose("service command", "workdir user"),
        "compose_logs": _compose("", "service tail since"),
        "compose_config": _compose("", "service"),
        "compose_build": _compose("service", "build_args no_cache pull"),
        "compose_wait": _compose("service"),
    },
    "docker_tool",
    label=False,
)
