"""Wrappers around a call."""

import inspect
import json
import time
from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING, Any

import attrs

from ._context import Context
from ._errors import ToolConfigurationError, ToolDeniedError
from ._tool import Tool

if TYPE_CHECKING:
    import logging


@attrs.frozen
class Call:
    """One call on its way to a tool. Middleware may pass on an `attrs.evolve` copy.

    `arguments` is not yet checked. As in parsing, JSON text is decoded where an array or object
    is wanted, and optional parameters that are null are left out.
    """

    tool: Tool
    arguments: dict[str, Any]
    context: Context

    @property
    def name(self) -> str:
        """The tool's name."""
        return self.tool.definition.name

    @cached_property
    def args(self) -> Any:
        """The parsed arguments. Raises `InvalidToolCallError` if they are wrong."""
        return self.tool.parse(self.arguments)

    @property
    def read_only(self) -> bool:
        """Whether this call would change nothing. Raises as `args` does."""
        return self.tool.is_read_only(self.args)


Proceed = Callable[[Call], dict[str, Any]]
Middleware = Callable[[Call, Proceed], dict[str, Any]]


def require_plain(function: Callable[..., Any]) -> None:
    """Raise `ToolConfigurationError` for an async function, which nothing here would await."""
    if inspect.iscoroutinefunction(function):
        raise ToolConfigurationError(
            f"{function!r} must be a plain function, not async. `acall` runs it in a thread, from "
            "which asyncio.run_coroutine_threadsafe reaches your loop."
        )


def approval(approve: Callable[[Call], bool | str]) -> Middleware:
    """Ask `approve` before each valid call that is not read-only.

    Only True lets the call run. A string refuses it and tells the model why.
    """
    require_plain(approve)

    def middleware(call: Call, proceed: Proceed) -> dict[str, Any]:
        answer = call.read_only or approve(call)
        if answer is not True:
            reason = f" {answer}" if isinstance(answer, str) else ""
            raise ToolDeniedError(f"The {call.name} call was not approved and did not run.{reason}")
        return proceed(call)

    return middleware


# Names that say what was touched. Any other text may be a file's content or a secret.
_SHOWN = (
    *("path", "paths", "source", "destination", "mode"),
    *("operation", "action", "command", "script", "cwd", "working_directory"),
    *("package", "packages", "package_constraints", "compose_file", "service", "container"),
)


def audit_log(logger: logging.Logger | None = None, show: Collection[str] = _SHOWN) -> Middleware:
    """Log one line for each call, at INFO, to `logger` or to "toolcall.audit".

    Text is logged only under the parameter names in `show`, and results never are.
    """
    import logging  # Most toolboxes log nothing, and start faster without it.

    log = logger or logging.getLogger("toolcall.audit")

    def outline(value: Any, shown: bool, depth: int = 0) -> Any:
        if isinstance(value, str):
            return value[:200] if shown else f"<{len(value)} characters>"
        if isinstance(value, dict) and depth < 4:
            pairs = [*value.items()][:100]
            return {str(k)[:200]: outline(v, shown or k in show, depth + 1) for k, v in pairs}
        if isinstance(value, list | tuple) and depth < 4:
            more = [f"<{len(value) - 100} more>"] if len(value) > 100 else []
            return [outline(item, shown, depth + 1) for item in value[:100]] + more
        return value if value is None or isinstance(value, int | float) else "<…>"

    def middleware(call: Call, proceed: Proceed) -> dict[str, Any]:
        start, outcome = time.monotonic(), "returned"
        try:
            return proceed(call)
        except BaseException as error:
            outcome = type(error).__name__
            raise
        finally:
            seconds, arguments = time.monotonic() - start, outline(call.arguments, False)
            facts = {"tool": call.name, "arguments": arguments, "outcome": outcome}
            log.info(
                "%s %s: %s in %.3f s",
                *(call.name, json.dumps(arguments), outcome, seconds),
                extra={"toolcall": facts | {"seconds": seconds}},
            )

    return middleware
