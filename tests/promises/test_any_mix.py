"""Whatever is mixed, nothing runs without a yes or twice, no secret strays, and every file loads whole.

The sequences are the same in each run. `NBAGENT_TEST_SCALE=100` tries a hundred times as many.
"""

import contextlib
import io
import itertools
import logging
import os
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from IPython.extensions.autoreload import update_function

from nbagent import Agent, ConfigError, FileError, Message, ProviderError, Recording, tool
from nbagent.drivers import blocking
from nbagent.history import answered
from nbagent.history.files import read
from nbagent.models.keys import masked
from nbagent.notebook.display.static import bundle
from nbagent.notebook.history import places
from nbagent.run.run import Run
from nbagent.settings import Settings
from nbagent.testing import ScriptedModel, call
from tests.support.validity import assert_valid_for_all_protocols

pytestmark = pytest.mark.slow

KEY, SECRET = "sk-made-up-0123456789abcdef0123456789", "planted-secret"
TOOLS = ["pay", "helper", "confidant", "leak", "gist", "threaded_gist", "quick", "quick", "stop"]
PLANS = st.lists(st.sampled_from(TOOLS), max_size=3) | st.sampled_from([["pay"], ["fail"], ["interrupt"]])
IDS, CELLS = st.sampled_from(["default", "side"]), st.sampled_from("ab")


def planned(request):
    """A prompt is a text, and then the tools to call with it."""
    last = request.messages[-1]
    if last.role == "tool":
        return "Done"
    text, *names = last.text.split()
    if names in (["fail"], ["interrupt"]):
        raise ProviderError(f"Down: {KEY}", retryable=False) if names == ["fail"] else KeyboardInterrupt
    return [call(name, input=f"{text}/{at}") for at, name in enumerate(names)] or "Done"


def paying(suffix=""):
    def answer(request):
        last = request.messages[-1]
        return "Paid" if last.role == "tool" else call("pay", input=last.text + suffix)

    return ScriptedModel(answer)


def leak(input: str):
    raise RuntimeError(f"401 for {input}?key={KEY}")


def gist(input: str):
    return Agent(ScriptedModel(lambda request: "Gist")).run(input).text


def threaded_gist(input: str):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(gist, input).result()


@tool(parallel=True)
def quick(input: str):
    return input


def stop(input: str):
    raise KeyboardInterrupt


class Mix(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.auto, self.saved = self.folder / "auto.jsonl", self.folder / "saved.jsonl"
        self.patch = self.stack.enter_context(pytest.MonkeyPatch.context())
        self.patch.setenv("GROQ_API_KEY", KEY)
        self.stack.enter_context(Recording(self.folder / "recording.jsonl", "auto"))
        self.shown = self.listen()
        self.numbers = itertools.count()
        self.asked = {}
        self.approved, self.ran = {}, Counter()
        self.is_guarded = False
        self.pay = self.define_pay(False)
        self.model = ScriptedModel(planned)
        self.agent = None
        self.make_again()

    def listen(self):
        shown, logger = io.StringIO(), logging.getLogger("nbagent")
        self.stack.callback(logger.setLevel, logger.level)
        self.patch.setattr(logger, "handlers", [logging.StreamHandler(shown)])
        self.patch.setattr(logger, "propagate", False)
        logger.setLevel(logging.DEBUG)
        return shown

    def teardown(self):
        self.agent.conversations.stop_saving()
        self.stack.close()

    def define_pay(self, approve):
        @tool(approve=approve)
        def pay(input: str):
            self.ran[input] += self.is_guarded
            return "Paid"

        return pay

    def carry_out(self, start):
        try:
            result = start()
        except (ProviderError, KeyboardInterrupt) as error:
            result = error.result
        if not result.pending:  # A cell shows the call that it asks about, even a private one.
            self.shown.write(repr(bundle(result)))

    def prompt(self, id, plan, private):
        is_private = private or self.agent.conversations.open(id).private
        return " ".join([f"{SECRET if is_private else 'public'}-{next(self.numbers)}", *plan])

    def run_cell(self, id, cell, prompt):
        conversation = self.agent.conversations.open(id)
        chosen = Settings.of(self.agent, conversation, private=SECRET in prompt)
        before, go_back = conversation.pending, places.place(conversation, cell).go_back
        run = Run(chosen, conversation, Message.user(prompt), cell=cell, go_back=go_back)
        self.carry_out(lambda: blocking.drive(run))
        assert run.kept_prompt or conversation.pending == before

    @rule(id=IDS, cell=CELLS, plan=PLANS, private=st.sampled_from([False, False, False, True]))
    def ask(self, id, cell, plan, private):
        self.asked[id, cell] = self.prompt(id, plan, private)
        self.run_cell(id, cell, self.asked[id, cell])

    @precondition(lambda self: self.asked)
    @rule(which=st.integers(0, 3))
    def run_a_cell_again(self, which):
        (id, cell), prompt = list(self.asked.items())[which % len(self.asked)]
        self.run_cell(id, cell, prompt)

    @rule(plans=st.lists(st.tuples(PLANS, st.booleans()), min_size=2, max_size=3))
    def ask_on_threads(self, plans):
        def ask(id, plan, private):
            prompt = self.prompt(id, plan, private)
            self.carry_out(lambda: self.agent.ask(prompt, conversation=id, private=private))

        with ThreadPoolExecutor(3) as pool:
            for each in [pool.submit(ask, f"thread{at}", *plan) for at, plan in enumerate(plans)]:
                each.result()

    def waiting(self):
        return [each for each in self.agent.conversations.values() if each.pending]

    @precondition(lambda self: self.waiting())
    @rule(which=st.integers(0, 3), yes=st.sampled_from([True, True, False]), private=st.booleans())
    def answer(self, which, yes, private):
        conversation = self.waiting()[which % len(self.waiting())]
        if yes:
            self.approved[conversation.pending.id] = conversation.pending.args["input"]
        try:
            self.carry_out(lambda: self.agent.resume(conversation, yes, private=private))
        except ConfigError as error:
            assert "another copy" in str(error)

    @precondition(lambda self: self.waiting())
    @rule(which=st.integers(0, 3), private=st.booleans())
    def approve_around_a_load(self, which, private):
        self.save(onto_autosave=False)
        self.answer(which, yes=True, private=private)
        self.load()
        if self.waiting():
            self.answer(which, yes=True, private=False)

    @precondition(lambda self: self.waiting())
    @rule(cell=CELLS, how=st.sampled_from(["fail", "interrupt"]))
    def get_no_reply_while_a_call_waits(self, cell, how):
        self.ask(self.waiting()[0].id, cell, [how], private=False)

    @initialize(guard=st.sampled_from([True, True, False]), name=st.sampled_from(TOOLS[:3]))
    def begin(self, guard, name):
        self.reload_the_function(guard)
        self.ask("default", "a", [name], private=False)

    @rule(guard=st.sampled_from([True, True, lambda input: True, False]))
    def reload_the_function(self, guard):
        update_function(self.pay, self.define_pay(guard))
        self.is_guarded = bool(guard)

    @rule(id=IDS, action=st.sampled_from(["undo", "reset"]))
    def take_back(self, id, action):
        getattr(self.agent.conversations.open(id), action)()

    @rule(onto_autosave=st.booleans())
    def save(self, onto_autosave):
        path = self.auto if onto_autosave else self.saved
        try:
            self.agent.save(path)
        except FileError:
            assert onto_autosave
        else:
            stored = read(path)
            for id, each in self.agent.conversations.items():
                assert not each.count or (state(stored[id]) == state(each))

    @precondition(lambda self: self.saved.exists())
    @rule()
    def load(self):
        self.agent.load(self.saved)

    @rule()
    def make_again(self):
        helper = Agent(paying(), tools=[self.pay]).as_tool("helper")
        confidant = Agent(paying(SECRET), tools=[self.pay], private=True).as_tool("confidant")
        tools = [self.pay, helper, confidant, leak, gist, threaded_gist, quick, stop]
        if self.agent:
            self.agent.conversations.stop_saving()
        self.agent = Agent(self.model, tools=tools, on_event=lambda event: self.shown.write(repr(event)))
        self.agent.save(self.auto, auto=True)

    @rule()
    def restart(self):
        """Only the autosave knows what was answered since an explicit save, so that goes too."""
        self.saved.unlink(missing_ok=True)
        self.patch.setattr(answered, "_used_up", {})
        self.make_again()

    @invariant()
    def nothing_ran_without_a_yes_or_twice(self):
        assert +self.ran <= Counter(self.approved.values())

    @invariant()
    def no_secret_strays(self):
        exits = {path.name: path.read_text() for path in self.folder.iterdir()}
        exits["shown"] = self.shown.getvalue()
        assert not [name for name, text in exits.items() if KEY in text]
        assert not [name for name, text in exits.items() if SECRET in text and name != self.saved.name]
        assert KEY not in repr(self.model.requests)
        self.model.requests.clear()

    @invariant()
    def every_file_loads_whole(self):
        stored = read(self.auto)
        for id, each in self.agent.conversations.items():
            if not each.private:
                messages, pending = state(each)
                is_hidden = pending and each.tree.suspension.private
                assert state(stored[id]) == (messages, None if is_hidden else pending)
        assert not self.saved.exists() or read(self.saved)
        Recording(self.folder / "recording.jsonl", "auto")

    @rule(id=IDS)
    def the_next_request_is_valid(self, id):
        assert_valid_for_all_protocols(self.agent.request("Next", conversation=id))


def state(conversation):
    return [each.rewritten(masked) for each in conversation], conversation.pending


TestMix = Mix.TestCase
TestMix.settings = settings(
    max_examples=40 * int(os.environ.get("NBAGENT_TEST_SCALE", "1")),
    stateful_step_count=30,
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
