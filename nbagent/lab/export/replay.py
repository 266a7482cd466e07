"""From transcripts to what a test replays: the questions, and a recording of the replies."""

from __future__ import annotations

import dataclasses
import json
import re
import tempfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbagent.agent import Agent
from nbagent.events import Reply
from nbagent.history.conversation import DECLINED, Conversation
from nbagent.history.records import Node
from nbagent.lab.export import origins, stamps
from nbagent.messages import Message, Part, Reasoning, Text, ToolCall, ToolResult
from nbagent.models.keys import MASK
from nbagent.models.scripted import ScriptedModel
from nbagent.recording.entries import FORMAT
from nbagent.recording.recording import Recording
from nbagent.results import Usage
from nbagent.run import asking, composing
from nbagent.run.state import Run, provider_tool_name
from nbagent.tools.objects import HANDLE

UNKNOWN = "unknown"

_EDITED = re.compile(r"\n\[The user changed the arguments to (\{.*\})\]$")
_DENIED = ("The user denied this call.", "Not run: the user does not allow")


@dataclass(slots=True)
class Outcome:
    """A call and what came of it. `message` is the original result, and `result` has secrets masked."""

    call: ToolCall
    result: ToolResult
    message: Message

    @property
    def denied(self) -> bool:
        return self.result.is_error and self.result.text.startswith(_DENIED)

    @property
    def edited(self) -> Any:
        """The arguments that the person put in place of the model's."""
        try:
            return json.loads(found[1]) if (found := _EDITED.search(self.result.text)) else None
        except ValueError:
            return None

    @property
    def uses_handles(self) -> bool:
        return bool(self.result.handle or HANDLE.search(self.call.arguments + str(self.edited)))


@dataclass(slots=True)
class Question:
    """A prompt and all that followed from it. `agent` asked it, and `model` labels its replies."""

    nodes: list[Node]
    messages: list[Message]
    agent: Agent
    model: str

    @property
    def outcomes(self) -> list[Outcome]:
        calls: dict[str, ToolCall] = {}
        found = []
        for node, message in zip(self.nodes, self.messages, strict=True):
            calls.update({call.id: call for call in message.calls})
            found += [Outcome(calls[result.call_id], result, node.message) for result in message.results]
        return found

    @property
    def answer(self) -> str:
        last = max(at for at, each in enumerate(self.messages) if each.role != "assistant")
        return "".join(each.text for each in self.messages[last + 1 :])


def questions(
    conversation: Conversation, agent: Agent, mask: Callable[[str], str], model: str | None = None
) -> list[Question]:
    """Those that ran to an answer. `model` is given where every reply is known to be that model's."""
    turns: dict[int, list[Node]] = {}
    for node in conversation._branch():
        turns.setdefault(node.turn, []).append(node)
    found = []
    for nodes in filter(_is_finished, turns.values()):
        authors = {each.model or model for each in nodes if each.message.role == "assistant"}
        origin = origins.origin(nodes[0].message)
        label = (authors.pop() if len(authors) == 1 else None) or UNKNOWN
        masked = [masked_message(each.message, mask) for each in nodes]
        found.append(Question(nodes, masked, origin.settings if origin and not model else agent, label))
    return found


def masked_message(message: Message, mask: Callable[[str], str]) -> Message:
    def masked(part: Part) -> Part:
        if isinstance(part, ToolCall):
            return dataclasses.replace(part, arguments=mask(part.arguments))
        return (
            dataclasses.replace(part, text=mask(part.text))
            if isinstance(part, Text | ToolResult | Reasoning)
            else part
        )

    return dataclasses.replace(message, parts=tuple(map(masked, message.parts)))


def recording(
    cases: Iterable[list[Question]],
    held: dict[int, Any],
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
            for question in case:
                _record(recorder, conversation, question, held, not_run)
        if recorder.failure:
            raise recorder.failure
        entries = path.read_text("utf-8").partition("\n")[2] if path.exists() else ""
    return f"{json.dumps({**FORMAT.header, 'written_by': stamps.BLANK})}\n{entries}"


def _record(
    recorder: Recording,
    conversation: Conversation,
    question: Question,
    held: dict[int, Any],
    not_run: Collection[str],
) -> None:
    roles = [each.role for each in question.messages[1:]] + [""]
    replies = 0
    for node, message, following in zip(question.nodes, question.messages, roles, strict=True):
        if message.role == "assistant":
            stop = "pause" if following == "assistant" else "end"
            _exchange(
                recorder,
                Run(question.agent._with({}), conversation, None),
                replies,
                Reply(message, stop=stop),
            )
            replies += 1
        elif message.results and message.results[0].name in not_run:
            message = Message.tool(dataclasses.replace(message.results[0], images=(), handle=None))
        added = conversation._append(message, prompt=node.is_prompt)
        if message.results and message.results[0].handle:
            conversation._handles.keep(added.id, held[node.id], 0)


def _exchange(recorder: Recording, run: Run, replies: int, reply: Reply) -> None:
    run.turns, run.settings.private = replies, False
    for name in map(provider_tool_name, run.settings.provider_tools):
        run.provider_tools[name] = asking.verdict(run, ToolCall("", name), guarded=True) != "deny"
    request = composing.draft(run)
    request.messages = composing.select(run, composing.bounds(run, request.tools)).messages
    request, hooks_reply = composing.hooked(run, request)
    if hooks_reply is None:
        # A conversation does not keep what each reply was billed, and an estimate would pass for it.
        stand_in = ScriptedModel([reply], name=run.settings.model.name, usage=Usage())
        list(recorder.wrap(stand_in).stream(request))


def _is_finished(nodes: list[Node]) -> bool:
    prompt, last = nodes[0].message, nodes[-1].message
    origin = origins.origin(prompt)
    results = [result for node in nodes for result in node.message.results]
    cut_short = any(each.is_error and each.text.startswith(("Interrupted", DECLINED)) for each in results)
    answered = prompt.role == "user" and last.role == "assistant" and not last.calls
    return answered and not cut_short and (origin is None or origin.status == "done")
