"""What a tool is, and how a function becomes one."""

import inspect
import typing
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypedDict, Unpack, overload

import attrs

from ._context import Context
from ._errors import ToolConfigurationError
from ._parameters import Parameters, RawParameters
from ._render import View
from ._schema import PORTABLE_NAME, portable

MAX_DESCRIPTION = 1024


@attrs.frozen
class Definition:
    """What a model is told about a tool.

    The four hints have MCP's meanings. `read_only` is true only when every call is.
    """

    name: str
    description: str
    parameters: dict[str, Any] = attrs.field(converter=portable)
    tags: tuple[str, ...] = ()
    read_only: bool = False
    destructive: bool = True
    idempotent: bool = False
    open_world: bool = True

    def __attrs_post_init__(self) -> None:
        if not PORTABLE_NAME.fullmatch(self.name):
            raise ToolConfigurationError(
                f'The tool name "{self.name}" must match {PORTABLE_NAME.pattern}.'
            )
        if not 0 < len(self.description) <= MAX_DESCRIPTION:
            raise ToolConfigurationError(
                f"{self.name} needs a description (or docstring) of 1 to {MAX_DESCRIPTION} "
                f"characters, got {len(self.description)}."
            )


class Tool(Protocol):
    """What a toolbox needs of a tool. Its methods may be called from several threads at once.

    A tool may also have a `view`, which is a `View` of its results.
    """

    @property
    def definition(self) -> Definition: ...

    def parse(self, arguments: dict[str, Any], /) -> Any:
        """Return the typed arguments, or raise `InvalidToolCallError`."""

    def is_read_only(self, args: Any, /) -> bool:
        """Whether this call changes nothing."""

    def run(self, args: Any, context: Context, /) -> dict[str, Any]:
        """Do the work and return JSON-ready data."""

    def close(self) -> None:
        """End whatever the tool still holds."""


@attrs.frozen
class _FunctionTool:
    definition: Definition
    parse: Callable[[dict[str, Any]], Any]
    is_read_only: Callable[[Any], bool]
    run: Callable[[Any, Context], dict[str, Any]]
    close: Callable[[], None]
    view: View | None


@attrs.frozen
class _NoArguments:
    pass


class _Options(TypedDict, total=False):
    name: str
    description: str
    title: str
    parameters: type | dict[str, Any] | Parameters[Any]
    tags: Iterable[str]
    read_only: bool | Callable[[Any], bool]
    destructive: bool
    idempotent: bool
    open_world: bool
    close: Callable[[], None]
    view: View


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[_Options]) -> Tool: ...
@overload
def tool(**options: Unpack[_Options]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[_Options]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a function that takes `()`, `(args)` or `(args, context)`.

    `name` and `description` default to the function's name and docstring, and `parameters` to
    the attrs class that `args` is annotated with; a JSON Schema or a `Parameters` also works.
    `title` names the tool in messages. `read_only` may be a function of the parsed arguments.
    `close` is called when the toolbox closes. `view` words the results for a model.
    """
    if unknown := sorted(options.keys() - _Options.__optional_keys__):
        raise TypeError(f"tool() got an unexpected keyword argument {unknown[0]!r}")
    if function is None:
        return lambda function: tool(function, **options)

    name = options.get("name", getattr(function, "__name__", ""))
    names = [*inspect.signature(function).parameters]
    if inspect.iscoroutinefunction(function) or len(names) > 2:
        raise ToolConfigurationError(
            f"{name} must be a plain function of (args) or (args, context), where args is an "
            "attrs class. `acall` runs it in a thread."
        )
    source = options.get("parameters")
    if source is None:
        source = _annotation(function, names[0]) if names else _NoArguments
    title = options.get("title", name)
    parameters: Parameters[Any]
    if isinstance(source, dict):
        parameters = RawParameters(source, title)
    else:
        parameters = source if isinstance(source, Parameters) else Parameters(source, title)

    read_only = options.get("read_only", False)
    tags = options.get("tags", ())
    definition = Definition(
        name,
        options.get("description", inspect.getdoc(function) or ""),
        parameters.schema,
        (tags,) if isinstance(tags, str) else tuple(tags),
        read_only=read_only is True,
        destructive=options.get("destructive", read_only is not True),
        idempotent=options.get("idempotent", read_only is True),
        open_world=options.get("open_world", True),
    )
    by_parameter_count: list[Callable[..., Any]] = [
        lambda args, context: function(),
        lambda args, context: function(args),
        function,
    ]
    return _FunctionTool(
        definition,
        parameters.parse,
        read_only if callable(read_only) else lambda args: read_only,
        by_parameter_count[len(names)],
        options.get("close", lambda: None),
        options.get("view"),
    )


def _annotation(function: Callable[..., Any], name: str) -> Any:
    hint = inspect.signature(function).parameters[name].annotation
    if not isinstance(hint, str):
        return hint
    try:
        return typing.get_type_hints(function)[name]
    except (NameError, TypeError) as error:
        raise ToolConfigurationError(
            f"Cannot resolve the annotation {hint!r}. Pass the class as `parameters`."
        ) from error
