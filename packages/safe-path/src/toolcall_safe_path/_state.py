"""The user's private folder for what outlives a process."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ._errors import PathError, StateError


def state_locations() -> tuple[str, str]:
    """Return the usual place, and the one for accounts without a writable home folder."""
    base = os.environ.get("XDG_STATE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/.local/state")
    temporary = os.environ.get("TMPDIR") or "/tmp"
    return os.path.join(base, "toolcall"), os.path.join(temporary, f"toolcall-{os.geteuid()}")


def state_folder(*names: str) -> Path:
    """Return the state folder, or a folder in it, made if need be and closed to other users.

    It is `$XDG_STATE_HOME/toolcall`, by default `~/.local/state/toolcall`.
    """
    usual, spare = state_locations()
    try:
        if not (os.path.isabs(usual) and _claim(usual, follow=True)):
            if not _claim(spare, follow=False):
                raise PermissionError(0, "no folder that only this user can write")
            usual = spare
        folder = Path(usual, *names)
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise state_error(error) from error
    return folder


def _claim(folder: str, *, follow: bool) -> bool:
    if not os.path.lexists(folder):
        parent = next(p for p in Path(folder).absolute().parents if os.path.exists(p))
        if not os.access(parent, os.W_OK):
            return False
        os.makedirs(folder, 0o700, exist_ok=True)
    found = os.stat(folder, follow_symlinks=follow)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
        return False
    if not os.access(folder, os.W_OK):
        return False
    if found.st_mode & 0o077:
        os.chmod(folder, 0o700)
    return True


def state_error(error: OSError) -> StateError:
    return StateError(
        f"The user's state folder cannot be used: {error.strerror}. "
        "The operator can choose another with XDG_STATE_HOME."
    )


@contextlib.contextmanager
def state_errors() -> Iterator[None]:
    """Turn the system's errors about files in the state folder into ones that name no path."""
    try:
        yield
    except PathError:
        raise
    except OSError as error:
        raise state_error(error) from error


def key_of(root: Path) -> str:
    """Return a file name that stands for the root."""
    import hashlib

    return hashlib.sha256(os.fsencode(root)).hexdigest()[:32]
