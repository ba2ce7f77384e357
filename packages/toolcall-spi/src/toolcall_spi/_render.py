"""The text that a model reads."""

import json
from collections.abc import Mapping
from typing import Any

from ._errors import ToolExecutionError

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def render(outcome: Mapping[str, Any] | BaseException) -> str:
    """Return a result as compact JSON, or an error as a sentence. Either encodes as UTF-8.

    Raises `ToolExecutionError` for a result that is not JSON data.
    """
    if isinstance(outcome, BaseException):
        text = f"Tool call failed: {str(outcome) or type(outcome).__name__}"
        return text.encode(errors="backslashreplace").decode()
    try:
        text = _encode(outcome)
        if not text.isascii():
            text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise ToolExecutionError(f"The tool ran, but its result is not JSON: {error}") from error
    return text
