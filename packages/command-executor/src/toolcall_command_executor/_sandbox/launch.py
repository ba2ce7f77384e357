"""What every way of starting a program is given, and gives back."""

import abc
import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence

import attrs


@attrs.frozen(kw_only=True)
class Access:
    """What a confined program may touch. Every path is absolute and exists.

    Attributes:
        root: The project.
        root_writable: Whether the program may change the project.
        read: More paths that it may read.
        write: More paths that it may write. One that lies in a protected path stays writable.
        protected: Real paths that stay read-only inside writable ones.
        hidden: Real paths that stay closed inside readable ones.
        network: False gives it no network at all, whatever the policy says.
    """

    root: str
    root_writable: bool = True
    read: Sequence[str] = ()
    write: Sequence[str] = ()
    protected: Sequence[str] = ()
    hidden: Sequence[str] = ()
    network: bool = True


@attrs.frozen(kw_only=True)
class Launch:
    """A command with everything looked up and decided.

    Attributes:
        argv: The program's full path, and its arguments.
        cwd: The working folder's real path.
        env: The variables, without HOME and TMPDIR where those are to be private.
        home_files: Files for the private home folder, by name, with their text.
        home_links: Links for the private home folder, by name, with their target.
        temp_links: Links for the private temporary folder.
        lasting_home: A host folder that serves as the home folder, in place of an empty one.
            A Linux sandbox shows it at the path of the real home folder.
        lasting_temp: A host folder that serves as the temporary folder.
        lasting_paths: More host folders, by the path at which a Linux sandbox shows them.
            A leading `~/` is the private home folder.
        access: What the program may touch. None is for a run without a sandbox.
        publish_ports: Whether the ports that it listens on appear on the host's loopback.
        ask: Puts a yes-or-no question to the person, and returns None if no answer came.
    """

    argv: Sequence[str]
    cwd: str
    env: Mapping[str, str]
    home_files: Mapping[str, str] = attrs.field(factory=dict)
    home_links: Mapping[str, str] = attrs.field(factory=dict)
    temp_links: Mapping[str, str] = attrs.field(factory=dict)
    lasting_home: str | None = None
    lasting_temp: str | None = None
    lasting_paths: Mapping[str, str] = attrs.field(factory=dict)
    access: Access | None = None
    publish_ports: bool = False
    ask: Callable[[str], bool | None] | None = None

    def environment(self, home: str, temporary: str) -> dict[str, str]:
        """Return the variables, given where the private folders are."""
        if "HOME" in self.env:
            return {"TMPDIR": temporary, **self.env}
        env = {k: home + v[1:] if v.startswith("~/") else v for k, v in self.env.items()}
        return {"HOME": home, "TMPDIR": temporary, **env}


@attrs.frozen
class Port:
    """A TCP port that a program listens on.

    Attributes:
        port: The number that the program chose, and at which the project's other runs reach it.
        host_port: Where it appears on the host's loopback. That is another number if something
            else on the machine already has the same one.
    """

    port: int
    host_port: int


class Tree(abc.ABC):
    """A started program with all that it starts. It ends when the host does."""

    @abc.abstractmethod
    def fileno(self) -> int:
        """A descriptor for `ended`."""

    @abc.abstractmethod
    def ended(self) -> bool:
        """Call when the descriptor is readable. Return whether the program is over."""

    @abc.abstractmethod
    def terminate(self) -> None:
        """Ask every process to end."""

    @abc.abstractmethod
    def kill(self) -> None:
        """End every process."""

    @abc.abstractmethod
    def wait(self) -> int:
        """Return the exit code once no process is left."""

    def notes(self, *, failed: bool) -> list[str]:
        """Return sentences on what the sandbox has refused or ended since the last call.

        Any thread may call this, also after `wait`. `failed` says that the program did not do
        what was wanted, so that even a refusal that is usually harmless may be the cause.
        """
        return []

    def ports(self) -> list[Port]:
        """Return the ports that are published now. Any thread may call this."""
        return []

    def protect(self, paths: Sequence[str]) -> list[str]:
        """Make real paths read-only for the running program, also after they were replaced.

        Return those that are still writable, or were not found. Any thread may call this.
        """
        return list(paths)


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
