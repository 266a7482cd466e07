"""Plotly and Altair charts, progress bars and widgets from tools, in a real kernel."""

import nbformat
import pytest

from nbagent.tools.previews.charts import PLOTLY, VEGA_LITE
from tests.support.data_work import CHARTS, TABLES, WITH_PYTHON, python, told
from tests.support.echo import calling
from tests.support.markup import Page
from tests.support.notebook import SETUP
from tests.support.offline import nbval, offline_variables
from tests.support.recordings import command, write_notebook

pytestmark = pytest.mark.slow
KINDS = {"plotly": PLOTLY, "altair": VEGA_LITE}
each_library = pytest.mark.parametrize("library", KINDS)


@pytest.fixture
def nb(nb):
    nb.run(f"{CHARTS}\n{WITH_PYTHON}\nimport nbagent").check()
    return nb


def drawing(library, options="", **args):
    return calling(("draw", {"library": library, **args}), options=options)


def charts(cell):
    bundles = (each.get("data", {}) for each in cell.outputs)
    return [each for each in bundles if each.keys() & KINDS.values()]


def pictures(nb):
    return nb.eval("len(model.requests[-1].messages[-1].added_images)")


@each_library
@pytest.mark.parametrize(
    "code", ["c", "c.show()", "display(c)", "c.show()\nc", "print(1)\nc", "{'chart': c}", "c.show()\n1 / 0"]
)
def test_a_chart_is_one_output_of_data_however_code_shows_it(nb, library, code):
    cell = nb.run(python(f"c = {library}_bars()\n{code}")).check()
    (chart,) = charts(cell)
    assert "Oslo" in str(chart[KINDS[library]]) and "text/html" not in chart
    assert "It drew 1 chart" in cell.html and "<script" not in cell.html


def test_the_model_gets_a_summary_of_a_plotly_chart_and_a_picture_of_an_altair_one(nb):
    nb.run(drawing("plotly")).check()
    summary = "title: Sales\nx axis: city\ny axis: total\n"
    assert told(nb).endswith(f"{summary}bar trace: x 3 values: Oslo, Lima, Pune; y 3 values, 20 to 4711")
    assert pictures(nb) == 0
    cell = nb.run(drawing("altair")).check()
    assert "y is total, from 3 values, 20 to 4711" in told(nb)
    assert pictures(nb) == 1 and "image/png" in charts(cell)[0]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("px.imshow([[1, 2], [3, 4]])", "z 4 values, 1 to 4"),
        ("px.pie(sales, names='city', values='total')", "labels 3 values: Oslo, Lima, Pune; values 3"),
        ("px.line(x=pd.date_range('2024', periods=40), y=[None, *range(39)])", "y 40 values, 0 to 38"),
        ("px.scatter(x=range(30), y=range(30), color=[*map(str, range(30))])", "more"),
        ("altair_bars() | altair_bars().mark_line()", "line mark: x is city, from 3 values"),
        ("altair_bars().encode(y='count()').facet('city')", "y is count()"),
    ],
)
def test_a_summary_gives_traces_and_ranges(nb, code, said):
    nb.run(python(code)).check()
    assert said in nb.eval("nbagent.last().tool_calls[0].addition")


@each_library
def test_schemas_only_shows_the_chart_and_sends_none_of_it(nb, library):
    for prompt in (
        drawing(library, "--schemas-only"),
        python(f"{library}_bars().show()", options="--schemas-only"),
    ):
        assert len(charts(nb.run(prompt).check())) == 1
        assert told(nb).endswith("chart (values withheld)") and "Oslo" not in told(nb) and not pictures(nb)


@each_library
def test_a_private_runs_chart_stays_out_of_the_notebook_and_is_in_the_result(nb, library):
    for prompt in (drawing(library, "--private"), python(f"{library}_bars().show()", options="--private")):
        cell = nb.run(prompt).check()
        assert not charts(cell) and nb.eval("len(nbagent.last().tool_calls[0].charts)") == 1
        assert not charts(nb.run("nbagent.last()").check())


def test_a_hook_that_replaces_a_result_keeps_the_chart_from_the_model(nb):
    hooks = "nbagent.Hooks(after_tool=lambda record, context: 'Hidden')"
    nb.run(f"""Agent(model, tools=[draw], hooks={hooks}).run('call draw {{"library": "altair"}}');""").check()
    assert (told(nb), pictures(nb)) == ("Hidden", 0)


def test_a_result_that_python_displays_and_a_call_that_is_run_again_show_their_charts(nb):
    nb.run(drawing("plotly")).check()
    assert [len(charts(nb.run(source).check())) for source in ("nbagent.last()", "%agent rerun")] == [1, 1]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (
            "alt.Chart(pd.DataFrame({'a': range(6000)})).mark_tick().encode(x='a')",
            "Aggregate its data first.",
        ),
        ("display(alt.Chart(pd.DataFrame({'a': range(6000)})).mark_tick())", "Aggregate its data first."),
        ("alt.Chart(sales).mark_bar().encode(x='town')", 'field "town"'),
        ("px.scatter(y=pd.Series(range(10**6)) / 7)", "too large to keep"),
    ],
)
def test_a_chart_that_cannot_be_shown_is_explained_to_the_person_and_the_model(nb, code, said):
    cell = nb.run(python(code)).check()
    assert not charts(cell) and said in told(nb)
    assert said in Page(cell.html.partition("</summary>")[0]).text


def test_with_schemas_only_the_model_does_not_get_a_librarys_reason(nb):
    nb.run(python("alt.Chart(sales).mark_bar().encode(x=sales.city[0])", options="--schemas-only")).check()
    assert "could not be drawn" in told(nb) and "Oslo" not in told(nb)


def test_a_models_words_make_no_link_in_a_chart_and_formatting_stays(nb):
    plain = '<b>1 < 2</b><br><span style="color:#f00">red</span>'
    cell = nb.run(drawing("plotly", title=f'{plain}<A href="x">a</A><span style="fill:url(x)">')).check()
    title = charts(cell)[0][PLOTLY]["layout"]["title"]["text"]
    assert title == f'{plain}&lt;A href="x">a&lt;/A>&lt;span style="fill:url(x)">'
    cell = nb.run(python("altair_bars().properties(usermeta={'embedOptions': {'sourceHeader': '<b>'}})"))
    assert "usermeta" not in charts(cell)[0][VEGA_LITE]


@pytest.mark.parametrize("module", ["tqdm", "tqdm.auto"])
def test_progress_bars_flood_neither_the_row_nor_the_model(nb, module):
    code = f"""from {module} import tqdm
print("Start")
for _ in tqdm(range(3), mininterval=0):
    for _ in tqdm(range(300), mininterval=0, miniters=1, leave=False):
        pass
print("End")"""
    cell = nb.run(python(code)).check()
    assert nb.eval("nbagent.last().tool_calls[0].output").startswith("Start\nEnd")
    printed = nb.eval("nbagent.last().tool_calls[0].printed")
    assert printed.startswith("Start\nEnd\n") and printed.count("\n") <= 3
    assert ("3/3" in printed) == (module == "tqdm")
    assert len(cell.outputs) == 1 and len(told(nb)) < 400


def test_a_tools_widgets_are_counted_in_its_row(nb):
    cell = nb.run(python("import ipywidgets\nfor _ in range(3): display(ipywidgets.IntSlider())")).check()
    assert len(cell.outputs) == 1 and "It showed 3 widgets" in cell.html


def test_a_recorded_analysis_passes_strict_nbval_also_as_saved_before_charts_were_shown(tmp_path):
    shown = python("plotly_bars().show()\naltair_bars().show()", "customers = customers.dropna()")
    cells = [SETUP, "%agent recording r.jsonl", f"{TABLES}{CHARTS}{WITH_PYTHON}", shown]
    cells += [drawing("plotly"), drawing("altair"), "%agent undo --variables"]
    cells += [python("customers['town']", "__import__('warnings').warn('Old')")]
    path = write_notebook(tmp_path / "new.ipynb", *cells)
    recorded = command(tmp_path, "nbagent", "record", path)
    assert recorded.returncode == 0, recorded.stdout

    notebook = nbformat.read(path, 4)
    assert [len(charts(cell)) for cell in notebook.cells[3:6]] == [2, 1, 1]
    for cell in notebook.cells[3:5]:
        del cell.outputs[1:]
    nbformat.write(notebook, path)
    status, output = nbval(tmp_path, path.name, offline_variables(tmp_path))
    assert status == 0 and "8 passed" in output, output
