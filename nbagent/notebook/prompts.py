"""From a magic's options and text to a prompt that is ready to run."""

from __future__ import annotations

import builtins
import itertools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nbagent import decoding
from nbagent.errors import ConfigError, FileError, did_you_mean
from nbagent.history.conversation import Conversation
from nbagent.messages import Message
from nbagent.notebook.cell_text import tidied
from nbagent.notebook.display.static import has_front_end
from nbagent.notebook.history.finding import FIX
from nbagent.notebook.history.places import Place
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import SETTINGS, Parsed
from nbagent.notebook.registry import Offered
from nbagent.results import Note
from nbagent.settings import WEB_SEARCH, Settings
from nbagent.tools.filling import Filled, fill, value_of
from nbagent.tools.previews import describe_variables, user_variables
from nbagent.tools.prompting import prompt_message, several, with_values
from nbagent.wording import plural

_CODE = "Put the code in one fenced Python block."
_NOTEBOOK_HINT = (
    "The model cannot see the notebook. To let it, write %%agent --notebook, or for every prompt, "
    "%agent notebook on."
)
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
# A variable that is filled in needs no preview beside it.
_FILLED = re.compile(r"\{\w+\}")
_TYPE = re.compile(r"[\w.\[\], |'\"-]+")


@dataclass(frozen=True, slots=True)
class Prompt:
    """`variants` has the settings for each combination of `-m` and `-s`, by label.

    `typed` is the prompt before anything was filled in or attached.
    """

    message: Message
    typed: str
    place: Place
    notes: list[Note]
    conversation: Conversation
    variants: dict[str, Settings]
    options: Parsed

    @property
    def settings(self) -> Settings:
        return next(iter(self.variants.values()))


def prepare(
    state: KernelState, conversation: Conversation, options: Parsed, text: str, *, in_cell: bool = True
) -> Prompt:
    """Raises `ConfigError` for anything wrong with the options, before any history has moved.

    A prompt that is not `in_cell` goes at the end of the current branch.
    """
    for one, other in (("append", "new"), ("notebook", "no_notebook")):
        if options.get(one) and options.get(other):
            raise ConfigError(f"--{one} and --{other.replace('_', '-')} contradict each other. Give one.")
    overrides = _overrides(state, options)
    models, systems = options.get("model") or [None], options.get("system") or [None]
    base_url = state.filled(options.get("base_url") or "") or None
    variants: dict[str, Settings] = {}
    remarks: set[str] = set()
    for model, system in itertools.product(models, systems):
        own = {} if system is None else {"system": _system(state, system, remarks.add)}
        settings = Settings.of(state.settings(model, base_url), conversation, **overrides, **own)
        if names := options.names("vars"):
            settings = _with_variables(state, settings, names)
        parts = [model if len(models) > 1 else None, system if len(systems) > 1 else None]
        label = " · ".join(filter(None, parts)) or settings.model.name
        variants[label if label not in variants else f"{label} ({len(variants) + 1})"] = settings
    schemas_only = state.config.schemas_only or any(each.schemas_only for each in variants.values())
    typed = tidied(text)
    message, notes = _prompt(state, options, typed, schemas_only)
    if typed.startswith("/"):
        message = _with_skill(state, message, next(iter(variants.values())), notes)
    if all("python" in each.tools for each in variants.values()):  # Then the model can see the rest.
        notes = [note for note in notes if note.kind != "hint"]
    notes += [*map(Note, sorted(remarks)), *_doubts(variants.values())]
    if in_cell:
        afresh, append = bool(options.get("new")), bool(options.get("append"))
        place = state.placing.of_prompt(conversation, afresh=afresh, append=append, schemas_only=schemas_only)
    else:
        place = state.placing.at_end(conversation)
    if options.get("notebook") or (state.config.notebook and not options.get("no_notebook")):
        named = [_FILLED.sub("", typed), state.cells.last_failed().source if options.get("error") else ""]
        offers_tools = "tools" not in options.values or bool(options.names("tools"))
        variants = state.access.show(variants, message, place.above, named, tools=offers_tools)
    elif not options.get("no_notebook"):
        notes += _hint_at_notebook(state, variants.values())
    return Prompt(message, typed, place, notes, conversation, variants, options)


def _with_skill(state: KernelState, message: Message, settings: Settings, notes: list[Note]) -> Message:
    """A prompt that starts with `/name` brings that skill along. Anything else, such as a path, is text."""
    from nbagent.tools.skills import skills_in

    kits = [*skills_in(settings.tools), *skills_in(Offered(state.tools))]
    for skills in kits:
        if instructions := skills.invoked_by(message.text):
            return replace(message, parts=(*message.parts, instructions))
    if near := did_you_mean(message.text.split()[0], [f"/{name}" for each in kits for name in each.names]):
        notes.append(Note(f"No skill has that name, so the prompt goes as it is.{near}", "warning"))
    return message


def _hint_at_notebook(state: KernelState, variants: Iterable[Settings]) -> list[Note]:
    has_tools = any(len(each.tools) or each.provider_tools for each in variants)
    if state.has_hinted_at_notebook or has_tools or not has_front_end(state.shell):
        return []
    state.has_hinted_at_notebook = True
    return [Note(_NOTEBOOK_HINT, "history")]


def _doubts(variants: Iterable[Settings]) -> list[Note]:
    """A provider may have levels that are not known here, so a strange one is still sent."""
    efforts = {str(each.reasoning_effort) for each in variants if each.reasoning_effort is not None}
    usual = f" The usual ones are {', '.join(_EFFORTS)}."
    return [
        Note(
            f"{effort!r:.40} is not a known reasoning effort.{did_you_mean(effort, _EFFORTS) or usual}",
            "warning",
        )
        for effort in sorted(efforts)
        if effort not in _EFFORTS and not effort.isdigit()
    ]


def _prompt(state: KernelState, options: Parsed, text: str, schemas_only: bool) -> tuple[Message, list[Note]]:
    if not text and not options.get("error"):
        raise ConfigError("The prompt is empty. Write it on the lines below %%agent, or use %agent ask TEXT.")
    files = [
        each for word in options.get("file") or () for each in several(value_of(word, state.shell.user_ns))
    ]
    paths = {os.path.abspath(each) for each in files if isinstance(each, str | Path)}
    if options.get("raw"):
        filled = Filled(text)
    else:
        filled = fill(text, state.shell.user_ns, schemas_only=schemas_only, attached=paths)
    sections = [filled.text or FIX]
    notes = list(filled.notes)
    if cells := state.access.last_run(options.get("cells") or 0):
        sections += ["The last cells that I ran, oldest first:", *cells]
        notes.append(Note(f"Attached the last {plural(len(cells), 'cell')} that ran.", "filled"))
    if options.get("error"):
        sections.append(state.access.last_error(schemas_only=schemas_only))
        notes.append(Note("Attached the last traceback and its cell.", "filled"))
    if options.get("code"):
        sections.append(_CODE)
    written = with_values("\n\n".join(sections), filled.shown)
    message = prompt_message(written, files=files)
    if pictures := len(message.images) - len(written.images):
        notes.append(Note(f"Attached {plural(pictures, 'picture')}.", "filled", stable=True))
    return message, notes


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
    return overrides


def _with_variables(state: KernelState, settings: Settings, names: list[str]) -> Settings:
    """What `--vars` does."""
    namespace, config, is_bare = state.shell.user_ns, state.config, settings.schemas_only
    for name in names:
        if name not in namespace:
            raise _not_defined("variable", name, user_variables(namespace))
    return settings.replace(
        state=lambda: describe_variables(namespace, names, schemas_only=is_bare or config.schemas_only)
    )


def _not_defined(kind: str, name: str | None, known: Iterable[str]) -> ConfigError:
    advice = did_you_mean(str(name), known) or " Run the cell that defines it."
    return ConfigError(f"No {kind} named {name!r}.{advice}")


def _system(state: KernelState, given: str, say: Callable[[str], None]) -> str:
    if given.startswith("@") and not given[1:2].isspace():
        try:
            text = decoding.plain_line_ends(decoding.read_text(Path(given[1:]).expanduser(), say=say)).strip()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise FileError(f"Cannot read the system prompt from {given[1:]}: {reason}.") from None
        if not text:
            say(f"{given[1:]} is empty, so there is no system prompt.")
        return text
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
