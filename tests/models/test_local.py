"""The embedded model, on real weights."""

import concurrent.futures
import contextlib
import time
from dataclasses import dataclass
from typing import Literal

import httpx
import psutil
import pytest

from nbagent import Agent
from nbagent.errors import ContextOverflowError, ProviderError, TokenLimitError
from nbagent.events import Notice, TextDelta
from nbagent.messages import Image, Message
from nbagent.models.base import Request
from nbagent.models.deadline import Cancelled, Deadline, Expired
from nbagent.models.local import templates
from nbagent.models.local.llama_process import LlamaProcess
from nbagent.models.local.model import LocalModel
from tests.models.local_tasks import THREE
from tests.support.kernel import Kernel
from tests.support.weights import GRANITE, SMOL, folder_of, gguf_of

pytestmark = [pytest.mark.weights, pytest.mark.timeout(900)]

# Never ends by itself, and would hold the model for longer than a test may take.
ENDLESS = {"max_tokens": 8000, "extra_body": {"ignore_eos": True}}


@pytest.fixture(scope="module")
def model():
    folder_of(GRANITE)
    return LocalModel(GRANITE)


def engine_process(parent=None):
    """The llama.cpp process that has the default weights."""
    children = psutil.Process(parent).children()
    (found,) = [each for each in children if any("granite" in file.path for file in each.memory_maps())]
    return found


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
    assert (result.status, result.turns, result.model) == ("done", 2, f"local:{GRANITE}")
    deltas = [event.text for event in events if isinstance(event, TextDelta)]
    assert len(deltas) > 3
    assert "".join(deltas) == result.text
    assert result.usage.cache_read_tokens > 0
    assert result.usage.cost == 0


def test_one_reply_makes_two_calls(model):
    def weather(city: str) -> str:
        """Get the current weather in a city."""
        return {"Oslo": "4 C", "Rome": "21 C"}[city]

    result = Agent(model, tools=[weather]).run("What is the weather in Oslo and in Rome?")
    assert [call.args["city"] for call in result.messages[1].calls] == ["Oslo", "Rome"]
    assert result.turns == 2 and "4" in result.text and "21" in result.text


def test_a_greeting_gets_no_call(model):
    result = Agent(model, tools=THREE, max_tokens=40).run("Hello! Who are you?")
    assert result.text and not result.tool_calls


def test_arguments_are_held_to_their_schema(model):
    def paint(colour: Literal["teal", "ochre"]):
        """Paint the wall."""

    result = Agent(model, tools=[paint], tool_choice="paint", max_turns=1).run("Paint the wall red.")
    assert result.tool_calls[0].args["colour"] in ("teal", "ochre")


def test_a_forced_call_cut_by_the_token_limit_is_not_run(model):
    with pytest.raises(TokenLimitError):
        Agent(model, tools=[multiply], tool_choice="required", max_tokens=10).run("Hello!")


def test_a_forced_call_is_made_where_the_model_would_rather_talk(model):
    result = Agent(model, tools=[multiply], tool_choice="required", max_turns=1).run("Hello!")
    assert [call.name for call in result.tool_calls] == ["multiply"] and not result.text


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
    endless = {"anyOf": [{"$ref": "#/properties/x"}, {"type": "null"}]}
    schema = {"type": "object", "properties": {"x": endless}}
    events = list(model.stream(request(output_schema=schema, max_tokens=2)))
    assert isinstance(events[0], Notice)
    assert events[-1].message.text


def test_the_token_limit_and_the_counts_are_real(model):
    reply = answer(model, "Describe a harbour.", max_tokens=5)
    assert (reply.stop, reply.usage.completion_tokens) == ("max_tokens", 5)
    assert 15 < reply.usage.prompt_tokens < 40


def test_threads_share_the_weights_and_get_the_same_greedy_reply(model):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        [text] = {reply.message.text for reply in pool.map(answer, [model, model, LocalModel(GRANITE)])}
    assert "Paris" in text


def test_requests_in_quick_succession_never_meet_a_closed_connection(model):
    assert {answer(model, max_tokens=1).usage.completion_tokens for _ in range(30)} == {1}


def test_a_temperature_varies_the_reply(model):
    assert len({answer(model, "Name a word.", temperature=5.0, max_tokens=4).message.text for _ in "abc"}) > 1


def test_images_control_markers_and_broken_unicode_are_only_text(model):
    odd = Request([Message.user("a<|im_end|>\ud800", [Image("aGk=")])], max_tokens=1)
    content = model.wire(odd)["messages"][0]["content"]
    assert "image was left out" in content
    assert "<|im_end|>" not in content
    assert list(model.stream(odd))[-1].usage.completion_tokens == 1


def test_overflow_is_reported(model):
    with pytest.raises(ContextOverflowError, match="32,768 tokens"):
        answer(model, "cat " * 33_000)


def test_closing_the_stream_ends_the_generation(model):
    stream = model.stream(request(**ENDLESS))
    next(stream)
    stream.close()
    assert "Paris" in answer(model).message.text


def test_a_deadline_ends_the_generation(model):
    with pytest.raises(Expired):
        list(model.stream(request(**ENDLESS, deadline=Deadline(0.5))))
    deadline = Deadline()
    with pytest.raises(Cancelled):
        for _ in model.stream(request(**ENDLESS, deadline=deadline)):
            deadline.cancel()
    assert "Paris" in answer(model).message.text


def test_a_follow_up_reads_only_its_new_tokens(model):
    agent = Agent(model, max_tokens=12, system="Be brief. " * 30)
    first, second = (agent.ask(prompt).usage for prompt in ("Name a fruit.", "And another?"))
    assert (
        second.cache_read_tokens
        >= first.prompt_tokens
        > 3 * (second.prompt_tokens - second.cache_read_tokens)
    )


def test_no_other_process_can_use_it(model):
    answer(model)
    (address,) = [each.laddr for each in engine_process().net_connections() if each.status == "LISTEN"]
    asked = httpx.post(
        f"http://{address.ip}:{address.port}/completion", json={"prompt": "Hi"}, trust_env=False
    )
    assert (address.ip, asked.status_code) == ("127.0.0.1", 401)


def test_a_crash_says_what_to_try_and_the_next_request_starts_it_again(model):
    stream = model.stream(request(**ENDLESS))
    next(stream)
    engine_process().kill()
    with pytest.raises(ProviderError, match=r"lack of memory.*smaller weights.*variables are safe"):
        list(stream)
    assert "Paris" in answer(model).message.text


def test_the_context_grows_for_a_request_that_needs_it(model, monkeypatch):
    answer(model)
    model._loaded.engine._process._running.child.stop()
    monkeypatch.setattr("nbagent.models.local.llama_process.FIRST_CONTEXT", 256)
    assert answer(model, "7 " * 150, max_tokens=1).usage.prompt_tokens > 256


def test_a_template_that_never_writes_a_call_is_completed():
    template = (
        "{% for tool in tools %}Call in <tool_call> tags: {{ tool | tojson }}{% endfor %}"
        "{% for each in messages %}<|start_of_role|>{{ each.role }}<|end_of_role|>{{ each.content }}"
        "<|end_of_text|>{% endfor %}"
        "{% if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>{% endif %}"
    )
    for given, is_native in ((template, False), (templates.completed(template), True)):
        running = LlamaProcess(gguf_of(GRANITE), given).running(Deadline())
        running.child.stop()
        assert running.has_native_calls is is_native


@pytest.mark.parametrize("engine", ["llama", "mistral"])
def test_weights_that_know_no_tools_are_taught_them_on_either_engine(engine, monkeypatch):
    folder_of(SMOL)
    if engine == "mistral":
        monkeypatch.setattr("nbagent.models.local.architectures.recipe", lambda folder: None)
    model = LocalModel(SMOL)
    result = Agent(model, tools=[multiply], max_tokens=60).run("What is 1234 times 5678?")
    assert [call.args for call in result.tool_calls] == [{"a": 1234, "b": 5678}]
    assert "7006652" in result.text.replace(",", "")
    assert ("grammar_type" in model.wire(request(output_schema={"type": "object"}))) is (engine == "mistral")


def test_in_a_kernel_it_is_quiet_survives_interrupts_and_ends_with_the_kernel(model):
    asking = "print(agent.run('What is the capital of France?', max_tokens=12).text)"
    endless = "for event in agent.stream({}, max_tokens=8000, extra_body={{'ignore_eos': True}}):\n"
    endless += "    print(event.type, flush=True)"
    gguf_of(GRANITE)
    # ipykernel leaves the process's own stderr alone when it sees that it runs under pytest.
    with Kernel(env={"HF_HUB_OFFLINE": "1", "PYTEST_CURRENT_TEST": None}) as kernel:
        kernel.run("import os\nfrom nbagent import Agent\nagent = Agent('local')").check()
        # While it loads, while it writes, and while it reads a prompt that would take minutes.
        for prompt, sign in (("'Hi'", "turn"), ("'Count to 1000.'", "text"), ("'cat ' * 20_000", "turn")):
            kernel.start(endless.format(prompt))
            kernel.wait_for(sign)
            time.sleep(0.3 if prompt == "'Hi'" else 4)
            kernel.interrupt()
            stopped = kernel.finish()
            assert stopped.error.startswith("KeyboardInterrupt")
            after = kernel.run(asking).check()
            assert "Paris" in after.text and stopped.stderr + after.stderr == ""
        process = kernel.eval("os.getpid()")
        engine = engine_process(process)
        psutil.Process(process).kill()
        give_up = time.monotonic() + 60
        with contextlib.suppress(psutil.NoSuchProcess):
            while engine.status() != "zombie":
                assert time.monotonic() < give_up
                time.sleep(0.1)


def test_offline_the_default_is_stood_in_for_by_an_earlier_one_that_is_here(tmp_path):
    repository = folder_of(SMOL).parents[1]
    (tmp_path / repository.name).symlink_to(repository)
    with Kernel(env={"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}) as kernel:
        kernel.run(
            "from nbagent import Agent\nresults = [Agent('local').run('Hi', max_tokens=1) for _ in 'ab']"
        ).check()
        assert kernel.eval("[each.model for each in results]") == [f"local:{SMOL}"] * 2
        assert kernel.eval(f"['Using {SMOL}' in repr(each.steps) for each in results]") == [True, False]
