"""Each cloud host is sent the address and the credentials that its vendor's SDK sends for the same call.

A vendor's own address is only ever given to a mock transport.
"""

import json

import httpx
import pytest

from nbagent import Agent, errors
from nbagent.models.catalog import resolve
from tests.support import server as wire
from tests.support.loopback import forbidden
from tests.support.requests import TOOLS, request
from tests.support.server import Server

KEY = "made-up-key-0123456789"
HELLO = [{"role": "user", "content": "Hello."}]
CLAUDE = "claude-sonnet-5-5"
CREDENTIALS = ("authorization", "api-key", "x-api-key", "x-goog-api-key", "x-goog-user-project")


def essentials(sent):
    headers = {name: sent.headers.get(name) for name in CREDENTIALS}
    versions = "anthropic-version" in sent.headers, "anthropic_version" in sent.json
    return sent.path, headers, sent.json.get("model"), versions


@pytest.fixture
def server():
    with Server(default=wire.error(400, "Seen.")) as served:
        yield served


def assert_same(server, theirs, name, **options):
    with pytest.raises(Exception, match="Seen"):
        theirs()
    with pytest.raises(errors.ProviderError, match="Seen"):
        Agent(name, **options).run("Hello.")
    sdk, ours = map(essentials, server.requests)
    assert ours == sdk


def claude(client, model=CLAUDE):
    return lambda: client.messages.create(model=model, max_tokens=9, messages=HELLO, stream=True)


def gemini(model="gemini-3.8-flash", **options):
    from google import genai

    client = genai.Client(vertexai=True, **options)
    return lambda: list(client.models.generate_content_stream(model=model, contents="Hello."))


@pytest.mark.slow
class TestAgainstTheSdks:
    @pytest.mark.parametrize(
        "variables",
        [
            ["AZURE_OPENAI_API_KEY"],
            ["AZURE_OPENAI_AD_TOKEN"],
        ],
    )
    def test_an_azure_deployment_with_credentials_from_the_environment(self, server, environ, variables):
        import openai

        environ(OPENAI_API_VERSION="2025-04-01-preview", **{name: f"{KEY}-{name}" for name in variables})
        client = openai.AzureOpenAI(azure_endpoint=server.url)
        environ(AZURE_OPENAI_ENDPOINT=f"{server.url}/openai/deployments/prod")
        assert_same(
            server, lambda: client.chat.completions.create(model="prod", messages=HELLO), "azure:prod"
        )

    def test_responses_on_azure_with_a_token_function(self, server):
        import openai

        client = openai.OpenAI(base_url=f"{server.url}/openai/v1/", api_key=lambda: KEY)
        theirs = lambda: client.responses.create(model="gpt-6-luna", input="Hello.")  # noqa: E731
        assert_same(server, theirs, "azure:gpt-6-luna", base_url=server.url, api_key=lambda: KEY)

    @pytest.mark.parametrize(
        ("name", "path"),
        [
            (f"foundry:{CLAUDE}", "/anthropic"),
            (f"azure:{CLAUDE}", ""),
            ("azure:prod", "/anthropic/v1/messages"),
        ],
    )
    @pytest.mark.parametrize("option", ["api_key", "azure_ad_token_provider"])
    def test_claude_on_foundry(self, server, name, path, option):
        import anthropic

        key = KEY if option == "api_key" else lambda: KEY
        client = anthropic.AnthropicFoundry(base_url=f"{server.url}/anthropic/", **{option: key})
        theirs = claude(client, name.partition(":")[2])
        assert_same(server, theirs, name, base_url=server.url + path, api_key=key)

    def test_claude_on_bedrock(self, server, environ):
        import anthropic

        environ(AWS_BEARER_TOKEN_BEDROCK=KEY, ANTHROPIC_BEDROCK_MANTLE_BASE_URL=f"{server.url}/anthropic")
        model = f"anthropic.{CLAUDE}"
        assert_same(server, claude(anthropic.AnthropicBedrockMantle(), model), f"bedrock:{model}")

    @pytest.mark.parametrize("model", ["openai.gpt-oss-120b", "openai.gpt-6-luna"])
    def test_openais_protocols_on_bedrock(self, server, environ, model):
        import openai
        from openai.providers import bedrock

        environ(AWS_BEARER_TOKEN_BEDROCK=KEY, AWS_BEDROCK_BASE_URL=f"{server.url}/openai/v1")
        client = openai.OpenAI(provider=bedrock())

        def theirs():
            if "oss" in model:
                client.chat.completions.create(model=model, messages=HELLO)
            client.responses.create(model=model, input="Hello.")

        assert_same(server, theirs, f"bedrock:{model}")

    @pytest.mark.parametrize("model", [CLAUDE, "claude-haiku-4-5@20251001"])
    def test_claude_on_vertex(self, server, environ, model):
        import anthropic

        environ(
            ANTHROPIC_VERTEX_PROJECT_ID="acme",
            CLOUD_ML_REGION="europe-west1",
            ANTHROPIC_VERTEX_BASE_URL=f"{server.url}/v1",
        )
        theirs = claude(anthropic.AnthropicVertex(access_token=KEY), model)
        assert_same(server, theirs, f"vertex:{model}", api_key=KEY)

    @pytest.mark.parametrize(
        "model",
        [
            "gemini-3.8-flash",
            "publishers/google/models/gemini-3.8-flash",
            "projects/p/locations/us/endpoints/12",
        ],
    )
    def test_gemini_on_vertex(self, server, environ, model):
        from google.oauth2.credentials import Credentials

        environ(GOOGLE_CLOUD_PROJECT="acme", GOOGLE_CLOUD_LOCATION="us", GOOGLE_VERTEX_BASE_URL=server.url)
        theirs = gemini(model, project="acme", location="us", credentials=Credentials(KEY))
        assert_same(server, theirs, f"vertex:{model}", api_key=lambda: KEY)

    def test_gemini_on_vertex_with_an_api_key_and_no_project(self, server, environ):
        environ(GOOGLE_VERTEX_BASE_URL=server.url)
        assert_same(server, gemini(api_key=f"AQ.{KEY}"), "vertex:gemini-3.8-flash", api_key=f"AQ.{KEY}")

    @pytest.mark.parametrize("location", ["global", "eu", "us-east5"])
    def test_the_vendors_own_addresses(self, environ, location):
        import anthropic
        import openai
        from google import genai
        from google.oauth2.credentials import Credentials
        from openai.providers import bedrock

        environ(AWS_REGION="eu-west-1", ANTHROPIC_FOUNDRY_RESOURCE="acme", GOOGLE_CLOUD_PROJECT="acme")
        environ(CLOUD_ML_REGION=location, GOOGLE_CLOUD_LOCATION=location)
        google = genai.Client(vertexai=True, credentials=Credentials(KEY))._api_client._http_options
        roots = {
            f"bedrock:anthropic.{CLAUDE}": f"{anthropic.AnthropicBedrockMantle(api_key=KEY).base_url}v1/",
            "bedrock:qwen.qwen3": openai.OpenAI(provider=bedrock(api_key=KEY)).base_url,
            f"foundry:{CLAUDE}": f"{anthropic.AnthropicFoundry(api_key=KEY).base_url}v1/",
            f"vertex:{CLAUDE}": anthropic.AnthropicVertex(access_token=KEY).base_url,
            "vertex:gemini-3.8-flash": f"{google.base_url}{google.api_version}/",
        }
        for name, root in roots.items():
            assert resolve(name).wire(request())["url"].startswith(str(root))


@pytest.mark.parametrize(
    ("name", "given", "sent"),
    [
        ("azure:m", "/openai", "/openai/v1/chat/completions"),
        ("azure:m", "/openai/v1/?api-version=2024-10-21", "/openai/v1/chat/completions"),
        ("azure:m", "/models", "/models/chat/completions?api-version=2024-05-01-preview"),
        ("azure:m", "/models/chat/completions?api-version=1", "/models/chat/completions?api-version=1"),
        ("azure:m", "/openai/responses?api-version=1", "/openai/responses?api-version=1"),
        ("azure:m", "/openai/v1/responses", "/openai/v1/responses"),
        ("azure:m", "/api/projects/p", "/api/projects/p/openai/v1/chat/completions"),
        ("azure:m", "/team/v1", "/team/v1/chat/completions"),
        ("azure:GPT-6-luna", "/openai/deployments/d/chat/completions?api-version=1", "/openai/v1/responses"),
        ("azure:gpt-5-codex", "/team?x=1", "/team/openai/v1/responses?x=1"),
        ("azure:Team-Claude", "/openai/v1", "/anthropic/v1/messages"),
        ("bedrock:arn:aws:bedrock:us-east-1:1:profile/x", "/anthropic", "/anthropic/v1/messages"),
        (f"bedrock:us.anthropic.{CLAUDE}", "/openai/v1", "/anthropic/v1/messages"),
        (
            f"vertex:anthropic/{CLAUDE}",
            "/v1/projects/p/locations/eu",
            f"/v1/projects/p/locations/eu/publishers/anthropic/models/{CLAUDE}:streamRawPredict",
        ),
    ],
)
def test_an_address_is_taken_in_each_form_that_the_vendors_show(name, given, sent):
    assert resolve(name, base_url=f"https://h{given}").wire(request())["url"] == f"https://h{sent}"


def test_claude_is_found_from_the_same_resources_openai_address():
    model = resolve(f"azure:{CLAUDE}", base_url="https://acme.openai.azure.com/")
    assert model.wire(request())["url"] == "https://acme.services.ai.azure.com/anthropic/v1/messages"


def test_a_search_on_azure_goes_over_responses():
    sent = resolve("azure:prod", base_url="https://h").wire(request(provider_tools=("web_search",)))
    assert sent["url"].endswith("/responses") and sent["body"]["tools"] == [{"type": "web_search"}]


@pytest.mark.parametrize(
    "name", [f"bedrock:global.anthropic.{CLAUDE}", f"vertex:{CLAUDE}", f"azure:{CLAUDE}"]
)
def test_a_hosts_claude_gets_the_request_that_anthropics_would(name):
    asked = request(tools=TOOLS, temperature=0.5)
    ours, direct = (
        resolve(each, base_url="https://h").wire(asked)["body"] for each in (name, f"anthropic:{CLAUDE}")
    )
    assert (ours["max_tokens"], ours["thinking"]) == (direct["max_tokens"], direct["thinking"])
    assert "temperature" not in ours


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        (f"bedrock:anthropic.{CLAUDE}", wire.anthropic),
        ("bedrock:openai.gpt-oss-120b", wire.chat),
        (f"vertex:{CLAUDE}", wire.anthropic),
        ("vertex:gemini-3.8-flash", wire.gemini),
        ("foundry:prod", wire.anthropic),
        ("azure:gpt-6-luna", wire.responses),
    ],
)
def test_each_host_runs_a_tool_loop(name, reply, environ):
    def add(a: int, b: int):
        """Add."""
        return a + b

    environ(GOOGLE_CLOUD_PROJECT="acme")
    with Server(reply(calls=[("add", {"a": 1200, "b": 34})]), reply("Done")) as server:
        result = Agent(name, base_url=server.url, api_key=KEY, tools=[add]).run("Add")
    assert result.text == "Done" and "1234" in json.dumps(server.requests[1].json)


@pytest.mark.parametrize(
    ("name", "variables", "words"),
    [
        (f"bedrock:{CLAUDE}", {}, "set AWS_REGION"),
        (f"bedrock:{CLAUDE}", {"AWS_REGION": "elsewhere.example/"}, "AWS_REGION must be a name"),
        (f"vertex:{CLAUDE}", {}, "set GOOGLE_CLOUD_PROJECT"),
        (f"vertex:{CLAUDE}", {"CLOUD_ML_REGION": "Europe West"}, "CLOUD_ML_REGION must be a name"),
        ("foundry:m", {}, "set ANTHROPIC_FOUNDRY_BASE_URL"),
    ],
)
def test_a_missing_or_odd_part_of_an_address_is_named_before_anything_is_sent(
    name, variables, words, environ
):
    environ(**variables)
    transport = httpx.MockTransport(lambda sent: pytest.fail("it was sent"))
    with httpx.Client(transport=transport) as client, pytest.raises(errors.ConfigError, match=words):
        Agent(name, api_key=KEY, http_client=client).run("Hello.")


def test_the_guard_tells_loopback_from_the_rest():
    assert forbidden("socket.connect", (None, ("192.0.2.1", 80))) == "192.0.2.1"
    assert forbidden("socket.getaddrinfo", ("host.invalid", 443)) == "host.invalid"
    assert forbidden("subprocess.Popen", ("sh", ["/bin/sh", "-c", "az account"])) == "az"
    assert not forbidden("socket.connect", (None, ("127.0.0.1", 80)))


def test_an_azure_key_that_worked_alone_still_goes_first_beside_a_token(server, environ):
    environ(AZURE_OPENAI_ENDPOINT=server.url, AZURE_OPENAI_API_KEY=KEY, AZURE_OPENAI_AD_TOKEN="made-up-token")
    with pytest.raises(errors.ProviderError, match="Seen"):
        Agent("azure:prod", max_retries=0).run("Hello.")
    assert (server.requests[0].headers["api-key"], server.requests[0].headers.get("authorization")) == (
        KEY,
        None,
    )


def test_the_deployment_in_an_azure_address_is_the_one_that_answers_over_responses_too():
    with Server(wire.responses("Hi")) as server:
        address = f"{server.url}/openai/deployments/prod/chat/completions?api-version=1"
        Agent("azure:gpt-6-luna", base_url=address, api_key="made-up").run("Hi")
    assert (server.requests[0].path, server.requests[0].json["model"]) == ("/openai/v1/responses", "prod")
