"""The private network's name server.

A host that may be reached is given a stand-in address, by which its connections are later told
apart. Any other name does not exist, and no question about it leaves the machine.

dnspython takes long to import, so this module is imported when the first question comes.
"""

import socket
from collections.abc import Sequence

import dns.exception
import dns.flags
import dns.message
import dns.opcode
import dns.rcode
import dns.rdataclass
import dns.rrset
from dns.rdatatype import RdataType

from .permissions import Permissions
from .rules import LOCALHOST, is_address, plain_host
from .run_log import RunLog
from .stand_in_addresses import StandInAddresses

_SECONDS_VALID = 5
# Clients of databases and mail find their servers by these. They name hosts, and open no way.
_PASSED_ON = (RdataType.SRV, RdataType.TXT, RdataType.MX)


def answer(
    question: bytes, runs: Sequence[RunLog], permissions: Permissions, addresses: StandInAddresses
) -> bytes | None:
    """Return the reply to a message from one of these runs, or None if it deserves none."""
    try:
        query = dns.message.from_wire(question, question_only=True)
    except dns.exception.DNSException, ValueError:
        return None
    if query.flags & dns.flags.QR or query.opcode() != dns.opcode.QUERY:
        return None
    reply = dns.message.make_response(query, recursion_available=True)
    if len(query.question) != 1 or query.question[0].rdclass != dns.rdataclass.IN:
        reply.set_rcode(dns.rcode.REFUSED)
        return reply.to_wire()
    asked = query.question[0]
    host = plain_host(asked.name.to_text())
    if not host or host.endswith(".arpa") or is_address(host):
        reply.set_rcode(dns.rcode.NXDOMAIN)
    elif asked.rdtype in _PASSED_ON:
        _pass_on(reply, host, runs, permissions)
    elif host == LOCALHOST or _is_this_machine(host, permissions):
        _give_address(reply, "127.0.0.1")
    elif permissions.may_look_up(host, runs):
        _give_address(reply, addresses.assign(host, runs))
    else:
        _refuse(reply, host, runs)
    return reply.to_wire(max_size=65000)


def _is_this_machine(host: str, permissions: Permissions) -> bool:
    return host == socket.gethostname().lower() and not permissions.names(host)


def _give_address(reply: dns.message.Message, address: str) -> None:
    """Answer a question for an IPv4 address. The name exists, but has no record of another type."""
    asked = reply.question[0]
    if asked.rdtype == RdataType.A:
        reply.answer.append(dns.rrset.from_text(asked.name, _SECONDS_VALID, "IN", "A", address))


def _refuse(reply: dns.message.Message, host: str, runs: Sequence[RunLog]) -> None:
    reply.set_rcode(dns.rcode.NXDOMAIN)
    for run in runs:
        run.refused(host, None)


def _pass_on(
    reply: dns.message.Message, name: str, runs: Sequence[RunLog], permissions: Permissions
) -> None:
    """Ask the host's name server, about an allowed host or its `_service._protocol` names."""
    from dns import resolver  # Slower still to import, and rarely needed.

    asked, labels = reply.question[0], name.split(".")
    is_service = asked.rdtype == RdataType.SRV and labels[1:2] in (["_tcp"], ["_udp"])
    host = ".".join(labels[2:]) if is_service else name
    if not host or not permissions.allows_some_port(host):
        _refuse(reply, host or name, runs)
        return
    try:
        found = resolver.resolve(f"{name}.", asked.rdtype, raise_on_no_answer=False).rrset
    except resolver.NXDOMAIN:
        reply.set_rcode(dns.rcode.NXDOMAIN)
    except dns.exception.DNSException:
        reply.set_rcode(dns.rcode.SERVFAIL)
    else:
        if found:
            reply.answer.append(dns.rrset.from_rdata_list(asked.name, _SECONDS_VALID, list(found)))
