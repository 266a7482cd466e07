"""Reasoning that a server left in the text is kept apart from the answer, however the text is cut."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from nbagent import Agent, errors
from nbagent.events import ReasoningDelta, TextDelta
from nbagent.messages import Message, Text
from nbagent.models.local import mistral
from nbagent.models.local.engine import Shape
from nbagent.models.markup.sorter import Sorter
from tests.support import server as wire
from tests.support.requests import TOOLS, events, request
from tests.support.server import PROTOCOLS, Server, chat_chunk, sse

OPENED = [
    "<think>Four? No.</think>Five",
    "\n<think>\nFour? No.\n</think>\n\nFive",
    "<think> Four? No. </think> Five<|im_end|>",
    "<think>Four?</think><think> No.</think>Five",
    "<think>\nFour? No.\n</think>\n<answer>\nFive\n</answer>",
    "<think>Four? No.</think><response>Five</response>",
    "<thinking>Four? No.</thinking>\nFive",
    "<thought>Four? No.</thought>Five",
    "<reasoning>Four?</reasoning><reasoning> No.</reasoning>Five",
    "<seed:think>Four? No.</seed:think>Five",
    "[THINK]Four? No.[/THINK]Five</s>",
    "◁think▷Four? No.◁/think▷Five",
    "<|channel>thought\nFour? No.<channel|>Five<turn|>",
    "<|START_THINKING|>Four? No.<|END_THINKING|><|START_RESPONSE|>Five<|END_RESPONSE|>",
    "<|channel|>analysis<|message|>Four? No.<|end|>"
    "<|start|>assistant<|channel|>final<|message|>Five<|return|>",
    "<|channel|>analysis<|message|>Four? No.<|channel|>final<|message|>Five",
    "<|im_start|>assistant\n<think>Four? No.</think>Five",
    "<think>Four? No.</think><|begin_of_box|>Five<|end_of_box|>",
    "analysisFour? No.assistantfinalFive",
    "Here is my thought process:\nFour? No.\nHere is my response:\nFive",
]
UNOPENED = ["Four? No.\n</think>\n\nFive", "Four? No.</think>Five", "Four? No. </think>\nFive"]
MENTIONS = [
    "Qwen writes <think>its draft</think> before it answers.",
    "`<think>` opens the block, and `</think>` closes it.",
    "<think> and </think> are the tags that Qwen uses.",
    "<think>...</think> is where the draft goes.",
    "<think> comes first in such a reply.",
    "The block ends with </think>\nand then comes the answer.",
    'Split the text at "</think>" to get the answer.',
    "It looks like this:\n```\ndraft\n</think>\nanswer\n```",
    "The format is:\n<think>\ndraft\n</think>\nanswer",
    '{"closing": "draft</think>answer"}',
    "ChatML ends a turn with <|im_end|>",
    "It costs <s>five</s>",
    "analysis of the data shows a rise.",
    "analysisResults is the variable.",
    "Here is my thought process: add them up.",
    "  Here is a < b, and [1].\n",
]


def sorted_out(text, size, *messages, stop="end", **fields):
    """The reasoning and answer that were kept, and those that were shown."""
    shown = []
    sorter = Sorter(request(*messages, **fields), shown)
    for start in range(0, len(text), size):
        sorter.feed(text[start : start + size])
    kept = Message("assistant", tuple(sorter.finish([Text(text)], stop)))
    thought, answer = (
        "".join(event.text for event in shown if isinstance(event, kind))
        for kind in (ReasoningDelta, TextDelta)
    )
    return (kept.reasoning, kept.text), (thought.strip(), answer)


@pytest.mark.parametrize("text", OPENED)
def test_each_familys_form_is_reasoning_wherever_the_chunks_are_cut(text):
    for size in range(1, len(text) + 1):
        kept, (thought, answer) = sorted_out(text, size)
        assert kept == (thought, answer.rstrip()) == ("Four? No.", "Five")


@pytest.mark.parametrize("text", UNOPENED)
def test_text_before_a_closing_tag_is_reasoning_that_the_template_opened(text):
    assert sorted_out(text, 3)[0] == ("Four? No.", "Five")
    *shown, last = events("vllm:deepseek-ai/DeepSeek-R1", wire.chat(list(text)))
    assert "".join(each.text for each in shown if isinstance(each, TextDelta)) == last.message.text == "Five"


def test_the_answer_is_shown_even_if_unopened_reasoning_seemed_to_begin_a_call():
    kept, (_, shown) = sorted_out("No <tool_call> here.\n</think>\nFive", 3, tools=TOOLS)
    assert kept == ("No <tool_call> here.", "Five") and shown.endswith("Five")


@pytest.mark.parametrize("text", MENTIONS)
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_text_that_only_mentions_a_tag_stays_whole(text, size):
    kept, (_, shown) = sorted_out(text, size, tools=TOOLS)
    assert (kept, shown) == (("", text), text)


def test_reasoning_may_name_its_own_closing_tag():
    text = "<think>They ask about `</think>` here.</think>Five"
    assert sorted_out(text, 1) == (("They ask about `</think>` here.", "Five"),) * 2


@pytest.mark.parametrize("thought", ["Call `add`", "```\nadd()\n```"])
@pytest.mark.parametrize("size", [1, 5, 1000])
def test_reasoning_may_end_in_code(thought, size):
    assert sorted_out(f"<think>{thought}</think>Five", size) == ((thought, "Five"),) * 2


def test_tags_that_the_prompt_asked_for_are_the_answer():
    text = "<reasoning>Two and three.</reasoning><answer>5</answer>"
    assert sorted_out(text, 4, Message.user("Use <reasoning> and <answer> tags.")) == (("", text),) * 2


def test_a_server_that_sends_reasoning_apart_has_its_text_taken_as_the_answer():
    stream = sse(chat_chunk(reasoning_content="Hm."), chat_chunk("stop", content="a</think>b"))
    thought, said, last = events("vllm:QwQ-32B", stream)
    assert (thought.text, said.text, last.message.text) == ("Hm.", "a</think>b", "a</think>b")


class Count(BaseModel):
    n: int


@pytest.mark.parametrize(("provider", "make"), PROTOCOLS.items())
def test_a_typed_answer_is_not_the_draft_and_the_draft_is_not_sent_as_an_answer(provider, make):
    reply = make(["<thi", 'nk>```json\n{"n": 4}\n```\nNo.</th', 'ink>\n{"n": 5}'])
    with Server(default=reply) as server:
        agent = Agent(f"{provider}:m", base_url=server.url, output_type=Count)
        result = agent.run("Count.")
        agent.ask("Count.")
        agent.ask("Again.")
    assert result.output == Count(n=5) and '{"n": 4}' in result.requests[0].message.reasoning
    assert b"<think>" not in server.requests[-1].body


DRAFT = '```json\n{"n": 4}\n```\nNo'


def counted(text, **settings):
    with Server(wire.chat(text)) as server:
        return Agent("vllm:m", base_url=server.url, output_type=Count, max_retries=0, **settings).run(
            "Count."
        )


@pytest.mark.parametrize(
    "before",
    [
        f"Okay.\n<think>{DRAFT}</think>\n",
        f"<THINK>{DRAFT}</THINK>",
        f"<thinking>{DRAFT}</thinking>",
        f"<scratchpad>{DRAFT}</scratchpad>Here it is: ",
        f"<think>Hm.</think>{DRAFT}</think>",
        f"<think> and so {DRAFT}</think>",
        f"{DRAFT}, so five </think> ",
        f'{DRAFT}, it is 5" long</think>',
        f"{DRAFT}\n```\n</think>\n",
    ],
)
def test_a_typed_answer_is_what_follows_the_last_draft_however_that_is_marked(before):
    result = counted(before + '{"n": 5}', system="Reason in <thinking> tags first.")
    assert result.output == Count(n=5) and '{"n": 4}' in result.requests[0].message.reasoning


@pytest.mark.parametrize("opening", ["<think> ", "<thinking>"])
def test_a_draft_that_is_never_closed_is_no_typed_answer(opening):
    with pytest.raises(errors.BadReplyError, match="gave no answer"):
        counted(opening + DRAFT)


@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```", "<think>Hm.</think>{}"])
def test_a_tag_inside_a_typed_answer_stays(form):
    answer = '{"tag": "a</think>", "inner": {"n": 4}, "n": 5}'
    assert answer in counted(form.format(answer)).text


@pytest.mark.slow
def test_the_engine_that_runs_in_this_process_keeps_reasoning_apart_too():
    pytest.importorskip("mistralrs")

    def chunk(text, finish=None):
        delta = SimpleNamespace(content=text, reasoning_content=None)
        usage = SimpleNamespace(prompt_tokens=1, completion_tokens=1)
        return SimpleNamespace(choices=[SimpleNamespace(delta=delta, finish_reason=finish)], usage=usage)

    chunks = [chunk("<thi"), chunk("nk>Four?</think>"), chunk("Five", "stop")]
    runner = SimpleNamespace(max_sequence_length=lambda: 99, send_chat_completion_request=lambda _: chunks)
    thought, said, last = mistral.Engine(runner).generate("local", request(), Shape())
    assert (thought.text, said.text) == (last.message.reasoning, last.message.text) == ("Four?", "Five")


def test_reasoning_that_is_cut_off_is_no_answer():
    assert sorted_out("<think>\nFour, or", 3, stop="max_tokens") == (("Four, or", ""),) * 2


@pytest.mark.parametrize(
    "reply",
    [wire.chat("<think>\nFour?"), sse(chat_chunk("stop", reasoning="Four?")), wire.chat("<think></think>")],
    ids=["inline", "apart", "empty"],
)
def test_a_reply_of_reasoning_alone_is_an_error_that_is_worth_a_retry(reply):
    with pytest.raises(errors.BadReplyError, match="gave no answer") as raised:
        events("vllm:m", reply)
    assert raised.value.retryable


PIECES = [
    "<think>",
    "</think>",
    "<tool_call>",
    "</tool_call>",
    "<|end|>",
    "[THINK]",
    "add",
    "(a=1)",
    "analysis",
]
PIECES += [*'<[]{}`\n ."', '{"name": "add", "arguments": {}}', "<function=add>", "</function>", "call:"]


@settings(deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join), st.integers(1, 9))
def test_what_is_kept_never_depends_on_the_chunks(text, size):
    kept = sorted_out(text, size, tools=TOOLS)[0]
    assert kept == sorted_out(text, len(text) or 1, tools=TOOLS)[0]
    assert kept[1] in text
