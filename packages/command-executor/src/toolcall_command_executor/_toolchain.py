"""What a confined program must read in order to run: the system, and the toolchains."""

import glob
import json
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping

import attrs

from ._environment import CERTIFICATE_VARIABLES, find_program, inside, resolve, within

if sys.platform == "darwin":
    _SYSTEM = """/usr /bin /sbin /etc /System/Library /System/Cryptexes /nix/store
        /System/Volumes/Preboot/Cryptexes /Library/Apple /Library/Developer /Library/Frameworks
        /Applications/Xcode.app /opt/homebrew /opt/local /var/db/timezone /var/select
        /var/db/dyld /var/db/xcode_select_link /var/run/resolv.conf"""
else:
    _SYSTEM = """/usr /bin /sbin /lib /lib32 /lib64 /etc /etc/resolv.conf /sys /nix/store /gnu/store
        /home/linuxbrew/.linuxbrew /var/lib/ca-certificates"""
# Only root could read these anyway, and confined code that runs as root should not.
_SYSTEM_SECRETS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private"
# Homebrew's services keep their data and sockets beside its programs.
_SERVICE_DATA = "/opt/homebrew/var /usr/local/var /home/linuxbrew/.linuxbrew/var"

# Version managers whose shims need the manager's own folder: its variable, and its usual place.
_MANAGERS = {
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "VOLTA_HOME": ".volta",
    "NODENV_ROOT": ".nodenv",
    "PHPENV_ROOT": ".phpenv",
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
}
# What a program in PREFIX/bin finds beside it. The rest of PREFIX may be anything.
_BESIDE_BIN = ("bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg")
_SETTINGS = ("etc", "ssl")
# The interpreters that a project's virtual environment may link to, although they are not on PATH.
_PYTHONS = {
    "UV_PYTHON_INSTALL_DIR": (".local/share/uv/python", ""),
    "PYENV_ROOT": (".pyenv", "versions"),
    "ASDF_DATA_DIR": (".asdf", "installs/python"),
    "MISE_DATA_DIR": (".local/share/mise", "installs/python"),
}
# The user's variables that tune a toolchain and hold no secret. The first kind names its files.
_PATH_VARIABLES = re.compile(r"PHPRC|(?:HERD_PHP_\d+_|PHP_)INI_SCAN_DIR|JAVA_HOME|GOROOT")
_PLAIN_VARIABLES = re.compile(
    r"COMPOSER_MEMORY_LIMIT|UV_THREADPOOL_SIZE|COREPACK_(?:ENABLE_\w+|INTEGRITY_KEYS)"
    r"|(?:PUPPETEER|PLAYWRIGHT)_SKIP_\w+|DO_NOT_TRACK|\w+_TELEMETRY_DISABLED"
)
_ADDRESS_VARIABLES = re.compile(
    r"COREPACK_NPM_REGISTRY|PIP_INDEX_URL|UV_(?:INDEX_URL|DEFAULT_INDEX)|PLAYWRIGHT_DOWNLOAD_HOST"
    r"|YARN_REGISTRY|BUN_CONFIG_REGISTRY"
)
# Not `--require` and the like, which name files that the sandbox hides.
_NODE_OPTION = re.compile(
    r"--(?:max[-_](?:old|semi)[-_]space[-_]size(?:-percentage)?|max-http-header-size"
    r"|stack-trace-limit|dns-result-order|disable-warning)[= ][\w.]+"
    r"|--(?:openssl-legacy-provider|use-(?:openssl|system|bundled)-ca|enable-source-maps"
    r"|no-warnings|no-deprecation|experimental-vm-modules)(?!\S)"
)
# Test browsers: the variable that moves their folder, its usual name in the user's cache folder,
# and the pattern of one installed version.
_BROWSERS = {
    "PLAYWRIGHT_BROWSERS_PATH": ("ms-playwright", "*-*"),
    "CYPRESS_CACHE_FOLDER": ("Cypress", "[0-9]*"),
    "PUPPETEER_CACHE_DIR": ("puppeteer", "*/*-*"),
}
_SYSTEM_BROWSERS = (
    "/opt/google/chrome",
    "/opt/microsoft/msedge",
    "/Applications/Google Chrome.app",
)


@attrs.define
class Toolchain:
    """Paths to read, and what toolchains need once HOME is another folder."""

    search_path: str
    paths: list[str] = attrs.Factory(list)
    env: dict[str, str] = attrs.Factory(dict)
    home_files: dict[str, str] = attrs.Factory(dict)
    home_links: dict[str, str] = attrs.Factory(dict)


def system_paths() -> list[str]:
    """Return the system's folders, which every confined program may read."""
    return [path for path in _SYSTEM.split() if os.path.exists(path)]


def system_secrets() -> list[str]:
    """Return the real paths that stay closed inside the system's folders."""
    paths = _SERVICE_DATA.split() + (_SYSTEM_SECRETS.split() if os.geteuid() == 0 else [])
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]


def find_toolchain(
    program: str, others: Iterable[str], env: Mapping[str, str], root: str
) -> Toolchain:
    """Look at the host's PATH, at the program, and at the others that it may start.

    Nothing in the project has a say.
    """
    home = os.path.realpath(os.path.expanduser("~"))
    system = system_paths()
    entries = [entry for entry in env["PATH"].split(os.pathsep) if os.path.isabs(entry)]
    beside = os.path.dirname(program)
    if beside not in entries and _needs_its_own_folder(program, root):
        entries.insert(0, beside)
    found = Toolchain(os.pathsep.join(entries) if beside in entries[:1] else env["PATH"])
    _add_users_variables(found)
    _add_version_managers(found, entries, home, root)
    for entry in entries:
        if not any(within(entry, folder) for folder in (*system, *found.paths)):
            # At home, a `bin` may be any project's, with its keys and settings beside it.
            is_conda = os.path.isdir(os.path.join(os.path.dirname(entry), "conda-meta"))
            at_home = within(os.path.realpath(entry), home)
            found.paths += _installation(entry, home, settings=is_conda or not at_home)
    # A link on PATH can lead to an installation that is not beside it, as those of pipx do.
    named = filter(None, (find_program(name, root) for name in others if "/" not in name))
    for each in (program, *(other for other in named if not _in_system(other, system))):
        for file in _with_interpreter(each, found.search_path, root):
            found.paths.append(file)
            if not _in_system(file, system):
                found.paths += _installation_of(file, home, is_main=each == program)
    for variable, (usual, inner) in _PYTHONS.items():
        found.paths.append(os.path.join(os.environ.get(variable) or f"{home}/{usual}", inner))
    found.paths += (env[name] for name in CERTIFICATE_VARIABLES if name in env)
    found.paths = _openable(found.paths, root)
    return found


def _add_version_managers(found: Toolchain, entries: list[str], home: str, root: str) -> None:
    """Open the folder of each version manager whose shims are among the entries of PATH."""
    for variable, usual in _MANAGERS.items():
        folder = os.path.abspath(os.environ.get(variable) or os.path.join(home, usual))
        if any(within(entry, folder) for entry in entries):
            found.paths.append(folder)
            found.env[variable] = folder
    if "MISE_DATA_DIR" in found.env:
        found.home_files[".config/mise/config.toml"] = _mise_versions(home)
        found.env["MISE_TRUSTED_CONFIG_PATHS"] = root
    versions = os.path.join(home, ".tool-versions")
    if found.env.keys() & _MANAGERS and os.path.exists(versions):
        found.paths.append(versions)
        found.home_links[".tool-versions"] = versions
    if f"{home}/.cargo/bin" in entries:
        found.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME") or f"{home}/.rustup"
        found.paths.append(found.env["RUSTUP_HOME"])


def _in_system(path: str, system: list[str]) -> bool:
    real = resolve(path)[0]
    return any(within(real, folder) for folder in system)


def _installation_of(file: str, home: str, *, is_main: bool) -> list[str]:
    """Return the folders that a program needs, given where its file really lies."""
    real = resolve(file)[0]
    package, modules, _ = real.partition("/node_modules/")
    if modules:
        return [f"{package}/node_modules"]
    if os.path.basename(os.path.dirname(real)) != "bin":
        return []
    return _installation(os.path.dirname(real), home, settings=is_main or not within(real, home))


def add_browsers(found: Toolchain, root: str) -> None:
    """Offer each installed test browser, read-only, in a private cache that can take more."""
    caches = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    for variable, (name, pattern) in _BROWSERS.items():
        usual = os.environ.get("XDG_CACHE_HOME") or caches
        base = os.path.expanduser("~/.cache" if name == "puppeteer" else usual)
        folder = os.environ.get(variable) or f"{base}/{name}"
        # Playwright's "0" keeps its browsers inside node_modules.
        found.env[variable] = folder if folder == "0" else f"~/.cache/{name}"
        for version in glob.glob(pattern, root_dir=folder) if os.path.isdir(folder) else ():
            for path in _openable([f"{folder}/{version}"], root):
                found.paths.append(path)
                found.home_links[f".cache/{name}/{version}"] = path
    # An install would try to remove the versions that this project does not use.
    found.env["PLAYWRIGHT_SKIP_BROWSER_GC"] = "1"
    found.paths += _openable(_SYSTEM_BROWSERS, root)


def _openable(paths: Iterable[str], root: str) -> list[str]:
    """Keep the paths that exist and that hold no more than a toolchain."""
    wide = (os.path.realpath(os.path.expanduser("~")), root, "/tmp")
    kept = []
    for path in dict.fromkeys(paths):
        if os.path.isabs(path) and os.path.exists(path):
            real, links = resolve(path)
            is_projects = any(within(step, root) for step in (real, *links))
            if not is_projects and not any(within(folder, real) for folder in wide):
                kept.append(os.path.normpath(path))
    return kept


def _add_users_variables(found: Toolchain) -> None:
    for name in os.environ:
        if _PATH_VARIABLES.fullmatch(name):
            found.env[name] = os.environ[name]
            found.paths += os.environ[name].split(os.pathsep)
        elif _PLAIN_VARIABLES.fullmatch(name):
            found.env[name] = os.environ[name]
        elif _ADDRESS_VARIABLES.fullmatch(name):
            found.env[name] = re.sub("//[^/]*@", "//", os.environ[name])
    options = _NODE_OPTION.findall(os.environ.get("NODE_OPTIONS", ""))
    if options:
        found.env["NODE_OPTIONS"] = " ".join(options)


def _needs_its_own_folder(program: str, root: str) -> bool:
    """Whether the program is a script whose interpreter lies beside it, as with nvm's npm."""
    names = [word for word in _first_line(program, root) if "/" not in word]
    return any(shutil.which(name, path=os.path.dirname(program)) for name in names)


def _installation(folder: str, home: str, *, settings: bool) -> list[str]:
    """Return a folder of programs, and what they need beside it if it is a `bin`."""
    prefix, name = os.path.split(folder)
    if name != "bin" or os.path.realpath(prefix) == home:
        return [folder]
    if os.path.realpath(prefix) == f"{home}/.local":  # Its `share` holds every program's data.
        return [folder, f"{prefix}/lib"]
    names = _BESIDE_BIN + _SETTINGS if settings else _BESIDE_BIN
    return [os.path.join(prefix, name) for name in names]


def _with_interpreter(program: str, path: str, root: str) -> Iterator[str]:
    if not inside(program, root):
        yield program
    yield from filter(None, (shutil.which(word, path=path) for word in _first_line(program, root)))


def _first_line(program: str, root: str) -> list[str]:
    """Return the first two words of a script's `#!` line."""
    if inside(program, root):
        return []  # Its first line could name any file.
    try:
        with open(program, "rb") as file:
            line = file.readline(256)
    except OSError:
        return []
    return os.fsdecode(line[2:]).split()[:2] if line.startswith(b"#!") else []


def _mise_versions(home: str) -> str:
    """Return the user's default versions, without the `[env]` table that may hold tokens."""
    import tomllib

    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    try:
        with open(f"{config}/mise/config.toml", "rb") as file:
            tools = tomllib.load(file).get("tools", {})
    except OSError, ValueError:
        return ""
    versions = {name: v.get("version") if isinstance(v, dict) else v for name, v in tools.items()}
    return "[tools]\n" + "".join(
        f"{json.dumps(k)} = {json.dumps(v)}\n" for k, v in versions.items()
    )
