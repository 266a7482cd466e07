"""A request reads what it sends, and not the whole history or every variable for each tool."""

from hypothesis import given, settings
from hypothesis import strategies as st

from nbagent import Agent, Conversation, Message, Recording, Tool, ToolCall, ToolResult, tool
from nbagent.history import trimming
from nbagent.testing import ScriptedModel, call
from tests.support.tools import echo


class Counted(Message):
    reads = 0

    def __getattribute__(self, name):
        Counted.reads += 1
        return super().__getattribute__(name)


def reads_in_an_ask(count, **bounds):
    old = [Counted(role, Message.user("word").parts) for role in ("user", "assistant") * (count // 2)]
    lookup = tool(lambda: "found", name="lookup", replay=True)
    agent = Agent(echo(call("lookup")), tools=[lookup], conversation=Conversation("c", old), **bounds)
    agent.ask("warm")
    Counted.reads = 0
    result = agent.ask("more")
    reads = Counted.reads
    assert len(result.messages) == count + 8
    return reads


def test_an_ask_reads_no_more_messages_in_a_long_conversation(tmp_path):
    for bounds in ({"max_messages": 40}, {"max_chars": 200}):
        for mode in ("auto", "replay"):
            short, long = (
                reads_in_an_ask(count, recording=Recording(tmp_path / f"{count}.jsonl", mode), **bounds)
                for count in (200, 5000)
            )
            assert 0 < long < 1.5 * short


def test_a_results_messages_are_those_of_its_own_end():
    agent = Agent(ScriptedModel(["a", "b"]), system="Be brief.")
    first = agent.ask("one")
    agent.ask("two")
    agent.reset()
    assert [each.text for each in first.messages] == ["Be brief.", "one", "a"]
    assert first.messages is first.messages


def test_variables_are_gone_through_once_a_request():
    class Namespace(dict):
        scans = 0

        def items(self):
            self.scans += 1
            return super().items()

    def taking(kind):
        def use(value: kind):
            pass

        return Tool.from_function(use, name=kind.__name__)

    kinds = [type(f"Kind{number}", (), {}) for number in range(30)]
    namespace = Namespace({kind.__name__.lower(): kind() for kind in kinds})
    request = Agent(echo(), tools=list(map(taking, kinds)), namespace=namespace).request("Go")
    assert namespace.scans == 1
    assert [each.parameters["properties"]["value"]["enum"] for each in request.tools] == [
        [n] for n in namespace
    ]


def units_of(kinds):
    for number, (kind, size) in enumerate(kinds):
        calls = [ToolCall(f"{number}-{at}", "f") for at in range(kind - 1)]
        if kind == 0:
            yield [Message.user("q" * size)]
        else:
            results = (Message.tool(ToolResult(each.id, "f", "r" * size)) for each in calls)
            yield [Message.assistant("a" * size, calls), *results]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.sampled_from([0, 0, 2, 3]), st.integers(1, 40)), max_size=25),
    st.none() | st.integers(1, 30),
    st.none() | st.integers(1, 500),
)
def test_trimming_drops_what_going_through_the_units_in_order_would(kinds, most_messages, most_chars):
    units = list(units_of([(0, 5), *kinds]))
    everything = [message for unit in units for message in unit]
    question = next(each for each in reversed(everything) if each.role == "user")
    fixed = set(map(id, [everything[0], question, *everything[-2:]]))

    def over(messages):
        sizes = ((len(messages), most_messages), (sum(each.chars for each in messages), most_chars))
        return [
            -((most - size) // max(1, most // 4)) * max(1, most // 4) if most else 0 for size, most in sizes
        ]

    count, chars = over([*everything, trimming.NOTICE]) if max(over(everything)) > 0 else (0, 0)
    kept = []
    for unit in units:
        if (count > 0 or chars > 0) and fixed.isdisjoint(map(id, unit)):
            count, chars = count - len(unit), chars - sum(each.chars for each in unit)
        else:
            kept += unit
    branch = Conversation("c", everything).tree.branch()
    selection = trimming.select(branch, None, {}, trimming.Bounds(most_messages, most_chars))
    assert [each for each in selection.messages if each is not trimming.NOTICE] == kept
    assert selection.dropped == len(everything) - len(kept)
