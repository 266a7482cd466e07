"""A run's turns. Each fits the conversation into a request, sends it, and keeps the reply."""

from __future__ import annotations

import dataclasses

from nbagent import events, hooks
from nbagent.errors import ConfigError, ContextOverflowError, OutputError, ProviderError, TokenLimitError
from nbagent.events import Reply
from nbagent.messages import Message, Part, Text, ToolCall, estimate_tokens
from nbagent.models.base import Model
from nbagent.models.deadline import Expired
from nbagent.models.prices import is_priced
from nbagent.results import Note, Turn
from nbagent.run import attached, request
from nbagent.run.attempts import Attempts, note_retry
from nbagent.run.request import Draft
from nbagent.run.run import Run
from nbagent.run.steps import Send, Steps
from nbagent.run.summarising import summarise
from nbagent.usage import Usage

# How much of a request that overflowed is tried next.
_SHRINK = 0.6


class Turns:
    """Holds the little that one turn leaves for the next."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._summarizer = run.settings.summarizer
        self._trimmed = 0
        self._has_lost_files = False
        self._corrections = 0

    def take(self) -> Steps[Reply]:
        """Get the next reply into the conversation. After an overflow, send less while there is less."""
        run = self._run
        _check_prices(run, getattr(self._summarizer, "model", None))
        overflows = 0
        while True:
            draft = yield from self._fitted()
            try:
                return (yield from _send(run, draft))
            except ContextOverflowError:
                overflows += 1
                if overflows > run.settings.max_retries or not _shrink(run, draft):
                    raise
                retry = events.Retry("The request was too long for the model, so less is sent", overflows)
                note_retry(run, retry)
                run.emit(retry)

    def accept_answer(self) -> bool:
        """Whether the last reply ends the run. One that misses the output type goes back with the reason."""
        run = self._run
        text = run.tree.branch().answer()
        if run.output:
            try:
                run.result.output = run.output.parse(text)
            except ValueError as error:
                self._send_back(str(error))
                return False
        elif not text.strip():
            run.note(Note("The model's reply was empty.", "warning", stable=True))
        return True

    def _send_back(self, fault: str) -> None:
        run = self._run
        self._corrections += 1
        if self._corrections > run.settings.max_retries:
            raise OutputError(
                f"The answer does not fit the output type: {fault}. Raise max_retries, simplify the "
                "type, or try a stronger model."
            ) from None
        said = "The answer did not fit the output type, so it went back"
        run.note(Note(f"{said}: {fault}.", "retry", if_private=f"{said}."))
        run.tree.append(Message.user(f"That answer was not accepted: {fault}. Send corrected JSON."))

    def _fitted(self) -> Steps[Draft]:
        run = self._run
        draft = request.build(run)
        if draft.selection.dropped and self._summarizer:
            if not (yield from summarise(run, draft.system, self._summarizer, draft.bounds)):
                self._summarizer = None  # It would cost as much and fail again on each turn of this run.
            draft = request.build(run)
        if draft.selection.dropped > self._trimmed:
            self._trimmed = draft.selection.dropped
            run.note(Note(f"{self._trimmed} earlier messages are left out of the request, to fit.", "trim"))
        if draft.selection.lost_files and not self._has_lost_files:
            self._has_lost_files = True
            run.note(attached.trimmed(draft.selection.lost_files))
        return draft


def _shrink(run: Run, draft: Draft) -> bool:
    """Have the next request be smaller than this one. `False` if nothing more can go."""
    room = max(1, int(draft.chars * _SHRINK))
    if request.build(run, most_chars=room).chars >= draft.chars:
        return False
    run.tree.room[run.settings.model_asked_for] = room
    return True


def _send(run: Run, draft: Draft) -> Steps[Reply]:
    outgoing, reply = draft.outgoing()
    attempts = Attempts(run, outgoing)
    send = Send(run.model, outgoing, attempts.observe)
    run.start_turn(outgoing)
    try:
        if reply is None:
            reply = yield send
    except ProviderError as error:
        attempts.give_up(error, send.seconds)
        raise
    except BaseException as error:
        if isinstance(error, Expired) or not isinstance(error, Exception):
            _salvage(run, send)
        raise
    reply = _apply_hooks(run, send, reply)
    if reply.stop == "max_tokens" and reply.message.calls:
        run.count_reply(reply, "dropped", send.seconds)
        raise TokenLimitError(
            f"The model's call to {reply.message.calls[-1].name!r:.70} was cut off by the token limit, "
            "and was not run. Raise max_tokens (--max-tokens)."
        )
    _keep(run, send, reply)
    return reply


def _apply_hooks(run: Run, send: Send, reply: Reply) -> Reply:
    for hook in run.hooks["after_request"]:
        try:
            if (given := hook(send.request, reply)) is not None:
                usage, replayed = reply.usage, reply.replayed  # What was billed stays billed.
                reply = dataclasses.replace(hooks.as_reply(given, usage), usage=usage, replayed=replayed)
        except BaseException:
            run.count_reply(reply, "dropped", send.seconds)
            raise
    return reply


def _salvage(run: Run, send: Send) -> None:
    """Keep what had arrived when time ran out or the person interrupted, unless a hook must see it first."""
    if run.hooks["after_request"]:
        return
    if send.reply and send.reply.stop != "max_tokens":
        _keep(run, send, send.reply)
    elif (text := "".join(send.streamed)).strip():
        usage = Usage(estimate_tokens(send.request.chars), estimate_tokens(len(text)))
        _keep(run, send, Reply(Message.assistant(text), usage))
        run.note(Note("The reply was cut short, so its usage is an estimate."))


def _keep(run: Run, send: Send, reply: Reply) -> None:
    """Put a reply in the conversation, unless it is empty, and count it."""
    reply.message = _with_ids(reply.message, run.conversation.count)
    if any(not isinstance(part, Text) or part.text.strip() for part in reply.message.parts):
        hooked = run.hooks["before_request"] or run.hooks["after_request"]  # A hook may have written it.
        run.tree.append(reply.message, model=None if hooked else run.model.name)
    run.count_reply(reply, "reply", send.seconds)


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


def _check_prices(run: Run, summarizers_model: Model | None) -> None:
    """A money budget stops nothing if costs are unknown, so it refuses to start or go on."""
    if all(budget.max_cost is None for budget in run.budgets):
        return
    unknown = [
        model.name
        for model, price in ((run.settings.model, run.settings.price), (summarizers_model, None))
        if model is not None
        and hasattr(model, "name")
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
