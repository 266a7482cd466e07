"""Building a request. Sending, `Agent.request`, `--dry-run`, history and export all use `build`."""

from __future__ import annotations

import dataclasses
from collections.abc import Container, Mapping
from dataclasses import dataclass

from nbagent import hooks
from nbagent.errors import ConfigError, did_you_mean
from nbagent.events import Reply
from nbagent.history import trimming
from nbagent.history.conversation import Conversation
from nbagent.messages import Message
from nbagent.models.base import SETTING_FIELDS, TOOL_CHOICES, Request, ToolSpec
from nbagent.run import approvals, attached
from nbagent.run.run import Run, in_effect
from nbagent.settings import DECLARED, Settings, declared
from nbagent.tools.definition import Tool
from nbagent.usage import Usage

# Fewer than the usual four, since code, numbers and most languages take more tokens than English prose.
_CHARS_PER_TOKEN = 3
_REPLY_TOKENS = 4096
_FITS_ANY_WINDOW = 16_000
_SENT = declared(lambda each: each.sent)


@dataclass(frozen=True, slots=True)
class Draft:
    """A run's next request, before any hook has seen it, and how the conversation was fitted into it.

    `bounds` are what the notebook's cells, if any are sent, leave for the conversation.
    """

    run: Run
    request: Request
    system: Message | None
    bounds: trimming.Bounds
    selection: trimming.Selection

    @property
    def chars(self) -> int:
        """The size of its messages."""
        return sum(message.chars for message in self.request.messages)

    def outgoing(self) -> tuple[Request, Reply | None]:
        """The request as it leaves, and the reply that a hook gave in the model's place, if one did."""
        run, request = self.run, self.request
        for hook in run.hooks["before_request"]:
            given = hook(request)
            if isinstance(given, Request):
                request = dataclasses.replace(given, deadline=run.deadline, private=run.settings.private)
            elif given is not None:
                return request.masked(), hooks.as_reply(given, Usage(cost=0.0))
        return request.masked(), None


def build(run: Run, *, first_turn: bool | None = None, most_chars: int | None = None) -> Draft:
    """The run's next request. `first_turn` is for a run that only retraces the turns of another.

    `most_chars` takes the place of the usual bound on its size.
    """
    settings, tools, scope = run.settings, run.settings.tools.on_offer(run.settings.context), run.scope
    system = run.system_message(_system_sections(run, tools))
    specs = tuple(each.spec(scope) for each in tools.values())
    bounds = _bounds(run, specs)
    if most_chars:
        bounds = dataclasses.replace(bounds, chars=most_chars)
    around = settings.surroundings
    pieces = around.fitted(bounds.chars) if around else []
    if pieces and bounds.chars:
        bounds = dataclasses.replace(bounds, chars=bounds.chars - sum(piece.chars for piece in pieces))
    selection = select(run, system, bounds)
    messages = selection.messages
    if around:
        messages = around.woven(messages, run.tree.branch().prompts(), pieces)
    sent = {name: getattr(settings, name) for name in _SENT}
    request = Request(
        messages,
        specs,
        _tool_choice(settings, tools, run.turns == 0 if first_turn is None else first_turn),
        run.output.schema if run.output else None,
        provider_tools=approvals.offered_provider_tools(run),
        cells_digest=around.digest if around else "",
        **{name: value for name, value in sent.items() if name in SETTING_FIELDS},
        # One that is at its default is left out, so that declaring a setting breaks no recording.
        more_settings={
            name: value
            for name, value in sent.items()
            if name not in SETTING_FIELDS and value != DECLARED[name].default
        },
    )
    return Draft(run, addressed(run, request), system, bounds, selection)


def preview(settings: Settings, conversation: Conversation, prompt: Message) -> Draft:
    """The first request that this prompt would lead to. The conversation stays as it is."""
    fork = conversation.fork(conversation.id)
    fork.add(attached.fitted(prompt, in_effect(settings, conversation)) if prompt.files else prompt)
    return build(Run(settings, fork))


def addressed(run: Run, request: Request) -> Request:
    """The request with what every one of this run carries, the summarizer's included."""
    settings = run.settings
    return dataclasses.replace(
        request,
        context=settings.context,
        sample=run.sample,
        fresh=settings.fresh,
        private=settings.private,
        max_retries=settings.max_retries,
        timeout=settings.request_timeout,
        deadline=run.deadline,
    )


def gone(conversation: Conversation, tools: Container[str]) -> tuple[list[str], list[str]]:
    """The handles and the tools that a loaded or restored conversation used, and that are not there now."""
    handles, used = conversation.tree.used_before_loading()
    return handles, [name for name in used if name not in tools]


def _system_sections(run: Run, tools: Container[str]) -> list[str | None]:
    sections = [run.settings.system, *run.settings.tools.prompts()]
    if run.output:
        sections.append(run.output.instruction)
    handles, missing = gone(run.conversation, tools)
    if handles:
        sections.append(
            f"These handles are gone since a restart: {', '.join(handles)}. Make them again if needed."
        )
    if missing:
        sections.append(f"These tools are gone and cannot be called: {', '.join(missing)}.")
    return sections


def _bounds(run: Run, tools: tuple[ToolSpec, ...]) -> trimming.Bounds:
    settings = run.settings
    chars = settings.max_chars
    if chars is None and (window := settings.model_window or _listed_window(run, tools)):
        for_reply = min(settings.max_tokens or _REPLY_TOKENS, window // 4)
        chars = max(1, (window - for_reply) * _CHARS_PER_TOKEN - sum(each.chars for each in tools))
    learned = run.tree.room.get(settings.model_asked_for)
    return trimming.Bounds(settings.max_messages, min(filter(None, (chars, learned)), default=None))


def _listed_window(run: Run, tools: tuple[ToolSpec, ...]) -> int | None:
    """The window in genai-prices, once a request is large enough for that to matter.

    A recorded run does without, so that its requests do not change with that package.
    """
    branch = run.tree.branch()
    chars = branch.chars(range(len(branch.nodes))) + sum(each.chars for each in tools)
    if chars < _FITS_ANY_WINDOW or hasattr(run.model, "recorded_in"):
        return None
    return getattr(run.model, "window", None)


def select(
    run: Run, system: Message | None, bounds: trimming.Bounds, reserve: Message | None = None
) -> trimming.Selection:
    """What these bounds leave of the conversation."""
    branch = run.tree.branch()
    skills = list(branch.skills.values())
    if skills:  # A user's own tool may have the name, and a skill that was taken away no longer holds.
        loaders = {name for name, each in run.settings.tools.by_name().items() if each.is_built_in}
        skills = [each for each in skills if each.tool is None or each.tool in loaders]
    return trimming.select(branch, system, run.tree.summaries, bounds, reserve=reserve, skills=skills)


def _tool_choice(settings: Settings, tools: Mapping[str, Tool], first_turn: bool) -> str:
    given = settings.tool_choice or "auto"
    if given == "none":
        return "none"
    if given == "auto" or not first_turn:
        return "auto"  # A forced choice holds for the first turn only, or the run could never end.
    names = (name for name, each in tools.items() if each.function == given)
    choice = str(next(names, None) or getattr(given, "name", given))
    if choice == "required" and not tools:
        raise ConfigError("tool_choice='required' needs at least one tool.")
    if choice not in TOOL_CHOICES and choice not in tools:
        raise ConfigError(
            f"tool_choice names no tool: {choice!r}.{did_you_mean(choice, [*TOOL_CHOICES, *tools])} "
            "It takes 'auto', 'none', 'required' or a tool's name."
        )
    return choice
