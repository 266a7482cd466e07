"""`%agent improve`."""

from __future__ import annotations

from typing import Any

from nbagent.agent import Agent
from nbagent.errors import ConfigError, did_you_mean
from nbagent.lab.improve import improve as improving
from nbagent.lab.improve.improvement import Improvement
from nbagent.notebook.display.static import show, show_more
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.settings import DECLARED, Settings
from nbagent.tools.filling import value_of
from nbagent.tools.previews import user_variables

_GO_ON = "Run this cell again to continue. Finished runs are not paid for twice."
_AS_TYPED = ("max_runs", "seed", "prompt", "share_traces")


def improve(state: KernelState, line: Parsed) -> None:
    """However it ends, the best so far goes to the `-o` variable."""
    variable = line.get("output")
    if line.get("share_traces") and not variable:
        raise ConfigError("A private agent's new texts are not shown. Keep them with -o VARIABLE.")
    agent, cases, options = _agent(state, line), _cases(state, line.words[0]), _options(state, line)
    try:
        found = improving.improve(agent, cases, **options)
    except ImportError as error:
        raise ConfigError(str(error)) from None
    except BaseException as error:
        if isinstance(so_far := getattr(error, "result", None), Improvement) and so_far.runs:
            _deliver(state, so_far, variable)
            show_more(state.shell, _GO_ON, _GO_ON)
        raise
    _deliver(state, found, variable)


def _deliver(state: KernelState, found: Improvement, variable: str | None) -> None:
    if variable:
        state.shell.user_ns[variable] = found
    show(state.shell, repr(found), found.html, str(found))


def _agent(state: KernelState, line: Parsed) -> Agent:
    """What a prompt in a cell would be answered by."""
    conversation = state.conversation(None)
    settings = Settings.of(state.settings(line.get("model")), conversation)
    values = {name: getattr(settings, name) for name in DECLARED}
    values["model"] = settings.model_made_from or settings.model
    if line.get("system") is not None:
        values["system"] = state.filled(line.get("system"))
    return Agent(**values)


def _cases(state: KernelState, word: str) -> object:
    if word.isidentifier():
        return _variable(state, word)
    return value_of(word, state.shell.user_ns)


def _options(state: KernelState, line: Parsed) -> dict[str, Any]:
    options = {name: line.get(name) for name in _AS_TYPED if name in line.values}
    options |= {name: _variable(state, line.get(name)) for name in ("stubs", "setup") if line.get(name)}
    if given := [_variable(state, name) for name in line.names("checks")]:
        options["checks"] = given[0] if len(given) == 1 else given
    if "only" in line.values:
        options["only"] = line.names("only")
    if (held_out := line.get("held_out")) is not None:
        options["held_out"] = int(held_out) if held_out.is_integer() else held_out
    if line.get("results"):
        options["results"] = state.filled(line.get("results"))
    if line.get("writer"):
        writer = state.find_model(line.get("writer"))
        options["writer"] = state.agent_for(writer) if isinstance(writer, str) else writer
    return options


def _variable(state: KernelState, word: str) -> Any:
    name, namespace = word.strip("{}"), state.shell.user_ns
    if name not in namespace:
        advice = did_you_mean(name, user_variables(namespace)) or " Run the cell that defines it."
        raise ConfigError(f"No variable named {name!r:.60}.{advice}")
    return namespace[name]
