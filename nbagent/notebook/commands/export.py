"""`%agent export`."""

from __future__ import annotations

from nbagent.agent import Agent
from nbagent.history.conversation import Conversation
from nbagent.lab import export as exporting
from nbagent.lab.export import origins
from nbagent.notebook.config import PLAIN
from nbagent.notebook.display import show
from nbagent.notebook.host import standing
from nbagent.notebook.options import Parsed
from nbagent.notebook.registry import Offered
from nbagent.notebook.state import State
from nbagent.render import elements


def export(state: State, line: Parsed) -> None:
    conversation = state.conversation(line.get("conversation"), create=False)
    # A fork has no system prompt of its own here, since the agent has the one that counts.
    twin = conversation.fork(conversation.id)
    twin.system = None
    done = exporting.export(_agent(state, conversation), line.words[0], twin, force=bool(line.get("force")))
    html = f"<div>Wrote {', '.join(elements.code(file.name) for file in done.files)}.</div>"
    if done.missing:
        rows = [(elements.Html(elements.code(name)), why) for name, why in done.missing.items()]
        html += elements.banner(elements.table(("Not carried", "Why"), rows))
    show(state.shell, repr(done), html + "".join(map(elements.remark, done.notes)))


def _agent(state: State, conversation: Conversation) -> Agent:
    """The agent of the last question, cell options included, with the kernel's settings changed since."""
    noted = (origins.origin(node.message) for node in reversed(conversation._branch()) if node.is_prompt)
    last = next(filter(None, noted), None)
    now = state.agent()._for(conversation, {})
    now.schemas_only = now.schemas_only or state.config.schemas_only
    now.private = now.private or state.config.private
    if last is None:
        return now
    changed = [name for name, value in standing(state, conversation).items() if value != last.standing[name]]
    overrides = {name: getattr(now, name) for name in changed if name in (*PLAIN, "summarizer")}
    if "model" in changed:
        if not isinstance(now.tools, Offered) or not isinstance(last.settings.tools, Offered):
            return now
        overrides.update(model=now._named or now.model, base_url=now.base_url)
    agent: Agent = last.settings._with(
        {**overrides, "schemas_only": now.schemas_only or last.settings.schemas_only}
    )
    return agent
