"""Cases that come from real conversations, and the file that `%agent case` keeps them in."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from nbagent import jsonl
from nbagent.errors import FileError
from nbagent.history import files
from nbagent.history.branch import past_calls
from nbagent.history.conversation import Conversation
from nbagent.history.records import Node
from nbagent.lab.evaluation import case_files, chats, checks
from nbagent.lab.evaluation.cases import Case
from nbagent.messages import Json, Message, Outcome, ToolCall

FORMAT = jsonl.Format("cases", 1)

_WRONG = (Outcome.FAILED, Outcome.UNKNOWN_TOOL, Outcome.DENIED)


def read(given: jsonl.PathLike, encoding: str | None = None) -> list[object]:
    """The cases of any file: one of ours, a saved conversation, or a table."""
    path = jsonl.as_path(given)
    if files.FORMAT.is_kind_of(path):
        return [case for each in files.read(path).values() for case in from_conversation(each)]
    if not FORMAT.is_kind_of(path):
        return case_files.read(given, encoding)
    return list(map(_kept, _lines(path)))


def from_conversation(conversation: Conversation) -> list[Case]:
    """One for each answered prompt, with the answer as `expected` and the calls' names as `tools`."""
    cases, earlier = [], list[Message]()
    for exchange in conversation.tree.branch().exchanges():
        prompt, *replies = messages = exchange.messages
        if prompt.role == "user" and replies:
            answers = [each.text for each in replies if each.role == "assistant" and not each.calls]
            tools = [call.name for call in chosen_calls(exchange.nodes)]
            is_text = "content" in chats.written(prompt)
            case = _kept({"prompt": prompt.text if is_text else prompt, "history": earlier, "tools": tools})
            case.update({"expected": answers[-1]} if answers else {})
            case.is_as_said, case.is_private = True, conversation.private
            cases.append(case)
        earlier = earlier + messages
    return cases


def chosen_calls(nodes: Sequence[Node]) -> list[ToolCall]:
    """The calls that the model made, without those that failed or that a person refused."""
    wrong = {each.call.id for each in past_calls(nodes) if each.result.outcome in _WRONG}
    return [call for node in nodes for call in node.message.calls if call.id not in wrong]


def keep(
    path: Path, history: Sequence[Message], prompt: Message, expectations: Json, *, insist: bool = True
) -> tuple[int, Json]:
    """Add a case. Gives its number, and the case as the file now has it.

    A case in which the user says the same is that case, whatever was answered in between. It stays as it is,
    but for its expectations if you `insist`.
    """
    written = chats.written(prompt)
    earlier = {"history": list(map(chats.written, history))} if history else {}
    new = jsonl.as_stored({"prompt": written.get("content", [written]), **expectations, **earlier})
    if path.exists() and path.stat().st_size and not FORMAT.is_kind_of(path):
        raise FileError(
            f"{path} was not written by %agent case, and is left as it is. Name another file; "
            "evaluate takes several, as a list of Paths."
        )
    with jsonl.open_locked(path, wait=True) as file:
        cases = _lines(path) if path.stat().st_size else []
        said = list(map(_said_by_user, cases))
        if _said_by_user(new) not in said:
            FORMAT.append(file, [new])
            return len(cases) + 1, new
        at = said.index(_said_by_user(new))
        others = {name: value for name, value in cases[at].items() if name not in ("expected", "tools")}
        changed = {"prompt": new["prompt"], **expectations, **others}
        if insist and changed != cases[at]:
            cases[at] = changed
            FORMAT.write(path, cases)
        return at + 1, cases[at]


def _said_by_user(case: Json) -> list[object]:
    history = chats.as_list(case.get("history")) or []
    earlier = [each for each in history if isinstance(each, dict) and each.get("role") == "user"]
    return [*earlier, case.get("prompt")]


def checks_for(cases: Sequence[Case]) -> list[checks.Check]:
    """The checks that kept cases have expectations for; none for other cases."""
    kept = [case for case in cases if case.is_kept]
    fitting = [checks.chose()] if any(case.get("tools") is not None for case in kept) else []
    if any(case.get("expected") and not case.is_as_said for case in kept):
        fitting.append(checks.contains())
    return fitting


def _lines(path: Path) -> list[Json]:
    """People edit this file, so it is read like any file of theirs, below its header."""
    FORMAT.check(path)
    lines = (each if isinstance(each, dict) else {"prompt": each} for each in case_files.read(path))
    return [each for each in lines if "nbagent" not in each]


def _kept(columns: Json) -> Case:
    case = Case(columns)
    case.is_kept = True
    return case
