"""Find out which registries the user's own package managers use.

They are asked outside the project and with the user's own settings, so a mirror works without a
setting of ours, and nothing that project code can write adds a host. Asking takes a fifth of a
second or more, so it is done only when an unknown host is wanted, and the answer is kept until
the user's settings change.
"""

import contextlib
import os
import re
import subprocess
import threading
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import urlsplit

import attrs

from .._environment import find_program, inside, search_path
from .rules import Rule, plain_host

_URL = re.compile(r"""https?://[^\s"'<>,()]+""")
_PROXY_SETTING = re.compile(r'[\s"]*(?:\w+_)?(?:https?[-_]?)?proxy\W', re.IGNORECASE)
_NO_REGISTRY = re.compile(r"(?:^|\s)[#;].*|init.author.*", re.IGNORECASE)
_NPM_SETTING = r'(?i)^\s*"[^"]*(registry|mirror|binary.(host|site)|disturl|proxy)[^"]*"\s*:'
_NPM_FILES = (
    *("~/.npmrc", "$NPM_CONFIG_USERCONFIG", "$npm_config_userconfig", "/etc/npmrc"),
    *("$NPM_CONFIG_GLOBALCONFIG", "$npm_config_globalconfig", "$PREFIX/etc/npmrc"),
)
_QUIET = {
    "COLUMNS": "1000",  # Keeps a line of help in one piece.
    "COREPACK_ENABLE_NETWORK": "0",
    "COREPACK_ENABLE_AUTO_PIN": "0",
    "NO_COLOR": "1",
    "npm_config_logs_dir": os.devnull,
    "npm_config_update_notifier": "false",
}


@attrs.frozen
class _Manager:
    """How to learn one package manager's registries.

    Attributes:
        names: The names of its program.
        questions: Its arguments for each question. With none, only its files count.
        lines: Matches those lines of an answer whose URLs count.
        files: Its settings. `$CONFIG` is the user's folder for those, `$PREFIX` is npm's
            installation, and any other name after `$` is a variable.
        variables: How the names of its variables start, in lower case.
    """

    names: tuple[str, ...]
    questions: tuple[str, ...]
    lines: str
    files: tuple[str, ...]
    variables: tuple[str, ...]


_MANAGERS = (
    _Manager(("npm",), ("config list --json",), _NPM_SETTING, _NPM_FILES, ("npm_config_",)),
    # Composer and Bun cannot be asked without a project, or without writing to the home folder.
    _Manager(
        ("composer",),
        (),
        "",
        ("$COMPOSER_HOME/config.json", "~/.composer/config.json", "$CONFIG/composer/config.json"),
        (),
    ),
    _Manager(
        ("bun",), (), "", ("~/.bunfig.toml", "$CONFIG/.bunfig.toml"), ("bun_config_registry",)
    ),
    # These mirrors are set by a variable, which confined programs are given too.
    _Manager((), (), "", (), ("corepack_npm_registry", "playwright_download_host")),
    _Manager(
        ("pnpm",),
        ("config list --json",),
        _NPM_SETTING,
        (
            *_NPM_FILES,
            "$CONFIG/pnpm/rc",
            "$CONFIG/pnpm/config.yaml",
            "~/Library/Preferences/pnpm/rc",
        ),
        ("npm_config_", "pnpm_config_"),
    ),
    _Manager(
        ("yarn",),
        ("config get registry", "config get npmRegistryServer"),
        "^https?:",
        (*_NPM_FILES, "~/.yarnrc", "~/.yarnrc.yml"),
        ("npm_config_", "yarn_"),
    ),
    _Manager(
        ("pip", "pip3"),
        ("config list", "download --help --isolated"),
        r"index-url|find-links=",
        ("$PIP_CONFIG_FILE", "$CONFIG/pip/pip.conf", "~/.pip/pip.conf", "/etc/pip.conf"),
        ("pip_",),
    ),
    _Manager(
        ("uv",),
        ("pip install --help",),
        r"default package index",
        ("$CONFIG/uv/uv.toml",),
        ("uv_",),
    ),
)

# Shared by every project of this process, since an answer depends only on what is in its key.
_answers: dict[object, list[str]] = {}
_asking = threading.Lock()


@attrs.frozen
class Found:
    """A registry, or a proxy through which a package manager is set to reach its registries."""

    rule: Rule
    proxy_url: str | None = None


class Registries:
    """The user's registries, as seen from outside one project. Any thread may use it."""

    def __init__(self, root: str | None, *, enabled: bool = True) -> None:
        self._root = root
        self._managers = _MANAGERS if enabled else ()
        self._programs: dict[str, str] = {}

    def consider(self, program: str) -> None:
        """Ask this program, if it is a package manager, in place of the one on PATH."""
        name = os.path.basename(program)
        if any(name in manager.names for manager in _MANAGERS) and not inside(program, self._root):
            self._programs[name] = program

    def all(self) -> Iterator[Found]:
        """Yield every one. A package manager is asked only when its turn comes."""
        yield from self.in_settings()
        for manager in self._managers:
            yield from found_in(self._answer(manager))

    def in_settings(self) -> Iterator[Found]:
        """Yield those that the user's files and variables spell out, which is quick.

        These are needed besides the answers, since npm hides a URL that holds a password.
        """
        return found_in(self._settings(self._managers))

    def _settings(self, managers: Sequence[_Manager]) -> list[str]:
        """Return the lines of the managers' files, and their variables as more lines."""
        patterns = dict.fromkeys(pattern for manager in managers for pattern in manager.files)
        prefixes = tuple(prefix for manager in managers for prefix in manager.variables)
        names = [name for name in _variable_names() if name.lower().startswith(prefixes)]
        texts = [f"{name}={os.environ.get(name)}" for name in names]
        files = [path for path in self._paths(patterns) if os.path.isfile(path)]
        texts += (os.path.expandvars(_read(file)) for file in files if not inside(file, self._root))
        return "\n".join(texts).replace("\\/", "/").splitlines()  # PHP writes "\/" in JSON.

    def _answer(self, manager: _Manager) -> list[str]:
        program = self._program(manager.names) if manager.questions else None
        if program is None:
            return []
        # Where the project holds the user's settings, the manager is asked as if there were none.
        is_exposed = any(inside(path, self._root) for path in self._paths(manager.files))
        places = dict.fromkeys(("HOME", "XDG_CONFIG_HOME"), os.devnull) if is_exposed else {}
        key = (program, os.environ.get("HOME"), is_exposed, hash(tuple(self._settings([manager]))))
        if key not in _answers:
            with _asking:
                if key not in _answers:
                    output = _ask(program, manager.questions, self._environment() | places)
                    if output is None:
                        return []
                    _answers[key] = [line for line in output if re.search(manager.lines, line)]
        return _answers[key]

    def _program(self, names: tuple[str, ...]) -> str | None:
        found = (self._programs.get(name) or find_program(name, self._root) for name in names)
        return next(filter(None, found), None)

    def _paths(self, patterns: Iterable[str]) -> Iterator[str]:
        """Yield the absolute path that each pattern of `_Manager.files` stands for, if any."""
        for pattern in patterns:
            first, slash, rest = pattern.partition("/")
            start = self._expand(first)
            if start is not None and os.path.isabs(start + slash + rest):
                yield start + slash + rest

    def _expand(self, word: str) -> str | None:
        if word == "$CONFIG":
            return os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        if word == "$PREFIX":
            npm = self._program(("npm",))
            return npm and os.path.dirname(os.path.dirname(npm))
        return os.environ.get(word[1:]) if word.startswith("$") else os.path.expanduser(word)

    def _environment(self) -> dict[str, str]:
        """Return the user's variables, without those through which the project could answer."""
        env = {name: os.environ.get(name, "") for name in _variable_names()}
        env = {name: value for name, value in env.items() if not self._leads_inside(value)}
        return env | _QUIET | {"PATH": os.pathsep.join(search_path(self._root))}

    def _leads_inside(self, value: str) -> bool:
        return any(inside(path, self._root) for path in re.findall(r"(?<![^\s:=])/[^:]*", value))


def rule_for(url: str) -> Rule | None:
    """Return the host and port of a URL, or None if it has none that a rule can name."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        host = plain_host(parts.hostname or "")
        if host:
            return Rule(host, parts.port or (443 if parts.scheme == "https" else 80))
    return None


def found_in(lines: Iterable[str]) -> Iterator[Found]:
    """Yield what the URLs in lines of settings name, but for comments and an author's home page."""
    for line in lines:
        for url in _URL.findall(_NO_REGISTRY.sub("", line)):
            rule = rule_for(url)
            if rule:
                yield Found(rule, url if _PROXY_SETTING.match(line) else None)


def _variable_names() -> list[str]:
    # If `npx` or `npm run` started this process, it put the project's .npmrc in its variables.
    exported = ("npm_",) if "npm_command" in os.environ else ()
    return [name for name in list(os.environ) if not name.startswith(exported)]


def _ask(program: str, questions: tuple[str, ...], env: dict[str, str]) -> list[str] | None:
    """Return the lines that a program answers, or None if it is worth asking again later."""
    lines = []
    for question in questions:
        try:
            answer = subprocess.run(
                [program, *question.split()],
                cwd="/",
                env=env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=20,
                check=False,
            )
        except OSError, subprocess.TimeoutExpired:
            return None
        lines += answer.stdout.splitlines()
    return lines


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read(1024 * 1024)
    except OSError:
        return ""
