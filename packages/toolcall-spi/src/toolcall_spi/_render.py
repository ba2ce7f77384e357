"""What a model is shown of a result or an error, within one budget."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol

import attrs

from ._errors import ToolExecutionError
from ._layout import Cutter, lay_out, to_json
from ._outputs import Outputs

DEFAULT_BUDGET = 45_000
MIN_BUDGET = 1000
MAX_IMAGES = 8
MAX_IMAGE_CHARACTERS = 15_000_000

Data = Mapping[str, Any]


class View(Protocol):
    """How some fields of a tool's results read as plain text, and how they are shortened.

    Each method also gets the `arguments` of the call, as the caller sent them.
    """

    @property
    def fields(self) -> tuple[str, ...]:
        """The keys that it shows. It is used for a result that has the first of them."""

    def text(self, data: Data, arguments: Data, /) -> str:
        """Return those fields as text."""

    def shorten(self, data: Data, arguments: Data, room: int, /) -> Data:
        """Return those fields cut to about `room` characters, saying how to get the rest.

        `data` must not be changed. It is called with ever better guesses until the result fits.
        """


@attrs.frozen
class Image:
    """A picture for a model: its media type, such as "image/png", and its bytes in Base64."""

    media_type: str
    base64: str = attrs.field(repr=False)


@attrs.frozen
class Style:
    """What is needed to show the results of one tool in one toolbox."""

    view: View | None = None
    budget: int = DEFAULT_BUDGET
    outputs: Outputs = attrs.Factory(Outputs)


class ToolResult(dict[str, Any]):
    """What `Toolbox.call` returns: the tool's data, and what is needed to show it."""

    __slots__ = ("arguments", "style")
    arguments: Data
    style: Style

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy or a pickle is plain data, which must not drag the toolbox along.
        return dict, (dict(self),)


class Presentation:
    """A result or an error, ready for a model. `present` makes one.

    `text` and the compact JSON of `data` each fit the budget, and say how to get what was cut.
    """

    def __init__(self, result: Data, arguments: Data, style: Style) -> None:
        self._arguments = arguments
        self._budget = style.budget
        self._cutter = Cutter(style.outputs)
        self._result, self._images = _take_images(result)
        self._view = style.view if style.view and style.view.fields[0] in result else None

    @property
    def text(self) -> str:
        """The result as a model reads it best. It encodes as UTF-8."""
        return self._for_text[1]

    @property
    def images(self) -> list[Image]:
        """The pictures that go with `text`, which gives each one's number, from 1."""
        shown = {entry.get("image") for entry in _image_entries(self._for_text[0])}
        return [image for number, image in enumerate(self._images, 1) if number in shown]

    @cached_property
    def data(self) -> dict[str, Any]:
        """The result for a client that wants JSON, with image numbers in place of Base64."""
        data, text = self._fit(to_json)
        if len(text) <= self._budget:
            return dict(data)
        whole = self._checked(self._lay_out, self._result)
        return dict(
            _largest(
                lambda room: {"text": self._cutter.cut_text(whole, room)}, to_json, self._budget
            )
        )

    @cached_property
    def _for_text(self) -> tuple[Data, str]:
        data, text = self._fit(self._lay_out)
        if len(text) <= self._budget:
            return data, text
        # No long text or list is the cause, as in a mapping with very many keys.
        whole = self._checked(self._lay_out, self._result)
        return {}, _cut_to(whole, self._budget, self._cutter)

    def _fit(self, show: Callable[[Data], str]) -> tuple[Data, str]:
        text = self._checked(show, self._result)
        if len(text) <= self._budget:
            return self._result, text
        data = _largest(self._shorten, show, self._budget)
        return data, show(data)

    def _split(self, data: Data) -> tuple[Data, Data]:
        """Return the fields that the view shows, and the others."""
        fields = self._view.fields if self._view else ()
        own = {key: value for key, value in data.items() if key in fields}
        return own, {key: value for key, value in data.items() if key not in fields}

    def _lay_out(self, data: Data) -> str:
        if self._view is None:
            return lay_out(data)
        own, others = self._split(data)
        return self._view.text(own, self._arguments) + (f"\n{lay_out(others)}" if others else "")

    def _shorten(self, room: int) -> Data:
        own, others = self._split(self._result)
        shortened = self._view.shorten(own, self._arguments, room) if self._view else {}
        return {**shortened, **self._cutter.cut(others, room)}

    @staticmethod
    def _checked(show: Callable[[Data], str], data: Data) -> str:
        try:
            text = show(data)
            if not text.isascii():
                text.encode()
        except (TypeError, ValueError, RecursionError) as error:
            message = f"The tool ran, but its result is not JSON: {error}"
            raise ToolExecutionError(message) from error
        return text


class _ErrorView:
    fields = ("error",)

    def text(self, data: Data, arguments: Data) -> str:
        return str(data["error"])

    def shorten(self, data: Data, arguments: Data, room: int) -> Data:
        return {"error": Cutter(Outputs()).cut_text(data["error"], room)}


def present(outcome: Data | BaseException, budget: int | None = None) -> Presentation:
    """Prepare a result or an error for a model, in at most `budget` characters.

    A result of `Toolbox.call` knows its toolbox's budget and its tool's `View`. For an error or
    a copy of a result, pass `box.budget`; the default is 45,000. Asking for the text, images or
    data raises `ToolExecutionError` if the result is not JSON data.
    """
    arguments: Data = {}
    if isinstance(outcome, ToolResult):
        arguments, style = outcome.arguments, outcome.style
    elif isinstance(outcome, BaseException):
        text = f"Tool call failed: {str(outcome) or type(outcome).__name__}"
        outcome = {"error": text.encode(errors="backslashreplace").decode()}
        style = Style(_ErrorView())
    else:
        style = Style()
    if budget is not None:
        if budget < MIN_BUDGET:
            raise ValueError(f"A budget is at least {MIN_BUDGET} characters, got {budget}.")
        style = attrs.evolve(style, budget=budget)
    return Presentation(outcome, arguments, style)


def render(outcome: Data | BaseException, budget: int | None = None) -> str:
    """Return the text of `present(outcome, budget)`, for a model that takes no images."""
    return present(outcome, budget).text


def _largest(make: Callable[[int], Any], show: Callable[[Any], str], budget: int) -> Any:
    """Return `make(room)` for about the largest room that fits the budget, or else for none."""
    fits, too_much = 0, budget + 1
    best = None
    while too_much - fits > budget // 100:
        room = (fits + too_much) // 2
        candidate = make(room)
        if len(show(candidate)) <= budget:
            fits, best = room, candidate
        else:
            too_much = room
    return make(0) if best is None else best


def _cut_to(text: str, budget: int, cutter: Cutter) -> str:
    shortened: str = _largest(lambda room: cutter.cut_text(text, room), str, budget)
    return shortened


def _image_entries(data: Data) -> list[Any]:
    """Return the result itself and the items of its lists, as far as they describe an image."""
    lists = (value for value in data.values() if isinstance(value, list))
    return [
        entry
        for entry in (data, *(item for items in lists for item in items))
        if isinstance(entry, dict)
        and "media_type" in entry
        and entry["media_type"] in ("image/png", "image/jpeg", "image/gif", "image/webp")
    ]


def _take_images(result: Data) -> tuple[Data, list[Image]]:
    """Return a copy of the result with a number for each image's content, and the images."""
    images: list[Image] = []
    stand_ins: dict[int, Data] = {}
    for entry in _image_entries(result):
        content = entry.get("content")
        if not isinstance(content, str):
            continue
        stand_in = {key: value for key, value in entry.items() if key != "content"}
        size = len(content) + sum(len(image.base64) for image in images)
        if len(images) < MAX_IMAGES and size <= MAX_IMAGE_CHARACTERS:
            images.append(Image(entry["media_type"], content))
            stand_in["image"] = len(images)
        else:
            stand_in["message"] = "One result cannot hold more images. Ask for this one again."
        stand_ins[id(entry)] = stand_in
    if not stand_ins:
        return result, images
    return {
        key: [stand_ins.get(id(item), item) for item in value] if isinstance(value, list) else value
        for key, value in stand_ins.get(id(result), result).items()
    }, images
