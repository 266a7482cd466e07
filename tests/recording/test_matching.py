"""What breaks a match, what does not, and what a miss says."""

import re

import pytest

from nbagent import (
    Agent,
    AuthError,
    ConfigError,
    Image,
    Recording,
    RefusalError,
    ReplayError,
    Tool,
    ToolCall,
    Usage,
)
from nbagent.errors import BadReplyError, ContextOverflowError
from nbagent.messages import Message, ToolResult
from nbagent.models.base import Request
from nbagent.testing import ScriptedModel, call
from tests.support.recordings import absent, add, adding, command, echo, lines
from tests.support.server import Server, chat
from tests.support.weights import SMOL, smol_folder


def record(path, prompt, scrub=(), **settings):
    return Agent(ScriptedModel(echo), recording=Recording(path, "auto", scrub)).run(prompt, **settings)


def replay(path, prompt, scrub=(), **settings):
    return Agent(absent(), recording=Recording(path, "replay", scrub)).run(prompt, **settings)


def miss(path, prompt, **settings):
    with pytest.raises(ReplayError) as caught:
        replay(path, prompt, **settings)
    return str(caught.value)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("<Foo object at 0x7f3a2c1d4e50>", "<Foo object at 0x000001D2C4A8B9F0>"),
        ("2026-01-02T03:04:05.123456+00:00", "2027-11-12T13:14:15Z"),
        ("2026-01-02 03:04", "2027-11-12 13:14"),
        ("at 9:04:05.", "at 23:59:59."),
        ("01/02/2026 03:04:05", "12/31/2027 13:14:15"),
        ("Fri Jan  2 03:04:05 2026", "Mon Nov 15 13:14:15 2027"),
        ("Fri, 02 Jan 2026 03:04:05 GMT", "Mon, 15 Nov 2027 13:14:15 GMT"),
        ("datetime.datetime(2026, 1, 2, 3, 4, 5, 6)", "datetime.datetime(2027, 11, 12, 13, 14)"),
        ("t=1767323045.123456", "t=1826025255.98765"),
        ("a\nb", "a\r\nb"),
    ],
)
def test_times_addresses_and_line_ends_do_not_break_a_match(path, then, now):
    assert record(path, then).text == replay(path, now).text


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("2026-01-02", "2026-01-03"),
        ("at 10:30", "at 11:30"),
        ("0xDEADBEEF", "0xFEEDFACE"),
        ("1767323045", "1767323046"),
        ("$1234567890.12", "$1234567890.13"),
        ("00:11:22:33:44:55", "00:11:22:33:44:56"),
    ],
)
def test_data_that_only_looks_like_them_does(path, then, now):
    record(path, then)
    assert f"- user: {then}\n+ user: {now}" in miss(path, now)


@pytest.mark.parametrize(
    "scrub", [r"#\d+", [re.compile(r"#\d+")], [(r"(#)\d+", r"\1N")], [lambda text: re.sub(r"\d", "", text)]]
)
def test_a_users_scrubber_hides_its_text_from_the_match(path, scrub):
    assert record(path, "Order #123", scrub).text == replay(path, "Order #9", scrub).text
    assert "123" not in str(lines(path, "sent"))


@pytest.mark.parametrize("scrub", ["(", [3], [("a", r"\9")], [lambda text: None]])
def test_a_scrubber_that_cannot_work_is_refused(path, scrub):
    with pytest.raises(ConfigError, match="scrub"):
        record(path, "hi", scrub)


def test_call_ids_the_layout_of_arguments_and_a_plots_bytes_do_not_break_a_match(path):
    def ask(model, mode, id, arguments, plot):
        result = ToolResult(id, "add", "5", images=(Image(plot),))
        history = [Message.user("Go"), Message.assistant(calls=[ToolCall(id, "add", arguments)])]
        return list(Recording(path, mode).wrap(model).stream(Request([*history, Message.tool(result)])))[-1]

    ask(ScriptedModel(["Done."]), "auto", "call_1", '{"a": 2, "b": 3}', "AAAA")
    assert ask(absent(), "replay", "toolu_9", '{"b":3,"a":2}', "BBBB").message.text == "Done."


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"system": "Be terse."}, "+ system: Be terse."),
        ({"temperature": 0}, "+ temperature: 0.0"),
        ({"max_tokens": 9}, "+ max_tokens: 9"),
        ({"reasoning_effort": "low"}, "+ reasoning_effort: low"),
        ({"extra_body": {"seed": 1}}, '+ extra_body: {"seed": 1}'),
        ({"tool_choice": "required"}, "+ tool_choice: required"),
        ({"output_type": int}, "+ output_schema:"),
        ({"tools": [Tool.from_function(add, description="Sum.")]}, "+ tool add description: Sum."),
        ({"images": [Image("BBBB")]}, "+ user images:"),
        ({"model": absent("other")}, "- model: scripted\n+ model: other"),
    ],
)
def test_a_change_to_the_request_misses_and_shows_in_the_diff(path, change, shown):
    base = {"tools": [add], "images": [Image("AAAA")]}
    record(path, "hi", **base)
    replay(path, "hi", **base, max_turns=3, timeout=50)
    assert shown in miss(path, "hi", **base | change)


def test_a_miss_names_the_prompt_the_nearest_request_and_the_command(path, request):
    recording = Recording(path, "auto")
    for prompt in ("Something else", "What is 2+3?", "A third"):
        Agent(adding(), tools=[add], recording=recording).run(prompt)

    def wrong(a: int, b: int) -> int:
        """Add two numbers."""
        return 6

    with pytest.raises(ReplayError) as caught:
        Agent(absent(), tools=[Tool.from_function(wrong, name="add")], recording=path).run("What is 2+3?")
    assert str(caught.value).splitlines() == [
        "chat.jsonl has no reply for the prompt 'What is 2+3?'.",
        "The nearest recorded request (-) differs from this one (+):",
        '  assistant calls: add({"a": 2, "b": 3})',
        "- result of add: 5",
        "+ result of add: 6",
        f"To record again, run: NBAGENT_RECORDING=auto pytest {request.node.nodeid} "
        "(for a notebook: nbagent record NOTEBOOK)",
    ]
    assert "- user: Something else\n+ user: Something more" in miss(path, "Something more", tools=[add])


def test_a_change_in_the_first_of_several_results_is_shown_against_the_recorded_one(path):
    prices = {"tea": 3, "pie": 4, "jam": 5}

    def price(item: str):
        return prices[item]

    model = ScriptedModel([[call("price", item=item) for item in prices], "12."])
    record(path, "Total?", model=model, tools=[price])
    prices["tea"] = 9
    assert "- result of price: 3\n+ result of price: 9\n  result of price: 4" in miss(
        path, "Total?", tools=[price]
    )


def test_the_diff_is_short_and_shows_where_long_texts_differ(path):
    record(path, "x" * 50_000 + " apples")
    assert re.search(
        r"\n- user: …x+ apples\n\+ user: …x+ pears\\x1b\n", miss(path, "x" * 50_000 + " pears\x1b")
    )
    assert len(miss(path, "line\n" * 50_000).splitlines()) < 25


def test_a_miss_says_when_the_file_does_not_exist(path):
    assert f"{path} does not exist" in miss(path, "hi")
    assert not path.exists()


def test_a_provider_replays_without_its_key_or_server_and_the_key_is_never_stored(path):
    key = "sk-test-0123456789abcdef"
    with Server(chat(calls=[("add", {"a": 2, "b": 3})]), chat(f"5, and {key}")) as server:
        agent = Agent("openai:m", base_url=server.url + "/v1", api_key=key, tools=[add])
        agent.run(f"2+3? My key is {key}", recording=Recording(path, "auto"), extra_body={key: key})
    assert key not in path.read_text()
    agent = Agent("openai:m", base_url=server.url + "/v1", tools=[add], recording=Recording(path, "replay"))
    assert agent.run(f"2+3? My key is {key}", extra_body={key: key}).text == "5, and [redacted]"


def test_trimming_to_the_window_comes_out_the_same_in_a_replay(path):
    def converse(model):
        agent = Agent(model)
        return [agent.ask(f"{n} " + "word " * 40).text for n in range(30)]

    model = ScriptedModel(echo, window=800)
    live = converse(Recording(path, "auto").wrap(model))
    assert len(model.requests[-1].messages) < 20
    assert converse(Recording(path, "replay").wrap(absent(window=800))) == live


@pytest.mark.parametrize("mode", ["replay", "auto"])
def test_an_overflow_that_led_to_a_smaller_request_replays_the_same_way(path, mode):
    def converse(model, mode):
        agent = Agent(model, recording=Recording(path, mode))
        return [agent.ask(f"{n} " + "word " * 40).text for n in range(12)]

    model = ScriptedModel(
        lambda request: ContextOverflowError("Long.") if request.chars > 2500 else echo(request)
    )
    live = converse(model, "auto")
    assert len(model.requests) > 12
    assert converse(absent(), mode) == live


def test_a_refusal_is_replayed_but_auto_asks_again_and_a_refused_key_is_not_kept(path):
    agent = Agent(ScriptedModel([AuthError("No key."), RefusalError("No.", usage=Usage(5, 1)), "Yes."]))
    with pytest.raises(AuthError):
        agent.run("hi", recording=Recording(path, "auto"))
    assert not path.exists()
    for mode in ("auto", "replay"):
        with pytest.raises(RefusalError, match=r"^No\.$") as caught:
            agent.run("hi", recording=Recording(path, mode))
    assert (caught.value.result.usage.total_tokens, caught.value.result.spent.total_tokens) == (6, 0)
    assert agent.run("hi", recording=Recording(path, "auto")).text == replay(path, "hi").text == "Yes."


def test_a_failed_fresh_request_leaves_the_recorded_reply(path):
    record(path, "hi")
    with pytest.raises(RefusalError):
        record(path, "hi", model=ScriptedModel([RefusalError("No.")]), fresh=True)
    assert replay(path, "hi").text == "Re: hi"


def test_billed_retries_count_in_a_replay_but_not_as_spent(path):
    garbled = BadReplyError("Garbled.", usage=Usage(100, 7), retry_after=0)
    live = record(path, "hi", model=ScriptedModel([garbled, "Fine."]))
    again = replay(path, "hi")
    assert [turn.kind for turn in again.requests] == ["retried", "reply"]
    assert (again.usage, again.spent.total_tokens) == (live.usage, 0)


class Loading(ScriptedModel):
    """Like the default model, it takes on the name of its weights as it first answers."""

    def stream(self, request):
        self.name = "local:some/weights"
        return super().stream(request)


def test_local_replays_under_the_name_of_the_weights_that_answered(path):
    record(path, "hi", model=Loading(echo, name="local"))
    for name in ("local", "local:some/weights"):
        assert replay(path, "hi", model=name).model == "local:some/weights"
    assert "+ model: local:other" in miss(path, "hi", model="local:other")


@pytest.mark.weights
@pytest.mark.timeout(900)
def test_the_embedded_model_replays_without_its_packages_or_weights(tmp_path, monkeypatch):
    smol_folder()
    monkeypatch.setattr("nbagent.models.local.model.DEFAULT_WEIGHTS", SMOL)
    agent = Agent("local", max_tokens=8, recording=Recording(tmp_path / "chat.jsonl", "auto"))
    texts = [agent.ask(prompt).text for prompt in ("Say hi.", "Again.")]
    assert {(each["asked"], each["model"]) for each in lines(tmp_path / "chat.jsonl", "reply")} == {
        ("local", f"local:{SMOL}")
    }
    (tmp_path / "reader.py").write_text(
        "import sys; sys.modules.update(xllamacpp=None, huggingface_hub=None, httpx=None)\n"
        "from nbagent import Agent\n"
        "agent = Agent('local', max_tokens=8, recording='chat.jsonl')\n"
        "print([agent.ask(prompt).text for prompt in ('Say hi.', 'Again.')])"
    )
    assert command(tmp_path, "reader", NBAGENT_RECORDING="replay").stdout == f"{texts}\n"
