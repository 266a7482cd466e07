"""Runs, requests and tool calls as OpenTelemetry spans, under the GenAI conventions.

Spans hold names, counts and outcomes. Prompts, arguments and results are never put in them.
"""

from __future__ import annotations

from collections.abc import Mapping

from opentelemetry import trace

from nbagent import events
from nbagent.events import Event
from nbagent.results import RunResult
from nbagent.usage import Usage

_PROVIDERS = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "gemini": "gcp.gemini",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
}


class Spans:
    """An observer for one run."""

    def __init__(self, parent: trace.Span | None = None) -> None:
        self._tracer = trace.get_tracer("nbagent")
        self._run = parent
        self._request: trace.Span | None = None
        self._tools: dict[str, trace.Span] = {}
        self._nested: dict[str, Spans] = {}

    def __call__(self, event: Event) -> None:
        match event:
            case events.RunStarted(_, model, conversation):
                about = {"gen_ai.agent.name": event.source, "gen_ai.conversation.id": conversation}
                self._run = self._start("invoke_agent", event.source, {**_model(model), **about})
            case events.TurnStarted(_, model):
                self._end_request("retried")
                self._request = self._start_request(model)
            case events.TurnFinished(turn) if turn.kind in ("summary", "retried") or self._request is None:
                span = self._start_request(turn.model)
                span.set_attributes(_usage(turn.usage))
                span.end()
            case events.TurnFinished(turn) if self._request:
                self._request.set_attributes(_usage(turn.usage))
                self._end_request("dropped" if turn.kind == "dropped" else None)
            case events.ToolStarted(record):
                about = {"gen_ai.tool.name": record.name, "gen_ai.tool.call.id": record.id}
                self._tools[record.id] = self._start("execute_tool", record.name, about)
            case events.Nested(record, inner):
                if record.id not in self._nested:
                    self._nested[record.id] = Spans(self._tools.get(record.id))
                self._nested[record.id](inner)
            case events.ToolFinished(record) if record.id in self._tools:
                self._nested.pop(record.id, None)
                _end(self._tools.pop(record.id), record.state if record.is_error else None)
            case events.RunFinished(result):
                self._finish(result)

    def _finish(self, result: RunResult) -> None:
        failure = result.error_type or result.status
        self._end_request(failure)
        for span in self._tools.values():
            _end(span, failure)
        if self._run:
            self._run.set_attributes({**_usage(result.usage), "nbagent.status": result.status})
            _end(self._run, failure if result.status in ("failed", "interrupted") else None)

    def _start(self, operation: str, subject: str | None, about: Mapping[str, str | None]) -> trace.Span:
        return self._tracer.start_span(
            f"{operation} {subject or ''}".strip(),
            context=trace.set_span_in_context(self._run) if self._run else None,
            kind=trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
            attributes={"gen_ai.operation.name": operation, **{key: v for key, v in about.items() if v}},
        )

    def _start_request(self, model: str) -> trace.Span:
        about = _model(model)
        return self._start("chat", about["gen_ai.request.model"], about)

    def _end_request(self, failure: str | None) -> None:
        if self._request:
            _end(self._request, failure)
            self._request = None


def _end(span: trace.Span, failure: str | None) -> None:
    if failure:
        span.set_attribute("error.type", failure)
        span.set_status(trace.StatusCode.ERROR)
    span.end()


def _model(name: str) -> dict[str, str]:
    provider, _, model = name.partition(":")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": model or name}


def _usage(usage: Usage) -> dict[str, int]:
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
    }
