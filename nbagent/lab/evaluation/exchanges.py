"""The runs of a case's several prompts as one result, and back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nbagent.messages import Message
from nbagent.results import Note, RunResult, Step, Turn

_PROMPT = "prompt"
_USER = "User: "


def joined(prompts: Sequence[Message], results: Sequence[RunResult]) -> RunResult:
    """It ends as the last did. In its trace, a note with the prompt stands before each run's steps."""
    private = any(each.private for each in results)
    steps: list[Step] = []
    for prompt, result in zip(prompts, results, strict=True):
        steps += [Note(_USER + ("(private)" if private else prompt.text), _PROMPT), *result.steps]
    return replace(results[-1], steps=steps, seconds=sum(each.seconds for each in results), private=private)


def apart(whole: RunResult) -> list[RunResult]:
    """A result for each prompt, as far as a trace tells."""
    starts = [at for at, step in enumerate(whole.steps) if isinstance(step, Note) and step.kind == _PROMPT]
    if not starts:
        return [whole]
    parts = [
        replace(whole, steps=whole.steps[start + 1 : end])
        for start, end in zip(starts, [*starts[1:], len(whole.steps)], strict=True)
    ]
    for part in parts[:-1]:
        replies = [step.message.text for step in part.steps if isinstance(step, Turn)]
        is_held = any(each.state == "pending" for each in part.tool_calls)
        part.status, part.text = ("pending", "") if is_held else ("done", "".join(replies[-1:]))
        part.output = part.limit = part.pending = part.error = part.error_type = None
    return parts
