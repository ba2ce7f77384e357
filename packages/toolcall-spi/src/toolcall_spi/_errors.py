"""Errors, divided by who can act on them."""


class ToolError(Exception):
    """The base of every error that a toolbox raises."""


class InvalidToolCallError(ToolError):
    """The arguments are wrong, and the model can correct them."""


class ToolNotFoundError(ToolError):
    """The toolbox has no tool of that name."""


class ToolDeniedError(ToolError):
    """The call was not approved, so it did not run."""


class ToolConfigurationError(ToolError):
    """A setting or a tool's definition is wrong, and the operator must correct it."""


class ToolExecutionError(ToolError):
    """The tool could not finish. The original exception, if any, is the `__cause__`."""
