"""Repair tool-call histories, and use a toolbox with any model API or agent framework.

The adapters for frameworks are in the modules `langchain`, `deepagents`, `pydantic_ai` and
`openai_agents`.
"""

from ._apis import Provider
from ._calls import arun_calls, run_calls, tool_definitions
from ._diagnosis import Problem, diagnose
from ._mending import ResultMending
from ._middleware import ChatClient, HistoryMiddleware
from ._repair import OrphanRepair

__all__ = [
    "ChatClient",
    "HistoryMiddleware",
    "OrphanRepair",
    "Problem",
    "Provider",
    "ResultMending",
    "arun_calls",
    "diagnose",
    "run_calls",
    "tool_definitions",
]
