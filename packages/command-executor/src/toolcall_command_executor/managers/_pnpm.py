"""pnpm: the user's settings, and a private store at the path of the user's own.

pnpm records its store's path in `node_modules` and refuses to go on with another. So the sandbox
shows a private folder at that very path: the person and the agent can take turns, and the store
that the person's other projects share stays out of reach. Where no sandbox can do that, as on
macOS, the record names the private store for the length of an install.
"""

import contextlib
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from .._environment import inside, within
from .._executor import Executor
from . import npm
from ._files import MALFORMED, config_home, is_malformed, only, read_table, without_login

# pnpm 10 reads these from INI files. Later versions read them, in camel case, from config.yaml.
_CARRIED = npm.names("""
    auto-install-peers block-exotic-subdeps dedupe-peer-dependents engine-strict hoist
    hoist-pattern ignore-dep-scripts ignore-pnpmfile ignore-scripts manage-package-manager-versions
    minimum-release-age minimum-release-age-exclude minimum-release-age-strict node-linker
    public-hoist-pattern resolution-mode save-exact save-prefix shamefully-hoist strict-dep-builds
    strict-peer-dependencies trust-policy trust-policy-exclude virtual-store-dir-max-length
""")
_RECORD = "node_modules/.modules.yaml"
_INSTALLS = re.compile(
    r"\bpnpm\b[^\n;&|]{0,200}\s(?:add|i|install|remove|rm|uninstall|up|update|upgrade|dedupe"
    r"|prune|rebuild|link|unlink|fetch|patch-commit|approve-builds)(?![^\s;&|)])"
)
_RECORDED_STORE = re.compile(rb"""storeDir"?: ["']?(/.*)/v\d+["']?,?\r?$""", re.MULTILINE)


def settings() -> dict[str, Any]:
    """Return the user's settings that carry over, with `store-dir`, named as in an INI file."""
    found: dict[str, Any] = npm.read_file(npm.user_file())
    own: dict[str, Any] = npm.read_file(_folder() / "rc") | npm.read_file(_folder() / "auth.ini")
    for key, value in read_table(_folder() / "config.yaml").items():
        if key == "registries" and isinstance(value, dict):
            names = {name: f"{name}:registry" for name in value if str(name).startswith("@")}
            names["default"] = "registry"
            own |= {names[name]: url for name, url in value.items() if name in names}
        else:
            own[re.sub("[A-Z]", lambda capital: "-" + capital[0].lower(), str(key))] = value
    for name, text in os.environ.items():
        prefix, _, key = name.lower().partition("_config_")
        if prefix in ("npm", "pnpm") and text:
            (own if prefix == "pnpm" else found)[key.replace("_", "-")] = text
    # The registries that npm knows too reach pnpm through the private .npmrc.
    registries = {key: without_login(url) for key, url in own.items() if key.endswith("registry")}
    return only(found | own, _CARRIED | {"store-dir"}) | registries


def home_files(own: dict[str, Any], store: str) -> dict[str, str]:
    """Return pnpm's files for the private home folder, for `XDG_CONFIG_HOME=~/.config`."""
    # Under CI=true pnpm would refuse to update the lock file, which is not what the person gets.
    own = own | {"store-dir": store, "frozen-lockfile": False, "update-notifier": False}
    as_text = {key: _as_text(value) for key, value in own.items()}
    registries = {key: value for key, value in as_text.items() if key.endswith("registry")}
    table = {
        re.sub("-(.)", lambda letter: letter[1].upper(), key): _typed(value)
        for key, value in own.items()
        if key not in registries and key != "frozen-lockfile"
    }
    is_broken = is_malformed(_folder() / "config.yaml")
    return {
        ".config/pnpm/rc": npm.as_file(as_text),
        ".config/pnpm/auth.ini": npm.as_file(registries),
        ".config/pnpm/config.yaml": MALFORMED if is_broken else json.dumps(table, default=str),
    }


class Store:
    """The store of one run.

    Attributes:
        users: The store that the person's own pnpm uses for the run's folders.
        in_sandbox: The path at which the run finds its private one.
    """

    def __init__(self, executor: Executor, own: dict[str, Any], folders: list[Path]) -> None:
        self._root = executor.root.trusted
        self._folders = folders
        root, private = executor.root.path, str(executor.folders.of_all_projects)
        # Project code can write a record, so one counts only if it names a store that exists.
        real = (s for s in self._recorded().values() if any(Path(s).glob("v*/files")))
        recorded = next((store for store in real if not within(store, private)), None)
        self.users = self.in_sandbox = recorded or _default_store(own, root)
        if not executor.has_lasting_paths and not inside(self.users, str(root)):
            self.in_sandbox = str(executor.folders.in_place_of(self.users))

    def enter(self, command_line: str) -> None:
        """Make sure that an install accepts the private store."""
        # pnpm's own folder may be on PATH, and so read-only. Then the store's place must exist.
        if os.path.dirname(self.users) in os.get_exec_path():
            with contextlib.suppress(OSError):
                os.mkdir(self.users)
        if _INSTALLS.search(command_line):
            self._rewrite(self.users, self.in_sandbox)

    def leave(self) -> None:
        """Name the person's store in each record that names the private one."""
        self._rewrite(self.in_sandbox, self.users)

    def _recorded(self) -> dict[Path, str]:
        stores = {}
        for folder in self._folders:
            with contextlib.suppress(OSError):
                found = _RECORDED_STORE.search(self._root.read(folder / _RECORD, 64 << 20))
                if found and b"\0" not in found[1]:
                    stores[folder] = os.path.normpath(os.fsdecode(found[1]))
        return stores

    def _rewrite(self, old: str, new: str) -> None:
        for folder, store in self._recorded().items() if old != new else ():
            if store == old:
                record = self._root.read(folder / _RECORD)
                changed = record.replace(os.fsencode(f"{old}/v"), os.fsencode(f"{new}/v"))
                self._root.write(folder / _RECORD, changed)


def _default_store(own: dict[str, Any], root: Path) -> str:
    """Choose a store as pnpm's `getStorePath` does."""
    if own.get("store-dir"):
        return os.path.normpath(root / os.path.expanduser(str(own["store-dir"])))
    if os.environ.get("PNPM_HOME"):
        usual = Path(os.environ["PNPM_HOME"], "store")
    elif os.environ.get("XDG_DATA_HOME"):
        usual = Path(os.environ["XDG_DATA_HOME"], "pnpm/store")
    else:
        data = "~/Library" if sys.platform == "darwin" else "~/.local/share"
        usual = Path(os.path.expanduser(data), "pnpm/store")
    device = root.stat().st_dev
    if (
        next(path for path in (usual, *usual.parents) if os.path.exists(path)).stat().st_dev
        == device
    ):
        return str(usual)
    # Hard links cannot cross file systems, so pnpm takes the highest folder that it can write.
    above = [path for path in (root, *root.parents) if path.stat().st_dev == device]
    top = next((path for path in reversed(above) if os.access(path, os.W_OK)), root)
    return str(usual if top == root else top / ".pnpm-store")


def _folder() -> Path:
    if sys.platform == "darwin" and not os.environ.get("XDG_CONFIG_HOME"):
        return Path(os.path.expanduser("~/Library/Preferences/pnpm"))
    return config_home() / "pnpm"


def _as_text(value: Any) -> npm.Value:
    if isinstance(value, list):
        return [str(item) for item in value]
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _typed(value: Any) -> Any:
    """Give the text of an INI file the type that YAML needs."""
    is_literal = isinstance(value, str) and re.fullmatch(r"true|false|0|[1-9]\d*", value)
    return json.loads(value) if is_literal else value
