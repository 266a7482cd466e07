"""Attachments are handled, counted, trimmed, saved, recorded and withheld like the rest."""

import json
import logging
import shutil
from pathlib import Path

import pandas
import pytest

from nbagent import Agent, File, FileError, Hooks, Recording
from nbagent.errors import ReplayError
from nbagent.history import handles
from nbagent.testing import ScriptedModel, call
from nbagent.tools import builtins
from tests.support import files, server

pytestmark = pytest.mark.usefixtures("folder")

SAMPLES = Path(__file__).parents[1] / "samples"


def total(table: pandas.DataFrame) -> float:
    """Sum the amounts."""
    return float(table.amount.sum())


def get(path: str) -> File:
    """Get a file."""
    return File(path)


def agent_of(*replies, **settings):
    return Agent(ScriptedModel(list(replies) or (lambda _: "ok")), **settings)


def sent(agent):
    return "\n".join(message.text for message in agent.model.requests[-1].messages)


def orders(amount):
    return File(f"id,amount\n1,{amount}\n".encode(), "orders.csv")


def version(path):
    return json.loads(Path(path).read_text("utf-8-sig").splitlines()[0])["version"]


def test_a_large_table_goes_as_a_preview_and_a_tool_gets_all_of_it():
    agent = agent_of(call("total", table="@file_big"), "ok", tools=[total])
    result = agent.run("Sum", files=[File(b"id,amount\n" + b"7,2\n" * 50_000, "big.csv")])
    assert result.tool_calls[0].value == 100_000 and len(sent(agent)) < 2000


def test_files_of_one_name_keep_a_handle_each():
    sums = [call("total", table=f"@file_orders{suffix}") for suffix in ("", "_2", "_3", "_4")]
    agent = agent_of("ok", call("get", path="orders.csv"), sums, "ok", tools=[total, get])
    agent.ask("Last year", files=[orders(1)])
    result = agent.ask("This year", files=[orders(2), orders(3), orders(1)])
    assert [each.value for each in result.tool_calls[1:]] == [1, 2, 3, 24.75]
    assert list(result.tool_calls[0].files[0].tables) == ["@file_orders_4"]
    assert 'pass "@file_orders_4"' in sent(agent) and "@file_orders_5" not in sent(agent)


def test_what_a_tool_does_to_a_table_does_not_reach_the_next_run():
    def spoil(table: pandas.DataFrame) -> int:
        table.loc[0, "id"] += 1
        return int(table.id[0])

    file = File("orders.csv")
    for _ in range(2):
        result = agent_of(call("spoil", table="@file_orders"), "ok", tools=[spoil]).run("Go", files=[file])
        assert result.tool_calls[0].value == 2


def test_the_tables_in_memory_are_bounded_also_on_abandoned_branches(monkeypatch):
    monkeypatch.setattr(handles, "MOST_BYTES", 2 * orders(1).part().table_bytes)
    agent, prompts = agent_of(), []
    for amount in range(5):
        agent.ask("Look", files=[orders(amount)])
        prompts.append(agent.conversation.messages[0])
        agent.conversation.undo()
    assert [bool(each.files[0].tables) for each in prompts] == [False, False, False, True, True]


def test_a_tool_may_return_several_files():
    def both() -> list:
        return [File("report.pdf"), File("dot.png")]

    agent = agent_of(call("both"), "ok", tools=[both])
    assert len(agent.run("Go").tool_calls[0].images) == 1 and "Costs fell." in sent(agent)


def test_a_hook_that_replaces_a_result_takes_its_file_away():
    hooks = Hooks(after_tool=lambda *_: "Not for you.")
    agent = agent_of(call("get", path="report.pdf"), "ok", tools=[get], hooks=hooks)
    agent.run("Go")
    assert "Not for you." in sent(agent) and "Revenue" not in sent(agent)


def test_read_file_opens_pdfs_and_workbooks_and_the_listing_says_so():
    reads = [call("read_file", path=name) for name in ("report.pdf", "book.xlsx", "locked.pdf")]
    agent = agent_of(call("list_files"), reads, "ok", tools=[builtins.files(".")])
    listing, *_, locked = agent.run("Go").tool_calls
    assert "PDFs" in listing.addition and "PDFs" not in listing.output
    assert "Costs fell." in sent(agent) and "@file_book_costs" in sent(agent)
    assert locked.is_error and "encrypted" in locked.output


def test_read_file_gives_a_long_pdf_in_pages_with_nothing_cut():
    lines = [f"Clause {number} " + "binds " * 20 for number in range(300)]
    Path("long.pdf").write_bytes(files.pdf(*("\n".join(lines[at : at + 50]) for at in range(0, 300, 50))))

    def read_on(request):
        _, goes_on, rest = request.messages[-1].text.partition("start_line=")
        if goes_on or len(request.messages) == 1:
            return call("read_file", path="long.pdf", start_line=int(rest.partition(".")[0] or 1))
        return "ok"

    agent = Agent(ScriptedModel(read_on), tools=[builtins.files(".")])
    assert len(agent.run("Read").tool_calls) > 1
    assert all(line.strip() in sent(agent) for line in lines)


# Counting and trimming


def test_a_files_text_is_counted():
    agent, file = agent_of(), File(b"word " * 2000, "a.txt")
    assert 10_000 <= agent.request("Hi", files=[file]).chars < 10_100
    assert agent.run("Hi", files=[file]).usage.prompt_tokens >= 2500


@pytest.mark.parametrize(
    ("limit", "said"), [({"max_chars": 5000}, "max_chars is"), ({"window": 1000}, "at most")]
)
def test_a_file_that_cannot_fit_is_refused_before_anything_is_sent(limit, said):
    agent = agent_of(**limit)
    with pytest.raises(FileError, match=f"a.txt: it is too large.*{said}"):
        agent.ask("Read", files=[File(b"word " * 2000, "a.txt")])
    assert (agent.model.requests, agent.conversation.count) == ([], 0)


def test_a_later_prompts_file_is_trimmed_with_it_and_its_table_can_still_be_used():
    agent = agent_of("1", "2", "3", call("total", table="@file_orders"), "ok", tools=[total], max_messages=5)
    agent.ask("First")
    agent.ask("Second", files=["report.pdf", "orders.csv"])
    agent.ask("Third")
    assert agent.ask("Fourth").tool_calls[0].value == 24.75 and "Revenue" not in sent(agent)


def test_a_first_document_that_crowds_out_the_rest_goes_with_a_note():
    agent = agent_of(max_chars=10_000)
    agent.ask("First", files=[File(b"word " * 1600, "a.txt"), "orders.csv"])
    assert not files.notes(agent.ask("Short")) and "word" in sent(agent)
    result = agent.ask("x" * 3000)
    assert "word" not in sent(agent) and "[a.txt was dropped" in sent(agent) and "Oslo" in sent(agent)
    assert [note.text.partition(" is left out")[0] for note in files.notes(result)] == ["The text of a.txt"]
    assert "word" in agent.conversation.messages[0].files[0].text


def test_a_smaller_first_document_outlasts_the_talk_about_it():
    agent = agent_of(max_chars=10_000)
    agent.ask("First", files=["report.pdf"])
    for _ in range(8):
        agent.ask("x" * 2000)
    assert "Earlier messages were dropped" in sent(agent) and "Revenue rose." in sent(agent)


# Saving


def test_attachments_are_saved_whole_and_a_table_comes_back_when_attached_again():
    agent = agent_of(call("get", path="study.ipynb"), "ok", tools=[get])
    agent.ask("Look", files=["report.pdf", "orders.csv", "dot.png"])
    agent.save("chat.jsonl")
    use = call("total", table="@file_orders")
    later = agent_of(use, "gone", use, "ok", tools=[total])
    later.load("chat.jsonl")
    assert later.conversation.messages == agent.conversation.messages
    assert later.conversation.messages[0].files[1].tables == {}
    assert later.ask("Sum").tool_calls[0].is_error
    assert later.ask("Sum", files=["orders.csv"]).tool_calls[0].value == 24.75


def test_the_sample_of_the_second_format_opens_whole():
    agent = agent_of()
    agent.load(SAMPLES / "conversations-v2.jsonl")
    prompt, _, result, *_ = agent.conversation.messages
    report, table = prompt.files
    assert (report.label, report.pages, report.data[:7]) == ("report.pdf (PDF, 2 pages)", 2, "JVBERi0")
    assert (table.loads[0][0], len(prompt.images)) == ("@file_orders", 1)
    assert result.results[0].files[0].text == "Café opens at nine."
    agent.ask("Next")
    assert all(each in sent(agent) for each in ("Costs fell.", "Lima", "Café"))


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: data + b'{"conversation": "def',
    ],
    ids=["plain", "windows", "utf-16", "torn"],
)
def test_autosaving_into_a_file_of_the_first_format_raises_its_version_and_loses_nothing(as_saved):
    path, old = Path("chat.jsonl"), agent_of()
    path.write_bytes(as_saved((SAMPLES / "conversations-v1.jsonl").read_bytes()))
    old.load(path)
    agent = agent_of()
    agent.save(path, auto=True)
    agent.ask("Read", conversation="new", files=["report.pdf"])
    later = agent_of()
    later.load(path)
    assert json.loads(path.read_text("utf-8-sig").split("}")[0] + "}")["version"] == 2
    assert later.conversations["new"].messages[0].files == (File("report.pdf").part(),)
    for id, each in old.conversations.items():
        assert later.conversations[id].messages == each.messages


def test_loading_leaves_a_file_of_the_first_format_alone_and_saving_migrates_it():
    path, agent = shutil.copy(SAMPLES / "conversations-v1.jsonl", "."), agent_of()
    agent.load(path)
    assert version(path) == 1
    agent.save(path)
    later = agent_of()
    later.load(path)
    assert version(path) == 2 and later.conversation.messages[:8] == agent.conversation.messages[:8]


# Recording


def recorded(mode, *replies, **settings):
    return agent_of(*replies, recording=Recording("rec.jsonl", mode=mode), **settings)


BIG = b"id,amount\n" + b"1,2\n" * 500
PAIRS = {
    "pdf": (files.pdf("One"), files.pdf("Two")),
    "png": (files.picture("red"), files.picture("blue")),
    "txt": (b"a" * 30_000 + b"1" + b"a" * 30_000, b"a" * 30_000 + b"2" + b"a" * 30_000),
    "csv": (BIG + b"1,3\n" + BIG[10:], BIG + b"1,4\n" + BIG[10:]),
    "xlsx": (files.workbook(A=[["a", "b"], [1, "NA"]]), files.workbook(A=[["a", "b"], [1, None]])),
    "ipynb": (files.notebook(), files.notebook().replace(b"12.375", b"12.376")),
}


@pytest.mark.parametrize("suffix", PAIRS)
@pytest.mark.parametrize("from_tool", [False, True])
def test_a_file_replays_and_another_of_the_same_name_does_not(suffix, from_tool):
    path, (one, other) = Path(f"same.{suffix}"), PAIRS[suffix]

    def ask(mode, *replies):
        return recorded(mode, *replies, tools=[get]).run("Read", files=[] if from_tool else [path]).text

    path.write_bytes(one)
    ask("record", *[call("get", path=path.name)] * from_tool, "Recorded.")
    assert ask("replay") == "Recorded."
    path.write_bytes(other)
    with pytest.raises(ReplayError):
        ask("replay")


def test_a_recording_holds_no_content_and_replays_from_another_folder():
    recorded("record", "Recorded.").run("Read", files=["report.pdf", "orders.csv"])
    assert not any(each in Path("rec.jsonl").read_text() for each in ("Revenue", "JVBER", "Oslo"))
    Path("moved").mkdir()
    Path("moved/orders.csv").write_bytes(files.ORDERS.replace("\n", "\r\n").encode())
    assert recorded("replay").run("Read", files=["report.pdf", "moved/orders.csv"]).text == "Recorded."


def test_the_answer_to_a_whole_file_is_not_replayed_for_its_schema():
    recorded("record", "Oslo leads.").run("Read", files=["orders.csv"])
    with pytest.raises(ReplayError):
        recorded("replay", schemas_only=True).run("Read", files=["orders.csv"])


def test_a_pdf_replays_without_the_servers_address():
    with server.Server(server.chat("Recorded.")) as served:
        agent = Agent("azure:m", base_url=served.url, api_key="key-for-this-test")
        agent.run("Read", files=["report.pdf"], recording=Recording("rec.jsonl", mode="record"))
    later = Agent("azure:m", recording=Recording("rec.jsonl", mode="replay"))
    assert later.run("Read", files=["report.pdf"]).text == "Recorded."


# Privacy


def test_a_private_run_sends_its_files_to_the_model_alone(caplog):
    caplog.set_level(logging.DEBUG, "nbagent")
    Path("orders.csv").write_text("city,amount\nOslo,1\nLima,2\nBern,Oslo?\n")
    events = []
    agent = recorded("record", call("get", path="my notes.txt"), "ok", tools=[get], on_event=events.append)
    agent.save("auto.jsonl", auto=True)
    result = agent.ask("Read", files=["report.pdf", "orders.csv"], private=True)
    assert all(each in sent(agent) for each in ("Revenue", "Oslo", "Café"))
    stored = [path.read_text() for path in Path().glob("*.jsonl")]
    left = " ".join([*stored, caplog.text, repr(events)])
    assert [each for each in ("Revenue", "Oslo", "Café", "report.pdf", "my notes") if each in left] == []
    assert any(note.text.startswith("A PDF goes as text") for note in files.notes(result))


@pytest.mark.parametrize("from_tool", [False, True])
def test_with_schemas_only_tables_and_notebooks_go_without_their_values(from_tool):
    Path("orders.csv").write_text("city,amount\nOslo,1\nLima,2\nBern,Oslo?\n")
    names = ["orders.csv", "book.xlsx", "study.ipynb"]
    calls = [[call("get", path=name) for name in names]] * from_tool
    agent = agent_of(*calls, "ok", tools=[get], schemas_only=True)
    agent.save("auto.jsonl", auto=True)
    agent.ask("Read", files=[] if from_tool else names)
    for text in (sent(agent), Path("auto.jsonl").read_text()):
        assert all(each in text for each in ("amount", "@file_book_sales", "report(orders)"))
        assert not any(each in text for each in ("Oslo", "Rent", "12.375"))


@pytest.mark.parametrize("name", ["report.pdf", "my notes.txt"])
def test_with_schemas_only_a_document_is_refused_or_withheld(name):
    agent = agent_of(call("get", path=name), "ok", tools=[get], schemas_only=True)
    for ask in (agent.run, agent.request):
        with pytest.raises(FileError, match="only schemas may be sent"):
            ask("Read", files=[name])
    record = agent.run("Read").tool_calls[0]
    assert "withheld" in record.output and not record.files
