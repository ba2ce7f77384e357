"""Choose a call's Compose files and env files as Compose itself would, but inside the root."""

import os
from collections.abc import Callable, Sequence

import attrs

from toolcall_spi import InvalidToolCallError

from .._arguments import COMPOSE_NAME, Arguments
from .._files import ProjectFiles

# Both in Compose's order of preference.
STANDARD_NAMES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_OVERRIDE_NAMES = (
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
)


@attrs.frozen
class ChosenFiles:
    """The files of one call, by absolute path.

    Attributes:
        compose: The Compose files, in the order in which they are merged.
        env: The files that variables come from. A later one wins.
        folder: The project directory, where relative paths start.
        pwd: What `${PWD}` stands for.
        is_the_stacks: They were taken from the containers that the user started.
    """

    compose: list[str]
    env: list[str]
    folder: str
    pwd: str
    is_the_stacks: bool = attrs.field(default=False, eq=False)

    def notes(self, args: Arguments) -> list[str]:
        """Say which Compose files are used, unless the call named every one of them."""
        if self.is_the_stacks:
            paths = ", ".join([*self.compose, *self.env])
            return [f"Compose files and env files, as the user started the stack: {paths}."]
        if args.compose_file and len(self.compose) <= 1 + len(args.override_files):
            return []
        return [f"Compose files: {', '.join(self.compose)}."]


def choose_files(
    args: Arguments, files: ProjectFiles, listed: Callable[[Sequence[str]], Sequence[str]]
) -> ChosenFiles:
    """Return the files that a call names, with those that Compose would add or find.

    Args:
        listed: Returns the paths in COMPOSE_FILE, given the env files that may set it.

    Raises:
        InvalidToolCallError: A file is missing or outside the root, or none was found.
    """
    overrides = [files.argument("override_files", path) for path in args.override_files]
    env_files = [files.argument("env_file", path) for path in args.env_file]
    named = files.argument("compose_file", args.compose_file) if args.compose_file else None
    given = args.working_directory and files.argument("working_directory", args.working_directory)
    start = os.path.dirname(named) if named else given or files.root

    def from_variable() -> list[str]:
        paths = listed(env_files or default_env_files(start))
        return [files.argument("COMPOSE_FILE", os.path.join(start, path)) for path in paths]

    if named is None:
        compose = from_variable() or _search(start, files)[: 1 if overrides else None]
    elif overrides or os.path.basename(named) not in STANDARD_NAMES:
        compose = [named]
    else:
        compose = _beginning_with(named, from_variable)
    folder = os.path.dirname(compose[0])
    return ChosenFiles(
        compose=list(dict.fromkeys([*compose, *overrides])),
        env=env_files or default_env_files(folder, start),
        folder=folder,
        pwd=given or start,
    )


def _beginning_with(named: str, from_variable: Callable[[], list[str]]) -> list[str]:
    """Return what a bare `docker compose` in a file's folder would merge over that file."""
    try:
        paths = from_variable()
    except InvalidToolCallError:
        return [named]  # the variable is about other files than the one that the call names
    if paths:
        return paths if paths[0] == named else [named]
    folder, name = os.path.split(named)
    overrides = _existing(folder, _OVERRIDE_NAMES)
    if _existing(folder, STANDARD_NAMES)[0] != named:
        # The folder has two main files, and an override that is named after the other is not ours.
        stem = f"{folder}/{name.partition('.')[0]}."
        overrides = [path for path in overrides if path.startswith(stem)]
    return [named, *overrides[:1]]


def _search(start: str, files: ProjectFiles) -> list[str]:
    folder, root = start, files.root
    while not _existing(folder, STANDARD_NAMES):
        if folder == root:
            others = ", ".join(sorted(filter(COMPOSE_NAME.search, files.walk()), key=len)[:20])
            raise InvalidToolCallError(
                f"There is no {', '.join(STANDARD_NAMES[:-1])} or {STANDARD_NAMES[-1]} in {start}"
                f'{"" if start == root else " or above it"}. Name the file in "compose_file".'
                + (others and f" The project has: {others}.")
            )
        folder = os.path.dirname(folder)
    return _existing(folder, STANDARD_NAMES)[:1] + _existing(folder, _OVERRIDE_NAMES)[:1]


def _existing(folder: str, names: Sequence[str]) -> list[str]:
    return [f"{folder}/{name}" for name in names if os.path.isfile(f"{folder}/{name}")]


def default_env_files(*folders: str) -> list[str]:
    """Return the `.env` of each of these folders that has one."""
    return [path for folder in dict.fromkeys(folders) for path in _existing(folder, [".env"])]
