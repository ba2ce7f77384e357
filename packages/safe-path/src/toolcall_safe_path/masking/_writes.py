"""Check a whole-file write against the values that the writer has not seen."""

import codecs
import re
from collections.abc import Iterator

from ._syntax import parse
from ._values import MASK
from ._view import MaskError

_USE_EDIT = "Change it with file_edit, which keeps each masked value."


def refuse_mask_over_value(old: str, new: str, *, hides_values: bool) -> None:
    """Raise `MaskError` if `new` has the mask where a value belongs.

    A text about masking may hold the mask as it holds any other word.
    """
    if new.count(MASK) > old.count(MASK) and (hides_values or any(_masks_over_text(old, new))):
        raise MaskError(
            f"The content has {MASK}, which is only what you see in place of a secret value. "
            f"Writing it would destroy that value, or pass for one. {_USE_EDIT}"
        )


def _masks_over_text(old: str, new: str) -> Iterator[str]:
    """Yield each start of a line that is followed by the mask now and by something else before."""
    starts = {line.partition(MASK)[0].strip() for line in new.splitlines() if MASK in line}
    return (start for start in starts if len(start) > 3 and start in old and _is_plain(start, old))


def _is_plain(start: str, text: str) -> bool:
    return re.search(rf"{re.escape(start)}\s*{re.escape(MASK)}", text) is None


def refuse_dropping(count: int) -> None:
    """Raise `MaskError` if a settings file that is to be replaced hides any values."""
    if count:
        values = "a masked value" if count == 1 else f"{count} masked values"
        raise MaskError(f"The file has {values}, which replacing it would destroy. {_USE_EDIT}")


def missing_line_end(old: bytes, text: str, added: str) -> bytes:
    """Return the line end that must come first, lest `added` lengthen the last value."""
    if not text.strip("\ufeff") or text.endswith(("\n", "\r")) or added[:1] in ("", "\n", "\r"):
        return b""
    last = re.findall(r"\r\n?|\n", text)[-1:] or ["\n"]
    codec = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(old[:2])
    return "".join(last).encode(codec or "utf-8")


def repeated_keys(old: str, added: str) -> list[str]:
    """Return the variables that both texts set."""

    def keys(text: str) -> set[str]:
        live = re.sub(r"(?m)^[ \t]*+[#;].*", "", text)
        return {item.key for item in parse(live) if item.key.isupper()}

    return sorted(keys(old) & keys(added))
