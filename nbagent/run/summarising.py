"""Having the summarizer stand in for what trimming would drop."""

from __future__ import annotations

from nbagent.errors import ReplayError
from nbagent.events import Event, Reply, Retry
from nbagent.history import trimming
from nbagent.history.summary import LLMSummarizer, Summarizer
from nbagent.messages import Message
from nbagent.models.deadline import Expired
from nbagent.results import Note
from nbagent.run import request
from nbagent.run.private_work import privately
from nbagent.run.run import Run
from nbagent.run.steps import Send, Steps, Work
from nbagent.tools.previews import cap

_MOST_CHARS = 4096


def summarise(
    run: Run, system: Message | None, summarizer: Summarizer, bounds: trimming.Bounds
) -> Steps[bool]:
    """Store a summary of as much as must go for the rest to fit. If that fails, say so and give `False`."""
    allowance = min(_MOST_CHARS, bounds.chars // 4) if bounds.chars else _MOST_CHARS
    plan = request.select(run, system, bounds, reserve=Message.assistant(" " * allowance))
    if not plan.dropped:
        return True
    nodes = run.tree.branch().nodes
    # The first user message is always sent, so it needs no summary.
    start = plan.summarised or (1 if nodes[0].message.role == "user" else 0)
    end = plan.left_out[-1].stop
    covered = [node.message for node in nodes[start:end]]
    try:
        text = yield from _ask(run, summarizer, [plan.summary, *covered] if plan.summary else covered)
        if not isinstance(text, str) or not text.strip():
            raise ValueError("it gave no text")
    except (Expired, ReplayError):
        raise
    except Exception as error:
        said, name = "Summarising failed, so old messages are trimmed", type(error).__name__
        run.note(Note(f"{said} ({name}: {error}).", "warning", if_private=f"{said} ({name})."))
        return False
    if bounds.chars:
        room = max(allowance, bounds.chars - plan.chars + allowance)
        text = cap(text.strip(), max(1, room - len(trimming.SUMMARY_HEADING)))
    run.tree.summarise(nodes[end - 1].id, text.strip())
    run.note(Note(f"Summarised {len(covered)} earlier messages.", "trim"))
    return True


def summarise_all(run: Run) -> Steps[str]:
    """Summarise all that can go, with the run's summarizer or else its model. Gives the summary."""
    summarizer = run.settings.summarizer or LLMSummarizer(run.settings.model)
    worked = yield from summarise(run, None, summarizer, trimming.Bounds(messages=1))
    _, text = trimming.latest_summary(run.tree.branch(), run.tree.summaries)
    if text is None and worked:
        run.note(Note("There is too little to summarise.", stable=True))
    return text or ""


def _ask(run: Run, summarizer: Summarizer, messages: list[Message]) -> Steps[str]:
    if not isinstance(summarizer, LLMSummarizer) or type(summarizer).summarize is not LLMSummarizer.summarize:
        summarize = privately(summarizer.summarize) if run.settings.private else summarizer.summarize
        text: str = yield Work(lambda: summarize(messages))
        return text

    # The request goes through the run, to be counted, recorded, limited and interrupted like any other.
    model = run.wrapped(summarizer.model)

    def charge_retries(event: Event) -> None:
        if isinstance(event, Retry):
            run.charge_failure(model, event, "retried")

    send = Send(model, request.addressed(run, summarizer.request(messages)).masked(), charge_retries)
    reply: Reply = yield send
    run.charge(model, reply, "summary", send.seconds)
    return reply.message.text
