"""One turn: fit the conversation into a request, send it, and keep the reply."""

from __future__ import annotations

import dataclasses
import functools
import time
from typing import Any

from nbagent import events
from nbagent.errors import ConfigError, ContextOverflowError, OutputError, ProviderError, TokenLimitError
from nbagent.events import Event, Reply
from nbagent.messages import Message, Part, Text, ToolCall
from nbagent.models.base import Request
from nbagent.models.prices import is_priced
from nbagent.results import Note, Turn
from nbagent.run import composing, hooks
from nbagent.run.state import Run
from nbagent.run.steps import Send, Steps
from nbagent.run.summarising import summarise

# How much of a request that overflowed is tried next.
_SHRINK = 0.6


def ask_model(run: Run) -> Steps[Reply]:
    """Get the next reply into the conversation. After an overflow, send less, while there is less to send."""
    _check_prices(run)
    overflows = 0
    while True:
        request = yield from _fitted(run)
        try:
            return (yield from _exchange(run, request))
        except ContextOverflowError:
            overflows += 1
            if overflows > run.settings.max_retries or not _shrink(run, request):
                raise
            _take(run, events.Retry("The request was too long for the model, so less is sent", overflows))


def accept_answer(run: Run) -> bool:
    """Whether the last reply ends the run. One that misses the output type goes back with the reason."""
    text = answer_text(run)
    if run.output:
        try:
            run.result.output = run.output.parse(text)
        except ValueError as error:
            run.corrections += 1
            if run.corrections > run.settings.max_retries:
                raise OutputError(
                    f"The answer does not fit the output type: {error}. Raise max_retries, simplify the "
                    "type, or try a stronger model."
                ) from None
            detail = "" if run.settings.private else f": {error}"
            run.note(Note(f"The answer did not fit the output type, so it went back{detail}.", "retry"))
            run.conversation._append(
                Message.user(f"That answer was not accepted: {error}. Send corrected JSON.")
            )
            return False
    elif not text.strip():
        run.note(Note("The model's reply was empty.", "warning", stable=True))
    run.result.text = text
    return True


def answer_text(run: Run) -> str:
    """The last reply's text, after that of any paused replies that it continues."""
    pieces = []
    for node in reversed(run.conversation._branch()):
        if node.message.role != "assistant":
            break
        pieces.append(node.message.text)
    return "".join(reversed(pieces))


def _fitted(run: Run) -> Steps[Request]:
    request = composing.draft(run)
    limits = composing.bounds(run, request.tools)
    selection = composing.select(run, limits)
    if selection.dropped and run.summarizer:
        yield from summarise(run, limits)
        selection = composing.select(run, limits)
    if len(selection.dropped) > run.trimmed:
        run.trimmed = len(selection.dropped)
        run.note(Note(f"{run.trimmed} earlier messages are left out of the request, to fit.", "trim"))
    request.messages = selection.messages
    return request


def _shrink(run: Run, request: Request) -> bool:
    size = sum(message.chars for message in request.messages)
    room = max(1, int(size * _SHRINK))
    limits = dataclasses.replace(composing.bounds(run, request.tools), chars=room)
    if sum(message.chars for message in composing.select(run, limits).messages) >= size:
        return False
    run.conversation._room[run.settings._named or run.settings.model.name] = room
    return True


def _exchange(run: Run, request: Request) -> Steps[Reply]:
    request, reply = composing.hooked(run, request)
    run.sent, run.sent_at = request, time.perf_counter()
    run.report(events.TurnStarted(run.turns + 1, run.model.name))
    if reply is None:
        try:
            yield Send(run.model, request, functools.partial(_take, run))
        except ProviderError as error:
            if error.usage:
                replayed = getattr(error, "replayed", False)
                run.add_turn(Message.assistant(), error.usage, run.model, kind="dropped", replayed=replayed)
            raise
        reply = run.reply
    assert reply is not None
    for hook in run.hooks["after_request"]:
        try:
            if (given := hook(request, reply)) is not None:
                usage, replayed = reply.usage, reply.replayed  # What was billed stays billed.
                reply = dataclasses.replace(hooks.as_reply(given, usage), usage=usage, replayed=replayed)
        except BaseException:
            _count(run, reply, "dropped")
            raise
    if reply.stop == "max_tokens" and reply.message.calls:
        _count(run, reply, "dropped")
        raise TokenLimitError(
            f"The model's call to {reply.message.calls[-1].name!r:.70} was cut off by the token limit, "
            "and was not run. Raise max_tokens (--max-tokens)."
        )
    keep(run, reply)
    return reply


def keep(run: Run, reply: Reply) -> None:
    """Put a reply in the conversation, unless it is empty, and count it."""
    reply.message = _with_ids(reply.message, len(run.conversation._branch()))
    run.reply = None
    run.streamed.clear()
    if any(not isinstance(part, Text) or part.text.strip() for part in reply.message.parts):
        hooked = run.hooks["before_request"] or run.hooks["after_request"]  # A hook may have written it.
        run.conversation._append(reply.message, model=None if hooked else run.model.name)
    _count(run, reply, "reply")


def _count(run: Run, reply: Reply, kind: str) -> None:
    run.reply = None
    run.streamed.clear()
    run.turns += 1
    run.result.model = run.model.name
    seconds = time.perf_counter() - run.sent_at
    run.add_turn(reply.message, reply.usage, run.model, kind=kind, seconds=seconds, replayed=reply.replayed)


def _take(run: Run, event: Event) -> None:
    if type(event) is events.TextDelta:
        run.streamed.append(event.text)
    elif isinstance(event, Reply):
        run.reply = event
        return
    elif isinstance(event, events.Notice):
        run.result.steps.append(event.note)
    elif isinstance(event, events.Retry):
        run.streamed.clear()
        if event.usage:
            replayed = getattr(event, "replayed", False)
            run.add_turn(Message.assistant(), event.usage, run.model, kind="retried", replayed=replayed)
        reason = "" if run.settings.private else f": {event.reason}"
        run.result.steps.append(Note(f"Retry {event.attempt} after {event.wait:.1f} s{reason}", "retry"))
    run.emit(event)


def _with_ids(message: Message, position: int) -> Message:
    """The message with an id of its own for each call, since results are matched by id."""
    ids = [call.id for call in message.calls]
    if all(ids) and len(set(ids)) == len(ids):
        return message
    parts: list[Part] = [
        dataclasses.replace(part, id=f"call_{position}_{index}")
        if isinstance(part, ToolCall) and (not part.id or ids.count(part.id) > 1)
        else part
        for index, part in enumerate(message.parts)
    ]
    return dataclasses.replace(message, parts=tuple(parts))


def _check_prices(run: Run) -> None:
    """A money budget stops nothing if costs are unknown, so it refuses to start or go on."""
    if all(budget.max_cost is None for budget in run.budgets):
        return
    models: list[Any] = [run.settings.model, getattr(run.summarizer, "model", None)]
    prices = [run.settings.price, None]
    unknown = [
        model.name
        for model, price in zip(models, prices, strict=True)
        if hasattr(model, "name")
        and not getattr(model, "reports_cost", False)
        and not is_priced(model.name, price or getattr(model, "price", None))
    ]
    last = next((step for step in reversed(run.result.steps) if isinstance(step, Turn)), None)
    if last and last.usage.cost is None:
        unknown.append(last.model)
    if unknown:
        raise ConfigError(
            f"A money budget cannot be enforced, because the cost of {unknown[0]} is unknown. Give its price "
            "with price=Price(...) or nbagent.set_price, or use max_total_tokens."
        )
