"""How a package offers a configurable tool."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import attrs

from ._parameters import Settings
from ._tool import Tool


@attrs.frozen
class Check:
    """One finding for `toolcall doctor`. When it is not `ok`, `detail` says what to do."""

    name: str
    ok: bool
    detail: str


class Project:
    """What the tools of one toolbox share. The SPI gives none of it a meaning."""

    def __init__(
        self,
        values: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | Callable[[str], Any] | None = None,
        tools: Collection[str] = (),
    ) -> None:
        self._values = values or {}
        self._settings = settings if callable(settings) else (settings or {}).get
        self._parsed: dict[type, Any] = {}
        self._shared: dict[Hashable, Any] = {}
        self._closing = ExitStack()
        self._lock = threading.RLock()
        self.tools = frozenset(tools)
        """The names of the tools that were asked for."""

    def __getitem__[T](self, cls: type[T]) -> T:
        """Parse the keys of the `project` table that this attrs class declares."""
        if cls not in self._parsed:
            parser = Settings(cls, "project")
            known = parser.schema["properties"]
            self._parsed[cls] = parser.parse({k: v for k, v in self._values.items() if k in known})
        return self._parsed[cls]  # type: ignore[no-any-return]

    def settings(self, name: str) -> Any:
        """Return another tool's parsed settings, or None if it has none.

        Under `Toolbox.for_project` every installed tool has settings, also one that is left out.
        """
        return self._settings(name)

    def shared[T](self, key: Hashable, build: Callable[[], T], /) -> T:
        """Return the toolbox's one object for `key`, which `build` makes on the first request.

        Any thread may ask, and `build` may ask for other objects. If the object has a `close`
        method, it is called when the toolbox closes: after the tools', and last built first.
        """
        with self._lock:
            if key not in self._shared:
                built = self._shared[key] = build()
                if hasattr(built, "close"):
                    self._closing.callback(built.close)
            found: T = self._shared[key]
            return found

    def close(self) -> None:
        """Close the shared objects, all of them even if one fails. A toolbox does this itself."""
        with self._lock:
            closing = self._closing.pop_all()
        closing.close()


class ToolFactory(Protocol):
    """What an entry point of the group `toolcall.tools` refers to. `Factory` implements it."""

    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> type:
        """The attrs class of the tool's own settings."""

    @property
    def project_settings(self) -> Sequence[type]:
        """The attrs classes that it reads from the `project` table."""

    def create(self, settings: Any, project: Project, /) -> Tool:
        """Build the tool, or raise `ToolConfigurationError`."""

    def for_project(self, root: Path, /) -> Mapping[str, Any]:
        """Return the settings that suit a project folder."""

    def is_available(self, settings: Any, project: Project, /) -> bool:
        """Whether `Toolbox.for_project` should include the tool. This must be quick."""

    def diagnose(self, settings: Any, project: Project, /) -> Iterable[Check]:
        """Look at whatever the tool needs from the machine."""


@attrs.frozen
class Factory[T]:
    """A `ToolFactory` made of plain functions. That class says what each member must do."""

    name: str
    settings: type[T]
    create: Callable[[T, Project], Tool]
    for_project: Callable[[Path], Mapping[str, Any]] = lambda root: {}
    project_settings: Sequence[type] = ()
    is_available: Callable[[T, Project], bool] = lambda settings, project: True
    diagnose: Callable[[T, Project], Iterable[Check]] = lambda settings, project: ()
