"""Keep npm from changing a project that is not npm's own to install."""

import os
import shlex
from pathlib import Path

from toolcall_command_executor.managers import LOCK_FILES, Manager, workspace_above
from toolcall_spi import InvalidToolCallError

from ._parser import Invocation
from ._vocabulary import INSTALLS

# The nearest command of each manager, where it is not simply npm's own word.
_COMMANDS = {
    "pnpm": {"ci": "install --frozen-lockfile", "uninstall": "remove", "audit": "audit --fix"},
    "yarn": {"ci": "install --immutable", "uninstall": "remove", "update": "up", "prune": "install"}
    | {"audit": "npm audit"},
    "yarn 1": {"ci": "install --frozen-lockfile", "uninstall": "remove", "update": "upgrade"}
    | {"dedupe": "install", "prune": "install", "rebuild": "install --force"},
    "bun": {"ci": "install --frozen-lockfile", "uninstall": "remove", "dedupe": "install"}
    | {"prune": "install", "rebuild": "install --force"},
}
_SAVE_FLAGS = {"save-dev": "-D", "save-exact": "-E"}


def changes_dependencies(call: Invocation) -> bool:
    """Whether the command would write a lock file or `node_modules`."""
    if call.read_only or call.flags.get("dry-run") == "true" or call.name == "find-dupes":
        return False
    return call.name in INSTALLS or call.name in ("audit", "link", "shrinkwrap")


def refuse_other_manager(call: Invocation, manager: Manager, *, has_shell: bool) -> None:
    """Raise `InvalidToolCallError` with the other manager's command for the same purpose."""
    how = "Run this with the shell tool" if has_shell else "Ask the user to run"
    raise InvalidToolCallError(
        f"This project uses {manager.name} ({manager.evidence}), so npm would ignore its locked "
        f"versions or damage its files. Nothing was changed. {how}: {_equivalent(call, manager)}"
    )


def refuse_nested_lock(root: Path) -> None:
    """Raise `InvalidToolCallError` if a workspace above the root locks its dependencies."""
    workspace = None if _has_lock(root) else workspace_above(root)
    if workspace and _has_lock(workspace):
        raise InvalidToolCallError(
            f"The project root is one package of the workspace {workspace.name!r}, whose lock file "
            "the sandbox hides. An install here would ignore it and leave a second one, so nothing "
            "was changed. The operator can choose the repository as the root."
        )


def _has_lock(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in LOCK_FILES)


def _equivalent(call: Invocation, manager: Manager) -> str:
    name = {"install-test": "install", "install-ci-test": "ci"}.get(call.name, call.name)
    packages = () if name in ("audit", "ci") else call.operands
    dialect = "yarn 1" if manager.is_yarn_1 else manager.name
    words = _COMMANDS[dialect].get(name, name).split()
    if name == "install" and packages:
        saving = [flag for key, flag in _SAVE_FLAGS.items() if call.flags.get(key) == "true"]
        words = ["add", *saving]
    if dialect == "yarn" and name == "update" and not packages:
        packages = ("*",)
    workspace = call.flags.get("workspace")
    if workspace and manager.name == "yarn":
        words = ["workspace", workspace, *words]
    elif workspace:
        words += ["--filter", workspace]
    return shlex.join([manager.name, *words, *packages])[:500]
