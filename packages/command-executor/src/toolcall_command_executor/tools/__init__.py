"""What every tool that runs a program needs from a toolbox.

This is the one part of the package that imports toolcall-spi, which a tool's own package depends
on. The rest works without it.
"""

from ._factory import PROJECT_SETTINGS, job_settings, program_factory
from ._job_tool import JobArguments, JobPlan, JobRunner
from ._programs import FolderError, ProgramCall, Programs, SetupError, call_timeout, tool_errors
from ._words import split_command

__all__ = [
    "PROJECT_SETTINGS",
    "FolderError",
    "JobArguments",
    "JobPlan",
    "JobRunner",
    "ProgramCall",
    "Programs",
    "SetupError",
    "call_timeout",
    "job_settings",
    "program_factory",
    "split_command",
    "tool_errors",
]
