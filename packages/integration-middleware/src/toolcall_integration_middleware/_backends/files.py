"""A project's files, reached only through a toolbox's file tools."""

import base64
import errno
import os
import re
from pathlib import Path
from typing import Any

from toolcall_spi import (
    Context,
    Toolbox,
    ToolConfigurationError,
    ToolDeniedError,
    ToolError,
    ToolNotFoundError,
)

from .edits import edits_between

# The most entries that one `file_list` call gives.
MAX_ENTRIES = 100_000
_MAX_TEXT_BYTES = 64 * 1024 * 1024

_ERRNOS = {
    "not_found": errno.ENOENT,
    "already_exists": errno.EEXIST,
    "not_a_directory": errno.ENOTDIR,
    "no_space": errno.ENOSPC,
    "too_large": errno.EFBIG,
    **dict.fromkeys(["outside_root", "secret", "protected", "permission_denied"], errno.EACCES),
    **dict.fromkeys(["extension_not_allowed", "binary_not_allowed"], errno.EACCES),
    "overwrite_not_allowed": errno.EACCES,
}


def project_root(box: Toolbox) -> Path:
    """Return the toolbox's folder, with links resolved. Raises `ToolConfigurationError`."""
    if box.root is None:
        raise ToolConfigurationError("A back end needs a toolbox from Toolbox.for_project.")
    return box.root.resolve()


def status_of(error: OSError) -> str | None:
    """Return the file tools' `status` for an error that `Files` raised, if it has one."""
    return getattr(error, "status", None)


class Files:
    """Reads and changes files with the toolbox's rules, masking, undo and middleware.

    Paths are relative to the root, or absolute. Every refusal is a built-in `OSError` whose
    `strerror` is the tool's message, so a call that was not approved is a `PermissionError`.
    """

    def __init__(self, box: Toolbox, context: Context | None) -> None:
        self.root = project_root(box)
        self._box, self._context = box, context

    def call(self, name: str, **arguments: Any) -> dict[str, Any]:
        """Call a file tool on one path, and return the result for that path."""
        given = {key: value for key, value in arguments.items() if value is not None}
        try:
            result = self._box.call(name, given, context=self._context)
        except (ToolDeniedError, ToolNotFoundError) as error:
            raise PermissionError(errno.EACCES, str(error)) from error
        except ToolError as error:
            raise OSError(errno.EINVAL, str(error)) from error
        items = result.get("files") or result.get("directories")
        item: dict[str, Any] = items[0] if items else result
        if not item.get("ok", True):
            raise self._refusal(item)
        return item

    def _refusal(self, item: dict[str, Any]) -> OSError:
        number = _ERRNOS.get(item["status"], errno.EINVAL)
        if item["status"] == "not_a_file" and (self.root / item["path"]).is_dir():
            number = errno.EISDIR
        error = OSError(number, item.get("message", item["status"]), item["path"])
        error.status = item["status"]  # type: ignore[attr-defined]
        return error

    def shortened(self, path: str) -> str:
        """Return a path as a person wants to read it in an approval or in the list of changes."""
        inner = path.removeprefix(f"{self.root}/")
        # The tools give some relative names a meaning of their own, such as one that starts with ~.
        return inner if re.fullmatch(r"[\w.][\w./ -]*", inner) else path

    def read_page(self, path: str, **window: int | None) -> dict[str, Any]:
        """Return `file_read`'s result for part of a text file. An image is refused as not text."""
        page = self.call("file_read", paths=[path], **window)
        if "media_type" in page:
            raise self._refusal({"path": path, "status": "not_text", "message": "It is an image."})
        return page

    def read_text(self, path: str) -> str:
        """Return the whole of a text file, with its secrets masked."""
        pages: list[str] = []
        offset: int | None = 1
        column = None
        while offset is not None:
            page = self.read_page(path, offset=offset, column=column)
            if page["size_bytes"] > _MAX_TEXT_BYTES:
                raise OSError(errno.EFBIG, f"It is larger than {_MAX_TEXT_BYTES:,} bytes.", path)
            pages.append(page["content"])
            offset, column = page.get("next_offset"), page.get("next_column")
        return "".join(pages)

    def read_bytes(self, path: str) -> bytes:
        """Return a file's bytes. Text with secrets, or over the size limit, is masked UTF-8."""
        try:
            return base64.b64decode(
                self.call("file_read", paths=[path], encoding="base64")["content"]
            )
        except OSError as error:
            if status_of(error) not in ("secret", "too_large", "binary_not_allowed"):
                raise
            refusal = error
        # Images and text have other limits, which the file may meet.
        try:
            start = self.call("file_read", paths=[path], offset=1, limit=1)
        except OSError:
            raise refusal from None
        if "media_type" in start:
            return base64.b64decode(start["content"])
        return self.read_text(path).encode()

    def write(self, path: str, data: bytes, mode: str) -> None:
        """Store bytes with one of `file_write`'s modes."""
        # Text is sent as text, so that whoever approves the call can read it.
        text = _as_text(data)
        content = base64.b64encode(data).decode() if text is None else text
        encoding = "base64" if text is None else "text"
        file = {
            "path": self.shortened(path),
            "content": content,
            "encoding": encoding,
            "mode": mode,
        }
        self.call("file_write", files=[file])

    def save(self, path: str, data: bytes) -> None:
        """Make `data` the content of a file, which need not exist.

        Text that replaces text is saved as an edit. That needs no `allow_overwrite`, and lets a
        file that was read with masks be saved with its secrets intact.
        """
        new = _as_text(data)
        try:
            old = None if new is None else self.read_text(path)
        except FileNotFoundError:
            return self.write(path, data, "create_new")
        except OSError as error:
            if status_of(error) == "permission_denied":
                raise
            old = None
        if old is None or new is None:
            return self.write(path, data, "overwrite")
        # `read_text` leaves out a byte-order mark, and an edit keeps it.
        return self.change(path, old, new.removeprefix("\ufeff"))

    def change(self, path: str, old: str, new: str) -> None:
        """Change a text file that `read_text` gave as `old`."""
        if old and new != old:
            self.call("file_edit", path=self.shortened(path), edits=edits_between(old, new))
        elif new != old:
            self.write(path, new.encode(), "append")

    def remove(self, path: str) -> None:
        """Delete a file, a link, or a folder with all that it holds."""
        target = self.root / path
        is_folder = os.path.isdir(target) and not os.path.islink(target)
        self.call("directory_delete" if is_folder else "file_delete", paths=[self.shortened(path)])

    def children(self, path: str) -> list[dict[str, Any]]:
        """Return `file_list`'s entries for one folder, those that git ignores too."""
        options = {"pattern": "*", "include_ignored": True, "limit": MAX_ENTRIES}
        listing = self.call("file_list", path=path, **options)
        if listing["truncated"]:
            raise OSError(errno.EFBIG, f"It has more than {MAX_ENTRIES:,} entries.", path)
        return list(listing["entries"])


def _as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None
