"""npm for AI agents, confined to one project."""

from ._job import npm_job
from ._tool import npm_tool

__all__ = ["npm_job", "npm_tool"]
