"""The vendors' real sign-in libraries, with made-up credentials and token services on loopback."""

import json
import pickle
import ssl
import sys
from pathlib import Path
from urllib.parse import parse_qs

import httpx
import pytest
import trustme

from nbagent import Agent, errors
from nbagent.models import keys
from nbagent.models.catalog import resolve
from nbagent.models.http.transfer import Transfer
from tests.support import server as wire
from tests.support.requests import request
from tests.support.server import Server

SECRET, TOKEN = "made-up-secret-0123456789", "made-up-token-0123456789"
BEDROCK = "bedrock:anthropic.claude-sonnet-5-5"
LIBRARIES = ("azure.identity", "botocore.session", "google.auth")


@pytest.fixture
def sent(monkeypatch):
    """Requests for a model, which a mock transport takes in place of the network."""
    seen, send = [], Transfer.send
    transport = httpx.MockTransport(lambda each: seen.append(each) or httpx.Response(401, text="Seen."))
    with httpx.Client(transport=transport) as client:
        monkeypatch.setattr(Transfer, "send", lambda *given, **how: send(*given, **how | {"client": client}))
        yield seen


def failure(name, **options):
    with pytest.raises(errors.AuthError) as caught:
        Agent(name, **options).run("Hello.")
    return str(caught.value)


def token(seconds=3600):
    return wire.plain({"access_token": TOKEN, "expires_in": seconds, "token_type": "Bearer"})


@pytest.fixture
def aws(environ):
    Path("credentials").write_text(
        f"[work]\naws_access_key_id = AKIDMADEUP\naws_secret_access_key = {SECRET}\n"
        f"aws_session_token = {TOKEN}\n"
        f"[other]\naws_access_key_id = AKIDOTHER\naws_secret_access_key = {SECRET}\n"
    )
    Path("config").write_text("[profile work]\nregion = eu-west-1\n[profile other]\nregion = us-east-2\n")
    environ(AWS_SHARED_CREDENTIALS_FILE="credentials", AWS_CONFIG_FILE="config", AWS_PROFILE="work")


@pytest.fixture
def google(environ):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    with Server(default=token()) as service:
        account = {"type": "service_account", "project_id": "acme"}
        account |= {"client_email": "a@acme.invalid", "private_key": pem.decode(), "token_uri": service.url}
        Path("account.json").write_text(json.dumps(account))
        environ(GOOGLE_APPLICATION_CREDENTIALS="account.json", GOOGLE_CLOUD_QUOTA_PROJECT="billed")
        yield service


@pytest.fixture
def entra(environ):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path("ca.pem")
    Path("assertion").write_text("made-up")
    with Server(default=token(), tls=context) as service:
        environ(AZURE_TOKEN_CREDENTIALS="WorkloadIdentityCredential", AZURE_AUTHORITY_HOST=service.url)
        environ(AZURE_TENANT_ID="tenant", AZURE_CLIENT_ID="client", AZURE_FEDERATED_TOKEN_FILE="assertion")
        yield service


@pytest.mark.slow
def test_bedrock_is_signed_as_openais_sdk_signs_the_same_request(aws, monkeypatch):
    from datetime import datetime

    import openai
    from openai.providers import bedrock

    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: datetime(2026, 12, 1))
    with Server(default=wire.chat("Hi")) as server:
        base = f"{server.url}/openai/v1"
        client = openai.OpenAI(provider=bedrock(base_url=base))
        client.chat.completions.create(model="m", messages=[], stream=True).close()
        assert Agent("bedrock:m", base_url=base, sign_in=True).run("Hello.").text == "Hi"
    theirs, ours = server.requests
    for each in (theirs, ours):
        scope, _, signature = each.headers["authorization"].split(", ")
        assert (
            scope == "AWS4-HMAC-SHA256 Credential=AKIDMADEUP/20261201/eu-west-1/bedrock-mantle/aws4_request"
        )
        assert signature == f"Signature={signature_of(each)}"
        assert (each.path, each.headers["x-amz-security-token"]) == ("/openai/v1/chat/completions", TOKEN)


def signature_of(received):
    """As the service works it out, from what arrived."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    names = received.headers["authorization"].split(", ")[1].removeprefix("SignedHeaders=").split(";")
    url = f"http://{received.headers['host']}{received.path}"
    arrived = AWSRequest("POST", url, {name: received.headers[name] for name in names}, received.body)
    arrived.context["timestamp"] = received.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKIDMADEUP", SECRET), "bedrock-mantle", "eu-west-1")
    return signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived)


def test_bedrock_takes_its_region_and_credentials_from_the_current_profile(aws, sent, environ):
    assert "aws sso login" in failure(BEDROCK)
    environ(AWS_PROFILE="other")
    failure(BEDROCK)
    failure(BEDROCK, base_url="https://bedrock-runtime.us-west-2.amazonaws.com")
    assert [(each.url.host, each.headers["authorization"].split("/")[2:4]) for each in sent] == [
        ("bedrock-mantle.eu-west-1.api.aws", ["eu-west-1", "bedrock-mantle"]),
        ("bedrock-mantle.us-east-2.api.aws", ["us-east-2", "bedrock-mantle"]),
        ("bedrock-runtime.us-west-2.amazonaws.com", ["us-west-2", "bedrock"]),
    ]
    assert keys.masked(f"{SECRET} {TOKEN}") == "[redacted] [redacted]"


def test_a_bedrock_key_needs_no_library(sent, environ, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.session", None)
    environ(AWS_BEARER_TOKEN_BEDROCK=TOKEN, AWS_DEFAULT_REGION="us-east-1")
    failure(BEDROCK)
    assert sent[0].headers["authorization"] == f"Bearer {TOKEN}"


def test_vertex_takes_its_token_and_project_from_the_credentials(google, sent):
    assert "gcloud auth" in failure("vertex:gemini-3.8-flash")
    (each,) = sent
    assert str(each.url).startswith(
        "https://aiplatform.googleapis.com/v1beta1/projects/acme/locations/global/"
    )
    assert (each.headers["authorization"], each.headers["x-goog-user-project"]) == (
        f"Bearer {TOKEN}",
        "billed",
    )
    assert keys.masked(TOKEN) == "[redacted]"


def test_a_token_is_kept_while_it_lasts_and_is_not_pickled(google):
    google.add(token(seconds=1))
    with Server(default=wire.anthropic("Hi")) as server:
        agent = Agent("vertex:claude-sonnet-5-5", base_url=server.url, sign_in=True)
        assert [agent.run("Hello.").text for _ in range(4)] == ["Hi"] * 4
    assert len(google.requests) == 2 and TOKEN.encode() not in pickle.dumps(agent.model)


@pytest.mark.parametrize(
    ("name", "variables", "scope"),
    [
        ("azure:m", {"AZURE_OPENAI_ENDPOINT": "https://acme.openai.azure.com"}, "cognitiveservices"),
        ("foundry:m", {"ANTHROPIC_FOUNDRY_RESOURCE": "acme"}, "ai"),
    ],
)
def test_azure_gets_an_entra_token_with_the_companys_ca(entra, sent, environ, name, variables, scope):
    environ(**variables)
    assert "az login" in failure(name, verify="ca.pem")
    assert sent[0].headers["authorization"] == f"Bearer {TOKEN}" and "api-key" not in sent[0].headers
    assert parse_qs(entra.requests[0].body.decode())["scope"] == [f"https://{scope}.azure.com/.default"]


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("azure:m", "https://gateway.invalid"),
        ("azure:m", "https://acme.openai.azure.com.gateway.invalid"),
        ("azure:m", "http://acme.openai.azure.com"),
        (BEDROCK, "https://bedrock-mantle.s3.eu-west-1.amazonaws.com"),
        ("vertex:gemini-3.8-flash", "https://storage.googleapis.com/v1/projects/p/locations/us"),
    ],
)
def test_no_library_is_asked_for_an_address_that_is_not_the_vendors(
    name, address, sent, environ, monkeypatch
):
    for library in LIBRARIES:
        monkeypatch.setitem(sys.modules, library, None)
    assert "set sign_in=True" in failure(name, base_url=address)
    environ(AZURE_OPENAI_ENDPOINT=address, GOOGLE_VERTEX_BASE_URL=address)
    environ(ANTHROPIC_BEDROCK_MANTLE_BASE_URL=address)
    assert "set sign_in=True" in failure(name)
    assert ["authorization" in each.headers for each in sent] == [False, False]


@pytest.mark.parametrize("name", [BEDROCK, "vertex:gemini-3.8-flash", "foundry:m"])
def test_only_a_request_needs_the_library_and_its_error_names_the_extra(name, sent, environ, monkeypatch):
    for library in LIBRARIES:
        monkeypatch.setitem(sys.modules, library, None)
    environ(ANTHROPIC_FOUNDRY_RESOURCE="acme")
    model = resolve(name)
    assert model.wire(request())["url"].startswith("https://") and model.describe_model().identity
    assert not model.destination.is_gateway
    assert 'pip install "jupyter-nbagent[' in failure(name)
    assert "needs a key" in failure(name, sign_in=False) and not sent


@pytest.mark.parametrize(
    ("name", "how"), [(BEDROCK, "aws sso login"), ("vertex:m", "gcloud auth"), ("foundry:m", "az login")]
)
def test_without_credentials_the_error_says_how_to_sign_in(name, how, sent, environ):
    environ(ANTHROPIC_FOUNDRY_RESOURCE="acme", AWS_REGION="eu-west-1")
    said = failure(name)
    assert how in said and "%agent key" in said and not sent


def test_a_sign_in_does_not_follow_an_agent_to_another_address():
    agent = Agent("azure:m", base_url="http://127.0.0.1:1", sign_in=True)
    assert agent.replace(base_url="http://127.0.0.1:2").sign_in is None
    with pytest.raises(errors.ConfigError, match="openai has no sign-in"):
        Agent("openai:m", sign_in=True)
