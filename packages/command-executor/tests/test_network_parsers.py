"""What project code sends to the host process is answered or dropped, whatever its bytes."""

import io
import socket
import struct
from types import SimpleNamespace

import dns.message
import dns.rcode
import dns.resolver
import dns.rrset
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcall_command_executor._network.http_head import Head
from toolcall_command_executor._network.outbound import RefusedError
from toolcall_command_executor._network.packets import Segment
from toolcall_command_executor._network.permissions import Permissions
from toolcall_command_executor._network.proxy import serve_proxy
from toolcall_command_executor._network.resolver import answer
from toolcall_command_executor._network.rules import plain_host
from toolcall_command_executor._network.run_log import RunLog
from toolcall_command_executor._network.stand_in_addresses import StandInAddresses

QUESTION = dns.message.make_query("api.shop.test", "A", id=1).to_wire()
REQUEST = b"GET http://api.shop.test:81/a?b HTTP/1.1\r\nHost: api.shop.test\r\n\r\nbody"
TUNNEL = b"CONNECT api.shop.test:443 HTTP/1.1\r\n\r\n"


@st.composite
def damaged(draw, *samples):
    """One of the samples, with a few stretches replaced."""
    data = draw(st.sampled_from(samples))
    telling = st.sampled_from([b"\r", b"\n", b"\r\n", b" ", b"@", b"[", b":", b"\xc0\x0c", b"\0"])
    for _ in range(draw(st.integers(1, 3))):
        at, length = draw(st.integers(0, len(data))), draw(st.integers(0, 3))
        data = data[:at] + draw(telling | st.binary(max_size=3)) + data[at + length :]
    return data


@pytest.fixture(scope="module", autouse=True)
def passed_on():
    """Stand in for the host's name server, and give the names that it was asked for."""
    asked = []

    def resolve(name, kind, **_):
        asked.append(name)
        if not name.startswith("_db."):
            raise dns.resolver.NXDOMAIN
        return SimpleNamespace(rrset=dns.rrset.from_text(name, 9, "IN", kind, "0 0 1 a.shop.test."))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dns.resolver, "resolve", resolve)
        yield asked


def ask(question, runs=()):
    permissions = Permissions(None, ["api.shop.test"], registries=False)
    reply = answer(question, runs, permissions, StandInAddresses())
    return reply and dns.message.from_wire(reply)


@pytest.mark.parametrize(
    ("name", "kind", "code", "records"),
    [
        ("API.shop.test", "A", "NOERROR", ["198.19.0.1"]),
        ("api.shop.test", "AAAA", "NOERROR", []),
        ("api.shop.test", "TXT", "NXDOMAIN", []),
        ("_db._tcp.api.shop.test", "SRV", "NOERROR", ["0 0 1 a.shop.test."]),
        ("app.localhost", "A", "NOERROR", ["127.0.0.1"]),
        ("1.0.0.10.in-addr.arpa", "PTR", "NXDOMAIN", []),
    ],
)
def test_the_name_servers_answers(name, kind, code, records):
    reply = ask(dns.message.make_query(name, kind).to_wire())
    assert dns.rcode.to_text(reply.rcode()) == code
    assert [str(record) for found in reply.answer for record in found] == records


@pytest.mark.parametrize("kind", ["A", "AAAA", "TXT", "MX", "SRV", "ANY"])
def test_no_question_about_a_refused_name_leaves_the_machine(kind, passed_on):
    passed_on.clear()
    run = RunLog(None, set())
    reply = ask(dns.message.make_query("secret.evil.test", kind).to_wire(), [run])
    assert (reply.rcode(), passed_on) == (dns.rcode.NXDOMAIN, [])
    assert "secret.evil.test" in run.notes(failed=True)[0]


@given(damaged(QUESTION) | st.binary(max_size=40))
def test_any_packet_is_dropped_or_gets_a_valid_reply(packet):
    reply = ask(packet)
    if reply:
        assert reply.id == int.from_bytes(packet[:2])
        for found in reply.answer:
            assert found.name.to_text().lower() == "api.shop.test."


@given(st.lists(st.binary(min_size=1, max_size=60), max_size=3), st.integers(0, 300))
def test_any_name_is_answered_and_only_a_plain_one_reaches_the_notes(labels, kind):
    name = b"".join(bytes([len(label)]) + label for label in labels) + b"\0"
    run = RunLog(None, set())
    reply = ask(QUESTION[:12] + name + struct.pack("!HH", kind, 1), [run])
    assert reply.answer == []
    assert all(note.isascii() and note.isprintable() for note in run.notes(failed=True))


class Client:
    """A socket that receives given bytes, a few at a time."""

    def __init__(self, data, step=7):
        self.unread, self.step, self.sent = io.BytesIO(data), step, b""

    def recv(self, size):
        return self.unread.read(min(size, self.step))

    def sendall(self, data):
        self.sent += data

    def settimeout(self, seconds):
        pass


@given(damaged(REQUEST, TUNNEL) | st.binary(max_size=40), st.integers(1, 100))
def test_any_head_is_refused_or_read_without_loss(data, step):
    client = Client(data, step)
    try:
        head, rest = Head.read(client)
    except OSError:
        return
    assert rest + client.unread.read() == data.partition(b"\r\n\r\n")[2]
    assert Head.read(Client(bytes(head))) == (head, b"")
    assert bytes(head).count(b"\n") == bytes(head).count(b"\r") == len(head.headers) + 2


def test_a_head_without_an_end_is_given_up():
    client = Client(b"GET / HTTP/1.1\r\n" + b"a" * 10**6, 10**5)
    with pytest.raises(OSError, match="no HTTP message"):
        Head.read(client)
    assert client.unread.read()


@given(damaged(REQUEST, TUNNEL))
def test_the_proxy_has_any_request_judged_by_a_plain_host_or_turns_it_down(data):
    def connect(host, port, runs, upstream):
        assert plain_host(host) == host
        assert 0 < port < 65536
        raise RefusedError("no")

    client = Client(data)
    try:
        serve_proxy(client, SimpleNamespace(connect=connect), None, [])
    except OSError:
        assert client.sent == b""
    else:
        assert client.sent.startswith((b"HTTP/1.1 400 ", b"HTTP/1.1 403 "))


ends = st.tuples(st.ip_addresses(v=4).map(str), st.integers(0, 65535))


@given(ends, ends, st.integers(0, 2**32 - 1), st.integers(0, 10))
def test_the_refusal_of_any_request_is_a_valid_packet(source, destination, sequence, options):
    addresses = socket.inet_aton(source[0]) + socket.inet_aton(destination[0])
    header = bytes([0x45 + options]) + bytes(11) + addresses + bytes(4 * options)
    tcp = struct.pack("!HHIIBB6x", source[1], destination[1], sequence, 0, 5 << 4, 2)
    request = Segment.parse(header + tcp)
    assert request.is_request
    packet = request.refusal()
    refusal = Segment.parse(packet)
    assert (refusal.source, refusal.destination, refusal.is_refusal) == (destination, source, True)
    assert int.from_bytes(packet[28:32]) == (sequence + 1) % 2**32
    assert sum(struct.unpack("!14H", packet[12:]), socket.IPPROTO_TCP + 20) % 0xFFFF == 0
