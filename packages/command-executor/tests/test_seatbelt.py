"""The macOS sandbox, as far as any system can test it. On macOS, the other modules run under it."""

import contextlib
import ctypes
import sys
from types import SimpleNamespace

import pytest

from testing.network import has_lan, lan, looked_up, web  # noqa: F401
from toolcall_command_executor import Command, Executor, SandboxPolicy, _supervisor
from toolcall_command_executor._sandbox import sandboxes, seatbelt
from toolcall_command_executor._sandbox.launch import Access
from toolcall_command_executor._sandbox.seatbelt_profile import Loopback, profile

linux = pytest.mark.skipif(sys.platform != "linux", reason="stands in for macOS")


def rules(**access):
    return profile(Access(**{"root": "/u/shop", **access}), "/scratch").split("\n")


def position(lines, *parts):
    (found,) = [n for n, line in enumerate(lines) if all(part in line for part in parts)]
    return found


def test_everything_is_denied_but_the_project_and_the_private_folder():
    lines = rules(read=["/u/tools"])
    assert lines[:2] == ["(version 1)", "(deny default)"]
    writable = [line for line in lines if line.startswith("(allow") and "file-write*" in line]
    assert [line.split('"')[1] for line in writable[1:]] == ["/scratch", "/u/shop"]
    assert "/T/tmp" in writable[0]
    assert position(lines, "(allow file-read* ", '"/u/tools"')


def test_sockets_are_reachable_only_where_files_are_writable():
    outbound = [line.split('"')[1] for line in rules(read=["/u/x"]) if "network-outbound" in line]
    assert outbound == ["*:*", "/private/var/run/mDNSResponder", "/scratch", "/u/shop"]


def test_a_protected_path_and_the_folders_above_it_stay_in_place():
    lines = rules(protected=["/u/shop/a/.git"])
    allowed = position(lines, "(allow", "file-write*", '"/u/shop"')
    assert position(lines, '(deny file-write* file-link (subpath "/u/shop/a/.git"))') > allowed
    assert position(lines, '(deny file-write-unlink (literal "/u/shop/a"))') > allowed


def test_a_read_only_root_stays_so_inside_a_writable_folder():
    lines = rules(root_writable=False, write=["/u"])
    assert position(lines, "(deny file-write* ", '"/u/shop"') > position(lines, "(allow", '"/u"')


def test_a_cache_is_open_inside_the_closed_folder_of_all_caches():
    lines = rules(write=["/u/caches/ours"], hidden=["/u/caches"])
    after = lines[position(lines, "(deny file-read-data", '"/u/caches"') + 1]
    assert after.startswith("(allow")
    assert '"/u/caches/ours"' in after


def test_a_project_and_its_read_paths_are_open_inside_a_closed_folder():
    hidden = ["/brew/var/www/state", "/brew/var"]
    lines = rules(root="/brew/var/www", read=["/brew/var/lib"], hidden=hidden)
    after = lines[position(lines, "(deny file-read-data", '"/brew/var"') :]
    assert position(after, "(allow", "file-read-data", '"/brew/var/lib"')
    opened = position(after, "(allow", "file-write*", '"/brew/var/www"')
    assert position(after, "(deny file-read-data", '"/brew/var/www/state"') > opened


def test_a_path_stays_text():
    text = "\n".join(rules(root='/u/a\\")) (allow default) ; é'))
    assert '(subpath "/u/a\\\\\\")) (allow default) ; é"))' in text


def test_what_deny_default_leaves_open_is_closed():
    lines = rules(write=["/"])
    denied = lines.index("(deny process-info-pidinfo)")
    assert lines[denied + 1] == "(allow process-info-pidinfo (target same-sandbox))"
    assert position(lines, "(deny sysctl-read", "kern.procargs") > lines.index(
        "(allow sysctl-read)"
    )
    assert lines[-2:] == [
        '(deny mach-lookup (xpc-service-name-prefix ""))',
        "(deny system-fcntl (fcntl-command 80 110))",
    ]


@pytest.mark.parametrize(
    ("closed", "expected"), [({5432}, ["allow *", "deny 5432"]), (None, ["allow 8"])]
)
def test_a_private_network_is_loopback_without_the_machines_services(closed, expected):
    text = profile(Access(root="/u/shop"), "/scratch", Loopback({8}, closed))
    assert [line for line in text.split("\n") if "(remote " in line] == [
        '({} network-outbound (remote tcp "localhost:{}"))'.format(*each.split())
        for each in expected
    ]
    assert "mDNSResponder" not in text


def test_a_run_without_a_network_has_none():
    assert not any(" ip " in line or "(remote " in line for line in rules(network=False))


def test_a_process_is_known_as_the_runs_by_what_its_sandbox_allows(monkeypatch):
    def check(pid, operation, kind, name):
        text = profile(Access(root="/u/shop"), {1: "/t/ours", 2: "/t/other"}.get(pid, "/"))
        is_allowed = f'(allow {operation.decode()} (global-name "{name.decode()}"))' in text
        return {3: 0, 4: -1}.get(pid, int(not is_allowed))  # One has no sandbox, and one is gone.

    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(sandbox_check=check))
    monkeypatch.setattr(_supervisor, "sys", SimpleNamespace(platform="darwin"))
    assert [pid for pid in range(1, 5) if _supervisor.sandbox_has(pid, "RUN=/t/ours")] == [1]


@pytest.fixture
def as_on_macos(project, tmp_path, monkeypatch, has_lan, looked_up):  # noqa: F811
    """Makes executors whose sandbox-exec only saves its profile, and whose netstat is ours."""
    programs = {
        "sandbox-exec": f'printf %s "$2" >{tmp_path}/profile; shift 2; exec "$@"',
        # It lists the listening ports of Linux in the form that macOS has.
        "netstat": """perl -ne 'printf "tcp4  0  0  127.0.0.1.%d  *.*  LISTEN\\n", hex $1
            if /:(\\w+) 0+:0+ 0A /' /proc/net/tcp""",
        "lsof": "echo p1; echo f3; echo 'n[::1]:5173'",
    }
    for name, body in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(seatbelt, "PROGRAM", str(tmp_path / "sandbox-exec"))
    monkeypatch.setattr(seatbelt, "_NETSTAT", [tmp_path / "netstat"])
    monkeypatch.setattr(seatbelt, "_LSOF", [tmp_path / "lsof"])
    monkeypatch.setattr(sandboxes, "_first_working", lambda *_: ("sandbox-exec", None))
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Executor(project, SandboxPolicy(**settings)))


@linux
@pytest.mark.needs("curl", "perl")
def test_programs_are_given_a_proxy_that_obeys_the_rules(as_on_macos, web, tmp_path):  # noqa: F811
    executor = as_on_macos(allow_network=("api.shop.test",))
    urls = [f"{name}.test:{web.port}/hello" for name in ("api.shop", "evil")]
    outcome = executor.run(Command(["curl", "-sf", *urls]))
    assert (outcome.stdout, web.requests) == ("hello", ["/hello"])
    assert f'["evil.test:{web.port}"]' in outcome.notes[0]
    closed = f'(deny network-outbound (remote tcp "localhost:{web.port}"))'
    assert closed in (tmp_path / "profile").read_text()
    assert as_on_macos(allow_network=(f"localhost:{web.port}",)).run(Command(["true"])).ok
    assert closed not in (tmp_path / "profile").read_text()


@linux
@pytest.mark.needs("perl", "ps")
def test_a_jobs_ports_are_listed_and_its_limits_hold(as_on_macos):
    executor = as_on_macos(max_processes=5, max_memory_mb=48)
    job = executor.start(Command(["sh", "-c", "echo ready; exec sleep 300"], background=True))
    assert job.wait_for("ready", timeout=120)
    assert [each.host_port for each in job.ports()] == [5173]
    doses = {
        "max_processes": "fork or last for 1 .. 9",
        "max_memory": '$a .= "x" x 2**20 for 1..96',
    }
    for setting, code in doses.items():
        outcome = executor.run(Command(["perl", "-e", f"{code}; sleep 300"], timeout=120))
        assert setting in outcome.notes[0]
    executor.close()
    assert job.wait().exit_code == 137
