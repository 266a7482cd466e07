"""Conversations on the wire: valid for every provider, stable as they grow, and signed only for their own."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent import Agent
from nbagent.messages import Image, Message, Opaque, Reasoning, Text, ToolCall, ToolResult
from nbagent.models.catalog import resolve
from nbagent.models.codecs.chat import ChatCodec
from tests.support import server as wire
from tests.support.requests import TOOLS, body, request
from tests.support.server import PROTOCOLS, Server, chat_chunk, sse
from tests.support.validity import CHECKS, assert_valid_for_all_protocols

ADD = ("add", {"a": 2, "b": 3})
THINKING = {"type": "thinking", "thinking": "", "signature": "c2ln"}
SIGNED_REPLIES = {
    "anthropic:claude-sonnet-5-5": wire.anthropic(
        calls=[ADD], blocks=[THINKING, {"type": "text", "text": ""}]
    ),
    "gemini:gemini-3.8-flash": wire.gemini(
        parts=[{"functionCall": {"name": "add", "args": ADD[1]}, "thoughtSignature": "c2ln"}]
    ),
    "openai-responses:gpt-5.5": wire.responses(
        calls=[ADD], items=[{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "c2ln"}]
    ),
    "openai-chat:gemini-3.8-flash": sse(
        chat_chunk(
            "stop",
            tool_calls=[
                {
                    "id": "a",
                    "function": {"name": "add", "arguments": json.dumps(ADD[1])},
                    "extra_content": {"google": {"thought_signature": "c2ln"}},
                }
            ],
        )
    ),
}


def add(a: int, b: int) -> int:
    """Add."""
    return a + b


texts = st.sampled_from(["", " \n", "Hello.", "\ud83d"])
pictures = st.lists(st.just(Image("AAAA")), max_size=1).map(tuple)
calls = st.builds(
    ToolCall,
    st.sampled_from(["call_0", "call_1", "abcdefghi", "functions.f:0", "toolu_01ab", "x" * 70]),
    st.sampled_from(["add", "no such.tool"]),
    st.sampled_from(["{}", "", '{"a": 1', "[1]", '{"a": NaN}']),
)
SIGNATURES = {
    "": None,
    "anthropic": {"signature": "c2ln"},
    "gemini": {"thoughtSignature": "c2ln"},
    "openai-responses": {"id": "rs_1", "summary": [], "encrypted_content": "c2ln"},
    "mistral": {"field": "content"},
    "ollama": None,
}


@st.composite
def histories(draw):
    messages = [Message.system(text) for text in draw(st.lists(texts, max_size=1))]
    messages.append(Message.user(draw(texts), draw(pictures)))
    for _ in range(draw(st.integers(0, 6))):
        if draw(st.booleans()):
            messages.append(Message.user(draw(texts), draw(pictures)))
        provider = draw(st.sampled_from(list(SIGNATURES)))
        spoken = st.builds(Text, texts) | st.builds(
            Reasoning, texts, st.sampled_from([None, SIGNATURES[provider]])
        )
        parts = draw(st.lists(spoken | st.just(Opaque({}, "web_search", "found")), max_size=3))
        made = draw(st.lists(calls, max_size=3))
        messages.append(Message("assistant", (*parts, *made), provider))
        for call in made:
            result = ToolResult(call.id, call.name, draw(texts), draw(st.booleans()), draw(pictures))
            messages.append(Message.tool(result))
    return messages


@pytest.mark.slow
@settings(max_examples=300, deadline=None)
@given(histories(), st.sampled_from(["auto", "none", "required", "add"]), st.sampled_from([None, "low"]))
def test_any_history_is_valid_for_every_provider(messages, choice, effort):
    assert_valid_for_all_protocols(
        request(*messages, tools=TOOLS, tool_choice=choice, reasoning_effort=effort)
    )


@settings(deadline=None)
@given(histories(), st.sampled_from(list(CHECKS)), st.data())
def test_what_is_cached_never_changes_what_is_sent(messages, name, data):
    start = data.draw(st.sampled_from([n for n, message in enumerate(messages) if message.role == "user"]))
    for other in CHECKS:
        body(other, *messages[start:])
    fresh = [Message(message.role, message.parts, message.provider) for message in messages]
    assert body(name, *messages) == body(name, *fresh)


@settings(deadline=None)
@given(histories(), histories(), st.sampled_from(list(CHECKS)))
def test_a_models_earlier_requests_never_change_what_it_sends(messages, other, name):
    model = resolve(name)
    growing = [(messages[:end], TOOLS) for end in range(1, len(messages) + 1)]
    for sent, tools in (*growing, (messages, ()), (messages + other, ()), (other, ()), *growing[::-1]):
        if sent[-1].role != "system":
            assert model.wire(request(*sent, tools=tools))["body"] == body(name, *sent, tools=tools)


@pytest.mark.parametrize(("provider", "make"), PROTOCOLS.items())
def test_each_request_opens_with_the_bytes_of_the_one_before(provider, make):
    with Server(make("One.", [ADD]), make(calls=[ADD, ADD]), make("5"), make("Bye.")) as server:
        agent = Agent(f"{provider}:m", base_url=server.url, tools=[add], system="Be terse.")
        agent.ask("Add.")
        agent.ask("Thanks.")
    for before, after in zip(server.requests, server.requests[1:], strict=False):
        prompt = before.body.split(b'],"model"')[0].removesuffix(b"]}")
        assert b"Be terse." in prompt and b"Add." in prompt and after.body.startswith(prompt)


def test_a_long_loop_encodes_each_message_once(monkeypatch):
    encoded, original = [], ChatCodec.message
    monkeypatch.setattr(ChatCodec, "message", lambda *given: encoded.append(1) or original(*given))
    with Server(*[wire.chat(calls=[ADD])] * 10, wire.chat("5")) as server:
        Agent("openai-chat:m", base_url=server.url, tools=[add]).run("Add.")
    assert len(encoded) == len(server.requests[-1].json["messages"]) == 21


@pytest.mark.parametrize("name", SIGNED_REPLIES)
def test_a_signature_goes_back_to_its_own_provider_even_after_a_save_and_to_no_other(name, tmp_path):
    with Server(SIGNED_REPLIES[name], default=PROTOCOLS[name.partition(":")[0]]("5")) as server:
        agent = Agent(name, base_url=server.url, tools=[add])
        agent.ask("Add.")
        agent.save(tmp_path / "saved.jsonl")
        loaded = Agent(name, base_url=server.url, tools=[add])
        loaded.load(tmp_path / "saved.jsonl")
        loaded.ask("More.")
    assert [sent.body.count(b'"c2ln"') for sent in server.requests] == [0, 1, 1]
    assert b'"text":""' not in server.requests[1].body
    # These are at their vendors' own addresses, so the same name is another provider too.
    for other in [*CHECKS, name]:
        assert '"c2ln"' not in json.dumps(resolve(other).wire(loaded.request("Again.")))


def test_a_gemini_signature_stays_on_its_own_part():
    parts = [{"text": "Hi"}, {"text": "", "thoughtSignature": "c2ln"}]
    with Server(SIGNED_REPLIES["gemini:gemini-3.8-flash"], default=wire.gemini(parts=parts)) as server:
        agent = Agent("gemini:gemini-3.8-flash", base_url=server.url, tools=[add])
        agent.ask("Add.")
        agent.ask("More.")
    _, call, _, answer, _ = server.requests[2].json["contents"]
    assert call["parts"][0].keys() == {"functionCall", "thoughtSignature"} and answer["parts"] == parts


def test_reasoning_without_its_encrypted_content_is_not_replayed_by_id():
    first = wire.responses("Hm.", [ADD], items=[{"type": "reasoning", "id": "rs_1", "summary": []}])
    with Server(first, wire.responses("5")) as server:
        Agent("openai-responses:m", base_url=server.url, tools=[add]).run("Add.")
    assert not any("id" in item for item in server.requests[1].json["input"])


class BindingServer:
    """Signs thinking over all that comes before it, and refuses a signature that no longer fits."""

    def __init__(self):
        self.signed = []
        self.accepted = []

    def __call__(self, received):
        sent = received.json
        messages = sent["messages"]
        head = [sent.get("system"), sent.get("tools")]
        found = [
            (int(block["signature"]), position)
            for position, message in enumerate(messages)
            for block in message["content"]
            if block["type"] == "thinking"
        ]
        if any(self.signed[number] != head + messages[:position] for number, position in found):
            return wire.error(400, "The block is bound to a different conversation.")
        self.accepted.append([number for number, _ in found])
        self.signed.append(head + messages)
        return wire.anthropic("Yes.", blocks=[THINKING | {"signature": str(len(self.signed) - 1)}])


@pytest.mark.parametrize(
    "edit", [{"system": "Be kind."}, {"tools": []}, {"max_messages": 3}, {"tool_choice": "add"}]
)
def test_an_edit_drops_only_the_thinking_that_it_unbinds(edit):
    binding = BindingServer()
    with Server(default=binding) as server:
        agent = Agent("anthropic:claude-opus-5-5", base_url=server.url, tools=[add], system="Be terse.")
        agent.ask("One.")
        agent.ask("Two.")
        agent.ask("Three.", **edit)
        agent.ask("Four.")
        agent.ask("Five.")
    assert binding.accepted[1] == [0]
    assert binding.accepted[3:] == [[0, 1], [0, 1, 3]]


def test_thinking_is_kept_through_an_edit_where_it_is_not_bound():
    with Server(default=wire.anthropic("Yes.", blocks=[THINKING])) as server:
        agent = Agent("anthropic:claude-haiku-4-5", base_url=server.url)
        agent.ask("One.")
        agent.ask("Two.", system="Be kind.")
    assert server.requests[1].json["messages"][1]["content"][0] == THINKING


def test_budgeted_thinking_waits_for_the_end_of_a_tool_loop_that_another_model_began():
    loop = (
        Message.user("Add."),
        Message.assistant(calls=[ToolCall("a", "add")]),
        Message.tool(ToolResult("a", "add", "5")),
    )
    assert "thinking" not in body("anthropic:claude-haiku-4-5", *loop, reasoning_effort="low")
    assert "thinking" in body(
        "anthropic:claude-haiku-4-5", *loop, Message.user("More."), reasoning_effort="low"
    )


def test_a_pause_that_was_never_continued_does_not_spoil_the_next_prompt():
    search = Opaque({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}})
    paused = Message.user("Search."), Message("assistant", (Text("Looking."), search), "anthropic")
    assert body("anthropic:m", *paused)["messages"][-1]["content"][-1] == search.data
    assert_valid_for_all_protocols(request(*paused, Message.user("Never mind.")))


def test_mapped_ids_keep_each_result_with_its_own_call():
    messages = [Message.user("Add.")]
    for turn in range(3):
        made = [ToolCall(id, "add", json.dumps({"a": f"{turn}{id}"})) for id in ("toolu_01ab", "toolu_01ac")]
        messages += [
            Message.assistant(calls=made),
            *(Message.tool(ToolResult(c.id, "add", c.arg("a"))) for c in made),
        ]
    sent = body("mistral:m", *messages)["messages"]
    asked = {
        c["id"]: json.loads(c["function"]["arguments"])["a"] for m in sent for c in m.get("tool_calls", [])
    }
    assert len(asked) == 6 and asked == {m["tool_call_id"]: m["content"] for m in sent if m["role"] == "tool"}


def test_deepseek_gets_a_reasoning_field_on_another_models_reply():
    sent = body("deepseek:m", Message.user("Hi."), Message.assistant("Hello."), Message.user("More."))
    assert sent["messages"][1] == {"role": "assistant", "content": "Hello.", "reasoning_content": ""}


def test_one_conversation_can_pass_through_all_five_protocols():
    with Server() as server:
        agent = Agent("openai-chat:m", base_url=server.url, tools=[add])
        for provider, make in PROTOCOLS.items():
            server.add(make(calls=[ADD]), make(f"From {provider}."))
            agent.ask("Add.", model=resolve(f"{provider}:m", base_url=server.url))
    assert server.requests[-1].body.count(b"From ") == 4
    assert_valid_for_all_protocols(agent.request("Again."))


def test_blank_text_is_left_out_and_signed_thinking_without_text_is_kept():
    """Known fault 8."""
    name = "anthropic:claude-sonnet-5-5"
    with Server(SIGNED_REPLIES[name], wire.anthropic("5")) as server:
        Agent(name, base_url=server.url, tools=[add]).run("2+3?")
    thinking, use = server.requests[1].json["messages"][1]["content"]
    assert (thinking, use["type"]) == (THINKING, "tool_use")
