"""What made keys-v1.json: agents, checks and requests whose stored keys must never change.

A key covers the source of these functions, so editing one changes it.
"""

import dataclasses
import functools
import json
from pathlib import Path

import nbagent
from nbagent import Agent, Hooks, Image, Message, Tool, Toolkit, checks
from nbagent.testing import ScriptedAnswers, ScriptedModel, call, reply
from nbagent.tools import builtins

RATE = 3


@nbagent.tool(approve=lambda amount: amount > 5)
def convert(amount: int, unit: str = "eur") -> int:
    """Convert an amount."""
    return amount * RATE


@dataclasses.dataclass
class Total:
    total: int


class Shortener:
    def summarize(self, messages):
        return "Gist"


def answer(request):
    return '{"total": 5, "reason": "Fine.", "passed": true}'


def scripted(**options):
    return ScriptedModel(answer, **options)


def variants():
    """A hook answers for the models that would need a server or weights."""
    stand_in = {"hooks": Hooks(before_request=answer)}
    server = {"base_url": "http://me:pw@127.0.0.1:9/v1/?a=1", **stand_in}
    helper = Agent(scripted(), tools=[convert], system="Help.")
    schema = {"type": "object", "properties": {"amount": {"type": "integer"}}}
    Path("haiku").mkdir(exist_ok=True)
    Path("haiku/SKILL.md").write_text("---\nname: haiku\ndescription: Write one.\n---\nFive, seven, five.")
    settings = {
        "system": "Be terse.",
        "window": 5000,
        "max_turns": 3,
        "max_tokens": 99,
        "temperature": 0.5,
        "reasoning_effort": "low",
        "tool_choice": "none",
        "extra_body": {"seed": 1},
        "max_messages": 9,
        "max_chars": 9000,
        "max_result_chars": 900,
        "summarizer": Shortener(),
        "schemas_only": True,
        "context": {"user": 7},
        "approve": {"*": "deny"},
        "wait_for": ScriptedAnswers(True),
        "private": True,
        "output_type": Total,
        "state": lambda: "Idle",
        "text_tools": True,
        # These do not change an answer.
        "timeout": 60,
        "request_timeout": 60,
        "max_retries": 1,
        "max_total_tokens": 10_000,
        "source": "label",
        "namespace": {},
        "limiter": nbagent.RateLimiter(concurrent=2),
        "price": nbagent.Price(1, 2),
    }
    tools = {
        "function": convert,
        "partial": functools.partial(convert, unit="usd"),
        "schema": Tool.from_schema("raw", "Raw.", schema, convert),
        "single input": Tool.single_input("shout", "Shout.", str.upper),
        "toolkit": Toolkit([convert], name="kit", prompt="Use these."),
        "agents": [helper.as_tool("one"), helper.as_tool("two"), convert],
        "python": builtins.python(max_chars=500),
        "variables": "variables",
        "files": builtins.files("."),
        "shell": builtins.shell(timeout=5),
        "fetch": builtins.fetch(),
        "ask_user": "ask_user",
        "skills": nbagent.Skills("haiku"),
    }
    return {
        "plain": Agent(scripted()),
        "script": Agent(ScriptedModel([reply("5", reasoning="Hm"), call("convert"), Message.assistant("5")])),
        "search": Agent(scripted(), tools=["web_search"], approve="allow"),
        "http": Agent("openai-chat:m", **server),
        "http with text tools": Agent("ollama:m", text_tools=True, window=4096, **server),
        "local": Agent("local", **stand_in),
        "local with options": Agent(nbagent.LocalModel("a/b", dtype="f32", quantize="Q4K"), **stand_in),
        "wrapped": Agent(nbagent.Recording("wrapped.jsonl", "auto").wrap(scripted())),
        "summarizer": Agent(scripted(), summarizer=nbagent.LLMSummarizer(scripted(), max_tokens=50)),
        **{name: Agent(scripted(), **{name: value}) for name, value in settings.items()},
        **{f"tool: {name}": Agent(scripted(), tools=given) for name, given in tools.items()},
    }


def all_checks():
    return {
        "contains": checks.contains(),
        "equals": checks.equals("5"),
        "called": checks.called(convert, amount=2),
        "judge": checks.judge(scripted(), "It is right."),
        "of the result": lambda result: True,
        "of the case": lambda result, case: True,
    }


def lines(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()[1:]]


def keys():
    """Evaluate and record in the current folder, and give the keys that the files hold."""
    cases = [{"prompt": "2+3?", "expected": 5}]
    found = {}
    for number, (name, agent) in enumerate(variants().items()):
        nbagent.evaluate(agent, cases, results=f"rows-{number}.jsonl")
        found[f"row, {name}"] = lines(f"rows-{number}.jsonl")[0]["key"]
    nbagent.evaluate(scripted(), cases, checks=all_checks(), results="checked.jsonl")
    found |= {f"check, {each['name']}": each["key"] for each in lines("checked.jsonl")[0]["verdicts"]}

    prompt = Message.user("2+3?", [Image("AAAA")])
    for number, (name, agent) in enumerate(variants().items()):
        path = Path(f"recording-{number}.jsonl")
        agent.run(prompt, recording=nbagent.Recording(path, "record"))
        if path.exists():
            found[f"request, {name}"] = [each["request"] for each in lines(path) if each["kind"] == "reply"]
    return found
