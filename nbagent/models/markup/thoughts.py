"""Reasoning that is written into a reply's text, told from the answer as it streams.

Only a block that opens the reply is reasoning. A tag anywhere else is the answer's own.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from nbagent.models.markup.marks import marks_of


class Form(NamedTuple):
    """A form that is `ordinary` could be what a prompt asked for, or how a sentence begins."""

    opening: str
    closings: tuple[str, ...]
    ordinary: bool = False


def _tag(name: str, *, ordinary: bool = False) -> Form:
    return Form(f"<{name}>", (f"</{name}>",), ordinary)


_THINK = _tag("think")
_FINAL = "<|channel|>final<|message|>"
_FORMS = (
    _THINK,  # Qwen, DeepSeek, GLM, SmolLM3 and most others
    _tag("seed:think"),
    _tag("mm:think"),
    _tag("thinking", ordinary=True),
    _tag("thought", ordinary=True),  # EXAONE, and Gemma through Google's compatible endpoint
    _tag("reasoning", ordinary=True),  # gpt-oss on Bedrock
    Form("[THINK]", ("[/THINK]",)),  # Magistral
    Form("◁think▷", ("◁/think▷",)),  # Kimi
    Form("<|channel>thought", ("<channel|>",)),  # Gemma 4
    Form("<unused94>thought", ("<unused95>",)),  # MedGemma
    Form("<|START_THINKING|>", ("<|END_THINKING|>",)),  # Command
    Form("<|begin_of_thought|>", ("<|end_of_thought|>",)),
    Form("<|inner_prefix|>", ("<|inner_suffix|>",)),  # Apertus
    Form("<|think|>", ("<|end|>",)),  # Solar
    Form("<|channel|>analysis<|message|>", ("<|end|>", "<|start|>assistant", _FINAL)),  # gpt-oss
    Form("analysis", ("assistantfinal", "assistantcommentary"), ordinary=True),  # the same, without tokens
    Form("Here is my thought process:", ("Here is my response:",), ordinary=True),  # Granite 3.2
    Form("Here are my reasoning steps:", ("[BEGIN FINAL RESPONSE]",), ordinary=True),  # Apriel
)
# What templates write before the answer.
_LEADS = (
    "<|start|>assistant",
    "<|begin|>assistant",
    "<|im_start|>assistant",
    "<|assistant|>",
    "<|content|>",
    _FINAL,
    "<|channel|>final <|constrain|>json<|message|>",
    "<|channel|>final <|constrain|>JSON<|message|>",
    "<|channel|>commentary<|message|>",
    "<|START_RESPONSE|>",
    "<|begin_of_solution|>",
)
# What some put around the answer, after reasoning.
_WRAPPERS = {"<answer>": "</answer>", "<response>": "</response>", "<|begin_of_box|>": "<|end_of_box|>"}
# The closing tags of the templates that write the opening one themselves.
_CLOSINGS = (
    "</think>",
    "</seed:think>",
    "</mm:think>",
    "[/THINK]",
    "◁/think▷",
    "<channel|>",
    "<|end|><|start|>assistant",
    "assistantfinal",
)
# Before a typed answer, any tag of the kind ends a draft.
_ANY_CLOSING = "|".join(
    [r"(?i:</(?:\w+:)?(?:think|thought|reason|scratchpad)\w*>)", *map(re.escape, _CLOSINGS)]
)
_STARTS = (*(form.opening for form in _FORMS), *_LEADS, *_CLOSINGS)
# How a sentence goes on if the tag is its subject, and how much text it takes to tell.
_ABOUT_THE_TAG = (
    r"(?:(?:\.\.\.|…)?</\w+>)?"
    r"(?:,| (?:and|or|are|is (?:an?|the|how|what|where|used)|tags?|tokens?|blocks?|marks|opens|starts)\b)"
)
_ENOUGH = 28


class Split(NamedTuple):
    """`ending` is the tag that will close the answer, if one opened it."""

    thought: str
    answer: str
    ending: str = ""


class ThoughtReader:
    """Reads one reply. `was_asked_for` tells whether a prompt has this text."""

    def __init__(self, was_asked_for: Callable[[str], bool], *, starts_in_thought: bool = False) -> None:
        self._was_asked_for = was_asked_for
        self.starts_in_thought = starts_in_thought
        self._held = ""
        self._has_skipped = False
        # The block that is open, and the tag that will close the answer.
        self.form: Form | None = None
        self.ending = ""
        # Once this is true, all further text is the answer's.
        self.is_answering = False

    def feed(self, text: str, *, last: bool = False) -> tuple[str, str]:
        """Take more text, and give what is now known to be reasoning, and to be the answer."""
        self._held += text
        thought: list[str] = []
        while not self.is_answering:
            if self.form:
                thought.append(self._inside(self.form, last))
                if self.form:
                    return "".join(thought), ""
            elif not self._between(last):
                return "".join(thought), ""
        answer, self._held = self._held, ""
        return "".join(thought), answer

    def _inside(self, form: Form, last: bool) -> str:
        """The reasoning up to the block's end, or up to what may be the start of that."""
        held, closings = self._held, marks_of(form.closings)
        if found := closings.search(held):
            self._held, self.form = held[found.end() :], None
            return held[: found.start()]
        certain = len(held) if last else closings.certain(held)
        self._held = held[certain:]
        return held[:certain]

    def _between(self, last: bool) -> bool:
        """Take one step at the reply's start or after a block. `False` if that needs more text."""
        text = self._held.lstrip()
        starts = (*_STARTS, *_WRAPPERS) if self._has_skipped else _STARTS
        start = next((each for each in starts if text.startswith(each)), "")
        rest = text[len(start) :]
        form = next((each for each in _FORMS if each.opening == start), None)
        if not last and (len(rest) < _ENOUGH if form else any(each.startswith(text) for each in starts)):
            return False
        if start and self._is_markup(start, rest, form):
            self._held, self.form, self._has_skipped = rest, form, True
            self.ending = _WRAPPERS.get(start, self.ending)
        elif self.starts_in_thought and not self._has_skipped:
            self.form, self._has_skipped = _THINK, True
        else:
            self._held, self.is_answering = text if self._has_skipped else self._held, True
        return True

    def _is_markup(self, start: str, rest: str, form: Form | None) -> bool:
        if start == "analysis":
            return rest[:1].isupper()
        if not self._has_skipped and re.match(_ABOUT_THE_TAG, rest):
            return False
        is_ordinary = form.ordinary if form else start in _WRAPPERS
        return not (is_ordinary and self._was_asked_for(start))


def split(text: str, was_asked_for: Callable[[str], bool], *, cut: bool, may_lack_opening: bool) -> Split:
    """A whole reply's reasoning and answer. One that was `cut` by the token limit may end in reasoning."""
    reader = ThoughtReader(was_asked_for)
    thought, answer = reader.feed(text, last=True)
    if reader.form and not cut and (reader.form.ordinary or thought.startswith(" ")):
        return Split("", text)  # nothing closed it, so it was a word like any other
    if answer == text and may_lack_opening and (end := _end_of_unopened(text, was_asked_for)):
        rest = split(text[end:], was_asked_for, cut=cut, may_lack_opening=False)
        return rest._replace(thought=text[:end].strip())
    return Split(thought.strip(), answer, reader.ending)


def split_typed(text: str, *, cut: bool) -> Split:
    """The same where the answer is a JSON object. No tag outside that is a part of it, whatever was asked."""
    thought, answer, ending = split(text, lambda _: False, cut=cut, may_lack_opening=True)
    if answer.lstrip().startswith(tuple(form.opening for form in _FORMS if form.opening.startswith("<"))):
        thought, answer = f"{thought}\n{answer}", ""
        if closing := _last_closing(thought):
            return Split(thought[: closing.start()].strip(), thought[closing.end() :].lstrip())
    elif (closing := _last_closing(answer)) and not _is_json(answer):
        rest = answer[closing.end() :]
        if _is_json(re.sub(r'\A[^{"]*|(?<=\})[^}"]*\Z', "", rest)):
            thought, answer = f"{thought}\n{answer[: closing.start()]}", rest.lstrip()
    return Split(thought.strip(), answer, ending)


def _last_closing(text: str) -> re.Match[str] | None:
    return next(reversed(list(re.finditer(_ANY_CLOSING, text))), None)


def _end_of_unopened(text: str, was_asked_for: Callable[[str], bool]) -> int:
    """Where a closing tag ends reasoning that the template opened, or 0."""
    found = next(((text.find(tag), tag) for tag in _CLOSINGS if tag in text), None)
    if found is None:
        return 0
    at, tag = found
    before, after = text[:at], text[at + len(tag) :]
    line = before.rpartition("\n")[2]
    is_opened = re.search(rf"(?<!`){re.escape(tag.replace('/', ''))}", before)
    is_code = before.count("```") % 2 or line.count("`") % 2
    is_quoted = line.endswith(("'", '"', "(", "“", "‘")) and after.startswith(("'", '"', ")", "”", "’"))
    is_a_word = re.search(r"[\w,:] +\Z", line[-8:]) or (line.strip() and re.match(r"[.,]| [a-z]", after))
    is_in_a_line = line.strip() and not after.startswith("\n")
    is_copied = is_in_a_line and (line.count('"') % 2 or was_asked_for(tag))  # as in a call's arguments
    return 0 if is_opened or is_code or is_quoted or is_a_word or is_copied or _is_json(text) else at


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
