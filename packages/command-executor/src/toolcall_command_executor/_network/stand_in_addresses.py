"""The addresses that stand for outside hosts in the private network."""

import ipaddress
import threading
import weakref
from collections.abc import Sequence

from .run_log import RunLog

_NETWORK = ipaddress.IPv4Network("198.19.0.0/16")  # Never used on the internet.


class StandInAddresses:
    """Gives each name an address of its own. Any thread may use it.

    Once every address is taken, the one that was asked for longest ago is given anew.
    """

    def __init__(self, count: int = _NETWORK.num_addresses - 2) -> None:
        self._count = count
        self._lock = threading.Lock()
        self._addresses: dict[str, str] = {}
        self._hosts: dict[str, tuple[str, weakref.WeakSet[RunLog]]] = {}

    def assign(self, host: str, runs: Sequence[RunLog]) -> str:
        """Return a host's address, and remember which runs have asked for it."""
        with self._lock:
            address = self._addresses.pop(host, None)
            if address is None:
                if len(self._addresses) < self._count:
                    address = str(_NETWORK[1 + len(self._addresses)])
                else:
                    address = self._addresses.pop(next(iter(self._addresses)))
                self._hosts[address] = host, weakref.WeakSet()
            self._addresses[host] = address
            self._hosts[address][1].update(runs)
            return address

    def host_at(self, address: str) -> tuple[str, list[RunLog]]:
        """Return the host that an address stands for, and the runs that have asked for it.

        Any other address stands for itself.
        """
        with self._lock:
            host, runs = self._hosts.get(address, (address, ()))
            return host, list(runs)
