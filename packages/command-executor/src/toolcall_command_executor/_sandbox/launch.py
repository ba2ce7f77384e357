"""What every way of starting a program is given, and gives back."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import attrs


@attrs.frozen(kw_only=True)
class Access:
    """What a confined program may touch. Every path is absolute and exists."""

    root: str
    root_writable: bool = True
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    protected: Sequence[str] = ()
    """Real paths that stay read-only inside writable ones."""
    hidden: Sequence[str] = ()
    """Real paths that stay closed inside readable ones."""


@attrs.frozen(kw_only=True)
class Launch:
    """A command with everything looked up and decided."""

    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    """Without HOME and TMPDIR where those are to be private."""
    home_files: Mapping[str, str] = attrs.field(factory=dict)
    home_links: Mapping[str, str] = attrs.field(factory=dict)
    temp_links: Mapping[str, str] = attrs.field(factory=dict)
    access: Access | None = None

    def environment(self, home: str, temporary: str) -> dict[str, str]:
        """Return the variables, given where the private folders are."""
        if "HOME" in self.env:
            return {"TMPDIR": temporary, **self.env}
        env = {k: home + v[1:] if v.startswith("~/") else v for k, v in self.env.items()}
        return {"HOME": home, "TMPDIR": temporary, **env}


class Tree(Protocol):
    """A started program with all that it starts. It ends when the host does."""

    def fileno(self) -> int:
        """A descriptor for `ended`."""

    def ended(self) -> bool:
        """Call when the descriptor is readable. Return whether the program is over."""

    def terminate(self) -> None:
        """Ask every process to end."""

    def kill(self) -> None:
        """End every process."""

    def wait(self) -> int:
        """Return the exit code once no process is left."""


# Takes the descriptors for stdin, stdout and stderr, and a stack that is closed after the run.
Spawn = Callable[[Launch, Sequence[int], contextlib.ExitStack], Tree]


def data_fd(data: bytes, stack: contextlib.ExitStack) -> int:
    """Return a descriptor that reads `data`. It has no name, and no size limit as a pipe has."""
    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file.fileno()


def pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Make a pipe, and give each end to the stack that is to close it."""
    ends = os.pipe()
    reader.callback(os.close, ends[0])
    writer.callback(os.close, ends[1])
    return ends


def script(path: str) -> list[str]:
    """Return the argv that runs one of our files, deaf to the working folder and site-packages."""
    return [sys.executable, "-I", "-S", path]


def helper_env() -> dict[str, str]:
    """What a helper may need to start. The command's own variables must not act on it."""
    return {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
