"""The exported test: each exchange with its settings, and the tools that must not run."""

from __future__ import annotations

import ast
import inspect
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from nbagent import syntax
from nbagent.history.branch import PastCall
from nbagent.history.handles import ANY_HANDLE, HANDLE
from nbagent.lab.export import agents, layout, origins, stamps, values
from nbagent.lab.export.module import Module
from nbagent.lab.export.replay import ExportedExchange
from nbagent.lab.export.sources import all_free_names
from nbagent.messages import Attachment, Outcome
from nbagent.models.keys import MASK
from nbagent.models.scripted import ScriptedModel
from nbagent.policy import ruling
from nbagent.settings import declared
from nbagent.tools.definition import Tool

# These would call a model, wait, differ between runs, or belong to the model that is replaced.
_SWITCHED_OFF = ("summarizer", "state", "limiter", "budget", "max_cost", "timeout", "private", "window")
# The settings that a cell may have changed for one prompt, and that shape the requests or the calls.
# The test has a `wait_for` of its own.
_PER_PROMPT = [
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
    """The test of an exported module. Making one gives each exchange the settings that the test will use.

    `alone` says that the tools are known to have run for these exchanges only.
    """

    def __init__(
        self,
        module: Module,
        cases: Mapping[str, list[ExportedExchange]],
        held: Mapping[int, object],
        *,
        alone: bool,
    ) -> None:
        self._alone = alone
        self._module = module
        self._cases = cases
        self._exchanges = [exchange for case in cases.values() for exchange in case]
        self._off = {name: agents.DEFAULTS[name] for name in _SWITCHED_OFF if name in module.keywords}
        for exchange in self._exchanges:
            self._settle(exchange)
            # As text they are in the test itself, which then needs neither the files nor their readers.
            prompt = exchange.nodes[0]
            exchange.nodes[0] = replace(prompt, message=prompt.message.with_files(Attachment.as_text))
        self._calls = [(exchange, past) for exchange in self._exchanges for past in exchange.calls]
        self.not_run = self._not_run(held)

    @property
    def approved(self) -> list[str]:
        """The guarded tools that the test runs."""
        guarded = {past.call.name for exchange, past in self._calls if _was_approved(exchange, past)}
        return sorted(guarded - self.not_run.keys())

    def text(self, file: str, recording: str) -> str:
        module, string = self._module, layout.string
        imports = ["Conversation", "Hooks", "Recording", "ToolError"]
        if any(exchange.nodes[0].message.images for exchange in self._exchanges):
            imports = sorted([*imports, "Image", "Message"])
        reasons = "".join(
            f"    {string(name)}: {string(why)},\n" for name, why in sorted(self.not_run.items())
        )
        cases = (
            (string(name), layout.list_of(map(self._question, case))) for name, case in self._cases.items()
        )
        text = _TEMPLATE.format(
            stamp=stamps.BLANK,
            file=file,
            recording=recording,
            imports=", ".join(imports),
            module=string(file.rpartition(".")[0]),
            not_run=f"{{\n{reasons}}}" if reasons else "{}",
            cases=layout.dict_of(cases),
            agent=module.name,
            tools=layout.literal(sorted(module.settings.tools.by_name())),
        )
        namespace = layout.dict_of((string(name), f"shipped.{name}") for name in module.variables)
        fixed = [
            '"model": ScriptedModel([], name=question.model, window=question.window)',
            '"recording": Recording(RECORDING, mode="replay", scrub=[(r"\\[redacted\\]", "")])',
            '"wait_for": as_the_person_did',
            f'"namespace": {namespace}',
            f'"hooks": shipped.{module.name}.hooks',
            *(f'"{name}": {value}' for name, value in self._off.items()),
            "**(question.settings or {})",
        ]
        settings = layout.bracketed("{", fixed, "}").replace("\n", "\n    ")
        return text + _REPLAY.format(settings=settings, agent=module.name) if self._cases else text

    def _settle(self, exchange: ExportedExchange) -> None:
        """Give the exchange the module's settings, with overrides for those that it was asked with."""
        module, asked_with = self._module, exchange.settings
        given = agents.settings(asked_with)
        changes = dict(self._off)
        for name in _PER_PROMPT:
            value = given.get(name, agents.DEFAULTS[name])
            if name == "system" and value:
                value = module.collector.secrets.mask(value)
            shipped = getattr(module.settings, name)
            if value is shipped or values.same(value, shipped):
                continue
            code = module.setting(name, value)
            if code is not None and code != module.keywords.get(name):
                exchange.overrides[name], changes[name] = code, value
        if list(asked_with.tools.by_name()) != list(module.settings.tools.by_name()):
            code, toolkit = module.tools(asked_with.tools)
            if code != module.keywords["tools"]:
                exchange.overrides["tools"], changes["tools"] = code, toolkit
        model = ScriptedModel([], name=exchange.model, window=asked_with.model_window)
        exchange.settings = module.settings.replace(**changes, model=model)

    def _not_run(self, held: Mapping[int, object]) -> dict[str, str]:
        """The tools that the test must not run, each with the reason."""
        reasons = {}
        for exchange, past in self._calls:
            if why := self._obstacle(past, exchange.tool_of(past)):
                reasons[past.call.name] = why
        # Handles are numbered in order, so if one is not made, none of them can be.
        makers = [past for _, past in self._calls if past.result.handle]
        if any(past.result.name in reasons or past.node.id not in held for past in makers):
            for _, past in self._calls:
                if past.result.handle or HANDLE.search(past.call.arguments + str(_edited(past))):
                    reasons.setdefault(past.call.name, "a handle cannot be made again")
        return reasons

    def _obstacle(self, past: PastCall, tool: Tool | None) -> str:
        """Why running this call again would be unsafe, or would not give the same result."""
        if tool is None:
            return "the module does not have it"
        if tool.inner_agent:
            return "it is an agent"
        if tool.replay:
            return "it has replay=True"
        if tool.is_built_in:
            return "it is built in"
        if past.result.files:
            return "it returns a file"
        handles = ANY_HANDLE.findall(past.call.arguments + str(_edited(past)))
        if not all(map(HANDLE.fullmatch, handles)):
            return "it takes an attached table"
        pieces = list(self._module.needs_of(tool))
        absent = [name for name in handed(past, tool) if name not in self._module.variables]
        if lacking := [*(name for each in pieces for name in each.missing), *absent]:
            return f"it needs {', '.join(dict.fromkeys(lacking))}"
        if any(each.changes == "drifted" or (each.changes and not self._alone) for each in pieces):
            return "it depends on a variable that earlier calls changed"
        if origins.drew(past.node.message):
            return "its pictures may come from the kernel"
        if MASK in past.result.text + past.call.arguments:
            return "a call held a secret"
        asks = "ask" in getattr(getattr(inspect.unwrap(tool.function), "__code__", None), "co_names", ())
        if asks and origins.answers(past.node.message) is None:
            return "the answers to its questions are not known"
        return ""

    def _question(self, exchange: ExportedExchange) -> str:
        """The code of the exchange, as one of the test's `Question`s."""
        prompt, string = exchange.nodes[0].message, layout.string
        asked = string(prompt.text)
        if prompt.images:
            images = (
                layout.call("Image", string(each.data), string(each.media_type)) for each in prompt.images
            )
            asked = layout.call("Message.user", asked, layout.list_of(images))
        keywords = {"answer": string(exchange.answer), "model": string(exchange.model)}
        if exchange.calls:
            keywords["calls"] = layout.list_of(map(_call, exchange.calls))
        if window := exchange.settings.model.window:
            keywords["window"] = str(window)
        if overrides := exchange.overrides.items():
            keywords["settings"] = layout.dict_of(
                (string(name), self._qualified(code)) for name, code in overrides
            )
        return layout.call("Question", asked, **keywords)

    def _qualified(self, code: str) -> str:
        """The code with `shipped.` before each name that the module defines."""
        names = set(all_free_names(code)) & set(self._module.collector.pieces)
        if not names:
            return code
        tree = syntax.parse(code)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in names:
                node.id = f"shipped.{node.id}"
        return ast.unparse(tree)


def handed(past: PastCall, tool: Tool) -> list[str]:
    """The variables that a call named for the tool's live parameters."""
    parameters = getattr(tool.signature, "parameters", {})
    args = _edited(past) or past.call.args
    given = [args.get(name) for name, each in parameters.items() if each.live]
    names = [name for each in given for name in (each if isinstance(each, list) else [each])]
    return [name for name in names if isinstance(name, str) and name.isidentifier()]


def _edited(past: PastCall) -> Any:
    """The arguments that the person put in place of the model's, if any."""
    try:
        return json.loads(past.result.edited) if past.result.edited else None
    except ValueError:
        return None


def _was_approved(exchange: ExportedExchange, past: PastCall) -> bool:
    """Whether the call needs approval, and was not denied."""
    tool, policy = exchange.tool_of(past), exchange.settings.approve
    if tool is None or past.result.outcome is Outcome.DENIED:
        return False
    if callable(policy):
        return True
    verdict = ruling(policy, past.call)
    return verdict == "ask" or (verdict is None and bool(tool.approve))


def _call(past: PastCall) -> str:
    """The code of the call, as one of the test's `Call`s."""
    marks = {
        "is_error": past.result.is_error,
        "denied": past.result.outcome is Outcome.DENIED,
        "answers": tuple(origins.answers(past.node.message) or ()),
    }
    keywords = {name: repr(value) for name, value in marks.items() if value}
    if (edited := _edited(past)) is not None:
        keywords["edited"] = layout.literal(edited)
    heading = map(layout.literal, (past.call.name, past.call.args, past.result.text))
    return layout.call("Call", *heading, **keywords)
