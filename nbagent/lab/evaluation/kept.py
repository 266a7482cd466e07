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

_QUESTION = ("prompt", "history")
_CHOSEN = (None, Outcome.OK, Outcome.DECLINED)


def read(given: jsonl.PathLike, encoding: str | None = None) -> list[object]:
    """The cases of any file: one of ours, a saved conversation, or a table."""
    path = jsonl.as_path(given)
    if files.FORMAT.is_kind_of(path):
        return [case for each in files.read(path).values() for case in from_conversation(each)]
    if not FORMAT.is_kind_of(path):
        return case_files.read(given, encoding)
    return [_kept(each if isinstance(each, dict) else {"prompt": each}) for each in _lines(path)]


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
    wrong = {each.call.id for each in past_calls(nodes) if each.result.outcome not in _CHOSEN}
    return [call for node in nodes for call in node.message.calls if call.id not in wrong]


def keep(path: Path, history: Sequence[Message], prompt: Message, expectations: Json) -> int:
    """Add a case, and give its number. One that asks the same gets these expectations in place of its own."""
    written = chats.written(prompt)
    question = {"prompt": written.get("content", [written]), "history": list(map(chats.written, history))}
    # The file's copy has its keys masked.
    question = jsonl.as_stored({name: value for name, value in question.items() if value})
    if path.exists() and path.stat().st_size and not FORMAT.is_kind_of(path):
        raise FileError(
            f"{path} was not written by %agent case, and is left as it is. Name another file; "
            "evaluate takes several, as a list of Paths."
        )
    with jsonl.open_locked(path, wait=True) as file:
        lines = _lines(path) if path.stat().st_size else []
        cases = [each if isinstance(each, dict) else {"prompt": each} for each in lines]
        asked = [{name: each[name] for name in _QUESTION if each.get(name)} for each in cases]
        if question not in asked:
            added = {"prompt": question["prompt"], **expectations, **question}
            FORMAT.append(file, [added])
            return len(cases) + 1
        at = asked.index(question)
        others = {name: value for name, value in cases[at].items() if name not in ("expected", "tools")}
        if (changed := {"prompt": question["prompt"], **expectations, **others}) != cases[at]:
            FORMAT.write(path, [*cases[:at], changed, *cases[at + 1 :]])
        return at + 1


def checks_for(cases: Sequence[Case]) -> list[checks.Check]:
    """The checks that kept cases have expectations for; none for other cases."""
    kept = [case for case in cases if case.is_kept]
    fitting = [checks.chose()] if any(case.get("tools") is not None for case in kept) else []
    if any(case.get("expected") and not case.is_as_said for case in kept):
        fitting.append(checks.contains())
    return fitting


def _lines(path: Path) -> list[object]:
    """People edit this file, so it is read like any file of theirs, below its header."""
    FORMAT.check(path)
    return [each for each in case_files.read(path) if not (isinstance(each, dict) and "nbagent" in each)]


def _kept(columns: Json) -> Case:
    case = Case(columns)
    case.is_kept = True
    return case
