"""Read and write the head of an HTTP/1 message, which is all that a proxy needs of it."""

import socket
from typing import Self

import attrs

_MAX_BYTES = 64 * 1024


@attrs.frozen
class Head:
    """A request line or a status line in its three parts, and the header lines after it."""

    start: tuple[str, str, str]
    headers: tuple[str, ...] = ()

    @classmethod
    def read(cls, source: socket.socket, received: bytes = b"") -> tuple[Self, bytes]:
        """Return a head, and what came after it. Raise `OSError` if the peer sends none.

        `received` has been read from the socket already.
        """
        while b"\r\n\r\n" not in received:
            more = source.recv(_MAX_BYTES)
            received += more
            if not more or len(received) > 2 * _MAX_BYTES:
                raise OSError("no HTTP message came")
        text, _, rest = received.partition(b"\r\n\r\n")
        first, *headers = lines = text.decode("latin-1").split("\r\n")
        # A lone line break would let one request pass for two at the next proxy.
        if " " not in first or any("\n" in line or "\r" in line for line in lines):
            raise OSError("what came is not HTTP")
        one, two, three = [*first.split(" ", 2), ""][:3]
        return cls((one, two, three), tuple(headers)), rest

    def get(self, name: str) -> str | None:
        """Return the first value of a header, whose name is given in lower case."""
        values = (line.partition(":")[2].strip() for line in self.headers if _name(line) == name)
        return next(values, None)

    def changed(self, target: str, headers: dict[str, str | None]) -> Self:
        """Return the request with another target, and these headers set, or removed if None."""
        replaced = {name.lower() for name in headers}
        kept = [line for line in self.headers if _name(line) not in replaced]
        added = [f"{name}: {value}" for name, value in headers.items() if value is not None]
        return type(self)((self.start[0], target, self.start[2]), (*kept, *added))

    def __bytes__(self) -> bytes:
        return "\r\n".join([" ".join(self.start), *self.headers, "", ""]).encode("latin-1")


def _name(line: str) -> str:
    return line.partition(":")[0].strip().lower()
