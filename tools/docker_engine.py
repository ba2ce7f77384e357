"""A throwaway Docker engine for tests and benchmarks, apart from any that the machine runs.

    sudo python tools/docker_engine.py pytest packages/docker-tool

runs the command with the engine's address in DOCKER_HOST and TOOLCALL_TEST_DOCKER_HOST, then stops
the engine and deletes its data. It needs Linux, root, dockerd, iptables, ip and a static busybox.
"""

import contextlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

HOST_VARIABLE = "TOOLCALL_TEST_DOCKER_HOST"
IMAGE = "toolcall-test-busybox"


class EngineError(Exception):
    """This machine cannot run a private engine."""


@contextlib.contextmanager
def private_engine(lean=True):
    """Start an engine, and yield its address.

    A lean one keeps its data in memory and writes no firewall rules, since its network leads
    nowhere. It starts and removes a stack about 40% sooner than one set up as people have it.
    """
    if sys.platform != "linux" or os.geteuid() != 0:
        raise EngineError("a private Docker engine needs root on Linux")
    for program in ("docker", "dockerd", "unshare", "setpriv", "ip", "iptables"):
        if not shutil.which(program):
            raise EngineError(f"{program} is not installed")
    # Not under TMPDIR: a socket's path has a length limit.
    with tempfile.TemporaryDirectory(prefix="engine-", dir="/tmp") as name:
        folder = Path(name)
        host = f"unix://{folder}/docker.sock"
        (folder / "daemon.json").write_text("{}")
        # Namespaces of its own keep it off the machine's routes, firewall and mount table, and
        # away from a system containerd. The kernel stops it if this process is killed.
        prepare = "ip link set lo up; mkdir -p /run/containerd; mount -t tmpfs none /run/containerd"
        if lean:
            prepare += f"; mkdir {folder}/data; mount -t tmpfs none {folder}/data"
        argv = [
            *("setpriv", "--pdeathsig", "TERM", "unshare", "--net", "--mount"),
            *("sh", "-ec", f'{prepare}; exec "$@"', "sh", "dockerd", f"--host={host}"),
            f"--config-file={folder}/daemon.json",
            f"--data-root={folder}/data",
            f"--exec-root={folder}/run",
            f"--pidfile={folder}/pid",
            f"--iptables={not lean}",
        ]
        with (folder / "log").open("wb") as log:
            daemon = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        try:
            deadline = time.monotonic() + 90
            while docker(host, "version", check=False).returncode:
                if daemon.poll() is not None or time.monotonic() > deadline:
                    raise EngineError(f"dockerd did not start: {(folder / 'log').read_text()}")
                time.sleep(0.2)
            yield host
        finally:
            # Otherwise the engine waits ten seconds for containers that ignore SIGTERM.
            if running := docker(host, "ps", "--quiet", check=False).stdout.split():
                docker(host, "rm", "--force", *running, check=False)
            daemon.terminate()
            daemon.wait()


def docker(host, *args, check=True):
    """Run the bare docker command against the engine at `host`."""
    argv = ["docker", *map(str, args)]
    done = subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, env=_env(host)
    )
    if check and done.returncode:
        raise EngineError(f"{argv} failed: {done.stderr}")
    return done


def _env(host):
    env = {name: value for name, value in os.environ.items() if name != "DOCKER_CONTEXT"}
    return env | {"DOCKER_HOST": host}


def import_image(host):
    """Make IMAGE from this machine's static busybox, so that no registry is needed."""
    busybox = shutil.which("busybox")
    if not busybox:
        raise EngineError("busybox is not installed (on Debian: busybox-static)")
    applets = subprocess.run([busybox, "--list"], capture_output=True, text=True, check=True)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        tar.add(busybox, "bin/busybox")
        for applet in sorted(set(applets.stdout.split()) - {"busybox"}):
            link = tarfile.TarInfo(f"bin/{applet}")
            link.type, link.linkname = tarfile.SYMTYPE, "busybox"
            tar.addfile(link)
        tmp = tarfile.TarInfo("tmp")
        tmp.type, tmp.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(tmp)
    argv = ["docker", "import", "-", IMAGE]
    subprocess.run(argv, input=archive.getvalue(), env=_env(host), capture_output=True, check=True)


@contextlib.contextmanager
def engine_for_tests(lean=True):
    """Yield the address of an engine that has IMAGE: the one asked for, or else a private one."""
    with contextlib.ExitStack() as stack:
        host = os.environ.get(HOST_VARIABLE) or stack.enter_context(private_engine(lean))
        if docker(host, "compose", "version", check=False).returncode:
            raise EngineError("Docker Compose is not installed (see tools/install-compose.sh)")
        if docker(host, "image", "inspect", IMAGE, check=False).returncode:
            import_image(host)
        yield host


def main(command):
    if not command:
        return __doc__
    try:
        with engine_for_tests() as host:
            env = _env(host) | {HOST_VARIABLE: host}
            return subprocess.run(command, env=env).returncode
    except EngineError as error:
        return str(error)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
