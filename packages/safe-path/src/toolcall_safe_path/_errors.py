"""Refusals. What the system itself reports stays a plain `OSError`."""

import errno


class PathError(OSError):
    """An operation was refused. The message says why, and holds no path of the host."""


class InvalidPathError(PathError):
    """The text cannot name what the operation needs."""


class OutsideRootError(PathError):
    """The path, or a link on its way, leads out of the root."""


class SecretPathError(PathError):
    """The operation would show, replace, move or delete a secret file."""


class ProtectedPathError(PathError):
    """The operation would change something that the host runs."""


class NotAFileError(PathError):
    """The path names a FIFO, a socket or a device."""


class TooLargeError(PathError):
    """A file, a tree or a snapshot is past its limit."""


class LockError(PathError):
    """The wait for the change lock ran out or was cancelled."""


class StateError(PathError):
    """The user's state folder, or something kept in it, cannot be used."""


def raise_if_exhausted(error: OSError) -> None:
    """What could not be looked at for lack of descriptors must not pass for harmless."""
    if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
        raise OSError(error.errno, error.strerror) from None
