"""Methods, objects, reloaded modules and other libraries' tools, in a real kernel."""

import pytest

from tests.support.kernel import Kernel
from tests.support.workbench import afresh

pytestmark = pytest.mark.slow

DESK = '''
import functools, pydantic
class Desk(pydantic.BaseModel):
    town: str
    def get_order(self, number: int):
        """Find an order."""
        return f"{self.town} {number}"
    @tool(approve=True)
    def refund(self, number: int): return "Refunded"
    @staticmethod
    def hours(): return "9 to 5"
    def _secret(self): ...
    @property
    def broken(self): raise OSError
    @functools.cached_property
    def costly(self): raise OSError
desk = Desk(town="Ayr")
'''


@pytest.fixture(scope="module")
def shared():
    with Kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(shared):
    afresh(shared).run("state.tools.remove(*state.tools.names)\n" + DESK).check()
    yield shared
    shared.run("for name in ('desk', 'refund', 'other'): globals().pop(name, None)")


def tools(kernel, line):
    return kernel.run(f"%agent tools {line}").check().text.strip().removeprefix("Tools: ")


def heard(kernel, line, flags=""):
    return kernel.run(f"%%agent --no-wait {flags}\n{line}").check().text


@pytest.mark.parametrize("name", ["desk", "desk.get_order"])
def test_a_method_follows_its_variable(kernel, name):
    assert tools(kernel, f"add {name}") == (
        "get_order, hours, refund (ask)" if name == "desk" else "get_order"
    )
    assert "Heard: Ayr 1" in heard(kernel, 'get_order {"number": 1}')
    kernel.run('desk = Desk(town="Oban")')
    assert "Heard: Oban 1" in heard(kernel, 'get_order {"number": 1}')
    kernel.run(DESK.replace("number: int):\n", "number: int, rush: bool):\n"))
    assert "rush: this parameter is required" in heard(kernel, 'get_order {"number": 1}')
    kernel.run("del desk")
    assert kernel.run("%agent tools").text.startswith("No tools")


def test_one_method_can_be_removed_put_back_or_chosen_for_a_cell(kernel):
    assert "Heard: 9 to 5" in heard(kernel, "hours {}", "-t desk.hours")
    assert tools(kernel, "add desk.hours desk") == "get_order, hours, refund (ask)"
    assert tools(kernel, "remove refund desk.hours") == "get_order"
    kernel.run('desk = Desk(town="Oban")')
    assert tools(kernel, "add desk.hours") == "get_order, hours"
    assert tools(kernel, "remove desk") == "none"
    assert "Did you mean 'refund'?" in kernel.run("%agent tools add desk.refnd").error
    assert "no method 'town'" in kernel.run("%agent tools add desk.town").error


def test_a_methods_guard_outlasts_a_new_class_and_a_clash_of_names(kernel):
    tools(kernel, "add desk")
    kernel.run(DESK.replace("    @tool(approve=True)\n", ""))
    assert tools(kernel, "deny hours") == "get_order, hours (deny), refund (ask)"
    kernel.run("@tool\ndef hours(): ...")
    assert "desk_hours (deny)" in tools(kernel, "allow hours")
    assert "does not allow desk_hours" in heard(kernel, "desk_hours {}")
    kernel.run("del hours\n" + DESK.replace("@tool(approve=True)", "@tool"))
    assert tools(kernel, "allow desk.hours") == "get_order, hours, refund"


def test_a_function_whose_name_comes_to_hold_data_is_dropped(kernel):
    kernel.run("@tool\ndef other(): return desk")
    kernel.run("other = other()")
    assert kernel.run("%agent tools").text.startswith("No tools")


MODULE = """
import dataclasses
from nbagent import tool
@dataclasses.dataclass
class Parcel:
    kilos: int
def quote(count: int = 1, *, rush: bool = False):
    "Old."
def post(parcel: Parcel): ...
class Till:
    def total(self, count: int): ...
"""


@pytest.mark.parametrize(
    ("old", "new", "probe", "expected"),
    [
        ('"Old."', '"New."', "offered['quote'].description", "New."),
        ("count: int = 1", "count: int = 2", "of('quote')['count']['default']", 2),
        ("count: int = 1", "count: float = 1", "of('quote')['count']['type']", "number"),
        ("rush: bool = False", "by: int = 0", "of('quote')['by']", {"type": "integer", "default": 0}),
        ("kilos: int", "grams: int", "of('post')['parcel']['required']", ["grams"]),
        ("self, count: int", "self, count: str", "of('total')['count']", {"type": "string"}),
        ("    def total", "    def new(self): ...\n    def total", "'new' in offered", True),
        ("    def total", "    @tool(approve=True)\n    def total", "offered['total'].approve", True),
    ],
)
def test_tools_follow_autoreload(kernel, request, old, new, probe, expected):
    name = f"pricing{request.node.callspec.indices['old']}"
    kernel.run(f"open('{name}.py', 'w').write({MODULE!r})\nimport importlib; importlib.invalidate_caches()")
    kernel.run("%load_ext autoreload\n%autoreload 2").check()
    kernel.run(f"from {name} import quote, post, Till\ntill = Till()").check()
    tools(kernel, "add quote post till")
    kernel.run(
        f"open('{name}.py', 'w').write({MODULE.replace(old, new)!r})\nos.utime('{name}.py', (2e9, 2e9))"
    )
    kernel.run(
        "offered = state.settings().tools\nof = lambda name: offered[name].schema['properties']"
    ).check()
    kernel.run("%autoreload 0")
    assert kernel.eval(probe) == expected


def test_other_libraries_tools_are_registered_by_their_variables(kernel):
    pytest.importorskip("langchain_core")
    pytest.importorskip("pydantic_ai")
    search = '@lc("Web Search")\ndef search(q: str):\n "S."\n return 1'
    kernel.run("from langchain_core.tools import tool as lc\n" + search).check()
    kernel.run("import pydantic_ai\nkit = pydantic_ai.FunctionToolset()").check()
    assert tools(kernel, "add search kit") == "Web_Search"
    kernel.run("@kit.tool_plain(requires_approval=True)\ndef wipe(): return 'Wiped'").check()
    kernel.run(search.replace("return 1", "return 2"))
    assert "Heard: 2" in heard(kernel, 'Web_Search {"q": "a"}')
    assert "Heard: Wiped" in kernel.run("%%agent\nwipe {}", answers=["y"]).check().text
    assert tools(kernel, "remove Web_Search") == "wipe (ask)"
    tools(kernel, "remove kit")
    kernel.run("listed = [search]")
    assert tools(kernel, "add wipe listed") == "wipe (ask), Web_Search"
    tools(kernel, "remove wipe listed")
    kernel.run("careful = tool(approve=True)(search)").check()
    assert tools(kernel, "add careful") == "Web_Search (ask)"
    tools(kernel, "remove careful")
    kernel.run("@tool(approve=True)\n" + search).check()
    kernel.run(search).check()
    assert tools(kernel, "remove careful") == "Web_Search (ask)"


def test_tab_completes_objects_and_their_methods(kernel):
    kernel.run("from IPython.core.completer import provisionalcompleter as allowed").check()
    for typed, expected in (("de", "desk"), ("desk.g", "desk.get_order")):
        line = f"%agent tools add {typed}"
        kernel.run(f"with allowed(): found = [*get_ipython().Completer.completions({line!r}, {len(line)})]")
        assert kernel.eval(f"[{line!r}[: each.start] + each.text for each in found]") == [
            f"%agent tools add {expected}"
        ]


def test_a_call_that_returns_a_changed_file_is_not_the_same_when_rerun(kernel):
    kernel.run("import nbagent\n@tool\ndef notes(): return ['Here', nbagent.File('notes.txt')]")
    kernel.run("open('notes.txt', 'w').write('one\\ntwo')")
    heard(kernel, "notes {}")
    assert kernel.eval("[each.name for each in nbagent.last().tool_calls[0].files]") == ["notes.txt"]
    assert kernel.run("%agent rerun").text.startswith("Call 1: same")
    kernel.run("open('notes.txt', 'w').write('one\\nsix')")
    rerun = kernel.run("%agent rerun")
    assert rerun.text.startswith("Call 1: changed") and "+six" in rerun.html
