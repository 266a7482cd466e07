"""Names, addresses and keys. A vendor's own address is only ever given to a mock transport."""

import pickle
import traceback

import httpx
import pytest

from nbagent import Agent, errors
from nbagent.models import catalog, keys
from nbagent.models.catalog import resolve
from tests.support import server as wire
from tests.support.requests import request
from tests.support.server import Server

KEY = "sk-made-up-0123456789"


@pytest.fixture(autouse=True)
def no_keys(monkeypatch):
    monkeypatch.setattr(keys, "_typed", {})
    monkeypatch.setattr(keys, "_seen", set())


def sent_headers(name, **options):
    seen = []
    transport = httpx.MockTransport(lambda sent: seen.append(sent.headers) or httpx.Response(400))
    with httpx.Client(transport=transport) as client, pytest.raises(errors.ProviderError):
        list(resolve(name, http_client=client, **options).stream(request()))
    return seen[0]


@pytest.mark.parametrize(
    ("name", "base_url", "url"),
    [
        ("openai:m", None, "https://api.openai.com/v1/responses"),
        ("openai:m", "https://api.openai.com/v1/", "https://api.openai.com/v1/responses"),
        ("openai:m", "http://h/v1", "http://h/v1/chat/completions"),
        ("openai:m", "http://h/v1/chat/completions", "http://h/v1/chat/completions"),
        ("openai-chat:m", None, "https://api.openai.com/v1/chat/completions"),
        ("openai-responses:m", "http://user:word@h", "http://h/responses"),
        ("anthropic:m", None, "https://api.anthropic.com/v1/messages"),
        ("anthropic:m", "http://h/v1", "http://h/v1/messages"),
        ("gemini:models/m", "http://h", "http://h/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("ollama:m:4b", None, "http://127.0.0.1:11434/api/chat"),
        ("ollama:m", "0.0.0.0", "http://127.0.0.1:11434/api/chat"),
        ("ollama:m", "box:99", "http://box:99/api/chat"),
        ("ollama:m", "https://box/v1", "https://box/api/chat"),
        ("openrouter:a/b:free", None, "https://openrouter.ai/api/v1/chat/completions"),
        ("groq:m", "http://h", "http://h/openai/v1/chat/completions"),
        ("deepseek:m", None, "https://api.deepseek.com/chat/completions"),
        ("mistral:m", None, "https://api.mistral.ai/v1/chat/completions"),
        ("azure:m", "https://h/", "https://h/openai/v1/chat/completions"),
        (
            "azure:m",
            "https://h/openai/deployments/m?api-version=1",
            "https://h/openai/deployments/m/chat/completions?api-version=1",
        ),
        ("vllm:m", None, "http://localhost:8000/v1/chat/completions"),
        ("llamacpp:m", "http://h/v1", "http://h/v1/chat/completions"),
        ("lmstudio:m", None, "http://localhost:1234/v1/chat/completions"),
    ],
)
def test_a_name_and_base_url_give_the_providers_address(name, base_url, url):
    model = resolve(name, base_url=base_url)
    assert (model.name, model.wire(request())["url"]) == (name, url)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("antropic:m", {}, "Did you mean 'anthropic'"),
        ("claude-haiku-4-5", {}, "Did you mean 'anthropic:claude-haiku-4-5'"),
        ("", {}, "provider:model"),
        ("openai", {}, "such as 'openai:gpt"),
        ("local", {"base_url": "http://h"}, "takes no base_url"),
        ("openai:m", {"base_url": "localhost:8000"}, "base_url must be a URL"),
        ("openai:m", {"base_url": "http://h:port"}, "base_url must be a URL"),
        ("openai:m", {"base_url": ""}, "base_url must be a URL"),
        ("openai:m", {"proxy": "ftp://h"}, "proxy must be a URL"),
        ("openai:m", {"headers": {"x": "a\nb"}}, "header 'x'"),
        ("openai:m", {"api_key": 5}, "api_key must be text"),
        ("openai:m", {"http_client": object()}, "httpx.Client"),
        ("openai:m", {"verify": 5}, "verify must be"),
        ("openai:m", {"window": 0}, "window must be"),
        ("azure:m", {}, "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_name_or_option_that_cannot_work_is_refused_with_the_way_out(name, options, words):
    with pytest.raises(errors.ConfigError, match=words):
        resolve(name, **options).wire(request())


def test_windows_come_from_the_table_or_the_user():
    names = [
        "anthropic:claude-haiku-4-5",
        "anthropic:claude-sonnet-5-5",
        "ollama:m",
        "openai:m",
        "anthropic:m",
    ]
    assert [resolve(name).window for name in names] == [200_000, 1_000_000, 16_384, None, None]
    assert resolve("openai:m", window=5000).window == 5000


def test_every_name_offered_for_completion_resolves():
    others = {name: resolve(name).name for name in catalog.model_names() if resolve(name).name != name}
    assert others == {"local:smollm3": "local:HuggingFaceTB/SmolLM3-3B"}
    assert all(resolve(f"{provider}:m", text_tools=True).name for provider in catalog.provider_names())


@pytest.mark.parametrize(
    ("name", "variable", "header", "value"),
    [
        ("openai-chat:m", "OPENAI_API_KEY", "authorization", f"Bearer {KEY}"),
        ("openai:m", "OPENAI_ORG_ID", "openai-organization", KEY),
        ("anthropic:m", "ANTHROPIC_API_KEY", "x-api-key", KEY),
        ("anthropic:m", "ANTHROPIC_AUTH_TOKEN", "authorization", f"Bearer {KEY}"),
        ("gemini:m", "GEMINI_API_KEY", "x-goog-api-key", KEY),
        ("groq:m", "GROQ_API_KEY", "authorization", f"Bearer {KEY}"),
    ],
)
def test_the_environments_key_goes_to_its_vendor_and_never_to_a_given_base_url(
    name, variable, header, value, monkeypatch
):
    monkeypatch.setenv(variable, f" {KEY}\r\n")
    assert sent_headers(name)[header] == value
    assert KEY not in str(sent_headers(name, base_url="http://127.0.0.1").raw)


def test_the_environment_is_read_at_each_request(monkeypatch):
    model = resolve("azure:m")
    with Server(default=wire.chat("Hi")) as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
        for key in ("first", "second"):
            monkeypatch.setenv("AZURE_OPENAI_API_KEY", key)
            list(model.stream(request()))
    assert [sent.headers["api-key"] for sent in server.requests] == ["first", "second"]


def test_a_missing_key_is_named_before_anything_is_sent(monkeypatch):
    monkeypatch.setattr(
        "nbagent.models.http.transfer.Transfer.send", lambda *_, **__: pytest.fail("it was sent")
    )
    with pytest.raises(errors.AuthError, match=r"Set ANTHROPIC_API_KEY.*%agent key anthropic"):
        list(resolve("anthropic:m").stream(request()))


def test_a_typed_key_wins_over_the_environment_and_keeps_to_its_own_address(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    catalog.set_key("openai", "typed\n")
    catalog.set_key("openai-chat", "other", "http://127.0.0.1/a/")
    assert sent_headers("openai-responses:m")["authorization"] == "Bearer typed"
    assert sent_headers("openai:m", api_key="given")["authorization"] == "Bearer given"
    assert sent_headers("openai:m", base_url="http://127.0.0.1/a")["authorization"] == "Bearer other"
    assert "authorization" not in sent_headers("openai:m", base_url="http://127.0.0.1/b")
    assert "authorization" not in sent_headers("groq:m")


@pytest.mark.parametrize(("provider", "key"), [("opnai", KEY), ("openai", " "), ("local", KEY)])
def test_a_key_that_cannot_be_used_is_not_kept(provider, key):
    with pytest.raises(errors.ConfigError):
        catalog.set_key(provider, key)


def test_providers_with_keys_are_listed_with_a_model_to_try(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    monkeypatch.setenv("GROQ_API_KEY", " ")
    assert keys.available() == [("gemini", "GEMINI_API_KEY", "gemini:gemini-3.8-flash")]


@pytest.mark.parametrize("given_as", ["api_key", "header", "password", "query"])
@pytest.mark.parametrize(
    "echo",
    [
        wire.error(401, f"Wrong key: {KEY}"),
        wire.error(500, "x" * 1490 + KEY),
        wire.Response(f"data: {'x' * 110}{KEY}\n\n"),
    ],
    ids=["quoted", "at the cut", "garbled"],
)
def test_a_key_shows_nowhere_even_if_the_server_echoes_it(given_as, echo, caplog):
    caplog.set_level("DEBUG")
    with Server(echo) as server:
        options = {
            "api_key": {"api_key": KEY},
            "header": {"headers": {"Authorization": f"Bearer {KEY}"}},
            "password": {"base_url": server.url.replace("//", f"//me:{KEY}@")},
            "query": {"base_url": f"{server.url}?key={KEY}"},
        }[given_as]
        model = resolve("openai:m", **{"base_url": server.url} | options)
        with pytest.raises(errors.ProviderError) as caught:
            list(model.stream(request()))
    assert "authorization" in server.requests[0].headers or KEY in server.requests[0].path
    shown = [*traceback.format_exception(caught.value), repr(model), str(model.wire(request())), caplog.text]
    assert KEY[:8] not in "".join(shown)


def test_a_key_with_a_stray_character_is_refused_without_being_shown():
    with Server() as server, pytest.raises(errors.AuthError, match="character") as caught:
        list(resolve("openai:m", base_url=server.url, api_key=f"{KEY}\u200b").stream(request()))
    assert KEY not in str(caught.value) and not server.requests


def test_redact_masks_keys_but_not_placeholder_words(monkeypatch):
    monkeypatch.setenv("MISTRAL_API_KEY", KEY)
    catalog.set_key("groq", "gsk_typed_1")
    resolve("openai:m", api_key="ollama")
    assert keys.redact(f"ollama {KEY} gsk_typed_1") == "ollama [redacted] [redacted]"


def test_a_used_model_pickles_without_the_environments_key_or_a_typed_one(monkeypatch):
    with Server(default=wire.chat("Hi")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        model = resolve("openai:m", headers={"X-Team": "a"})
        list(model.stream(request()))
        catalog.set_key("openai", KEY)
        data = pickle.dumps(model)
        list(pickle.loads(data).stream(request()))
    assert KEY.encode() not in data
    assert server.requests[0].headers == server.requests[1].headers


def test_a_model_with_its_own_client_says_why_it_cannot_be_pickled():
    with httpx.Client() as client, pytest.raises(errors.ConfigError, match="another process"):
        pickle.dumps(resolve("openai:m", http_client=client))


def test_another_package_adds_a_provider_through_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "parrot_provider.py").write_text(
        "from nbagent.testing import ScriptedModel\n"
        "def make(model, **options): return ScriptedModel([f'{model} {options}'])\n"
    )
    (info := tmp_path / "parrot-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: parrot\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[nbagent.providers]\nparrot = parrot_provider:make\nbroken = parrot_provider:gone\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert Agent("parrot:grey", api_key="k").run("Hi.").text == "grey {'api_key': 'k'}"
    with pytest.raises(errors.ModelUnavailableError, match="parrot_provider:gone"):
        resolve("broken:m")
    with pytest.raises(errors.ConfigError, match="Did you mean 'parrot'"):
        resolve("parot:m")
