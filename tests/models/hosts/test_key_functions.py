"""`api_key` as a function, and the hint at a `.env` file."""

import itertools
import multiprocessing
import pickle
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from nbagent import Agent, errors, evaluate
from nbagent.messages import Message
from nbagent.models import keys
from nbagent.models.base import Request, ToolSpec
from nbagent.models.catalog import resolve
from nbagent.tools.builtins.commands import shell
from tests.support import server as wire
from tests.support.requests import request
from tests.support.server import Server


def counting():
    numbers = itertools.count(1)
    return lambda: f"made-up-token-{next(numbers):06}\n"


def test_the_function_is_asked_at_each_request_and_for_nothing_else():
    with Server(wire.error(503, headers={"retry-after": "0"}), default=wire.chat("Hi")) as server:
        agent = Agent("openai:m", base_url=server.url, api_key=counting())
        agent.model.wire(agent.request("Hi"))
        assert agent.model.describe_model().identity == ("openai:m", server.url, None)
        agent.ask("One")
        agent.ask("Two")
    assert [each.headers["authorization"][-2:] for each in server.requests] == ["01", "02", "03"]


def test_each_value_is_masked_and_the_list_of_them_stays_short():
    def echo(received):
        return wire.error(401, f"Bad: {received.headers['authorization']}")

    with Server(default=echo) as server:
        model = resolve("openai:m", base_url=server.url, api_key=counting())
        for _ in range(250):
            with pytest.raises(errors.AuthError, match=r"Bad: Bearer \[redacted\].*function returns"):
                list(model.stream(request()))
    assert len(keys.Mask.for_content().secrets) <= 200


def test_a_token_that_a_conversation_holds_stays_masked_after_many_newer_ones():
    with Server(default=wire.chat("Hi")) as server:
        agent = Agent("openai:m", base_url=server.url, api_key=counting())
        agent.ask("Hello")
        agent.ask("It was made-up-token-000001")
        for _ in range(120):
            agent.run("Hello")
        agent.ask("And now?")
    assert b"[redacted]" in server.requests[-1].body and b"made-up-token" not in server.requests[-1].body


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda: None, "not a NoneType"),
        (lambda: " ", "not empty text"),
        (lambda: ("made-up-token-000001", 3600), "not a tuple"),
        (lambda: {}["vault"], "raised KeyError: 'vault'"),
        (lambda: "made-up-token-000001\nmore", "character that no key has"),
    ],
)
def test_a_function_that_gives_no_key_is_named_and_nothing_is_sent(function, words):
    with Server() as server, pytest.raises(errors.AuthError, match=words) as caught:
        Agent("openai:m", base_url=server.url, api_key=function).run("Hi")
    assert not server.requests and "made-up" not in "".join(traceback.format_exception(caught.value))


def test_an_async_function_is_refused_at_once():
    async def token(): ...

    with pytest.raises(errors.ConfigError, match="async"):
        Agent("openai:m", api_key=token)


def test_a_model_in_another_process_asks_the_function_there():
    Path("token").write_text("made-up-token-here")
    with Server(default=wire.chat("Hi")) as server:
        model = resolve("openai:m", base_url=server.url, api_key=Path("token").read_text)
        list(model.stream(request()))
        data = pickle.dumps(model)
        Path("token").write_text("made-up-token-there")
        list(pickle.loads(data).stream(request()))
    assert b"made-up" not in data and server.requests[1].headers["authorization"].endswith("there")


@pytest.mark.slow
def test_a_token_that_only_a_worker_asked_for_is_masked_in_the_results_file():
    token = Path("token").absolute()
    token.write_text("made-up-token-of-a-worker-1")
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with Server(default=lambda received: wire.chat(received.headers["authorization"])) as server, pool:
        agent = Agent("openai:m", base_url=server.url, api_key=token.read_text)
        evaluate(agent, ["Echo"], executor=pool, results="results.jsonl")
    stored = Path("results.jsonl").read_text()
    assert "Bearer [redacted]" in stored and "made-up" not in stored


@pytest.mark.parametrize(
    ("key", "header"),
    [
        (lambda: "0123abcd" * 4, "api-key"),
        ("eyJhbGciOi.eyJzdWIi.c2ln", "authorization"),
        ("plain", "api-key"),
    ],
)
def test_azure_tells_a_resources_key_from_a_token(key, header):
    with Server(wire.chat("Hi")) as server:
        Agent("azure:m", base_url=server.url, api_key=key).run("Hi")
    assert {"api-key", "authorization"} & set(server.requests[0].headers) == {header}


@pytest.mark.parametrize("name", ["anthropic:m", "azure:m"])
def test_an_error_mentions_a_dotenv_file_in_the_folder_and_does_not_read_it(name):
    def said():
        with pytest.raises(errors.AgentError) as caught:
            Agent(name).run("Hi")
        return str(caught.value)

    assert ".env" not in said()
    Path(".env").write_text("ANTHROPIC_API_KEY=made-up\nAZURE_OPENAI_ENDPOINT=http://127.0.0.1:1\n")
    assert said().endswith(f"%agent key {name[:-2]} --file .env")


def test_a_gateway_that_wants_a_key_gets_the_hint_although_the_providers_variable_is_set(environ):
    environ(GROQ_API_KEY="made-up")
    Path(".env").write_text("GROQ_API_KEY=made-up\n")
    with Server(wire.error(401)) as server, pytest.raises(errors.AuthError, match="key groq --file"):
        Agent("groq:m", base_url=server.url).run("Hi")


def test_the_shell_tool_passes_on_no_key_and_no_secret_of_a_cloud_that_a_model_has_signed_in_to(environ):
    def passed_on():
        return {line.partition("=")[0] for line in shell().function("env | grep =made-up").split()}

    aws = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}
    others = {"AWS_REGION", "AZURE_CLIENT_SECRET"}
    models = {"AWS_BEARER_TOKEN_BEDROCK", "ANTHROPIC_FOUNDRY_API_KEY", "AZURE_OPENAI_AD_TOKEN"}
    environ(**dict.fromkeys(aws | others | models, "made-up"))
    assert passed_on() == aws | others
    with Server(default=wire.chat("Hello.")) as server:
        Agent("bedrock:openai.gpt-oss-20b", base_url=f"{server.url}/v1", sign_in=True).run("Hello")
    assert passed_on() == others


def test_a_token_that_changes_at_every_request_leaves_nothing_growing():
    message, spec = Message.user("Hi"), ToolSpec("add", "Add.", {})
    for number in range(5):
        keys.remember_token("gateway", f"made-up-token-{number:020}")
        Request([message], (spec,)).masked()
    assert len(message.memo) == len(spec.memo) == 1


def test_each_cookie_of_a_header_is_masked():
    cookies = "a=made-up-cookie-111111; b=made-up-cookie-222222"
    with Server(wire.error(400, f"Bad: {cookies}")) as server, pytest.raises(errors.ProviderError) as raised:
        Agent("vllm:m", base_url=server.url, headers={"Cookie": cookies}).run("Hi")
    assert "made-up" not in str(raised.value)
