"""The one keeper of a project's secrets."""

import bisect
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from .._errors import raise_if_exhausted
from .._names import StrPath, fold
from . import _writes
from ._file_names import Kind, is_composer_json, is_configuration_name
from ._findings import Findings
from ._hidden import hidden_in_composer_json, hidden_in_configuration, hidden_in_settings
from ._matcher import masked, tidy
from ._patch import mask_patch
from ._redactor import Redactor, Stream
from ._sources import Sources, decode
from ._values import MASK, Span
from ._view import MaskedText, MaskError

if TYPE_CHECKING:
    from .._root import Root

Variables = Mapping[str, str] | Iterable[tuple[str, str]]
# How a file is masked. Besides the public kinds, "configuration" and "composer" are ordinary files
# whose keys are read, and "lifted" is one that the operator's allow_secret_paths covers.
_Treatment = Kind | Literal["configuration", "composer", "lifted"]
_FINDERS = {
    "settings": hidden_in_settings,
    "configuration": hidden_in_configuration,
    "composer": hidden_in_composer_json,
}
_LONGEST_IN_ONE_PIECE = 4 << 20


class SecretKeeper:
    """Knows a project's secrets, and masks them in output, files and diffs. Any thread may call.

    Each method first catches up with the files that changed. A value that was secret once stays
    masked for the keeper's life. Paths are relative to the root, or absolute and inside it.
    """

    def __init__(self, root: Root) -> None:
        self._root = root
        self._paths = root._secret_paths
        self._sources = Sources(root)

    # Learning

    def refresh(self) -> None:
        """Read the secret files that changed. Call it before masking what a program has printed."""
        self._root.index.refresh()
        self._sources.update()

    def learn(self, path: StrPath, data: bytes) -> None:
        """Take the secrets of another version of a file, such as an old revision."""
        if self._treatment(path) not in ("ordinary", "lifted"):
            self._sources.add(os.fspath(path), data)

    def learn_variables(
        self, variables: Variables = (), commands: Iterable[Sequence[str]] = ()
    ) -> None:
        """Take the secrets among variables and argument lists, such as those of a container."""
        with self._sources.findings() as findings:
            findings.add_variables(_pairs(variables))
            for command in commands:
                findings.add_command(command)

    # Output

    def redactor(
        self,
        *,
        secrets: Iterable[str] = (),
        variables: Variables = (),
        env_files: Iterable[StrPath] = (),
        paths: Iterable[StrPath] = (),
    ) -> Redactor:
        """Return a redactor that also knows what this keeper learns later.

        Args:
            secrets: More values, for this redactor alone.
            variables: A program's variables, whose secrets are likewise for this redactor alone.
            env_files: More files of settings, which the keeper follows from now on.
            paths: As for `Redactor`.
        """
        self._root.index.refresh(quick=True)
        self._sources.update(os.fspath(path) for path in env_files)
        more = Findings()
        more.values.update(secrets)
        more.add_variables(_pairs(variables))
        return Redactor.of_project(self._sources.matcher, more, paths)

    def redact(self, text: str) -> str:
        """Return a program's output, or any text that is not a file's, with secrets masked."""
        return self.redactor().redact(text)

    def mask_patch(self, patch: str, top: str = ".") -> str:
        """Mask the output of `git diff`, `git show` or `git log -p`, with old values too.

        Each line of a secret file is masked whole, since a hunk can start inside a long value.
        So is each line of a file outside the root. `top` is the folder, from the root, at which
        the patch's paths start.
        """

        def masker_for(name: str) -> Callable[[str], str] | None:
            # Git puts a folder such as `a/` before the path, unless it is told not to.
            root, names = self._root.path, (name, name.partition("/")[2] or name)
            paths = (os.path.relpath(f"{root}/{top}/{each}", root) for each in names)
            inside = [path for path in paths if not path.startswith("../")]
            treatments = set(map(self._treatment, inside))
            if not inside and name != os.devnull:
                treatments = {"closed"}
            if "lifted" in treatments:
                return None
            if treatments & {"closed", "settings"}:
                return functools.partial(_mask_by_layout, "closed")
            keyed = treatments - {"ordinary"}
            return functools.partial(_mask_by_layout, keyed.pop()) if keyed else None

        return self.redact(mask_patch(patch, masker_for))

    # Files

    def kind(self, path: StrPath) -> Kind:
        """Tell whether a file is "ordinary", a "settings" file with a masked view, or "closed"."""
        treatment = self._treatment(path)
        return treatment if treatment in ("settings", "closed") else "ordinary"

    def opened(self, root: Root, path: StrPath) -> Root:
        """Return the view of `root` to read or write this path with.

        It lets a settings file through, so the caller must mask what it reads and check what it
        writes. For any other path it is `root` itself.
        """
        return root._with_settings_open() if self.kind(path) == "settings" else root

    def mask(self, path: StrPath, text: str) -> str:
        """Return any version of a file as the model may see it. Each line keeps its number."""
        return masked(text, self._spans(self._treatment(path), text))

    def mask_chunks(
        self, path: StrPath, chunks: Iterable[str], *, skipped_lines: int = 0
    ) -> Iterator[str]:
        """Do as `mask` does, in bounded memory. No chunk is empty.

        The first `skipped_lines` lines may come back blank or only partly masked, which saves
        searching them. The caller must not show those.
        """
        treatment, rest = self._treatment(path), iter(chunks)
        start = ""
        if treatment not in ("ordinary", "lifted"):
            # Keys and values are read best in one piece.
            for chunk in rest:
                start += chunk
                if len(start) > _LONGEST_IN_ONE_PIECE:
                    break
            else:
                yield from filter(None, [self.mask(path, start)])
                return
        stream = Stream(functools.partial(self._spans, treatment), self._sources.matcher().longest)
        if treatment == "ordinary":
            rest = stream.blanked(rest, skipped_lines)
        yield from filter(None, map(stream.feed, itertools.chain([start], rest)))
        yield from filter(None, [stream.finish()])

    def view(self, path: StrPath, text: str) -> MaskedText:
        """Return the masked text of a file, to edit it through."""
        treatment = self._treatment(path)
        verify = functools.partial(self._verify, treatment, text)
        spans = self._spans(treatment, text)
        return MaskedText.of(text, spans, verify, guarded=treatment in ("settings", "closed"))

    def require_no_secret(self, path: StrPath, data: bytes) -> None:
        """Raise `MaskError` if these bytes of a file hold anything that `mask` would hide."""
        if self._spans(self._treatment(path), decode(data).replace("\0", "")):
            raise MaskError(
                "The file holds a secret, which cannot be masked in this form. Read it as text. "
                "The operator can allow it with the project setting allow_secret_paths."
            )

    def checked_write(
        self, path: StrPath, old: bytes | None, data: bytes, mode: str
    ) -> tuple[bytes, list[str]]:
        """Return the bytes to write in place of `data`, and notes for the writer.

        Args:
            path: The file.
            old: Its content, or None if it is new.
            data: What the writer gave.
            mode: As for `Root.write`.

        Raises:
            MaskError: The mask would be written as a value, or hidden settings would be lost.
        """
        treatment = self._treatment(path)
        is_secret = treatment in ("settings", "closed")
        has_mask = MASK.encode() in data.replace(b"\0", b"")
        if not (is_secret or has_mask):
            return data, []
        before, new = decode(old or b""), decode(data).replace("\0", "")
        replaced = "" if mode == "append" else before
        hidden = len(self._spans(treatment, replaced))
        _writes.refuse_mask_over_value(replaced, new, hides_values=is_secret or hidden > 0)
        if not is_secret:
            return data, [f"{MASK} was written as plain text. It does not carry a hidden value."]
        if mode != "append":
            _writes.refuse_dropping(hidden if treatment == "settings" else 0)
            return data, []
        line_end = _writes.missing_line_end(old or b"", before, new)
        notes = ["The last line had no line end, so one was added."] if line_end else []
        if treatment == "settings" and (keys := _writes.repeated_keys(before, new)):
            notes.append(
                f"The file now sets {', '.join(keys[:10])} twice, and programs differ on which "
                "counts. Remove the earlier line with file_edit."
            )
        return line_end + data, notes

    def _treatment(self, path: StrPath) -> _Treatment:
        self._paths.refresh()
        self._sources.update()
        names = self._names(os.fspath(path))
        kinds = set(map(self._paths.kind, names))
        if "closed" in kinds or "settings" in kinds:
            return "closed" if "closed" in kinds else "settings"
        if self._paths.is_lifted(names[-1]):
            return "lifted"
        if any(is_composer_json(fold(name)) for name in names):
            return "composer"
        return "configuration" if any(is_configuration_name(fold(n)) for n in names) else "ordinary"

    def _names(self, path: str) -> list[str]:
        """Return each name by which the path reaches its file, and last the file's own."""
        entry = self._root.index.get(path)
        if entry and entry.is_file:  # The index follows no link, so none is on the way.
            return [path]
        try:
            with self._root._locate(path) as at:
                return [*at.aliases, at.path]
        except OSError as error:
            raise_if_exhausted(error)
            return [path]

    def _spans(self, treatment: _Treatment, text: str) -> list[Span]:
        if treatment == "lifted":
            return []
        fixed = tidy(text, _by_layout(treatment, text))
        found = self._sources.matcher().spans(text)
        if treatment == "settings":
            # A known value that the model made up, such as "PASS=a", must not widen a mask. That
            # would tell it how the hidden value starts.
            found = (span for span in found if not _overlaps(fixed, span))
        return tidy(text, [*fixed, *found])

    def _verify(
        self, treatment: _Treatment, old: str, new: str, moves: Sequence[tuple[Span, Span]]
    ) -> None:
        """Refuse an edit after which a value that it kept would be readable, or longer."""
        # What is known now is forgotten with this keeper, so the file itself must hide the value.
        before, after = (tidy(text, _by_layout(treatment, text)) for text in (old, new))
        anyhow = self._spans(treatment, new)
        for was, now in moves:
            in_layout = _overlaps(before, was) == was
            start, end = _overlaps(after if in_layout else anyhow, now) or (0, 0)
            line = new.count("\n", 0, now[0]) + 1 if (start, end) != now else 0
            if not start <= now[0] < now[1] <= end:
                raise MaskError(
                    f"The edit would uncover the masked value on line {line}. Keep it after a key "
                    "of the same kind, or replace it with a value of your own."
                )
            if in_layout and (start, end) != now:
                raise MaskError(
                    f"The edit would join other text to the masked value on line {line}. To set "
                    f"the value, include {MASK} in old and leave it out of new."
                )


def _by_layout(treatment: _Treatment, text: str) -> list[Span]:
    """Return what is hidden because of where it stands in the file, whatever is known."""
    if treatment == "closed":
        return [(0, len(text))]
    if treatment in _FINDERS:
        return [(hidden.start, hidden.end) for hidden in _FINDERS[treatment](text)]
    return []


def _mask_by_layout(treatment: _Treatment, text: str) -> str:
    return masked(text, tidy(text, _by_layout(treatment, text)))


def _overlaps(spans: list[Span], span: Span) -> Span | None:
    """Return the last of the tidy spans that shares a character with `span`."""
    index = bisect.bisect_left(spans, (span[1], 0)) - 1
    return spans[index] if index >= 0 and spans[index][1] > span[0] else None


def _pairs(variables: Variables) -> Iterable[tuple[str, str]]:
    return variables.items() if isinstance(variables, Mapping) else variables
