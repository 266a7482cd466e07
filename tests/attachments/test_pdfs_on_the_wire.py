"""A PDF in each protocol's own shape, and as text where there is none."""

import base64
import json

import pytest

from nbagent import Agent, File, FileError, ProviderError
from nbagent.limits import MAX_PDF_PAGES
from nbagent.testing import ScriptedModel, call
from tests.support import files, server
from tests.support.server import Server

PDF = files.pdf("Revenue rose.", "Costs fell.")
DATA = base64.b64encode(PDF).decode()
URL = f"data:application/pdf;base64,{DATA}"
TEXT = '<file name="r.pdf">\n[Page 1]\nRevenue rose.\n\n[Page 2]\nCosts fell.\n</file>'
CHAT_BLOCK = {"type": "file", "file": {"filename": "r.pdf", "file_data": URL}}
SOURCE = {"type": "base64", "media_type": "application/pdf", "data": DATA}
NATIVE = {
    "anthropic:claude-sonnet-4-5": (
        server.anthropic,
        {"type": "document", "source": SOURCE, "title": "r.pdf"},
    ),
    "openai-responses:gpt-5": (
        server.responses,
        {"type": "input_file", "filename": "r.pdf", "file_data": URL},
    ),
    "openai-chat:gpt-5": (server.chat, CHAT_BLOCK),
    "openrouter:qwen/qwen3": (server.chat, CHAT_BLOCK),
    "mistral:mistral-medium-latest": (
        server.chat,
        {"type": "document_url", "document_url": URL, "document_name": "r.pdf"},
    ),
    "gemini:gemini-3-flash": (server.gemini, {"inlineData": {"mimeType": "application/pdf", "data": DATA}}),
    "gemini:gemini-2.5-flash": (server.gemini, {"inlineData": {"mimeType": "application/pdf", "data": DATA}}),
}
AS_TEXT = {"ollama:qwen3": server.ollama, "openai-chat:m": server.chat, "deepseek:deepseek-chat": server.chat}
CLAUDE = "anthropic:claude-sonnet-4-5"


def fetch_report() -> File:
    """Get the report."""
    return File(PDF, "r.pdf")


def agent_at(served, model, **settings):
    return Agent(model, base_url=served.url, api_key="sk-test-4f9a1c7e2b8d6035", **settings)


def objects(value):
    """Every JSON object inside this value, without its caching mark."""
    if isinstance(value, dict):
        yield {name: each for name, each in value.items() if name != "cache_control"}
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects(each)


def has_text(request):
    return json.dumps(TEXT)[1:-1] in json.dumps(request.json)


def warnings(result):
    return [note.text for note in files.notes(result) if note.kind == "warning"]


@pytest.mark.parametrize("model", NATIVE)
def test_a_prompts_pdf_goes_in_the_protocols_own_block(model):
    reply, block = NATIVE[model]
    with Server(reply("ok")) as served:
        result = agent_at(served, model).run("Read", files=[File(PDF, "r.pdf")])
    assert list(objects(served.requests[0].json)).count(block) == 1
    assert not has_text(served.requests[0]) and not warnings(result)


@pytest.mark.parametrize("model", NATIVE)
def test_a_tools_pdf_goes_in_the_result_where_it_may_and_else_right_after(model):
    reply, block = NATIVE[model]
    with Server(reply(calls=[("fetch_report", {})]), reply("ok")) as served:
        agent_at(served, model, tools=[fetch_report]).run("Read")
    body = served.requests[1].json
    last = (body.get("messages") or body.get("input") or body["contents"])[-1]
    assert list(objects(body)).count(block) == list(objects(last)).count(block) == 1
    is_inside = model.startswith(("anthropic", "openai-responses", "gemini:gemini-3"))
    assert ("Returned by fetch_report" not in json.dumps(last)) == is_inside


@pytest.mark.parametrize("model", AS_TEXT)
@pytest.mark.parametrize("from_tool", [False, True])
def test_a_model_that_takes_no_pdfs_gets_the_text_and_the_person_a_note(model, from_tool):
    reply = AS_TEXT[model]
    with Server(*[reply(calls=[("fetch_report", {})])] * from_tool, reply("ok")) as served:
        agent = agent_at(served, model, tools=[fetch_report])
        result = agent.run("Read", files=[] if from_tool else [File(PDF, "r.pdf")])
    assert has_text(served.requests[-1]) and DATA.encode() not in served.requests[-1].body
    name = model.partition(":")[2]
    assert warnings(result) == [
        f"r.pdf goes as text, without its pictures and layout, since {name} takes no PDFs."
    ]


def test_a_server_that_refuses_a_pdf_gets_its_text_from_then_on():
    refusal = server.error(400, "unknown variant `file`, expected `text`")
    with Server(refusal, default=server.chat("ok")) as served:
        agent = agent_at(served, "openrouter:x/y")
        first = agent.ask("Read", files=[File(PDF, "r.pdf")])
        agent.ask("More")
    assert list(map(has_text, served.requests)) == [False, True, True]
    assert any("PDFs go as text" in note.text for note in files.notes(first))


def test_an_error_that_only_mentions_a_pdf_changes_nothing():
    with Server(server.error(400, "Invalid schema for pdf_reader"), server.anthropic("ok")) as served:
        agent = agent_at(served, CLAUDE)
        with pytest.raises(ProviderError, match=r"pdf_reader\.$"):
            agent.run("Hi")
        agent.run("Read", files=[File(PDF, "r.pdf")])
    assert DATA.encode() in served.requests[1].body


@pytest.mark.parametrize(
    "data",
    [
        files.pdf(*["Revenue rose."] * (MAX_PDF_PAGES + 1)),
        files.pdf("Revenue rose.", password=""),
        files.pdf("Revenue rose. sk-test-4f9a1c7e2b8d6035"),
    ],
    ids=["long", "protected", "with a key"],
)
def test_a_pdf_that_may_not_go_whole_goes_as_text(data):
    with Server(server.anthropic("ok")) as served:
        result = agent_at(served, CLAUDE).run("Read", files=[data])
    body = served.requests[0].body.decode()
    assert "Revenue rose." in body and "application/pdf" not in body and "sk-test" not in body
    assert "goes as text" in warnings(result)[0]


def test_text_only_keeps_the_pdf_itself_back():
    with Server(server.anthropic("ok")) as served:
        result = agent_at(served, CLAUDE).run("Read", files=[File(PDF, "r.pdf", text_only=True)])
    assert has_text(served.requests[0]) and not warnings(result)


def test_a_scan_goes_only_to_a_model_that_reads_pdfs():
    scan = File(files.pdf(""), "scan.pdf")
    with Server(server.anthropic("ok")) as served:
        with pytest.raises(FileError, match=r"scan\.pdf: it is scanned.*takes no PDFs.*OCR"):
            agent_at(served, "ollama:qwen3").run("Read", files=[scan])
        assert served.requests == []
        result = agent_at(served, CLAUDE).run("Read", files=[scan])
    assert b"application/pdf" in served.requests[0].body and "is scanned" in warnings(result)[0]


def test_a_scan_from_a_tool_fails_the_call_with_the_reason():
    def scan() -> File:
        return File(files.pdf(""), "scan.pdf")

    record = Agent(ScriptedModel([call("scan"), "ok"]), tools=[scan]).run("Go").tool_calls[0]
    assert record.is_error and "it is scanned" in record.output and not record.files


def test_a_conversation_takes_its_pdf_from_one_model_to_another():
    with Server(server.ollama("ok"), server.anthropic("ok")) as served:
        local = agent_at(served, "ollama:qwen3")
        local.ask("Read", files=[File(PDF, "r.pdf")])
        agent_at(served, CLAUDE).ask("And the chart?", conversation=local.conversation)
    assert has_text(served.requests[0]) and DATA.encode() in served.requests[1].body


def test_a_tools_pdf_reaches_a_model_whose_tools_are_described_in_text():
    asked = '<tool_call>{"name": "fetch_report", "arguments": {}}</tool_call>'
    with Server(server.ollama(asked), server.ollama("ok")) as served:
        agent_at(served, "ollama:qwen3", tools=[fetch_report], text_tools=True).run("Read")
    assert has_text(served.requests[1])
