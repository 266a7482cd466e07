"""A call that leaked into a reply's text: whether there is one, and whether it is safe to run.

One that runs is a call like any other, so its arguments are checked and its guard is asked.
"""

from __future__ import annotations

import html
import json
import re
from typing import TYPE_CHECKING, NamedTuple

from nbagent.messages import ToolCall
from nbagent.models.base import TOOL_CHOICES, Request
from nbagent.models.markup.tokens import TOKEN, encodable, is_only_tokens, without_endings

if TYPE_CHECKING:
    from nbagent.models.markup.formats import Written

# What opens calls, in each family's template.
OPENINGS = (
    "<tool_call>",
    "<tool_calls>",
    "<TOOLCALL>",
    "<function=",
    "<function_call>",
    "<function_calls>",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<|tool_call",
    "<|python_tag|>",
    "<|python_start|>",
    "<|START_ACTION|>",
    "<|start|>assistant",
    "<|channel|>commentary",
    "<|channel|>analysis to=",
    "<start_function_call>",
    "<｜tool▁call",
    "<｜DSML｜",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "```tool_code",
    "```tool_call",
)
# gpt-oss's and Phi's have no token before them, once a server has dropped those.
_OPENING = "|".join(
    [*map(re.escape, OPENINGS), r"(?:assistant)?(?:commentary|analysis)? ?to=functions\.", r"functools(?=\[)"]
)
# Llama's have no mark at all, so they count only as the whole reply.
_BARE = r'\s*+(?:\[\s*+)?\{\s*"(?:name|type|function|arguments)"|\s*+\[\s*[\w.]+\('
_SHOWN = (
    r"(?i)\b(?:examples?(?![.@]\w)|e\.g\b|for instance|such as|like (?:this|so)|looks? like|format|syntax"
    r"|would|could|you (?:can|may|might|should)|not|never|says|said|reads|contains|wrote|quoted?"
    r"|cannot|unable|refuse|confirm|show (?:you )?how)\b|n['’]t\b|[?？]\Z"
)
_ANNOUNCED = r"(?i)\b(?:let me|let['’]s|I['’]ll|I will|I need to|going to)\b"
_ASKED_TO_SHOW = (
    r"(?i)(?<!for )\bexamples?\b(?![.@]\w)|\bsyntax\b|\blook like\b|\bhow (?:would|do|does|to)\b.{0,30}\bcall"
    r"|(?:\bnot|n['’]t|never|without) (?:actually |really )?(?:run|call|execut|invok)"
)


class Leak(NamedTuple):
    """`calls` are to be run, and `prose` went before them. Without any, `name` only seems to be called."""

    name: str
    prose: str = ""
    calls: tuple[ToolCall, ...] = ()

    @property
    def warning(self) -> str:
        return (
            f"The model wrote a call to {self.name} as text, so nothing was run. If that was no example, "
            "ask again, or try another model or text_tools=True."
        )


def find(text: str, request: Request) -> Leak | None:
    """What the reply's text has of calls to the request's tools."""
    # The pattern is slow on a long answer, and nearly every answer lacks all of these.
    may_open = any(each in text for each in (*OPENINGS, "to=functions.", "functools["))
    opening = re.search(_OPENING, text) if may_open else None
    start = opening.start() if opening else 0
    if is_bare := may_be_bare(text, request):
        start = 0
    if opening or is_bare:
        from nbagent.models.markup.formats import calls_in

        prose, rest = text[:start], text[start:].removeprefix("functools")
        written = calls_in(rest, {tool.name: tool.parameters for tool in request.tools})
        if written and (opening or _seems_called(text, None, _names(request))):
            may_run = _may_run({call.name for call in written}, request)
            if not may_run or _is_shown(prose, request) or _was_read(rest, written, request):
                return Leak(written[0].name[:64])
            calls = (
                ToolCall("", name, encodable(json.dumps(arguments, ensure_ascii=False)))
                for name, arguments in written
            )
            return Leak(written[0].name, without_endings(prose).rstrip(), tuple(calls))
    name = _seems_called(text, start if opening else None, _names(request))
    if not name and opening and not text[:start].strip():
        after = text[opening.end() :]
        name = "a tool" if after.lstrip().startswith(("{", "[")) or is_only_tokens(after) else None
    return Leak(name) if name else None


def may_be_bare(text: str, request: Request) -> bool:
    """Whether the reply opens as calls with no mark do. A typed answer is JSON too, and is never one."""
    return request.output_schema is None and bool(re.match(_BARE, text))


def _names(request: Request) -> list[str]:
    return [tool.name for tool in request.tools]


def _may_run(names: set[str], request: Request) -> bool:
    choice = request.tool_choice
    allowed = _names(request) if choice in TOOL_CHOICES else [choice]
    return choice != "none" and names.issubset(allowed)


def _is_shown(prose: str, request: Request) -> bool:
    """Whether the calls after this prose may be only shown: as code, as an example, or with a question."""
    line = prose.rpartition("\n")[2].strip()
    if prose.count("```") % 2 or prose.count("~~~") % 2 or line.startswith(">") or prose.endswith("\n    "):
        return True
    is_stuck_on = prose[-1:].isalnum()
    if line and not is_stuck_on and not without_endings(line).endswith((".", "!", "?", ":", "。", "：")):
        return True  # in the middle of a sentence
    lead_in = prose.strip().rpartition("\n\n")[2][-400:]
    if re.search(_SHOWN, lead_in) or (lead_in.endswith((":", "：")) and not re.search(_ANNOUNCED, lead_in)):
        return True
    prompt = next((each.text for each in reversed(request.messages) if each.role == "user"), "")
    return bool(re.search(_ASKED_TO_SHOW, prompt))


def _was_read(markup: str, calls: list[Written], request: Request) -> bool:
    """Whether a prompt, a file or a result has these calls to the letter, or one of them in any order."""
    read = (
        _unescaped(text)
        for message in request.messages
        if message.role in ("user", "tool")
        for text in (message.text, *(file.text for file in message.files))
    )
    whole = _gist(_unescaped(markup))
    pieces = [
        [_gist(name), *(_gist(json.dumps(pair, ensure_ascii=False)) for pair in arguments.items())]
        for name, arguments in calls
    ]
    for text in read:
        gist, has_calls = _gist(text), any(each in text for each in OPENINGS)
        if whole in gist or (has_calls and any(all(each in gist for each in call) for call in pieces)):
            return True
    return False


def _unescaped(text: str) -> str:
    """A result may hold a page's text as HTML or JSON has it."""
    return re.sub(r"\\+u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), html.unescape(text))


def _gist(text: str) -> str:
    """The text's letters and digits, which stay the same however a quotation is spaced and escaped."""
    return re.sub(rf"{TOKEN}|```\w*|\\[nrt]|[\W_]", "", text)


def _seems_called(text: str, opening: int | None, tools: list[str]) -> str | None:
    """The tool that the text names in the way of a call, whole or broken."""
    unfenced = re.sub(r"\A```\w*|```\Z", "", text.strip()).strip()
    names = re.findall(r"\A\[?\s*([\w-]+)\(.*\)\]?\Z", unfenced, re.DOTALL)
    names += re.findall(r"^\[([\w-]+)\((?:\w+=|\))", text, re.MULTILINE)
    # What is left of Mistral's, Kimi's and Gemma's once a server has dropped their tokens, and ReAct's.
    names += re.findall(r"^(?:functions\.|call:)?([\w-]+)(?::\d+|\[ARGS\])? ?\{", unfenced, re.MULTILINE)
    names += re.findall(r"^Action: *([\w-]+)\s+Action Input:", text, re.MULTILINE)
    if opening is not None:
        names += re.findall(r"[\w-]+", text[opening : opening + 200])
    if re.search(r"""["'](?:arguments|parameters|args|input)["']\s*:""", text):
        names += re.findall(r"""["'](?:name|tool|tool_name)["']\s*:\s*["']([\w-]+)""", text)
    return next((name for name in names if name in tools), None)
