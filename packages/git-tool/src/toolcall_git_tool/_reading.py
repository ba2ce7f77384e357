"""Commands that only read, with the content of secret files kept out of what they print."""

import os
import re

import attrs

from toolcall_command_executor import Outcome
from toolcall_spi import InvalidToolCallError

from ._git import Git
from ._part import narrow_reading
from ._request import Reading

# These can print a patch. A diff driver could turn a file into text that no rule here expects.
_PATCHING = ("diff", "log", "show", "stash", "reflog")
_NO_DRIVERS = ("--no-ext-diff", "--no-textconv")
# REVISION:PATH, or :PATH and :STAGE:PATH for the index. A colon in braces is part of a date.
_FILE_IN_REVISION = re.compile(r"(?:(?>\{[^}]*\}|[^:])*+|:[0-3]):(?!/)(.+)", re.DOTALL)
_RANGE = re.compile(r"(?<!/)\.{2,3}(?!/)")


def read(git: Git, request: Reading) -> Outcome:
    """Run the request, or raise `InvalidToolCallError` if it would print a secret file whole."""
    if request.name == "shortlog" and not request.revisions:
        # With no terminal, git would summarise its empty input instead of the current branch.
        request = Reading(request.name, ["HEAD", *request.words])
    request = narrow_reading(git, request)
    words = [*request.words]
    shown: list[str] = []  # The files that are printed whole, and not as a patch.
    if request.name in ("show", "diff"):
        shown = _files_named(git, request)
    elif request.name == "blame":
        words.insert(0, "--no-textconv")
        shown = [_in_folder(git, word) for word in words if not word.startswith("-")]
    for path in shown:
        if git.is_part and path.startswith("../"):
            raise InvalidToolCallError(
                f"{path!r} lies outside the project's root. "
                "The operator can choose the repository as the root."
            )
        if git.workspace.secrets.kind(path) != "ordinary":
            raise InvalidToolCallError(
                f"{path!r} is a secret file, so no revision of it is shown. "
                "The operator can allow it with the project setting allow_secret_paths."
            )
    if request.name == "stash" and words[0] == "show" and words[1:] == request.revisions[1:]:
        words.insert(1, "--stat")  # With the options below, git would no longer assume this one.
    if request.name in _PATCHING:
        form = 1 if words[:1] in (["show"], ["list"]) and request.name in ("stash", "reflog") else 0
        words[form:form] = _NO_DRIVERS

    outcome = git.read(request.name, *words)
    if outcome.truncated:
        git.notes.append(
            "The output is too long, and its end is missing. Ask for fewer commits or paths."
        )
    text = outcome.stdout.replace("\0", "\n")
    if "--check" in words:  # Each finding has the file and line, and then the line's text.
        text = re.sub(r"(?m)^\+.*\n", "", text)
    for path in shown:
        text = git.workspace.secrets.mask(path, text)
    masked = git.workspace.secrets.mask_patch(text, git.from_root("."))
    return attrs.evolve(outcome, stdout=masked)


def _files_named(git: Git, request: Reading) -> list[str]:
    """Return the paths of the files that words such as `HEAD:src/a.js` name, from the root."""
    paths, others = [], []
    for word in (end for revision in request.revisions for end in _RANGE.split(revision)):
        if match := _FILE_IN_REVISION.fullmatch(word):
            relative = match[1].startswith(("./", "../"))
            paths.append(_in_folder(git, match[1]) if relative else git.from_root(match[1]))
            # The patch's paths would start in that folder, and no rule for secrets would fit them.
            if request.name == "diff" and git.read("cat-file", "-t", word).stdout == "tree\n":
                raise InvalidToolCallError('Compare a folder with "diff A B -- FOLDER".')
        elif word and not re.match(r"(?:HEAD|@)(?:[~^]\d*)*\Z", word):
            others.append(word)
    if others:
        # The id of a file's content, which every patch prints, says nothing of the file's name.
        peeled = "".join(f"{word}^{{}}\n" for word in others)
        kinds = git.read("cat-file", "--batch-check=%(objecttype)", stdin=peeled).stdout
        if "blob" in kinds.split("\n"):
            raise InvalidToolCallError("Name a file as REVISION:PATH, and not by its object id.")
    return paths


def _in_folder(git: Git, path: str) -> str:
    return os.path.relpath(git.folder / path, git.workspace.root.path)
