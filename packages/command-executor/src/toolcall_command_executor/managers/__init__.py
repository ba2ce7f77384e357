"""The user's package manager settings, made fit for a sandbox that cannot read their home."""

from . import composer, npm
from ._projects import LOCK_FILES, Manager, folders_up, manager_of, workspace_above
from ._setup import PackageManagers, Prepared, hook_notes, npm_variables

__all__ = [
    "LOCK_FILES",
    "Manager",
    "PackageManagers",
    "Prepared",
    "composer",
    "folders_up",
    "hook_notes",
    "manager_of",
    "npm",
    "npm_variables",
    "workspace_above",
]
