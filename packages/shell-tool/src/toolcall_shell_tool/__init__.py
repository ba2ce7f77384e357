"""A shell for AI agents, confined to one project."""

from ._job import shell_job
from ._tool import shell

__all__ = ["shell", "shell_job"]
