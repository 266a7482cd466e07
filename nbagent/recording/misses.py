"""The errors for what a recording does not hold: the prompt, a short diff, and what to run."""

from __future__ import annotations

import difflib
import json
import os
import shlex
from pathlib import Path

from nbagent.errors import ReplayError
from nbagent.messages import Json, ToolCall
from nbagent.models.base import Request
from nbagent.recording.entries import Entry, RecordedReply, RequestPiece
from nbagent.recording.matching import Outline
from nbagent.recording.store import pieces_of
from nbagent.recording.tape import Tape
from nbagent.wording import common_start, first

_CANDIDATES = 30
_COMPARED_CHARS = 1000
_COMPARED_LINES = 500
_SHOWN_LINES = 20
_WIDTH = 140


def of_request(recording: Tape, model: str, request: Request, outline: Outline) -> ReplayError:
    name = recording.path.name
    if request.private:
        return ReplayError(
            f"A private request is never recorded, and {name} is in replay mode, which calls no model. "
            "Tag the cell nbval-skip, or give that agent recording=False."
        )
    prompt = _prompt(outline.lists[-1])
    lines = [f"{name} has no reply for the prompt {first(prompt, 200)!r}."]
    entries = recording.all_entries()
    if nearest := _nearest(entries, model, outline):
        recorded = [pieces_of(entries, id) for id in nearest.request.ids]
        recorded[1] = outline.reworded(recorded[1])  # A built-in's wording is not why it missed.
        # Under its other name, the model is the same.
        old_model = model if model == nearest.asked else nearest.model
        old = _lines(old_model, nearest.request.sample, recorded)
        lines.append("The nearest recorded request (-) differs from this one (+):")
        lines += _diff(old, _lines(model, request.sample, list(outline.lists)))
    else:
        state = "holds no replies" if recording.path.exists() else "does not exist"
        lines.append(f"{recording.path} {state}.")
    return ReplayError("\n".join([*lines, _way_out(recording)]))


def of_result(recording: Tape, call: ToolCall) -> ReplayError:
    arguments = recording.matcher.scrubbed(call.arguments)
    return ReplayError(
        f"{recording.path.name} has no result for the replayed tool {call.name}({arguments:.200}), "
        f"so it was not run.\n{_way_out(recording)}"
    )


def why_a_model_is_needed(recording: Tape, request: Request) -> str:
    """What goes before the error of a model that cannot be asked."""
    is_result = bool(request.messages) and request.messages[-1].role == "tool"
    return (
        f"This {'tool result' if is_result else 'prompt'} is not in the recording {recording.path.name}, so "
        "it needs a model. For the recorded answer, undo your edit, restart the kernel and run from the top. "
        "For a new one, mend this:"
    )


def _way_out(recording: Tape) -> str:
    if _was_exported(recording.path):
        # Its test has stand-ins for the model, so no mode could record through it.
        return (
            "This recording was exported with its test. If you meant the change, make it in the notebook "
            "too, run the questions or the evaluation again, and export again with --force (force=True)."
        )
    start = "To record again, "
    if recording.mode_was_given:
        start += "take away the mode 'replay' where it is opened, and "
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
    notebook = test.partition("::")[0] or os.environ.get("JPY_SESSION_NAME", "")
    if notebook.endswith(".ipynb"):
        return f"{start}run: nbagent record {shlex.quote(notebook)}"
    command = f"pytest {shlex.quote(test)}" if test else "python SCRIPT"
    return f"{start}run: NBAGENT_RECORDING=auto {command} (for a notebook: nbagent record NOTEBOOK)"


def _was_exported(path: Path) -> bool:
    try:
        return "written_by" in json.loads(path.read_bytes().partition(b"\n")[0])
    except (OSError, ValueError):
        return False


def _nearest(entries: dict[str, Entry], model: str, outline: Outline) -> RecordedReply | None:
    """The recorded reply whose request differs least from this one. Those with the same prompt come first."""
    messages = outline.lists[-1]
    depths, prompt = {piece.id: depth for depth, piece in enumerate(messages, 1)}, _prompt(messages)
    # Each piece ends a list of messages. This holds how many of them our request shares, how many it does
    # not, and the list's last prompt.
    places = {"": (0, 0, "")}
    for piece in entries.values():
        if isinstance(piece, RequestPiece):
            shared, others, last = places.get(piece.after, places[""])
            counts = (depths[piece.id], 0) if piece.id in depths else (shared, others + 1)
            places[piece.id] = (*counts, _prompt([piece]) or last)

    def distance(each: RecordedReply) -> tuple[bool, int, int]:
        shared, others, last = places.get(each.request.messages, places[""])
        ours, theirs = outline.ids, each.request
        differences = [
            ours.settings != theirs.settings,
            ours.tools != theirs.tools,
            ours.system != theirs.system,
            ours.sample != theirs.sample,
            model not in (each.model, each.asked),
        ]
        fields = differences.count(True)
        return last != prompt, len(messages) - shared + fields, abs(shared + others - len(messages))

    def likeness(each: RecordedReply) -> float:
        old = "\n".join(_described(pieces_of(entries, each.request.messages)[-1:]))
        new = "\n".join(_described(messages[-1:]))
        return difflib.SequenceMatcher(None, old[:_COMPARED_CHARS], new[:_COMPARED_CHARS]).ratio()

    replies = [each for each in entries.values() if isinstance(each, RecordedReply)]
    least = min(map(distance, replies), default=None)
    closest = [each for each in replies if distance(each) == least]
    return max(closest[:_CANDIDATES], key=likeness, default=None)


def _prompt(messages: list[RequestPiece]) -> str:
    contents = (each.content or {} for each in reversed(messages))
    return next((str(each.get("text", "")) for each in contents if each.get("role") == "user"), "")


def _lines(model: str, sample: int, lists: list[list[RequestPiece]]) -> list[str]:
    head = [f"model: {model}"]
    if sample:
        head.append(f"sample: {sample}")
    return [*head, *(line for pieces in lists for line in _described(pieces))]


def _described(pieces: list[RequestPiece]) -> list[str]:
    return [line for piece in pieces for line in _piece_lines(dict(piece.content or {}))]


def _piece_lines(content: Json) -> list[str]:
    label = ""
    if "tool" in content:
        label = f"tool {content.pop('tool')} "
    elif role := content.pop("role", None):
        label = f"result of {content.pop('name')} " if "name" in content else f"{role} "
    lines = []
    for name, value in sorted(content.items()):
        if name == "calls" and isinstance(value, list):
            value = "\n".join(map(str, value))
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
        lines += [f"{label.strip() if name == 'text' else label + name}: {line}" for line in text.split("\n")]
    return lines


def _diff(old: list[str], new: list[str]) -> list[str]:
    start = max(0, common_start(old, new) - 1)
    old, new = old[start : start + _COMPARED_LINES], new[start : start + _COMPARED_LINES]
    lines: list[str] = []
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(1):
        if lines:
            lines.append("  …")
        for action, *ends in group:
            before, after = old[ends[0] : ends[1]], new[ends[2] : ends[3]]
            if action == "equal":
                lines += [f"  {_clipped(line)}" for line in before]
            else:
                lines += _side("-", before, after) + _side("+", after, before)
    return [*lines[:_SHOWN_LINES], "  …"] if len(lines) > _SHOWN_LINES else lines


def _side(mark: str, lines: list[str], others: list[str]) -> list[str]:
    """A long run of removed lines must leave room for those that took their place."""
    most = _SHOWN_LINES // 3
    shown = [
        f"{mark} {_clipped(line, others[index] if index < len(others) else '')}"
        for index, line in enumerate(lines[:most])
    ]
    if len(lines) > most:
        shown.append(f"{mark} … {len(lines) - most:,} more")
    return shown


def _clipped(line: str, other: str = "") -> str:
    """A long line is shown where it starts to differ from `other`."""
    if len(line) > _WIDTH and (start := common_start(line, other) - _WIDTH // 3) > _WIDTH // 3:
        line = f"{line.partition(':')[0]:.40}: …{line[start:]}"
    text = first(line, _WIDTH)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
