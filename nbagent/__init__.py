"""Hand a notebook's own functions to a language model. `%load_ext nbagent` adds the magics."""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING, Any

from nbagent import host as _host

if TYPE_CHECKING:
    from nbagent import checks
    from nbagent.agent import Agent
    from nbagent.budget import Budget
    from nbagent.errors import (
        AgentError,
        AuthError,
        BadReplyError,
        ConfigError,
        ContextOverflowError,
        ConversationBusyError,
        FileError,
        ModelUnavailableError,
        OutputError,
        ProviderConnectionError,
        ProviderError,
        QuotaError,
        RateLimitError,
        RefusalError,
        ReplayError,
        TokenLimitError,
        ToolDefinitionError,
        ToolError,
        UnfinishedError,
    )
    from nbagent.events import Reply
    from nbagent.history.conversation import Conversation
    from nbagent.history.summary import LLMSummarizer, Summarizer
    from nbagent.hooks import Hooks
    from nbagent.lab.compare import Comparison, compare
    from nbagent.lab.evaluation.evaluate import evaluate
    from nbagent.lab.evaluation.report import Report
    from nbagent.lab.export import export
    from nbagent.lab.improve.improve import improve
    from nbagent.lab.improve.improvement import Improvement
    from nbagent.lab.latest import last
    from nbagent.messages import Image, Message, ToolCall, ToolResult
    from nbagent.models.base import Model, Request
    from nbagent.models.limiter import RateLimiter
    from nbagent.models.local.model import LocalModel
    from nbagent.models.prices import Price, set_price
    from nbagent.models.text_tools.model import TextTools
    from nbagent.policy import Approve, Deny
    from nbagent.recording.recording import Recording
    from nbagent.results import Note, Pending, RunResult, ToolRecord, Turn
    from nbagent.tools.attachments.file import File
    from nbagent.tools.context import ToolContext
    from nbagent.tools.definition import Tool, tool
    from nbagent.tools.mcp.server import MCPServer
    from nbagent.tools.skills import Skills
    from nbagent.tools.toolkit import Toolkit
    from nbagent.usage import Usage

__version__ = "0.1.0"

# Each name is imported from its module on first use, so that nobody pays for parts they never touch.
# Those that are not listed here are errors.
_MODULES = {
    "agent": "Agent",
    "events": "Reply",
    "history.conversation": "Conversation",
    "history.summary": "LLMSummarizer Summarizer",
    "lab.compare": "Comparison compare",
    "lab.evaluation.evaluate": "evaluate",
    "lab.evaluation.report": "Report",
    "lab.export": "export",
    "lab.improve.improve": "improve",
    "lab.improve.improvement": "Improvement",
    "messages": "Image Message ToolCall ToolResult",
    "models.base": "Model Request",
    "models.limiter": "RateLimiter",
    "models.local.model": "LocalModel",
    "models.text_tools.model": "TextTools",
    "models.prices": "Price set_price",
    "recording.recording": "Recording",
    "results": "Note Pending RunResult ToolRecord Turn",
    "usage": "Usage",
    "policy": "Approve Deny",
    "budget": "Budget",
    "hooks": "Hooks",
    "tools.attachments.file": "File",
    "lab.latest": "last",
    "tools.context": "ToolContext",
    "tools.definition": "Tool tool",
    "tools.mcp.server": "MCPServer",
    "tools.skills": "Skills",
    "tools.toolkit": "Toolkit",
}

__all__ = [
    "Agent",
    "AgentError",
    "Approve",
    "AuthError",
    "BadReplyError",
    "Budget",
    "Comparison",
    "ConfigError",
    "ContextOverflowError",
    "Conversation",
    "ConversationBusyError",
    "Deny",
    "File",
    "FileError",
    "Hooks",
    "Image",
    "Improvement",
    "LLMSummarizer",
    "LocalModel",
    "MCPServer",
    "Message",
    "Model",
    "ModelUnavailableError",
    "Note",
    "OutputError",
    "Pending",
    "Price",
    "ProviderConnectionError",
    "ProviderError",
    "QuotaError",
    "RateLimitError",
    "RateLimiter",
    "Recording",
    "RefusalError",
    "ReplayError",
    "Reply",
    "Report",
    "Request",
    "RunResult",
    "Skills",
    "Summarizer",
    "TextTools",
    "TokenLimitError",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolDefinitionError",
    "ToolError",
    "ToolRecord",
    "ToolResult",
    "Toolkit",
    "Turn",
    "UnfinishedError",
    "Usage",
    "checks",
    "compare",
    "evaluate",
    "export",
    "improve",
    "last",
    "set_price",
    "tool",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'nbagent' has no attribute {name!r}")
    if name == "checks":
        return importlib.import_module("nbagent.checks")
    module = next((module for module, names in _MODULES.items() if name in names.split()), "errors")
    value = globals()[name] = getattr(importlib.import_module(f"nbagent.{module}"), name)
    return value


def __dir__() -> list[str]:
    return list(__all__)


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext nbagent` calls."""
    from nbagent.notebook.extension import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    """What `%unload_ext nbagent` calls. Conversations stay, for when it is loaded again."""
    from nbagent.notebook.extension import unload

    unload(shell)


def _kernel_host() -> _host.Host | None:
    ipython = sys.modules.get("IPython")  # Many libraries import it where no shell runs.
    shell = getattr(ipython, "get_ipython", lambda: None)()
    if shell is None:
        return None
    from nbagent.notebook.host import of_shell

    return of_shell(shell)


_host.find = _kernel_host
