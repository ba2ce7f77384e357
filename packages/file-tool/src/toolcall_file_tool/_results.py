"""One result for each item, whatever went wrong with it."""

import errno
from collections.abc import Callable, Iterable
from typing import Any

import toolcall_safe_path as safe_path
from toolcall_safe_path.masking import MaskError

Result = dict[str, Any]


class RefusalError(OSError):
    """An item is refused by a rule of the file tools. Like safe-path's, it is an `OSError`."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


_STATUSES = {
    safe_path.InvalidPathError: "invalid_path",
    safe_path.OutsideRootError: "outside_root",
    safe_path.SecretPathError: "secret",
    safe_path.ProtectedPathError: "protected",
    safe_path.NotAFileError: "not_a_file",
    safe_path.TooLargeError: "too_large",
    safe_path.LockError: "busy",
    safe_path.StateError: "io_error",
    MaskError: "secret",
}
_SYSTEM = {
    errno.ENOENT: ("not_found", "It does not exist."),
    errno.EEXIST: ("already_exists", "It already exists."),
    errno.EISDIR: ("not_a_file", "It is a directory."),
    errno.ENOTDIR: ("not_a_directory", "A file or link stands where a directory is needed."),
    errno.ELOOP: ("invalid_path", "Its links lead in a circle, or changed during the call."),
    errno.ENAMETOOLONG: ("invalid_path", "A name in the path is too long."),
    errno.EILSEQ: ("invalid_path", "The file system does not accept this name."),
    errno.EACCES: (
        "permission_denied",
        "Permission denied: it or its directory is closed or read-only.",
    ),
    errno.EPERM: ("permission_denied", "The system does not permit it."),
    errno.EROFS: ("permission_denied", "The file system is read-only."),
    errno.ENOSPC: ("no_space", "No space is left on the disk."),
    errno.EDQUOT: ("no_space", "The disk quota is used up."),
    errno.EXDEV: ("io_error", "Source and destination are on different file systems."),
}


def explain(error: OSError) -> tuple[str, str]:
    """Return a status and a message. The system's file name is left out: it may be the host's."""
    if isinstance(error, RefusalError):
        return error.status, str(error)
    if isinstance(error, safe_path.PathError):
        return _STATUSES.get(type(error), "io_error"), str(error)
    return _SYSTEM.get(error.errno or 0) or ("io_error", f"{error.strerror}.")


def printable(text: str) -> str:
    """Spell out the bytes that were not text, which JSON cannot carry."""
    if text.isascii():
        return text
    try:
        return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
    except UnicodeEncodeError:
        return text.encode("utf-8", "backslashreplace").decode()


def failure(path: str, error: OSError) -> Result:
    """Return the result of an item that failed."""
    status, message = explain(error)
    return {"path": printable(path), "ok": False, "status": status, "message": printable(message)}


def success(path: str, fields: Result) -> Result:
    """Return the result of an item that was done."""
    return {"path": printable(path), "ok": True, "status": "ok", **fields}


def stop_if(cancelled: Callable[[], bool]) -> None:
    """Raise `RefusalError` if the caller has given up."""
    if cancelled():
        raise RefusalError("cancelled", "The call was cancelled before this was done.")


def each(
    jobs: Iterable[tuple[str, Callable[[], Result]]], cancelled: Callable[[], bool]
) -> list[Result]:
    """Run each path's job, and return one result for each. An `OSError` fails only its item."""
    results = []
    for path, job in jobs:
        try:
            stop_if(cancelled)
            results.append(success(path, job()))
        except OSError as error:
            results.append(failure(path, error))
    return results
