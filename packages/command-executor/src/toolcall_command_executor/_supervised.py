"""Start a program under the supervisor, with private folders in the host's temporary one."""

import contextlib
import marshal
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from . import _supervisor
from ._sandbox.launch import Launch, Tree, data_fd, helper_env, script


class Supervised(Tree):
    """A `Tree`. `wrap` gets the launch and the private folder, and puts a sandbox around argv."""

    def __init__(
        self,
        launch: Launch,
        stdio: Sequence[int],
        stack: contextlib.ExitStack,
        wrap: Callable[[Launch, str], Sequence[str]] = lambda launch, _: launch.argv,
    ) -> None:
        folder = tempfile.TemporaryDirectory(prefix="toolcall-", ignore_cleanup_errors=True)
        scratch = os.path.realpath(stack.enter_context(folder))
        home = launch.lasting_home or f"{scratch}/home"
        env = launch.environment(home, launch.lasting_temp or scratch) | {"TOOLCALL_RUN": scratch}
        if "HOME" not in launch.env and not launch.lasting_home:
            _make_home(Path(scratch, "home"), launch)
        for name, target in launch.temp_links.items():
            Path(scratch, name).symlink_to(target)
        argv = list(wrap(launch, scratch))
        plan = marshal.dumps((argv, env, os.getpid(), scratch, f"TOOLCALL_RUN={scratch}"))

        self._line, theirs = socket.socketpair()
        stack.enter_context(self._line)
        with theirs, contextlib.ExitStack() as passed:
            fds = (theirs.fileno(), data_fd(plan, passed))
            self._supervisor = subprocess.Popen(
                [*script(_supervisor.__file__), *map(str, fds)],
                stdin=stdio[0],
                stdout=stdio[1],
                stderr=stdio[2],
                cwd=launch.cwd,
                env=helper_env(),
                pass_fds=fds,
                start_new_session=True,
            )

    def fileno(self) -> int:
        return self._line.fileno()

    def ended(self) -> bool:
        return True  # The supervisor never writes, so this is the socket closing.

    def terminate(self) -> None:
        self._order(_supervisor.TERMINATE)

    def kill(self) -> None:
        self._order(_supervisor.KILL)

    def _order(self, order: bytes) -> None:
        with contextlib.suppress(ConnectionError):
            self._line.send(order)

    def wait(self) -> int:
        return self._supervisor.wait()


def _make_home(home: Path, launch: Launch) -> None:
    home.mkdir()
    for name, text in launch.home_files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text, encoding="utf-8")
    for name, target in launch.home_links.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).symlink_to(target)
