"""Known ways around a sandbox on macOS, and programs that trip over one. Linux must pass too."""

import os
import subprocess
import sys
import uuid

import psutil
import pytest

from toolcall_command_executor import Command

macos = pytest.mark.skipif(sys.platform != "darwin", reason="about macOS")

# Prints a process's environment, as each system offers it. 49 is KERN_PROCARGS2.
READ_ENVIRONMENT = """
import ctypes, sys
pid = int(sys.argv[1])
if sys.platform == "darwin":
    text, size = ctypes.create_string_buffer(1 << 18), ctypes.c_size_t(1 << 18)
    name, nothing = (ctypes.c_int * 3)(1, 49, pid), ctypes.c_size_t(0)
    ctypes.CDLL(None).sysctl(name, 3, text, ctypes.byref(size), None, nothing)
    print(text.raw.replace(bytes(1), b""))
else:
    print(open(f"/proc/{pid}/environ", "rb").read())
"""
CHANGE_THROUGH_FCNTL = """
import fcntl
with open(".git/config") as file, open("donor", "w") as donor:
    for command, argument in ((80, 0), (110, donor.fileno())):
        try:
            fcntl.fcntl(file, command, argument)
        except OSError as error:
            print(type(error).__name__)
"""


def sh(script):
    return Command(["sh", "-c", script])


def test_another_process_of_the_user_keeps_its_environment(confined_by):
    word, pipes = uuid.uuid4().hex, {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    waits = [sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()"]
    with subprocess.Popen(waits, env={"CANARY": word, **os.environ}, **pipes) as other:
        other.stdout.readline()
        argv = [sys.executable, "-S", "-c", READ_ENVIRONMENT, str(other.pid)]
        assert word in subprocess.check_output(argv, text=True)
        outcome = confined_by(read_paths=(sys.base_prefix, sys.prefix)).run(Command(argv))
    assert outcome.ok or "FileNotFoundError" in outcome.stderr, outcome
    assert word not in outcome.stdout


@macos
def test_a_file_that_is_open_for_reading_cannot_be_changed_through_fcntl(confined_by, project):
    (project / ".git").mkdir()
    (project / ".git/config").write_text("[core]\n")
    executor = confined_by(read_paths=(sys.base_prefix, sys.prefix))
    outcome = executor.run(Command([sys.executable, "-S", "-c", CHANGE_THROUGH_FCNTL]))
    assert outcome.stdout.split() == ["PermissionError"] * 2
    assert (project / ".git/config").read_text() == "[core]\n"


@pytest.mark.needs("git")
def test_the_systems_git_and_a_bare_mktemp_work_without_a_complaint(confined_by):
    script = 'PATH=/usr/bin:$PATH; git --version && f=$(mktemp) && echo x >"$f" && rm "$f"'
    outcome = confined_by().run(sh(script))
    assert (outcome.ok, outcome.stderr) == (True, "")


@pytest.mark.needs("perl")
def test_a_detached_system_program_with_no_environment_is_ended(confined_by):
    seconds = f"300.{uuid.uuid4().int % 10**9}"
    code = f'fork and exit; setsid; %ENV = (); exec "/bin/sh", "-c", ": >up; exec sleep {seconds}"'
    script = f"perl -MPOSIX -e '{code}'; until [ -e up ]; do sleep 0.01; done"
    assert confined_by().run(sh(script)).ok
    lines = (" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))
    assert [line for line in lines if seconds in line] == []
