"""`file_read`: whole files, pages of text, images and kept outputs."""

import binascii
import functools
import io
from collections.abc import Callable, Iterator
from typing import Annotated, BinaryIO

import attrs
import webencodings
from annotated_types import Ge, MaxLen

from toolcall_safe_path import Root, SecretPathError, TooLargeError
from toolcall_spi import Context, Outputs, Parameters, Project, Tool, tool

from . import _images
from ._kept import kept_output
from ._pages import Wanted, read_page
from ._paths import not_found, understand
from ._results import RefusalError, Result, each
from ._scope import Scope
from ._settings import Encoding, FileSettings
from ._text import encoding_of, holds_nul, wrong_encoding
from ._views import ReadView


@attrs.define
class ReadArguments:
    """What the model sends. Models that must fill every parameter send 0 for "no number"."""

    paths: Annotated[list[str], MaxLen(1000), "Relative to the project root."]
    encoding: Encoding | None = None
    offset: Annotated[int | None, Ge(0), "First line, from 1."] = None
    limit: Annotated[int | None, Ge(0), "Number of lines."] = None
    column: Annotated[int | None, Ge(0), "To go on in a long line."] = None
    charset: Annotated[str | None, "If not UTF-8, e.g. windows-1252."] = None

    def __attrs_post_init__(self) -> None:
        encoding_of(self.charset)
        if self.encoding == "base64" and self.wants_a_part:
            raise ValueError('offset, limit and column need encoding "text".')

    @property
    def wants_a_part(self) -> bool:
        return (self.offset or 1) > 1 or (self.column or 1) > 1 or bool(self.limit)

    @property
    def is_paged(self) -> bool:
        return self.encoding != "base64" and (self.offset is not None or self.wants_a_part)


class _Reader:
    def __init__(self, settings: FileSettings, project: Project) -> None:
        self._settings = settings
        self._scope = Scope("file_read", settings, project)
        self._secrets = self._scope.workspace.secrets
        self._outputs = project.shared(Outputs, Outputs)
        self._outputs.add_reader("file_read")

    def run(self, args: ReadArguments, context: Context) -> Result:
        jobs = [(path, functools.partial(self._read, path, args, context)) for path in args.paths]
        return {"files": each(jobs, context.cancelled)}

    def _read(self, path: str, args: ReadArguments, context: Context) -> Result:
        if Outputs.is_name(path):
            kept = io.BytesIO(kept_output(self._outputs, path))
            # A program's secrets were masked before its output was kept.
            return self._page(kept, attrs.evolve(args, charset=None), iter, context)
        path = understand(self._scope, path)
        encoding = args.encoding or self._settings.default_encoding
        try:
            if encoding == "base64" and not args.is_paged:
                return self._base64(path)
            try:
                return self._text_or_image(self._scope.root, path, args, context)
            except SecretPathError:
                # A settings file such as `.env` can be shown, with its values masked.
                root = self._secrets.opened(self._scope.root, path)
                return self._text_or_image(root, path, args, context)
        except FileNotFoundError:
            raise not_found(self._scope, path) from None
        except IsADirectoryError:
            advice = self._scope.mention("file_list", "To see what it holds, use file_list.")
            raise RefusalError("not_a_file", f"It is a directory.{advice}") from None
        except TooLargeError as error:
            advice = "Read text in pages with offset and limit, starting at offset 1."
            message = f"{error} {advice} The operator's setting is file_read.max_file_size_bytes."
            raise RefusalError("too_large", message) from None

    def _text_or_image(
        self, root: Root, path: str, args: ReadArguments, context: Context
    ) -> Result:
        if args.is_paged:
            with root.open(path) as file:
                if self._is_image(file.read(_images.HEAD_BYTES)):
                    return self._image(root, path)
                skipped = (args.offset or 1) - 1
                mask = functools.partial(self._secrets.mask_chunks, path, skipped_lines=skipped)
                return self._page(file, args, mask, context)
        try:
            data = root.read(path, self._settings.max_file_size_bytes)
        except TooLargeError:
            with root.open(path) as file:
                if not self._is_image(file.read(_images.HEAD_BYTES)):
                    raise
            return self._image(root, path)
        if self._is_image(data):
            return self._image(root, path)
        text = self._decode(data, args.charset)
        return {"content": self._secrets.mask(path, text), "size_bytes": len(data)}

    def _is_image(self, start: bytes) -> bool:
        return self._settings.allow_binary and _images.format_of(start) is not None

    def _image(self, root: Root, path: str) -> Result:
        """Read an image. It has a size limit of its own, since few would fit that for text."""
        try:
            data = root.read(path, self._settings.max_image_bytes)
        except TooLargeError as error:
            advice = "Make a smaller copy. The operator's setting is file_read.max_image_bytes."
            raise RefusalError("too_large", f"{error} {advice}") from None
        return _encoded(data) | _images.describe(data)

    def _page(
        self,
        file: BinaryIO,
        args: ReadArguments,
        mask: Callable[[Iterator[str]], Iterator[str]],
        context: Context,
    ) -> Result:
        max_bytes = self._settings.max_file_size_bytes
        wanted = Wanted(args.offset or 1, args.column or 1, args.limit, max_bytes)
        return read_page(file, encoding_of(args.charset), wanted, mask, context.cancelled)

    def _decode(self, data: bytes, charset: str | None) -> str:
        advice = ' For its bytes, use encoding "base64".' if self._settings.allow_binary else ""
        encoding = encoding_of(charset)
        try:
            text, _ = webencodings.decode(data, encoding, "strict")
        except UnicodeError:
            raise wrong_encoding(encoding, advice) from None
        if "\0" in text:
            raise holds_nul(advice)
        return text

    def _base64(self, path: str) -> Result:
        self._scope.require_binary()
        root = self._secrets.opened(self._scope.root, path)
        data = root.read(path, self._settings.max_file_size_bytes)
        self._secrets.require_no_secret(path, data)
        try:
            return _encoded(data) | (_images.describe(data) if _images.format_of(data) else {})
        except RefusalError:
            return _encoded(data)  # No model could look at it, but its bytes were asked for.


def _encoded(data: bytes) -> Result:
    return {"content": binascii.b2a_base64(data, newline=False).decode(), "size_bytes": len(data)}


def create(settings: FileSettings, project: Project) -> Tool:
    """Build the tool."""
    images = " and images" if settings.allow_binary else ""
    default = " Content is Base64 by default." if settings.default_encoding == "base64" else ""
    hidden = [] if settings.allow_binary else ["encoding"]
    return tool(
        _Reader(settings, project).run,
        name="file_read",
        description=f"Read text files{images}. Over {settings.max_file_size_bytes} bytes, page "
        f"with offset and limit. Secrets are masked.{default}",
        parameters=Parameters(ReadArguments, "file_read", hidden=hidden),
        view=ReadView(settings.default_encoding),
        tags=("file", "read"),
        read_only=True,
        open_world=False,
    )
