import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nbagent import Agent, ConfigError, ProviderError, RateLimiter
from nbagent.events import Notice, Reply, TextDelta
from nbagent.messages import Message
from nbagent.models import limiter as limiter_module
from nbagent.models.deadline import Deadline, Expired
from nbagent.models.retry import Retrying
from nbagent.usage import Usage
from tests.support import server as wire
from tests.support.requests import request
from tests.support.server import Server


class Clock(Deadline):
    """Time that passes only in `sleep`."""

    now = 1000.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += max(seconds, 1e-6)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(limiter_module, "time", clock)
    return clock


class Talker:
    name = "talker:m"

    def __init__(self, tokens=0, during=lambda: None):
        self.tokens, self.during = tokens, during

    def stream(self, request):
        yield TextDelta("Hi")
        self.during()
        yield Reply(Message.assistant("Hi"), Usage(self.tokens))


def start_times(clock, model, prompts):
    times = []
    for prompt in prompts:
        list(model.stream(request(Message.user(prompt), deadline=clock)))
        times.append(round(clock.now - 1000))
    return times


def is_free(limiter):
    try:
        return bool(list(Retrying(Talker(), limiter).stream(request(deadline=Deadline(0.05)))))
    except Expired:
        return False


def test_requests_a_minute_are_limited_and_a_long_wait_is_announced(clock):
    model = Retrying(Talker(), RateLimiter(requests_per_minute=2))
    assert start_times(clock, model, "abcdef") == [0, 0, 60, 60, 120, 120]
    first = next(model.stream(request(deadline=clock)))
    assert isinstance(first, Notice) and "60 s" in first.note.text


def test_tokens_a_minute_go_by_what_the_provider_counted(clock):
    assert start_times(clock, Retrying(Talker(600), RateLimiter(tokens_per_minute=1000)), "abc") == [0, 0, 60]


def test_a_request_larger_than_the_limit_gets_a_minute_to_itself(clock):
    model = Retrying(Talker(), RateLimiter(tokens_per_minute=1000))
    assert start_times(clock, model, ["a", "x" * 8000, "b"]) == [0, 60, 120]


def test_agents_on_several_threads_share_the_concurrent_slots():
    running, seen, pair = [], [], threading.Barrier(2, timeout=30)

    def answer(received):
        running.append(received)
        pair.wait()
        time.sleep(0.02)
        seen.append(len(running))
        running.remove(received)
        return wire.chat("Hi")

    limiter = RateLimiter(concurrent=2)
    with Server(default=answer) as server, ThreadPoolExecutor(8) as pool:
        agents = [Agent("openai-chat:m", base_url=server.url, limiter=limiter) for _ in range(8)]
        assert [result.text for result in pool.map(lambda agent: agent.run("Hi."), agents)] == ["Hi"] * 8
    assert max(seen) == 2


def test_a_slot_is_held_while_streaming_and_freed_by_the_reply_or_by_closing():
    limiter = RateLimiter(concurrent=1)
    for finish in (next, lambda stream: stream.close()):
        stream = Retrying(Talker(), limiter).stream(request())
        next(stream)
        assert not is_free(limiter)
        finish(stream)
        assert is_free(limiter)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), ProviderError("No.")])
def test_a_slot_is_freed_by_an_interrupt_or_an_error(error):
    def fail():
        raise error

    limiter = RateLimiter(concurrent=1)
    with pytest.raises(type(error)):
        list(Retrying(Talker(during=fail), limiter).stream(request()))
    assert is_free(limiter)


def test_a_pickled_limiter_keeps_its_limits_and_starts_empty():
    limiter = RateLimiter(requests_per_minute=1)
    assert is_free(limiter) and not is_free(limiter)
    copy = pickle.loads(pickle.dumps(limiter))
    assert repr(copy) == "RateLimiter(requests_per_minute=1)" and is_free(copy)


@pytest.mark.parametrize("limit", [0, -1, "5", True, float("nan")])
def test_a_limit_that_cannot_work_is_refused(limit):
    with pytest.raises(ConfigError, match="concurrent"):
        RateLimiter(concurrent=limit)
