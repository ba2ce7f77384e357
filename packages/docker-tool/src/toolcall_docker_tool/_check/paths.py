"""Keep host paths inside the project."""

import os

from .._files import ProjectFiles, within
from .._findings import Allowances, Findings


def permitted_path(
    path: str, files: ProjectFiles, allowed: Allowances, *, writes: bool = False
) -> str | None:
    """Return the real form of an absolute path, if it is in the project or the operator allows it.

    A link in the project is the model's to change, so it is its target that must be allowed.
    """
    real = files.resolve(path)
    if real is not None:
        return real
    target = _outside_target(path, files)
    if f"path={target}" in allowed or (not writes and f"path={target}:ro" in allowed):
        return target
    return None


def check_path(
    where: str, path: str, files: ProjectFiles, findings: Findings, *, writes: bool = False
) -> str | None:
    """Return what `permitted_path` does, and record a finding if that is None."""
    real = permitted_path(path, files, findings.allowed, writes=writes)
    if real is None:
        path = os.path.normpath(path)
        verb = "leads" if within(path, files.root) else "is"
        entry = f"path={_outside_target(path, files)}{'' if writes else ':ro'}"
        findings.add(where, f"{path} {verb} outside the project", entry)
    return real


def _outside_target(path: str, files: ProjectFiles) -> str:
    path = os.path.normpath(path)
    return os.path.realpath(path) if within(path, files.root) else path
