"""`--dry-run` and `%agent inspect`, in a real kernel against a loopback server."""

import json

import pytest

from tests.support.kernel import Kernel
from tests.support.markup import Page, assert_inert, assert_no_control_codes, hostile
from tests.support.server import Server, chat

ADD = 'from nbagent import tool\n@tool\ndef add(a: int, b: int):\n    """Add."""\n    return a + b'
STATE = "get_ipython()._nbagent"


@pytest.fixture(scope="module")
def shared_kernel():
    with Kernel(env={"ANTHROPIC_API_KEY": "sk-ant-from-the-environment-1"}) as kernel:
        kernel.run("%load_ext nbagent").check()
        kernel.run(ADD).check()
        yield kernel


@pytest.fixture
def server():
    with Server(default=chat("Fine.")) as server:
        yield server


@pytest.fixture
def kernel(shared_kernel, server):
    shared_kernel.run(f"%agent reset --all\n%agent model openai-chat:m --base-url {server.url}/v1").check()
    return shared_kernel


def wire(cell):
    text = Page(cell.check().html).text
    return json.JSONDecoder().raw_decode(text[text.index('{\n  "url"') :])[0]


@pytest.mark.parametrize(
    "options", ["", "--new", "--append", "-s Terse. -t '' --max-tokens 9", "--max-messages 2"]
)
def test_a_dry_run_shows_what_running_the_cell_then_sends(kernel, server, options):
    kernel.run("%%agent_system -c default\nKind.").check()
    for id in "abc":
        kernel.run(f"%%agent\nQuestion {id}", id).check()
    history = kernel.run("%agent history").text
    shown = wire(kernel.run(f"%%agent --dry-run -o result {options}\nEdited b", "b"))
    assert len(server.requests) == 3 and kernel.run("%agent history").text == history
    assert not kernel.eval("'result' in globals()")
    kernel.run(f"%%agent {options}\nEdited b", "b").check()
    assert shown == {"url": f"{server.url}/v1/chat/completions", "body": server.requests[-1].json}
    kernel.run("%%agent_system -c default\n ").check()


def test_a_dry_run_leaves_a_pending_call_waiting_and_begins_no_conversation(kernel, server):
    server.add(chat(calls=[("add", {"a": 1, "b": 2})]))
    kernel.run("%agent tools ask add").check()
    kernel.run("%%agent\nAdd").check()
    assert "Not run: the user did not answer" in kernel.run("%%agent --dry-run\nNever mind").check().text
    kernel.run("%%agent --dry-run -c novel\nHello").check()
    assert "novel" not in kernel.eval(f"list({STATE}.conversations)")
    assert "3" in kernel.run("%agent approve").check().text
    kernel.run("%agent tools allow add").check()


def test_a_dry_run_leaves_the_rewind_to_a_real_question_in_the_same_cell(kernel, server):
    for _ in range(2):
        kernel.run("%agent ask --dry-run Hi\n%agent ask Hi", "a").check()
    assert server.requests[0].json == server.requests[1].json


@pytest.mark.parametrize("model", ["openai:gpt-5.5", "gemini:g", "local", "azure:d"])
def test_a_dry_run_needs_no_key_or_weights(kernel, model):
    kernel.run("%config NBAgent.base_url = None").check()
    cell = kernel.run(f"%%agent --dry-run -m {model}\nHello there").check()
    assert "Nothing was sent" in cell.text and "Hello there" in cell.html


def test_inspect_shows_a_sent_request_its_parts_and_what_changed(kernel, server):
    server.add(chat(calls=[("add", {"a": 1, "b": 2})]))
    kernel.run(f"%%agent -s {'x' * 400}\nAdd").check()
    latest = kernel.run("%agent inspect")
    assert wire(latest)["body"] == server.requests[1].json
    rows = [line.split()[:3] for line in latest.text.split("\n")]
    assert any(row[:2] == ["System", "100"] for row in rows) and any(
        row[:2] == ["Tool", "add"] for row in rows
    )
    assert latest.text.endswith('+assistant:\n+  → add({"a": 1, "b": 2})\n+result of add:\n+  3')
    for turn in ("1", "-2"):
        assert wire(kernel.run(f"%agent inspect {turn}"))["body"] == server.requests[0].json
    assert "call_0" not in latest.text and server.url.rpartition(":")[2] not in latest.text


def test_a_changed_system_prompt_shows_in_the_diff(kernel):
    kernel.run("%%agent -s Old.\nHi", "a").check()
    text = kernel.run("%%agent -s New. --dry-run\nHi", "a").check().text
    assert "1 line added, 1 removed" in text and "-  Old.\n+  New." in text


def test_wrong_turns_and_conversations_say_what_there_is(kernel):
    assert "has sent nothing" in kernel.run("%agent inspect").check().text
    kernel.run("%%agent\nHi").check()
    assert "has only request 1" in kernel.run("%agent inspect 7").error
    assert "takes a request's number" in kernel.run("%agent inspect last").error
    assert "No conversation named 'nope'" in kernel.run("%agent inspect -c nope").error


def test_credentials_are_never_shown(kernel, server):
    address = server.url.replace("//", "//me:pa55word@") + "/v1?key=query-key-123"
    kernel.run(f"%%agent --base-url {address}\nMy key is sk-ant-from-the-environment-1").check()
    cell = kernel.run("%agent inspect").check()
    for secret in ("pa55word", "query-key-123", "from-the-environment"):
        assert secret not in cell.text + cell.html


def test_a_private_conversation_shows_no_content(kernel):
    kernel.run("%%agent\nOpen words").check()
    cells = [kernel.run("%%agent --dry-run --private\nHidden words")]
    kernel.run("%%agent --private\nHidden words").check()
    cells += [
        kernel.run(line) for line in ("%agent inspect", "%agent inspect 1", "%%agent --dry-run\nMore words")
    ]
    for cell in cells:
        assert "private" in cell.check().text and "words" not in cell.text + cell.html


def test_markup_in_a_request_stays_text(kernel, server):
    server.add(chat(hostile()))
    kernel.run("%%agent\nHi").check()
    cell = kernel.run("%%agent --dry-run\nAgain").check()
    assert_inert(cell.html)
    assert_no_control_codes(cell.text)
    assert "<script>window.hacked=1</script>" in Page(cell.html).text


@pytest.mark.slow
def test_a_huge_request_stays_small_and_a_hidden_change_still_shows(kernel):
    kernel.run("%%agent\nHi").check()
    fill = f"for n in range(5000): {STATE}.conversation(None).add(f'{{n}} ' + 'long <line> ' * 200)"
    kernel.run(fill).check()
    cell = kernel.run("%%agent --dry-run\nAnd?").check()
    assert len(cell.text) < 500_000 and len(cell.html) < 1_500_000 and "long parts are cut" in cell.html
    texts = []
    for middle in "ab":
        kernel.run(f"big = 'line\\n' * 900 + '{middle}' + 'line\\n' * 900").check()
        texts.append(kernel.run("%%agent --dry-run --new -s {big}\nHi").check().text)
    assert texts[0] != texts[1]
