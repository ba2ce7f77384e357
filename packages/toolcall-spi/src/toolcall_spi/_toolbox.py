"""Dispatch calls to tools."""

import copy
import os
import threading
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ._context import Context
from ._errors import (
    InvalidToolCallError,
    ToolConfigurationError,
    ToolError,
    ToolExecutionError,
    ToolNotFoundError,
)
from ._explain import quote, suggest, type_name
from ._factory import Project, ToolFactory
from ._middleware import Call, Middleware, Proceed, require_plain
from ._outputs import Outputs
from ._parameters import refusal
from ._render import DEFAULT_BUDGET, MIN_BUDGET, Style, ToolResult
from ._setup import Config, Setup, ToolboxPolicy
from ._tool import Definition, Tool
from ._values import BadDataError, forgive, load

if TYPE_CHECKING:
    from ._workers import Workers

Arguments = Mapping[str, Any] | str | None


class Toolbox:
    """A set of tools that any number of threads and tasks may call.

    The first middleware is the outermost. `budget` is the most characters that `render` gives
    for one result. `from_config` and `for_project` take it from `project.max_result_length`.
    """

    def __init__(
        self,
        tools: Iterable[Tool],
        *,
        middleware: Iterable[Middleware] = (),
        budget: int = DEFAULT_BUDGET,
    ) -> None:
        if budget < MIN_BUDGET:
            raise ToolConfigurationError(f"budget must be at least {MIN_BUDGET}, got {budget}.")
        self._budget = budget
        self._tools: dict[str, Tool] = {}
        for tool in tools:
            if not hasattr(tool, "definition"):
                raise ToolConfigurationError(f"{tool!r} is not a tool. Decorate it with @tool.")
            if self._tools.setdefault(tool.definition.name, tool) is not tool:
                raise ToolConfigurationError(f'Two tools are named "{tool.definition.name}".')
        self._chain: Proceed | None = None
        for layer in reversed([*middleware]):
            require_plain(layer)
            self._chain = partial(_through, layer, self._chain or _proceed)
        self._lock = threading.Lock()
        self._workers: Workers | None = None
        self._closed = False
        self._setup: Setup | None = None
        self._adopt(Project())

    def _adopt(self, project: Project) -> None:
        """Take over what the tools share, and close it when they are closed."""
        self._project = project
        outputs = project.shared(Outputs, Outputs)
        self._styles = {
            name: Style(getattr(tool, "view", None), self._budget, outputs)
            for name, tool in self._tools.items()
        }

    @property
    def budget(self) -> int:
        """The most characters that a model is shown of one result."""
        return self._budget

    @classmethod
    def from_config(
        cls,
        config: Config,
        *,
        factories: Iterable[ToolFactory] | None = None,
        tools: Iterable[Tool] = (),
        middleware: Iterable[Middleware] = (),
    ) -> Self:
        """Build exactly the tools that `config` names, and add the ready-made `tools`.

        Factories are found by entry point unless `factories` is given.
        """
        setup = Setup(config, factories)
        return cls._owning(setup, [*setup.tools(), *tools], middleware)

    @classmethod
    def for_project(
        cls,
        root: str | os.PathLike[str],
        config: Config | None = None,
        *,
        only: Collection[str] | None = None,
        read_only: bool = False,
        factories: Iterable[ToolFactory] | None = None,
        tools: Iterable[Tool] = (),
        middleware: Iterable[Middleware] = (),
    ) -> Self:
        """Build every installed tool whose program is present, with `config` over its defaults.

        `only` picks tools by name, and `read_only` keeps those that can change nothing.
        """
        only = [only] if isinstance(only, str) else only
        setup = Setup({} if config is None else config, factories, root, only)
        kept = []
        for tool in [*setup.tools(), *tools]:
            if tool.definition.read_only or not read_only:
                kept.append(tool)
            else:
                tool.close()
        for reason in setup.broken.values():
            import logging  # Most toolboxes log nothing, and start faster without it.

            logging.getLogger("toolcall").warning("A tool was left out. %s", reason)
        return cls._owning(setup, kept, middleware)

    @classmethod
    def _owning(cls, setup: Setup, tools: list[Tool], middleware: Iterable[Middleware]) -> Self:
        """Return a toolbox that closes what its tools share."""
        try:
            budget = setup.project[ToolboxPolicy].max_result_length
            box = cls(tools, middleware=middleware, budget=budget)
        except BaseException:
            setup.project.close()
            raise
        box._adopt(setup.project)
        box._setup = setup
        return box

    @property
    def root(self) -> Path | None:
        """The absolute folder that `for_project` was given, or None for any other toolbox."""
        return None if self._setup is None else self._setup.root

    def left_out(self) -> dict[str, str]:
        """Return the tools that `for_project` found but could not offer, each with the reason."""
        return {} if self._setup is None else self._setup.left_out()

    def definitions(self, tags: Collection[str] | None = None) -> list[Definition]:
        """Return the definitions in a stable order: all, or those with any of `tags`."""
        wanted = {tags} if isinstance(tags, str) else {*(tags or ())}
        found = (tool.definition for tool in self._tools.values())
        # Copied, because frameworks edit the schemas that they are given.
        return [copy.deepcopy(d) for d in found if tags is None or wanted.intersection(d.tags)]

    def call(
        self, name: str, arguments: Arguments = None, *, context: Context | None = None
    ) -> dict[str, Any]:
        """Run a tool on a dict or JSON text, and return JSON-ready data or raise `ToolError`.

        The data is whole. Only `render` and `present` hold it to the budget.
        """
        tool = self._find(name)
        data = arguments if type(arguments) is dict else _decode(name, arguments)
        try:
            if self._chain is None:
                result = ToolResult(_run(tool, tool.parse(data), context or Context()))
            else:
                # Without this, an array sent as text would reach the tool unseen by middleware.
                data = forgive(data, tool.definition.parameters)
                result = ToolResult(self._chain(Call(tool, data, context or Context())))
        except ToolError:
            raise
        except Exception as error:
            raise ToolExecutionError(f"{name} failed: {type(error).__name__}: {error}") from error
        result.arguments, result.style = data, self._styles[name]
        return result

    async def acall(
        self, name: str, arguments: Arguments = None, *, context: Context | None = None
    ) -> dict[str, Any]:
        """Run `call` in a thread. Cancelling the task cancels the tool and lets it clean up."""
        read_only = self._find(name).definition.read_only
        with self._lock:
            if self._workers is None:
                from ._workers import Workers  # Importing asyncio takes longer than all the rest.

                self._workers = Workers()
            workers = self._workers
        context = context or Context()
        work = partial(self.call, name, arguments, context=context)
        return await workers.run(work, context, read_only=read_only)

    def is_read_only(self, name: str, arguments: Arguments = None) -> bool:
        """Whether this call would change nothing. False for a call that is not valid."""
        try:
            tool = self._find(name)
            return tool.is_read_only(tool.parse(_decode(name, arguments)))
        except Exception:
            return False

    def close(self) -> None:
        """Cancel the calls that `acall` is running, then close every tool and what they share."""
        with self._lock:
            if self._closed:
                return
            self._closed = True
        with ExitStack() as stack:
            stack.callback(self._project.close)
            for tool in self._tools.values():
                stack.callback(tool.close)
            if self._workers is not None:
                self._workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Toolbox of {', '.join(self._tools) or 'nothing'}>"

    def _find(self, name: str) -> Tool:
        if self._closed:
            raise ToolExecutionError("The toolbox is closed.")
        try:
            return self._tools[name]
        except KeyError, TypeError:
            raise ToolNotFoundError(
                f"There is no tool named {quote(name)}.{suggest(str(name), self._tools)}"
                f" Available tools: {', '.join(self._tools) or 'none'}."
            ) from None


def _decode(name: str, arguments: object) -> dict[str, Any]:
    if isinstance(arguments, str):
        try:
            # Some APIs send no text at all for a call without arguments.
            arguments = load(arguments) if arguments and not arguments.isspace() else None
        except BadDataError as error:
            raise InvalidToolCallError(refusal(name, "parameter", error)) from None
    if arguments is None:
        return {}
    if not isinstance(arguments, Mapping):
        got = type_name(arguments)
        raise InvalidToolCallError(f"{name} tool parameters must be a JSON object, got {got}.")
    return dict(arguments)


def _through(layer: Middleware, proceed: Proceed, call: Call) -> dict[str, Any]:
    return layer(call, proceed)


def _proceed(call: Call) -> dict[str, Any]:
    return _run(call.tool, call.args, call.context)


def _run(tool: Tool, args: Any, context: Context) -> dict[str, Any]:
    if context.cancelled():
        raise ToolExecutionError("The call was cancelled before it started.")
    result: object = tool.run(args, context)
    return result if isinstance(result, dict) else {"result": result}
