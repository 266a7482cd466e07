"""A company's set-up through the magics: `%config` for the connection, and keys from a `.env` file."""

import ssl
import subprocess
import sys

import pytest
import trustme

from tests.support.kernel import Kernel
from tests.support.server import Server, chat, error

SECRET, KEY = "made-up-secret-0123456789", "made-up-key-0123456789"
RESET = """
%agent reset
%agent model local
for name in ("api_key", "headers", "proxy", "verify", "summarizer"):
    get_ipython().run_line_magic("config", f"NBAgent.{name} = None")
"""


@pytest.fixture(scope="module")
def shared():
    with Kernel(env={"GATEWAY_SECRET": SECRET}) as kernel:
        kernel.run("%load_ext nbagent\nimport functools, os, nbagent").check()
        yield kernel


@pytest.fixture
def kernel(shared):
    shared.run(RESET).check()
    return shared


@pytest.fixture
def server():
    with Server(default=chat("Hi")) as served:
        yield served


HEADERS = '%config NBAgent.headers = {"X-Team": "a", "X-Gateway-Token": os.environ["GATEWAY_SECRET"]}'


def shown(*cells):
    return str([cell.outputs for cell in cells])


@pytest.mark.parametrize("model_first", [True, False])
def test_headers_and_a_key_function_go_to_their_own_server_alone(kernel, server, model_first):
    lines = [HEADERS, f"%config NBAgent.api_key = functools.partial(str.strip, {KEY!r})"]
    lines.insert(0 if model_first else 2, f"%agent model vllm:m --base-url {server.url}/a/v1")
    kernel.run("\n".join(lines)).check()
    kernel.run("%agent ask One\n%agent ask -m vllm:other Two").check()
    kernel.run(f"%agent ask -m groq:m --base-url {server.url}/a/v1 Three").check()
    switch = kernel.run(f"%agent model vllm:m --base-url {server.url}/b/v1").check()
    kernel.run("%config NBAgent.max_turns = 9\n%agent ask Four").check()
    kernel.run(f"%agent model vllm:m --base-url {server.url}/a/v1/\n%agent ask Five").check()
    got = [
        (each.headers.get("x-gateway-token"), each.headers.get("authorization")) for each in server.requests
    ]
    ours, none = (SECRET, f"Bearer {KEY}"), (None, None)
    assert got == [ours, ours, none, none, ours]
    assert "NBAgent.api_key and NBAgent.headers will go only to vllm" in switch.stderr + switch.html


def test_leaving_a_cloud_gives_the_line_that_goes_back_to_it(kernel, server):
    back = f"%agent model azure:prod --base-url {server.url}"
    assert f"To stay, run: {back}" in kernel.run(f"{back}\n%agent model groq:m").html


def test_no_secret_is_shown_by_config_a_mistake_or_an_echo(kernel):
    with Server(error(401, f"Bad {SECRET}")) as server:
        kernel.run(f"%agent model vllm:m --base-url {server.url}\n{HEADERS}").check()
        kernel.run('secret = os.environ["GATEWAY_SECRET"]\n%config NBAgent.api_key = secret + "k"')
        cells = [kernel.run("%agent ask Hi")]
    lines = [
        'NBAgent.proxy = f"http://me:{secret}@127.0.0.1:1"',
        *("NBAgent", "NBAgent.headers", "NBAgent.api_key", "NBAgent.proxy"),
        'NBAgent.headers = "X-Key: " + secret',
        'NBAgent.headers = {"X-Key: " + secret: ""}',
        'NBAgent.proxy = f"me:{secret}@proxy"',
    ]
    cells += [kernel.run(f"%config {line}") for line in lines]
    assert "made-up" not in shown(*cells)
    assert "'X-Team': '[redacted]'" in cells[3].text and "headers must map" in cells[6].stderr


def test_the_proxy_and_the_ca_are_used(kernel, server):
    kernel.run(f"%config NBAgent.proxy = {server.url!r}\n%agent model groq:m --base-url http://127.0.0.1:1")
    kernel.run("%agent ask Hi\n%config NBAgent.proxy = None").check()
    assert server.requests[0].path == "http://127.0.0.1:1/openai/v1/chat/completions"

    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(kernel.cwd / "ca.pem")
    with Server(chat("Trusted"), tls=context) as secure:
        assert (
            "not trusted" in kernel.run(f"%agent model groq:m --base-url {secure.url}\n%agent ask Hi").error
        )
        assert "there is no" in kernel.run("%config NBAgent.verify = 'ca.pme'").stderr
        assert kernel.run("%config NBAgent.verify = 'ca.pem'\n%agent ask Hi").check().text == "Trusted"


def test_a_refusal_is_remembered_across_cells_until_the_model_is_chosen_again(kernel, server):
    server.add(error(400, "unknown field: stream_options"))
    choose = f"%agent model vllm:m --base-url {server.url}"
    for code in (choose, "%agent ask One", "%agent ask Two", choose, "%agent ask Three"):
        kernel.run(code).check()
    assert ["stream_options" in each.json for each in server.requests] == [True, False, False, True]


def test_an_export_carries_the_function_and_the_headers_without_their_secrets(kernel, server):
    kernel.run(f"%agent model azure:m --base-url {server.url}\n%agent ask Hi").check()
    kernel.run(f"def token():\n    return {KEY!r}").check()
    kernel.run(f"%config NBAgent.api_key = token\n{HEADERS}\n%agent export desk.py").check()
    assert not [path for path in kernel.cwd.glob("*desk*") if "made-up" in path.read_text()]
    code = "import desk; desk.agent.run('Hi')"
    variables = {"SECRET": "its-key", "X_GATEWAY_TOKEN": "its-secret"}
    subprocess.run([sys.executable, "-c", code], cwd=kernel.cwd, env=variables, check=True)
    sent = server.requests[-1].headers
    assert (sent["authorization"], sent["x-gateway-token"], sent["x-team"]) == (
        "Bearer its-key",
        "its-secret",
        "a",
    )


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_a_dotenv_file_gives_a_providers_key_and_address_and_nothing_else(kernel, server, encoding, end):
    key = f"{KEY}-{encoding}"
    lines = [f'export GROQ_API_KEY = "{key}"  # clé', f"GROQ_BASE_URL={server.url}", "DB_PASSWORD=x", "EMPTY"]
    (kernel.cwd / "my keys.env").write_bytes(end.join(lines).encode(encoding))
    read = kernel.run('%agent key --file "my keys.env"').check()
    kernel.run("%agent model groq:m\n%agent ask Hi").check()
    assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    assert f"GROQ_BASE_URL ({server.url})" in read.html and "made-up" not in shown(read)
    assert kernel.eval("[os.environ.get(name) for name in ('GROQ_API_KEY', 'DB_PASSWORD')]") == [None, None]


@pytest.mark.parametrize(
    "line",
    [
        'DEEPSEEK_API_KEY="made-up',
        'DEEPSEEK_API_KEY="made-up";',
        "DEEPSEEK_API_KEY: made-up",
        "set DEEPSEEK_API_KEY=made-up",
        '$env:DEEPSEEK_API_KEY = "made-up"',
        'TITLE="open\nDEEPSEEK_API_KEY="made-up"',
    ],
)
def test_a_line_that_would_lose_a_providers_variable_is_named_and_nothing_is_taken(kernel, line):
    (kernel.cwd / "bad.env").write_text(f"OPENAI_PROJECT_ID=ours\n\n{line}\n")
    said = kernel.run("%agent key --file bad.env").stderr
    assert "Cannot read DEEPSEEK_API_KEY from line 3 of bad.env" in said and "made-up" not in said
    assert kernel.eval("os.environ.get('OPENAI_PROJECT_ID')") is None


def test_other_lines_do_no_harm_and_an_address_that_is_not_used_is_named(kernel):
    lines = [
        "source ../other.env",
        "# OPENAI_API_KEY: ask the team",
        "NOTE=see OPENAI_API_KEY",
        "google_vertex_base_url=me:made-up@127.0.0.1:1",
        "OPENAI_API_BASE=http://127.0.0.1:1",
        "https_proxy=http://me:made-up@127.0.0.1:1",
    ]
    (kernel.cwd / "mixed.env").write_text("\n".join(lines))
    read = kernel.run("%agent key --file mixed.env\ndel os.environ['GOOGLE_VERTEX_BASE_URL']").check()
    assert "GOOGLE_VERTEX_BASE_URL (127.0.0.1:1)" in read.html and "made-up" not in shown(read)
    assert "Not used: OPENAI_API_BASE, HTTPS_PROXY." in read.html


def test_empty_text_removes_a_setting(kernel):
    kernel.run('%config NBAgent.verify = False\n%config NBAgent.verify = ""').check()
    assert kernel.run("%config NBAgent.verify").text == ""


def test_a_files_key_goes_to_a_gateway_only_if_its_provider_is_named(kernel, server):
    (kernel.cwd / "keys.env").write_text(f"MISTRAL_API_KEY={KEY}\n")
    kernel.run(f"%agent model mistral:m --base-url {server.url}").check()
    kernel.run(
        "%agent key -f keys.env\n%agent ask One\n%agent key mistral -f keys.env\n%agent ask Two"
    ).check()
    assert [each.headers.get("authorization") for each in server.requests] == [None, f"Bearer {KEY}"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"--file {KEY}", "names no file"),
        ("other.env", "%agent key --file other.env"),
        ("--file other.env", "sets no provider's variable"),
        ("anthropic --file other.env", "does not set ANTHROPIC_API_KEY"),
        ("--file .", "Cannot read"),
        ("", "takes a provider"),
    ],
)
def test_a_file_that_gives_no_key_is_refused_with_the_way_out(kernel, line, words):
    (kernel.cwd / "other.env").write_text("ANTHROPIC_API_KEY=\nCOLOUR=red\n")
    said = kernel.run(f"%agent key {line}").stderr
    assert words in said and KEY not in said
