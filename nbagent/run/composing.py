"""Building the next request from the settings and the conversation."""

from __future__ import annotations

import dataclasses
from typing import Any

from nbagent.errors import ConfigError, did_you_mean
from nbagent.events import Reply
from nbagent.history import trimming
from nbagent.history.conversation import Conversation
from nbagent.messages import Message
from nbagent.models.base import TOOL_CHOICES, Request, ToolSpec
from nbagent.results import Usage
from nbagent.run import hooks
from nbagent.run.state import Run

# Fewer than the usual four, since code, numbers and most languages take more tokens than English prose.
_CHARS_PER_TOKEN = 3
_REPLY_TOKENS = 4096


def draft(run: Run) -> Request:
    """The next request, all but its messages. It also brings `run.system` up to date."""
    settings = run.settings
    tools = settings.tools.by_name()
    scope = run.scope
    text = _system_text(run)
    if text != (run.system.text if run.system else ""):
        run.system = Message.system(text) if text else None
    return addressed(
        run,
        Request(
            [],
            tuple(each.spec(scope) for each in tools.values()),
            _tool_choice(run, tools),
            run.output.schema if run.output else None,
            settings.max_tokens,
            settings.temperature,
            settings.reasoning_effort,
            run.offered_provider_tools(),
            settings.extra_body,
        ),
    )


def addressed(run: Run, request: Request) -> Request:
    """Fill in what every request of this run carries, the summarizer's included."""
    settings = run.settings
    request.context, request.private = settings.context, settings.private
    request.sample, request.fresh = settings._sample, settings.fresh
    request.max_retries, request.timeout = settings.max_retries, settings.request_timeout
    request.deadline = run.deadline
    return request


def window(run: Run) -> int | None:
    return run.settings.window or getattr(run.settings.model, "window", None)


def bounds(run: Run, tools: tuple[ToolSpec, ...]) -> trimming.Bounds:
    chars = run.settings.max_chars
    if chars is None and (tokens := window(run)):
        room = (tokens - min(run.settings.max_tokens or _REPLY_TOKENS, tokens // 4)) * _CHARS_PER_TOKEN
        chars = max(1, room - sum(each.chars for each in tools))
    learned = run.conversation._room.get(run.settings._named or run.settings.model.name)
    return trimming.Bounds(run.settings.max_messages, min(filter(None, (chars, learned)), default=None))


def select(run: Run, limits: trimming.Bounds, reserve: Message | None = None) -> trimming.Selection:
    conversation = run.conversation
    return trimming.select(
        conversation._branch(), run.system, conversation._summaries, limits, reserve=reserve
    )


def hooked(run: Run, request: Request) -> tuple[Request, Reply | None]:
    """The request as the hooks leave it, and the reply that one of them gave in the model's place."""
    for hook in run.hooks["before_request"]:
        given = hook(request)
        if isinstance(given, Request):
            request = dataclasses.replace(given, deadline=run.deadline, private=run.settings.private)
        elif given is not None:
            return request, hooks.as_reply(given, Usage(cost=0.0))
    return request, None


def gone(conversation: Conversation, tools: Any) -> tuple[list[str], list[str]]:
    """The handles and tools that a loaded conversation used, and that are not there now."""
    loaded = [node for node in conversation._branch() if node.id < conversation._loaded]
    results = [result for node in loaded for result in node.message.results]
    used = dict.fromkeys(result.name for result in results if not result.is_error)
    return [result.handle for result in results if result.handle], [
        name for name in used if name not in tools
    ]


def _system_text(run: Run) -> str:
    settings = run.settings
    sections = [settings.system, *settings.tools.prompts(), run.output and run.output.instruction]
    if run.conversation._loaded:
        handles, tools = gone(run.conversation, settings.tools.by_name())
        if handles:
            sections.append(
                f"These handles are gone since a restart: {', '.join(handles)}. Make them again if needed."
            )
        if tools:
            sections.append(f"These tools are gone and cannot be called: {', '.join(tools)}.")
    if settings.state and run.state is None:
        run.state = str(settings.state() or "")
    if run.state:
        sections.append(f"## Current state\n\n{run.state}")
    return "\n\n".join(section for section in sections if isinstance(section, str) and section.strip())


def _tool_choice(run: Run, tools: dict[str, Any]) -> str:
    given = run.settings.tool_choice or "auto"
    if given == "none":
        return "none"
    if run.turns or given == "auto":
        return "auto"  # A forced choice holds for the first turn only, or the run could never end.
    functions = {each.function: name for name, each in tools.items()} if callable(given) else {}
    choice = str(functions.get(given) or getattr(given, "name", given))
    if choice == "required" and not tools:
        raise ConfigError("tool_choice='required' needs at least one tool.")
    if choice not in TOOL_CHOICES and choice not in tools:
        raise ConfigError(
            f"tool_choice names no tool: {choice!r}.{did_you_mean(choice, [*TOOL_CHOICES, *tools])} "
            "It takes 'auto', 'none', 'required' or a tool's name."
        )
    return choice
