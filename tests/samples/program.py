"""A program written against the first release, using every public name. It must keep running unchanged."""

import asyncio
import dataclasses
import sys
from pathlib import Path

import nbagent
from nbagent import checks, events
from nbagent.messages import Opaque, Reasoning, Text
from nbagent.testing import ScriptedAnswers, ScriptedModel, call, expect, reply
from nbagent.tools import builtins


@nbagent.tool(parallel=True, replay=False)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@nbagent.tool(name="wipe", description="Wipe a table.", approve=True)
def guarded(table: str, context: nbagent.ToolContext):
    context.progress("Wiping")
    context.metadata["by"] = context.data
    if table == "logs":
        raise nbagent.ToolError("Not the logs.")
    return f"{table} on {context.ask('Which day?')}"


def adder(request: nbagent.Request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("add", a=2, b=3)


def model(**options):
    return ScriptedModel(adder, usage=nbagent.Usage(10, 5), **options)


def raises(kind, function, *args, **options):
    try:
        function(*args, **options)
    except kind as error:
        assert isinstance(error, nbagent.AgentError)
        return error
    raise AssertionError(f"{kind.__name__} was not raised")


def running():
    nbagent.set_price("priced", nbagent.Price(input=1, output=2))
    budget, limiter = nbagent.Budget(max_cost=1), nbagent.RateLimiter(requests_per_minute=600, concurrent=2)
    agent = nbagent.Agent(
        model(name="priced"), tools=[add], system="Be terse.", budget=budget, limiter=limiter
    )
    result: nbagent.RunResult = agent.run(
        "2+3?", max_turns=5, temperature=0, source="sample"
    ).raise_for_status()
    assert (result.text, result.status, result.limit, result.turns, result.tool_call_count) == (
        "5",
        "done",
        None,
        2,
        1,
    )
    assert (result.model, result.usage.total_tokens, result.spent.prompt_tokens) == ("priced", 30, 20)
    assert abs(result.usage.cost - 0.00004) < 1e-12 and budget.total_tokens == 30
    record: nbagent.ToolRecord = result.tool_calls[0]
    assert (record.name, record.args, record.output, record.value, record.is_error) == (
        "add",
        {"a": 2, "b": 3},
        "5",
        5,
        False,
    )
    assert all(isinstance(step, nbagent.Turn | nbagent.ToolRecord | nbagent.Note) for step in result.steps)
    expect(result).done().answered("5").called(add, a=2).never_called("wipe").called_in_order("add").within(
        turns=2
    )

    streamed = list(agent.stream("2+3?"))
    assert isinstance(streamed[0], events.RunStarted) and streamed[-1].result.text == "5"
    assert "".join(event.text for event in streamed if event.type == "text") == "5"
    assert asyncio.run(agent.arun("2+3?")).text == asyncio.run(agent.aask("2+3?")).text == "5"
    assert [spec.name for spec in agent.request("Next").tools] == ["add"]
    assert agent.run("2+3?", max_turns=1).limit == "max_turns"

    @dataclasses.dataclass
    class Sum:
        total: int

    assert nbagent.Agent(ScriptedModel(['{"total": 5}']), output_type=Sum).run("2+3?").output == Sum(5)
    raises(
        nbagent.OutputError, nbagent.Agent(model(), tools=[add], output_type=Sum, max_retries=0).run, "2+3?"
    )


def tools():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    kit = nbagent.Toolkit(
        [nbagent.Tool.from_schema("twice", "Double.", schema, lambda n: 2 * n)], prompt="Use these."
    )
    kit.add(nbagent.Tool.single_input("shout", "Shout.", str.upper), nbagent.Tool.from_function(add))
    kit.remove("add")
    helper = nbagent.Agent(model(), tools=[add]).as_tool("helper", "Adds.")
    script = [[call("twice", n=2), call("shout", input="a"), call("helper", input="2+3?")], "Done"]
    hooks = nbagent.Hooks(after_tool=lambda record, context: f"<{record.output}>")
    result = nbagent.Agent(ScriptedModel(script), tools=[kit, helper], hooks=hooks).run("Go")
    assert [record.output for record in result.tool_calls] == ["<4>", "<A>", "<5>"]

    Path("haiku").mkdir()
    Path("haiku/SKILL.md").write_text("---\nname: haiku\ndescription: Write one.\n---\nFive, seven, five.")
    made = [builtins.python(), builtins.variables(), builtins.files("."), builtins.shell(), builtins.fetch()]
    offered = nbagent.Toolkit([*made, builtins.ask_user(), nbagent.Skills("haiku")])
    assert {"python", "variables", "read_file", "shell", "fetch", "ask_user", "skill"} <= {
        each.name for each in offered
    }
    if "--mcp" in sys.argv:
        with nbagent.MCPServer.stdio(sys.executable, sys.argv[-1], "stdio", name="demo") as server:
            assert nbagent.Agent(model(), tools=[server]).run("2+3?").text == "5"


def approvals():
    def wiper(**settings):
        return nbagent.Agent(ScriptedModel([call("wipe", table="a"), "Done"]), tools=[guarded], **settings)

    agent = wiper(context="me")
    first = agent.run("Go")
    pending: nbagent.Pending = first.pending
    assert (first.status, pending.kind, pending.name, pending.call.arg("table")) == (
        "pending",
        "approval",
        "wipe",
        "a",
    )
    raises(nbagent.UnfinishedError, first.raise_for_status)
    record = agent.resume(agent.resume(first, nbagent.Approve(args={"table": "b"})), "Monday").tool_calls[0]
    assert (record.value, record.metadata) == ("b on Monday", {"by": "me"})
    assert wiper(wait_for=ScriptedAnswers(nbagent.Deny("No"))).run("Go").tool_calls[0].state == "denied"
    assert wiper(approve={"wipe": "deny"}).run("Go").tool_calls[0].is_error


def conversations():
    Message = nbagent.Message
    made = nbagent.ToolCall("c1", "add", '{"input": 1}')
    history = [
        Message.user("Look", [nbagent.Image.from_bytes(b"\x89PNG", "image/png")]),
        Message("assistant", (Reasoning("Hm"), Opaque({}), Text("Sure"), made)),
        Message.tool(nbagent.ToolResult("c1", "add", "5")),
    ]
    conversation = nbagent.Conversation("notes", history)
    conversation.add("assistant", "5")
    summarizer: nbagent.Summarizer = nbagent.LLMSummarizer(ScriptedModel(["Gist"]), max_tokens=100)
    agent = nbagent.Agent(
        model(), tools=[add], conversation=conversation, summarizer=summarizer, max_chars=99_999
    )
    agent.ask("2+3?")
    assert (made.input(), conversation.id, conversation.count, agent.compact().text) == (
        "1",
        "notes",
        8,
        "Gist",
    )
    agent.save("chat.jsonl")
    assert conversation.fork("twin").undo()
    agent.reset()
    agent.load("chat.jsonl")
    assert agent.conversations["notes"].count == 8
    raises(nbagent.FileError, agent.load, "absent.jsonl")

    def again():
        return raises(nbagent.ConversationBusyError, agent.ask, "Me too") and "busy"

    assert (
        agent.ask("Go", model=ScriptedModel([call("again"), "x"]), tools=[again]).tool_calls[0].value
        == "busy"
    )


def models():
    class Own:
        name = "own"

        def stream(self, request):
            yield events.TextDelta("Hi")
            yield nbagent.Reply(nbagent.Message.assistant("Hi"), nbagent.Usage(1, 1, cost=0.0))

    assert (
        isinstance(Own(), nbagent.Model) and nbagent.Agent(nbagent.TextTools(Own())).run("Hello").text == "Hi"
    )
    assert nbagent.LocalModel("owner/weights").name == "local:owner/weights"
    for name in (
        "openai",
        "anthropic",
        "gemini",
        "ollama",
        "openrouter",
        "groq",
        "deepseek",
        "mistral",
        "azure",
        "vllm",
    ):
        nbagent.Agent(f"{name}:m", base_url="http://127.0.0.1:9", api_key="unused")
    failures = [nbagent.AuthError, nbagent.RateLimitError, nbagent.QuotaError, nbagent.ContextOverflowError]
    for kind in [*failures, nbagent.ProviderConnectionError, nbagent.RefusalError, nbagent.BadReplyError]:
        error = raises(
            nbagent.ProviderError, nbagent.Agent(ScriptedModel([kind("No")]), max_retries=0).run, "Go"
        )
        assert type(error) is kind and error.result.status == "failed"
    raises(
        nbagent.TokenLimitError,
        nbagent.Agent(ScriptedModel([reply(call("add"), stop="max_tokens")])).run,
        "Go",
    )
    raises(nbagent.ConfigError, nbagent.Agent, "nowhere:m")
    raises(nbagent.ToolDefinitionError, nbagent.tool, lambda *args: 1)
    assert issubclass(nbagent.ModelUnavailableError, nbagent.ConfigError)


def workbench():
    nbagent.Agent(model(), tools=[add], recording=nbagent.Recording("sums.jsonl", mode="record")).run("2+3?")
    with nbagent.Recording("sums.jsonl", mode="replay"):
        silent = nbagent.Agent(ScriptedModel([]), tools=[add])
        assert silent.run("2+3?").text == "5"
        raises(nbagent.ReplayError, silent.run, "Something else")

    agents = {"tool": nbagent.Agent(model(), tools=[add]), "none": nbagent.Agent(model())}
    comparison: nbagent.Comparison = nbagent.compare(agents, "2+3?")
    assert comparison["tool"].text == "5"
    judge = checks.judge(ScriptedModel(lambda _: '{"reason": "Fine.", "passed": true}'), "It is short.")
    all_checks = [
        checks.contains("{expected}"),
        checks.equals(),
        checks.called(add),
        judge,
        lambda result: True,
    ]
    cases = [{"sum": "2+3", "expected": 5}]
    report: nbagent.Report = nbagent.evaluate(
        agents, cases, prompt="{sum}?", checks=all_checks, results="rows.jsonl"
    )
    assert (report.best, report.scores["tool"].rate, len(report.failures)) == ("tool", 1, 1)
    report.export("tool", "winner.py")
    agents["tool"].ask("2+3?")
    nbagent.export(agents["tool"], "talk.md")
    assert Path("test_winner.py").exists() and "2+3" in Path("talk.md").read_text().replace("\\", "")


if __name__ == "__main__":
    for part in (running, tools, approvals, conversations, models, workbench):
        part()
    print("All parts ran.")
