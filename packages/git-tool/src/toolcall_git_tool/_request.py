"""From the words of a command to a request that the tool is willing to run."""

from collections.abc import Callable, Sequence

import attrs

from toolcall_spi import InvalidToolCallError

from ._vocabulary import CHANGING, LISTING_OPTIONS, READING, READING_FORMS, REASONS, UNFILTERABLE

WHOLE_TREE = ":/"
_STASH_FORMS = ("push", "pop", "apply")

WordKind = Callable[[str], str | None]
"""Returns "branch", "commit", "path" or None. `checkout` and `reset` leave that open."""


@attrs.frozen
class Reading:
    """A command that changes nothing, with its words as they were sent."""

    name: str
    words: Sequence[str]

    @property
    def revisions(self) -> list[str]:
        """The words that git could take for a revision or a path, before any `--`."""
        words = self.words[: self.words.index("--")] if "--" in self.words else self.words
        return [word for word in words if not word.startswith("-")]


@attrs.frozen
class Changing:
    """A command that changes the repository, taken apart.

    Attributes:
        name: The command, such as "commit". For a stash it is "stash push", "stash pop" or
            "stash apply".
        options: Each option as it was spelled, with its value or None.
        operands: The paths or revisions.
    """

    name: str
    options: Sequence[tuple[str, str | None]] = ()
    operands: Sequence[str] = ()

    def has(self, *names: str) -> bool:
        """Tell whether any of these options was given."""
        return any(name in names for name, _ in self.options)

    def with_options(self, *names: str) -> Changing:
        return attrs.evolve(self, options=[*self.options, *((name, None) for name in names)])

    @property
    def argv(self) -> list[str]:
        """The words for git, in which no value or operand can be read as an option."""
        words = self.name.split()
        for name, value in self.options:
            words += [name] if value is None else [name, value]
        return [*words, "--", *self.operands] if self.takes_paths else [*words, *self.operands]

    @property
    def takes_paths(self) -> bool:
        return self.name in ("add", "commit", "mv", "restore", "rm", "stash push")


def is_reading(words: Sequence[str]) -> bool:
    """Tell whether the words are a command that changes nothing."""
    name, rest = _command(words)
    first = _first_operand(rest)
    if name == "reflog":
        return first not in ("expire", "delete", "drop", "write")
    return name in READING or first in READING_FORMS.get(name, ()) or _is_listing(name, rest)


def parse(words: Sequence[str], kind_of: WordKind) -> Reading | Changing:
    """Return what the words ask for, or raise `InvalidToolCallError` with the reason why not."""
    name, rest = _command(words)
    if name.startswith("-"):
        raise InvalidToolCallError(
            f'The command must come first, not the option "{name:.100}". '
            "To work in another folder, send cwd."
        )
    if is_reading(words):
        is_short_reflog = name == "reflog" and _first_operand(rest) not in ("", "show")
        return _reading(name, ["show", *rest] if is_short_reflog else rest)
    if name == "checkout":
        name, *rest = _modern_checkout(rest, kind_of)
    elif name == "reset":
        name, *rest = _modern_reset(rest, kind_of)
    first = _first_operand(rest)
    if reason := REASONS.get(f"{name} {first}"):
        raise InvalidToolCallError(f"git {name} {first} {reason}")
    if name not in CHANGING:
        known = ", ".join(sorted({*READING, *CHANGING}))
        reason = REASONS.get(name, f"is not available. These are: {known}.")
        raise InvalidToolCallError(f"git {name:.100} {reason}")
    return _changing(name, rest)


def _command(words: Sequence[str]) -> tuple[str, list[str]]:
    name, *rest = words[1:] if words[0] in ("--no-pager", "-P") and words[1:] else words
    return "version" if name == "--version" else name, rest


def _first_operand(rest: list[str]) -> str:
    return next((word for word in rest if not word.startswith("-")), "")


def _is_listing(name: str, rest: list[str]) -> bool:
    if name not in ("branch", "tag"):
        return False
    options = {word.partition("=")[0] for word in rest}
    if name == "tag":  # There, -a makes an annotated tag, and -n lists the messages.
        options = {"-l" if option.startswith("-n") else option for option in options - {"-a"}}
    return not rest or not options.isdisjoint(LISTING_OPTIONS)


def _reading(name: str, rest: list[str]) -> Reading:
    harmless = ("--text", "--color=never", *(["--check"] if name == "diff" else []))
    for word in rest[: rest.index("--")] if "--" in rest else rest:
        option = word.partition("=")[0]
        # Git accepts the start of a long option for the whole.
        unfilterable = len(option) > 2 and any(known.startswith(option) for known in UNFILTERABLE)
        if unfilterable and word not in harmless:
            raise InvalidToolCallError(
                f"git {name} {option:.100} is not available: secret files could not be kept out "
                "of that output. Leave the option out."
            )
    return Reading(name, rest)


def _changing(name: str, rest: list[str]) -> Changing:
    options, operands = _split_options(name, rest)
    if any(value and value.startswith("$(") for _, value in options):
        raise InvalidToolCallError(
            "command is not run by a shell, so $(...) does not work. "
            "Put the message itself in quotes. It may have several lines."
        )
    if name == "stash":
        form = rest[0] if rest and not rest[0].startswith("-") else "push"
        if form not in _STASH_FORMS:
            raise InvalidToolCallError(
                f"git stash {form:.100} is not available. These are: list, show, push, pop, apply."
            )
        name, operands = f"stash {form}", operands[1:] if rest[:1] == [form] else operands
    request = Changing(name, options, operands)
    if not request.takes_paths and any(word.startswith("-") and word != "-" for word in operands):
        raise InvalidToolCallError(f'git {name} takes no name that starts with "-".')
    return request


def _split_options(name: str, rest: list[str]) -> tuple[list[tuple[str, str | None]], list[str]]:
    allowed = CHANGING[name].split()
    options: list[tuple[str, str | None]] = []
    operands: list[str] = []
    pending = rest[::-1]
    while pending:
        word = pending.pop()
        if word == "--":
            return options, operands + pending[::-1]
        if word == "-" or not word.startswith("-"):
            operands.append(word)
            continue
        is_long = word.startswith("--")
        option, joined, value = word.partition("=") if is_long else (word[:2], word[2:], word[2:])
        if f"{option}=" in allowed:
            if not (joined or pending):
                raise InvalidToolCallError(f"git {name} {option} needs a value.")
            options.append((option, value if joined else pending.pop()))
        elif option in allowed and not (is_long and joined):
            options.append((option, None))
            if joined:  # Several short options share one hyphen, as in -am.
                pending.append(f"-{value}")
        else:
            listed = " ".join(known.removesuffix("=") for known in allowed)
            reason = REASONS.get(
                f"{name} {option}", f"is not available. These options are: {listed}"
            )
            raise InvalidToolCallError(f"git {name} {option:.100} {reason}")
    return options, operands


def _modern_checkout(rest: list[str], kind_of: WordKind) -> list[str]:
    """Return the `switch` or `restore` that does what this `checkout` would."""
    if "-B" in rest:
        raise InvalidToolCallError(f"git checkout -B {REASONS['checkout -B']}")
    if "-b" in rest:
        return ["switch", *("-c" if word == "-b" else word for word in rest)]
    options, revisions, paths = _revisions_and_paths(rest, kind_of)
    if not paths:
        detach = ["--detach"] if revisions and kind_of(revisions[0]) == "commit" else []
        return ["switch", *options, *detach, *revisions]
    source = [f"--source={revisions[0]}", "--staged", "--worktree"] if revisions else []
    return ["restore", *options, *source, "--", *paths]


def _modern_reset(rest: list[str], kind_of: WordKind) -> list[str]:
    """Return the `restore` that does what this `reset` would, if all that it does is unstage."""
    options, revisions, paths = _revisions_and_paths(rest, kind_of)
    if {*options} - {"-q", "--quiet", "--mixed"} or revisions not in ([], ["HEAD"]):
        return ["reset"]
    return ["restore", "--staged", "--", *(paths or [WHOLE_TREE])]


def _revisions_and_paths(
    rest: list[str], kind_of: WordKind
) -> tuple[list[str], list[str], list[str]]:
    """Split words into options, at most one revision, and paths."""
    end = rest.index("--") if "--" in rest else len(rest)
    options = [word for word in rest[:end] if word.startswith("-") and word != "-"]
    others = [word for word in rest[:end] if word not in options]
    count = 1 if others and ("--" in rest or kind_of(others[0]) != "path") else 0
    return options, others[:count], others[count:] + rest[end + 1 :]
