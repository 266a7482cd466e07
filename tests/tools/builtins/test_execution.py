import sys

import pandas as pd
import pytest

from nbagent import Agent
from nbagent.testing import ScriptedModel, call
from nbagent.tools.builtins import python
from tests.support.kernel import Kernel
from tests.support.tool_use import agent_calling


def run(code, namespace=None, **options):
    agent = agent_calling(python(approve=False), "python", {"code": code}, namespace=namespace, **options)
    return agent.run("Go.").tool_calls[0]


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("1 + 1", "2"),
        ("x = 1", "(no output)"),
        ("import sys\nprint('a')\nprint('b', file=sys.stderr)\n[1]", "a\nb\n[1]"),
        ("import asyncio\nx = await asyncio.sleep(0, 4)\nawait asyncio.sleep(0, x + 1)", "5"),
        ("def f(a: int): pass\nf.__annotations__['a'] is int", "true"),
    ],
)
def test_the_model_gets_output_and_the_last_value(code, output):
    assert run(code).output == output


def test_code_works_on_the_callers_variables_and_a_table_keeps_its_identity():
    namespace = {"df": pd.DataFrame({"a": range(100)})}
    record = run("total = df.a.sum()\ndf", namespace)
    assert namespace["total"] == 4950
    assert record.value is namespace["df"]
    assert record.handle


def test_in_a_script_variables_last_from_call_to_call():
    script = [call("python", code="x = 20"), call("python", code="x + 1"), "done"]
    assert Agent(ScriptedModel(script), tools=[python(approve=False)]).run("Go.").tool_calls[1].output == "21"


def test_an_error_gives_the_output_so_far_and_only_the_codes_own_frames(capsys):
    streams = (sys.stdout, sys.stderr)
    record = run("print('before')\n1 / 0")
    assert record.is_error
    assert "before\nTraceback" in record.output
    assert "1 / 0" in record.output
    assert "execution.py" not in record.output
    assert capsys.readouterr().out == "before\n"
    assert (sys.stdout, sys.stderr) == streams


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("1 +", "SyntaxError"),
        ("exit(3)", "SystemExit: 3"),
        ("import asyncio\nexit(await asyncio.sleep(0))", "exit"),
    ],
)
def test_broken_or_exiting_code_is_a_failed_result(code, error):
    record = run(code)
    assert record.is_error
    assert error in record.output


def test_a_flood_of_output_keeps_its_start_and_end():
    output = run("for n in range(50_000): print(n)").output
    assert output.startswith("0\n1\n")
    assert output.endswith("49999")
    assert "characters cut" in output
    assert len(output) < 13_000


@pytest.mark.parametrize("code", ["df", "print(df)", "int(df.who[0])"])
def test_schemas_only_holds_back_tables_prints_and_error_messages(code):
    namespace = {"df": pd.DataFrame({"who": ["SECRET"]})}
    assert "SECRET" in run(code, namespace).output
    assert "SECRET" not in run(code, namespace, schemas_only=True).output


@pytest.mark.parametrize(
    ("args", "output"), [({}, "xs: list, 2 items"), ({"names": ["xs"]}, "xs: list, 2 items = [1, 2]")]
)
def test_variables_are_listed_and_described(args, output):
    result = agent_calling("variables", "variables", args, namespace={"xs": [1, 2], "sys": sys}).run("Go.")
    assert result.tool_calls[0].output == output


@pytest.fixture(scope="module")
def kernel():
    with Kernel() as kernel:
        kernel.run("%load_ext nbagent").check()
        kernel.run(
            "from nbagent import Agent\n"
            "from nbagent.testing import ScriptedModel, call\n"
            "from nbagent.tools.builtins import python\n"
            "def run(code):\n"
            "    model = ScriptedModel([call('python', code=code), 'done'])\n"
            "    record = Agent(model, tools=[python(approve=False)]).run('Go.').tool_calls[0]\n"
            "    return record.output, record.printed, len(record.images)\n"
            "mine = 20"
        ).check()
        yield kernel


def test_in_a_kernel_code_shares_variables_and_the_trace_sees_its_prints(kernel):
    assert kernel.eval("""run("yours = mine + 1; print('hi'); display([1]); yours")""") == [
        "hi\n[1]\n21",
        "hi\n",
        0,
    ]
    assert kernel.eval("yours") == 21
    assert kernel.eval("run('!echo magic')")[0].strip() == "magic"


@pytest.mark.parametrize("last", ["plt.show()", "fig", "ax", "ax.plot([2])"])
def test_in_a_kernel_a_figure_reaches_the_model_once(kernel, last):
    code = f"import matplotlib.pyplot as plt\nfig, ax = plt.subplots()\nax.plot([1, 2])\n{last}"
    kernel.run(f"outcome = run({code!r})").check()
    assert kernel.eval("outcome")[2] == 1


def test_exit_does_not_end_the_kernel(kernel):
    cell = kernel.run("outcome = run('exit()')").check()
    assert cell.payloads == []
    assert "SystemExit" in kernel.eval("outcome")[0]


class Box:
    size = 7


def in_turn(*calls, tools):
    agent = Agent(ScriptedModel([*calls, "Done."]), tools=[python(approve=False), *tools])
    return agent, agent.ask("Go.").tool_calls


def test_in_a_script_other_tools_take_the_variables_that_code_made_until_a_reset():
    def count(frame: pd.DataFrame):
        return len(frame)

    make = call("python", code="import pandas\ndf = pandas.DataFrame({'a': [1, 2]})")
    agent, records = in_turn(make, call("count", frame="df"), tools=[count])
    assert records[1].value == 2
    agent.reset()
    assert "enum" not in agent.request("Again").tools[1].parameters["properties"]["frame"]


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("box = @result_1\nbox.size + (@result_1).size", "14"),
        ("[each.size for each in [@result_1]][0] if @result_1 else 0", "7"),
        ("'see @result_1'", "see @result_1"),
        ("import numpy\nresult_1 = a = numpy.ones(2, int)\nint(a @result_1)", "2"),
        ("@result_9", "@result_9 is not in memory"),
    ],
)
def test_code_reaches_a_handle_and_leaves_no_variable_behind(code, output):
    def box():
        return Box()

    names = call("python", code="[name for name in globals() if name.endswith('_result_1')]")
    _, records = in_turn(call("box"), call("python", code=code), names, tools=[box])
    assert output in records[1].output and records[2].value == []
