"""`%agent case`: keep the last turn as a case, with what was expected of it."""

from __future__ import annotations

import json
import re

from nbagent import jsonl
from nbagent.errors import ConfigError, did_you_mean
from nbagent.lab.evaluation import expected_calls, kept
from nbagent.messages import Json, ToolCall
from nbagent.notebook.display.static import show
from nbagent.notebook.kernel import KernelState
from nbagent.notebook.options import Parsed
from nbagent.notebook.registry import Offered
from nbagent.wording import first, plural

_CALL = re.compile(r"\s*([\w-]+)\s*(.*?)\s*", re.DOTALL)
_DIFFERS = "It was kept before, and expects something other than this turn did. To change that, give --call."


def case(state: KernelState, line: Parsed) -> None:
    conversation = state.conversation_here(line.get("conversation"))
    if conversation.private:
        raise ConfigError(f"Conversation {conversation.id!r} is private, so none of it is written to a file.")
    exchanges = conversation.tree.branch().exchanges()
    if not exchanges or not exchanges[-1].prompt.is_prompt:
        raise ConfigError("There is no turn to keep. Ask with %%agent, and run this in a cell below it.")
    *earlier, last = exchanges
    history = [message for each in earlier for message in each.messages]
    expectations = _expectations(line, kept.chosen_calls(last.nodes))
    is_stated = any(map(line.get, ("call", "no_call", "text")))
    path = jsonl.as_path(line.words[0])
    number, stored = kept.keep(path, history, last.prompt.message, expectations, insist=is_stated)
    is_same = all(stored.get(name) == value for name, value in jsonl.as_stored(expectations).items())
    after = f", after {plural(len(earlier), 'earlier turn')}" if earlier else ""
    lines = [
        f"Case {number} of {line.words[0]}: {first(last.prompt.message.text.strip(), 80)!r}{after}.",
        f"It expects {_described(expectations)}." if is_same else _DIFFERS,
        *_doubts(state, expectations),
    ]
    show(state.shell, "\n".join(lines))


def _expectations(line: Parsed, made: list[ToolCall]) -> Json:
    """With no option, the turn was right, and the same calls are expected again."""
    calls, texts = line.get("call"), line.get("text")
    if calls and line.get("no_call"):
        raise ConfigError("Give --call or --no-call, not both.")
    if texts and not all(text.strip() for text in texts):
        raise ConfigError("--text is empty. Write what the answer must hold.")
    expectations: Json = {}
    if calls or line.get("no_call"):
        expectations["tools"] = list(map(_call, calls or ()))
    elif not texts:
        expectations["tools"] = [{"name": each.name, "arguments": each.args} for each in made]
    if texts:
        expectations["expected"] = texts[0] if len(texts) == 1 else texts
    return expectations


def _call(text: str) -> Json:
    """A name, alone or with keyword arguments in brackets or as a JSON object."""
    try:
        if not (found := _CALL.fullmatch(text)):
            raise ValueError
        name, rest = found.groups()
        if rest.startswith("{"):
            return {"name": name, "arguments": json.loads(rest)}
        (call,) = expected_calls.written(f"_ {rest}")  # The name may have a hyphen.
        return {"name": name, "arguments": call.args}
    except ValueError:
        raise ConfigError(
            f"{text!r:.80} is not a call. Give a tool's name, or put the call in quotes, with the "
            """arguments by name: --call 'track(order_id="A1")'."""
        ) from None


def _described(expectations: Json) -> str:
    said = []
    if (calls := expectations.get("tools")) is not None:
        said.append(", then ".join(map(_signature, calls)) or "no call")
    if texts := expectations.get("expected"):
        said.append(f"{' or '.join(map(repr, [texts] if isinstance(texts, str) else texts))} in the answer")
    return ", and ".join(said)


def _signature(call: Json) -> str:
    arguments = ", ".join(f"{name}={first(repr(value), 60)}" for name, value in call["arguments"].items())
    return f"{call['name']}({arguments})" if arguments else f"a call of {call['name']}"


def _doubts(state: KernelState, expectations: Json) -> list[str]:
    """The tool may be an agent's own, or still to be written, so an unknown name is no error."""
    known = Offered(state.tools).by_name()
    unknown = [each["name"] for each in expectations.get("tools", ()) if each["name"] not in known]
    return [f"No tool is named {name!r}.{near}" for name in unknown if (near := did_you_mean(name, known))]
