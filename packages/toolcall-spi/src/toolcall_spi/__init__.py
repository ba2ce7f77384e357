"""What a tool is, and how it is validated, configured, discovered and dispatched."""

from ._actions import Action, Actions
from ._context import Context
from ._errors import (
    InvalidToolCallError,
    ToolConfigurationError,
    ToolDeniedError,
    ToolError,
    ToolExecutionError,
    ToolNotFoundError,
)
from ._factory import Check, Factory, Project, ToolFactory
from ._middleware import Call, Middleware, approval, audit_log
from ._parameters import Parameters
from ._render import render
from ._setup import diagnose
from ._tool import Definition, Tool, tool
from ._toolbox import Toolbox

__all__ = [
    "Action",
    "Actions",
    "Call",
    "Check",
    "Context",
    "Definition",
    "Factory",
    "InvalidToolCallError",
    "Middleware",
    "Parameters",
    "Project",
    "Tool",
    "ToolConfigurationError",
    "ToolDeniedError",
    "ToolError",
    "ToolExecutionError",
    "ToolFactory",
    "ToolNotFoundError",
    "Toolbox",
    "approval",
    "audit_log",
    "diagnose",
    "render",
    "tool",
]
