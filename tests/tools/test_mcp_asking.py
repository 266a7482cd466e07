"""Servers that need a person: for a question, for a sign-in, or for a secret. SSE is tested on the way."""

import asyncio
import contextlib
import itertools
import json
import re
import sys
import time
from pathlib import Path

import httpx
import pytest
from mcp import Client, types
from mcp.client.oauth import ClientCredentialsAuth

from nbagent import Agent, ConfigError, Deny, MCPServer, Recording, host
from nbagent.messages import ToolCall
from nbagent.testing import ScriptedModel
from nbagent.tools import background
from nbagent.tools.mcp import connection, forms
from nbagent.tools.mcp.signing_in import sign_in_for
from tests.drivers.test_interrupted_waits import interrupt_at_lock
from tests.support.server import Server
from tests.support.tool_use import agent_calling, serving, use

pytestmark = pytest.mark.slow

SCRIPT = str(Path(__file__).parents[1] / "support" / "mcp_asking.py")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with serving(SCRIPT, tmp_path_factory.mktemp("mcp")) as (site, _):
        yield site


@pytest.fixture(scope="module")
def older(site):
    with MCPServer.http(f"{site}/sse") as server:
        yield server


@pytest.fixture(scope="module", params=["stdio", "http", "sse", "older stdio", "older http"])
def server(request, site):
    with pytest.MonkeyPatch.context() as patch:
        if request.param.startswith("older"):
            patch.setattr(connection, "Client", lambda *a, **k: Client(*a, **{**k, "mode": "legacy"}))
        if request.param.endswith("stdio"):
            server = MCPServer.stdio(sys.executable, SCRIPT, "stdio")
        else:
            server = MCPServer.http(f"{site}/{'sse' if request.param == 'sse' else 'mcp'}")
    with server:
        yield server


def answering(*answers):
    def wait_for(pending):
        wait_for.questions.append(pending.question)
        return left.pop(0)

    left, wait_for.questions = list(answers), []
    return wait_for


def holds(server):
    return int(use(server, "count_holds").output)


def test_a_form_is_asked_field_by_field_until_each_fits(server):
    person = answering("many", "9", "4", "garden")
    result = agent_calling(server, "book", {}, wait_for=person).run("Go.")
    assert result.tool_calls[0].output == "4 in the Garden"
    assert person.questions[0].endswith(
        "Which table?\nGuests: How many [a whole number; 'decline' to refuse]"
    )
    assert "greater than the maximum of 8" in person.questions[2]


def test_with_nobody_to_ask_the_run_is_pending_and_can_be_resumed(server):
    agent = agent_calling(server, "book", {})
    result = agent.run("Go.")
    assert (result.status, result.pending.kind) == ("pending", "question")
    assert agent.resume(agent.resume(result, 2), "-").tool_calls[-1].output == "2 in the Hall"


def test_a_call_that_waits_is_not_sent_again_even_after_a_load(older, tmp_path):
    before, agent = holds(older), agent_calling(older, "hold", {})
    agent.resume(agent.ask("Go."), "3")
    agent.save(tmp_path / "saved.jsonl")
    later = Agent(ScriptedModel(["done"]), tools=[older])
    later.load(tmp_path / "saved.jsonl")
    result = later.resume(later.resume("default", "Hall"), True)
    assert result.tool_calls[-1].output == "3 in the Hall: accept"
    assert holds(older) == before + 1


def test_a_call_that_was_lost_says_so_and_only_the_model_can_repeat_it(older, site):
    before, again = holds(older), ToolCall("c1", "hold")
    with MCPServer.http(f"{site}/sse") as first:
        agent = Agent(ScriptedModel([again, again, "done"]), tools=[first])
        result = agent.run("Go.")
    result = agent.resume(result, "3", tools=[older])
    assert "may have done part of its work" in result.tool_calls[-2].output
    assert (result.status, holds(older)) == ("pending", before + 2)
    assert agent.resume(result, "decline").tool_calls[-1].output == "decline"


def test_a_recording_gives_the_answers_again(older, tmp_path):
    path = tmp_path / "recording.jsonl"
    agent_calling(
        older, "book", {}, wait_for=answering("6", "-"), recording=Recording(path, mode="auto")
    ).run("Go.")
    result = agent_calling(older, "book", {}, recording=Recording(path, mode="replay")).run("Go.")
    assert result.tool_calls[0].output == "6 in the Hall"


def test_an_async_answerer_is_asked_under_astream(older):
    answers = ["5", "-", "no"]

    async def person(pending):
        return answers.pop(0)

    async def main():
        return [event async for event in agent_calling(older, "hold", {}, wait_for=person).astream("Go.")]

    before = holds(older)
    assert asyncio.run(main())[-1].result.tool_calls[0].output == "5 in the Hall: decline"
    assert holds(older) == before + 1


@pytest.mark.parametrize("answers", [["decline"], [Deny()], ["a", "b", "c"]])
def test_a_refusal_reaches_the_server(older, answers):
    result = agent_calling(older, "hold", {}, wait_for=answering(*answers)).run("Go.")
    assert result.tool_calls[0].output == "decline"


def test_a_persons_time_is_not_the_servers(site):
    def slow(pending):
        time.sleep(4)
        return "decline"

    with MCPServer.http(f"{site}/sse", timeout=3) as server:
        assert agent_calling(server, "hold", {}, wait_for=slow).run("Go.").tool_calls[0].output == "decline"


def test_an_interrupt_at_a_question_leaves_the_server_usable(older):
    def interrupt(pending):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        agent_calling(older, "hold", {}, wait_for=interrupt).run("Go.")
    result = agent_calling(older, "book", {}, wait_for=answering("1", "-")).run("Go.")
    assert result.tool_calls[0].output == "1 in the Hall"


def filled_in(params, *answers):
    left = list(answers)

    async def ask(question):
        return left.pop(0)

    return asyncio.run(forms.answered("desk", params, ask))


@pytest.mark.parametrize(
    ("field", "typed", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "number"}, "2.5", 2.5),
        ({"type": "boolean"}, "No", False),
        ({"type": "string", "oneOf": [{"const": "#f00", "title": "Red"}]}, "red", "#f00"),
        ({"type": "array", "items": {"type": "string", "enum": ["a", "b"]}}, "A, b", ["a", "b"]),
    ],
)
def test_an_answer_takes_its_fields_type(field, typed, value):
    schema = {"type": "object", "properties": {"x": field, "y": {"type": "string"}}}
    params = types.ElicitRequestFormParams(message="?", requested_schema=schema)
    assert filled_in(params, typed, "-") == {"action": "accept", "content": {"x": value}}


def test_a_link_from_a_server_needs_a_yes():
    params = types.ElicitRequestURLParams(message="Pay.", url="http://127.0.0.1/pay")
    assert [filled_in(params, each)["action"] for each in ("y", "n")] == ["accept", "decline"]


class Person(host.Host):
    """Follows the link that was printed. A `remote` browser cannot reach the kernel's listener."""

    can_prompt = True

    def __init__(self, capsys):
        self.capsys, self.links, self.remote, self.extra = capsys, [], False, ""

    def prompt(self, question, *, secret=False):
        assert secret
        self.links += re.findall(r"http://127\.0\.0\.1:\S+", self.capsys.readouterr().out)
        landing = httpx.get(self.links[-1] + self.extra, trust_env=False).headers["location"]
        if self.remote:
            return f' "{landing}" '
        httpx.get(landing, trust_env=False)
        return ""


@pytest.fixture
def person(monkeypatch, capsys):
    sign_in_for.cache_clear()
    person = Person(capsys)
    monkeypatch.setattr(host, "find", lambda: person)
    return person


@pytest.mark.parametrize(("path", "remote"), [("mcp", False), ("mcp", True), ("sse", False)])
def test_a_person_signs_in_once_and_the_token_is_masked_and_refreshed(site, person, path, remote):
    person.remote = remote
    for _ in range(2):
        with MCPServer.http(f"{site}/locked/{path}") as server:
            assert use(server, "whoami").output == "Bearer [redacted]"
            httpx.get(f"{site}/expire", trust_env=False)
            assert use(server, "whoami").output == "Bearer [redacted]"
    assert len(person.links) == 1


def test_an_interrupt_while_signing_in_attaching_or_closing_leaves_the_shared_loop_running(site, person):
    background.wait(asyncio.sleep(0))
    for number in itertools.count():
        sign_in_for.cache_clear()
        with contextlib.suppress(KeyboardInterrupt), interrupt_at_lock(number):
            MCPServer.http(f"{site}/locked/mcp").close()
            break
        background.submit(asyncio.sleep(0.5)).result(timeout=30)
    assert person.links


def test_a_server_on_this_machine_and_its_sign_in_skip_the_environments_proxy(site, person, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.delenv("no_proxy")
        monkeypatch.delenv("NO_PROXY")
        with MCPServer.http(f"{site}/locked/mcp") as server:
            assert use(server, "whoami").output == "Bearer [redacted]"
    assert not proxy.requests


def test_a_sign_in_that_a_call_needs_is_done_at_the_next_attaching(site, person):
    with MCPServer.http(f"{site}/lazy/mcp") as server:
        assert "wants a sign-in" in use(server, "whoami").output
    with MCPServer.http(f"{site}/lazy/mcp") as server:
        assert use(server, "whoami").output == "Bearer [redacted]"


def test_a_configuration_names_its_own_client(site, person):
    entry = {
        "url": f"{site}/locked/mcp",
        "auth": {"CLIENT_ID": "ours", "CLIENT_SECRET": "s", "scopes": ["read"]},
    }
    (server,) = MCPServer.from_config({"mcpServers": {"desk": entry}})
    with server:
        assert use(server, "whoami").output == "Bearer [redacted]"
    assert "client_id=ours" in person.links[0]
    assert "scope=read" in person.links[0]


def test_a_refused_sign_in_is_an_error(site, person):
    person.extra = "&refuse=1"
    with pytest.raises(ConfigError, match=r"sign-in .*which failed"):
        MCPServer.http(f"{site}/locked/mcp")


def test_with_nobody_to_sign_in_there_is_an_error_or_an_auth_object(site):
    sign_in_for.cache_clear()
    url = f"{site}/locked/mcp"
    with pytest.raises(ConfigError, match="nobody can do that here"):
        MCPServer.http(url)
    with pytest.raises(ConfigError, match=r"HTTP 401\). Check its URL and headers"):
        MCPServer.http(url, {"Authorization": "Bearer wrong"})
    auth = ClientCredentialsAuth(url, issuer=site, client_id="job", client_secret="made-up", scopes=[])
    with MCPServer.http(url, auth=auth) as server:
        assert use(server, "whoami").output == "Bearer [redacted]"


def test_an_sse_server_that_dies_while_its_question_waits_is_a_failed_result(tmp_path):
    with serving(SCRIPT, tmp_path) as (site, process), MCPServer.http(f"{site}/sse") as server:
        agent = agent_calling(server, "hold", {})
        result = agent.run("Go.")
        process.kill()
        process.wait()
        for record in (agent.resume(result, "decline").tool_calls[-1], use(server, "count_holds")):
            assert "is gone" in record.output


def test_an_error_does_not_quote_the_url(site):
    with pytest.raises(ConfigError, match="HTTP 404") as caught:
        MCPServer.from_config({"servers": {"a": {"type": "sse", "url": f"{site}/none?key=sesame"}}})
    assert "sesame" not in str(caught.value)


def test_in_a_kernel_a_secret_is_typed_unseen_and_a_question_is_answered_later(nb):
    entry = {"command": sys.executable, "args": [SCRIPT, "stdio"], "env": {"PASS": "${input:pass}"}}
    inputs = [{"id": "pass", "type": "promptString", "description": "Password", "password": True}]
    config = {"inputs": inputs, "servers": {"desk": entry, "other": {"command": "./none"}}}
    (nb.cwd / "mcp.json").write_text(json.dumps(config))
    assert "nobody can type it" in nb.run("%agent mcp add mcp.json").stderr
    assert "nothing was typed" in nb.run("%agent mcp add mcp.json", answers=[""]).stderr
    assert nb.run("%agent mcp add --only desk mcp.json", answers=["sesame"]).check().prompts == ["Password: "]
    assert nb.run("%%agent\ncall whoami").text.endswith("Got [redacted]")
    nb.run("%%agent\ncall book", answers=["2", ""]).check()
    assert nb.run("%agent answer Garden").check().text.endswith("Got 2 in the Garden")
    nb.run("%agent mcp remove desk").check()
