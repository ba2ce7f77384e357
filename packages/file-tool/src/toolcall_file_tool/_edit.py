"""file_edit"""

import functools
import stat
from typing import Annotated

import attrs
import webencodings
from annotated_types import MaxLen, MinLen

from toolcall_spi import Context, Project, Tool, tool

from ._history import PERMANENT, History, change
from ._replace import MAX_BYTES, replace
from ._results import RefusalError, Result, each, printable, stop_if
from ._scope import Scope
from ._settings import FileSettings
from ._text import binary, encoding_of, not_text


@attrs.define
class Edit:
    old: Annotated[str, MinLen(1), "Exact text. Must occur once, unless replace_all."]
    new: str
    replace_all: bool = False


@attrs.define
class EditArguments:
    path: Annotated[str, "Relative to the project root."]
    edits: Annotated[list[Edit], MinLen(1), MaxLen(100), "Applied in order."]
    dry_run: Annotated[bool, "Only show the diff."] = False
    charset: Annotated[str | None, "As for file_read."] = None
    permanent: Annotated[bool, PERMANENT] = False

    def __attrs_post_init__(self) -> None:
        encoding_of(self.charset)


def create(settings: FileSettings, project: Project) -> Tool:
    # Diffs and near misses show content, so what may not be read may not be edited.
    scope = Scope("file_edit", settings, project, "file_read", "file_write")
    writing = Scope("file_edit", settings, project, "file_write")
    root = scope.root

    def edit(args: EditArguments, context: Context, history: History | None = None) -> Result:
        from ._diff import unified

        size = sum(len(item.new.encode("utf-8", "replace")) for item in args.edits)
        writing.require_size(size, "The new text", "Make the change in several calls.")
        document = _Document(root.read(args.path, MAX_BYTES), args.charset)
        path, text = root.relative(args.path), document.text
        if args.dry_run:  # which takes no lock
            root.check_new([(path, stat.S_IFREG)])
        else:
            root.write(args.path, b"", dry_run=True)
        for index, item in enumerate(args.edits):
            stop_if(context.cancelled)
            try:
                document.require_known(item)
                text = replace(text, item.old, item.new, every=item.replace_all)
            except RefusalError as error:
                message = f"Nothing was changed. edits[{index}]: {error}"
                raise RefusalError(error.status, message) from None
        data = document.encode(text)
        result: Result = {"diff": printable(unified(path, document.text, text))}
        if text == document.text:
            return {**result, "message": "The edits leave the file as it is."}
        if history is None:
            return {**result, "message": "Dry run: nothing was changed."}
        with history.write(path, data, append=False, made=[]) as fields:
            root.write(path, data)
        return result | fields

    def file_edit(args: EditArguments, context: Context) -> Result:
        jobs = [(args.path, functools.partial(edit, args, context))]
        if args.dry_run:
            return each(jobs, context.cancelled)[0]
        return change(scope, jobs, context, permanent=args.permanent)[0]

    return tool(
        file_edit,
        description="Change an existing text file by replacing literal text, and get a diff. "
        "All edits apply or none. Line ends and encoding are kept.",
        tags=("file", "write"),
        read_only=lambda args: args.dry_run,
        open_world=False,
    )


class _Document:
    """A file as text that turns back into the very same bytes."""

    def __init__(self, data: bytes, charset: str | None) -> None:
        self._encoding = encoding_of(charset)
        try:
            self.text, self._encoding = webencodings.decode(data, self._encoding, "surrogateescape")
            body = webencodings.encode(self.text, self._encoding, "surrogateescape")
        except UnicodeError:
            raise not_text(self._encoding) from None
        if "\0" in self.text:
            raise binary()
        self._mark = data[: len(data) - len(body)]
        if self._mark + body != data or webencodings.decode(self._mark, self._encoding)[0]:
            message = f"Saving it as {self._encoding.name} would change bytes outside the edits."
            raise RefusalError("not_text", message)
        self._has_stray_bytes = body != webencodings.encode(self.text, self._encoding, "ignore")

    def require_known(self, edit: Edit) -> None:
        """Refuse an edit whose bytes depend on an encoding that we do not have."""
        try:
            webencodings.encode(edit.new, self._encoding)
            edit.old.encode()
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            message = f"{character!r} cannot be written in {self._encoding.name}."
            raise RefusalError("invalid_content", message) from None
        if not self._has_stray_bytes:
            return
        # In Shift JIS and its kin, a character's second byte can look like ASCII from "@" up.
        start = self.text.find(edit.old) if edit.old[0] >= "@" else -1
        while start == 0 or (start > 0 and self.text[start - 1].isascii()):
            start = self.text.find(edit.old, start + len(edit.old))
        if start > 0 or not (edit.old + edit.new).isascii():
            raise not_text(self._encoding)

    def encode(self, text: str) -> bytes:
        return self._mark + webencodings.encode(text, self._encoding, "surrogateescape")
