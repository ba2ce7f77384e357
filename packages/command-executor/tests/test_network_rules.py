"""What is allowed, judged by the deciding functions alone. Nothing here makes a connection."""

import ipaddress
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolcall_command_executor import SandboxPolicy
from toolcall_command_executor._network.permissions import DOWNLOAD_HOSTS, Permissions, Verdict
from toolcall_command_executor._network.rules import Rule, is_address, is_public, plain_host
from toolcall_command_executor._network.run_log import RunLog
from toolcall_command_executor._network.stand_in_addresses import StandInAddresses

NOT_PUBLIC = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12
    192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/4 240.0.0.0/4
    ::/96 64:ff9b:1::/48 2001::/32 2001:db8::/32 fc00::/7 fe80::/10 fec0::/10 ff00::/8
"""
PIECES = ["*", "*.", ".", ":", "a", "B", "-", "_", "0", "1", "127", "0x", "443", "65536", "é", "。"]
PIECES += [
    "localhost",
    "127.0.0.1",
    "0.0.0.0",
    "[::1]",
    "10.0.0.1",
    "/",
    "@",
    " ",
    "\n",
    "\0",
    "１",
]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join) | st.text(max_size=20)


def permissions(*entries, ask=None):
    return Permissions(None, entries, ask, registries=False)


def spellings(address):
    """An address, and for IPv4 also the IPv6 addresses that lead to it."""
    if address.version == 6:
        return [str(address), f"{address}%eth0"]
    six_to_four = ipaddress.IPv6Address((0x2002 << 112) | int(address) << 80)
    return [str(address), f"::ffff:{address}", f"64:ff9b::{address}", str(six_to_four)]


@pytest.mark.parametrize("text", NOT_PUBLIC.split())
def test_a_private_range_is_private_in_every_spelling(text):
    network = ipaddress.ip_network(text)
    for address in (network[0], network[network.num_addresses // 2], network[-1]):
        assert not any(map(is_public, spellings(address))), address


@pytest.mark.parametrize(
    "text", ["9.255.255.255", "11.0.0.0", "100.128.0.0", "169.255.0.0", "172.32.0.0", "2a00::1"]
)
def test_the_addresses_beside_those_ranges_are_public(text):
    assert all(map(is_public, spellings(ipaddress.ip_address(text))))


@pytest.mark.parametrize(
    ("entry", "host", "port", "verdict"),
    [
        ("api.shop.test", "api.shop.test", 5432, Verdict.NAMED),
        (" API.Shop.Test. ", "api.shop.test", 443, Verdict.NAMED),
        ("bücher.test", "xn--bcher-kva.test", 443, Verdict.NAMED),
        ("api.shop.test", "a.api.shop.test", 443, Verdict.REFUSED),
        ("api.shop.test:443", "api.shop.test", 80, Verdict.REFUSED),
        ("*.shop.test", "a.b.shop.test", 443, Verdict.WILDCARD),
        ("*.shop.test", "shop.test", 443, Verdict.REFUSED),
        ("*.shop.test", "evilshop.test", 443, Verdict.REFUSED),
        ("*.shop.test:443", "a.shop.test", 22, Verdict.REFUSED),
        ("10.0.0.5", "10.0.0.5", 5432, Verdict.NAMED),
        ("127.0.0.1:5432", "localhost", 5432, Verdict.NAMED),
        ("[::1]:5432", "localhost", 5432, Verdict.NAMED),
        ("localhost:5432", "localhost", 6379, Verdict.REFUSED),
        ("*", "shop.test", 22, Verdict.WILDCARD),
        ("*", "11.0.0.1", 22, Verdict.WILDCARD),
        ("*", "localhost", 6379, Verdict.REFUSED),
        ("*", "169.254.0.1", 80, Verdict.REFUSED),
    ],
)
def test_what_an_entry_allows(entry, host, port, verdict):
    assert permissions(entry).decide(host, port, []) is verdict


def test_the_download_hosts_are_allowed_for_https_only():
    for host in DOWNLOAD_HOSTS:
        assert permissions().decide(host, 443, []) is Verdict.NAMED
        assert permissions().decide(host, 22, []) is Verdict.REFUSED


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        *((entry, "Write host") for entry in ("", "https://a.test", "a.*", "10.0.0.0/8", "127.1")),
        *((entry, "Write host") for entry in ("*.10.0.0.1", "0x7f000001", "a.test:", "a b")),
        ("a.test:0", "from 1 to 65535"),
        ("localhost", "Name the port"),
        ("127.0.0.2:80", "only localhost"),
    ],
)
def test_a_bad_entry_is_refused_with_what_to_write(entry, advice):
    with pytest.raises(ValueError, match=advice):
        SandboxPolicy(allow_network=(entry,))


@given(texts)
def test_any_entry_is_refused_or_is_a_rule_that_can_be_written_again(entry):
    try:
        rule = Rule.parse(entry)
    except ValueError as error:
        message = str(error)
    else:
        assert Rule.parse(rule.host + (f":{rule.port}" if rule.port else "")) == rule
        assert not rule.covers("localhost", 2) or (rule.host, rule.port) == ("localhost", 2)
        return
    assert message.startswith("allow_network cannot use")


@given(texts)
def test_a_host_has_one_spelling_that_the_c_library_reads_as_we_do(text):
    host = plain_host(text)
    if host is None:
        return
    assert plain_host(host) == host
    try:
        address = socket.inet_ntoa(socket.inet_aton(host))
    except OSError:
        assert not is_address(host)
    else:
        assert address == host


def test_a_yes_of_the_person_lasts_and_opens_only_that_port():
    questions, judge = [], permissions()
    run = RunLog(lambda question: questions.append(question) or True, set())
    assert judge.decide("api.shop.test", 443, [run]) is Verdict.NAMED
    assert judge.decide("api.shop.test", 443, []) is Verdict.NAMED
    assert judge.decide("api.shop.test", 22, []) is Verdict.REFUSED
    assert ["api.shop.test:443" in question for question in questions] == [True]


def test_a_run_cannot_wear_the_person_down_and_telemetry_is_worth_no_question():
    questions, judge = [], permissions()
    run = RunLog(lambda question: questions.append(question) or False, set())
    for host in ("telemetry.tool.test", *(f"host{n}.test" for n in (0, *range(20)))):
        assert judge.decide(host, 443, [run]) is Verdict.REFUSED
    assert [f"host{n}.test" in question for n, question in enumerate(questions)] == [True] * 5
    assert "and 15 more" in run.notes(failed=True)[0]


def test_a_callback_that_has_no_opinion_leaves_it_to_the_person():
    run = RunLog(lambda question: True, set())
    assert permissions(ask=lambda entry: None).decide("a.test", 1, [run]) is Verdict.NAMED
    assert permissions(ask=lambda entry: False).decide("a.test", 1, [run]) is Verdict.REFUSED


def test_a_callback_that_fails_allows_nothing(caplog):
    assert permissions(ask=lambda entry: 1 / 0).decide("a.test", 1, []) is Verdict.REFUSED
    assert "ZeroDivisionError" in caplog.text


def test_once_every_stand_in_address_is_taken_the_oldest_is_given_anew():
    addresses = StandInAddresses(2)
    first, second, again, third = (addresses.assign(host, []) for host in "abac")
    assert (again, third) == (first, second)
    assert [addresses.host_at(each)[0] for each in (first, second)] == ["a", "c"]
