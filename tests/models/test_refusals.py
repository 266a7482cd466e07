"""What a server refuses, and the user never asked for, is left out once and from then on."""

import json

import pytest
from pydantic import BaseModel

from nbagent import Agent, errors
from nbagent.messages import Image
from nbagent.results import Note
from tests.support import server as wire
from tests.support.server import Server, error

CLAUDE = "anthropic:claude-sonnet-5-5"


class Answer(BaseModel):
    x: int


class Named(BaseModel):
    name: str


def add(a: int, b: int):
    """Add."""


def answer(received, text='{"x": 1}'):
    ends = {"responses": wire.responses, "messages": wire.anthropic, "sse": wire.gemini, "chat": wire.ollama}
    return next((make for end, make in ends.items() if received.path.endswith(end)), wire.chat)(text)


def refusing(is_refused, refusal):
    return Server(default=lambda received: refusal if is_refused(received) else answer(received))


def holding(text):
    return lambda received: text.encode() in received.body


def warnings(result):
    return " ".join(step.text for step in result.steps if isinstance(step, Note) and step.kind == "warning")


EXTRA = wire.plain({"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs"}]}, 422)
HIGH, TYPED = {"reasoning_effort": "high"}, {"output_type": Answer}


@pytest.mark.parametrize(
    ("name", "settings", "field", "refusal"),
    [
        ("openai-chat:m", {}, "stream_options", error(400, "unknown field: stream_options")),
        ("openai-chat:m", {}, "stream_options", EXTRA),
        ("llamacpp:m", {}, "stream_options", error(500, "Unsupported param: stream_options")),
        ("llamacpp:m", TYPED, "response_format", error(500, "Failed to parse grammar")),
        (
            "openai-chat:m",
            {},
            "stream_options",
            wire.sse({"error": {"code": 400, "message": "No include_usage"}}),
        ),
        ("openai-chat:m", {}, '"stream', error(400, "You must be verified to stream this.", param="stream")),
        ("openai-responses:gpt-6-luna", HIGH, '"summary"', error(400, "Verify to get reasoning summaries.")),
        ("openai-responses:m", {}, '"include"', error(400, "Encrypted content is not supported.")),
        ("openai-responses:m", {}, '"store"', error(400, "Unknown parameter: 'store'.")),
        ("openai-responses:m", {"tools": [add]}, '"strict"', error(400, "tools.0.strict: not permitted")),
        ("openai-chat:gpt-6-luna", {"tools": [add]}, "reasoning_effort", error(400, "No reasoning_effort.")),
        (CLAUDE, {"system": "Hi"}, "cache_control", error(400, "cache_control: Extra inputs not permitted")),
        (CLAUDE, HIGH, '"display"', error(400, "thinking.adaptive.display: Extra inputs are not permitted")),
        ("gemini:gemini-3.8-flash", {}, "includeThoughts", error(400, "include_thoughts is not supported")),
        (
            "azure:m",
            {"max_tokens": 77},
            "max_completion",
            error(422, "max_completion_tokens: extra_forbidden"),
        ),
        ("vllm:m", {"max_tokens": 77}, '"max_tokens', error(400, "Unsupported parameter: 'max_tokens'")),
        ("anthropic:m", {}, ":8192", error(400, "max_tokens: 8192 > 4096, which is the maximum allowed")),
        (CLAUDE, TYPED, '"format"', error(400, "Schema is too complex for compilation.")),
        ("vllm:m", TYPED, "response_format", error(400, "This response_format type is unavailable now")),
        ("gemini:m", TYPED, "responseJsonSchema", error(400, "The schema has too many states for serving")),
    ],
)
def test_what_we_added_is_left_out_once_and_for_later_agents_too(name, settings, field, refusal):
    with refusing(holding(field), refusal) as server:
        first, second = (Agent(name, base_url=server.url, **settings).run("Hi") for _ in range(2))
    assert list(map(holding(field), server.requests)) == [True, False, False]
    assert "from now on. The server said" in warnings(first) and not warnings(second)
    if "max_tokens" in settings:
        assert 77 in server.requests[-1].json.values()
    if settings is HIGH:
        assert b'"high"' in server.requests[-1].body
    if settings is TYPED:
        assert second.output == Answer(x=1)


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("vllm:m", {"temperature": 0.5}, "Unsupported parameter: 'temperature'"),
        ("vllm:m", HIGH, "Unrecognized request argument supplied: reasoning_effort"),
        ("vllm:m", {"extra_body": {"stream_options": {"include_usage": True}}}, "No stream_options"),
        ("vllm:m", {"tools": [add], "tool_choice": "add"}, "tool_choice is not supported"),
        (
            "vllm:m",
            TYPED | {"extra_body": {"response_format": {"type": "json_object"}}},
            "No response_format",
        ),
        (
            "openai-responses:m",
            HIGH | {"extra_body": {"reasoning": {"summary": "auto"}}},
            "reasoning.summary",
        ),
        ("openai-responses:m", {"private": True}, "Unknown parameter: 'store'."),
        ("openai-responses:m", {}, "The input must include a question to store or stream"),
        ("openai-chat:m", {"tools": [add]}, "To use function tools, use /v1/responses"),
        (CLAUDE, HIGH, "thinking: Extra inputs are not permitted"),
        (CLAUDE, {"max_tokens": 9000}, "max_tokens: 9000 > 4096"),
    ],
)
def test_what_the_user_asked_for_is_never_dropped(name, settings, words):
    with Server(default=error(400, words)) as server, pytest.raises(errors.AgentError):
        Agent(name, base_url=server.url, **settings).run("Hi")
    assert len(server.requests) == 1


def test_a_field_that_was_refused_goes_again_once_the_user_asks_for_it():
    with Server(EXTRA, default=wire.chat("Hi")) as server:
        agent = Agent("vllm:m", base_url=server.url)
        agent.run("Hi")
        assert "stream_options" not in agent.model.wire(agent.request("Hi"))["body"]
        agent.run("Hi", extra_body={"stream_options": {"include_usage": True}})
    assert "stream_options" in server.requests[-1].json


def test_a_change_that_does_not_help_is_tried_once_and_forgotten():
    with Server(EXTRA, error(400, "Still no."), wire.chat("Hi")) as server:
        agent = Agent("vllm:m", base_url=server.url)
        with pytest.raises(errors.ProviderError, match=r"Still no\. Before that.*stream_options"):
            agent.run("Hi")
        agent.run("Hi")
    assert list(map(holding("stream_options"), server.requests)) == [True, False, True]


def test_several_refusals_in_a_row_use_up_no_retries():
    refusals = [
        error(400, f"Unknown parameter: '{name}'.") for name in ("store", "include", "reasoning.summary")
    ]
    with Server(*refusals, wire.responses("Hi")) as server:
        assert Agent("openai-responses:m", base_url=server.url, max_retries=1, **HIGH).run("Hi").text == "Hi"


def test_with_retries_off_nothing_is_repeated_but_the_next_request_passes():
    with refusing(holding("stream_options"), EXTRA) as server:
        agent = Agent("vllm:m", base_url=server.url, max_retries=0)
        with pytest.raises(errors.ProviderError, match="without stream_options from now on"):
            agent.run("Hi")
        assert agent.run("Hi").status == "done" and len(server.requests) == 2


def test_a_private_runs_note_does_not_quote_the_server():
    with Server(error(400, "No stream_options in SECRET"), wire.chat("Hi")) as server:
        result = Agent("vllm:m", base_url=server.url, private=True).run("SECRET")
    assert "stream_options" in warnings(result) and "SECRET" not in warnings(result)


def test_one_schema_that_is_too_complex_leaves_others_enforced():
    class Other(BaseModel):
        x: float

    with Server(error(400, "Schema is too complex."), default=answer) as server:
        for kind in (Answer, Other):
            Agent(CLAUDE, base_url=server.url, output_type=kind).run("Hi")
    assert list(map(holding('"format"'), server.requests)) == [True, False, True]


@pytest.mark.parametrize(
    ("name", "served", "refusal", "tried"),
    [
        ("azure:prod", "responses", error(400, "To use function tools, use /v1/responses"), ["completions"]),
        (
            "openai:prod",
            "responses",
            error(404, "This model is only supported in v1/responses"),
            ["completions"],
        ),
        ("azure:prod", "responses", error(400, "The requested operation is unsupported."), ["completions"]),
        ("azure:prod", "messages", error(404, code="api_not_supported"), ["completions", "responses"]),
        ("azure:gpt-6-luna", "completions", error(404, "Resource not found"), ["responses"]),
    ],
)
def test_a_deployment_of_any_name_gets_the_protocol_that_it_needs(name, served, refusal, tried):
    with refusing(lambda received: not received.path.endswith(served), refusal) as server:
        for _ in range(2):
            Agent(name, base_url=server.url, tools=[add]).run("Hi")
    assert [each.path.rpartition("/")[2] for each in server.requests] == [*tried, served, served]


def pictures(received):
    return [number for number in range(9) if f"PICTURE{number}".encode() in received.body]


def picture(number):
    return Image(f"PICTURE{number}")


@pytest.mark.parametrize(
    ("most", "status", "words"),
    [
        (3, 400, "Total number of images exceeds the maximum allowed of 3."),
        (2, 400, "At most 2 image(s) may be provided in one prompt. You provided 3 in messages.1."),
        (1, 500, "vision model only supports a single image per message"),
        (2, 413, "Too many images in request: 3 > 2"),
        (0, 400, "At most 0 image(s) may be provided in one request."),
        (0, 400, "Image input is not enabled for this model"),
        (0, 400, "messages[0].content must be a string"),
        (0, 403, "Multimodal is not enabled for your organization and model"),
        (0, 400, "image_url is not supported"),
        (0, 400, "Unsupported content type"),
        (0, 400, "data did not match any variant of untagged enum ChatCompletionRequestContent"),
        (0, 500, 'can only concatenate str (not "list") to str'),
        (0, 400, "model features vision not support"),
        (0, 404, "No endpoints found that support image input"),
    ],
)
def test_pictures_are_kept_to_what_the_server_takes_and_the_newest_stay(most, status, words):
    with refusing(lambda received: len(pictures(received)) > most, error(status, words)) as server:
        agent = Agent("vllm:m", base_url=server.url)
        results = [agent.ask("Look", images=[picture(number)]) for number in range(5)]
    assert len(server.requests) == 6 and pictures(server.requests[-1]) == list(range(5 - most, 5))
    assert "left out" in warnings(results[-1])


def test_a_count_that_the_server_does_not_name_is_found_by_halving():
    with refusing(lambda received: len(pictures(received)) > 2, error(400, "Too many images.")) as server:
        Agent("vllm:m", base_url=server.url).run("Look", images=list(map(picture, range(8))))
    assert [len(pictures(each)) for each in server.requests] == [8, 4, 2]


@pytest.mark.parametrize(
    "words", ["Could not process image", "image dimensions exceed max allowed size: 8000"]
)
def test_one_bad_picture_is_left_out_and_others_still_go(words):
    with refusing(lambda received: 1 in pictures(received), error(400, words)) as server:
        agent = Agent(CLAUDE, base_url=server.url)
        results = [agent.ask("Look", images=[picture(number)]) for number in range(3)]
    assert list(map(pictures, server.requests)) == [[0], [0, 1], [0], [0, 2]]
    assert words in warnings(results[1]) and "refused it" in json.dumps(server.requests[-1].json)


@pytest.mark.parametrize(
    "refusal",
    [
        error(429, "Too many images per minute"),
        error(401, "No key for vision"),
        error(400, "The image was flagged as unsafe"),
        error(503, "The image service is down"),
    ],
)
def test_an_error_that_only_mentions_pictures_loses_none(refusal):
    with Server(refusal, wire.chat("Hi")) as server:
        agent = Agent("vllm:m", base_url=server.url, max_retries=0)
        with pytest.raises(errors.ProviderError):
            agent.run("Look", images=[picture(0)])
        agent.run("Look", images=[picture(0)])
    assert pictures(server.requests[1]) == [0]


def test_a_sound_picture_goes_when_it_is_sent_alone_and_a_refused_prompt_warns_each_time():
    with refusing(lambda received: 1 in pictures(received), error(400, "Could not process image")) as server:
        agent = Agent(CLAUDE, base_url=server.url)
        results = [agent.run("Look", images=[picture(0), picture(1)]) for _ in range(2)]
        agent.run("Look", images=[picture(0)])
    assert list(map(pictures, server.requests)) == [[0, 1], [], [], [0]]
    assert "refused them before" in warnings(results[1])


@pytest.mark.parametrize(
    ("name", "field", "words"),
    [
        ("vllm:llama-vision", "stream_options", "llama-vision does not support stream_options"),
        ("vllm:m", "response_format", "Invalid schema for response_format: 'image' is not supported"),
    ],
)
def test_a_complaint_about_something_else_costs_no_picture(name, field, words):
    with refusing(holding(field), error(400, words)) as server:
        Agent(name, base_url=server.url, **TYPED).run("Look", images=[picture(0)])
    assert list(map(pictures, server.requests)) == [[0], [0]]


def test_a_models_name_is_no_complaint_about_pictures():
    refusal = error(404, "llama-vision is not loaded")
    with Server(refusal, wire.chat("Hi")) as server, pytest.raises(errors.ProviderError):
        Agent("vllm:llama-vision", base_url=server.url).run("Look", images=[picture(0)])


def test_pictures_that_outweigh_what_the_server_takes_go_from_the_oldest():
    def heavy(number):
        return Image(f"PICTURE{number}" + "A" * 4000)

    with refusing(lambda received: len(received.body) > 10_000, error(413, "Too large")) as server:
        agent = Agent("vllm:m", base_url=server.url)
        for number in range(5):
            agent.ask("Look", images=[heavy(number)])
        assert pictures(server.requests[-1]) == [3, 4]
        with pytest.raises(errors.ContextOverflowError):
            agent.run("Look", images=list(map(heavy, range(3))))


def test_a_typed_answer_whose_schema_was_refused_is_still_no_call():
    answer = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
    with Server(error(400, "Schema is too complex."), wire.anthropic(answer)) as server:
        result = Agent(CLAUDE, base_url=server.url, tools=[add], output_type=Named).run("Which tool?")
    assert (result.output.name, result.tool_calls) == ("add", [])


def plot():
    """Draw."""
    return picture(1)


def test_a_tools_picture_that_a_safety_filter_names_is_left_out_and_the_users_stays():
    blocked = error(400, "Your input image is not allowed.", code="content_policy_violation")
    with refusing(lambda received: 1 in pictures(received), blocked) as server:
        server.add(wire.chat(calls=[("plot", {})]))
        agent = Agent("vllm:m", base_url=server.url, tools=[plot])
        first = agent.ask("Draw", images=[picture(0)])
        agent.ask("Next")
    assert list(map(pictures, server.requests)) == [[0], [0, 1], [0], [0]]
    assert "Your input image is not allowed" in warnings(first)


@pytest.mark.parametrize(
    ("provider", "refusal"),
    [
        ("openai-chat", error(400, "The prompt was filtered.", code="content_filter")),
        ("openai-chat", error(400, "Invalid request.")),
        ("gemini", error(500, "An internal error has occurred.")),
        ("gemini", wire.sse({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})),
        ("anthropic", wire.anthropic(finish="refusal")),
    ],
)
def test_a_tools_picture_that_is_refused_without_a_word_of_it_has_a_way_out_that_works(provider, refusal):
    with refusing(pictures, refusal) as server:
        server.add(wire.PROTOCOLS[provider](calls=[("plot", {})]))
        agent = Agent(f"{provider}:m", base_url=server.url, tools=[plot], max_retries=0)
        for prompt in ("Draw", "Next"):
            with pytest.raises(errors.ProviderError, match=r"tool's picture.*%agent undo"):
                agent.ask(prompt)
        agent.conversation.undo()
        assert agent.ask("Next").status == "done"


def test_undo_is_advised_for_a_blocked_result_and_not_for_a_prompt_or_another_fault():
    def said(*replies):
        with Server(*replies) as server, pytest.raises(errors.ProviderError) as caught:
            Agent("vllm:m", base_url=server.url, tools=[add]).ask("Hi")
        return str(caught.value)

    adding, blocked = wire.chat(calls=[("add", {"a": 1, "b": 2})]), error(400, "No.", code="content_filter")
    assert "If a tool's result is the cause" in said(adding, blocked)
    assert "undo" not in said(blocked) + said(adding, error(400, "No."))
