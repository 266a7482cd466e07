"""`%agent rerun`: a recorded call against the function as it is now."""

from __future__ import annotations

from nbagent.errors import ConfigError, did_you_mean
from nbagent.history.branch import PastCall, past_calls
from nbagent.notebook import manual_calls
from nbagent.notebook.display import call_report
from nbagent.notebook.display.static import show, show_charts
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.render import elements
from nbagent.wording import plural

_LISTED = 50
_UNANSWERED = (
    "Nobody answered, so the call did not go on. Run this cell again and answer, or use %agent panel."
)


def rerun(state: KernelState, line: Parsed) -> None:
    conversation = state.conversation_here(line.get("conversation"))
    calls = past_calls(conversation.tree.branch().nodes)
    if not calls:
        raise ConfigError(f"Conversation {conversation.id!r} has no tool call to run again.")
    old = _chosen(calls, line.words[0]) if line.words else calls[-1]
    result = manual_calls.again(state, conversation, old)
    text, html = call_report.beside_as_text(old, result), call_report.beside(old, result)
    if result.pending:
        text, html = f"{text}\n{_UNANSWERED}", html + elements.banner(elements.escape(_UNANSWERED))
    if len(calls) > 1:
        rows = [
            (each.number, call_report.signature(each.call, private=result.private))
            for each in calls[-_LISTED:]
        ]
        html += elements.details("Calls by number", elements.table(("N", "Call"), rows))
    show(state.shell, text, html)
    show_charts(state.shell, result)


def _chosen(calls: list[PastCall], word: str) -> PastCall:
    for each in reversed(calls):
        if word in (str(each.number), each.call.name):
            return each
    names = list(dict.fromkeys(each.call.name for each in calls))
    raise ConfigError(
        f"No recorded call is {word!r:.60}.{did_you_mean(word, names)} The conversation has "
        f"{plural(len(calls), 'call')}, numbered from 1, to {', '.join(names):.300}."
    )
