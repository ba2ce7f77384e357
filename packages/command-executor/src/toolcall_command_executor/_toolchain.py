"""What a confined program must read in order to run: the system, and the toolchains."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping

import attrs

from ._environment import CERTIFICATE_VARIABLES, inside, resolve, within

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


@attrs.define
class Toolchain:
    """Paths to read, and what version managers need once HOME is another folder."""

    paths: list[str] = attrs.Factory(list)
    env: dict[str, str] = attrs.Factory(dict)
    home_files: dict[str, str] = attrs.Factory(dict)
    home_links: dict[str, str] = attrs.Factory(dict)


def system_paths() -> list[str]:
    return [path for path in _SYSTEM.split() if os.path.exists(path)]


def system_secrets() -> list[str]:
    paths = _SERVICE_DATA.split() + (_SYSTEM_SECRETS.split() if os.geteuid() == 0 else [])
    return [os.path.realpath(path) for path in paths if os.path.exists(path)]


def find_toolchain(program: str, env: Mapping[str, str], root: str) -> Toolchain:
    """Look at the host's PATH and at the program. Nothing in the project has a say."""
    home = os.path.realpath(os.path.expanduser("~"))
    system = system_paths()
    entries = [entry for entry in env["PATH"].split(os.pathsep) if os.path.isabs(entry)]
    found = Toolchain()

    for variable, usual in _MANAGERS.items():
        folder = os.path.abspath(os.environ.get(variable) or os.path.join(home, usual))
        if any(within(entry, folder) for entry in entries):
            found.paths.append(folder)
            found.env[variable] = folder
    if "MISE_DATA_DIR" in found.env:
        found.home_files[".config/mise/config.toml"] = _mise_versions(home)
        found.env["MISE_TRUSTED_CONFIG_PATHS"] = root
    if found.env and os.path.exists(versions := os.path.join(home, ".tool-versions")):
        found.paths.append(versions)
        found.home_links[".tool-versions"] = versions
    if f"{home}/.cargo/bin" in entries:
        found.env["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME") or f"{home}/.rustup"
        found.paths.append(found.env["RUSTUP_HOME"])

    for entry in entries:
        if not any(within(entry, folder) for folder in (*system, *found.paths)):
            # At home, a `bin` may be any project's, with its keys and settings beside it.
            is_conda = os.path.isdir(os.path.join(os.path.dirname(entry), "conda-meta"))
            at_home = within(os.path.realpath(entry), home)
            found.paths += _installation(entry, home, settings=is_conda or not at_home)
    for file in _with_interpreter(program, env["PATH"], root):
        real = resolve(file)[0]
        found.paths.append(file)
        if any(within(real, folder) for folder in system):
            continue
        package, modules, _ = real.partition("/node_modules/")
        if modules:
            found.paths.append(package + "/node_modules")
        elif os.path.basename(os.path.dirname(real)) == "bin":
            found.paths += _installation(os.path.dirname(real), home, settings=True)
    found.paths += (env[name] for name in CERTIFICATE_VARIABLES if name in env)
    found.paths = [
        path
        for path in dict.fromkeys(found.paths)
        if os.path.isabs(path)
        and os.path.exists(path)
        and not inside(path, root)
        # A folder that holds the home folder or the project holds much else too.
        and not any(within(wide, resolve(path)[0]) for wide in (home, root, "/tmp"))
    ]
    return found


def _installation(folder: str, home: str, *, settings: bool) -> list[str]:
    prefix, name = os.path.split(folder)
    if name != "bin" or os.path.realpath(prefix) == home:
        return [folder]
    if os.path.realpath(prefix) == f"{home}/.local":  # its `share` is every application's data
        return [folder, f"{prefix}/lib"]
    names = _BESIDE_BIN + _SETTINGS if settings else _BESIDE_BIN
    return [os.path.join(prefix, name) for name in names]


def _with_interpreter(program: str, path: str, root: str) -> Iterator[str]:
    if inside(program, root):
        return  # its first line could name any file
    yield program
    try:
        with open(program, "rb") as file:
            line = file.readline(256)
    except OSError:
        return
    if line.startswith(b"#!"):
        for word in os.fsdecode(line[2:]).split()[:2]:
            if interpreter := shutil.which(word, path=path):
                yield interpreter


def _mise_versions(home: str) -> str:
    """Return the user's default versions, without the `[env]` table that may hold tokens."""
    import tomllib

    config = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    try:
        with open(f"{config}/mise/config.toml", "rb") as file:
            tools = tomllib.load(file).get("tools", {})
    except (OSError, ValueError):
        return ""
    versions = {name: v.get("version") if isinstance(v, dict) else v for name, v in tools.items()}
    return "[tools]\n" + "".join(
        f"{json.dumps(k)} = {json.dumps(v)}\n" for k, v in versions.items()
    )
