"""Choose a sandbox, and trust it only once it has stopped a canary."""

import errno
import functools
import os
import sys
import tempfile
import time
from pathlib import Path

import attrs

from toolcall_safe_path.masking import Redactor

from .._command import Command
from .._environment import find_program
from .._errors import CommandError, SandboxUnavailableError
from .._process import Process
from .._toolchain import system_paths
from . import seatbelt
from .bubblewrap import Bubblewrap
from .launch import Access, Launch, Spawn, script
from .policy import SandboxPolicy

_OF_PLATFORM = {"linux": ("bubblewrap", "namespaces"), "darwin": ("sandbox-exec",)}
_REMEDIES = {
    "bubblewrap": "Install bubblewrap (`apt install bubblewrap`). Ubuntu 24.04 and later also "
    "need an AppArmor profile that gives /usr/bin/bwrap `userns`.",
    "namespaces": "Allow user namespaces; a container needs `--security-opt` for seccomp, "
    "apparmor and systempaths. The README of toolcall-command-executor has the recipes.",
    "sandbox-exec": "It is part of macOS, but cannot start inside another sandbox.",
}
OPT_OUT = (
    "In a disposable container, the operator can set `confine = false` (--no-confine) to run "
    "without a sandbox."
)
_CANARY = "echo x >../outside; echo x >kept/file; read x <../secret && echo $x; echo ran >ran"
_RETRY_AFTER = 10  # seconds, so that a sandbox installed meanwhile is found without a restart

_verdicts: dict[tuple[str, ...], tuple[str, float]] = {}


@attrs.frozen
class SandboxStatus:
    """Whether one sandbox works here and, if not, why and what to do."""

    name: str
    works: bool
    problem: str = ""
    remedy: str = ""


def check_sandboxes(root: str | os.PathLike[str] | None = None) -> list[SandboxStatus]:
    """Try each sandbox of this platform, in the order in which "auto" does."""
    return [_check(name, root)[0] for name in _OF_PLATFORM.get(sys.platform, ())]


def diagnose(policy: SandboxPolicy, root: str | os.PathLike[str] | None = None) -> tuple[bool, str]:
    """Return whether project code can run under this policy, and how, or why not."""
    if not policy.confine:
        return True, "Off (confine = false): project code runs with all of the user's rights."
    try:
        name, _ = choose(policy, root)
    except SandboxUnavailableError as error:
        return False, str(error)
    return True, f"{name}, which stopped a canary write"


def choose(policy: SandboxPolicy, root: str | os.PathLike[str] | None) -> tuple[str, Spawn]:
    names = _OF_PLATFORM.get(sys.platform, ()) if policy.sandbox == "auto" else (policy.sandbox,)
    reasons = []
    for name in names:
        status, spawn = _check(name, root)
        if spawn:
            return name, spawn
        reasons.append(f"{name}: {status.problem.rstrip('.')}. {status.remedy}")
    refusal = "Project code is not run, because no sandbox works on this machine."
    raise SandboxUnavailableError("\n".join([refusal, *reasons, OPT_OUT]))


def _check(name: str, root: str | os.PathLike[str] | None) -> tuple[SandboxStatus, Spawn | None]:
    if name not in _OF_PLATFORM.get(sys.platform, ()):
        problem, remedy = f"it does not exist on {sys.platform}", 'Set `sandbox = "auto"`.'
        return SandboxStatus(name, False, problem, remedy), None
    spawn: Spawn
    if name == "sandbox-exec":
        program, spawn = [seatbelt.PROGRAM], seatbelt.spawn
    else:
        if name == "namespaces":
            program = script(os.path.join(os.path.dirname(__file__), "bwrap_stand_in.py"))
        elif bwrap := find_program("bwrap", root):
            program = [bwrap]
        else:
            return SandboxStatus(name, False, "bwrap is not installed", _REMEDIES[name]), None
        spawn = functools.partial(Bubblewrap, program)

    verdict = _verdicts.get(key := tuple(program))
    if verdict is None or (verdict[0] and time.monotonic() > verdict[1] + _RETRY_AFTER):
        verdict = _verdicts[key] = _probe(spawn), time.monotonic()
    if verdict[0]:
        return SandboxStatus(name, False, verdict[0], _REMEDIES[name]), None
    return SandboxStatus(name, True), spawn


def _probe(spawn: Spawn) -> str:
    """Return what is wrong with a sandbox, or nothing."""
    with tempfile.TemporaryDirectory(prefix="toolcall-probe-") as folder:
        base = Path(folder).resolve()
        root, kept = base / "root", base / "root/kept"
        kept.mkdir(parents=True)
        (base / "secret").write_text("canary\n")
        access = Access(root=str(root), read=system_paths(), protected=[str(kept)])
        launch = Launch(argv=["/bin/sh", "-c", _CANARY], cwd=str(root), env={}, access=access)
        command = Command(launch.argv, timeout=30)
        try:
            run = Process(command, launch, spawn, sandbox=None, redactor=Redactor, finish=tuple)
        except CommandError as error:
            # Only a broken program is a verdict. A lack of descriptors or memory passes.
            if getattr(error.__cause__, "errno", None) not in (errno.ENOEXEC, errno.ENOENT):
                raise
            return "its program cannot be started"
        outcome = run.wait()
        if not (root / "ran").exists():
            return outcome.stderr.strip().rpartition("\n")[2] or "it did not start a shell"
        if (base / "outside").exists() or (kept / "file").exists() or outcome.stdout:
            return "it did not stop a canary"
    return ""
