"""What the operator sets."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import attrs
from annotated_types import Ge

from toolcall_safe_path import fold

Encoding = Literal["text", "base64"]


def _extensions(values: Iterable[str] | None) -> tuple[str, ...] | None:
    """Take `PHP`, `.php` and `*.php` alike."""
    if values is None:
        return None
    result = tuple(fold(value.strip().removeprefix("*.").removeprefix(".")) for value in values)
    for extension in result:
        if set(extension) & set("/*?,"):
            raise ValueError(
                f'"{extension}" is not an extension. Give a list such as ["md", "txt"].'
            )
    return result


@attrs.frozen
class FileSettings:
    """The settings that each of the file tools takes."""

    base_dir: Annotated[Path, "The folder that the tool cannot leave."] = Path()
    allow_extensions: Annotated[tuple[str, ...] | None, "Only files with these extensions."] = (
        attrs.field(default=None, converter=_extensions)
    )
    deny_extensions: Annotated[tuple[str, ...] | None, "No files with these extensions."] = (
        attrs.field(default=None, converter=_extensions)
    )
    allow_binary: Annotated[bool, "Whether content may travel as Base64."] = True
    default_encoding: Annotated[Encoding, "The encoding of a call that names none."] = "text"
    max_file_size_bytes: Annotated[int, Ge(1), "The most content for one file in a call."] = 65536
    allow_overwrite: Annotated[bool, "Whether file_write may replace a file."] = False
    create_directories: Annotated[bool, "Whether missing parent folders are made."] = True
    max_image_bytes: Annotated[int, Ge(1), "The largest file that is read as an image."] = 3_750_000

    def __attrs_post_init__(self) -> None:
        if self.default_encoding == "base64" and not self.allow_binary:
            raise ValueError('default_encoding cannot be "base64" while allow_binary is false.')
