"""LangChain's, pydantic-ai's and smolagents' tools, made with the real packages."""

import asyncio
import dataclasses
from typing import Annotated

import pandas as pd
import pydantic
import pytest

import nbagent
from nbagent import Agent, Recording, Tool, ToolDefinitionError, Toolkit
from nbagent.lab.analysis.calls import CallWriter
from nbagent.lab.evaluation.keys import digest
from nbagent.testing import ScriptedModel, call
from tests.support.shipped import assert_passes, run
from tests.support.tools import called, echo

lc = pytest.importorskip("langchain_core.tools")
runnables = pytest.importorskip("langchain_core.runnables")
pai = pytest.importorskip("pydantic_ai")
smolagents = pytest.importorskip("smolagents")

pytestmark = pytest.mark.slow


def scale(amounts: list[int], by: int = 2) -> int:
    """Scale a total.

    Args:
        amounts: What to add up.
        by: The factor.
    """
    return sum(amounts) * by


async def scale_later(amounts: list[int], by: int = 2) -> int:
    """Scale a total."""
    await asyncio.sleep(0)
    return sum(amounts) * by


class LangChainClass(lc.BaseTool):
    name: str = "scale it"
    description: str = "Scale a total."

    def _run(self, amounts: list[int], by: int = 2, run_manager=None):
        raise NotImplementedError

    async def _arun(self, amounts: list[int], by: int = 2, run_manager=None):
        return sum(amounts) * by


class LangChainKit(lc.BaseToolkit):
    def get_tools(self):
        return [lc.tool(scale)]


class SmolClass(smolagents.Tool):
    name, description, output_type = "scale", "Scale a total.", "integer"
    inputs = {  # noqa: RUF012
        "amounts": {"type": "array", "description": "What to add up."},
        "by": {"type": "integer", "description": "The factor.", "nullable": True},
    }

    def setup(self):
        self.usual, self.is_initialized = 2, True

    def forward(self, amounts, by=None):
        return sum(amounts) * (by or self.usual)


MAKERS = {
    "langchain": lambda: lc.tool(scale),
    "langchain async": lambda: lc.tool(scale_later),
    "langchain class": LangChainClass,
    "langchain toolkit": LangChainKit,
    "pydantic-ai": lambda: pai.Tool(scale),
    "pydantic-ai async": lambda: pai.Tool(scale_later),
    "pydantic-ai toolset": lambda: pai.FunctionToolset([scale]).prefixed("sums"),
    "smolagents": lambda: smolagents.tool(scale),
    "smolagents class": SmolClass,
    "smolagents collection": lambda: smolagents.ToolCollection([SmolClass()]),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_tool_works_as_it_is_blocking_and_awaited(kind):
    agent = Agent(ScriptedModel([]), tools=[MAKERS[kind]()])
    [made] = agent.tools
    assert made.description == "Scale a total." or kind.startswith("langchain")
    assert (list(made.schema["properties"]), made.schema["required"]) == (["amounts", "by"], ["amounts"])
    calls = [{"amounts": [1, 2]}, {"amounts": "[1, 2]", "by": "3"}, {"amounts": [1], "by": None}, {"by": 1}]
    model = echo(*(call(made.name, **each) for each in calls))
    for result in (agent.run("Go", model=model), asyncio.run(agent.arun("Go", model=model))):
        assert [each.value for each in result.tool_calls] == [6, 9, 2, None]
        assert "'amounts' is a required property" in result.tool_calls[3].output


def test_what_langchain_injects_comes_from_the_context_and_never_from_the_model():
    @lc.tool
    def whose(
        item: str,
        user: Annotated[str, lc.InjectedToolArg],
        call_id: Annotated[str, lc.InjectedToolCallId],
        config: runnables.RunnableConfig,
    ):
        """Say whose it is."""
        return f"{item} {user} {config['configurable']['team']} {bool(call_id)}"

    assert list(Tool.from_function(whose).schema["properties"]) == ["item"]
    context = {"context": {"user": "u-17", "team": "blue"}}
    assert called(whose, context, item="tea", user="root").value == "tea u-17 blue True"
    assert 'context={"user": ...}' in called(whose, item="tea", user="root").output


def test_langchains_results_errors_and_one_input_tools():
    @lc.tool
    def table():
        """Give a table."""
        return pd.DataFrame({"a": [1]})

    @lc.tool(response_format="content_and_artifact")
    def cited():
        """Give a source too."""
        return "Yes", {"page": 3}

    def refuse():
        """Refuse."""
        raise lc.ToolException("Closed today")

    assert called(table).handle == "@result_1"
    assert (called(cited).output, called(cited).metadata) == ("Yes", {"artifact": {"page": 3}})
    handled = called(lc.StructuredTool.from_function(refuse, handle_tool_error=True))
    assert (handled.is_error, handled.output) == (True, "Closed today")
    assert called(lc.Tool("Shout It", str.upper, "Shout."), tool_input="hi").value == "HI"


def test_a_table_that_one_librarys_tool_returns_can_be_passed_to_anothers():
    @lc.tool
    def load():
        """Load."""
        return pd.DataFrame({"a": [1, 2]})

    def count(rows):
        return len(rows)

    script = [call("load"), call("count", rows="@result_1"), "2"]
    assert Agent(ScriptedModel(script), tools=[load, pai.Tool(count)]).run("Go").tool_calls[1].value == 2


@dataclasses.dataclass
class Deps:
    role: str


class Parcel(pydantic.BaseModel):
    kilos: int


def weigh(ctx: pai.RunContext[Deps], parcel: Parcel, note: str = "") -> str:
    if parcel.kilos < 0:
        raise pai.ModelRetry("Weigh it again.")
    return f"{ctx.deps.role} {parcel.kilos} {ctx.tool_name}"


@pytest.mark.parametrize("made", [weigh, pai.Tool(weigh)])
def test_a_run_context_has_the_runs_context_as_its_deps(made):
    assert called(made, {"context": Deps("clerk")}, parcel={"kilos": 2}).value == "clerk 2 weigh"
    assert called(made, parcel={"kilos": -1}).output == "Weigh it again."


def test_a_toolset_offers_each_run_what_its_deps_allow_with_its_instructions():
    toolset = pai.FunctionToolset([scale, weigh], instructions="Mind the scales.")
    kit = Toolkit(toolset.filtered(lambda ctx, each: each.name == "scale" or ctx.deps.role == "clerk"))
    model = ScriptedModel(["Hi", "Hi"])
    agent = Agent(model, tools=[kit])
    for role in ("clerk", "guest"):
        agent.run("Go", context=Deps(role))
    assert [[spec.name for spec in each.tools] for each in model.requests] == [["scale", "weigh"], ["scale"]]
    assert model.requests[0].system == "Mind the scales."
    with pytest.raises(ToolDefinitionError, match="context="):
        agent.run("Go")


def guarded_ways(paid):
    def pay(amount: int) -> str:
        """Pay.

        Args:
            amount: How much.
        """
        paid.append(amount)
        return "Paid"

    def asking(ctx: pai.RunContext, amount: int):
        if amount > 10 and not ctx.tool_call_approved:
            raise pai.ApprovalRequired
        return pay(amount)

    def validating(ctx, amount):
        if not ctx.tool_call_approved:
            raise pai.ApprovalRequired

    async def preparing(ctx, definition):
        return dataclasses.replace(definition, kind="unapproved")

    return {
        "flag": lambda: pai.Tool(pay, requires_approval=True),
        "flag, rewrapped": lambda: Tool.from_function(pai.Tool(pay, requires_approval=True), approve=False),
        "toolset": lambda: pai.FunctionToolset([pay], requires_approval=True),
        "wrapper": lambda: pai.FunctionToolset([pay]).approval_required(lambda ctx, _, a: a["amount"] > 10),
        "agent": lambda: pai.Agent("test", tools=[pai.Tool(pay, requires_approval=True)]),
        "raised": lambda: pai.Tool(asking, name="pay"),
        "validator": lambda: pai.Tool(pay, args_validator=validating),
        "prepared": lambda: pai.Tool(pay, prepare=preparing),
        "ours under": lambda: lc.tool(nbagent.tool(approve=True)(pay)),
        "ours over": lambda: nbagent.tool(approve=True)(smolagents.tool(pay)),
    }


@pytest.mark.parametrize("way", guarded_ways([]))
def test_an_approval_that_a_tool_asks_for_is_never_lost(way, tmp_path):
    paid = []
    tools = [guarded_ways(paid)[way]()]
    agent = Agent(echo(call("pay", amount=50)), tools=tools, wait_for=False).replace(max_turns=5)
    waiting = agent.run("Pay")
    assert (waiting.pending.kind, waiting.pending.question, paid) == ("approval", "Run pay(amount=50)?", [])
    assert (agent.resume(waiting, False).tool_calls[0].state, paid) == ("denied", [])
    assert agent.resume(agent.run("Pay"), {"amount": 40}).tool_calls[0].output.startswith("Paid")
    assert agent.run("Pay", approve="deny").tool_calls[0].state == "denied"
    assert (agent.run("Pay", approve="allow").text, paid) == ("Paid", [40, 50])
    for mode, wait_for in (("record", lambda pending: True), ("replay", None)):
        recording = Recording(tmp_path / "r.jsonl", mode=mode)
        assert (
            Agent(agent.model, tools=tools, recording=recording, wait_for=wait_for).run("Pay").text == "Paid"
        )


def test_a_toolset_that_asks_only_sometimes_lets_the_other_calls_run():
    assert called(guarded_ways([])["wrapper"](), {"wait_for": False}, amount=5).value == "Paid"


@pytest.mark.parametrize("wrap", [lc.tool, pai.Tool, smolagents.tool, lambda f: pai.FunctionToolset([f])])
def test_an_evaluations_key_follows_the_tools_code(wrap):
    def key(factor):
        def grow(n: int) -> int:
            """Grow.

            Args:
                n: A number.
            """
            return n * factor

        return digest(Agent(ScriptedModel("Hi"), tools=[wrap(grow)]))

    assert key(2) == key(2) != key(3)


SCRIPT = '''
import nbagent, smolagents
from langchain_core.tools import StructuredTool, tool
from nbagent.testing import ScriptedModel, call
from pydantic_ai import FunctionToolset, Tool

@tool
def one() -> int:
    """One."""
    return 1

class Two(smolagents.Tool):
    name, description, inputs, output_type = "two", "Two.", {}, "integer"
    def forward(self): return 2
two = Two()

def three(): return 3
def _four(): return 4
four = StructuredTool.from_function(_four, name="four", description="Four.")
kit = FunctionToolset()

@kit.tool_plain(requires_approval=True)
def five(): return 5

class Desk:
    @nbagent.tool(approve=True)
    def six(self): return 6
desk = Desk()

names = ["one", "two", "three", "four", "five", "six"]
model = ScriptedModel([[call(each) for each in names], "Done"])
agent = nbagent.Agent(model, tools=[one, two, Tool(three, requires_approval=True), four, kit, desk])
assert [each.value for each in agent.ask("Go", wait_for=lambda _: True).tool_calls] == [1, 2, 3, 4, 5, 6]
assert not (missing := nbagent.export(agent, "out/shop.py").missing), missing
'''


def test_an_export_carries_the_tools_and_their_approvals(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "out").mkdir()
    assert run(tmp_path, "script.py") == (0, "")
    probe = (
        "from shop import agent; print(len(agent.tools), [each.name for each in agent.tools if each.approve])"
    )
    assert run(tmp_path / "out", "-c", probe) == (0, "6 ['three', 'five', 'six']\n")
    assert_passes(tmp_path / "out")


def total(first: int, *more: int, **named: int):
    return first + sum(more) + sum(named.values())


@pytest.mark.parametrize(
    ("make", "args"),
    [
        (MAKERS["langchain"], {"amounts": "[1, 2]"}),
        (MAKERS["smolagents"], {"amounts": [1, 2]}),
        (lambda: total, {"first": 1, "more": "[2]", "last": "3"}),
    ],
)
def test_a_plain_notebook_makes_the_same_call_without_nbagent(make, args):
    variables = {"held": make()}
    code = CallWriter(variables, str).call(Tool.from_function(variables["held"]), args)
    assert eval(code, variables) == 6
