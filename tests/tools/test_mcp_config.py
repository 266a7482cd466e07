"""Configuration files as editors publish them."""

import json
import os

import pytest

from nbagent import ConfigError, host
from nbagent.models.keys import masked
from nbagent.tools.mcp.config import read_config

ENTRY = {"command": "npx", "args": ["-y", "notes"], "env": {"A": "1"}}


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "shop" / "notebooks").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop" / "notebooks")
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / "shop"


def read(path, data, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(data if isinstance(data, str) else json.dumps(data))
    return read_config(path, **options)


def one(**entry):
    return read_config({"servers": {"a": entry}})["a"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        (".vscode/mcp.json", {"inputs": [], "servers": {"notes": {"type": "stdio", **ENTRY}}}),
        (".vscode/settings.json", {"editor.tabSize": 2, "mcp": {"servers": {"notes": ENTRY}}}),
        ("shop.code-workspace", {"settings": {"mcp": {"servers": {"notes": ENTRY}}}}),
        ("devcontainer.json", {"customizations": {"vscode": {"mcp": {"servers": {"notes": ENTRY}}}}}),
        (".cursor/mcp.json", {"mcpServers": {"notes": {"command": "npx -y notes", "env": {"A": 1}}}}),
        (".mcp.json", {"notes": ENTRY}),
        (".zed/settings.json", {"context_servers": {"notes": {"command": {**ENTRY, "path": "npx"}}}}),
        ("opencode.json", {"mcp": {"notes": {"command": ["npx", "-y", "notes"], "environment": {"A": "1"}}}}),
        (
            ".codex/config.toml",
            '[mcp_servers.notes]\ncommand = "npx"\nargs = ["-y", "notes"]\nenv = {A = "1"}',
        ),
    ],
)
def test_each_editors_file_gives_the_same_server(project, name, data):
    notes = read(project / name, data)["notes"]
    assert (notes.command, notes.env) == (["npx", "-y", "notes"], {"A": "1"})


def test_claude_codes_own_file_adds_the_servers_of_this_project(project):
    projects = {str(project): {"mcpServers": {"here": ENTRY}}, "/other": {"mcpServers": {"there": ENTRY}}}
    data = {"mcpServers": {"all": ENTRY}, "projects": projects}
    assert list(read(project.parent / ".claude.json", data)) == ["all", "here"]


@pytest.mark.parametrize("name", [".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json"])
def test_a_projects_file_knows_its_folder_and_starts_its_servers_there(project, name):
    args = ["${workspaceFolder}${/}a", "${workspaceFolderBasename}", "${userHome}", "${CLAUDE_PLUGIN_ROOT}"]
    notes = read(project / name, {"servers": {"notes": {"command": "run", "args": args}}})["notes"]
    assert notes.command[1:] == [str(project / "a"), "shop", str(project.parent), str(project)]
    assert notes.cwd == project


@pytest.mark.parametrize("name", [".cursor/mcp.json", ".config/Code/User/mcp.json"])
def test_a_users_own_file_serves_the_current_folder(project, name):
    data = {"servers": {"notes": {"command": "run", "args": ["${workspaceFolder}"]}}}
    assert read(project.parent / name, data)["notes"].command[1] == os.getcwd()


def test_the_environment_is_read_in_each_editors_way(project, monkeypatch):
    monkeypatch.setenv("TEAM", "blue")
    (project / ".env").write_text('A="from file"\nB=overridden\n', encoding="utf-8-sig")
    env = {"B": "${env:TEAM}", "C": "$TEAM", "D": "{env:TEAM}", "E": "$NOT_SET", "F": "pa$TEAM"}
    data = {"servers": {"a": {"command": "run", "envFile": "${workspaceFolder}/.env", "env": env}}}
    wanted = {"A": "from file", "B": "blue", "C": "blue", "D": "blue", "E": "$NOT_SET", "F": "pa$TEAM"}
    assert read(project / ".vscode/mcp.json", data)["a"].env == wanted
    assert one(url="http://127.0.0.1/", bearer_token_env_var="TEAM").headers == {
        "Authorization": "Bearer blue"
    }


def test_tools_that_a_file_leaves_out_are_not_offered():
    for entry in ({"disabledTools": ["b"]}, {"includeTools": ["a"]}, {"tools": ["*"], "excludeTools": ["b"]}):
        assert list(filter(one(command="run", **entry).offers, "ab")) == ["a"]


def test_tokens_are_masked_and_other_values_are_not():
    token, plain = "made-up-1234567890abc", "https://example.invalid/1234567890"
    one(url="http://127.0.0.1/", headers={"Authorization": f"Bearer {token}", "Referer": plain})
    assert masked(f"{token} {plain}") == f"[redacted] {plain}"


INPUTS = {
    "inputs": [
        {"id": "key", "type": "promptString", "description": "API key", "password": True},
        {"id": "zone", "type": "pickString", "options": ["eu", {"label": "America", "value": "us"}]},
        {"id": "out", "type": "promptString", "default": "${workspaceFolderBasename}"},
        {"id": "unused", "type": "promptString"},
    ],
    "servers": {
        "a": {"command": "run", "args": ["${input:key}", "${input:zone}", "${input:out}"]},
        "b": {"command": "run", "env": {"K": "${input:key}"}},
    },
}


def test_each_input_that_is_used_is_asked_once_and_a_password_without_echo(project, monkeypatch):
    asked, answers = [], ["sesame${HOME}", "mars", "America", ""]

    class Person(host.Host):
        def prompt(self, question, *, secret=False):
            asked.append((question, secret))
            return answers.pop(0)

    monkeypatch.setattr(host, "find", Person)
    servers = read_config(INPUTS)
    assert servers["a"].command[1:] == ["sesame${HOME}", "us", "notebooks"]
    assert servers["b"].env == {"K": "sesame${HOME}"}
    assert asked == [
        ("API key: ", True),
        *[("zone (eu, America): ", False)] * 2,
        ("out [notebooks]: ", False),
    ]
    assert "sesame" not in repr(servers)


def test_with_nobody_to_ask_an_input_is_given_or_has_a_default(project):
    with pytest.raises(ConfigError, match=r"needs the input 'key'.*inputs="):
        read_config(INPUTS)
    assert read_config(INPUTS, inputs={"key": "k", "zone": "eu"})["a"].command[1:] == ["k", "eu", "notebooks"]


@pytest.mark.parametrize(
    "switch", [{"mcp": {"excluded": ["b"]}}, {"mcp": {"allowed": ["a"]}}, {"disabledMcpServers": ["b"]}]
)
def test_a_server_that_a_list_switches_off_starts_only_if_it_is_named(switch):
    settings = {"mcpServers": {"a": ENTRY, "b": ENTRY}, **switch}
    assert list(read_config(settings)) == ["a"]
    assert list(read_config(settings, only=["b"])) == ["b"]


def test_a_shells_own_expansions_are_left_to_it():
    script = 'exec "${0%/*}/serve" ${#PATH} ${HOME:0:1}'
    assert one(command="sh", args=["-c", script]).command == ["sh", "-c", script]
