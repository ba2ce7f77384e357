"""From the operator's configuration to tools."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import attrs
from annotated_types import Ge

from . import _hints
from ._discovery import loaders
from ._errors import ToolConfigurationError
from ._explain import quote, suggest, type_name
from ._factory import Check, Project, ToolFactory
from ._imports import ImportGuard
from ._parameters import Settings
from ._render import DEFAULT_BUDGET, MIN_BUDGET
from ._tool import Tool

Config = Mapping[str, Mapping[str, Any]]

# A host such as the CLI sets these without knowing whether any installed tool reads them.
_HOST_KEYS = ("confine", "protected_paths")


@attrs.frozen
class ToolboxPolicy:
    """The `project` settings that the toolbox itself reads."""

    guard_imports: bool = True
    max_result_length: Annotated[int, Ge(MIN_BUDGET)] = DEFAULT_BUDGET


class Setup:
    """The factories and parsed settings of one toolbox.

    With a `root`, every installed tool is a candidate. One that fails although the operator
    said nothing about it is recorded in `broken`, and the rest go on.
    """

    def __init__(
        self,
        config: Config,
        factories: Iterable[ToolFactory] | None,
        root: str | os.PathLike[str] | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        self._tables = _tables(config)
        self._project_table = self._tables.pop("project", {})
        self._loaders = loaders(factories)
        self._named = dict.fromkeys([*(only or ()), *self._tables])
        self._check_names()
        self.root = None if root is None else _folder(root)

        self.broken: dict[str, str] = {}
        self.factories: dict[str, ToolFactory] = {}
        self.settings: dict[str, Any] = {}
        self._wanted: list[str] = []
        self._discover = self.root is not None and only is None
        self.project = Project(self._project_table, self._settings_of)
        try:
            self._choose(only)
            self._check_project()
        except BaseException:
            self.project.close()
            raise

    def _choose(self, only: Collection[str] | None) -> None:
        for name in self._loaders if self._discover else self._named:
            with self._failure_of(name, strict=name in self._named):
                factory, settings = self._load(name)
                asked = only is None or name in only
                if self._discover:
                    asked = factory.is_available(settings, self.project)
                if asked:
                    self._wanted.append(name)
                self.factories[name], self.settings[name] = factory, settings
        self.project.tools = frozenset(self._wanted)

    def tools(self) -> list[Tool]:
        """Build the tools. If that fails, those built so far are closed, and so is the project."""
        built = []
        with ExitStack() as undo:
            undo.callback(self.project.close)
            if self.project[ToolboxPolicy].guard_imports:
                self.project.shared(ImportGuard, lambda: ImportGuard(self._folders()))
            for name in self._wanted:
                factory = self.factories[name]
                configured = name in self._named or bool(
                    _keys(factory) & self._project_table.keys()
                )
                with self._failure_of(name, strict=configured):
                    built.append(factory.create(self.settings[name], self.project))
                    undo.callback(built[-1].close)
            undo.pop_all()
        return built

    def checks(self) -> list[Check]:
        """Return every tool's findings, each once, and a failed one for each broken tool."""
        found: list[Check] = []
        for name, factory in self.factories.items():
            with self._failure_of(name, strict=False):
                found += factory.diagnose(self.settings[name], self.project)
        found += [Check(name, False, reason) for name, reason in self.broken.items()]
        return [*dict.fromkeys(found)]

    def left_out(self) -> dict[str, str]:
        """Return the tools that are installed but cannot run here, each with the reason."""
        reasons = {}
        unavailable = self.factories.keys() - self.project.tools if self._discover else set()
        for name in sorted(unavailable):
            with self._failure_of(name, strict=False):
                checks = self.factories[name].diagnose(self.settings[name], self.project)
                failed = [check.detail for check in checks if not check.ok]
                reasons[name] = " ".join(failed) or "It is not available on this machine."
        return reasons | self.broken

    def _load(self, name: str) -> tuple[ToolFactory, Any]:
        factory = self._loaders[name]()
        values = self._tables.get(name, {})
        values = _with_paths(factory, values, self.root)
        return factory, Settings[Any](factory.settings, name).parse(values)

    def _settings_of(self, name: str) -> Any:
        # A tool may obey another's settings, so `only` must not take their defaults away.
        if self.root is not None and name not in self.settings and name in self._loaders:
            with self._failure_of(name, strict=False):
                self.settings[name] = self._load(name)[1]
        return self.settings.get(name)

    def _folders(self) -> Iterator[Path]:
        """Yield the places where the tools may work."""
        if self.root is not None:
            yield self.root
        for settings in self.settings.values():
            values = attrs.astuple(settings, recurse=False)
            yield from (value for value in values if isinstance(value, Path))

    @contextmanager
    def _failure_of(self, name: str, *, strict: bool) -> Iterator[None]:
        """Record an exception as that tool being broken or, if `strict`, raise it."""
        try:
            yield
        except Exception as error:
            message = str(error) if name in str(error) else f"{name}: {error}"
            if strict:
                raise ToolConfigurationError(message) from error
            self.broken[name] = message

    def _check_names(self) -> None:
        for name in self._named:
            if name not in self._loaders:
                raise ToolConfigurationError(
                    f"No tool named {quote(name)} is installed."
                    f"{suggest(str(name), ['project', *self._loaders])}"
                    f" Installed: {', '.join(self._loaders) or 'none'}."
                )

    def _check_project(self) -> None:
        """Refuse a `project` setting that no installed tool declares, or that is wrong."""
        factories = [*self.factories.values()]
        known = {*_HOST_KEYS, *attrs.fields_dict(ToolboxPolicy)}.union(*map(_keys, factories))
        if self._project_table.keys() - known:
            # The key may belong to an installed tool that this toolbox does not use.
            for load in self._loaders.values():
                with suppress(ToolConfigurationError):
                    factories.append(load())
            known.update(*map(_keys, factories))
        for key in self._project_table:
            if key not in known:
                hint = suggest(str(key), known) or f" Allowed: {', '.join(sorted(known))}."
                raise ToolConfigurationError(f"project has no setting {quote(key)}.{hint}")
        if self._project_table:
            for factory in factories:
                for cls in factory.project_settings:
                    self.project[cls]


def diagnose(
    root: str | os.PathLike[str],
    config: Config | None = None,
    *,
    factories: Iterable[ToolFactory] | None = None,
) -> list[Check]:
    """Ask every installed tool what it needs from this machine, and what it found."""
    setup = Setup({} if config is None else config, factories, root)
    with closing(setup.project):
        for built in setup.tools():
            built.close()
        return setup.checks()


def _with_paths(factory: ToolFactory, own: Mapping[str, Any], root: Path | None) -> dict[str, Any]:
    """Return a tool's settings over its defaults for the root, with `~` expanded in each path."""
    defaults = {} if root is None else factory.for_project(root)
    values = {**defaults, **own}
    for field, hint in _hints.fields(factory.settings):
        bare, _ = _hints.unwrap(hint)
        is_path = bare in (Path, Path | None) or (
            root is not None and defaults.get(field.alias) in (root, str(root))
        )
        # A relative path starts at the root, wherever the process was started.
        value = own.get(field.alias)
        if is_path and value and isinstance(value, str | Path):
            values[field.alias] = Path(root or "", os.path.expanduser(value))
    return values


def _keys(factory: ToolFactory) -> set[str]:
    """Return the names of the `project` settings that a tool reads."""
    return {field.alias for cls in factory.project_settings for field, _ in _hints.fields(cls)}


def _tables(config: object) -> dict[str, Mapping[str, Any]]:
    if not isinstance(config, Mapping):
        raise ToolConfigurationError(f"The configuration must be a table, got {type_name(config)}.")
    for name, table in config.items():
        if not isinstance(table, Mapping):
            raise ToolConfigurationError(
                f"{quote(name)} must be a table of settings, got {type_name(table)}. "
                'A setting belongs under "project" or under the name of a tool.'
            )
    return dict(config)


def _folder(root: str | os.PathLike[str]) -> Path:
    # Links are not resolved, because tools need both spellings of a root that is reached by one.
    folder = os.path.expanduser(root)
    if not os.path.isdir(folder):
        raise ToolConfigurationError(f"The project root {quote(folder)} is not a directory.")
    return Path(folder).absolute()
