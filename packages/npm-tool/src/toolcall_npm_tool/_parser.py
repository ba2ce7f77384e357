"""Turn the model's command into arguments that npm can read in only one way.

npm's parser expands abbreviations and lets a flag take the next word, or give its own value back
as a flag. So what safe mode has checked is never passed on as typed: it is written out again as
the full command name, `--name=value` flags, `--`, and the operands.
"""

import itertools
import re
from collections import deque
from collections.abc import Iterator

import attrs

from toolcall_command_executor.tools import split_command
from toolcall_spi import InvalidToolCallError

from . import _vocabulary as npm

# A name from the registry, with a version, range or tag: not a folder, archive, URL or git remote.
_REGISTRY_SPEC = re.compile(r"(?:@[\w.-]+/)?\w[\w.-]*(?:@(?!\.)[\w .^~<>=|*+-]*)?")
_ARCHIVE = (".tgz", ".tar", ".tar.gz")
_LIFTED_BY = "The operator can lift this with safe_mode = false."


@attrs.frozen
class Invocation:
    """One command.

    Attributes:
        words: What was asked for, to show in the result.
        argv: What npm is given.
        name: The full name of the subcommand, or "" if there is none.
        operands: The words after the subcommand that are not flags.
        flags: Full names with their values. Empty for a command that was not checked.
        folders: Values of flags that npm will write to.
        read_only: It changes nothing in the project.
        runs_no_code: It only reports, so it may run where no sandbox works.
        uses_registry: It may need the registry's credentials.
    """

    words: tuple[str, ...]
    argv: tuple[str, ...]
    name: str
    operands: tuple[str, ...] = ()
    flags: dict[str, str] = attrs.field(factory=dict)
    folders: tuple[str, ...] = ()
    read_only: bool = False
    runs_no_code: bool = False
    uses_registry: bool = False

    def own_flags(self) -> str:
        """Return npm's part of the command as a command line, without what goes to a script."""
        return " ".join(["npm", *itertools.takewhile("--".__ne__, self.argv)])


def parse(command: str, *, safe_mode: bool) -> Invocation:
    """Raise `InvalidToolCallError`, with every problem, for a command that may not run."""
    words = split_command(command, "npm", "install")
    flags, operands, refused, mistakes = _read(words)
    typed = operands.pop(0) if operands else None
    name = _resolve(typed) if typed else ""
    if name == "build":  # npm has no such command, so it names a script.
        at = words.index("build")
        if words.count("build") == 1 or at == 0:
            words.insert(at, "run")
        name, operands = "run", ["build", *operands]

    last = dict(flags)
    only_prints = "true" in (last.get("usage"), last.get("version"), last.get("versions"))
    problems = [*_flag_problems(refused, name), *mistakes]
    if typed is None:
        if not only_prints and not problems:
            problems.append('command has no subcommand. Send for example "install" or "run build".')
    elif name not in npm.ALLOWED:
        # An unknown flag may have a value, which is then mistaken for the subcommand.
        if not refused or not words[0].startswith("-"):
            problems.insert(0, _command_problem(name or typed))
    else:
        problems[:0] = filter(None, [_operand_problem(name, operands, last)])

    if problems and safe_mode:
        raise InvalidToolCallError("\n".join([*problems, _LIFTED_BY]))
    if problems:
        return Invocation(
            (*words,), (*words,), name, (*operands,), uses_registry=name not in npm.SCRIPTS
        )

    if name == "init":
        flags.append(("yes", "true"))  # Nobody is there to answer its questions.
    argv = [*filter(None, [name]), *(f"--{flag}={value}" for flag, value in flags)]
    written = ("pack-destination", "workspace") if name == "init" else ("pack-destination",)
    read_only = only_prints or _is_read_only(name, operands)
    return Invocation(
        (*words,),
        (*argv, "--", *operands) if operands else (*argv,),
        name,
        (*operands,),
        last,
        folders=tuple(value for flag, value in flags if flag in written),
        read_only=read_only,
        runs_no_code=only_prints or (read_only and not _follows_paths(name, operands)),
        uses_registry=name in npm.USES_REGISTRY and not only_prints,
    )


def _read(words: list[str]) -> tuple[list[tuple[str, str]], list[str], list[str], list[str]]:
    """Return allowed flags, operands, refused flags, and sentences about bad values."""
    flags, refused, mistakes = [], [], []
    operands: list[str] = []
    rest = deque(words)
    while rest:
        word = rest.popleft()
        if re.fullmatch("--+", word):
            operands += rest
            break
        if word == "-" or not word.startswith("-"):
            operands.append(word)
            continue
        spelling, equals, attached = word.partition("=")
        *leading, final = _expand(spelling.lstrip("-"))
        for flag in (*leading, final + equals + attached):
            name, equals, value = flag.partition("=")
            switch = name.removeprefix("no-")
            if switch in npm.SWITCHES:
                if not equals:
                    value = rest.popleft() if rest and rest[0] in ("true", "false") else "true"
                if value in ("true", "false"):
                    flags.append((switch, str((value == "true") == (switch == name)).lower()))
                else:
                    mistakes.append(f"--{name} takes no value but true or false.")
            elif name in npm.OPTIONS:
                if not equals and rest and not rest[0].startswith("-"):
                    value, equals = rest.popleft(), "="
                if equals and not value.startswith("-"):
                    flags.append((name, value))
                else:
                    mistakes.append(f'--{name} needs a value that does not start with "-".')
            else:
                refused.append(f"--{name}" if name in npm.SHORTHANDS.values() else spelling)
    return flags, operands, refused, [*dict.fromkeys(mistakes)]


def _expand(flag: str) -> list[str]:
    if flag in npm.SHORTHANDS:
        return [npm.SHORTHANDS[flag]]
    # Letters combine, as in -DE. A full name such as "all" or "save" is never read that way.
    letters = [npm.SHORTHANDS.get(letter, "") for letter in flag]
    known = flag in npm.SWITCHES or flag in npm.OPTIONS
    return letters if flag and all(letters) and not known else [flag]


def _resolve(typed: str) -> str:
    """Follow npm's aliases, camel case and unique abbreviations. Return "" if it is unknown."""
    name = re.sub("[A-Z]", lambda capital: "-" + capital[0].lower(), typed)
    if name not in npm.ALLOWED:
        known = {*npm.ALLOWED, *npm.OTHERS, *npm.ALIASES} - {"build"}
        matches = [name] if name in known else [full for full in known if full.startswith(name)]
        name = matches[0] if len(matches) == 1 else ""
    return npm.ALIASES.get(name, name)


def _command_problem(name: str) -> str:
    if name in ("exec", "npx"):
        advice = "To run a program, use the shell tool, or add a script to package.json."
    elif name in npm.OTHERS:
        advice = ""
    else:
        advice = f'If it is a script, send "run {name:.60}".'
    allowed = ", ".join(sorted(npm.ALLOWED))
    return f'Safe mode does not allow "{name:.60}". Allowed: {allowed}, --version. {advice}'.strip()


def _flag_problems(refused: list[str], name: str) -> Iterator[str]:
    if not refused:
        return
    shown = [flag[:60] for flag in dict.fromkeys(refused)][:10]
    yield f"Safe mode does not allow {', '.join(shown)}."
    if {"--prefix", "--cwd"} & {*shown}:
        yield "To work in another folder of the project, use cwd."
    elif name in npm.SCRIPTS:
        yield 'A script\'s own flags go after "--", as in "run test -- --coverage".'
    allowed = " ".join(sorted(npm.SWITCHES | npm.OPTIONS))
    yield f"Allowed, in full or as npm's short forms such as -D: {allowed}."


def _operand_problem(name: str, operands: list[str], flags: dict[str, str]) -> str | None:
    action = operands[0] if operands else None
    if name == "init" and operands:
        return (
            'Safe mode does not allow "init" or "create" with an initializer, which is exec by '
            'another name. Send "init -y", then install what the project needs.'
        )
    if name == "config" and action not in ("get", "list", "ls"):
        return 'Safe mode allows only "config get" and "config list".'
    if name == "cache" and action not in ("clean", "ls", "verify"):
        return 'Safe mode allows only "cache clean", "cache ls" and "cache verify".'
    if name == "fund" and operands:
        return 'Safe mode allows "fund" only without a package, which would open a browser.'
    if name == "version" and operands and flags.get("git-tag-version") != "false":
        return "Safe mode allows a new version only with --no-git-tag-version."
    return None


def _is_read_only(name: str, operands: list[str]) -> bool:
    if name == "audit":
        return operands[:1] != ["fix"]
    if name == "pkg":
        return operands[:1] == ["get"]
    if name in ("run", "version"):
        return not operands
    return name in npm.REPORTS or name in ("config", "fund")


def _follows_paths(name: str, operands: list[str]) -> bool:
    """Whether a report may start git, or print a file from wherever a path or link leads."""
    if name == "view" and operands:
        return not _REGISTRY_SPEC.fullmatch(operands[0]) or operands[0].lower().endswith(_ARCHIVE)
    return name == "pkg"
