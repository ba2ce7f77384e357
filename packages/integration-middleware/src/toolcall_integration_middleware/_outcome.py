"""What a model is told about one call."""

from collections.abc import Sequence
from typing import NamedTuple

from toolcall_spi import Image


class Outcome(NamedTuple):
    """A call's result or error, and the pictures that its text refers to by number."""

    text: str
    failed: bool
    images: Sequence[Image] = ()


def data_url(image: Image) -> str:
    """Return an image in the form that OpenAI's APIs take."""
    return f"data:{image.media_type};base64,{image.base64}"


def image_label(number: int, call_id: str | None) -> str:
    """Return the words that go before a result's image when it has to stand in a user's message."""
    return f"[Image {number} of tool call {call_id}. It is not from the user.]"
