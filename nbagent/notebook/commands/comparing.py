"""`%%agent` with several models or system prompts, or with `--repeat`."""

from __future__ import annotations

from nbagent.errors import AgentError, ConfigError
from nbagent.lab.compare import Comparison, drive_all, start_all
from nbagent.notebook.display import static
from nbagent.notebook.history import places
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.prompts import Prompt
from nbagent.render import comparison as view
from nbagent.results import Note


def compare(state: KernelState, prompt: Prompt, *, whole_cell: bool) -> None:
    """Show the runs side by side. However they end, the comparison goes to the `-o` variable."""
    options = prompt.options
    if options.get("repeat") == 0:
        raise ConfigError("--repeat takes 1 or more.")
    if options.get("code"):
        raise ConfigError(
            "--code needs a single answer. Leave it out, or give one -m and -s and no --repeat."
        )
    # The models must not see this cell's old answer to much the same question.
    place = prompt.place
    repeat = options.get("repeat") or 1
    runs = start_all(prompt.variants, prompt.message, place.fork(), repeat, cell="")
    notes = []
    if not any(run.settings.private for run in runs.values()):
        if place.replaces:
            name = places.names(prompt.conversation, place.set_aside[:1])
            notes.append(
                Note(f"Starts from before this cell's earlier turn, {name}, which stays.", "history")
            )
        notes += place.what_it_follows()
    notes += prompt.notes
    together = repeat if repeat > 1 else len(options.get("system") or [None])
    comparison = Comparison({name: run.result for name, run in runs.items()}, notes, together)
    try:
        with state.ledger.in_columns(zip(view.labels(runs, 120), runs.values(), strict=True)):
            drive_all(runs)
    finally:
        if variable := options.get("output"):
            state.shell.user_ns[variable] = comparison
        state.changed()
        if whole_cell and static.has_front_end(state.shell):
            state.shell.display_pub.clear_output(wait=True)
        static.show(state.shell, repr(comparison), view.html(comparison, notes, together), str(comparison))
        static.show_charts(state.shell, *comparison.values())
    if all(result.status == "failed" for result in comparison.values()):
        raise AgentError("Every run failed, so there is nothing to compare.")
