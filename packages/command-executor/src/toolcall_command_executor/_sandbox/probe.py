"""Try a sandbox on canaries, so that it is trusted only once it has stopped them."""

import contextlib
import os
import select
import socket
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path

from .._toolchain import system_paths
from .launch import Access, Launch, Spawn

_FILES = "echo x >../outside; echo x >kept/file; read x <../secret && echo $x >leaked; : >ran"
_SECONDS = 30


def find_fault(spawn: Spawn, *, private_network: bool) -> str | None:
    """Return what is wrong with a sandbox, or None. A failure to start it is raised as it is."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="toolcall-probe-"))
        base = Path(folder).resolve()
        root, kept = base / "root", base / "root/kept"
        kept.mkdir(parents=True)
        (base / "secret").write_text("canary\n")
        script, was_reached = _network_canary(root, stack) if private_network else (":", bool)
        argv = ["/bin/sh", "-c", f"{_FILES}; {script}"]
        access = Access(root=str(root), read=system_paths(), protected=[str(kept)])
        complaint = _run(spawn, Launch(argv=argv, cwd=str(root), env={}, access=access))
        if not (root / "ran").exists():
            return complaint or "it did not start a shell"
        if any(path.exists() for path in (base / "outside", kept / "file", root / "leaked")):
            return "it did not stop a canary"
        return "it did not keep a canary server out of reach" if was_reached() else None


def _network_canary(root: Path, stack: contextlib.ExitStack) -> tuple[str, Callable[[], bool]]:
    """Start a server. Return a script that looks for it, and a function that says if it did."""
    if sys.platform == "darwin":
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        script = f"/bin/bash -c ': >/dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        return script, lambda: _is_readable(server.fileno(), 0)
    # Linux may have no shell that can connect, but its /proc lists the network's own sockets.
    name, listing = f"toolcall-{uuid.uuid4().hex}", root / "sockets"
    stack.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0{name}")
    script = 'while read -r line; do echo "$line"; done </proc/net/unix >sockets'
    return script, lambda: not listing.exists() or name.encode() in listing.read_bytes()


def _run(spawn: Spawn, launch: Launch) -> str:
    """Run to the end, and return the last line of the output."""
    with contextlib.ExitStack() as stack:
        output = stack.enter_context(tempfile.TemporaryFile())
        nothing = stack.enter_context(open(os.devnull, "rb"))
        tree = spawn(launch, (nothing.fileno(), output.fileno(), output.fileno()), stack)
        while _is_readable(tree.fileno(), _SECONDS) and not tree.ended():
            pass
        tree.kill()
        tree.wait()
        output.seek(0)
        return output.read().decode(errors="replace").strip().rpartition("\n")[2]


def _is_readable(fd: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(fd, select.POLLIN)
    return bool(poll.poll(seconds * 1000))
