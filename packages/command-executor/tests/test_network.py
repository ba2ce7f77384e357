"""Project code reaches what is allowed and its own servers, and nothing else of the machine.

Every server here is the test's own. As root on Linux, the whole test is in a network of its own.
"""

import contextlib
import hashlib
import random
import select
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import uuid

import pytest

from testing.network import (  # noqa: F401
    OWN_PUBLIC,
    PRIVATE,
    PRIVATE_IPV6,
    PUBLIC,
    certificate,
    has_lan,
    is_listening,
    lan,
    looked_up,
    serving,
    web,
    web_server,
)
from testing.person import eventually
from toolcall_command_executor import Command
from toolcall_command_executor._network import gateway, loop

pytestmark = [pytest.mark.usefixtures("has_lan", "looked_up"), pytest.mark.needs("curl", "perl")]
linux = pytest.mark.skipif(sys.platform != "linux", reason="about the private network of Linux")

CURL = "curl -sSf --max-time 120"
REFUSED = 7  # curl's exit code.
SERVER = """perl -MIO::Socket::INET -e '
    $| = 1; $SIG{PIPE} = "IGNORE";
    $server = IO::Socket::INET->new(LocalAddr => shift, Listen => 9, ReuseAddr => 1) or die $!;
    print "ready\\n";
    while ($c = $server->accept) {
        1 while <$c> =~ /\\S/;
        print $c "HTTP/1.0 200 OK\\r\\n\\r\\njob";
        close $c;
    }'"""
# Each argument is a protocol, an address and a port, or the name of an abstract socket.
PROBE = """
    use IO::Socket::IP; use IO::Socket::UNIX;
    for (@ARGV) {
        ($kind, $host, $port) = split;
        $s = $kind eq "abstract" ? IO::Socket::UNIX->new(Peer => "\\0$host")
            : IO::Socket::IP->new(Proto => $kind, PeerHost => $host, PeerPort => $port);
        $s and $s->send("canary");
    }
    print "finished";
"""


def sh(script, **options):
    return Command(["sh", "-c", script], **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def fetched(port, address="127.0.0.1"):
    with socket.create_connection((address, port), 60) as client, client.makefile("rb") as reply:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return reply.read().partition(b"\r\n\r\n")[2]


@contextlib.contextmanager
def job(executor, address):
    with executor.start(sh(f"{SERVER} {address}", background=True)) as process:
        assert process.wait_for("ready", timeout=120), process.stop()
        yield process


def tcp_server(handle):
    return serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda c, *_: handle(c)))


@pytest.fixture
def canaries(has_lan):  # noqa: F811
    """Sockets of every kind, each by the argument with which `PROBE` aims at it."""
    addresses = ["127.0.0.1", "::1", *([PRIVATE, PUBLIC, PRIVATE_IPV6] if has_lan else [])]
    found = {}
    with contextlib.ExitStack() as stack:
        for address in addresses:
            family = socket.AF_INET6 if ":" in address else socket.AF_INET
            with contextlib.suppress(OSError):  # The machine may have no IPv6.
                tcp = stack.enter_context(socket.create_server((address, 0), family=family))
                udp = stack.enter_context(socket.socket(family, socket.SOCK_DGRAM))
                udp.bind((address, 53 if address == PRIVATE else 0))  # One is a name server.
                found[f"tcp {address} {tcp.getsockname()[1]}"] = tcp
                found[f"udp {address} {udp.getsockname()[1]}"] = udp
        if sys.platform == "linux":
            name = uuid.uuid4().hex
            abstract = found[f"abstract {name}"] = stack.enter_context(
                socket.socket(socket.AF_UNIX)
            )
            abstract.bind(f"\0{name}")
            abstract.listen()
        yield found


def reached(executor, canaries, **options):
    outcome = executor.run(Command(["perl", "-e", PROBE, *canaries], **options))
    assert outcome.stdout == "finished", outcome
    return {name for name, server in canaries.items() if select.select([server], [], [], 0)[0]}


def test_no_canary_is_reached_by_tcp_udp_ipv6_or_an_abstract_socket(confined_by, canaries):
    assert reached(confined_by(), canaries) == set()


def test_the_hosts_network_reaches_every_canary_unless_a_run_has_none(confined_by, canaries):
    executor = confined_by(network="host")
    assert reached(executor, canaries, network=False) == set()
    eventually(lambda: reached(executor, canaries) == set(canaries))


@pytest.mark.usefixtures("lan")
def test_the_whole_internet_is_only_the_public_canary(confined_by, canaries):
    [name] = reached(confined_by(allow_network=("*",)), canaries)
    assert name.startswith(f"tcp {PUBLIC} ")


def test_a_refused_name_is_not_looked_up_and_the_note_has_the_entry(confined_by, looked_up, web):  # noqa: F811
    command = sh(f"{CURL} http://secret.evil.test:{web.port}/hello")
    outcome = confined_by().run(command)
    assert (outcome.ok, looked_up, web.requests) == (False, [], [])
    [note] = outcome.notes
    entry = note.partition('allow_network = ["')[2].partition('"')[0]
    assert f"--allow-network {entry}" in note
    assert confined_by(allow_network=(entry,)).run(command).stdout == "hello"


@pytest.mark.parametrize(
    "script",
    [
        "curl -sS $URL/hello",
        pytest.param(
            "git clone -q $URL/repository copy && cat copy/hello", marks=pytest.mark.needs("git")
        ),
        pytest.param(
            "node -e 'fetch(process.env.URL + `/hello`).then(r => r.text()).then(console.log)'",
            marks=[pytest.mark.needs("node"), linux],
        ),
        pytest.param(
            """php -r 'echo file_get_contents(getenv("URL") . "/hello");'""",
            marks=[pytest.mark.needs("php"), linux],
        ),
    ],
    ids=lambda script: script.split()[0],
)
def test_a_client_reaches_an_allowed_host_and_sees_its_own_certificate(
    confined_by,
    script,
    certificate,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    path, tls = certificate
    for name in ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"):
        monkeypatch.setenv(name, str(path))
    with web_server(tmp_path / "web", tls=tls) as server:
        if script.startswith("git"):
            make = """git init -q && git add hello && git -c user.name=a -c user.email=a@shop.test \
                commit -qm Hello && git update-server-info && mv .git repository"""
            subprocess.run(["sh", "-c", make], cwd=server.folder, check=True)
        host = f"api.shop.test:{server.port}"
        outcome = confined_by(allow_network=(host,)).run(sh(script, env={"URL": f"https://{host}"}))
    assert (outcome.stdout.strip(), outcome.notes) == ("hello", ()), outcome


@linux
def test_a_burst_of_look_ups_waits_its_turn_and_none_is_lost(confined_by, monkeypatch):
    monkeypatch.setattr(loop, "_MAX_TASKS", 1)
    code = """$s = IO::Socket::INET->new(Proto => "udp", PeerAddr => "127.0.0.1:53");
        $s->send(pack "n6 (C/a)3 x n2", $_, 0x100, 1, 0, 0, 0, qw(api shop test), 1, 1) for 1 .. 40;
        $s->recv($reply, 512) for 1 .. 40"""
    command = Command(["perl", "-MIO::Socket::INET", "-e", code], timeout=60)
    assert confined_by(allow_network=("api.shop.test",)).run(command).ok


@linux
def test_a_name_that_the_hosts_file_gives_to_loopback_stays_inside_unless_it_is_allowed(
    confined_by, monkeypatch, tmp_path
):
    (tmp_path / "hosts").write_text("127.0.0.1 app.test db.test # ours\n10.0.0.5 nas.test\n")
    monkeypatch.setattr(gateway, "_HOSTS", tmp_path / "hosts")
    outcome = confined_by(allow_network=("db.test",)).run(Command(["cat", "/etc/hosts"]))
    assert outcome.stdout == "127.0.0.1 localhost\n127.0.0.1 app.test\n"


def test_an_entry_with_a_port_opens_no_other(confined_by, web):  # noqa: F811
    executor = confined_by(allow_network=(f"api.shop.test:{web.port + 1}",))
    outcome = executor.run(sh(f"{CURL} http://api.shop.test:{web.port}/hello"))
    assert (outcome.ok, web.requests) == (False, [])
    assert f'["api.shop.test:{web.port}"]' in outcome.notes[0]


@pytest.mark.usefixtures("lan")
@pytest.mark.parametrize("entry", ["*", "*.test"])
def test_a_wildcard_leads_only_to_public_addresses_of_other_machines(confined_by, tmp_path, entry):
    executor = confined_by(allow_network=(entry,))
    with web_server(tmp_path / "web", "0.0.0.0") as server:
        for name in ("loopback.test", "db.corp.test", "own.public.test"):
            outcome = executor.run(sh(f"{CURL} {name}:{server.port}/hello"))
            assert (outcome.exit_code, server.requests) == (REFUSED, [])
            assert f'allow_network = ["{name}:{server.port}"]' in outcome.notes[0]
        assert executor.run(sh(f"{CURL} {OWN_PUBLIC}:{server.port}/hello")).exit_code == REFUSED
        assert executor.run(sh(f"{CURL} www.public.test:{server.port}/hello")).stdout == "hello"
        named = confined_by(allow_network=(entry, "db.corp.test"))
        assert named.run(sh(f"{CURL} db.corp.test:{server.port}/hello")).stdout == "hello"


@linux
def test_an_allowed_host_that_is_down_refuses_the_connection_as_it_would_outside(confined_by):
    executor, port = confined_by(allow_network=("db.shop.test", "absent.test")), free_port()
    for host, reason in (("db.shop.test", "Connection refused"), ("absent.test", "not known")):
        outcome = executor.run(sh(f"{CURL} {host}:{port}"))
        assert outcome.exit_code == REFUSED
        assert outcome.notes[0].startswith(f"The connection to {host}:{port} failed")
        assert reason in outcome.notes[0]


@linux
def test_an_allowed_host_and_a_job_can_use_the_same_port(confined_by, web):  # noqa: F811
    executor = confined_by(allow_network=("api.shop.test",))
    fetch = f"{CURL} api.shop.test:{web.port}/hello"
    script = f"{fetch} && exec {SERVER} 0.0.0.0:{web.port}"
    with executor.start(sh(script, background=True)) as process:
        assert process.wait_for("ready", timeout=120), process.stop()
        assert executor.run(sh(f"{fetch}; {CURL} localhost:{web.port}")).stdout == "hellojob"


def test_large_and_parallel_transfers_arrive_whole(confined_by, project, web):  # noqa: F811
    data = random.Random(1).randbytes(3_000_000)
    (web.folder / "data").write_bytes(data)
    url = f"api.shop.test:{web.port}"
    script = f"""{CURL} --parallel --parallel-immediate '{url}/data?[1-12]' -o 'copy#1' &&
        {CURL} -H Expect: --data-binary @copy1 {url}/hello"""
    outcome = confined_by(allow_network=(url,)).run(sh(script))
    assert outcome.stdout == "hello", outcome
    copies = [*(path.read_bytes() for path in project.iterdir()), *web.posted]
    assert [hashlib.sha256(copy).digest() for copy in copies] == [
        hashlib.sha256(data).digest()
    ] * 13


@linux
def test_a_server_may_speak_first_and_answer_after_the_client_has_finished(confined_by):
    def handle(client):
        client.sendall(b"greeting ")
        with client.makefile("rb") as received:
            client.sendall(received.read().upper())

    code = """$s = IO::Socket::INET->new(shift); sysread $s, $first, 9; print $s "query";
        $s->shutdown(1); print $first, <$s>"""
    with tcp_server(handle) as server:
        host = f"db.shop.test:{server.port}"
        command = Command(["perl", "-MIO::Socket::INET", "-e", code, host])
        assert confined_by(allow_network=(host,)).run(command).stdout == "greeting QUERY"


def test_a_download_that_breaks_off_does_not_pass_for_a_whole_one(confined_by):
    def handle(client):
        client.recv(4096)
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\nhalf")
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close()

    with tcp_server(handle) as server:
        host = f"cdn.shop.test:{server.port}"
        outcome = confined_by(allow_network=(host,)).run(sh(f"{CURL} {host}"))
    assert outcome.exit_code == 56, outcome  # "Failure in receiving network data".


def test_a_local_service_is_reached_only_at_an_allowed_port(confined_by, web, tmp_path):  # noqa: F811
    executor = confined_by(allow_network=(f"localhost:{web.port}",))
    outcome = executor.run(sh(f"{CURL} localhost:{web.port}/hello 127.0.0.1:{web.port}/hello"))
    assert (outcome.stdout, outcome.notes) == ("hellohello", ())
    with web_server(tmp_path / "other") as other:
        assert not executor.run(sh(f"{CURL} localhost:{other.port}/hello")).ok
        assert other.requests == []


@linux
def test_a_refused_local_port_is_named_if_the_machine_has_a_service_there(confined_by, web):  # noqa: F811
    executor = confined_by()
    [note] = executor.run(sh(f"{CURL} localhost:{web.port}")).notes
    assert f'allow_network = ["localhost:{web.port}"]' in note
    assert executor.run(sh(f"{CURL} localhost:{free_port()}")).notes == ()


@linux
def test_an_allowed_local_service_that_is_down_is_named(confined_by):
    host = f"localhost:{free_port()}"
    outcome = confined_by(allow_network=(host,)).run(sh(f"{CURL} {host}"))
    assert outcome.notes == (f"The connection to {host} failed: Connection refused.",)


@linux
def test_a_running_job_follows_the_ports_of_a_source(confined_by, web, project):  # noqa: F811
    executor, ports = confined_by(), set()
    executor.host_ports.add_source(lambda: ports)
    fetch = f"{CURL} localhost:{web.port}/hello"
    script = f"{fetch} || echo closed; until [ -e go ]; do sleep 0.02; done; {fetch}"
    with executor.start(sh(script)) as process:
        assert process.wait_for("closed", timeout=120)
        ports.add(web.port)
        executor.host_ports.refresh()
        (project / "go").touch()
        assert process.wait().stdout == "closed\nhello"
    ports.clear()
    assert executor.run(sh(fetch)).exit_code == REFUSED


def test_telemetry_neither_buries_a_refusal_nor_makes_a_success_noisy(confined_by):
    executor = confined_by()
    noise = "; ".join(f"{CURL} telemetry.tool{n}.test" for n in range(6))
    assert executor.run(sh(f"{noise}; true")).notes == ()
    [note] = executor.run(sh(f"{noise}; {CURL} api.shop.test")).notes
    assert "api.shop.test" in note
    assert "telemetry" not in note
    # If nothing else was refused, the guess may have been wrong.
    assert "metrics.shop.test" in executor.run(sh(f"{CURL} metrics.shop.test")).notes[0]


def test_a_call_that_succeeds_is_told_of_a_refusal_only_once(confined_by):
    executor, fetch = confined_by(), f"{CURL} updates.tool.test"
    runs = [executor.run(sh(script)) for script in (f"{fetch}; true", f"{fetch}; true", fetch)]
    assert [len(outcome.notes) for outcome in runs] == [1, 0, 1]


def test_a_running_job_is_told_what_it_could_not_reach(confined_by):
    executor, down = (
        confined_by(allow_network=("fonts.shop.test",)),
        f"fonts.shop.test:{free_port()}",
    )
    script = f"{CURL} api.shop.test; {CURL} {down}; echo ready; sleep 300"
    with executor.start(sh(script, background=True)) as process:
        assert process.wait_for("ready", timeout=120)
        refused, failed = process.explain(process.read(), failed=False)
        assert "api.shop.test" in refused
        assert down in failed
        assert process.explain(process.read(), failed=False) == []


def test_the_operators_callback_is_asked_once_about_each_host(confined_by, web):  # noqa: F811
    asked = []

    def ask(entry):
        asked.append(entry)
        return entry.startswith("yes.")

    executor = confined_by(ask_network=ask)
    yes, no = f"yes.shop.test:{web.port}", f"no.shop.test:{web.port}"
    for _ in range(2):
        outcome = executor.run(sh(f"{CURL} {yes}/hello; {CURL} {no}/hello"))
        assert outcome.stdout == "hello"
        assert no in outcome.notes[0]
        executor.close()  # An answer outlasts the network.
    assert asked == [yes, no]


def test_a_program_that_gives_up_during_a_question_is_told_to_try_again(confined_by, web):  # noqa: F811
    asked, answered = threading.Event(), threading.Event()

    def ask(question):
        asked.set()
        return answered.wait(120)

    executor, command = confined_by(), sh(f"{CURL} api.shop.test:{web.port}/hello")
    outcome = executor.run(command, ask=ask, cancelled=asked.is_set)
    assert "Try again once they have answered" in outcome.notes[0]
    answered.set()
    eventually(lambda: executor.run(command).stdout == "hello")


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0"])
def test_a_job_is_reached_from_the_host_and_from_a_later_call(confined_by, address):
    executor, port = confined_by(), free_port()
    with job(executor, f"{address}:{port}") as process:
        assert [(each.port, each.host_port) for each in process.ports()] == [(port, port)]
        assert fetched(port) == b"job"
        outcome = executor.run(sh(f"{CURL} localhost:{port}"))
        assert (outcome.stdout, outcome.notes) == ("job", ())
    assert not is_listening(port)


@pytest.mark.usefixtures("lan")
def test_a_jobs_port_appears_by_itself_and_only_on_loopback(confined_by):
    with job(confined_by(), "0.0.0.0:3000"):
        eventually(lambda: is_listening(3000))
        assert not is_listening(3000, PRIVATE)


@linux
def test_a_clash_is_named_and_the_persons_server_keeps_its_port(confined_by, web):  # noqa: F811
    executor = confined_by()
    with job(executor, f"127.0.0.1:{web.port}") as process:
        [published] = process.ports()
        [note] = process.explain(process.read(), failed=False)
        assert f"Port {web.port} is taken" in note
        assert f"localhost:{published.host_port}" in note
        assert fetched(published.host_port) == b"job"
        assert b"hello" in fetched(web.port)
        assert executor.run(sh(f"{CURL} localhost:{web.port}")).stdout == "job"


def test_another_project_does_not_reach_a_job(confined_by, tmp_path):
    (tmp_path / "other").mkdir()
    with job(confined_by(), f"127.0.0.1:{free_port()}") as process:
        [published] = process.ports()
        command = sh(f"{CURL} localhost:{published.host_port}")
        assert confined_by(tmp_path / "other").run(command).exit_code == REFUSED


@linux
def test_a_calls_own_server_is_not_published(confined_by):
    port = free_port()
    with confined_by().start(sh(f"{SERVER} 127.0.0.1:{port}")) as process:
        assert process.wait_for("ready", timeout=120)
        assert (process.ports(), is_listening(port)) == ([], False)
