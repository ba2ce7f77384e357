"""Say what the operator of this very machine must do to get a sandbox."""

import os
import shlex
import shutil

OPT_OUT = (
    "In a disposable container, the operator can set `confine = false` (--no-confine) to run "
    "without a sandbox."
)
FOR_SANDBOX_EXEC = "It is part of macOS, but cannot start inside another sandbox."

_INSTALL = {
    "apt-get": "apt-get install -y bubblewrap",
    "dnf": "dnf install -y bubblewrap",
    "apk": "apk add bubblewrap",
    "pacman": "pacman -S --noconfirm bubblewrap",
    "zypper": "zypper install -y bubblewrap",
}
_CONTAINERS = {
    "run/.containerenv": "podman run --init --security-opt seccomp=unconfined "
    "--security-opt unmask=ALL --security-opt label=disable IMAGE",
    ".dockerenv": "docker run --init --security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined IMAGE",
}
# Each denies namespaces when it is 0.
_SWITCHES = {"kernel.unprivileged_userns_clone": 1, "user.max_user_namespaces": 15000}
_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"


def for_namespaces(bwrap: str | None, machine: str = "/") -> str:
    """Return what lets a Linux machine make a sandbox, with a command to paste where there is one.

    Args:
        bwrap: The path of bubblewrap, if it is installed.
        machine: The root of the file system that describes the machine.
    """
    markers = (marker for marker in _CONTAINERS if os.path.exists(os.path.join(machine, marker)))
    container = _CONTAINERS.get(next(markers, ""))
    for setting, value in _SWITCHES.items():
        if _setting(setting, machine) == "0":
            where = " by this container's host" if container else ""
            return f"User namespaces are turned off{where}. Run: {_switch(setting, value)}"
    is_restricted = _setting(_APPARMOR, machine) == "1"
    if container and is_restricted:
        return (
            "This container and its host's AppArmor deny namespaces. To allow them for every "
            f"program of that host, run there: sudo sysctl -w {_APPARMOR}=0 && {container}"
        )
    if container:
        return f"This container denies namespaces. Start it with: {container}"
    if is_restricted:
        install = [] if bwrap else _install_steps()
        steps = _apparmor_steps(os.path.realpath(bwrap) if bwrap else "/usr/bin/bwrap")
        command = _as_root(*install, *steps)
        return f"AppArmor gives namespaces only to programs that have a profile. Run: {command}"
    return "It needs Linux 5.12 with user namespaces."


def for_bubblewrap() -> str:
    """Return what to do where bubblewrap is missing or broken, although namespaces work."""
    steps = _install_steps()
    command = f": {_as_root(*steps)}" if steps else "."
    return f'Set `sandbox = "auto"`, or install bubblewrap 0.10 or later{command}'


def for_network(machine: str = "/") -> str:
    """Return what to do where a sandbox can be made, but no private network."""
    without = (
        'The operator can set `network = "host"`, which keeps the sandbox for files but lets '
        "project code reach every service that this machine can."
    )
    setting = "user.max_net_namespaces"
    if _setting(setting, machine) == "0":
        return f"Network namespaces are turned off. Run: {_switch(setting, 15000)}\n{without}"
    return without


def _install_steps() -> list[str]:
    return [command for program, command in _INSTALL.items() if shutil.which(program)][:1]


def _switch(setting: str, value: int) -> str:
    """Return the command that changes a setting of the kernel, now and after a restart."""
    keep = f"echo {setting}={value} >/etc/sysctl.d/60-{setting}.conf"
    return _as_root(keep, f"sysctl -w {setting}={value}")


def _apparmor_steps(bwrap: str) -> list[str]:
    profile = f'abi <abi/4.0>, profile toolcall-bwrap "{bwrap}" flags=(unconfined) {{ userns, }}'
    file = "/etc/apparmor.d/toolcall-bwrap"
    return [f"echo {shlex.quote(profile)} >{file}", f"apparmor_parser -r {file}"]


def _as_root(*steps: str) -> str:
    sudo = "" if os.geteuid() == 0 else "sudo "
    return sudo + (steps[0] if len(steps) == 1 else f"sh -c {shlex.quote(' && '.join(steps))}")


def _setting(name: str, machine: str) -> str | None:
    try:
        with open(os.path.join(machine, "proc/sys", name.replace(".", "/"))) as file:
            return file.read().strip()
    except OSError:
        return None
