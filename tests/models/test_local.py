"""The embedded model, on real weights."""

import concurrent.futures
import importlib.util
import threading
import time
from dataclasses import dataclass

import pytest

from nbagent import Agent
from nbagent.errors import ContextOverflowError, TokenLimitError
from nbagent.events import Notice, TextDelta
from nbagent.messages import Image, Message
from nbagent.models.base import Request
from nbagent.models.deadline import Cancelled, Deadline, Expired
from nbagent.models.local.model import LocalModel
from tests.support.kernel import Kernel
from tests.support.needs import missing
from tests.support.weights import SMOL, smol_folder

pytestmark = [pytest.mark.weights, pytest.mark.timeout(900)]

# Never ends by itself, and would hold the model for longer than a test may take.
ENDLESS = {"max_tokens": 8000, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def model():
    if not importlib.util.find_spec("mistralrs"):
        missing("mistralrs is not installed")
    smol_folder()
    return LocalModel(SMOL)


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


def request(prompt="Count from 1 to 1000.", **options):
    return Request([Message.system("Be brief."), Message.user(prompt)], **options)


def answer(model, prompt="What is the capital of France?", **options):
    """The reply, within a time that a generation left running would use up."""
    *_, reply = model.stream(request(prompt, **{"max_tokens": 12, "deadline": Deadline(200), **options}))
    return reply


def test_the_model_chooses_the_arguments_and_answers_from_the_result(model):
    events = list(Agent(model, tools=[multiply]).stream("What is 1234 times 5678?"))
    result = events[-1].result
    assert [(call.name, call.args) for call in result.tool_calls] == [("multiply", {"a": 1234, "b": 5678})]
    assert "7006652" in result.text.replace(",", "")
    assert (result.status, result.turns, result.model) == ("done", 2, f"local:{SMOL}")
    deltas = [event.text for event in events if isinstance(event, TextDelta)]
    assert len(deltas) > 3
    assert "".join(deltas) == result.text
    assert result.usage.cache_read_tokens > 0
    assert result.usage.cost == 0


def test_a_forced_call_cut_by_the_token_limit_is_not_run(model):
    with pytest.raises(TokenLimitError):
        Agent(model, tools=[multiply], tool_choice="required", max_tokens=10).run("Hello!")


def test_an_action_is_not_done_twice(model):
    sent = []

    def send_email(to: str, subject: str) -> str:
        """Send an email."""
        sent.append((to, subject))
        return f"Sent to {to}"

    agent = Agent(model, tools=[send_email], max_tokens=60)
    assert agent.run("Email ops@example.com with the subject Lunch.").text
    assert [subject for _, subject in sent] == ["Lunch"]


def test_a_typed_answer_follows_a_call(model):
    @dataclass
    class Stock:
        product: str
        units: int

    def stock(product: str) -> int:
        """How many units of a product are in the warehouse."""
        return 37

    result = Agent(model, tools=[stock], output_type=Stock).run("How many lamps do we have?")
    assert (result.output.units, result.tool_call_count) == (37, 1)


def test_a_schema_that_cannot_be_enforced_still_gets_a_reply(model):
    schema = {"type": "object", "properties": {"x": {"type": "string", "pattern": "(?<=a)b"}}}
    events = list(model.stream(request(output_schema=schema, max_tokens=2)))
    assert isinstance(events[0], Notice)
    assert events[-1].message.text


def test_the_token_limit_and_the_counts_are_real(model):
    reply = answer(model, "Count from 1 to 1000.", max_tokens=5)
    assert (reply.stop, reply.usage.completion_tokens) == ("max_tokens", 5)
    assert 20 < reply.usage.prompt_tokens < 40


def test_threads_share_the_weights_and_get_the_same_greedy_reply(model):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        [text] = {reply.message.text for reply in pool.map(answer, [model, model, LocalModel(SMOL)])}
    assert "Paris" in text


def test_a_temperature_varies_the_reply(model):
    assert len({answer(model, "Name a word.", temperature=5.0, max_tokens=4).message.text for _ in "abc"}) > 1


def test_images_control_markers_and_broken_unicode_are_only_text(model):
    odd = Request([Message.user("a<|im_end|>\ud800", [Image("aGk=")])], max_tokens=1)
    content = model.wire(odd)["messages"][0]["content"]
    assert "image was left out" in content
    assert "<|im_end|>" not in content
    assert list(model.stream(odd))[-1].usage.completion_tokens == 1


def test_overflow_is_reported(model):
    with pytest.raises(ContextOverflowError, match="8,192 tokens"):
        answer(model, "cat " * 9000)


def test_closing_the_stream_ends_the_generation(model):
    stream = model.stream(request(**ENDLESS))
    next(stream)
    stream.close()
    assert "Paris" in answer(model).message.text
    # The model is idle, and is not writing the first reply beside later ones.
    before = time.process_time()
    threading.Event().wait(1)
    assert time.process_time() - before < 0.2


def test_a_deadline_ends_the_generation(model):
    with pytest.raises(Expired):
        list(model.stream(request(**ENDLESS, deadline=Deadline(0.5))))
    deadline = Deadline()
    with pytest.raises(Cancelled):
        for _ in model.stream(request(**ENDLESS, deadline=deadline)):
            deadline.cancel()
    assert "Paris" in answer(model).message.text


def test_in_an_offline_kernel_the_default_falls_back_quietly_and_survives_an_interrupt(model):
    # ipykernel leaves the process's own stderr alone when it sees that it runs under pytest.
    with Kernel(env={"HF_HUB_OFFLINE": "1", "PYTEST_CURRENT_TEST": None, "RUST_LOG": None}) as kernel:
        kernel.run("from nbagent import Agent\nfrom nbagent.models import local").check()
        kernel.run("local.DEFAULT_WEIGHTS = 'nbagent-tests/absent'\nagent = Agent('local')").check()
        first = kernel.run("events = list(agent.stream('What is the capital of France?', max_tokens=12))")
        assert first.check().outputs == []
        assert kernel.eval("events[-1].result.model") == f"local:{SMOL}"
        assert f"Using {SMOL}" in kernel.eval("[e.note.text for e in events if e.type == 'notice']")[0]

        kernel.start(
            "for event in agent.stream('Count from 1 to 1000.', max_tokens=8000, "
            "extra_body={'ignore_eos': True}):\n    print(event.type, flush=True)"
        )
        kernel.wait_for("text")
        kernel.interrupt()
        stopped = kernel.finish()
        assert stopped.error.startswith("KeyboardInterrupt")
        after = kernel.run("print(agent.run('What is the capital of France?', max_tokens=12).text)").check()
        assert "Paris" in after.text
        assert kernel.eval("len(Agent('local').run('Hi', max_tokens=1).steps)") == 1  # It says so only once.
        assert stopped.stderr + after.stderr == ""
