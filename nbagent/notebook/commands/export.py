"""`%agent export`."""

from __future__ import annotations

from pathlib import Path

from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.jsonl import as_path
from nbagent.lab import export as exporting
from nbagent.lab.export import origins
from nbagent.notebook.config import KERNEL_WIDE
from nbagent.notebook.connection import CONNECTION
from nbagent.notebook.display.static import show, show_more
from nbagent.notebook.document import sources
from nbagent.notebook.host import standing
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.registry import Offered
from nbagent.render import elements
from nbagent.settings import Settings


def export(state: KernelState, line: Parsed) -> None:
    path = as_path(state.filled(line.words[0]))
    if path.suffix.lower() == ".ipynb":
        return _notebook(state, line, path)
    if line.get("check"):
        raise ConfigError("--check runs an exported notebook. Name a .ipynb file, or run a module's test.")
    conversation = state.conversation_here(line.get("conversation"))
    settings, others = _settings(state, conversation), state.conversations.values()
    done = exporting.export_conversation(settings, conversation, others, path, force=bool(line.get("force")))
    html = f"<div>Wrote {', '.join(elements.code(file.name) for file in done.files)}.</div>"
    if done.missing:
        rows = [(elements.Html(elements.code(name)), why) for name, why in done.missing.items()]
        html += elements.banner(elements.table(("Not carried", "Why"), rows))
    show(state.shell, repr(done), html + "".join(map(elements.remark, done.notes)))


def _notebook(state: KernelState, line: Parsed, path: Path) -> None:
    from nbagent.lab.analysis import checking, plain_notebook
    from nbagent.notebook import analysis

    only = line.get("conversation")
    if only and state.conversation_here(only).private:
        raise ConfigError(f"Conversation {only!r} is private, so it is not exported. Choose another.")
    if _is_running_notebook(state, path):
        raise ConfigError(f"{path.name} is the notebook that is running. Name another file.")
    found = analysis.Analysis(state, only)
    troubles = plain_notebook.write(
        path, found.entries, found.writer, state.shell.transform_cell, force=bool(line.get("force"))
    )
    text = f"Wrote {path.name}."
    notes = [*found.notes, *troubles]
    start = Path(state.shell.starting_dir)
    if path.resolve().parent != start.resolve():
        notes.append("Its relative paths are those of this notebook's folder.")
    # Which cells can be seen depends on the client, so nbval compares none of the notes.
    show_more(state.shell, text, "\n".join([text, *notes]))
    if line.get("check"):
        checking.check(path, start)
        show(state.shell, f"{path.name} runs to its end in a fresh kernel, without nbagent.")


def _is_running_notebook(state: KernelState, path: Path) -> bool:
    """The editor knows the name of a notebook that was renamed since its kernel started."""
    saved, outline = sources.saved(state.shell, state.cells), state.outlines.current()
    own = [saved and saved.path, outline and Path(state.shell.starting_dir, outline.name)]
    return any(each and each.resolve() == path.resolve() for each in own)


def _settings(state: KernelState, conversation: Conversation) -> Settings:
    """Those of the last prompt, cell options included, with the kernel's settings that changed since."""
    noted = (origins.origin(node.message) for node in reversed(conversation.tree.branch().prompts()))
    last = next(filter(None, noted), None)
    now = Settings.of(state.settings(), conversation).with_defaults(state.config.values_of(KERNEL_WIDE))
    if last is None:
        return now
    changed = [name for name, value in standing(state, conversation).items() if value != last.standing[name]]
    overrides = {name: getattr(now, name) for name in changed if name not in ("model", "connection")}
    if "model" in changed:
        if not isinstance(now.tools, Offered) or not isinstance(last.settings.tools, Offered):
            return now
        overrides.update(model=now.model_made_from or now.model)
    if "model" in changed or ("connection" in changed and now.model.name == last.settings.model.name):
        overrides.update({name: getattr(now, name) for name in ("base_url", *CONNECTION)})
    return last.settings.replace(**overrides, schemas_only=now.schemas_only or last.settings.schemas_only)
