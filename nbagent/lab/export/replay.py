"""From transcripts to what a test replays: the exchanges, and a recording of the replies."""

from __future__ import annotations

import dataclasses
import json
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbagent.events import Reply
from nbagent.history.branch import Exchange, past_calls
from nbagent.history.conversation import Conversation
from nbagent.history.records import Node
from nbagent.lab.export import origins, stamps
from nbagent.messages import Message, Outcome, ToolCall, ToolResult
from nbagent.models.keys import MASK
from nbagent.models.scripted import ScriptedModel
from nbagent.recording.entries import FORMAT
from nbagent.recording.recording import Recording
from nbagent.run import request
from nbagent.run.run import Run
from nbagent.settings import Settings
from nbagent.tools.objects import HANDLE
from nbagent.usage import Usage

UNKNOWN = "unknown"


@dataclass(slots=True)
class ExportedCall:
    """A call and what came of it. `message` is the original result, and `result` has secrets masked."""

    call: ToolCall
    result: ToolResult
    message: Message

    @property
    def denied(self) -> bool:
        return self.result.outcome is Outcome.DENIED

    @property
    def edited(self) -> Any:
        """The arguments that the person put in place of the model's."""
        try:
            return json.loads(self.result.edited) if self.result.edited else None
        except ValueError:
            return None

    @property
    def uses_handles(self) -> bool:
        return bool(self.result.handle or HANDLE.search(self.call.arguments + str(self.edited)))


@dataclass(slots=True)
class ExportedExchange:
    """A prompt and all that followed from it. `messages` are the nodes', with secrets masked.

    It was asked with `settings`, and `model` labels its replies.
    """

    nodes: list[Node]
    messages: list[Message]
    settings: Settings
    model: str

    @property
    def calls(self) -> list[ExportedCall]:
        originals = {node.id: node.message for node in self.nodes}
        masked = (
            dataclasses.replace(node, message=each)
            for node, each in zip(self.nodes, self.messages, strict=True)
        )
        return [ExportedCall(each.call, each.result, originals[each.node.id]) for each in past_calls(masked)]

    @property
    def answer(self) -> str:
        last = max(at for at, each in enumerate(self.messages) if each.role != "assistant")
        return "".join(each.text for each in self.messages[last + 1 :])


def exchanges(
    conversation: Conversation, settings: Settings, mask: Callable[[str], str], model: str | None = None
) -> list[ExportedExchange]:
    """Those that ran to an answer. `model` is given where every reply is known to be that model's."""
    found = []
    for exchange in filter(_is_finished, conversation.tree.branch().exchanges()):
        nodes = exchange.nodes
        authors = {each.model or model for each in nodes if each.message.role == "assistant"}
        origin = origins.origin(nodes[0].message)
        label = (authors.pop() if len(authors) == 1 else None) or UNKNOWN
        masked = [each.message.rewritten(mask) for each in nodes]
        found.append(
            ExportedExchange(nodes, masked, origin.settings if origin and not model else settings, label)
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
    roles = [each.role for each in exchange.messages[1:]] + [""]
    replies = 0
    for node, message, following in zip(exchange.nodes, exchange.messages, roles, strict=True):
        if message.role == "assistant":
            stop = "pause" if following == "assistant" else "end"
            run = Run(exchange.settings, conversation)
            _record_reply(recorder, run, Reply(message, stop=stop), first_turn=not replies)
            replies += 1
        elif message.results and message.results[0].name in not_run:
            message = Message.tool(dataclasses.replace(message.results[0], images=(), handle=None))
        added = conversation.tree.append(message, prompt=node.is_prompt)
        if message.results and message.results[0].handle:
            conversation.tree.hold(added, held[node.id], 0)


def _record_reply(recorder: Recording, run: Run, reply: Reply, *, first_turn: bool) -> None:
    sent, hooks_reply = request.build(run, first_turn=first_turn).outgoing()
    if hooks_reply is None:
        # A conversation does not keep what each reply was billed, and an estimate would pass for it.
        stand_in = ScriptedModel([reply], name=run.settings.model.name, usage=Usage())
        list(recorder.wrap(stand_in).stream(dataclasses.replace(sent, private=False)))


def _is_finished(exchange: Exchange) -> bool:
    prompt, last = exchange.messages[0], exchange.messages[-1]
    origin = origins.origin(prompt)
    results = [result for message in exchange.messages for result in message.results]
    cut_short = any(each.outcome in (Outcome.INTERRUPTED, Outcome.DECLINED) for each in results)
    answered = prompt.role == "user" and last.role == "assistant" and not last.calls
    return answered and not cut_short and (origin is None or origin.status == "done")
