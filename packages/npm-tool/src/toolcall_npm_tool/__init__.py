"""npm for AI agents, confined to one project."""

from ._job import NpmJobArguments, npm_job
from ._settings import NpmJobSettings, NpmSettings
from ._tool import NpmArguments, npm_tool

__all__ = [
    "NpmArguments",
    "NpmJobArguments",
    "NpmJobSettings",
    "NpmSettings",
    "npm_job",
    "npm_tool",
]
