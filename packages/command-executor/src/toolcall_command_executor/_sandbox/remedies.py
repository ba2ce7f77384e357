"""Say what the operator of this very machine must do to get a sandbox."""

import os
import shlex
import shutil

OPT_OUT = (
    "In a disposable container, the operator can set `confine = false` (--no-confine) to run "
    "without a sandbox."
)
NO_PRIVATE_NETWORK = (
    'The operator can set `network = "host"`, which keeps the sandbox for files but lets project '
    "code reach every service that this machine can."
)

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


def remedy(name: str, bwrap: str | None, machine: str = "/") -> str:
    """Return what makes a sandbox work, with a command to paste where there is one.

    Args:
        name: The sandbox that has failed.
        bwrap: The path of bubblewrap, if it is installed.
        machine: The root of the file system that describes the machine.
    """
    if name == "sandbox-exec":
        return "It is part of macOS, but cannot start inside another sandbox."
    for marker, command in _CONTAINERS.items():
        if os.path.exists(os.path.join(machine, marker)):
            return f"This container denies namespaces. Start it with: {command}"
    install = next((c for program, c in _INSTALL.items() if shutil.which(program)), None)
    if _setting("kernel.apparmor_restrict_unprivileged_userns", machine) == "1":
        steps = _apparmor_steps(os.path.realpath(bwrap) if bwrap else "/usr/bin/bwrap")
        command = _as_root(*([install] if install and not bwrap else []), *steps)
        return f"AppArmor gives namespaces only to programs that have a profile. Run: {command}"
    for setting, value in _SWITCHES.items():
        if _setting(setting, machine) == "0":
            keep = f"echo {setting}={value} >/etc/sysctl.d/60-user-namespaces.conf"
            command = _as_root(keep, f"sysctl -w {setting}={value}")
            return f"User namespaces are turned off. Run: {command}"
    if name == "bubblewrap" and not bwrap:
        return f"Install it: {_as_root(install)}" if install else "Install bubblewrap."
    needs = "Linux 5.12 with user namespaces"
    return f"It needs {needs}{', and bubblewrap 0.10' if name == 'bubblewrap' else ''}."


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
