"""Finds calls in a reply's text, as it streams.

The form that models are taught is `{"tool": NAME, "arguments": {...}}`. They drift to what they were
trained on, so `name` and `parameters`, a code fence, a list and `<tool_call>` tags are read too.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from nbagent.messages import ToolCall
from nbagent.models.markup.tokens import DECODER, encodable

_ARGUMENT_KEYS = ("arguments", "parameters", "args")
_WRAPPERS = ("", "<tool_call>", "```", "```json", "```tool_call")
_GAP = r"\s{0,12}"
_QUOTE = "[\"']?"
# No opening is longer than this, so it is the most text that is ever held back in doubt.
_LOOKAHEAD = 320
_MARK = re.compile(r"[{<`\[]")
_BETWEEN = re.compile(r"(?:[\s,\[\]]|</?tool_call>|```(?:json|tool_call)?)*+")


class Malformed(Exception):
    """The reply tried to make a call, and failed. The message is for the model."""

    def __init__(self, message: str, *, maybe_quoted: bool = False) -> None:
        super().__init__(message)
        self.maybe_quoted = maybe_quoted


@dataclass(frozen=True, slots=True)
class Parsed:
    """A reply's prose, and the calls that came after it. `warning` is for the person."""

    text: str
    calls: tuple[ToolCall, ...] = ()
    warning: str = ""


class Reader:
    """Reads one reply. `key` is the key that holds the tool's name.

    With `typed`, the answer is JSON too, so nothing but `key` marks a call.
    """

    def __init__(self, tools: Collection[str], key: str = "tool", *, typed: bool = False) -> None:
        self._key = key
        self._keys = (key,) if typed else (key, "name")
        self._typed = typed
        self._opening = _opening(tools, key, typed)
        self._prefixes = [
            f"{wrapper}{bracket}{{{first}"
            for wrapper in _WRAPPERS
            for bracket in ("", "[")
            for first in (*self._keys, "arguments")
        ]
        self._held = ""
        self._calling = False

    def feed(self, text: str) -> str:
        """Take more of the reply, and return the text that is now known not to be part of a call."""
        if self._calling:
            return ""
        text, self._held = self._held + text, ""
        for mark in _MARK.finditer(text):
            start = mark.start()
            if self._opening.match(text, start):
                self._calling = True
                return text[:start]
            if len(text) - start < _LOOKAHEAD and self._may_open(text[start:]):
                self._held = text[start:]
                return text[:start]
        return text

    def _may_open(self, tail: str) -> bool:
        bare = re.sub(r"[\s\"']", "", tail)
        return any(prefix.startswith(bare) or bare.startswith(prefix) for prefix in self._prefixes)

    def parse(self, text: str, *, cut: bool = False) -> Parsed:
        """Read the whole reply. If it was `cut` inside a call, that call is returned as it stands."""
        found = self._opening.search(text)
        if not found:
            # A reply may end too early for its opening to be told from data.
            found = re.search(rf'\{{{_GAP}"{re.escape(self._key)}"[^{{}}]{{0,200}}\Z', text)
        if not found or self._is_typed_answer(text, found.start()):
            return Parsed(text)
        prose = text[: found.start()]
        if cut:
            return Parsed(prose, (self._fragment(text[found.start() :]),))

        calls = []
        position = found.start()
        while True:
            position = _BETWEEN.match(text, position).end()  # type: ignore[union-attr]
            if not text.startswith("{", position):
                break
            try:
                value, position = DECODER.raw_decode(text, position)
                calls.append(self._call(value))
            except (ValueError, RecursionError) as error:
                raise Malformed(f"the call is not valid JSON ({error})") from None
        if not calls:
            raise Malformed("the call is not a JSON object")
        # Words after a call that opens the reply are an invented result, and are dropped. With words
        # on both sides, the call may be only an example, and must not run.
        if prose.strip() and position < len(text):
            raise Malformed("the call has text on both sides of it", maybe_quoted=True)
        return Parsed(prose, tuple(calls))

    def _is_typed_answer(self, text: str, start: int) -> bool:
        """Whether what looks like a call lies inside the answer's own object."""
        return self._typed and "{" in text[:start]

    def _call(self, value: dict[str, Any]) -> ToolCall:
        name = next((value[key] for key in self._keys if key in value), None)
        if not isinstance(name, str) or not name:
            raise Malformed(f'the call has no "{self._key}" with the name of a tool')
        given = [value[key] for key in _ARGUMENT_KEYS if key in value]
        if not given and len(value) > 1:
            raise Malformed('the arguments are not inside "arguments"')
        arguments = given[0] if given and given[0] is not None else {}
        if isinstance(arguments, str):
            arguments = DECODER.decode(arguments)
        if not isinstance(arguments, dict):
            raise Malformed('"arguments" is not a JSON object')
        written = json.dumps(arguments, ensure_ascii=False, allow_nan=False)
        return ToolCall(new_id(), encodable(name), encodable(written))

    def _fragment(self, text: str) -> ToolCall:
        name = re.search(rf'"(?:{"|".join(map(re.escape, self._keys))})"{_GAP}:{_GAP}"([^"]{{1,128}})', text)
        arguments = re.search(rf'"(?:{"|".join(_ARGUMENT_KEYS)})"{_GAP}:{_GAP}', text)
        return ToolCall(
            new_id(), name[1] if name else "unknown", text[arguments.end() :] if arguments else ""
        )


def _opening(tools: Collection[str], key: str, typed: bool) -> re.Pattern[str]:
    """Matches the start of a call, even a badly written one, but not data that has a "name"."""

    def field(*names: str) -> str:
        return f"{_QUOTE}(?:{'|'.join(map(re.escape, names))}){_QUOTE}{_GAP}:{_GAP}"

    known = f"{_QUOTE}(?:{'|'.join(map(re.escape, tools)) or '(?!)'})(?=[^\\w.-])"
    named = f"{_QUOTE}[^\"'\\s,{{}}]{{1,128}}{_QUOTE}{_GAP},?{_GAP}{field(*_ARGUMENT_KEYS)}"
    forms = [f"{field(key)}(?:{known}|{named})"]
    if not typed:
        forms += [f"{field('name')}{named}", f'"arguments"{_GAP}:{_GAP}\\{{']
    wrapper = "|".join(map(re.escape, _WRAPPERS[1:]))
    return re.compile(rf"(?:(?:{wrapper}){_GAP})?(?:\[{_GAP})?\{{{_GAP}(?:{'|'.join(forms)})")


def new_id() -> str:
    return f"call_{secrets.token_hex(6)}"
