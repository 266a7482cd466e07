"""Seeing what is sent: `%agent inspect` for a request that went, and `--dry-run` for one that would."""

from __future__ import annotations

from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.notebook import prompts
from nbagent.notebook.display.static import show
from nbagent.notebook.kernel import DEFAULT, KernelState
from nbagent.notebook.options import Parsed
from nbagent.render.elements import remark
from nbagent.render.formats import one_line
from nbagent.render.request import steady_name, view
from nbagent.run import approvals
from nbagent.run.request import Draft, preview
from nbagent.wording import plural


def inspect(state: KernelState, line: Parsed) -> None:
    id = line.get("conversation") or DEFAULT
    if id != DEFAULT:
        state.conversation(id, create=False)  # This raises if there is none of that name.
    if id in state.conversations and state.conversations[id].private:
        return show(state.shell, f"Conversation {id!r} is private, so its requests are not shown.")
    sent = state.ledger.requests(id)
    if not sent:
        return show(
            state.shell, f"Conversation {id!r} has sent nothing in this kernel. Try %%agent --dry-run."
        )
    first, last = min(sent), max(sent)
    chosen = sent.get(_number(line.words[0], last) if line.words else last)
    if chosen is None:
        kept = f"requests {first} to {last}" if first < last else f"only request {last}"
        raise ConfigError(f"No request {line.words[0]:.20} is kept. Conversation {id!r} has {kept}.")
    title = f"Request {chosen.number} of {last} in conversation {id!r}, to {steady_name(chosen.model)}"
    text, html, terminal = view(title, chosen.model, chosen.request, sent.get(chosen.number - 1))
    if chosen.column:  # Recorded notebooks have the text without it.
        column = f"From the comparison's column {chosen.column}"
        html, terminal = f"{remark(column)}{html}", f"{column}\n{terminal}"
    show(state.shell, text, html, terminal)


def dry_run(state: KernelState, options: Parsed, text: str) -> None:
    """Show the first request that the cell would send. Nothing changes, and no conversation is begun."""
    id = options.get("conversation") or DEFAULT
    prompt = prompts.prepare(state, state.conversations.get(id) or Conversation(id), options, text)
    conversation = prompt.place.fork()
    sent = state.ledger.requests(id)
    previous = sent[max(sent)] if sent else None
    for label, settings in prompt.variants.items():
        draft = preview(settings, conversation, prompt.message)
        request, reply = draft.outgoing()
        remarks = _departures(draft)
        if reply:
            remarks.append("A hook answers this request, so the model would not get it.")
        title = f"Dry run, to {steady_name(settings.model)}"
        if len(prompt.variants) > 1 and not request.private:
            title += f" ({one_line(label)})"
        show(state.shell, *view(f"{title}. Nothing was sent.", settings.model, request, previous, remarks))


def _departures(draft: Draft) -> list[str]:
    """How a real run could depart from this request."""
    run = draft.run
    remarks = [
        f"{name} is offered only if you approve it."
        for name in map(approvals.provider_tool_name, run.settings.provider_tools)
        if approvals.provider_tool_verdict(run, name) == "ask"
    ]
    if dropped := draft.selection.dropped:
        remarks.append(f"Left out to fit: {plural(dropped, 'earlier message')}.")
        if run.settings.summarizer:
            remarks[-1] += " A real run would have the summarizer stand in for them."
    return remarks


def _number(word: str, last: int) -> int:
    try:
        number = int(word)
    except ValueError:
        raise ConfigError(
            f"%agent inspect takes a request's number, such as 2, or -2 from the end, not {word!r:.40}."
        ) from None
    return number if number >= 0 else last + 1 + number
