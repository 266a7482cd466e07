"""What the magics and the panel both list: a conversation's exchanges, and the rule for each tool."""

from __future__ import annotations

from collections import Counter

from nbagent.history.branch import Exchange
from nbagent.history.conversation import Conversation
from nbagent.messages import ToolCall
from nbagent.notebook.history.places import label
from nbagent.notebook.kernel import KernelState
from nbagent.policy import VERDICTS, ruling
from nbagent.run import request
from nbagent.run.run import Run
from nbagent.settings import Settings
from nbagent.tools.definition import Guard

HISTORY_HEADERS = ("Turn", "After", "Prompt", "Calls", "Answer", "Where")
_CHARS = 60


def history_rows(state: KernelState, conversation: Conversation) -> list[tuple[str, ...]]:
    """A row for each exchange of every branch. `After` is the one that it followed."""
    copies: dict[object, list[Exchange]] = {}
    for each in conversation.tree.all_exchanges():
        copies.setdefault(each.prompt.key or each.id, []).append(each)
    numbers: dict[int | None, str] = {
        each.id: str(number) for number, alike in enumerate(copies.values(), 1) for each in alike
    }
    places = _places(state, conversation)

    def row(exchange: Exchange) -> tuple[str, ...]:
        calls = Counter(call.name for message in exchange.messages for call in message.calls)
        last = exchange.nodes[-1]
        # That a private exchange has no answer is not shown either.
        has_answer = last.message.role == "assistant" or conversation.private
        return (
            numbers[exchange.id],
            numbers.get(conversation.tree.exchange_before(exchange.prompt), ""),
            label(conversation, exchange.prompt, _CHARS),
            ", ".join(f"{name} ×{count}" if count > 1 else name for name, count in calls.items()),
            label(conversation, last, _CHARS) if has_answer else "",
            places.get(exchange.id, "set aside"),
        )

    # An exchange is copied when cells move. It is listed once, as it stands on the current branch.
    return [row(next((each for each in alike if each.id in places), alike[-1])) for alike in copies.values()]


def _places(state: KernelState, conversation: Conversation) -> dict[int, str]:
    """For each exchange of the current branch, how much of it the next request would hold."""
    # Listing the history must not call the user's `state` function.
    run = Run(Settings.of(state.settings(), conversation, state=None), conversation)
    selection = request.build(run).selection
    sent = set(map(id, selection.messages))
    found: dict[int, set[str]] = {}
    for index, node in enumerate(conversation.tree.branch().nodes):
        gone = "summarised" if index < selection.summarised else "trimmed"
        found.setdefault(node.exchange, set()).add("in context" if id(node.message) in sent else gone)
    return {id: f"partly {max(kinds)}" if len(kinds) > 1 else max(kinds) for id, kinds in found.items()}


def rule(state: KernelState, name: str, guard: Guard, path: str = "") -> str:
    """What a call of this tool would meet: "allow", "may ask", "ask" or "deny"."""
    own = "may ask" if callable(guard) else "allow"
    if guard is True:
        own = "ask"
    rulings = [ruling(state.config.approve, ToolCall("", name)), state.config.approve.get(path)]
    found = max(filter(None, rulings), key=VERDICTS.index, default=own)
    return "allow" if found != "deny" and name in state.always else found
