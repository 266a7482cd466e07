"""The exported test: each question with its settings, and the tools that must not run."""

from __future__ import annotations

import ast
import inspect
import itertools
import math
from collections.abc import Mapping
from typing import Any

from nbagent.lab.export import agents, layout, origins, stamps, values
from nbagent.lab.export.module import Module
from nbagent.lab.export.replay import ExportedCall, ExportedExchange
from nbagent.lab.export.sources import free_names
from nbagent.models.keys import MASK
from nbagent.models.scripted import ScriptedModel
from nbagent.policy import ruling
from nbagent.settings import declared
from nbagent.tools.definition import Tool

# These would call a model, wait, differ between runs, or belong to the model that is replaced.
_SWITCHED_OFF = ("summarizer", "state", "limiter", "budget", "max_cost", "timeout", "private", "window")
# What a cell may have set for one question, and that shapes the requests or the calls. The test has a
# `wait_for` of its own.
_PER_QUESTION = [
    name
    for name in [*declared(lambda each: each.shapes_answer or each.sent), "max_retries"]
    if name not in (*_SWITCHED_OFF, "wait_for")
]

_TEMPLATE = '''\
# {stamp}
"""Replays {recording} against {file}, with no model, key or network.

The tools really run. A test fails when the prompt, a setting, or a tool's description or result
is no longer what was recorded.
"""

import importlib
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from nbagent import {imports}
from nbagent.testing import ScriptedModel

HERE = Path(__file__).parent
RECORDING = HERE / "{recording}"
sys.path.insert(0, str(HERE))
shipped = importlib.import_module({module})

# These tools give the output below instead of running. Add any that must not run, or that varies.
NOT_RUN = {not_run}


class Call(NamedTuple):
    name: str
    args: dict
    output: str
    is_error: bool = False
    denied: bool = False
    edited: dict | None = None
    answers: tuple = ()


class Question(NamedTuple):
    prompt: object
    answer: str
    model: str
    calls: tuple = ()
    window: int | None = None
    settings: dict | None = None


CASES = {cases}


def test_the_agent_offers_its_tools():
    assert sorted(shipped.{agent}.tools.by_name()) == {tools}
'''
_REPLAY = """

@pytest.mark.parametrize("case", CASES)
def test_the_agent_answers_as_it_did(case):
    conversation = Conversation()
    for question in CASES[case]:
        result = ask(question, conversation)
        assert result.status == "done", result.reason
        assert [call.name for call in result.tool_calls] == [call.name for call in question.calls]
        assert result.text == question.answer


def ask(question, conversation):
    upcoming, calls, answers = iter(question.calls), {{}}, {{}}

    def stand_in(call, context):
        expected = calls[call.id] = next(upcoming)
        answers[call.id] = list(expected.answers)
        if call.name not in NOT_RUN and not expected.denied:
            return None
        if expected.is_error:
            raise ToolError(expected.output)
        return expected.output

    def as_the_person_did(pending):
        if pending.kind != "approval":
            return (answers[pending.call.id] or [None]).pop(0)
        edited = calls[pending.call.id].edited if pending.call.id else None
        return True if edited is None else edited

    settings = {settings}
    settings["hooks"] = [Hooks(before_tool=stand_in), *(settings["hooks"] or ())]
    return shipped.{agent}.ask(question.prompt, conversation=conversation, **settings)
"""


class TestFile:
    """Making one gives each question the agent that the test will ask it with.

    `alone` says that the tools are known to have run for these questions only.
    """

    def __init__(
        self,
        module: Module,
        cases: Mapping[str, list[ExportedExchange]],
        held: Mapping[int, Any],
        *,
        alone: bool,
    ) -> None:
        self._alone = alone
        self._module = module
        self._cases = cases
        self._questions = [question for case in cases.values() for question in case]
        self._off = {name: agents.DEFAULTS[name] for name in _SWITCHED_OFF if name in module.keywords}
        self._settings = {id(question): self._settle(question) for question in self._questions}
        self.not_run = self._not_run(held)

    @property
    def differing(self) -> list[str]:
        """The settings under which some question was asked, and that the module's agent does not have."""
        return sorted({name for settings in self._settings.values() for name in settings})

    @property
    def approved(self) -> list[str]:
        """The guarded tools that the test runs."""
        return sorted(
            {
                tool.name
                for question, outcome, tool in self._calls()
                if tool
                and tool.name not in self.not_run
                and not outcome.denied
                and _is_guarded(question, outcome, tool)
            }
        )

    def text(self, file: str, recording: str) -> str:
        module, string = self._module, layout.string
        has_images = any(question.messages[0].images for question in self._questions)
        imports = ["Conversation", "Hooks", "Recording", "ToolError"]
        if has_images:
            imports = sorted([*imports, "Image", "Message"])
        reasons = "".join(
            f"    {string(name)}: {string(why)},\n" for name, why in sorted(self.not_run.items())
        )
        cases = (
            f"{string(name)}: {layout.bracketed('[', map(self._question, case), ']')}"
            for name, case in self._cases.items()
        )
        text = _TEMPLATE.format(
            stamp=stamps.BLANK,
            file=file,
            recording=recording,
            imports=", ".join(imports),
            module=string(file.rpartition(".")[0]),
            not_run=f"{{\n{reasons}}}" if reasons else "{}",
            cases=layout.bracketed("{", cases, "}"),
            agent=module.name,
            tools=layout.bracketed("[", map(string, sorted(module.agent.tools.by_name())), "]"),
        )
        namespace = (f'"{name}": shipped.{name}' for name in module.variables)
        fixed = [
            '"model": ScriptedModel([], name=question.model, window=question.window)',
            '"recording": Recording(RECORDING, mode="replay", scrub=[(r"\\[redacted\\]", "")])',
            '"wait_for": as_the_person_did',
            f'"namespace": {layout.bracketed("{", namespace, "}")}',
            f'"hooks": shipped.{module.name}.hooks',
            *(f'"{name}": {value}' for name, value in self._off.items()),
            "**(question.settings or {})",
        ]
        settings = layout.bracketed("{", fixed, "}").replace("\n", "\n    ")
        return text + _REPLAY.format(settings=settings, agent=module.name) if self._cases else text

    def _settle(self, question: ExportedExchange) -> dict[str, str]:
        """The code of the settings in which the question's agent differs from the module's."""
        module, asker = self._module, question.settings
        given, code = agents.settings(asker), {}
        overrides: dict[str, Any] = dict(self._off)
        for name in _PER_QUESTION:
            value = given.get(name, agents.DEFAULTS[name])
            value = module.collector.secrets.mask(value) if name == "system" and value else value
            shipped = getattr(module.agent, name)
            if value is shipped or values.same(value, shipped):
                continue
            written = module.setting(name, value)
            if written is not None and written != module.keywords.get(name):
                code[name], overrides[name] = written, value
        if list(asker.tools.by_name()) != list(module.agent.tools.by_name()):
            written, toolkit = module.tools(asker.tools)
            if written != module.keywords["tools"]:
                code["tools"], overrides["tools"] = written, toolkit
        window = asker.model_window
        question.settings = module.agent.replace(
            **overrides, model=ScriptedModel([], name=question.model, window=window)
        )
        return code

    def _calls(self) -> list[tuple[ExportedExchange, ExportedCall, Tool | None]]:
        return [
            (question, outcome, question.settings.tools.by_name().get(outcome.call.name))
            for question in self._questions
            for outcome in question.calls
        ]

    def _not_run(self, held: Mapping[int, Any]) -> dict[str, str]:
        calls = self._calls()
        found = {
            outcome.call.name: why for _, outcome, tool in calls if (why := self._obstacle(outcome, tool))
        }
        # Handles are numbered in order, so if one is not made, none of them can be.
        lost = any(
            result.handle and (result.name in found or node.id not in held)
            for question in self._questions
            for node in question.nodes
            for result in node.message.results
        )
        sharing = (outcome.call.name for _, outcome, _ in calls if lost and outcome.uses_handles)
        return {**dict.fromkeys(sharing, "a handle cannot be made again"), **found}

    def _obstacle(self, outcome: ExportedCall, tool: Tool | None) -> str:
        """Why running this call again would be unsafe, or would not give the same result."""
        if tool is None:
            return "the module does not have it"
        if tool.inner_agent:
            return "it is an agent"
        if tool.replay:
            return "it has replay=True"
        if tool.is_built_in:
            return "it is built in"
        pieces = list(self._module.needs_of(tool))
        absent = [name for name in handed(outcome, tool) if name not in self._module.variables]
        if lacking := [*(name for each in pieces for name in each.missing), *absent]:
            return f"it needs {', '.join(dict.fromkeys(lacking))}"
        if any(each.changes == "drifted" or (each.changes and not self._alone) for each in pieces):
            return "it depends on a variable that earlier calls changed"
        if origins.drew(outcome.message):
            return "its pictures may come from the kernel"
        if MASK in outcome.result.text + outcome.call.arguments:
            return "a call held a secret"
        asks = "ask" in getattr(getattr(inspect.unwrap(tool.function), "__code__", None), "co_names", ())
        if asks and origins.answers(outcome.message) is None:
            return "the answers to its questions are not known"
        return ""

    def _question(self, question: ExportedExchange) -> str:
        prompt, string = question.messages[0], layout.string
        images = [layout.call("Image", string(each.data), string(each.media_type)) for each in prompt.images]
        asked = string(prompt.text)
        asked = layout.call("Message.user", asked, layout.bracketed("[", images, "]")) if images else asked
        keywords = {"answer": string(question.answer), "model": string(question.model)}
        if outcomes := question.calls:
            keywords["calls"] = layout.bracketed("[", map(_call, outcomes), "]")
        if window := question.settings.model.window:
            keywords["window"] = str(window)
        if settings := self._settings[id(question)]:
            items = (f'"{name}": {self._qualified(code)}' for name, code in settings.items())
            keywords["settings"] = layout.bracketed("{", items, "}")
        return layout.call("Question", asked, **keywords)

    def _qualified(self, code: str) -> str:
        """The module's code as the test must write it."""
        names = set(itertools.chain(*free_names(code))) & set(self._module.collector.pieces)
        if not names:
            return code
        tree = ast.parse(code)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in names:
                node.id = f"shipped.{node.id}"
        return ast.unparse(tree)


def handed(outcome: ExportedCall, tool: Tool) -> list[str]:
    """The variables that a call named for the tool's live parameters."""
    parameters = getattr(tool.signature, "parameters", {})
    args = outcome.edited or outcome.call.args
    given = [args.get(name) for name, each in parameters.items() if each.live]
    names = [name for each in given for name in (each if isinstance(each, list) else [each])]
    return [name for name in names if isinstance(name, str) and name.isidentifier()]


def _is_guarded(question: ExportedExchange, outcome: ExportedCall, tool: Tool) -> bool:
    policy = question.settings.approve
    verdict = None if callable(policy) else ruling(policy, outcome.call)
    return verdict == "ask" or (verdict is None and (bool(tool.approve) or callable(policy)))


def _call(outcome: ExportedCall) -> str:
    result = outcome.result
    marks = {
        "is_error": result.is_error,
        "denied": outcome.denied,
        "answers": tuple(origins.answers(outcome.message) or ()),
    }
    keywords = {name: repr(value) for name, value in marks.items() if value}
    keywords.update({} if outcome.edited is None else {"edited": _json(outcome.edited)})
    heading = layout.string(outcome.call.name), _json(outcome.call.args), layout.string(result.text)
    return layout.call("Call", *heading, **keywords)


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return layout.bracketed("{", (f"{_json(key)}: {_json(item)}" for key, item in value.items()), "}")
    if isinstance(value, list):
        return layout.bracketed("[", map(_json, value), "]")
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return layout.string(value) if isinstance(value, str) else repr(value)
