"""The texts that a toolbox kept when it cut a result, which read and search take as files."""

from toolcall_spi import Outputs

from ._results import RefusalError


def kept_output(outputs: Outputs, name: str) -> bytes:
    """Return the text of a name such as "output:3", or raise `RefusalError` if it is gone."""
    data = outputs.read(name)
    if data is None:
        raise RefusalError(
            "not_found",
            "No such output is kept: old ones make room for new, and none outlasts the session. "
            "Run the command again.",
        )
    return data.replace(b"\0", "\N{SYMBOL FOR NULL}".encode())
