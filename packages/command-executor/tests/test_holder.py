"""No holder, thread or listener is left, however an executor, its host or its holder ends."""

import contextlib
import gc
import os
import random
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from testing.network import has_lan, is_listening, lan, looked_up, web  # noqa: F401
from testing.person import eventually
from testing.plugin import fault_rounds
from toolcall_command_executor import Command, CommandError, Executor, SandboxPolicy
from toolcall_command_executor._sandbox import holder, linux

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a holder"),
    pytest.mark.usefixtures("has_lan", "looked_up"),
    pytest.mark.needs("perl"),
]

TRUE = Command(["true"])
SERVER = """$| = 1; $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 9);
    print "ready\n"; push @clients, $_ while $_ = $server->accept"""
JOB = ["perl", "-MIO::Socket::INET", "-e", SERVER]
HOST = f"""
import os, sys
from toolcall_command_executor import *
executor = Executor(".", SandboxPolicy(sandbox=sys.argv[1]))
job = executor.start(Command({JOB!r}, background=True))
job.wait_for("ready")
fork = os.fork() if sys.argv[2] == "forked" else None
if fork == 0:
    os._exit(len(sys.stdin.read()))
print(job.ports()[0].host_port, fork or 0, flush=True)
while True:
    executor.run(Command(["true"]))
"""


def is_over(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def holders():
    found = set()
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if "holder_process" in " ".join(child.cmdline()):
                found.add(child)
    return found


def holder_of(executor):
    """Run a program in an executor that has no holder, and return the one that it starts."""
    others = holders()
    assert executor.run(TRUE).ok
    [holder] = holders() - others
    return holder


def start_job(executor):
    job = executor.start(Command(JOB, background=True))
    assert job.wait_for("ready", timeout=120)
    return job, job.ports()[0].host_port


@pytest.fixture
def without_garbage_collector():
    gc.disable()
    yield
    gc.enable()


def test_closing_ends_the_jobs_the_holder_and_the_listeners(confined_by):
    executor = confined_by()
    holder = holder_of(executor)
    job, port = start_job(executor)
    executor.close()
    assert (is_over(holder), is_listening(port), job.wait().exit_code) == (True, False, 137)
    assert executor.run(TRUE).ok


@pytest.mark.usefixtures("without_garbage_collector")
def test_a_dropped_executor_leaves_no_holder_or_thread(project, sandbox):
    threads = set(threading.enumerate())
    executor = Executor(project, SandboxPolicy(sandbox=sandbox))
    holder = holder_of(executor)
    del executor
    eventually(lambda: is_over(holder) and set(threading.enumerate()) <= threads, 20)


@pytest.mark.usefixtures("without_garbage_collector")
def test_a_job_keeps_the_holder_of_a_dropped_executor_until_it_is_dropped_too(project, sandbox):
    executor = Executor(project, SandboxPolicy(sandbox=sandbox))
    holder = holder_of(executor)
    job, port = start_job(executor)
    del executor
    assert is_listening(port)
    assert job.stop().ending == "stopped"
    del job
    eventually(lambda: is_over(holder), 20)


def test_an_idle_holder_ends_and_the_next_run_starts_another(confined_by, monkeypatch):
    monkeypatch.setattr(linux, "_IDLE_SECONDS", 0.02)
    executor = confined_by()
    others = holders()
    job, port = start_job(executor)
    [holder] = holders() - others
    time.sleep(0.2)
    assert is_listening(port)
    job.stop()
    eventually(lambda: is_over(holder))
    assert executor.run(TRUE).ok


@pytest.mark.faults
@pytest.mark.parametrize("kind", ["plain", "forked"])
def test_a_killed_host_leaves_no_holder_or_listener(project, sandbox, kind):
    pauses = random.Random(1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    for _ in range(fault_rounds(1)):
        argv = [sys.executable, "-c", HOST, sandbox, kind]
        with subprocess.Popen(argv, cwd=project, **pipes) as host:
            try:
                port, fork = map(int, host.stdout.readline().split())
                assert is_listening(port)
                time.sleep(pauses.uniform(0, 0.1))
                started = psutil.Process(host.pid).children(recursive=True)
            finally:
                host.kill()
            # A fork of the host has a copy of every socket until its input is closed.
            ours = [process for process in started if process.pid != fork]
            assert len(ours) >= 3
            eventually(lambda ours=ours: all(map(is_over, ours)))
        eventually(lambda port=port: not is_listening(port))


@pytest.mark.faults
def test_a_killed_holder_ends_its_jobs_with_a_note_and_the_next_run_works(confined_by):
    executor = confined_by()
    holder = holder_of(executor)
    for _ in range(fault_rounds(2)):
        job, port = start_job(executor)
        inside = holder.children(recursive=True)
        holder.kill()
        outcome = job.wait()
        assert outcome.exit_code == 137
        assert "It can be started again" in outcome.notes[0]
        assert not is_listening(port)
        eventually(lambda ended=(holder, *inside): all(map(is_over, ended)))
        holder = holder_of(executor)


@pytest.mark.faults
def test_a_holder_that_is_killed_at_any_moment_of_a_start_leaves_nothing(confined_by, project):
    executor, pauses = confined_by(), random.Random(2)
    (project / ".git").mkdir()
    marker = f"{project}-{os.getpid()}"
    command = Command(["perl", "-e", 'open F, ">.git/planted"; sleep 300', marker], timeout=120)
    for _ in range(fault_rounds(8)):
        holder = holder_of(executor)
        killer = threading.Timer(pauses.uniform(0, 0.03), holder.kill)
        killer.start()
        with contextlib.suppress(CommandError), executor.start(command):
            killer.join()
        killer.join()
        executor.close()
    assert os.listdir(project / ".git") == []

    def left():
        return [
            p.info for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or ())
        ]

    eventually(lambda: not left())


@pytest.mark.faults
def test_a_killed_job_frees_its_port_and_its_connections(confined_by):
    executor = confined_by()
    holder = holder_of(executor)
    threads, descriptors = threading.active_count(), len(os.listdir("/dev/fd"))
    for _ in range(fault_rounds(2)):
        job, port = start_job(executor)
        with socket.create_connection(("127.0.0.1", port), 60) as browser:
            [server] = [each for each in holder.children(recursive=True) if each.name() == "perl"]
            server.kill()
            assert job.wait().exit_code == 137
            with contextlib.suppress(ConnectionResetError):
                assert browser.recv(1) == b""
        assert not is_listening(port)
    eventually(lambda: threading.active_count() <= threads)
    eventually(lambda: len(os.listdir("/dev/fd")) <= descriptors)


@pytest.mark.faults
@pytest.mark.needs("curl")
def test_many_connections_leave_no_thread_or_descriptor(confined_by, web):  # noqa: F811
    executor, count = confined_by(allow_network=("api.shop.test",)), fault_rounds(2) * 25
    assert executor.run(TRUE).ok
    threads, descriptors = threading.active_count(), len(os.listdir("/dev/fd"))
    url = f"api.shop.test:{web.port}/hello?[1-{count}]"
    outcome = executor.run(Command(["curl", "-sS", "--parallel", "--parallel-immediate", url]))
    assert outcome.stdout == "hello" * count
    eventually(lambda: threading.active_count() <= threads)
    eventually(lambda: len(os.listdir("/dev/fd")) <= descriptors)


def test_the_holder_loads_no_module_once_it_serves():
    """A later import would be looked up in a sandbox, where project code can have put one."""
    script = "from holder_process import server; server._end_imports(); import colorsys"
    folder = Path(holder.__file__).parent
    argv = [sys.executable, "-I", "-S", "-c", f"import sys; sys.path.append(sys.argv[1]); {script}"]
    done = subprocess.run([*argv, folder], capture_output=True, text=True, check=False)
    assert "No module named 'colorsys'" in done.stderr
