"""Where a machine denies the sandbox, the refusal has the one command for that machine."""

import os
import shutil
import subprocess
import sys

import pytest

from testing.plugin import missing
from toolcall_command_executor import SandboxPolicy, check_sandboxes, diagnose
from toolcall_command_executor._sandbox import remedies

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="about Linux")

APPARMOR = {"proc/sys/kernel/apparmor_restrict_unprivileged_userns": "1\n"}


def machine(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


@pytest.fixture
def paste(tmp_path, monkeypatch):
    """Run a remedy's command with a folder of the test's as /etc, and programs that only report."""
    (programs := tmp_path / "bin").mkdir()
    for name in ("apt-get", "apparmor_parser", "sysctl", "sudo"):
        body = 'exec "$@"' if name == "sudo" else f'echo {name} "$@"'
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)
    (programs / "sh").symlink_to("/bin/sh")
    for folder in ("etc/apparmor.d", "etc/sysctl.d"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setenv("PATH", str(programs))

    def run(remedy):
        command = remedy.partition("Run: ")[2].splitlines()[0].replace("/etc/", "etc/")
        return subprocess.check_output(["sh", "-c", command], cwd=tmp_path, text=True).splitlines()

    return run


@pytest.mark.parametrize("user", [0, 1000])
@pytest.mark.parametrize("bwrap", [None, "/opt/my tools/bwrap"])
def test_under_apparmor_one_command_gives_bwrap_a_profile(
    tmp_path, paste, monkeypatch, bwrap, user
):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    remedy = remedies.for_namespaces(bwrap, machine(tmp_path, APPARMOR))
    assert ("Run: sudo " in remedy) == bool(user)
    install = [] if bwrap else ["apt-get install -y bubblewrap"]
    assert paste(remedy) == [*install, "apparmor_parser -r etc/apparmor.d/toolcall-bwrap"]
    profile = (tmp_path / "etc/apparmor.d/toolcall-bwrap").read_text()
    assert f'"{bwrap or "/usr/bin/bwrap"}" flags=(unconfined) {{ userns, }}' in profile


@pytest.mark.parametrize(
    "setting",
    ["kernel.unprivileged_userns_clone", "user.max_user_namespaces", "user.max_net_namespaces"],
)
def test_a_switch_of_the_kernel_is_turned_on_for_good(tmp_path, paste, setting):
    root = machine(tmp_path, {f"proc/sys/{setting.replace('.', '/')}": "0\n"})
    remedy = remedies.for_network(root) if "net" in setting else remedies.for_namespaces(None, root)
    [called] = paste(remedy)
    [kept] = (tmp_path / "etc/sysctl.d").iterdir()
    assert called == f"sysctl -w {kept.read_text().strip()}"
    assert called.startswith(f"sysctl -w {setting}=1")


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({".dockerenv": ""}, ": docker run --init --security-opt seccomp=unconfined"),
        ({"run/.containerenv": ""}, ": podman run --init --security-opt seccomp=unconfined"),
        ({".dockerenv": "", **APPARMOR}, "restrict_unprivileged_userns=0 && docker run"),
        ({".dockerenv": "", "proc/sys/user/max_user_namespaces": "0"}, "container's host. Run:"),
    ],
)
def test_a_container_is_told_how_it_must_be_started(tmp_path, files, command):
    assert command in remedies.for_namespaces("/usr/bin/bwrap", machine(tmp_path, files))


@pytest.mark.parametrize("sandbox", ["namespaces"], indirect=True)
def test_a_machine_that_lacks_only_bwrap_is_told_to_install_it(sandbox, paste):
    assert check_sandboxes()[0].remedy.endswith("apt-get install -y bubblewrap")
    assert "apt-get install -y bubblewrap" in diagnose(SandboxPolicy(sandbox="bubblewrap"))[1]


@pytest.mark.needs("unshare")
def test_without_a_private_network_project_code_is_refused_not_let_out(project, sandbox):
    code = f"""
from toolcall_command_executor import *
for network in ("private", "host"):
    policy = SandboxPolicy(sandbox={sandbox!r}, network=network)
    try:
        Executor(".", policy).run(Command(["touch", network]))
    except SandboxUnavailableError as error:
        assert diagnose(policy) == (False, str(error))
        print(error)
"""
    # The switch that is turned off here is that of the test's own user namespace.
    script = 'echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"'
    deny = [shutil.which("unshare"), "--user", "--map-root-user", "sh", "-c", script, "sh"]
    if subprocess.run([*deny, "true"], check=False).returncode:
        missing("network namespaces cannot be denied here")
    refusal = subprocess.check_output([*deny, sys.executable, "-c", code], cwd=project, text=True)
    for part in ("cannot make a private network", "max_net_namespaces=", 'network = "host"'):
        assert part in refusal
    assert os.listdir(project) == ["host"]
