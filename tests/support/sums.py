"""Agents that add, well and badly, and cases for them."""

import re

from nbagent import Agent
from nbagent.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def with_tool(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"It is {last.text}."
    a, b = map(int, re.findall(r"\d+", last.text))
    return call("add", a=a, b=b)


def careful(**settings):
    return Agent(ScriptedModel(with_tool, name="careful"), **{"tools": [add], **settings})


def guesser(**settings):
    return Agent(ScriptedModel(lambda request: "It is 5.", name="guesser"), **settings)


def sums(count):
    """Of these, the guesser gets the third right."""
    return [{"prompt": f"What is 2+{n}?", "expected": 2 + n} for n in range(1, count + 1)]


def judging(request):
    """A judge that passes answers with a 5 in them."""
    passed = "5" in request.messages[-1].text.rpartition("Answer:")[2]
    return f'{{"reason": "Looked for a five.", "passed": {str(passed).lower()}}}'


def html_of(shown):
    return shown._repr_mimebundle_()[0]["text/html"]
