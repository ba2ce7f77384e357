"""Docker Compose for AI agents, with the host out of reach."""

from ._tool import docker_tool

__all__ = ["docker_tool"]
