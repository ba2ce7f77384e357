"""A file's text with its secrets masked, which can be edited without seeing them."""

import bisect
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from .._errors import PathError
from ._matcher import masked
from ._values import MASK, Span

_WORD = re.compile(r"[\w.@/-]+")
_CONTEXT = 400
_DEEPEST_LABEL = 16


class MaskError(PathError):
    """The change would write the mask in place of a value, or damage or reveal a masked one."""


class _Mask(NamedTuple):
    position: int
    """Where it starts in the masked text."""
    value: str
    origin: Span
    """Where the value stood in the file."""


Verify = Callable[[str, Sequence[tuple[Span, Span]]], None]
"""Given the edited text, and where each kept value was and now is, refuses by raising."""


class MaskedText:
    """The masked text of a file, and the values behind its masks. `SecretKeeper.view` makes one.

    Edits are matched against `text` alone, so whether one applies says nothing about a value.

    Attributes:
        text: What the model may see.
    """

    def __init__(self, text: str, masks: list[_Mask], verify: Verify, *, guarded: bool) -> None:
        self.text = text
        self._masks = masks
        self._verify = verify
        self._guarded = guarded

    @classmethod
    def of(cls, text: str, spans: list[Span], verify: Verify, *, guarded: bool) -> MaskedText:
        """Mask the spans. If `guarded`, or if there are any, no edit may add a mask."""
        masks, shift = [], 0
        for start, end in spans:
            masks.append(_Mask(start + shift, text[start:end], (start, end)))
            shift += len(MASK) - (end - start)
        return cls(masked(text, spans), masks, verify, guarded=guarded or bool(spans))

    @property
    def hidden(self) -> int:
        """The number of masked values."""
        return len(self._masks)

    def replaced(self, changes: Iterable[tuple[int, int, str]]) -> MaskedText:
        """Return the view with each `text[start:end]` replaced. The changes must not overlap.

        A mask that is repeated in the new text keeps its value. One that is left out is removed
        with its value, which is how a key is set.

        Raises:
            MaskError: A change cuts a mask in two, or has a mask that stands for no value.
        """
        positions = [mask.position for mask in self._masks]
        pieces: list[str] = []
        masks: list[_Mask] = []
        done = passed = shift = 0
        for start, end, new in sorted(changes):
            first = bisect.bisect_right(positions, start - len(MASK))
            last = bisect.bisect_left(positions, end)
            inside = self._masks[first:last]
            if inside and (inside[0].position < start or inside[-1].position + len(MASK) > end):
                raise MaskError(
                    f"The edit covers only a part of {MASK}, which stands for a hidden value. "
                    "Include all of it in old, with its key."
                )
            masks += _shifted(self._masks[passed:first], shift)
            masks += _shifted(self._carried(start, end, new, inside), start + shift)
            pieces += [self.text[done:start], new]
            done, passed, shift = end, last, shift + len(new) - (end - start)
        masks += _shifted(self._masks[passed:], shift)
        text = "".join([*pieces, self.text[done:]])
        return MaskedText(text, masks, self._verify, guarded=self._guarded)

    def _carried(self, start: int, end: int, new: str, inside: list[_Mask]) -> list[_Mask]:
        """Return the masks of the new text, each with the value that it stands for."""
        if MASK not in new or not self._guarded:
            return []
        # The file may also hold the mask as plain text. That has no value and needs none.
        values = {mask.position - start: mask for mask in inside}
        before = self.text[max(0, start - _CONTEXT) : start]
        old_masks = _labelled(before, self.text[start:end])
        new_masks = _labelled(before, new)
        sources = _match(old_masks.values(), new_masks.values())
        if sources is None:
            raise MaskError(
                f"{MASK} stands for a hidden value, and it is not clear which one is meant here. "
                "To keep a value, have its mask in both old and new, after the same key. To set "
                "one, write the real value. A hidden value cannot be copied. Smaller edits help."
            )
        in_order = [values.get(position) for position in old_masks]
        pairs = zip(new_masks, (in_order[source] for source in sources), strict=True)
        return [mask._replace(position=position) for position, mask in pairs if mask]

    def unmasked(self) -> str:
        """Return the text to save, with the real values.

        Raises:
            MaskError: After the edits a value would be readable, or would run into other text.
        """
        pieces: list[str] = []
        moves: list[tuple[Span, Span]] = []
        done = shift = 0
        for mask in self._masks:
            pieces += [self.text[done : mask.position], mask.value]
            start = mask.position + shift
            moves.append((mask.origin, (start, start + len(mask.value))))
            done, shift = mask.position + len(MASK), shift + len(mask.value) - len(MASK)
        text = "".join([*pieces, self.text[done:]])
        if moves:
            self._verify(text, moves)
        return text


def _shifted(masks: Iterable[_Mask], shift: int) -> list[_Mask]:
    return [mask._replace(position=mask.position + shift) for mask in masks]


def _labelled(before: str, text: str) -> dict[int, list[str]]:
    """Map the position of each mask in `text` to the words that lead up to it."""
    whole, found = before + text, {}
    for mask in re.finditer(re.escape(MASK), text):
        end = len(before) + mask.start()
        found[mask.start()] = _WORD.findall(whole, max(0, end - _CONTEXT), end)
    return found


def _match(old: Collection[list[str]], new: Collection[list[str]]) -> list[int] | None:
    """Return for each new mask the index of the old one that it continues, if that is clear.

    A mask is known by its key. Where keys repeat, as "password" does, it is known by as many of
    the words before it as tell all the old masks apart.
    """
    for depth in range(1, _DEEPEST_LABEL + 1):
        places = {tuple(words[-depth:]): index for index, words in enumerate(old)}
        if len(places) == len(old):
            break
    else:
        return [*range(len(new))] if len(new) == len(old) else None
    found = [places.get(tuple(words[-depth:])) for words in new]
    known = [index for index in found if index is not None]
    if len(set(known)) == len(new):
        return known
    # Keys were renamed. That is clear if the others are in their places.
    in_order = all(index in (None, place) for place, index in enumerate(found))
    if len(new) == len(old) and in_order and (depth == 1 or len(known) == len(new) - 1):
        return [*range(len(new))]
    return None
