"""Recognise the images that model APIs take."""

import io
import re
import struct

from ._results import RefusalError, Result

# Anthropic's API takes no more than this each way.
_MAX_PIXELS = 8000
HEAD_BYTES = 1024

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)


def format_of(start: bytes) -> str | None:
    """Return "png", "jpeg", "gif" or "webp" if a file's first `HEAD_BYTES` say so."""
    found = _SIGNATURE.match(start)
    # A text may start with "GIF89a" too, but holds no NUL.
    return found.lastgroup if found and 0 in start else None


def describe(data: bytes) -> Result:
    """Return an image's media type and size, or raise `RefusalError` if an API would refuse it.

    An API that refuses an image refuses every later request of that conversation too.
    """
    # Imported here, because it loads urllib.request, which takes longer than many reads.
    import imagesize  # type: ignore[import-untyped]

    try:
        width, height = imagesize.get(io.BytesIO(data))
    except ValueError, struct.error:
        width = height = -1
    kind = format_of(data)
    if min(width, height) < 1 or not _is_complete(kind, data):
        raise RefusalError("not_text", f"This {kind} image is damaged, or not yet fully written.")
    if max(width, height) > _MAX_PIXELS:
        raise RefusalError(
            "too_large",
            f"The image has {width} x {height} pixels, and a model takes {_MAX_PIXELS} each way. "
            "Make a smaller copy or a crop, and read that.",
        )
    return {"media_type": f"image/{kind}", "width": width, "height": height}


def _is_complete(kind: str | None, data: bytes) -> bool:
    if kind == "png":
        return b"IEND\xae\x42\x60\x82" in data
    if kind == "jpeg":
        # A thumbnail has an end marker too, so it must follow the last start of a scan.
        return data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda") > 0
    if kind == "gif":
        return data.rstrip(b"\0\r\n").endswith(b";")
    return int.from_bytes(data[4:8], "little") + 8 <= len(data)
