"""`file_edit`: replace literal text in one file."""

import functools
import stat
from typing import Annotated

import attrs
import webencodings
from annotated_types import MaxLen, MinLen

from toolcall_safe_path.masking import MASK, MaskedText
from toolcall_spi import Context, Outputs, Parameters, Project, Tool, tool

from ._diff import Trace
from ._form import links_note
from ._history import PERMANENT, Recorder, change, hidden_without_undo
from ._paths import not_found, understand
from ._replace import MAX_BYTES, replacements
from ._results import RefusalError, Result, each, explain, printable, stop_if
from ._scope import Scope
from ._settings import FileSettings
from ._text import encoding_of, holds_nul, wrong_encoding

# The model wrote the new text itself, so a longer diff would tell it little.
MAX_DIFF = 8000


@attrs.define
class Edit:
    """One replacement."""

    old: Annotated[str, MinLen(1), "Exact text. Must occur once, unless replace_all."]
    new: str
    replace_all: bool = False


@attrs.define
class EditArguments:
    """What the model sends."""

    path: Annotated[str, "Relative to the project root."]
    edits: Annotated[list[Edit], MinLen(1), MaxLen(100), "Applied in order, all or none."]
    dry_run: Annotated[bool, "Only show the diff."] = False
    charset: Annotated[str | None, "As for file_read."] = None
    permanent: Annotated[bool, PERMANENT] = False

    def __attrs_post_init__(self) -> None:
        encoding_of(self.charset)


class _Document:
    """A file as text that turns back into the very same bytes."""

    def __init__(self, data: bytes, charset: str | None) -> None:
        self._encoding = encoding_of(charset)
        try:
            self.text, self._encoding = webencodings.decode(data, self._encoding, "surrogateescape")
            body = webencodings.encode(self.text, self._encoding, "surrogateescape")
        except UnicodeError:
            raise wrong_encoding(self._encoding) from None
        if "\0" in self.text:
            raise holds_nul()
        self._mark = data[: len(data) - len(body)]
        if self._mark + body != data or webencodings.decode(self._mark, self._encoding)[0]:
            message = f"Saving it as {self._encoding.name} would change bytes outside the edits."
            raise RefusalError("not_text", message)
        self._has_stray_bytes = body != webencodings.encode(self.text, self._encoding, "ignore")

    def require_encodable(self, edit: Edit, text: str) -> None:
        """Refuse an edit of `text` whose bytes depend on an encoding that we were not told."""
        try:
            webencodings.encode(edit.new, self._encoding)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            message = f"{character!r} cannot be written in {self._encoding.name}."
            raise RefusalError("invalid_content", message) from None
        if not self._has_stray_bytes:
            return
        # In Shift JIS and its kin, a character's second byte can look like ASCII from "@" up.
        start = text.find(edit.old) if edit.old[0] >= "@" else -1
        while start == 0 or (start > 0 and text[start - 1].isascii()):
            start = text.find(edit.old, start + len(edit.old))
        if start > 0 or not (edit.old + edit.new).isascii():
            raise wrong_encoding(self._encoding)

    def encode(self, text: str) -> bytes:
        return self._mark + webencodings.encode(text, self._encoding, "surrogateescape")


class _Editor:
    def __init__(self, settings: FileSettings, project: Project) -> None:
        # Diffs and near misses show content, so what may not be read may not be edited.
        self._scope = Scope("file_edit", settings, project, "file_read", "file_write")
        self._writing = Scope("file_edit", settings, project, "file_write")
        self._secrets = self._scope.workspace.secrets
        self._outputs = project.shared(Outputs, Outputs)

    def run(self, args: EditArguments, context: Context) -> Result:
        jobs = [(args.path, functools.partial(self._edit, args, context))]
        if args.dry_run:
            return each(jobs, context.cancelled)[0]
        return change(self._scope, jobs, context, permanent=args.permanent)[0]

    def _edit(
        self, args: EditArguments, context: Context, recorder: Recorder | None = None
    ) -> Result:
        """Make the edits. Without a `recorder` it is a dry run, which holds no lock."""
        size = sum(len(item.new.encode()) for item in args.edits)
        self._writing.require_size(size, "The new text", "Make the change in several calls.")
        given = understand(self._scope, args.path)
        root = self._secrets.opened(self._scope.root, given)
        try:
            document = _Document(root.read(given, MAX_BYTES), args.charset)
        except FileNotFoundError:
            raise not_found(self._scope, given) from None
        path = root.relative(given)
        if recorder is None:
            root.check_new([(path, stat.S_IFREG)])
        else:
            root.write(given, b"", dry_run=True)

        # Edits are matched against the masked text, so they can tell nothing about a secret.
        view = self._secrets.view(given, document.text)
        trace = Trace(view.text)
        view, count = _apply(args.edits, document, view, trace, context)
        text = view.unmasked()
        result = {"diff": self._cut(trace.unified(path, view.text)), "replacements": count}
        if text == document.text:
            return result | {"message": "The edits leave the file as it is."}
        if recorder is None:
            return result | {"message": "Dry run: nothing was changed."}
        data, status = document.encode(text), root.stat(path)
        with recorder.write(path, data, append=False, made=[]) as fields:
            root.write(path, data)
        notes = [*links_note(status.st_nlink if status else 1), fields.get("message")]
        message = " ".join(filter(None, notes))
        return result | fields | ({"message": message} if message else {})

    def _cut(self, diff: str) -> str:
        diff = printable(diff)
        if len(diff) <= MAX_DIFF:
            return diff
        name = self._outputs.keep(diff)
        advice = self._outputs.advice(name) if name else "Read the file for more."
        return f"{diff[: diff.rfind(chr(10), 0, MAX_DIFF) + 1]}[The diff is cut here. {advice}]\n"


def _apply(
    edits: list[Edit], document: _Document, view: MaskedText, trace: Trace, context: Context
) -> tuple[MaskedText, int]:
    """Return the text after all edits, and the number of places that they replaced."""
    count = 0
    for index, edit in enumerate(edits):
        stop_if(context.cancelled)
        try:
            document.require_encodable(edit, view.text)
            found = replacements(view.text, edit.old, edit.new, every=edit.replace_all)
            view = view.replaced(found)
        except OSError as error:
            status, message = explain(error)
            if status == "no_match" and view.hidden and MASK not in edit.old:
                message += f"\nA value that is hidden is matched only by its mask, {MASK}."
            raise RefusalError(status, f"Nothing was changed. edits[{index}]: {message}") from None
        trace.record(found)
        count += len(found)
    return view, count


def create(settings: FileSettings, project: Project) -> Tool:
    """Build the tool."""
    return tool(
        _Editor(settings, project).run,
        name="file_edit",
        description="Replace literal text in a file, and get a diff.",
        parameters=Parameters(EditArguments, "file_edit", hidden=hidden_without_undo(project)),
        tags=("file", "write"),
        read_only=lambda args: args.dry_run,
        open_world=False,
    )
