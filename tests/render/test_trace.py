"""The static output of a run, as text and as HTML."""

import dataclasses
import subprocess
import sys

import pytest

from nbagent.messages import Image, Message, Opaque, Reasoning, Text, ToolCall
from nbagent.render import displays, elements, formats
from nbagent.render.html import trace
from nbagent.render.outputs import output
from nbagent.render.text import transcript
from nbagent.render.usage import totals, usage_line
from nbagent.results import Note, Pending, RunResult, ToolRecord, Turn
from nbagent.usage import Usage
from tests.support.markup import Page, assert_inert, assert_no_control_codes, hostile


def turn(*parts, cost=0.01, **fields):
    parts = tuple(Text(part) if isinstance(part, str) else part for part in parts)
    return Turn(Message("assistant", parts), Usage(100, 10, cost=cost), fields.pop("model", "a:b"), **fields)


def record(name="add", args=None, output="5", **fields):
    return ToolRecord(
        "id", name, {"a": 2, "b": 3} if args is None else args, output=output, **{"state": "ok", **fields}
    )


def run(*steps, text="Five.", **fields):
    steps = [*steps, turn(text)] if text else list(steps)
    return RunResult(text=text, steps=steps, **{"status": "done", "model": "a:b", **fields})


def words(result):
    return Page(trace(result)).text


def test_the_transcript_holds_calls_results_approvals_and_the_answer():
    result = run(
        Note("Filled in {df}.", stable=True),
        turn("Let me add."),
        record(approval="approved"),
        record("div", {"by": "zero"}, "Boom\nagain", state="error"),
        record("drop", {}, "No.", state="denied", approval="denied"),
        record("add", {}, "Not JSON", arguments='{"a": ', state="error"),
    )
    assert transcript(result).splitlines() == [
        "· Filled in {df}.",
        "Let me add.",
        "→ add(a=2, b=3)",
        "← [approved] 5",
        '→ div(by="zero")',
        "← [error] Boom",
        "  again",
        "→ drop()",
        "← [denied] No.",
        '→ add({"a":)',
        "← [error] Not JSON",
        "Five.",
    ]


def test_the_transcript_ignores_what_varies_between_runs():
    first = run(turn(), record(output="<Thing at 0x7f0011223344>"))
    second = run(
        Note("Retried"),
        turn("Refused", kind="dropped"),
        turn("Summary", kind="summary"),
        turn(Reasoning("Hm"), cost=9, replayed=True, seconds=3),
        dataclasses.replace(
            record(output="<Thing at 0x55aa11223344>", seconds=2, printed="3 it/s"), id="other"
        ),
        seconds=8,
    )
    assert transcript(first) == transcript(second)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: run(record(output="a" * 9000 + x + "a" * 9000)),
        lambda x: run(record(args={"q": "a" * 9000 + x})),
        lambda x: run(*[record()] * 500, record(output=x), *[record()] * 500),
        lambda x: run(record(nested=run(record(output=x)))),
    ],
    ids=["result", "argument", "middle step", "nested"],
)
def test_a_change_in_what_was_cut_still_changes_the_transcript(make):
    assert transcript(make("x")) != transcript(make("y"))
    assert len(transcript(make("x"))) < 4000


def test_the_transcript_holds_a_long_answer_whole():
    assert transcript(run(text="word " * 100_000 + "end")) == "word " * 100_000 + "end"


@pytest.mark.parametrize("view", [transcript, words])
def test_the_answer_shows_once_however_it_was_made(view):
    search = Opaque({}, "web_search", "tea")
    paused = RunResult(
        "One two. Three.", status="done", steps=[turn("One ", "two. ", search), turn("Three.")]
    )
    assert [view(paused).count(piece) for piece in ("One two.", "Three.", "web_search")] == [1, 1, 1]
    rewritten = RunResult("By a hook.", status="done", steps=[turn("By the model.")])
    assert view(rewritten).count("By a hook.") == 1


def test_steps_show_in_order_with_only_plots_open():
    result = run(
        Note("A note"),
        turn("Earlier talk", kind="summary"),
        turn("Cut off", kind="dropped"),
        turn(Reasoning("Pondering"), Opaque({"x": "unnamed"}), Opaque({}, "web_search", "tea"), "Adding"),
        record(
            printed="Working", traceback="Line 3", handle="_r1", seconds=0.25, nested=run(record("inner"))
        ),
        record("plot", displays=[{"image/png": "AAAA"}], images=(Image("AAAA"), Image("BBBB"))),
    )
    page = Page(output(html=trace(result))[0]["text/html"])
    order = [
        "A note",
        "Earlier talk",
        "Pondering",
        "web_search",
        "Adding",
        "250 ms",
        "inner",
        "Working",
        "_r1",
        "Line 3",
    ]
    places = [page.text.index(piece) for piece in (*order, "Five.", "(dropped)")]
    assert places == sorted(places)
    assert "Cut off" not in page.text
    assert "unnamed" not in page.text
    assert [image["src"][-4:] for image in page.all("img")] == ["AAAA", "BBBB"]
    assert sum("open" in box for box in page.all("details")) == 1
    assert "nbagent" in page.elements[0][1]["class"].split()


def test_a_typed_answer_shows_as_json_and_not_as_markdown():
    assert '{"a": "*x*"}' in words(run(text='{"a": "*x*"}', output={"a": "*x*"}))


@pytest.mark.parametrize("view", [transcript, words])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"status": "incomplete", "limit": "max_turns"}, "Incomplete: stopped at the max_turns limit"),
        ({"status": "failed", "error": "No key"}, "Failed: No key"),
        ({"status": "interrupted"}, "Interrupted."),
    ],
)
def test_a_run_that_is_not_done_says_why(view, fields, expected):
    assert expected in view(run(**fields))


def test_a_pending_run_shows_the_whole_call_and_what_to_type():
    code = "x = 1; " * 3000 + "drop_everything(); " + "y = 2; " * 3000
    call = ToolCall("id", "python", f'{{"code": "{code}"}}')
    shown = words(run(text="", status="pending", pending=Pending("p", "approval", call, "May it run?")))
    assert code in shown
    assert all(piece in shown for piece in ("May it run?", "%agent approve", "%agent deny [REASON]"))
    question = run(
        text="", status="pending", pending=Pending("p", "question", ToolCall("id", "ask"), "Which?")
    )
    assert "Which?\nGo on with %agent answer TEXT." in transcript(question)


def everywhere(text, **fields):
    """A run with `text` in each place that a private run must hide."""
    bundles = [
        {kind: text} for kind in ("text/html", "text/markdown", "text/plain", "text/latex", "image/png")
    ]
    call = record(
        "lookup",
        {text: text, "short": text[:60]},
        text,
        printed=text,
        traceback=text,
        displays=bundles,
        images=(Image(text, text),),
        nested=run(turn(text), record("inner", {"q": text}, text), text=text),
    )
    steps = [turn(text, kind="summary"), turn(Reasoning(text), Opaque({}, "web_search", text), text), call]
    pending = Pending("p", "approval", ToolCall("id", "lookup", '{"q": "SECRET"}'), text)
    return run(*steps, error=text, pending=pending, messages=[Message.user(text)], **fields)


@pytest.mark.parametrize("view", [transcript, trace])
@pytest.mark.parametrize("status", ["done", "failed", "pending"])
def test_a_private_run_keeps_only_tool_names_and_the_answer(view, status):
    assert "SECRET" in view(everywhere("SECRET", status=status))
    shown = view(everywhere("SECRET", status=status, private=True))
    assert "SECRET" not in shown
    assert all(piece in shown for piece in ("lookup", "inner", "Five."))


@pytest.mark.parametrize("status", ["failed", "pending"])
def test_markup_and_escapes_stay_text_in_every_place(status):
    text = hostile() + "\ud800"
    result = everywhere(text, status=status, model=text)
    result.steps += [
        Note(text, "warning", True),
        record(text, handle=text, approval=text),
        turn(model=text, kind=text),
    ]
    assert_inert(trace(result))
    assert_no_control_codes(transcript(result) + usage_line(result))
    assert "\\x1b[2J" in transcript(result)
    usage = totals([(text, text, text, Usage(), False, 1)])
    assert_inert(usage.html)
    assert_no_control_codes(usage.text + usage.terminal)


def test_a_2000_turn_run_stays_small_and_keeps_both_ends():
    steps = [
        step
        for n in range(2000)
        for step in (turn(), record(output=f"<{n}>", state="error" if n == 999 else "ok"))
    ]
    page = trace(run(*steps))
    assert len(page) < 300_000
    assert all(
        piece in Page(page).text for piece in ("<0>", "<1999>", "1 of them failed", "200,100", "Five.")
    )


def test_huge_values_and_many_pictures_give_a_bounded_page():
    huge = "<&>" * 1_000_000
    heavy = record(
        args={"q": huge}, output=huge, printed=huge, traceback=huge, displays=[{"text/html": huge}]
    )
    assert len(trace(run(*[heavy] * 100))) < 2_500_000
    pictures = record(displays=[{"image/png": "A" * 1_000_000}] * 5)
    assert 5_000_000 < len(trace(run(*[pictures] * 30))) < 13_000_000


def test_usage_says_what_is_unknown_and_separates_replayed_from_spent():
    assert usage_line(run(turn(), record(), seconds=1.5)) == (
        "a:b · 2 turns · 1 tool call · 200 tokens in, 20 out · $0.0200 · 1.5 s"
    )
    assert "cost unknown" in words(run(turn(cost=None)))
    mixed = words(run(turn(cost=0.5, replayed=True)))
    assert all(
        piece in mixed
        for piece in ("$0.0100 spent", "1 of 2 replayed", "Replayed10010$0.5000", "Spent10010$0.0100")
    )
    assert usage_line(run(turn(replayed=True), text="")).endswith("nothing spent · <1 ms · replayed")


def test_totals_add_up_by_model_and_conversation():
    def rows(replayed):
        return [
            ("a:b", "main", None, Usage(1000, 5, 7, cost=0.5), replayed, 2),
            ("c:d", "main", None, Usage(1, 1), False, 1),
        ]

    assert totals(rows(True)).text == totals(rows(False)).text
    assert totals(rows(True)).text.splitlines() == [
        "Model  Turns  Tokens in  Tokens out",
        "-----  -----  ---------  ----------",
        "a:b        2      1,000           5",
        "c:d        1          1           1",
        "Total      3      1,001           6",
        "",
        "Conversation  Turns  Tokens in  Tokens out",
        "------------  -----  ---------  ----------",
        "main              3      1,001           6",
    ]
    lines = [line.split() for line in totals(rows(True)).terminal.splitlines()]
    assert (lines[2][-3:], lines[3][-3:]) == (["$0", "2", "$0.5000"], ["unknown", "0", "$0"])
    assert "No model" in totals([]).text


def test_a_tools_html_keeps_tables_and_plain_styles():
    source = '<style>td{}</style><table id="t"><tr><td colspan=2 style="color:red;position:fixed">1</table>'
    page = Page(displays.display({"text/html": source}))
    assert (page.text, page.all("td")) == ("1", [{"colspan": "2", "style": "color:red"}])


def test_html_that_is_only_a_script_falls_back_to_its_text():
    assert "A chart" in displays.display(
        {"text/html": "<div><script>x</script></div>", "text/plain": "A chart"}
    )


def test_a_progress_bar_shows_its_last_state():
    assert displays.printed("start\r\n\r10%\r\x1b[32m100%\x1b[0m\r\nend\n") == "start\n100%\nend"


def test_a_standalone_page_forbids_scripts_and_requests():
    page = Page(elements.page("</title><script>", "<p>x</p>"))
    assert page.all("script") == []
    assert any(meta.get("content", "").startswith("default-src 'none'") for meta in page.all("meta"))


def test_formats_round_sensibly():
    assert [formats.duration(s) for s in (0, 0.9999, 59.99, 3725)] == [
        "<1 ms",
        "1.0 s",
        "1 min 0 s",
        "1 h 2 min",
    ]
    assert [formats.cost(c) for c in (None, 0, 1e-7, 1234.5)] == ["unknown", "$0", "<$0.0001", "$1,234.50"]
    assert formats.text_table(["a", "b"], [["日本", 1]]).splitlines() == ["a     b", "----  -", "日本  1"]


def test_importing_the_renderers_loads_no_parser():
    slow = {"markdown_it", "pygments", "nh3", "IPython"}
    code = f"import sys, nbagent.render.live; print({slow} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_run_that_is_still_going_is_marked_unfinished():
    assert "unfinished" in words(run(record(), text="", status="running"))


def test_the_retries_before_a_failure_are_folded_and_earlier_ones_are_not():
    retries = [Note(f"Request {number} failed", "retry") for number in range(3)]
    result = run(retries[0], record(), *retries[1:], Note("Last"), text="", status="failed", error="Down")
    before, folded = trace(result).split("Retried 2 times")
    assert "Request 0" in before and "Request 1" not in before
    assert Page(folded.split("</details>")[0]).text == "Request 1 failedRequest 2 failed"
