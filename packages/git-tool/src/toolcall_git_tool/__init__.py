"""The `git` tool: read a repository's history and add to it, in a sandbox."""

from ._tool import git

__all__ = ["git"]
