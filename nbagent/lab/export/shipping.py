"""Putting an export together, and saying what a person should know about it."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from nbagent import hooks, host
from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.lab.export import dependencies, origins, replay, stamps
from nbagent.lab.export.collecting import Collector
from nbagent.lab.export.exported import Example, Exported
from nbagent.lab.export.module import Module
from nbagent.lab.export.replay import ExportedExchange
from nbagent.lab.export.secrets import Secrets
from nbagent.lab.export.sources import Sources, is_installed
from nbagent.lab.export.testfile import TestFile, handed
from nbagent.models.catalog import names_of
from nbagent.render import document
from nbagent.render.formats import one_line
from nbagent.settings import Settings
from nbagent.wording import plural


def conversation(
    settings: Settings, chosen: Conversation, others: Iterable[Conversation], file: Path, force: bool
) -> Exported:
    asked = len(chosen.tree.branch().prompts())
    count = len(replay.finished(chosen))
    notes = []
    if asked > count:
        notes.append(f"Left out of the test, for want of an answer: {plural(asked - count, 'question')}.")
    if not count:
        notes.append("No question has been answered, so the test checks only which tools there are.")
    messages = chosen.tree.size + sum(each.tree.size for each in others if each.id != chosen.id)
    return _ship(settings, {chosen.id: chosen}, None, file, force, notes, messages)


def evaluation(settings: Settings, examples: list[Example], file: Path, force: bool) -> Exported:
    if settings.private:
        raise ConfigError("That agent is private, so its cases are not exported.")
    cases: dict[str, Conversation] = {}
    seen: set[object] = set()
    left_out: dict[str, list[str]] = {}
    for example in examples:
        talk = Conversation()
        talk.tree.extend(message for message in example.messages if message.role != "system")
        prompt = (
            (talk.messages[0].text, talk.messages[0].images, talk.messages[0].files) if talk.count else None
        )
        if not example.passed:
            why = "failed"
        elif prompt in seen:
            why = "repeating a prompt"
        elif not replay.finished(talk):
            why = "unanswered"
        else:
            cases[f"{example.name} ({len(cases) + 1})" if example.name in cases else example.name] = talk
            seen.add(prompt)
            continue
        left_out.setdefault(why, []).append(one_line(example.name, 40))
    notes = [f"Left out of the test as {why}: {_listed(names)}." for why, names in left_out.items()]
    # A request hook may have written a reply in the model's place.
    points = hooks.by_point(settings.hooks)
    hooked = points["before_request"] or points["after_request"]
    return _ship(settings, cases, replay.UNKNOWN if hooked else settings.model.name, file, force, notes)


def transcript(settings: Settings, chosen: Conversation, file: Path, force: bool) -> Exported:
    if settings.private:
        raise ConfigError("That agent is private, so its transcript is not exported.")
    if not chosen.count:
        raise ConfigError(f"Conversation {chosen.id!r} has no messages to export. Ask something first.")
    mask = Secrets(Sources()).mask
    nodes = [replace(node, message=node.message.rewritten(mask)) for node in chosen.tree.branch().nodes]
    write = document.as_markdown if file.suffix.lower() == ".md" else document.as_html
    text = write(f"Conversation {chosen.id}", mask(settings.system or ""), nodes, stamps.BLANK)
    stamps.write({file: text}, force=force)
    masked = nodes != chosen.tree.branch().nodes
    return Exported([file], {}, ["What looked like a secret is masked as [redacted]."] if masked else [])


def _ship(
    settings: Settings,
    talks: Mapping[str, Conversation],
    model: str | None,
    file: Path,
    force: bool,
    notes: list[str],
    messages: int | None = None,
) -> Exported:
    """Write the module, its test and the recording.

    `messages` counts those of every conversation that may have used the tools, if that is known. If the
    test replays fewer, the other runs may have changed what the tools keep.
    """
    _check_name(file.stem)
    sources = Sources()
    secrets = Secrets(sources)
    held = {node: value for talk in talks.values() for node, value in talk.tree.objects().items()}
    users_names: Mapping[str, object] = {}
    # The first pass finds the user's names and secrets, so that the second can keep clear of them.
    for _ in range(2):
        found = {name: replay.exchanges(talk, settings, secrets.mask, model) for name, talk in talks.items()}
        cases = {name: case for name, case in found.items() if case}
        exchanges = [exchange for case in cases.values() for exchange in case]
        module = Module(Collector(sources, secrets, users_names), settings, _variables(settings, exchanges))
        test = TestFile(module, cases, held, alone=messages == sum(len(each.nodes) for each in exchanges))
        users_names = module.collector.users_names
    test_file, recording = file.with_name(f"test_{file.name}"), file.with_suffix(".recording.jsonl")
    texts = {
        file: module.text(file.name),
        test_file: test.text(file.name, recording.name),
        recording: replay.recording(cases.values(), held, test.not_run, secrets.mask),
    }
    imported = [
        piece.code.split()[1].partition(".")[0] for piece in module.pieces.values() if piece.is_import
    ]
    if file.stem in imported:
        raise ConfigError(
            f"{file.name} would hide the module {file.stem} that it imports. Choose another name."
        )
    stamps.write({path: secrets.mask(text) for path, text in texts.items()}, force=force)
    return Exported(list(texts), module.missing, [*_notes(module, test, exchanges), *notes])


def _notes(module: Module, test: TestFile, exchanges: list[ExportedExchange]) -> list[str]:
    notes = list(dict.fromkeys(piece.note for piece in module.pieces.values() if piece.note))
    if {"python", "variables"} & {each.name for each in module.settings.tools if each.is_built_in}:
        notes.append("In the module, the built-in tools do not see the kernel's variables.")
    notes += [f"The test does not run {name}, as {why}." for name, why in sorted(test.not_run.items())]
    notes += _changes_since(module, test, exchanges)
    if test.approved:
        notes.append(
            f"The test runs {', '.join(test.approved)} again, with the approvals that were given. "
            "To prevent that, add to its NOT_RUN."
        )
    if differing := sorted({name for exchange in exchanges for name in exchange.overrides}):
        notes.append(f"The test repeats other settings that questions were asked with: {_listed(differing)}.")
    labels = [exchange.model for exchange in exchanges]
    if unknown := labels.count(replay.UNKNOWN):
        notes.append(
            f"Which model answered {plural(unknown, 'question')} is not known (the replies were loaded, "
            "added by hand, open to a hook, or made outside a kernel), so the recording says 'unknown'."
        )
    if others := sorted(set(labels) - {replay.UNKNOWN, *names_of(module.settings.model)}):
        notes.append(
            f"Some replies are not from the module's model, and are recorded as {', '.join(others)}."
        )
    return notes


def _changes_since(module: Module, test: TestFile, exchanges: list[ExportedExchange]) -> list[str]:
    """The test runs today's tools, and compares with results that may come from earlier ones."""
    altered_by_tools = {name for name, piece in module.pieces.items() if piece.changes}
    changed: set[str] = set()
    prompts = []
    for exchange in exchanges:
        names: set[str] = set()
        for past in exchange.calls:
            if (tool := exchange.tool_of(past)) and tool.name not in test.not_run:
                then, now = origins.ran_on(past.node.message), dependencies.of(tool.function)
                names |= {name for name in then.keys() & now.keys() if then[name] != now[name]}
        if names := names - altered_by_tools:
            changed |= names
            prompts.append(repr(one_line(exchange.nodes[0].message.text, 40)))
    if not changed:
        return []
    return [
        f"Changed since {_listed(prompts)} was answered: {_listed(sorted(changed))}. If a result now "
        "differs, the test fails. Run the questions again, and export again."
    ]


def _variables(settings: Settings, exchanges: list[ExportedExchange]) -> dict[str, object]:
    """The agent's own namespace, or else the kernel's variables that tools were handed by name."""
    if settings.namespace is not None and "__builtins__" not in settings.namespace:
        return dict(settings.namespace)
    namespace = host.current().namespace if settings.namespace is None else settings.namespace
    names = [
        name
        for exchange in exchanges
        for past in exchange.calls
        if (tool := exchange.tool_of(past))
        for name in handed(past, tool)
    ]
    return {name: namespace[name] for name in names if name in namespace}


def _listed(names: list[str]) -> str:
    shown = ", ".join(names[:20])
    return f"{shown} and {len(names) - 20:,} more" if len(names) > 20 else shown


def _check_name(stem: str) -> None:
    if not re.fullmatch(r"[\w-]+", stem):
        raise ConfigError(f"{stem!r} cannot be a module's name. Use letters, digits, _ and -.")
    if stem in (*sys.stdlib_module_names, "pytest", "conftest") or is_installed(stem):
        raise ConfigError(f"{stem}.py would hide the module {stem}. Choose another name.")
