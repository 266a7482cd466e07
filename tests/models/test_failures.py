"""What goes wrong is typed, quoted, and retried only where that can help."""

import random
import time
from email.utils import formatdate

import pytest

from nbagent import Agent, errors
from nbagent.events import Reply, Retry
from nbagent.messages import Message
from nbagent.models import retry
from nbagent.models.deadline import Deadline, Expired
from nbagent.models.retry import Retrying
from nbagent.usage import Usage
from tests.support import server as wire
from tests.support.requests import events, request
from tests.support.server import DROP, PROTOCOLS, Response, Server, error, plain, sse

DAILY = [{"violations": [{"quotaId": "GenerateRequestsPerDayPerProject"}]}, {"retryDelay": "4s"}]
WHOLE_MINUTE = {"x-ratelimit-limit-tokens-minute": "500", "x-ratelimit-remaining-tokens-minute": "500"}


def failure(response, name="openai-chat:m"):
    with pytest.raises(errors.ProviderError) as caught:
        events(name, response)
    return caught.value


@pytest.mark.parametrize(
    ("response", "kind", "retryable", "words"),
    [
        (error(401, "Bad key"), errors.AuthError, False, "Bad key. Pass api_key"),
        (error(403, "Not allowed"), errors.AuthError, False, "Not allowed"),
        (error(402, "Pay"), errors.QuotaError, False, "no credit"),
        (error(429, "Slow"), errors.RateLimitError, True, "RateLimiter"),
        (error(429, "Slow: the context window is busy"), errors.RateLimitError, True, "Slow"),
        (error(429, code="insufficient_quota"), errors.QuotaError, False, "no credit"),
        (error(429, type="project_spend_limit_exceeded"), errors.QuotaError, False, "no credit"),
        (
            error(429, details={"error_code": "enforced_spend_limit_reached"}),
            errors.QuotaError,
            False,
            "no credit",
        ),
        (error(429, details=DAILY), errors.QuotaError, False, "no credit"),
        (error(429, headers=WHOLE_MINUTE), errors.RateLimitError, False, "max_chars"),
        (error(400, "Your credit balance is too low"), errors.QuotaError, False, "too low"),
        (error(400, code="context_length_exceeded"), errors.ContextOverflowError, False, "max_chars"),
        (error(400, type="exceed_context_size_error"), errors.ContextOverflowError, False, "max_chars"),
        (
            error(400, "Please reduce the length of the messages"),
            errors.ContextOverflowError,
            False,
            "reduce",
        ),
        (error(400, "The input token count is over"), errors.ContextOverflowError, False, "token count"),
        (plain({"error": "Context size has been exceeded"}), errors.ContextOverflowError, False, "exceeded"),
        (
            plain({"object": "error", "message": "maximum context length"}),
            errors.ContextOverflowError,
            False,
            "max",
        ),
        (error(400, code="content_filter"), errors.RefusalError, False, "safety filter"),
        (
            error(400, code="tool_use_failed", failed_generation="insufficient_quota"),
            errors.BadReplyError,
            True,
            "malformed",
        ),
        (plain({"error": "error parsing tool call"}, 500), errors.BadReplyError, True, "malformed"),
        (plain({"error": "m does not support tools"}, 400), errors.ProviderError, False, "text_tools=True"),
        (plain([{"error": {"code": 503, "message": "Busy"}}], 503), errors.ProviderError, True, "Busy"),
        (error(400, "Odd"), errors.ProviderError, False, "Error 400: Odd."),
        (error(404, "Gone"), errors.ProviderError, False, "model's name"),
        (error(408), errors.ProviderError, True, "408"),
        (error(529, "Overloaded"), errors.ProviderError, True, "Overloaded"),
        (error(500, headers={"x-should-retry": "false"}), errors.ProviderError, False, "500"),
        (error(400, headers={"x-should-retry": "true"}), errors.ProviderError, True, "400"),
        (Response("<h1>Bad\n gateway</h1>", 502, "text/html"), errors.ProviderError, True, "Bad gateway"),
        (Response(["{", DROP], 401), errors.AuthError, False, "401"),
        (Response("", 500), errors.ProviderError, True, "no message"),
        (Response("", 307, headers={"location": "/elsewhere"}), errors.ProviderError, False, "/elsewhere"),
    ],
)
def test_an_error_is_typed_quoted_and_says_what_to_do(response, kind, retryable, words):
    found = failure(response)
    assert (type(found), found.retryable) == (kind, retryable)
    assert str(found).startswith("openai-chat:m: ") and words in str(found)


@pytest.mark.parametrize(
    ("status", "words", "kind"),
    [
        (400, "You have reached your specified API usage limits.", errors.QuotaError),
        (400, "You have reached your specified workspace API usage limits.", errors.QuotaError),
        (429, "Your project has exceeded its monthly spending cap.", errors.QuotaError),
        (403, "Key limit exceeded", errors.QuotaError),
        (400, "Budget has been exceeded! Current cost: 11", errors.QuotaError),
        (429, "Insufficient balance", errors.QuotaError),
        (429, "Too many tokens, please wait before trying again.", errors.RateLimitError),
        (400, "The total length of all messages is too long.", errors.ContextOverflowError),
        (400, "too_many_prompt_tokens", errors.ContextOverflowError),
        (400, "This model's maximum prompt length is 131072", errors.ContextOverflowError),
        (400, "Input is too long for requested model.", errors.ContextOverflowError),
        (422, "`inputs` tokens + `max_new_tokens` must be <= 4096", errors.ContextOverflowError),
        (400, "Incorrect API key provided", errors.AuthError),
    ],
)
def test_each_vendors_words_for_a_failure_give_the_same_class(status, words, kind):
    assert type(failure(error(status, words))) is kind


def test_a_missing_ollama_model_gives_the_command_that_fetches_it():
    assert "ollama pull qwen3:4b" in str(failure(plain({"error": "not found"}, 404), "ollama:qwen3:4b"))


def test_an_endless_error_body_is_quoted_in_part():
    assert len(str(failure(Response(iter(lambda: "x" * 65536, None), 500)))) < 2000


@pytest.mark.parametrize(
    ("response", "seconds"),
    [
        (error(429, headers={"retry-after": "7"}), 7),
        (error(429, headers={"retry-after": "7", "retry-after-ms": "1500"}), 1.5),
        (error(429, headers={"retry-after": formatdate(0, usegmt=True)}), 0),
        (error(429, details=[{"retryDelay": "4.5s"}]), 4.5),
        (error(429, headers={"retry-after": "nan"}), None),
        (error(429, headers={"retry-after": "soon"}), None),
    ],
)
def test_the_providers_wait_is_read(response, seconds):
    assert failure(response).retry_after == seconds


def test_a_wait_can_be_a_date():
    later = formatdate(time.time() + 3600, usegmt=True)
    assert 3000 < failure(error(429, headers={"retry-after": later})).retry_after <= 3600


@pytest.mark.parametrize(("provider", "make"), PROTOCOLS.items())
@pytest.mark.parametrize("when", ["at once", "after text and a call", "as plain JSON"])
def test_an_error_inside_a_200_is_retried_without_running_calls_or_doubling_text(
    provider, make, when, monkeypatch
):
    monkeypatch.setattr(retry, "FIRST_WAIT", 0)
    payload = {"error": {"code": 429, "message": "slow down"}}
    whole = make("Hel", [("add", {"a": 1})])
    tail = plain(payload).steps if provider == "ollama" else sse(payload).steps
    kept = 0 if when == "at once" else len(whole.steps) - (3 if provider == "openai-chat" else 1)
    broken = plain(payload) if when == "as plain JSON" else whole.until(kept, *tail)
    assert type(failure(broken, f"{provider}:m")) is errors.RateLimitError

    shown = ""
    with Server(broken, make("Hello")) as server:
        for event in Agent(f"{provider}:m", base_url=server.url).stream("Hi."):
            shown = "" if event.type == "retry" else shown + event.text if event.type == "text" else shown
    assert (shown, event.result.text, event.result.tool_calls) == ("Hello", "Hello", [])
    assert server.requests[0].body == server.requests[1].body


def test_anthropics_overload_in_mid_stream_is_retryable_and_billed():
    overload = sse({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
    found = failure(wire.anthropic("Hel").until(3, *overload.steps), "anthropic:m")
    assert (found.status, found.retryable, found.usage.prompt_tokens) == (529, True, 10)


class Flaky:
    name = "flaky:m"
    window = 123

    def __init__(self, *failures):
        self.failures = list(failures)
        self.attempts = 0

    def stream(self, request):
        self.attempts += 1
        if self.failures:
            raise self.failures.pop(0)
        yield Reply(Message.assistant("Fine."))


class Sleepless(Deadline):
    def __init__(self):
        super().__init__()
        self.slept = []

    def sleep(self, seconds):
        self.slept.append(seconds)


def test_waits_double_with_jitter_up_to_a_cap_and_leave_the_users_random_numbers_alone():
    deadline, state = Sleepless(), random.getstate()
    model = Retrying(Flaky(*[errors.RateLimitError("Slow.")] * 7))
    *retries, _ = model.stream(request(max_retries=7, deadline=deadline))
    assert [(event.attempt, event.wait) for event in retries] == list(enumerate(deadline.slept, 1))
    assert all(
        0.75 * most <= wait <= most
        for wait, most in zip(deadline.slept, [0.5, 1, 2, 4, 8, 8, 8], strict=True)
    )
    assert len(set(deadline.slept[-3:])) == 3 and random.getstate() == state
    assert (model.name, model.window) == ("flaky:m", 123)


def test_a_retry_waits_as_long_as_asked_and_carries_what_was_billed():
    model = Retrying(Flaky(errors.RateLimitError("Slow.", retry_after=30, usage=Usage(3, 4))))
    event, _ = model.stream(request(deadline=Sleepless()))
    assert isinstance(event, Retry) and 30 <= event.wait <= 30.25
    assert (event.reason, event.usage) == ("Slow.", Usage(3, 4))


@pytest.mark.parametrize(
    ("raised", "max_retries", "attempts"),
    [
        (errors.RateLimitError("Slow."), 2, 3),
        (errors.RateLimitError("Slow."), 0, 1),
        (errors.RateLimitError("Slow.", retry_after=3600), 2, 1),
        (errors.QuotaError("Spent."), 2, 1),
        (errors.AuthError("No."), 2, 1),
        (errors.ContextOverflowError("Long."), 2, 1),
    ],
)
def test_retries_are_bounded(raised, max_retries, attempts):
    model = Flaky(*[raised] * 9)
    with pytest.raises(type(raised)):
        list(Retrying(model).stream(request(max_retries=max_retries, deadline=Sleepless())))
    assert model.attempts == attempts


def test_the_runs_timeout_ends_a_wait():
    model = Retrying(Flaky(errors.RateLimitError("Slow.", retry_after=100)))
    with pytest.raises(Expired):
        list(model.stream(request(deadline=Deadline(0.01))))
