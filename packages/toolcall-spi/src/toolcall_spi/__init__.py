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
from ._outputs import Outputs
from ._parameters import Parameters
from ._render import Image, Presentation, View, present, render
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
    "Image",
    "InvalidToolCallError",
    "Middleware",
    "Outputs",
    "Parameters",
    "Presentation",
    "Project",
    "Tool",
    "ToolConfigurationError",
    "ToolDeniedError",
    "ToolError",
    "ToolExecutionError",
    "ToolFactory",
    "ToolNotFoundError",
    "Toolbox",
    "View",
    "approval",
    "audit_log",
    "diagnose",
    "present",
    "render",
    "tool",
]
