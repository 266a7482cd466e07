import dataclasses
import logging

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from nbagent import Agent, Hooks, ProviderError, ToolError, Usage
from nbagent.testing import ScriptedModel, call
from tests.support.tools import add, echo

ADD = call("add", a=2, b=3)


def test_hooks_see_each_request_and_call_with_the_hosts_data():
    seen = []

    class Watcher:
        def before_request(self, request):
            seen.append(("before_request", request.context))

        def after_request(self, request, reply):
            seen.append(("after_request", reply.message.text))

        def before_tool(self, made, context):
            seen.append(("before_tool", context.data))

        def after_tool(self, record, context):
            seen.append(("after_tool", record.value))

    Agent(echo(ADD), tools=[add], hooks=Watcher()).run("Go", context="ctx")
    assert seen == [
        *[("before_request", "ctx"), ("after_request", ""), ("before_tool", "ctx"), ("after_tool", 5)],
        *[("before_request", "ctx"), ("after_request", "5")],
    ]


def refuse(*_):
    raise ToolError("Not today")


@pytest.mark.parametrize(
    ("hooks", "text"),
    [
        (Hooks(before_request=lambda _: "Cached"), "Cached"),
        (Hooks(after_request=lambda _, reply: reply.message.text * 2 or None), "55"),
        (Hooks(before_tool=lambda *_: call("add", a=10, b=10)), "20"),
        (Hooks(before_tool=lambda *_: 99), "99"),
        (Hooks(before_tool=refuse), "Not today"),
        ([Hooks(after_tool=lambda record, _: record.value + 1)] * 2, "7"),
        (Hooks(after_tool=refuse), "Not today"),
    ],
)
def test_hooks_can_rewrite_or_replace(hooks, text):
    assert Agent(echo(ADD), tools=[add], hooks=hooks).run("Go").text == text


def test_a_rewritten_request_is_sent_and_the_conversation_is_unchanged():
    model = ScriptedModel(["Hi"])
    hooks = Hooks(
        before_request=lambda request: dataclasses.replace(
            request, temperature=0.1, messages=request.messages * 2
        )
    )
    assert len(Agent(model, hooks=hooks).run("Go").messages) == 2
    assert (model.requests[0].temperature, len(model.requests[0].messages)) == (0.1, 2)


def test_a_result_that_a_hook_failed_on_never_reaches_the_model():
    def secret():
        return "hunter2"

    agent = Agent(echo(call("secret")), tools=[secret], hooks=Hooks(after_tool=lambda *_: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        agent.ask("Go")
    assert "withheld" in agent.conversation.messages[-1].text


def test_start_and_end_are_reported_on_errors_too_and_labelled(caplog):
    events = []
    with caplog.at_level(logging.INFO, "nbagent"), pytest.raises(ProviderError) as caught:
        Agent(ScriptedModel([ADD, ProviderError("Down")]), tools=[add]).run(
            "Go", on_event=events.append, source="cron"
        )
    assert (events[0].type, events[-1].type, events[-1].result.status) == (
        "run_started",
        "run_finished",
        "failed",
    )
    assert caplog.messages[0] == "[cron] run started on scripted" and "failed" in caplog.messages[-1]
    assert caught.value.result.requests[0].source == "cron"


def test_a_callback_that_raises_does_not_end_the_run(caplog):
    assert Agent(ScriptedModel(["Hi"]), on_event=lambda _: 1 / 0).run("Go").text == "Hi"
    assert "ZeroDivisionError" in caplog.text


def test_a_private_run_keeps_content_out_of_callbacks_and_logs_and_stays_private(caplog):
    def look(name: str):
        raise ValueError(f"No {name}")

    events = []
    agent = Agent(echo(call("look", name="SECRET")), tools=[look], on_event=events.append)
    with caplog.at_level(logging.DEBUG, "nbagent"):
        assert "SECRET" in agent.ask("Find SECRET", private=True).text
        assert agent.ask("Find SECRET again").private
    assert "look" in caplog.text
    assert "SECRET" not in caplog.text + "".join(str(dataclasses.asdict(event)) for event in events)


def test_runs_requests_and_tools_are_spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    helper = Agent(ScriptedModel([call("ad"), "5"], name="ollama:small"))
    model = ScriptedModel([call("agent", input="SECRET"), "5"], name="gemini:big", usage=Usage(10, 2))
    Agent(model, tools=[helper], source="boss").run("SECRET")

    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    assert [(span.name, span.parent and names[span.parent.span_id]) for span in spans][::2] == [
        ("chat big", "invoke_agent boss"),
        ("execute_tool ad", "invoke_agent boss"),
        ("invoke_agent boss", "execute_tool agent"),
        ("chat big", "invoke_agent boss"),
    ]
    assert dict(spans[0].attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.model": "big",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 2,
    }
    assert spans[2].attributes["error.type"] == "error" and spans[-1].parent is None
    assert "SECRET" not in "".join(span.to_json() for span in spans)
