"""Why a command did not run. A program that ran and failed is an `Outcome` instead."""


class CommandError(Exception):
    """The command could not be started."""


class InvalidCommandError(CommandError):
    """The command itself is at fault: its folder, an argument or a variable."""


class ProgramNotFoundError(CommandError):
    """The program is not installed, or only inside the project."""


class SandboxUnavailableError(CommandError):
    """The command needs a sandbox and there is none. The message tells the operator what to do."""
