"""Find the files that the user started the stack with, where those are not the usual ones.

The user may type `docker compose -f compose.dev.yml --env-file .env.local up`. A call that went by
the usual files would then replace their containers with others. Compose records those flags in
each container's labels, so a call can use them too.
"""

import contextlib
import json
import os
from collections.abc import Iterator, Sequence

from toolcall_spi import InvalidToolCallError

from .._arguments import Arguments
from .._engine.containers import Container
from .._files import ProjectFiles
from .discovery import ChosenFiles, default_env_files

FILES_LABEL = "toolcall.files"
"""Passes the user's files on to a container that this tool makes in place of theirs."""


def files_label(chosen: ChosenFiles) -> str:
    """Return the value of `FILES_LABEL`."""
    return json.dumps([chosen.compose, chosen.env])


def stack_files(
    containers: Sequence[Container], usual: ChosenFiles, args: Arguments, files: ProjectFiles
) -> Iterator[tuple[Container, ChosenFiles]]:
    """Yield each project's newest container with the user's files, if those differ from `usual`.

    What the call names always wins.
    """
    for project in sorted({container.project for container in containers}):
        members = [container for container in containers if container.project == project]
        with_usual = [container for container in members if container.files[0] == usual.compose[0]]
        if with_usual or args.compose_file or args.override_files:
            members = with_usual
        theirs = [c for c in members if c.is_by_hand or FILES_LABEL in c.labels]
        if theirs:
            newest = max(theirs, key=lambda container: container.created)
            chosen = _files_of(newest, usual, args, files)
            if chosen != usual:
                yield newest, chosen


def _files_of(
    container: Container, usual: ChosenFiles, args: Arguments, files: ProjectFiles
) -> ChosenFiles:
    compose, env = _recorded(container)
    if args.override_files or not _are_usable(compose, files):
        compose = [*usual.compose]
    elif compose[0] == usual.compose[0]:
        # A new override file, or a new COMPOSE_FILE, would apply to the user's next `up` too.
        added = set(usual.compose).difference(compose)
        if added and any(os.stat(p).st_ctime > container.created for p in (*added, *usual.env)):
            compose = [*usual.compose]
    folder = os.path.realpath(container.label("project.working_dir"))
    if compose[0] != container.files[0]:
        return usual
    if args.env_file:
        env = [*usual.env]
    elif not _are_usable(env, files):
        env = [*usual.env] if folder == usual.folder else default_env_files(folder)
    return ChosenFiles(compose, env, folder, usual.pwd, is_the_stacks=True)


def _recorded(container: Container) -> tuple[list[str], list[str]]:
    """Return a container's Compose files and env files."""
    if container.is_by_hand:
        return container.files, container.env_files
    # A Compose file can set this label to anything.
    with contextlib.suppress(ValueError, TypeError, RecursionError):
        compose, env = json.loads(container.labels[FILES_LABEL])
        return [*map(str, compose)], [*map(str, env)]
    return [], []


def _are_usable(paths: Sequence[str], files: ProjectFiles) -> bool:
    """Whether there are some, and a call could name each of them."""
    try:
        return bool(paths) and all(files.argument("file", path) == path for path in paths)
    except InvalidToolCallError:
        return False
