"""nbagent: Agent.run, and the %%agent magic for the notebook display."""

from __future__ import annotations

from IPython import get_ipython

import nbagent
from drivers import API_KEY, MAX_TURNS, PROMPT, Ask, Tool, add


def build(url: str, model: str, tool: Tool) -> Ask:
    tools = [nbagent.tool(parallel=True)(tool) if "parallel" in model else tool]
    agent = nbagent.Agent(
        f"openai-chat:{model}", base_url=url, api_key=API_KEY, tools=tools, max_turns=MAX_TURNS
    )
    return lambda: agent.run(PROMPT).text


def show(url: str, model: str) -> None:
    shell = get_ipython()
    shell.extension_manager.load_extension("nbagent")
    shell.run_line_magic("agent", f"model openai-chat:{model} --base-url {url}")
    shell.user_ns["add"] = add
    shell.run_cell_magic("agent", f"-t add --max-turns {MAX_TURNS}", PROMPT)
