"""A stand-in for a client that edits the arguments of some methods and passes all else on."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

Edit = Callable[[tuple[Any, ...], dict[str, Any]], tuple[tuple[Any, ...], dict[str, Any]]]

# Attributes that lead to the same methods in another form.
_VIEWS = frozenset({"aio", "beta", "with_raw_response", "with_streaming_response"})
# Methods that return another client.
_COPIES = frozenset({"copy", "with_options", "with_middleware"})
# Anthropic's helpers, which keep a history and send it through the client of their resource.
_HELPERS = frozenset({"thread", "tool_runner"})


class Proxy:
    """`edits` maps a method's dotted path from `target` to the edit of its arguments.

    If `target` is only a part of a client, `client` is the stand-in for the whole.
    """

    __slots__ = ("__client", "__edits", "__target", "__weakref__")
    __target: Any
    __edits: Mapping[str, Edit]
    __client: Proxy | None

    def __init__(self, target: Any, edits: Mapping[str, Edit], client: Proxy | None = None) -> None:
        object.__setattr__(self, "_Proxy__target", target)
        object.__setattr__(self, "_Proxy__edits", edits)
        object.__setattr__(self, "_Proxy__client", client)

    def __getattr__(self, name: str) -> Any:
        value, edits, client = getattr(self.__target, name), self.__edits, self.__client or self
        if name in edits:
            return _edited(value, edits[name])
        if name in _VIEWS:
            return Proxy(value, edits, client)
        if name in _HELPERS and "create" in edits:
            return getattr(self.__class__(client), name)
        if name in _COPIES and callable(value):
            return wraps(value)(lambda *args, **kwargs: Proxy(value(*args, **kwargs), edits))
        if name == "chats" and "models.generate_content" in edits:
            # A Gemini chat keeps its own history, and sends it through the models it was given.
            return type(value)(modules=self.models)
        prefix = f"{name}."
        below = {path[len(prefix) :]: e for path, e in edits.items() if path.startswith(prefix)}
        return Proxy(value, below, client) if below else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__target, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__target, name)

    # Frameworks check a client with isinstance.
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.__target.__class__  # type: ignore[no-any-return]

    def __dir__(self) -> list[str]:
        return dir(self.__target)

    def __repr__(self) -> str:
        return f"<wrapped {self.__target!r}>"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return Proxy, (self.__target, self.__edits, self.__client)

    def __enter__(self) -> Proxy:
        return Proxy(self.__target.__enter__(), self.__edits)

    def __exit__(self, *error: object) -> Any:
        return self.__target.__exit__(*error)

    async def __aenter__(self) -> Proxy:
        return Proxy(await self.__target.__aenter__(), self.__edits)

    async def __aexit__(self, *error: object) -> Any:
        return await self.__target.__aexit__(*error)


def _edited(method: Callable[..., Any], edit: Edit) -> Callable[..., Any]:
    def send(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = edit(args, kwargs)
        return method(*args, **kwargs)

    async def asend(*args: Any, **kwargs: Any) -> Any:
        return await send(*args, **kwargs)

    return wraps(method)(asend if iscoroutinefunction(method) else send)
