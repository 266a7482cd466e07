"""`%agent export`."""

from __future__ import annotations

from nbagent.history.conversation import Conversation
from nbagent.lab import export as exporting
from nbagent.lab.export import origins
from nbagent.notebook.config import KERNEL_WIDE
from nbagent.notebook.display.static import show
from nbagent.notebook.host import standing
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.registry import Offered
from nbagent.render import elements
from nbagent.settings import Settings


def export(state: KernelState, line: Parsed) -> None:
    conversation = state.conversation_here(line.get("conversation"))
    settings, others = _settings(state, conversation), state.conversations.values()
    done = exporting.export_conversation(
        settings, conversation, others, line.words[0], force=bool(line.get("force"))
    )
    html = f"<div>Wrote {', '.join(elements.code(file.name) for file in done.files)}.</div>"
    if done.missing:
        rows = [(elements.Html(elements.code(name)), why) for name, why in done.missing.items()]
        html += elements.banner(elements.table(("Not carried", "Why"), rows))
    show(state.shell, repr(done), html + "".join(map(elements.remark, done.notes)))


def _settings(state: KernelState, conversation: Conversation) -> Settings:
    """Those of the last prompt, cell options included, with the kernel's settings that changed since."""
    noted = (origins.origin(node.message) for node in reversed(conversation.tree.branch().prompts()))
    last = next(filter(None, noted), None)
    now = Settings.of(state.settings(), conversation).with_defaults(state.config.values_of(KERNEL_WIDE))
    if last is None:
        return now
    changed = [name for name, value in standing(state, conversation).items() if value != last.standing[name]]
    overrides = {name: getattr(now, name) for name in changed if name != "model"}
    if "model" in changed:
        if not isinstance(now.tools, Offered) or not isinstance(last.settings.tools, Offered):
            return now
        overrides.update(model=now.model_made_from or now.model, base_url=now.base_url)
    return last.settings.replace(**overrides, schemas_only=now.schemas_only or last.settings.schemas_only)
