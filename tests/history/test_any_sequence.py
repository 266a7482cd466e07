"""Whatever a person does to a conversation, in whatever order, the next request suits every protocol."""

import contextlib
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from nbagent import (
    Agent,
    AgentError,
    Image,
    LLMSummarizer,
    Message,
    ProviderError,
    ToolCall,
    ToolContext,
    tool,
)
from nbagent.drivers import blocking
from nbagent.messages import Reasoning, Text
from nbagent.notebook.history import places
from nbagent.run.run import Run
from nbagent.settings import Settings
from nbagent.testing import ScriptedModel, call, reply
from tests.support.tools import guarded, ping
from tests.support.validity import assert_valid_for_all_protocols

pytestmark = pytest.mark.slow


def stop():
    raise KeyboardInterrupt


def picture():
    return Image("AAAA")


@tool(parallel=True)
def wonder(context: ToolContext):
    return context.ask("Well?")


CALLS = st.sampled_from(
    [
        *map(call, ["ping", "stop", "picture", "wonder", "quick", "unknown"]),
        call("delete", table="t"),
        ToolCall("toolu_01same", "ping", "{broken"),
    ]
)
REPLIES = st.one_of(
    st.sampled_from(["Answer", "", " ", "x" * 300, KeyboardInterrupt, ProviderError("Down")]),
    st.sampled_from(
        [reply("Hm", stop="pause"), reply("Cut", stop="max_tokens"), reply(call("ping"), stop="max_tokens")]
    ),
    st.lists(CALLS, min_size=1, max_size=3),
    CALLS.map(lambda made: Message("assistant", (Reasoning("Think"), Text(""), made), provider="other")),
)
SCRIPTS = st.lists(REPLIES, max_size=4)
CELLS = st.sampled_from("abcd")


class Notebook(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        tools = [ping, stop, picture, wonder, tool(name="quick", parallel=True)(lambda: 1), guarded()[0]]
        self.agent = Agent(ScriptedModel([]), tools=tools, system="Rules", max_turns=3)

    @contextlib.contextmanager
    def scripted(self, script):
        model = ScriptedModel([*script, "Done"])
        with contextlib.suppress(KeyboardInterrupt, AgentError):
            yield model
        for request in model.requests:
            assert_valid_for_all_protocols(request)

    @rule(cell=CELLS, script=SCRIPTS)
    def run_cell(self, cell, script):
        conversation = self.agent.conversation
        places.place(conversation, cell).go_back(conversation)
        with self.scripted(script) as model:
            settings = Settings.of(self.agent, conversation, model=model)
            blocking.drive(Run(settings, conversation, Message.user(cell * 40), cell=cell))

    @precondition(lambda self: self.agent.conversation.pending)
    @rule(answer=st.booleans(), script=SCRIPTS)
    def answer(self, answer, script):
        with self.scripted(script) as model:
            self.agent.resume(None, answer, model=model)

    @rule(cell=CELLS)
    def delete_cell(self, cell):
        self.agent.conversation.tree.drop_cells([cell])

    @rule()
    def undo(self):
        self.agent.conversation.undo()

    @rule(
        messages=st.none() | st.integers(1, 12),
        chars=st.none() | st.integers(1, 900),
        summarise=st.booleans(),
    )
    def trim(self, messages, chars, summarise):
        self.agent.max_messages, self.agent.max_chars = messages, chars
        self.agent.summarizer = LLMSummarizer(ScriptedModel(lambda _: "Gist")) if summarise else None

    @rule()
    def compact(self):
        self.agent.compact(model=ScriptedModel(["Gist"]))

    @rule()
    def restart(self):
        before = (self.agent.conversation.messages, self.agent.conversation.pending)
        with tempfile.TemporaryDirectory() as folder:
            self.agent.save(Path(folder, "chat.jsonl"))
            self.agent.load(Path(folder, "chat.jsonl"))
        assert (self.agent.conversation.messages, self.agent.conversation.pending) == before

    @invariant()
    def the_next_request_is_valid(self):
        assert_valid_for_all_protocols(self.agent.request("Next"))


TestAnySequence = Notebook.TestCase
TestAnySequence.settings = settings(max_examples=120, stateful_step_count=20, deadline=None, derandomize=True)
