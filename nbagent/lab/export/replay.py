"""From transcripts to what a test replays: the exchanges, and a recording of the replies."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from nbagent.events import Reply
from nbagent.history.branch import Branch, Exchange, PastCall, past_calls
from nbagent.history.conversation import Conversation
from nbagent.history.records import Node
from nbagent.lab.export import origins, stamps
from nbagent.messages import Message, Outcome
from nbagent.models.keys import MASK
from nbagent.models.scripted import ScriptedModel
from nbagent.recording.entries import FORMAT
from nbagent.recording.recording import Recording
from nbagent.run import request
from nbagent.run.run import Run
from nbagent.settings import Settings
from nbagent.tools.definition import Tool
from nbagent.usage import Usage

UNKNOWN = "unknown"


@dataclass(slots=True)
class ExportedExchange:
    """An exchange with its secrets masked. It was asked with `settings`, and `model` labels its replies.

    Each call's `node` is the unmasked one, whose message has what `origins` noted. `overrides` has the
    code of each setting that differs from the exported agent's.
    """

    nodes: list[Node]
    calls: list[PastCall]
    settings: Settings
    model: str
    overrides: dict[str, str] = field(default_factory=dict)

    @property
    def answer(self) -> str:
        return Branch(self.nodes).answer()

    def tool_of(self, past: PastCall) -> Tool | None:
        return self.settings.tools.by_name().get(past.call.name)


def finished(conversation: Conversation) -> list[Exchange]:
    """The exchanges that ran to an answer."""
    return list(filter(_is_finished, conversation.tree.branch().exchanges()))


def exchanges(
    conversation: Conversation, settings: Settings, mask: Callable[[str], str], model: str | None
) -> list[ExportedExchange]:
    """The finished exchanges, to export. `model` is given if every reply is known to be that model's."""
    found = []
    for exchange in finished(conversation):
        originals = {node.id: node for node in exchange.nodes}
        nodes = [replace(node, message=node.message.rewritten(mask)) for node in exchange.nodes]
        calls = [replace(each, node=originals[each.node.id]) for each in past_calls(nodes)]
        origin = origins.origin(exchange.prompt.message)
        asked_with = origin.settings if origin and not model else settings
        authors = {node.model or model or UNKNOWN for node in nodes if node.message.role == "assistant"}
        found.append(
            ExportedExchange(nodes, calls, asked_with, authors.pop() if len(authors) == 1 else UNKNOWN)
        )
    return found


def recording(
    cases: Iterable[list[ExportedExchange]],
    held: Mapping[int, object],
    not_run: Collection[str],
    mask: Callable[[str], str],
) -> str:
    """The file that answers each request which the test will make. `held` has the handles' objects."""
    with tempfile.TemporaryDirectory(prefix="nbagent-export-") as folder:
        path = Path(folder, "recording.jsonl")
        # Where a tool's schema holds a secret, the module's has a mask or nothing. The test scrubs alike.
        recorder = Recording(path, mode="record", scrub=[mask, (re.escape(MASK), "")])
        for case in cases:
            conversation = Conversation()
            for exchange in case:
                _record(recorder, conversation, exchange, held, not_run)
        if recorder.failure:
            raise recorder.failure
        entries = path.read_text("utf-8").partition("\n")[2] if path.exists() else ""
    return f"{json.dumps({**FORMAT.header, 'written_by': stamps.BLANK})}\n{entries}"


def _record(
    recorder: Recording,
    conversation: Conversation,
    exchange: ExportedExchange,
    held: Mapping[int, object],
    not_run: Collection[str],
) -> None:
    next_roles = [node.message.role for node in exchange.nodes[1:]] + [""]
    first_turn = True
    for node, next_role in zip(exchange.nodes, next_roles, strict=True):
        message = node.message
        if message.role == "assistant":
            stop = "pause" if next_role == "assistant" else "end"
            run = Run(exchange.settings, conversation)
            _record_reply(recorder, run, Reply(message, stop=stop), first_turn=first_turn)
            first_turn = False
        elif message.results and message.results[0].name in not_run:
            message = Message.tool(replace(message.results[0], images=(), files=(), handle=None))
        added = conversation.tree.append(message, prompt=node.is_prompt)
        if message.results and message.results[0].handle:
            conversation.tree.hold(added, held[node.id], 0)


def _record_reply(recorder: Recording, run: Run, reply: Reply, *, first_turn: bool) -> None:
    sent, hooks_reply = request.build(run, first_turn=first_turn).outgoing()
    if hooks_reply is None:
        # A conversation does not keep what each reply was billed, and an estimate would pass for it.
        stand_in = ScriptedModel([reply], name=run.settings.model.name, usage=Usage())
        list(recorder.wrap(stand_in).stream(replace(sent, private=False)))


def _is_finished(exchange: Exchange) -> bool:
    prompt, last = exchange.messages[0], exchange.messages[-1]
    origin = origins.origin(prompt)
    results = [result for message in exchange.messages for result in message.results]
    cut_short = any(each.outcome in (Outcome.INTERRUPTED, Outcome.DECLINED) for each in results)
    answered = prompt.role == "user" and last.role == "assistant" and not last.calls
    return answered and not cut_short and (origin is None or origin.status == "done")
