"""The base of every middleware, which puts it in front of a client."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, cast

from ._apis import Provider, api_for
from ._fields import field, field_at, is_history, replaced
from ._proxy import Edit, Proxy

# Each SDK's package, and the APIs that its clients speak.
_SDKS: dict[str, tuple[Provider, ...]] = {
    "openai": ("openai-chat", "openai-responses"),
    "anthropic": ("anthropic",),
    "google.genai": ("gemini",),
    "botocore": ("bedrock",),
    "mistralai": ("mistral", "openai-responses"),
}


class ChatClient(Protocol):
    """A client of your own that `wrap` accepts. `chat` may be a coroutine or a generator."""

    @property
    def provider(self) -> str:
        """The provider whose shapes the messages have."""

    def chat(self, messages: Any, *args: Any, **kwargs: Any) -> Any:
        """Send a history."""


class HistoryMiddleware(ABC):
    """Changes a history on its way to a provider. A subclass defines `transform`."""

    @abstractmethod
    def transform(self, messages: list[Any], provider: Provider, continued: bool) -> list[Any]:
        """Return the history to send, and leave `messages` and its items as they are.

        `continued` is true if the server holds the start of the conversation.
        """

    def wrap[ClientT](self, client: ClientT, provider: Provider | None = None) -> ClientT:
        """Return a stand-in for `client` that transforms each history just before sending it.

        `client` is an OpenAI, Anthropic, google-genai, Bedrock or Mistral client, or a
        `ChatClient`, and is not changed. For any other with the methods of one of these,
        name the `provider`. Raises `TypeError` if the API cannot be told, or if `client` has
        no method that sends a history.
        """
        providers = _providers(client, provider)
        edits: dict[str, Edit] = {}
        if callable(getattr(client, "chat", None)):
            edits["chat"] = partial(self._edit_chat, providers[0])
        else:
            for name in providers:
                for method, paths in api_for(name).methods.items():
                    edits[method] = partial(self._edit_keywords, name, paths)
        if not any(hasattr(client, method.partition(".")[0]) for method in edits):
            raise TypeError(
                f"{client.__class__.__name__} has no method that sends a history. Wrap the whole "
                f"client, or an object with chat(messages) or {next(iter(edits))}()."
            )
        return cast("ClientT", Proxy(client, edits))

    def _edit_chat(
        self, provider: Provider, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if "messages" in kwargs or not args:
            return self._edit_keywords(provider, "messages", args, kwargs)
        return (_edit_at([], args[0], partial(self._outgoing, provider, kwargs)), *args[1:]), kwargs

    def _edit_keywords(
        self, provider: Provider, paths: str, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        for path in paths.split():
            kwargs = _edit_at(path.split("."), kwargs, partial(self._outgoing, provider, kwargs))
        return args, kwargs

    def _outgoing(
        self, provider: Provider, kwargs: dict[str, Any], messages: list[Any]
    ) -> list[Any]:
        """Return the history to send in a request that has these keyword arguments."""
        api, end = api_for(provider), len(messages)
        # A reply that the model is still writing has to stay last, and its calls are not yet due.
        if _is_given(api.resumptions, kwargs):
            while end and api.is_model(messages[end - 1]):
                end -= 1
        continued = _is_given(api.continuations, kwargs)
        return [*self.transform(messages[:end], provider, continued), *messages[end:]]


def _edit_at(path: list[str], value: Any, change: Callable[[list[Any]], list[Any]]) -> Any:
    """Return `value` with the history at `path` changed. Another shape is left as it is."""
    if not path:
        return change(list(value)) if is_history(value) else value
    key, *rest = path
    if key == "*":
        return [_edit_at(rest, item, change) for item in value] if is_history(value) else value
    inner = field(value, key)
    return value if inner is None else replaced(value, key, _edit_at(rest, inner, change))


def _providers(client: Any, provider: Provider | None) -> tuple[Provider, ...]:
    """Return the APIs that a client speaks, the usual one first."""
    if provider is None:
        # By name, so that no SDK is imported. `__class__` sees through another middleware.
        for cls in client.__class__.__mro__:
            for package, providers in _SDKS.items():
                if f"{cls.__module__}.".startswith(f"{package}."):
                    return providers
        provider = getattr(client, "provider", None)
    if provider is None:
        raise TypeError(
            f"Cannot tell which API {client.__class__.__name__} speaks. "
            'Name it, as in wrap(client, "openai-chat").'
        )
    api_for(provider)
    return (provider,)


def _is_given(paths: tuple[str, ...], kwargs: dict[str, Any]) -> bool:
    return any(field_at(kwargs, path) for path in paths)
