"""Having the summarizer stand in for what trimming would drop."""

from __future__ import annotations

import time

from nbagent.errors import ReplayError
from nbagent.events import Event, Reply, Retry
from nbagent.history import trimming
from nbagent.history.records import Summary
from nbagent.history.summary import LLMSummarizer, Summarizer
from nbagent.messages import Message
from nbagent.models.deadline import Expired
from nbagent.results import Note
from nbagent.run import composing
from nbagent.run.state import Run
from nbagent.run.steps import Send, Steps, Work
from nbagent.tools.previews import cap

_MOST_CHARS = 4096


def summarise(run: Run, limits: trimming.Bounds) -> Steps[None]:
    """Store a summary of as much as must go for the rest to fit. If that fails, say so and leave it."""
    allowance = min(_MOST_CHARS, limits.chars // 4) if limits.chars else _MOST_CHARS
    plan = composing.select(run, limits, reserve=Message.assistant(" " * allowance))
    if not plan.dropped or run.summarizer is None:
        return
    branch = run.conversation._branch()
    end = next(index for index, node in enumerate(branch) if node is plan.dropped[-1]) + 1
    covered = [
        node.message for node in branch[plan.summarised or int(branch[0].message.role == "user") : end]
    ]
    try:
        text = yield from _ask(run, run.summarizer, [plan.summary, *covered] if plan.summary else covered)
        if not isinstance(text, str) or not text.strip():
            raise ValueError("it gave no text")
    except (Expired, ReplayError):
        raise
    except Exception as error:
        run.summarizer = None  # It would cost as much and fail again on each turn of this run.
        detail = "" if run.settings.private else f": {error}"
        run.note(
            Note(
                f"Summarising failed, so old messages are trimmed ({type(error).__name__}{detail}).",
                "warning",
            )
        )
        return
    if limits.chars:
        room = max(allowance, limits.chars - sum(each.chars for each in plan.messages) + allowance)
        text = cap(text.strip(), max(1, room - len(trimming.SUMMARY_HEADING)))
    run.conversation._commit(Summary(plan.dropped[-1].id, text.strip()))
    run.note(Note(f"Summarised {len(covered)} earlier messages.", "trim"))


def _ask(run: Run, summarizer: Summarizer, messages: list[Message]) -> Steps[str]:
    if not isinstance(summarizer, LLMSummarizer) or type(summarizer).summarize is not LLMSummarizer.summarize:
        text: str = yield Work(lambda: summarizer.summarize(messages))
        return text

    # The request goes through the run, to be counted, recorded, limited and interrupted like any other.
    model, started, replies = run.wrapped(summarizer.model), time.perf_counter(), []

    def take(event: Event) -> None:
        if isinstance(event, Reply):
            seconds = time.perf_counter() - started
            run.add_turn(
                event.message, event.usage, model, kind="summary", seconds=seconds, replayed=event.replayed
            )
            replies.append(event.message.text)
        elif isinstance(event, Retry) and event.usage:
            replayed = getattr(event, "replayed", False)
            run.add_turn(Message.assistant(), event.usage, model, kind="retried", replayed=replayed)

    yield Send(model, composing.addressed(run, summarizer.request(messages)), take)
    return replies[-1]
