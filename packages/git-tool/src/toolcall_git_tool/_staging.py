"""Watch over git's index: what the person staged stays, and nothing unsafe gets in."""

import contextlib
import json
import os
import shlex
from collections.abc import Iterable

from toolcall_safe_path import Root, state_folder
from toolcall_safe_path.masking import MASK
from toolcall_safe_path.tree import Mark
from toolcall_spi import ToolExecutionError

from ._git import Difference, Git

UNJUDGED = "it is protected, and is a link, is re-encoded by git, or changed just now"
_MAX_NAMED = 10
_MAX_SETTINGS_BYTES = 1 << 20


class Stage:
    """The index around one changing command.

    Git does not say who staged a file. So this tool keeps a record of what it staged, outside the
    project, and takes all the rest for the person's.

    Attributes:
        before: What was staged when the command began.
        persons: The part of that which this tool did not stage.
    """

    def __init__(self, git: Git) -> None:
        self._git = git
        self._record = state_folder("git") / f"{Root(git.top).key}.json"
        self.before = git.differences("--cached")
        ours = {}
        with contextlib.suppress(OSError, ValueError):
            ours = json.loads(self._record.read_bytes())
        self.persons = {p: s for p, s in self.before.items() if ours.get(p) != s.new}

    def check_added(self, now: dict[str, Difference], since: Mark) -> None:
        """Unstage the secrets, and the protected paths that the guard has not judged."""
        new = [
            p for p, entry in now.items() if entry != self.before.get(p) and not entry.is_deletion
        ]
        secret = [path for path in new if adds_secret(self._git, path)]
        unjudged = [path for path in new if is_unjudged(self._git, path, since)]
        self._set(now, {*secret, *unjudged})
        if secret:
            self._git.notes.append(
                f"Not staged, because a secret would be committed: {named(secret)}. Add such a "
                "file to .gitignore. The operator can allow it with allow_secret_paths."
            )
        if unjudged:
            self._git.notes.append(f"Not staged, because {UNJUDGED}: {named(unjudged)}.")

    def keep_persons(self, now: dict[str, Difference], operands: Iterable[str]) -> None:
        """Put back what the person had staged, but for the paths that the command named."""
        asked = {os.path.relpath(self._git.folder / path, self._git.top) for path in operands}
        lost = [path for path, entry in self.persons.items() if now.get(path) != entry]
        kept = [path for path in lost if path not in asked]
        self._set(now, kept)
        if kept:
            self._git.notes.append(
                f"Left as the user had staged it: {named(kept)}. Name a file to change that."
            )
        for path in [path for path in lost if path in asked][:_MAX_NAMED]:
            entry = self.persons[path]
            if entry.is_deletion:
                continue
            restored = shlex.quote(",".join([*entry.new.split(), path]))
            self._git.notes.append(
                f"This replaced the version of {path} that the user had staged. They can have it "
                f"back with: git update-index --add --cacheinfo {restored}"
            )

    def remember(self, now: dict[str, Difference], *, returned: Iterable[str] = ()) -> None:
        """Record what this tool has staged. The `returned` paths came back from a stash."""
        theirs = {*returned, *(path for path in now if now[path] == self.persons.get(path))}
        ours = {path: entry.new for path, entry in now.items() if path not in theirs}
        # Without the record, the next command is only more careful.
        with contextlib.suppress(OSError):
            if ours:
                self._record.write_text(json.dumps(ours), "ascii")
            else:
                self._record.unlink()

    def _set(self, now: dict[str, Difference], paths: Iterable[str]) -> None:
        """Give these paths the entries that they had before the command, in git and in `now`."""
        lines = []
        for path in paths:
            entry = self.before[path].new if path in self.before else now[path].old
            quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
            lines.append(f'{entry}\t"{quoted}"\n')
            if path in self.before:
                now[path] = self.before[path]
            else:
                del now[path]
        if not lines:
            return
        outcome = self._git.change("update-index", "--index-info", stdin="".join(lines))
        if not outcome.ok:
            raise ToolExecutionError(
                f"What is staged could not be corrected, so check it: {outcome.stderr.strip()}"
            )


def adds_secret(git: Git, path: str) -> bool:
    """Tell whether committing this file as it is would put a secret in the history.

    A settings file passes if each of its lines that holds a secret is committed already.
    """
    secrets, own = git.workspace.secrets, git.from_root(path)
    entry = git.workspace.index.get(own)
    # Git stores only where a link leads.
    kind = "ordinary" if entry and entry.is_link else secrets.kind(own)
    if kind != "settings":
        return kind == "closed"
    try:
        text = git.workspace.root.trusted.read(own, _MAX_SETTINGS_BYTES).decode(errors="replace")
    except OSError:
        return True
    lines = zip(text.split("\n"), secrets.mask(own, text).split("\n"), strict=True)
    hidden = {line.strip() for line, shown in lines if MASK in shown}
    if not hidden:
        return False
    committed = git.read("cat-file", "blob", f"HEAD:{path}").stdout
    return not hidden <= {line.strip() for line in committed.split("\n")}


def is_unjudged(git: Git, path: str, since: Mark) -> bool:
    """Tell whether a path is protected, and git could store other content than the guard has seen.

    A job could have made the file after the guard last looked. An attribute could have git convert
    it from another encoding. If it is a link, another branch could bring its target. Once it is
    committed, the repository would vouch for it.
    """
    if not git.is_protected(path):
        return False
    own = git.from_root(path)
    entry = git.workspace.index.get(own)
    if entry is None or entry.is_link or own in since.changes():
        return True
    encoding = git.ask("check-attr", "-z", "working-tree-encoding", "--", str(git.top / path))[2]
    return encoding not in ("unspecified", "unset")


def named(paths: Iterable[str]) -> str:
    """Return a short list of paths for a sentence."""
    paths = sorted(os.fsencode(path).decode(errors="backslashreplace") for path in paths)
    more = f" and {len(paths) - _MAX_NAMED} more" if len(paths) > _MAX_NAMED else ""
    return ", ".join(paths[:_MAX_NAMED]) + more
