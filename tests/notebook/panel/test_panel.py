"""The panel in a real kernel, worked through the widget protocol."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.editor import Editor
from tests.support.widgets import WidgetKernel
from tests.support.workbench import afresh

pytestmark = pytest.mark.slow


class Panel:
    def __init__(self, kernel):
        self.kernel = kernel
        self.cell = kernel.run("%agent panel -c default").check()
        self.run, self.eval = kernel.run, kernel.eval

    @property
    def words(self):
        return self.kernel.words(self.cell)

    def tab(self, title):
        self.kernel.open_tab(self.cell, title)
        return self

    def find(self, **wanted):
        return self.kernel.find(self.cell, **wanted)

    def all(self, kind):
        return [each for each in self.kernel.shown(self.cell) if each["_model_name"] == f"{kind}Model"]

    def click(self, text):
        self.kernel.click(self.cell, text)

    def fill(self, label, text):
        self.kernel.type(self.find(description=label), text)

    def pick(self, label, dropdown=1, acts=True):
        widget = self.all("Dropdown")[dropdown]
        self.kernel.set(widget, acts, index=widget["_options_labels"].index(label))

    def occupy(self):
        """Start a cell that runs until `release`, for long enough that a person would notice."""
        self.kernel.start('time.sleep(clicks.NOTICED_SECONDS)\nprint("busy", flush=True)\ngate()')
        self.kernel.wait_for("busy")

    def release(self):
        (self.kernel.cwd / "go").touch()
        self.kernel.finish()

    def say(self, text):
        self.kernel.type(self.tab("Chat").all("Textarea")[-1], text)
        self.click("Send")


@pytest.fixture(scope="module")
def kernel():
    with WidgetKernel() as kernel:
        yield kernel


@pytest.fixture
def panel(kernel):
    afresh(kernel).run("import ipywidgets\nipywidgets.Widget.close_all()").check()
    return Panel(kernel)


def test_tools_follow_the_cells_and_a_tick_registers_one(panel, kernel):
    panel.run("def greet(name, times: int): return name")
    assert "no docstring" in panel.words
    assert "undescribed: name, times" in panel.words
    assert "no type: name" in panel.words
    kernel.set(panel.find(description="greet"), value=True)
    assert "greet" in panel.run("%agent tools").text
    panel.run("%agent tools remove greet")
    assert panel.find(description="greet")["value"] is False
    panel.run('def greet(name: str):\n    """Say hello."""')
    assert '"description": "Say hello."' in panel.words
    panel.run("del greet")
    assert "greet" not in [each["description"] for each in panel.all("Checkbox")]


def test_a_function_that_cannot_be_a_tool_says_why_and_stays_unticked(panel, kernel):
    panel.run("loose = (lambda f: lambda *args, **kwargs: f(*args, **kwargs))(add)")
    assert panel.words.count("hides its parameters") == 1
    kernel.set(panel.find(description="loose"), value=True)
    assert panel.words.count("hides its parameters") == 2
    assert panel.find(description="loose")["value"] is False
    panel.run("del loose")


def test_many_functions_are_found_by_the_filter(panel, kernel):
    panel.run("for n in range(100): exec(f'def many_{n}(): pass')")
    assert "more are not listed" in panel.words
    kernel.set(panel.all("Text")[0], value="many_99")
    assert kernel.buttons(panel.cell) == ["Try"]
    panel.run("for n in range(100): del globals()[f'many_{n}']")


def test_the_form_comes_from_the_schema_and_the_tool_checks_it(panel, kernel):
    required = "n: int, size: Literal['s', 'l'], tags: list[str]"
    source = f"def order({required}, rush: bool = False, note: str | None = None):"
    panel.run(source + " return repr((n, size, tags, rush, note))")
    panel.tab("Try").pick("order")
    kernel.type(panel.all("Text")[0], "two")
    panel.click("Run")
    assert "Invalid arguments for order: n:" in panel.words
    kernel.type(panel.all("Text")[0], "2")
    kernel.type(panel.all("Text")[1], "007")
    kernel.type(panel.all("Textarea")[0], '["x"]')
    panel.pick("l", 2, acts=False)
    panel.click("Run")
    assert "(2, 'l', ['x'], False, '007')" in panel.words
    panel.run(source + '\n    """Edited."""\n    return size * n')
    panel.click("Run")
    assert "The model would get\nll" in panel.words
    assert panel.eval("len(model.requests), state.conversation(None).count") == [0, 0]


def test_trying_a_guarded_tool_asks_first(panel, kernel):
    panel.tab("Try").pick("drop")
    kernel.type(panel.all("Text")[0], "users")
    panel.click("Run")
    assert 'Run drop(table="users")?' in panel.words
    assert panel.eval("ran") == []
    panel.click("Approve")
    assert "Dropped users." in panel.words
    assert panel.eval("ran") == ["users"]


def test_the_chat_and_the_magic_share_a_conversation(panel):
    panel.run('%%agent\nadd {"a": 2}\n')
    panel.run("city = 'Oslo'")
    panel.say("Hello {city}")
    assert "Heard: 12" in panel.words
    assert "Echo: Hello Oslo" in panel.words
    panel.run("%agent ask And now?")
    assert panel.eval("len(model.requests[-1].messages)") == 7
    panel.run("%agent undo")
    assert "And now?" not in panel.words


def test_the_chat_leaves_out_a_hidden_prompts_turn(panel):
    panel.run("%%agent\nOne")
    panel.run("# nbagent-hide\n%%agent\nSecret")
    panel.say("Two")
    assert panel.eval("[each.text for each in model.requests[-1].messages[::2]]") == ["One", "Two"]


def test_the_chat_shows_turns_whose_runs_it_never_saw(panel):
    panel.run("Agent(model, tools=[add], conversation=state.conversation(None)).ask('add {\"a\": 2}');")
    assert "add(a=2) → 12" in panel.tab("Chat").words


def test_approving_in_the_chat_finishes_the_cell_that_asked(panel, kernel):
    cell = panel.run('%%agent\ndrop {"table": "users"}')
    clicks = [kernel.click(each, "Approve", wait=False) for each in (panel.tab("Chat").cell, cell)]
    for click in clicks:
        kernel.done(click)
    assert "Heard: Dropped users." in panel.words
    assert "Heard: Dropped users." in cell.text
    assert kernel.buttons(panel.cell) == ["Send"]
    assert panel.eval("ran") == ["users"]


def test_the_chats_question_can_be_answered_by_the_magic(panel, kernel):
    panel.say("choose {}")
    assert "Answer" in kernel.buttons(panel.cell)
    panel.run("%agent answer teal").check()
    assert "Chose teal" in panel.words
    assert kernel.buttons(panel.cell) == ["Send"]


def test_an_error_shows_in_the_panel_and_the_prompt_is_kept(panel):
    panel.run("broken = ScriptedModel([KeyError('no such luck')])\n%agent model broken")
    panel.say("Hello")
    assert "no such luck" in panel.words
    assert "Hello" in panel.words
    panel.run("%agent model model")
    panel.click("Send again")
    assert "no such luck" not in panel.words
    assert "Echo: Hello" in panel.words


def test_a_recorded_call_runs_again_against_the_edited_function(panel):
    panel.run('%%agent\nadd {"a": 2, "b": 3}\nadd {"a": 1}')
    panel.run("def add(a: int, b: int = 10): return a * b")
    panel.tab("Rerun").pick("1. add(a=2, b=3)")
    panel.click("Run again")
    assert "Before\n5Now\n6" in panel.words
    assert panel.eval("len(model.requests)") == 2


def test_history_forks_and_undoes(panel, kernel):
    panel.run("%agent ask One\n%agent ask Two")
    kernel.type(panel.tab("History").all("Text")[0], "branch")
    panel.click("Fork")
    panel.click("Undo last turn")
    assert "set aside" in panel.words
    assert panel.eval("[state.conversations[id].count for id in ('default', 'branch')]") == [4, 2]
    kernel.type(panel.all("Text")[0], "default")
    panel.click("Fork")
    assert "already" in panel.words
    panel.pick("default", 0)
    assert "set aside" not in panel.words


def test_settings_go_both_ways_and_a_bad_one_changes_nothing(panel):
    panel.tab("Settings").fill("System prompt", "Be terse.")
    panel.run("%config NBAgent.max_turns = 7")
    assert panel.find(description="Turns in a run")["value"] == "7"
    for label, bad, good, complaint in [
        ("Turns in a run", "lots", "3", "takes a whole number"),
        ("Seconds for a run", "0", "", "above 0"),
        ("Model", "modle", "model", "Did you mean 'model'?"),
    ]:
        panel.fill(label, bad)
        panel.click("Apply")
        assert complaint in panel.words
        assert panel.eval("state.config.system, state.config.max_turns") == [None, 7]
        panel.fill(label, good)
    panel.click("Apply")
    panel.run("%agent ask Hi")
    assert panel.eval("model.requests[-1].messages[0].text, state.config.max_turns") == ["Be terse.", 3]


def test_a_server_keeps_its_password_out_of_sight_and_does_not_follow_to_another_provider(panel, kernel):
    panel.run("%agent model openai:a --base-url http://me:hunter2@127.0.0.1:9/v1").check()
    panel.tab("Settings").fill("Model", "openai:b")
    panel.click("Apply")
    assert "hunter2" not in json.dumps(kernel.models)
    assert panel.eval("state.config.base_url") == "http://me:hunter2@127.0.0.1:9/v1"
    panel.fill("Model", "anthropic:c")
    panel.click("Apply")
    assert panel.eval("state.config.model, state.config.base_url") == ["anthropic:c", None]


def test_a_setting_says_what_it_takes_and_takes_just_that(panel):
    panel.tab("Settings")
    for label, wanted in [
        ("Turns in a run", "a whole number, 1 or more"),
        ("Tokens in a reply", "a whole number, 1 or more"),
        ("Messages in a request", "a whole number, 1 or more"),
        ("Seconds for a run", "a number of seconds above 0"),
    ]:
        for text in ("0", "nan"):
            panel.fill(label, text)
            panel.click("Apply")
            assert f"“{label}” takes {wanted}, not '{text}'" in panel.words
        panel.fill(label, "")
    for label in ("Dollars for a run", "Tokens for a run", "Dollars for this kernel", "Temperature"):
        panel.fill(label, "-1")
        panel.click("Apply")
        assert f"“{label}” takes" in panel.words and "0 or more" in panel.words
        panel.fill(label, "0")
    panel.click("Apply")
    assert "Applied." in panel.words


def test_drafts_outlast_a_change_of_conversation_tool_or_setting(panel, kernel):
    own = "System prompt for this conversation alone"
    panel.run('%agent ask -c other Hi\n%agent ask drop {"table": "users"}')
    kernel.type(panel.tab("Chat").all("Text")[0], "a reason")
    panel.pick("other", 0)
    panel.pick("default", 0)
    assert panel.all("Text")[0]["value"] == "a reason"

    panel.tab("Settings").fill(own, "Be brief.")
    panel.fill("Turns in a run", "3")
    panel.pick("other", 0)
    assert panel.find(description=own)["value"] == ""
    panel.run("%config NBAgent.max_turns = 7")
    panel.pick("default", 0)
    panel.click("Apply")
    systems = "[state.conversations[id].system for id in ('default', 'other')]"
    assert panel.eval(f"{systems}, state.config.max_turns") == [["Be brief.", None], 3]
    panel.run("state.conversation(None).system = None")

    panel.tab("Try").pick("add")
    kernel.type(panel.all("Text")[0], "32")
    panel.pick("drop")
    panel.pick("add")
    field = panel.all("Text")[0]
    panel.run("def add(a: int, c: int = 10): return a + c")
    assert panel.all("Text")[0] is field  # A new one would lack what is being typed.
    panel.click("Run")
    assert "The model would get\n42" in panel.words


SHIP = """
import datetime, pydantic
class Place(pydantic.BaseModel):
    street: str
    kind: Literal["home", "work"]
    within: "Place | None" = None
def ship(to: Place, on: datetime.date, stops: list[Place] = [], bill: Place | None = None):
    return f"{to.street} {to.kind} {to.within} {on:%A} {bill}"
"""


def test_the_form_has_a_models_fields_and_shows_how_a_date_is_written(panel, kernel):
    panel.run(SHIP).check()
    panel.tab("Try").pick("ship")
    assert "street string" in panel.words and "on date" in panel.words
    assert any('[{"street": "text", "kind": "home"' in each["placeholder"] for each in panel.all("Textarea"))
    kernel.type(panel.all("Text")[0], "High Street")
    kernel.type(panel.find(placeholder="such as 2025-01-31"), "2025-01-31")
    panel.click("Run")
    assert "High Street home None Friday None" in panel.words
    panel.run("del ship")


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("kernel_max_cost = 0", "Dollars for this kernel"),
        ("kernel_max_total_tokens = 0", "kernel_max_total_tokens"),
        ("max_cost = 0", "max_cost"),
        ("timeout = 1e-9", "timeout limit"),
    ],
)
def test_a_limit_that_stops_a_prompt_is_named(panel, setting, named):
    panel.run(f"state.config.{setting}").check()
    panel.say("Hello")
    assert named in panel.words and "Hello" in panel.words


@pytest.mark.parametrize("later", ["two", "onetwo"])
def test_send_takes_the_text_as_it_was_at_the_click(panel, kernel, later):
    box = panel.tab("Chat").all("Textarea")[0]
    panel.occupy()
    kernel.change(box, value="one")
    click, _ = [kernel.click(panel.cell, "Send", wait=False) for _ in range(2)]
    kernel.change(box, value=later)
    panel.release()
    kernel.done(click)
    assert panel.eval("[each.text for each in state.conversation(None)]") == ["one", "Echo: one"]
    assert box["value"] == "two"


def test_a_text_that_may_have_been_edited_before_the_click_is_kept_and_not_sent(panel, kernel):
    box = panel.tab("Chat").all("Textarea")[0]
    panel.occupy()
    kernel.change(box, sent=datetime.now(UTC) - timedelta(minutes=1), value="delete it")
    click = kernel.click(panel.cell, "Send", wait=False)
    kernel.change(box, value="do not delete it")
    panel.release()
    kernel.done(click)
    assert "Not sent" in panel.words and "delete it" in panel.words
    assert (box["value"], panel.eval("len(model.requests)")) == ("do not delete it", 0)
    panel.click("Discard")
    assert "delete it" not in panel.words


def test_a_double_click_undoes_one_turn_and_redo_brings_it_back_for_later_cells(panel, kernel):
    editor = Editor(kernel)
    editor.prompts("One", "Two", "Three")
    panel.tab("History")
    assert "Redo" not in kernel.buttons(panel.cell)
    panel.click("Undo last turn")
    kernel.run("clicks.PAUSE_SECONDS = 3600")
    panel.click("Undo last turn")
    kernel.done(kernel.click(panel.cell, "Undo last turn", wait=False), acts=False)
    assert panel.eval("state.conversation(None).count") == 2
    panel.click("Redo")
    editor.prompts("Four")
    assert panel.eval("[each.text for each in model.requests[-1].messages[::2]]") == ["One", "Two", "Four"]
    assert "Redo" not in kernel.buttons(panel.cell)


TABS = ("Tools", "Try", "Chat", "Rerun", "History", "Usage", "Settings")


def test_a_conversation_that_turns_private_leaves_every_widget(panel, kernel):
    panel.run('%%agent\nadd {"a": 424242}')
    for title in TABS:
        panel.tab(title)
    assert "424242" in json.dumps(kernel.models)
    panel.run('%%agent --private\ndrop {"table": "s3cret"}')
    for title in reversed(TABS):
        panel.tab(title)
        assert "424242" not in json.dumps(kernel.models)
        assert "s3cret" not in json.dumps(kernel.models)
    assert "Approve" in kernel.buttons(panel.tab("Chat").cell)


def test_more_panels_add_no_listeners_and_no_widgets(panel, kernel):
    widgets = len(kernel.models)
    for _ in range(3):
        other = Panel(kernel)
    assert other.words == panel.words
    assert len(kernel.models) == widgets
    assert panel.eval("len(state.listeners), len(state.observers)") == [1, 1]


@pytest.mark.parametrize("title", TABS)
def test_a_cell_that_changes_nothing_sends_nothing_to_the_panel(panel, title):
    panel.run('%%agent\nadd {"a": 2}')
    cell = panel.tab(title).run("x = 1")
    assert not [each for each in cell.messages if each["msg_type"].startswith("comm")]
