"""A toolbox as the sandbox of a deepagents agent."""

from typing import Any

from deepagents.backends import CompositeBackend, StateBackend
from deepagents.backends.protocol import GlobResult, GrepResult, SandboxBackendProtocol

from toolcall_spi import Context, Toolbox

from ._backends.sandbox import ProjectSandbox

__all__ = ["backend"]

# deepagents saves long results and old messages as files. They belong to the conversation, so
# they are kept in the agent's state and not in the project.
_ARTIFACTS = "/.deepagents/"


def backend(box: Toolbox, *, context: Context | None = None) -> SandboxBackendProtocol:
    """Return a back end for `create_deep_agent(backend=...)`.

    The agent's own tools then work through the toolbox's file tools and `shell`, with its rules
    and middleware. `context` receives their progress, and can cancel them. The caller still owns
    the toolbox. Raises `ToolConfigurationError` unless it came from `for_project` and has `shell`.
    """
    return _Backend(ProjectSandbox(box, context))


class _Backend(CompositeBackend, SandboxBackendProtocol):
    """The project, with the agent's own files beside it. A search of everything leaves them out."""

    def __init__(self, project: ProjectSandbox) -> None:
        super().__init__(project, {_ARTIFACTS: StateBackend()}, artifacts_root=_ARTIFACTS)
        self._project = project

    @property
    def id(self) -> str:
        return self._project.id

    def _base(self, path: str | None) -> str:
        return path if path and path != "/" else str(self._project.root)

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        return super().glob(pattern, self._base(path))

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await super().aglob(pattern, self._base(path))

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, **options: Any
    ) -> GrepResult:
        return super().grep(pattern, self._base(path), glob, **options)

    async def agrep(
        self, pattern: str, path: str | None = None, glob: str | None = None, **options: Any
    ) -> GrepResult:
        return await super().agrep(pattern, self._base(path), glob, **options)
