"""Run a program in a sandbox, with time limits and clean, redacted output."""

from toolcall_safe_path.masking import MASK, Redactor, is_secret_key
from toolcall_safe_path.protection import Guard

from ._command import Command, Ending, Outcome, Output
from ._environment import find_program
from ._errors import (
    CommandError,
    InvalidCommandError,
    ProgramNotFoundError,
    SandboxUnavailableError,
)
from ._executor import Executor
from ._process import Process
from ._sandbox.policy import SandboxPolicy
from ._sandbox.sandboxes import SandboxStatus, check_sandboxes, diagnose
from ._text import shorten
from ._worktree import repository_outside

__all__ = [
    "MASK",
    "Command",
    "CommandError",
    "Ending",
    "Executor",
    "Guard",
    "InvalidCommandError",
    "Outcome",
    "Output",
    "Process",
    "ProgramNotFoundError",
    "Redactor",
    "SandboxPolicy",
    "SandboxStatus",
    "SandboxUnavailableError",
    "check_sandboxes",
    "diagnose",
    "find_program",
    "is_secret_key",
    "repository_outside",
    "shorten",
]
