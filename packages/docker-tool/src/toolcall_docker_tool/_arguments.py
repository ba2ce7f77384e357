"""The tool's settings, and the arguments of a call."""

import re
from pathlib import Path
from typing import Annotated, Literal

import attrs
from annotated_types import Ge, MaxLen, MinLen

Action = Literal[
    "list",
    "start",
    "stop",
    "restart",
    "compose_up",
    "compose_down",
    "compose_run",
    "compose_exec",
    "compose_logs",
    "compose_config",
    "compose_build",
    "compose_wait",
]

READ_ONLY = frozenset({"list", "compose_logs", "compose_config", "compose_wait"})
SECRET_KEY = re.compile("KEY|SECRET|TOKEN|PASS", re.IGNORECASE)

_COMPOSE = "override_files env_file environment"
# For each action: the parameters that it needs, and the others that it takes.
_PARAMETERS = {
    "list": ("", ""),
    "start": ("container", ""),
    "stop": ("container", ""),
    "restart": ("container", ""),
    "compose_up": ("compose_file", f"{_COMPOSE} service build wait"),
    "compose_down": ("compose_file", _COMPOSE),
    "compose_run": ("compose_file service", f"{_COMPOSE} command build user"),
    "compose_exec": ("compose_file service command", f"{_COMPOSE} user"),
    "compose_logs": ("compose_file", f"{_COMPOSE} service tail"),
    "compose_config": ("compose_file", f"{_COMPOSE} service"),
    "compose_build": ("compose_file service", f"{_COMPOSE} build_args"),
    "compose_wait": ("compose_file service", _COMPOSE),
}
_NAMES = {
    "container": re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII),
    "service": re.compile(r"[\w.][\w.-]*", re.ASCII),
    "user": re.compile(r"\w[\w.-]*(:\w[\w.-]*)?", re.ASCII),
}
_VARIABLE = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)
_STEERING = re.compile(r"(PATH|HOME|PWD)$|(LD|DYLD|DOCKER|COMPOSE|BUILDX|BUILDKIT|TOOLCALL)_")


@attrs.frozen
class Settings:
    """What the operator configures."""

    base_path: Path
    docker_path: Annotated[str, MinLen(1)] = "docker"
    default_timeout: Annotated[int, Ge(1)] = 900
    max_timeout: Annotated[int, Ge(1)] = 3600
    max_output_length: Annotated[int, Ge(200)] = 20_000
    allow: tuple[str, ...] = ()
    allow_containers: tuple[str, ...] | None = None


@attrs.define
class Arguments:
    """What the model sends."""

    action: Action
    container: Annotated[str | None, "Name or ID, for start, stop and restart."] = None
    compose_file: Annotated[str | None, "Path; every compose_* action needs it."] = None
    override_files: Annotated[
        tuple[str, ...],
        MaxLen(50),
        "Merged over compose_file, in order. compose.override.yml applies only if listed.",
    ] = ()
    service: Annotated[
        str | None, "Required for run, exec, build, wait. Narrows up, logs, config."
    ] = None
    command: Annotated[
        tuple[str, ...], 'For run and exec. No shell: use ["sh","-c","..."] for one.'
    ] = ()
    working_directory: Annotated[
        str | None, "Host folder for ${PWD}, not the container's. Default: that of compose_file."
    ] = None
    env_file: Annotated[
        tuple[str, ...],
        MaxLen(50),
        "Files for ${VAR} interpolation only, in place of .env. The way to pass secrets.",
    ] = ()
    environment: Annotated[
        dict[str, str],
        "For ${VAR} interpolation; run and exec also set them in the container. No secrets.",
    ] = attrs.Factory(dict)
    build_args: Annotated[dict[str, str], "For compose_build. No secrets."] = attrs.Factory(dict)
    build: Annotated[bool, "For up and run: rebuild images first."] = False
    wait: Annotated[bool, "For up: wait until services are running or healthy."] = False
    tail: Annotated[int | None, Ge(0), "For logs: last lines per container."] = None
    user: Annotated[str | None, "For run and exec: name or uid[:gid]."] = None
    timeout: Annotated[int | None, Ge(1), "Seconds."] = None

    def __attrs_post_init__(self) -> None:
        if problems := [*self._misplaced(), *self._malformed()]:
            raise ValueError(" ".join(problems))

    def _misplaced(self) -> list[str]:
        required, optional = (names.split() for names in _PARAMETERS[self.action])
        taken = {"action", "timeout", "working_directory", *required, *optional}
        given = [name for name, value in attrs.asdict(self).items() if value]
        problems = [f'{self.action} needs "{name}".' for name in required if name not in given]
        for name in given:
            if name not in taken:
                users = [a for a, names in _PARAMETERS.items() if name in " ".join(names).split()]
                problems.append(
                    f'{self.action} does not accept "{name}", which is for {", ".join(users)}.'
                )
        return problems

    def _malformed(self) -> list[str]:
        problems = [
            f'"{name}" is not a valid name: {value[:80]!r}.'
            for name, pattern in _NAMES.items()
            if (value := getattr(self, name)) and not pattern.fullmatch(value)
        ]
        for name, variables in (("environment", self.environment), ("build_args", self.build_args)):
            for key in variables:
                if not _VARIABLE.fullmatch(key):
                    problems.append(f'"{name}" has an invalid variable name: {key[:80]!r}.')
                elif SECRET_KEY.search(key):
                    problems.append(
                        f'"{name}" may not hold {key}, which looks like a secret (KEY, SECRET, '
                        'TOKEN, PASS). Put it in a file and pass that in "env_file".'
                    )
                elif name == "environment" and _STEERING.match(key):
                    problems.append(
                        f'"environment" may not set {key}, which steers docker itself. For the '
                        'container, set it in the Compose file or run ["env", "NAME=value", ...].'
                    )
        for name, value in attrs.asdict(self).items():
            texts = value.values() if isinstance(value, dict) else value
            for text in [texts] if isinstance(texts, str | int | None) else texts:
                if isinstance(text, str) and re.search("[\0\ud800-\udfff]", text):
                    problems.append(f'"{name}" holds a NUL character or a lone surrogate.')
        return problems
