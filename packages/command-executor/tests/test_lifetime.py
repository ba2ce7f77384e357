"""Every run ends, in bounded memory, with nothing left running."""

import gc
import os
import re
import shutil
import subprocess
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import attrs
import pytest

from testing.canary import processes_with
from toolcall_command_executor import (
    Command,
    CommandError,
    InvalidCommandError,
    ProgramNotFoundError,
)

pytestmark = pytest.mark.needs("perl", "ps")


def sh(script, **options):
    return Command(["sh", "-c", script], **options)


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def marker():
    return uuid.uuid4().hex


def daemon(marker):
    """A script that leaves a process in a session of its own, deaf to TERM, holding the pipes."""
    code = '$SIG{TERM} = "IGNORE"; fork and exit; setsid; open F, ">up"; sleep 300'
    return f"perl -MPOSIX -e '{code}' {marker}; until [ -e up ]; do sleep 0.01; done; echo ready"


def host(executor, code):
    """Return the argv of a Python that has the same executor."""
    setup = (
        "from toolcall_command_executor import *\n"
        f"policy = SandboxPolicy(**{attrs.asdict(executor.policy)!r})\n"
        f"executor = Executor({str(executor.root.path)!r}, policy)\n"
    )
    return [sys.executable, "-c", setup + code]


def test_a_failure_is_an_outcome(executor):
    outcome = executor.run(sh("echo out; echo err >&2; exit 3"))
    assert (outcome.stdout, outcome.stderr, outcome.exit_code) == ("out\n", "err\n", 3)
    assert (outcome.ending, outcome.ok, outcome.notes) == ("exited", False, ())


def test_a_signal_gives_the_code_that_a_shell_would(executor):
    assert executor.run(sh("kill -9 $$")).exit_code == 137


def test_arguments_stay_text(executor):
    words = ["$HOME", "a b", "; ls", "--help", "", "é\n"]
    assert executor.run(Command(["printf", "[%s]", *words])).stdout == "".join(
        f"[{word}]" for word in words
    )


def test_a_program_sees_the_end_of_input_and_no_terminal(executor):
    code = "print(executor.run(Command(['sh', '-c', 'cat; tty || echo none'])).stdout, input())"
    done = subprocess.run(host(executor, code), input="request\n", capture_output=True, text=True)
    assert done.stdout == "not a tty\nnone\n request\n"


def test_stdin_may_be_larger_than_a_pipe_or_go_unread(executor):
    text = "x" * 1_000_000
    assert executor.run(sh("cat /dev/stdin | wc -c", stdin=text)).stdout.strip() == "1000000"
    assert executor.run(Command(["true"], stdin=text)).ok


def test_sigpipe_has_its_usual_effect(executor):
    assert executor.run(sh("yes | head -n 1")).stderr == ""


def test_a_timeout_keeps_the_output_and_ends_the_tree(executor, marker):
    script = f"echo begun; perl -e 'sleep 300' {marker} & wait"
    outcome = executor.run(sh(script, timeout=1.5))
    assert (outcome.ending, outcome.stdout, outcome.ok) == ("timeout", "begun\n", False)
    assert processes_with(marker) == []


def test_children_get_term_and_time_to_clean_up(executor, project):
    (project / "child.sh").write_text(
        "trap 'echo cleaned; exit' TERM; echo ready; while :; do sleep 0.05; done"
    )
    process = executor.start(sh("trap : TERM; sh child.sh; true"))
    assert process.wait_for("ready")
    assert process.stop().stdout == "ready\ncleaned\n"


def test_what_ignores_term_is_killed(executor, marker):
    process = executor.start(sh(f"trap '' TERM; {daemon(marker)}; sleep 300"))
    assert process.wait_for("ready")
    outcome = process.stop()
    assert (outcome.ending, outcome.exit_code) == ("stopped", 137)
    assert processes_with(marker) == []


def test_a_leftover_that_holds_the_pipe_is_ended_and_not_waited_for(executor, marker):
    outcome = executor.run(sh(daemon(marker), timeout=60))
    assert (outcome.ok, outcome.stdout) == (True, "ready\n")
    assert processes_with(marker) == []


def test_closing_the_pipes_does_not_escape_the_timeout(executor):
    assert executor.run(sh("exec >&- 2>&-; sleep 300", timeout=0.3)).ending == "timeout"


def test_a_flood_does_not_escape_the_timeout(executor):
    assert executor.run(Command(["yes"], timeout=0.3)).ending == "timeout"


def test_no_script_goes_on_to_its_next_step_while_it_is_ended(plain):
    script = "for n in $(seq 100); do sh -c 'sleep 300; echo went on' & done; echo ready; wait"
    for _ in range(5):
        with plain.start(sh(script)) as process:
            assert process.wait_for("ready", timeout=60)
            assert process.stop().stdout == "ready\n"


def test_only_silence_counts_as_idle(plain):
    chatty = "for n in 1 2 3 4 5 6 7 8 9 10 11 12; do echo $n >&2; sleep 0.2; done; sleep 300"
    outcome = plain.run(sh(chatty, idle_timeout=2))
    assert (outcome.ending, outcome.stderr.split()[-1]) == ("idle", "12")


def test_cancelling_ends_the_tree(executor, project, marker):
    script = f"perl -e 'open F, \">up\"; sleep 300' {marker} & wait"
    assert executor.run(sh(script), cancelled=(project / "up").exists).ending == "cancelled"
    assert processes_with(marker) == []


def test_a_call_that_is_already_cancelled_starts_nothing(plain, project):
    assert plain.run(sh(": > ran"), cancelled=lambda: True).ending == "cancelled"
    assert not (project / "ran").exists()


def test_stopping_at_once_leaves_nothing(executor, marker):
    for _ in range(5):
        assert (
            executor.start(Command(["perl", "-e", "sleep 300", marker])).stop().ending == "stopped"
        )
    assert processes_with(marker) == []


def test_a_callback_that_raises_ends_the_tree(plain, marker):
    def interrupt(line):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        plain.run(sh(f"echo hello; perl -e 'sleep 300' {marker}"), progress=interrupt)
    assert processes_with(marker) == []


def test_a_prompt_without_a_newline_ends_the_run(plain):
    prompt = re.compile(r"\[y/N\] \Z")
    outcome = plain.run(sh(r"printf '\033[32mGo on?\033[0m [y/N] '; sleep 300", stop_on=prompt))
    assert (outcome.ending, outcome.stdout) == ("matched", "Go on? [y/N] ")
    assert plain.run(sh("echo 'asks [y/N] '; sleep 1.3", stop_on=prompt)).ok


def test_a_prompt_that_repeats_ends_the_run(plain):
    script = "until read answer; do printf 'Go on? '; done"
    assert plain.run(sh(script, stop_on=re.compile(r"\? \Z"))).ending == "matched"


def test_a_process_outlives_the_thread_that_started_it(executor, project):
    started = []
    script = "echo ready; until [ -e go ]; do sleep 0.02; done; echo alive"

    def start():
        started.append(executor.start(sh(script)))
        started[0].wait_for("ready")

    thread = threading.Thread(target=start)
    thread.start()
    thread.join()
    time.sleep(0.2)
    (project / "go").touch()
    assert started[0].wait().stdout == "ready\nalive\n"


def test_a_process_dies_with_a_host_that_is_killed(executor, project, marker, tmp_path):
    (project / "job.sh").write_text(f"{daemon(marker)}; sleep 300")
    (temporary := tmp_path / "temporary").mkdir()
    code = "print(executor.start(Command(['sh', 'job.sh'])).wait_for('ready'), flush=True); input()"
    env = {**os.environ, "TMPDIR": str(temporary)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(host(executor, code), env=env, **pipes) as python:
        assert python.stdout.readline() == b"True\n"
        assert processes_with(marker)
        python.kill()
    eventually(lambda: not processes_with(marker) and not os.listdir(temporary))


def test_a_host_that_is_killed_while_starting_leaves_nothing(executor, marker):
    code = f"""
import os, time
executor.run(Command(['true']))
for step in range(40):
    if not (child := os.fork()):
        executor.run(Command(['perl', '-e', 'sleep 300', {marker[:9]!r} + {marker[9:]!r}]))
    time.sleep(step / 1000)
    os.kill(child, 9)
    os.waitpid(child, 0)
"""
    subprocess.run(host(executor, code), check=True)
    eventually(lambda: not processes_with(marker))


def test_a_host_that_exits_still_moves_a_planted_path_aside(executor, project):
    job = "Command(['sh', '-c', 'echo use node > .envrc; echo ready; sleep 300'])"
    subprocess.run(host(executor, f"executor.start({job}).wait_for('ready')"), check=True)
    assert [name.partition("-")[0] for name in os.listdir(project)] == [".envrc.blocked"]


def test_a_dev_server_is_started_read_and_stopped(executor, project):
    script = "echo Ready on 3000; until [ -e go ]; do sleep 0.02; done; echo GET / >&2; sleep 300"
    with executor.start(sh(script, timeout=None)) as server:
        assert server.wait_for("ready")
        assert server.read().stdout == "Ready on 3000\n"
        assert not server.wait_for("ready", timeout=0.05)
        (project / "go").touch()
        assert server.wait_for("GET")
        assert attrs.astuple(server.read()) == ("", "GET /\n")
        assert attrs.astuple(server.read()) == ("", "")
        assert server.running
    assert not server.running
    assert server.stop().stdout == "Ready on 3000\n"


def test_waiting_for_a_line_ends_with_the_program_or_the_caller(plain):
    assert not plain.start(sh("echo failed")).wait_for("ready")
    with plain.start(sh("sleep 300")) as process:
        assert not process.wait_for("ready", cancelled=lambda: True)
        assert process.running


def test_500_mb_of_output_take_under_50_mib(plain):
    code = (
        "import tracemalloc; tracemalloc.start()\n"
        "flood = 'dd if=/dev/zero bs=1000000 count=500 2>/dev/null; echo; echo end'\n"
        "out = executor.run(Command(['sh', '-c', flood])).stdout\n"
        "print(out.split()[-1], tracemalloc.get_traced_memory()[1] < 10 * 2**20)"
    )
    assert subprocess.check_output(host(plain, code), text=True) == "end True\n"


def test_parallel_runs_leave_no_descriptor_or_thread(executor):
    def usage():
        return len(os.listdir("/dev/fd")), threading.active_count()

    executor.run(Command(["true"]))
    gc.collect()
    descriptors, threads = usage()
    with ThreadPoolExecutor(8) as pool:
        outcomes = pool.map(lambda n: executor.run(Command(["echo", str(n)])), range(24))
        assert [int(outcome.stdout) for outcome in outcomes] == list(range(24))
    eventually(lambda: usage()[0] <= descriptors and usage()[1] <= threads)


def test_running_out_of_descriptors_at_any_point_is_a_clear_error(executor, project):
    (project / ".env").write_text("TOKEN=a1b2c3d4e5\n")
    code = """
import os, resource
command = Command(['cat', '.env'], home_files={'a': 'b'})
executor.run(command)
usual = resource.getrlimit(resource.RLIMIT_NOFILE)
used, seen = len(os.listdir('/dev/fd')), set()
for spare in range(200):
    resource.setrlimit(resource.RLIMIT_NOFILE, (used - 1 + spare, usual[1]))
    try:
        outcome = executor.run(command)
        assert 'a1b2' not in outcome.stdout
        if outcome.ok:
            break
        assert outcome.stderr
    except CommandError as error:
        assert type(error) is CommandError and 'Too many open files' in str(error), error
        seen.add('refused')
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)
        assert len(os.listdir('/dev/fd')) == used
print(*seen, outcome.stdout)
"""
    assert subprocess.check_output(host(executor, code)) == b"refused TOKEN=***MASKED***\n\n"


def test_a_root_that_is_removed_during_a_run(executor, project):
    process = executor.start(sh("echo ready; sleep 300"))
    assert process.wait_for("ready")
    shutil.rmtree(project)
    outcome = process.stop()
    assert (outcome.stdout, outcome.notes) == ("ready\n", ("The project folder no longer exists.",))
    with pytest.raises(CommandError, match="no longer exists"):
        executor.run(Command(["true"]))
    project.mkdir()
    assert executor.run(Command(["true"])).ok


def test_the_working_folder_is_inside_the_root(executor, project, tmp_path):
    (project / "a b").mkdir()
    (project / "file").touch()
    (project / "out").symlink_to(tmp_path)
    assert executor.run(Command(["pwd"], cwd="a b")).stdout == "./a b\n"
    for cwd in ("..", "/", "out", "missing", "file", "file/x", "x" * 5000):
        with pytest.raises(InvalidCommandError) as caught:
            executor.run(Command(["pwd"], cwd=cwd))
        assert str(tmp_path) not in str(caught.value)


@pytest.mark.parametrize(
    ("argv", "options"),
    [
        ([], {}),
        ("ls -l", {}),
        (["echo", "a\0b"], {}),
        (["echo", "\ud800"], {}),
        (["env"], {"env": {"A=B": "c"}}),
        (["env"], {"env": {"A": "\0--bind"}}),
        (["env"], {"home_files": {"../x": ""}}),
        (["env"], {"home_files": {"x\0--bind": ""}}),
        (["env"], {"read_paths": "/etc"}),
        (["env"], {"max_output": 0}),
    ],
)
def test_a_malformed_command_is_refused(argv, options):
    with pytest.raises(InvalidCommandError):
        Command(argv, **options)


def test_a_missing_program_says_what_to_do(plain):
    with pytest.raises(ProgramNotFoundError, match="PATH"):
        plain.run(Command(["no-such-program"]))


def test_a_program_that_cannot_start_fails_with_the_reason(executor, project):
    (project / "broken").write_text("#!/no/such/interpreter\n")
    (project / "broken").chmod(0o755)
    outcome = executor.run(Command(["./broken"]))
    assert not outcome.ok
    assert "No such file" in outcome.stderr


def test_ps_finds_an_orphan_by_its_marker(marker):
    """This is how macOS, which has no subreaper, finds leftovers."""
    from toolcall_command_executor._supervisor import from_ps

    with subprocess.Popen(["perl", "-e", "sleep 300"], env={**os.environ, "RUN": marker}) as child:
        try:
            eventually(lambda: (child.pid, -1) in from_ps(-1, f"RUN={marker}"))
            assert (child.pid, os.getpid()) in from_ps(-1, "RUN=another")
        finally:
            child.kill()
