"""A run that passes a limit ends by itself, with a note that says which.

Each program here takes a small, fixed dose and then sleeps, so a broken limit harms nothing.
"""

import sys

import pytest

from toolcall_command_executor import Command, SandboxPolicy

pytestmark = pytest.mark.needs("perl")
linux = pytest.mark.skipif(sys.platform != "linux", reason="about Linux")


def perl(code):
    return Command(["perl", "-e", code], timeout=120)


def taking(mebibytes):
    return f'$held .= "x" x 2**20 for 1 .. {mebibytes};'


def assert_ended_by(setting, outcome):
    assert (outcome.ending, outcome.exit_code) == ("exited", 137), outcome
    [note] = outcome.notes
    assert f"`{setting}`" in note


def test_a_memory_hog_ends_and_the_next_run_works(confined_by):
    executor = confined_by(max_memory_mb=64)
    assert_ended_by("max_memory_mb", executor.run(perl(f"{taking(128)} sleep 300")))
    assert executor.run(perl(taking(8))).ok


def test_memory_is_that_of_the_whole_tree(confined_by):
    code = f"fork; fork; {taking(32)} sleep 300"
    assert_ended_by("max_memory_mb", confined_by(max_memory_mb=96).run(perl(code)))


@linux
def test_memory_that_forks_share_counts_once(confined_by):
    code = f"{taking(32)} fork or do {{ sleep 1; exit }} for 1 .. 8; 1 while wait > 0"
    outcome = confined_by(max_memory_mb=192).run(perl(code))
    assert (outcome.ok, outcome.notes) == (True, ())


def test_a_fork_loop_ends_and_leaves_other_runs_alone(confined_by):
    executor = confined_by(max_processes=20)
    with executor.start(perl("sleep 300")) as other:
        code = "fork or last for 1 .. 60; sleep 300"
        assert_ended_by("max_processes", executor.run(perl(code)))
        assert other.running


@linux
def test_threads_count_too(confined_by):
    code = "use threads; threads->create(sub { sleep 300 }) or last for 1 .. 40; sleep 300"
    assert_ended_by("max_processes", confined_by(max_processes=3).run(perl(code)))


@linux
@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm", "$HOME"])
def test_an_in_memory_folder_takes_no_more_than_its_size(confined_by, folder):
    command = Command(["sh", "-c", f"head -c 8000000 /dev/zero >{folder}/big"])
    outcome = confined_by(max_tmpfs_mb=4).run(command)
    assert not outcome.ok
    assert "`max_tmpfs_mb`" in outcome.notes[0]


@pytest.mark.needs("node")
def test_address_space_is_not_limited_since_webassembly_reserves_gigabytes(confined_by):
    script = "ulimit -v; node -e 'new WebAssembly.Memory({initial: 1, maximum: 65536})'"
    outcome = confined_by(max_memory_mb=256).run(Command(["sh", "-c", script]))
    assert (outcome.ok, outcome.stdout) == (True, "unlimited\n")


@pytest.mark.parametrize("setting", ["max_memory_mb", "max_processes", "max_tmpfs_mb"])
def test_a_limit_of_zero_is_refused(setting):
    with pytest.raises(ValueError, match=setting):
        SandboxPolicy(**{setting: 0})
