import asyncio
import json
import sys
from pathlib import Path

import pytest

from nbagent.errors import ConfigError, FileError
from nbagent.tools.mcp.config import read_config
from nbagent.tools.mcp.server import MCPServer
from nbagent.tools.toolkit import Toolkit
from tests.support.kernel import Kernel
from tests.support.tool_use import agent_calling, eventually, has_ended, serving, use

pytestmark = pytest.mark.slow

SCRIPT = str(Path(__file__).parents[1] / "support" / "mcp_server.py")


def start(mode="stdio", **options):
    return MCPServer.stdio(sys.executable, SCRIPT, mode, **options)


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with serving(SCRIPT, tmp_path_factory.mktemp("mcp")) as (site, _):
        yield f"{site}/mcp"


@pytest.fixture(scope="module", params=["stdio", "http"])
def server(request):
    with start() if request.param == "stdio" else MCPServer.http(request.getfixturevalue("url")) as server:
        yield server


def test_tools_and_instructions_reach_the_model(server):
    request = agent_calling(server, "add", {}, system="Mine first.").request("Hi")
    add = next(spec for spec in request.tools if spec.name == "add")
    assert (add.description, add.parameters["required"]) == ("Add two numbers.", ["a", "b"])
    assert request.system == "Mine first.\n\nAdd with care."
    assert use(server, "add", a=2, b=3).output == "5"


def test_a_call_from_another_event_loop_works(server):
    result = asyncio.run(agent_calling(server, "add", {"a": 1, "b": 1}).arun("Go."))
    assert result.tool_calls[0].output == "2"


def test_images_reach_the_model(server):
    record = use(server, "picture")
    assert (record.output, [image.media_type for image in record.images]) == ("A dot.", ["image/png"])


def test_a_blob_is_attached_as_the_file_that_it_is(server):
    record = use(server, "report")
    assert record.output.splitlines() == [
        "Two files.",
        "[file: Q1 sales.csv (CSV, 1 row)]",
        "[resource content that cannot be shown]",
    ]
    assert record.files[0].tables["@file_q1_sales"].b.sum() == 2


def test_a_servers_error_is_a_failed_result(server):
    record = use(server, "fail")
    assert record.is_error
    assert "out of paper" in record.output


def test_progress_is_reported(server):
    events = agent_calling(server, "slow", {"seconds": 0.2}).stream("Go.")
    assert [event.text for event in events if event.type == "tool_progress"] == ["half way"]


def test_a_tool_that_the_server_adds_is_offered(server):
    assert "sprout" not in server
    use(server, "grow")
    assert use(server, "sprout").output == "new"


def test_headers_are_sent_and_named_tools_ask_first(url):
    with MCPServer.http(url, {"X-Team": "blue"}, approve=["add"]) as server:
        assert use(server, "header", name="x-team").output == "blue"
        assert use(server, "add", a=1, b=2).state == "pending"
    assert "is closed" in use(server, "fail").output


def test_a_misspelt_name_to_guard_is_refused(url):
    with pytest.raises(ConfigError, match="Did you mean 'add'"):
        MCPServer.http(url, approve=["addd"])


def test_a_slow_call_fails_and_the_session_goes_on(url):
    with MCPServer.http(url, timeout=3) as server:
        assert "did not answer within 3 s" in use(server, "slow", seconds=100).output
        assert use(server, "add", a=1, b=2).output == "3"


def test_a_wrong_path_is_reported_with_its_status(url):
    with pytest.raises(ConfigError, match="HTTP 404"):
        MCPServer.http(url + "/nothing")


def test_every_page_is_listed_under_names_that_providers_take():
    def add(a: int) -> int:
        return a

    with start("paged", name="my server") as server:
        assert [tool.name for tool in server] == [
            "files_read_2",
            "files_read",
            "_2fa",
            "x" * 64,
            "m_t_o",
            "add",
        ]
        assert json.loads(use(server, "files_read_2", context=1).output) == {
            "called": "files.read",
            "context": 1,
        }
        assert json.loads(use(Toolkit([add, server]), "my_server_add").output) == {"called": "add"}


def test_a_child_gets_its_env_but_no_keys_and_its_death_is_a_failed_result(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    with start(env={"COLOUR": "red"}) as server:
        assert use(server, "variable", name="COLOUR").output == "red"
        assert use(server, "variable", name="OPENAI_API_KEY").output == "unset"
        for record in (use(server, "crash"), use(server, "add", a=1, b=2)):
            assert record.is_error
            assert "is gone" in record.output
            assert "the disk is on fire" in record.output


def test_a_dead_http_server_is_a_failed_result(tmp_path):
    with serving(SCRIPT, tmp_path) as (site, process), MCPServer.http(f"{site}/mcp") as server:
        process.kill()
        process.wait()
        record = use(server, "add", a=1, b=2)
    assert record.is_error
    assert "is gone" in record.output


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (["./no-such-server"], "Cannot run ./no-such-server"),
        ([sys.executable, "-c", "import no_such_module"], "No module named 'no_such_module'"),
    ],
)
def test_a_server_that_cannot_start_says_why(command, reason):
    with pytest.raises(ConfigError, match=reason):
        MCPServer.stdio(*command)


def test_a_silent_server_is_ended_at_the_time_limit(tmp_path):
    with pytest.raises(ConfigError, match="did not answer within 1 s"):
        MCPServer.stdio("sh", "-c", "echo $$ > pid; exec sleep 100", cwd=tmp_path, timeout=1)
    assert eventually(lambda: has_ended(int((tmp_path / "pid").read_text())))


@pytest.mark.parametrize("mode", ["stdio", "stubborn"])
def test_closing_ends_the_server_and_its_children(mode):
    with start(mode) as server:
        pids = [int(pid) for pid in use(server, "dig_in").output.split()]
        assert not any(map(has_ended, pids))
    assert eventually(lambda: all(map(has_ended, pids)))


@pytest.mark.parametrize("ending", ["kill", "shutdown"])
def test_in_a_kernel_a_server_survives_an_interrupt_but_not_the_kernel(ending):
    with Kernel() as kernel:
        kernel.run(
            "import sys\n"
            "from nbagent import Agent\n"
            "from nbagent.testing import ScriptedModel, call\n"
            "from nbagent import MCPServer\n"
            f"server = MCPServer.stdio(sys.executable, {SCRIPT!r}, 'stubborn')\n"
        ).check()
        kernel.start(
            "for event in Agent(ScriptedModel([call('slow', seconds=100)]), tools=[server]).stream('Go.'):\n"
            "    print(event.type, flush=True)"
        )
        kernel.wait_for("tool_started")
        kernel.interrupt()
        assert kernel.finish().error.startswith("KeyboardInterrupt")
        run = "Agent(ScriptedModel([call('dig_in'), 'ok']), tools=[server]).run('Go.')"
        pids = [int(pid) for pid in kernel.eval(f"{run}.tool_calls[0].output").split()]
        assert not any(map(has_ended, pids))
        getattr(kernel, ending)()
        assert eventually(lambda: all(map(has_ended, pids)))


def test_a_config_file_attaches_its_enabled_servers(tmp_path, url, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    servers = {
        "local": {"command": sys.executable, "args": [SCRIPT, "stdio"], "env": {"N": 1}},
        "remote": {"type": "http", "url": url, "headers": {"X-Team": "${TEAM} ${NOT_SET:-too}"}},
        "off": {"command": "./no-such-server", "disabled": True},
    }
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    local, remote = MCPServer.from_config(tmp_path / "mcp.json")
    with local, remote:
        assert (local.name, remote.name) == ("local", "remote")
        assert use(local, "variable", name="N").output == "1"
        assert use(remote, "header", name="x-team").output == "blue too"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_config_loads_as_editors_save_it(tmp_path, encoding):
    text = '{// A\r\n"servers": {"café": {"command": "run", "args": ["a//b", ",]",], /* x */},},\r\n}'
    (tmp_path / "mcp.json").write_bytes(text.encode(encoding))
    assert read_config(tmp_path / "mcp.json")["café"].command == ["run", "a//b", ",]"]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({}, 'needs a "command" or a "url"'),
        ({"command": "x", "args": "a b"}, '"args" must be a list'),
        ({"command": "x", "env": {"K": "${NOT_SET}"}}, "no such environment variable"),
        ({"url": "127.0.0.1/mcp"}, "must start with http"),
        ({"command": "x", "args": ["${config:python.path}"]}, "only an editor knows"),
        ({"command": "x", "envFile": "no.env"}, "envFile .*no.env cannot be read"),
    ],
)
def test_a_bad_entry_is_named(entry, reason):
    with pytest.raises(ConfigError, match=f"server 'one': .*{reason}"):
        MCPServer.from_config({"mcpServers": {"one": entry}})


def test_broken_json_is_refused_with_its_line(tmp_path):
    (tmp_path / "mcp.json").write_text('{\n/* two\nlines */\n"mcpServers" {}}')
    with pytest.raises(FileError, match="line 4"):
        MCPServer.from_config(tmp_path / "mcp.json")
