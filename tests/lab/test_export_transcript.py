"""Transcripts as HTML and Markdown: whole, and inert whatever was said."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import nbagent
from nbagent import Agent, ConfigError, Conversation, Message, ToolCall, ToolResult
from nbagent.history.records import Node
from nbagent.messages import Opaque, Reasoning, Text
from nbagent.render.document import as_markdown
from tests.support.lab import chromium
from tests.support.markup import Page, assert_no_control_codes, hostile
from tests.support.server import Server

PLAIN_TAGS = "blockquote br code em h1 h2 h3 h4 h5 h6 hr li ol p pre s strong table tbody td th thead tr ul"


def export(path, text):
    """A conversation with this text in every place that a stranger can fill."""
    reply = Message(
        "assistant", (Reasoning(text), Text(text), Opaque({}, text, text), ToolCall("1", text, text))
    )
    result = Message.tool(ToolResult("1", text, text, is_error=True))
    talk = Conversation(text, [Message.user(text), reply, result, Message.assistant(text)])
    nbagent.export(Agent("openai-chat:m", system=text), path, talk)
    return path.read_text()


def rendered(markdown):
    """As a viewer that allows HTML would show it."""
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown))


@pytest.mark.browser
def test_the_page_runs_nothing_and_fetches_nothing_even_without_its_policy(tmp_path):
    with Server() as listener, chromium() as browser:
        html = export(tmp_path / "talk.html", hostile(listener.url))
        assert_no_control_codes(html)
        (tmp_path / "bare.html").write_text(html.replace("Content-Security-Policy", "None"))
        (tmp_path / "control.html").write_text(f'<img src="{listener.url}/control">')
        page = browser.new_page()
        for name in ("talk.html", "bare.html"):
            page.goto((tmp_path / name).as_uri())
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            page.wait_for_load_state("networkidle")
            assert page.evaluate("window.hacked") is None
            assert page.inner_text("body").count("<script>window.hacked=1</script>") >= 8
        page.goto((tmp_path / "control.html").as_uri())
        assert [each.path for each in listener.requests] == ["/control"]


def test_the_markdown_holds_no_html_links_or_images(tmp_path):
    markdown = export(tmp_path / "talk.md", hostile())
    assert_no_control_codes(markdown)
    page = rendered(markdown)
    assert {tag for tag, _ in page.elements} <= set(PLAIN_TAGS.split())
    assert page.text.count("<script>window.hacked=1</script>") >= 8


PIECES = [
    "`",
    "```",
    "~~~",
    "\\",
    "\n",
    "\n\n",
    "    ",
    "> ",
    "- ",
    "|",
    "a",
    "$",
    "<img src=x>",
    "![a](x)",
    "\r",
]


@settings(deadline=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=14).map("".join), min_size=2, max_size=2))
def test_no_mix_of_fences_and_escapes_brings_markup_to_life(texts):
    nodes = [
        Node(0, None, 0, Message.assistant(texts[0]), model=texts[1]),
        Node(1, 0, 1, Message.user(texts[1])),
    ]
    page = rendered(as_markdown(texts[0], texts[1], nodes, "stamp"))
    assert {tag for tag, _ in page.elements} <= set(PLAIN_TAGS.split())


def test_an_answer_keeps_its_formatting_and_its_code(tmp_path):
    page = rendered(
        export(tmp_path / "talk.md", "**Use** `len` or `a[0] < b`:\n\n```python\nx = a[0] < b\n```")
    )
    assert page.all("strong") and {"class": "language-python"} in page.all("code")
    assert "Use len or `a[0] < b`:\nx = a[0] < b\n" in page.text


@pytest.mark.parametrize("name", ["talk.md", "talk.html"])
def test_nothing_is_cut_from_a_long_transcript(tmp_path, name):
    assert export(tmp_path / name, "a " * 150_000 + "needle" + " b" * 150_000).count("needle") >= 8


def test_an_empty_conversation_is_refused(tmp_path):
    with pytest.raises(ConfigError, match="has no messages"):
        nbagent.export(Agent("openai-chat:m"), tmp_path / "talk.md")
