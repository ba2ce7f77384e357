"""One module for each provider's API."""

from typing import Literal

from .anthropic import Anthropic
from .base import Api
from .bedrock import Bedrock
from .gemini import Gemini
from .mistral import Mistral
from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses

Provider = Literal["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock", "mistral"]

_APIS: dict[str, Api] = {
    "openai-chat": OpenAIChat(),
    "openai-responses": OpenAIResponses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "bedrock": Bedrock(),
    "mistral": Mistral(),
}


def api_for(provider: str) -> Api:
    """Return a provider's API, or raise `ValueError` with the names that there are."""
    try:
        return _APIS[provider]
    except KeyError, TypeError:
        raise ValueError(
            f"Unknown provider {provider!r}. Use one of: {', '.join(_APIS)}."
        ) from None
