"""The `ask_user` built-in."""

from __future__ import annotations

from nbagent.tools.context import ToolContext
from nbagent.tools.definition import Tool, built_in


def ask_user() -> Tool:
    """Lets the model put a question to the person. With nobody to answer, the run is left pending."""

    def ask_user(question: str, context: ToolContext) -> str:
        """Ask the user a question and wait for the answer. Use it only for what you cannot find out."""
        return context.ask(question)

    return built_in(ask_user)
