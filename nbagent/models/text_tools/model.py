"""Tools for a model that has no native calls: described in the prompt, and parsed from the reply."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from dataclasses import replace

from nbagent.errors import BadReplyError
from nbagent.events import Event, Notice, Reply, Retry, TextDelta
from nbagent.messages import Json, Message, Text
from nbagent.models.base import TOOL_CHOICES, Request, Wrapper, streaming
from nbagent.models.markup import leaks
from nbagent.models.markup.sorter import Gate
from nbagent.models.text_tools import prompt
from nbagent.models.text_tools.parse import Malformed, Parsed, Reader, new_id
from nbagent.results import Note

# How much of a malformed reply is shown to the model again.
_QUOTED_CHARS = 2000


class TextTools(Wrapper):
    """Gives tools to `model` through its prompt: `Agent(TextTools(model), tools=[...])`.

    A malformed call goes back with the reason, at most `max_retries` times. Arguments that are
    well formed but wrong, and unknown tools, are left to the loop, as they are with native calls.
    """

    def wire(self, request: Request) -> Json:
        """What the wrapped model would be sent."""
        rewritten = self._rewrite(request)
        if hasattr(self.model, "wire"):
            sent: Json = self.model.wire(rewritten)
            return sent
        messages = [{"role": each.role, "content": each.as_sent().text} for each in rewritten.messages]
        sent = {"messages": messages}
        return {**sent, "output_schema": rewritten.output_schema} if rewritten.output_schema else sent

    def stream(self, request: Request) -> Iterator[Event]:
        rewritten = self._rewrite(request)
        if not request.tools:
            yield from self.model.stream(rewritten)
            return
        attempt = 1
        while True:
            reply, shown = yield from self._listen(rewritten, request)
            try:
                parsed = _read(reply, request)
                break
            except Malformed as fault:
                if attempt > request.max_retries:
                    tries = "1 try" if attempt == 1 else f"{attempt} tries"
                    raise BadReplyError(
                        f"{self.name} gave no usable reply in {tries}: "
                        f"{fault}. Use a larger model or fewer tools, or raise max_retries.",
                        retryable=False,
                        usage=reply.usage,
                    ) from None
                yield Retry(f"Malformed tool call: {fault}", attempt, usage=reply.usage)
                rewritten = _corrected(rewritten, request, reply, fault)
                attempt += 1
        if rest := parsed.text[shown:]:
            yield TextDelta(rest)
        if parsed.warning:
            yield Notice(Note(parsed.warning, "warning"))
        if parsed.calls:
            kept = [part for part in reply.message.parts if not isinstance(part, Text)]
            text = [Text(parsed.text)] if parsed.text.strip() else []
            reply = replace(reply, message=replace(reply.message, parts=(*kept, *text, *parsed.calls)))
        yield reply

    def _rewrite(self, request: Request) -> Request:
        if not request.tools and not any(message.calls or message.results for message in request.messages):
            return request
        tools, key = prompt.offered(request), prompt.name_key(request)
        messages, schema = request.messages, request.output_schema
        if tools:
            forced = request.tool_choice != "auto"
            about = prompt.instructions(tools, key, forced=forced, typed=schema is not None)
            # A schema would forbid an answer in words, so there is none where that is allowed.
            if forced or schema is not None:
                schema = prompt.reply_schema(tools, key, None if forced else schema)
        else:
            about = "Do not call a tool now." if request.tools else ""
        if about:
            messages = prompt.with_system(messages, "\n\n".join(filter(None, [request.system, about])))
        return replace(
            request,
            messages=prompt.as_text(messages, key),
            tools=(),
            tool_choice="auto",
            output_schema=schema,
        )

    def _listen(self, rewritten: Request, request: Request) -> Generator[Event, None, tuple[Reply, int]]:
        """Pass on every event except a call's text. Returns the reply, and how much of its text was shown."""
        request.deadline.check()
        gate, reader, shown, reply = Gate(request), _reader(request), 0, None
        with streaming(self.model, rewritten) as events:
            for event in events:
                if isinstance(event, Reply):
                    reply = event
                elif not isinstance(event, TextDelta):
                    if isinstance(event, Retry):
                        gate, reader, shown = Gate(request), _reader(request), 0
                    yield event
                elif text := reader.feed(gate.feed(event.text)):
                    shown += len(text)
                    yield TextDelta(text)
        if reply is None:
            raise BadReplyError(f"{self.name} ended without a reply.")
        return reply, shown


def _reader(request: Request) -> Reader:
    names = [tool.name for tool in request.tools]
    return Reader(names, prompt.name_key(request), typed=request.output_schema is not None)


def _parse(reply: Reply, request: Request) -> Parsed:
    """A model may write a call as it was asked to, or as it was trained to."""
    text = reply.message.text
    leak = leaks.find(text, request) if reply.stop == "end" and not reply.message.calls else None
    if leak and leak.calls:
        return Parsed(leak.prose, tuple(replace(call, id=new_id()) for call in leak.calls))
    parsed = _reader(request).parse(text, cut=reply.stop == "max_tokens")
    if parsed.calls or not leak:
        return parsed
    if text.lstrip().startswith(leaks.OPENINGS) and request.tool_choice != "none":
        raise Malformed("the call is not in the form that was asked for", maybe_quoted=True)
    return replace(parsed, warning=f"The model wrote a call to {leak.name} in its answer, which was not run.")


def _read(reply: Reply, request: Request) -> Parsed:
    """The reply's prose and calls, if they are what `tool_choice` asked for."""
    parsed = _parse(reply, request)
    names = {call.name for call in (*parsed.calls, *reply.message.calls)}
    choice = request.tool_choice
    if choice == "auto" or reply.stop != "end":
        return parsed
    if choice == "none" and names:
        raise Malformed("no tool may be called now")
    if choice == "required" and not names:
        raise Malformed("a tool must be called now")
    if choice not in TOOL_CHOICES and names != {choice}:
        raise Malformed(f"the tool {choice} must be called now, and no other")
    return parsed


def _corrected(rewritten: Request, request: Request, reply: Reply, fault: Malformed) -> Request:
    """The next attempt: the model sees what it wrote and what was wrong."""
    tools, key, schema = prompt.offered(request), prompt.name_key(request), rewritten.output_schema
    advice = f"Reply with only {prompt.call_form(key)}."
    if not tools:
        advice = "Answer without one."
    elif fault.maybe_quoted:
        advice += " If you did not mean to call a tool, answer without quoting a call."
    elif schema is None:
        schema = prompt.reply_schema(tools, key)
    messages = [
        *rewritten.messages,
        Message.assistant(reply.message.text[:_QUOTED_CHARS].strip() or "(nothing)"),
        Message.user(f"That reply could not be used: {fault}. {advice}"),
    ]
    return replace(rewritten, messages=prompt.as_text(messages, key), output_schema=schema)
