"""From a magic's options and text to a prompt that is ready to run."""

from __future__ import annotations

import builtins
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbagent import decoding
from nbagent.errors import ConfigError, FileError, did_you_mean
from nbagent.history.conversation import Conversation
from nbagent.messages import Message
from nbagent.notebook import cell_history
from nbagent.notebook.cell_history import Place
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import SETTINGS, Parsed
from nbagent.notebook.registry import Offered
from nbagent.results import Note
from nbagent.settings import WEB_SEARCH, Settings
from nbagent.tools.filling import Filled, fill
from nbagent.tools.previews import describe_variables, user_variables
from nbagent.wording import plural

_CODE = "Put the code in one fenced Python block."
_TYPE = re.compile(r"[\w.\[\], |'\"-]+")


@dataclass(frozen=True, slots=True)
class Prompt:
    """`variants` has the settings for each combination of `-m` and `-s`, by label."""

    message: Message
    notes: list[Note]
    conversation: Conversation
    variants: dict[str, Settings]
    options: Parsed

    @property
    def settings(self) -> Settings:
        return next(iter(self.variants.values()))


def prepare(state: KernelState, conversation: Conversation, options: Parsed, text: str) -> Prompt:
    """Raises `ConfigError` for anything wrong with the options, before any history has moved."""
    if options.get("append") and options.get("new"):
        raise ConfigError("--append and --new contradict each other. Give one.")
    overrides = _overrides(state, options)
    models, systems = options.get("model") or [None], options.get("system") or [None]
    base_url = state.filled(options.get("base_url") or "") or None
    variants: dict[str, Settings] = {}
    remarks: set[str] = set()
    for model, system in itertools.product(models, systems):
        own = {} if system is None else {"system": _system(state, system, remarks.add)}
        settings = Settings.of(state.settings(model, base_url), conversation, **overrides, **own)
        parts = [model if len(models) > 1 else None, system if len(systems) > 1 else None]
        label = " · ".join(filter(None, parts)) or settings.model.name
        variants[label if label not in variants else f"{label} ({len(variants) + 1})"] = settings
    schemas_only = state.config.schemas_only or any(each.schemas_only for each in variants.values())
    message, notes = _prompt(state, options, text.strip("\n").rstrip(), schemas_only)
    if all("python" in each.tools for each in variants.values()):  # Then the model can see the rest.
        notes = [note for note in notes if note.kind != "hint"]
    notes += map(Note, sorted(remarks))
    return Prompt(message, notes, conversation, variants, options)


def replacing_cell(state: KernelState, options: Parsed) -> str | None:
    """The id of the running cell, if this prompt takes the place of the one that the cell sent before."""
    return None if state.cells.has_asked or options.get("append") else state.cells.running.id


def place(state: KernelState, prompt: Prompt) -> Place:
    """Where the running cell's prompt goes in its conversation."""
    cell = replacing_cell(state, prompt.options)
    return cell_history.place(prompt.conversation, cell, afresh=bool(prompt.options.get("new")))


def _prompt(state: KernelState, options: Parsed, text: str, schemas_only: bool) -> tuple[Message, list[Note]]:
    if not text and not options.get("error"):
        raise ConfigError("The prompt is empty. Write it on the lines below %%agent, or use %agent ask TEXT.")
    if options.get("raw"):
        filled = Filled(text)
    else:
        filled = fill(text, state.shell.user_ns, schemas_only=schemas_only)
    sections = [filled.text or "Explain this error briefly, and give the corrected cell."]
    notes = list(filled.notes)
    if cells := state.cells.last_run(options.get("cells") or 0):
        sections += ["The last cells that I ran, oldest first:", *cells]
        notes.append(Note(f"Attached the last {plural(len(cells), 'cell')} that ran.", "filled"))
    if options.get("error"):
        sections.append(state.cells.last_error())
        notes.append(Note("Attached the last traceback and its cell.", "filled"))
    if options.get("code"):
        sections.append(_CODE)
    return Message.user("\n\n".join(sections), filled.images), notes


def _overrides(state: KernelState, options: Parsed) -> dict[str, Any]:
    overrides = {each.key: options.values[each.key] for each in SETTINGS if each.key in options.values}
    if options.get("no_wait"):
        overrides["wait_for"] = False
    if "tools" in options.values:
        names = [state.tools.registered_as(name) for name in options.names("tools")]
        for name in names:
            state.tools.check(name)
        overrides["tools"] = Offered(state.tools, names)
        overrides["provider_tools"] = [WEB_SEARCH] if WEB_SEARCH in names else []
    if options.get("type"):
        overrides["output_type"] = _type(state, options.get("type"))
    if options.get("summarizer"):
        overrides["summarizer"] = state.summarizer(options.get("summarizer"))
    if variables := options.names("vars"):
        namespace, bare = state.shell.user_ns, state.config.schemas_only or bool(options.get("schemas_only"))
        for name in variables:
            if name not in namespace:
                raise _not_defined("variable", name, user_variables(namespace))
        overrides["state"] = lambda: describe_variables(namespace, variables, schemas_only=bare)
    return overrides


def _not_defined(kind: str, name: str | None, known: Iterable[str]) -> ConfigError:
    advice = did_you_mean(str(name), known) or " Run the cell that defines it."
    return ConfigError(f"No {kind} named {name!r}.{advice}")


def _system(state: KernelState, given: str, say: Callable[[str], None]) -> str:
    if given.startswith("@") and not given[1:2].isspace():
        try:
            return decoding.plain_line_ends(decoding.read_text(Path(given[1:]).expanduser(), say=say)).strip()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"Cannot read the system prompt from {given[1:]}: {reason}.") from None
    return state.filled(given)


def _type(state: KernelState, text: str) -> object:
    """A type as Python would read it, such as `list[Action]`. With no round brackets, it calls nothing."""
    if not _TYPE.fullmatch(text):
        raise ConfigError(f"--type takes a type, such as Invoice or list[Invoice], not {text!r:.60}.")
    try:
        return eval(text, dict(state.shell.user_ns))
    except NameError as error:
        variables = {**vars(builtins), **state.shell.user_ns}
        types = [name for name, value in variables.items() if isinstance(value, type)]
        raise _not_defined("type", error.name, types) from None
    except Exception as error:
        raise ConfigError(f"--type cannot read {text!r:.60}: {error}.") from None
