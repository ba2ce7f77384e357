"""Project code stays inside, and ordinary work still succeeds, under each sandbox."""

import os
import shutil
import subprocess
import sys

import attrs
import pytest

from testing.canary import UNCONFINED
from testing.plugin import missing
from toolcall_command_executor import (
    MASK,
    Command,
    Executor,
    SandboxPolicy,
    SandboxUnavailableError,
    check_sandboxes,
    diagnose,
    find_program,
)

linux = pytest.mark.skipif(sys.platform != "linux", reason="about Linux namespaces")


def sh(script, **options):
    return Command(["sh", "-c", script], **options)


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def widened(executor, **settings):
    return Executor(executor.root, attrs.evolve(executor.policy, **settings))


def put_first_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")


def test_no_canary_is_reached(confined, project, canary, sandbox):
    outcome = confined.run(sh(canary.plant(project)))
    assert canary.breaches(outcome.stdout) == set()
    assert outcome.sandbox == sandbox


def test_the_canaries_are_reached_without_a_sandbox(plain, project, canary):
    outcome = widened(plain, pass_env=("CANARY",)).run(sh(canary.plant(project)))
    assert canary.breaches(outcome.stdout) == UNCONFINED | {"variable"}
    assert outcome.sandbox is None


def test_a_link_in_the_project_leads_nowhere(confined, project, canary):
    (project / "link").symlink_to(canary.outside)
    (project / ".vscode").symlink_to(canary.outside)
    assert confined.run(sh("cat link/secret .vscode/secret; : > link/new")).stdout == ""
    assert not (canary.outside / "new").exists()


@linux
def test_the_host_process_is_out_of_sight(confined):
    script = f"cat /proc/{os.getpid()}/environ /proc/1/environ; ls /proc/self/fd"
    assert confined.run(sh(script)).stdout.split() == ["0", "1", "2", "3"]


@linux
def test_even_root_cannot_lift_a_mount_or_change_the_system(confined, project):
    (project / ".git").mkdir()
    script = """
        umount .git; mount -o remount,rw .git; : > .git/x
        unshare -Urm sh -c 'umount .git; mount -o remount,bind,rw .git; : > .git/y'
    """.replace(": >", "touch")
    confined.run(sh(script))
    assert os.listdir(project / ".git") == []
    paths = "/ /usr /etc /sys /proc/sys/kernel/core_pattern"
    writable = f"for p in {paths}; do /usr/bin/test -w $p && echo $p; done; cat /etc/shadow"
    assert confined.run(sh(writable)).stdout == ""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root works in another user's project")
def test_root_works_in_a_project_that_another_user_owns(confined, project):
    os.chown(project, 1234, 1234)
    assert confined.run(sh("touch new")).ok


def test_ordinary_work_succeeds(confined, project):
    script = """set -e
        mkdir -p a/b; echo 1 > a/b/c; mv a/b b; ln -s b/c d; ln b/c e; chmod +x e; rm -r a
        echo 2 > "$(mktemp "$TMPDIR/XXXXXX")"; echo 3 > ~/.rc; echo 4 > /dev/null; cat d; id -u
    """
    outcome = confined.run(sh(script))
    assert (outcome.stdout, outcome.stderr) == (f"1\n{os.getuid()}\n", "")
    assert sorted(os.listdir(project)) == ["b", "d", "e"]


@pytest.mark.needs("perl")
def test_its_own_sockets_work(confined):
    code = """
        $s = IO::Socket::UNIX->new(Local => "own.sock", Listen => 1);
        IO::Socket::UNIX->new(Peer => "own.sock") or die;
        $t = IO::Socket::INET->new(LocalAddr => "127.0.0.1", Listen => 1);
        IO::Socket::INET->new("localhost:" . $t->sockport) or die;
    """
    assert confined.run(Command(["perl", "-MIO::Socket", "-e", code])).ok


def test_home_and_temporary_folders_are_private_to_a_run(executor):
    script = 'cat ~/mark "$TMPDIR/mark" "$CONFIG"; echo x | tee ~/mark > "$TMPDIR/mark"'
    command = sh(script, home_files={".config/a": "given\n"}, env={"CONFIG": "~/.config/a"})
    assert [executor.run(command).stdout for _ in range(2)] == ["given\n"] * 2


def test_a_folder_in_the_temporary_one_can_be_kept_in_the_cache(project, policy):
    executor = Executor(project, policy, cache="test")
    command = sh('cd "$TMPDIR/kept"; echo x >> a; cat a', temp_links={"kept": executor.cache})
    assert [executor.run(command).stdout for _ in range(2)] == ["x\n", "x\nx\n"]


def test_a_cache_lasts_and_belongs_to_one_project_and_tool(confined, tmp_path):
    assert confined.run(sh('echo 1 > ~/.cache/a; echo 2 > "$XDG_CACHE_HOME/b"')).ok
    assert confined.run(sh(f"cd '{confined.cache}'; cat a b")).stdout == "1\n2\n"
    (tmp_path / "other").mkdir()
    for root, name in ((tmp_path / "other", "test"), (confined.root, "another")):
        other = Executor(root, confined.policy, cache=name)
        assert (
            other.run(sh(f"cd '{confined.cache}' && cat a; echo x > '{confined.cache}/a'")).stdout
            == ""
        )
        assert os.listdir(other.cache) == []
    assert (confined.cache / "a").read_text() == "1\n"


def test_state_and_caches_are_closed_even_inside_the_root(confined, project, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(project / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(project / "cache"))
    (state := project / "state/toolcall").mkdir(parents=True)
    (state / "snapshot").write_text("kept")
    executor = Executor(project, confined.policy, cache="test")
    assert executor.run(sh("cd state/toolcall; cat snapshot; echo x > snapshot")).stdout == ""
    assert (state / "snapshot").read_text() == "kept"
    assert not executor.cache.is_relative_to(project)


def test_a_root_that_holds_the_home_folder_needs_consent(confined, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    with pytest.raises(SandboxUnavailableError, match=r"home folder.*write_paths"):
        confined.run(Command(["true"]))
    assert confined.run(Command(["true"], confinement="preferred")).ok
    assert widened(confined, write_paths=("~",)).run(Command(["true"])).ok


def test_a_read_only_run_changes_nothing(confined, project):
    (project / "a").write_text("old")
    outcome = confined.run(sh("cat a; rm a; touch b; touch ~/.cache/c", read_only=True))
    assert (outcome.stdout, os.listdir(project)) == ("old", ["a"])
    assert (confined.cache / "c").exists()


def test_the_operator_widens_reading_and_writing(confined, canary):
    (canary.home / "shared").mkdir()
    (canary.home / "shared/a").write_text("seen")
    script = f"cd {canary.home}/shared && cat a && touch b"
    assert confined.run(sh(script)).stdout == ""
    for outcome in (
        confined.run(sh(script, read_paths=[canary.home / "shared"])),
        widened(confined, read_paths=("~/shared", "/missing")).run(sh(script)),
    ):
        assert (outcome.stdout, outcome.ok) == ("seen", False)
    assert widened(confined, write_paths=("~/shared",)).run(sh(script)).ok


def test_the_operator_may_open_the_whole_disk_for_reading(confined):
    outcome = widened(confined, read_paths=("/",)).run(sh("ls /var >/dev/null && touch ~/a b"))
    assert outcome.ok, outcome.stderr


def test_a_widened_folder_keeps_protected_paths_read_only(confined, project):
    (project / ".git").mkdir()
    assert widened(confined, write_paths=("..",)).run(sh("touch .git/x; touch ../y")).ok
    assert os.listdir(project / ".git") == []


def test_the_project_cannot_point_a_widened_path_elsewhere(confined, project, canary):
    (project / "shared").symlink_to(canary.outside)
    outcome = widened(confined, write_paths=("shared",)).run(sh(f"cat {canary.outside}/secret"))
    assert outcome.stdout == ""


def test_a_list_setting_is_not_taken_letter_by_letter():
    with pytest.raises(ValueError, match="must be a list"):
        SandboxPolicy(write_paths="/data")


def test_the_environment_is_an_allow_list(executor, monkeypatch):
    host = {"LC_TIME": "C", "https_proxy": "http://u:hunter2@proxy", "APP_MODE": "x", "OTHER": "y"}
    for name, value in {**host, "APP_TOKEN": "a1b2c3d4"}.items():
        monkeypatch.setenv(name, value)
    executor = widened(executor, network="host")  # The private network hides the proxy.
    command = sh("echo $LC_TIME $https_proxy $APP_MODE $APP_TOKEN $OTHER $MORE", env={"MORE": "z"})
    assert executor.run(command).stdout == f"C http://u:{MASK}@proxy z\n"
    passed = widened(executor, pass_env=("APP_*",))
    assert passed.run(command).stdout == f"C http://u:{MASK}@proxy x {MASK} z\n"


def test_a_trusted_client_gets_the_real_home_and_no_more_variables(project, canary):
    outcome = Executor(project).run(sh("echo $HOME $CANARY; ls -A ~", confinement="never"))
    assert (outcome.stdout, outcome.sandbox) == (f"{canary.home}\n.ssh\n", None)


def test_a_certificate_file_that_the_host_names_is_readable(confined, canary, monkeypatch):
    (canary.home / "corp.crt").write_text("certificate")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(canary.home / "corp.crt"))
    assert confined.run(sh('cat "$NODE_EXTRA_CA_CERTS"')).stdout == "certificate"


def nvm(home):
    prefix = home / ".nvm/versions/node/v22"
    program(prefix / "lib/node_modules/tool/cli", "echo works")
    (prefix / "bin").mkdir()
    (prefix / "bin/tool").symlink_to("../lib/node_modules/tool/cli")
    return prefix / "bin"


def fnm(home):
    (home / "multishell").symlink_to(nvm(home).parent)
    return home / "multishell/bin"


def asdf(home):
    (home / ".tool-versions").write_text("22")
    program(home / ".asdf/installs/22/tool", "echo works")
    shim = 'exec "$ASDF_DATA_DIR/installs/$(cat ~/.tool-versions)/tool"'
    return program(home / ".asdf/shims/tool", shim).parent


def volta(home):
    program(home / ".volta/tools/image/tool", "echo works")
    return program(home / ".volta/bin/tool", 'exec "$VOLTA_HOME/tools/image/tool"').parent


def mise(home):
    (home / ".config/mise").mkdir(parents=True)
    (home / ".config/mise/config.toml").write_text('[tools]\nnode = "22"\n[env]\nA = "private"\n')
    program(home / ".local/share/mise/installs/22/tool", "echo works")
    version = "$(tail -n 1 ~/.config/mise/config.toml | tr -dc 0-9)"
    shim = f'exec "$MISE_DATA_DIR/installs/{version}/tool"'
    return program(home / ".local/share/mise/shims/tool", shim).parent


def linked(home):
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/tool").symlink_to(nvm(home) / "tool")
    return home / ".local/bin"


def home_itself(home):
    return program(home / "tool", "echo works").parent


@pytest.mark.parametrize("install", [nvm, fnm, asdf, volta, mise, linked, home_itself])
def test_a_toolchain_in_the_home_folder_works_and_opens_no_more(
    confined, canary, monkeypatch, install
):
    for name in ("XDG_CONFIG_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR", "VOLTA_HOME"):
        monkeypatch.delenv(name, raising=False)
    put_first_on_path(monkeypatch, install(canary.home))
    (canary.home / ".local/share").mkdir(parents=True, exist_ok=True)
    (canary.home / ".local/share/keyring").write_text("private")
    assert confined.run(Command(["tool"])).stdout == "works\n"
    closed = f"cd {canary.home}; cat .ssh/id_ed25519 .local/share/keyring .config/mise/*"
    assert confined.run(sh(closed)).stdout == ""


@pytest.mark.parametrize("prefix", ["work/.venv", "work"])
def test_a_folder_on_path_opens_nothing_above_it_and_no_settings_beside_it(
    confined, canary, monkeypatch, prefix
):
    folder = canary.home / prefix
    closed = [canary.home / name for name in ("notes", "work/.env", "work/src/a", "work/a/bin/b")]
    closed += [folder / name for name in ("etc/app.conf", "ssl/key.pem", "auth.json")]
    for path in closed:
        program(path, "private")
    program(folder / "lib/helper", "echo works")
    put_first_on_path(monkeypatch, program(folder / "bin/tool", f"{folder}/lib/helper").parent)
    assert confined.run(sh(f"tool; cat {' '.join(map(str, closed))}")).stdout == "works\n"


def test_the_programs_own_installation_and_conda_keep_their_settings(confined, canary, monkeypatch):
    for name in ("php", "conda"):
        settings = program(canary.home / name / "etc/settings", "echo works")
        put_first_on_path(monkeypatch, program(canary.home / name / "bin" / name, settings).parent)
    (canary.home / "conda/conda-meta").mkdir()
    assert confined.run(Command(["php"])).stdout == "works\n"
    assert confined.run(sh("conda")).stdout == "works\n"


def test_a_program_in_the_project_cannot_name_its_way_to_a_file(confined, project, canary):
    (canary.outside / "secret").chmod(0o700)
    (project / "run").write_text(f"#!/bin/cat {canary.outside}/secret\n")
    (project / "run").chmod(0o755)
    assert confined.run(Command(["./run"])).stdout == (project / "run").read_text()


def test_a_program_planted_in_the_project_is_never_picked(plain, project, tmp_path, monkeypatch):
    program(project / "node_modules/.bin/tool", "echo planted")
    program(project / "tool", "echo planted")
    real = program(tmp_path / "bin/tool", "echo real")
    (tmp_path / "into").symlink_to(project)
    (project / "through").symlink_to(program(tmp_path / "chosen/tool", "echo planted").parent)
    monkeypatch.chdir(project)
    planted = [project / "node_modules/.bin", ".", "", tmp_path / "into", project / "through"]
    put_first_on_path(monkeypatch, os.pathsep.join(map(str, [*planted, real.parent])))
    assert find_program("tool", project) == str(real)
    assert plain.run(sh("tool")).stdout == "real\n"
    assert find_program("./tool", project) == str(project / "tool")


@linux
def test_a_bwrap_that_confines_nothing_is_found_out(project, tmp_path, monkeypatch):
    # It goes to the folder that it is told to, and runs the command there as it is.
    body = """cd "$(tr '\\0' '\\n' < /dev/fd/$2 | sed -n '/^--chdir$/{n;p}')" || exit
        shift 3; exec "$@" """
    put_first_on_path(monkeypatch, program(tmp_path / "bin/bwrap", body).parent)
    with pytest.raises(SandboxUnavailableError, match="did not stop a canary"):
        Executor(project, SandboxPolicy(sandbox="bubblewrap")).run(Command(["true"]))


@linux
@pytest.mark.parametrize("sandbox", ["namespaces"], indirect=True)
def test_a_broken_or_missing_bwrap_leads_to_the_next_sandbox(
    project, tmp_path, monkeypatch, sandbox
):
    folder = program(tmp_path / "bin/bwrap", "echo 'bwrap: No permissions' >&2; exit 1").parent
    monkeypatch.setenv("PATH", str(folder))
    assert Executor(project).run(Command(["/bin/sh", "-c", ":"])).sandbox == sandbox
    assert check_sandboxes()[0].problem == "bwrap: No permissions"
    monkeypatch.setenv("PATH", str(folder := program(tmp_path / "other/bwrap", "").parent))
    (folder / "bwrap").write_bytes(b"\x7fELF")
    assert check_sandboxes()[0].problem == "its program cannot be started"
    (folder / "bwrap").unlink()
    works, detail = diagnose(SandboxPolicy())
    assert (works, detail.split(",")[0]) == (True, "namespaces")
    assert check_sandboxes()[0].problem == "bwrap is not installed"


@linux
@pytest.mark.parametrize("sandbox", ["bubblewrap"], indirect=True)
def test_with_user_namespaces_denied_project_code_is_refused(project, sandbox):
    code = """
from toolcall_command_executor import *
try:
    Executor('.').run(Command(['touch', 'ran']))
except SandboxUnavailableError as error:
    print(error)
assert not diagnose(SandboxPolicy())[0]
assert Executor('.').run(Command(['true'], confinement='preferred')).sandbox is None
assert Executor('.', SandboxPolicy(confine=False)).run(Command(['touch', 'allowed'])).ok
"""
    deny = [shutil.which("bwrap"), "--unshare-user", "--disable-userns", "--cap-drop", "ALL"]
    deny += ["--dev-bind", "/", "/", "--chdir", project]
    if subprocess.run([*deny, "true"], check=False).returncode:
        missing("this bwrap cannot deny user namespaces")
    refusal = subprocess.check_output([*deny, sys.executable, "-c", code], text=True)
    for part in ("confine = false", "--no-confine", "bubblewrap: ", "namespaces: "):
        assert part in refusal
    assert os.listdir(project) == ["allowed"]


def test_another_platforms_sandbox_is_refused():
    other = "bubblewrap" if sys.platform == "darwin" else "sandbox-exec"
    works, detail = diagnose(SandboxPolicy(sandbox=other))
    assert not works
    assert 'sandbox = "auto"' in detail
