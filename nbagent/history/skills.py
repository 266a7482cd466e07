"""The skills that a branch has loaded. Their instructions are sent even when their messages are not."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nbagent.messages import Message, ToolCall

# The name of the tool that loads one, and the `summary` of one that a person attached to a prompt.
SKILL = "skill"

_HEADING = "These skills were loaded earlier in this conversation. Their instructions still hold."


@dataclass(frozen=True, slots=True)
class LoadedSkill:
    """A page of a skill's instructions, in `message`. `tool` loaded it, or else a person attached it."""

    name: str
    start_line: str
    text: str
    message: Message
    tool: str | None = None


def attached_to(prompt: Message) -> Iterator[LoadedSkill]:
    for file in prompt.files:
        if file.summary == SKILL:
            yield LoadedSkill(file.name, "1", file.text, prompt)


def loaded_by(message: Message, calls: Iterable[ToolCall]) -> Iterator[LoadedSkill]:
    """The skill in this tool message, if it has one. It answers one of these calls."""
    result = message.results[0]
    # Where two tools have the name, one gets a prefix and perhaps a number.
    if result.is_error or SKILL not in result.name.split("_"):
        return
    args = next((call.args for call in calls if call.id == result.call_id), {})
    if "name" in args and is_own_file(str(args.get("file") or "")):
        yield LoadedSkill(
            str(args["name"]), str(args.get("start_line") or 1), result.text, message, result.name
        )


def is_own_file(file: str) -> bool:
    return file.lower() in ("", "skill.md")


def reminder(skills: Sequence[LoadedSkill], most_chars: int | None) -> str:
    """What stands in for these skills' messages. If not all fit, the oldest are only named."""
    sections: list[str] = []
    size = 0
    for skill in reversed(skills):
        if most_chars and size + len(skill.text) > most_chars:
            way = "Load it again if you need it." if skill.tool else "Ask the user for it if you need it."
            sections.append(f"There is no room for the skill {skill.name}. {way}")
        else:
            size += len(skill.text)
            sections.append(f'<skill name="{skill.name}">\n{skill.text}\n</skill>')
    return "\n\n".join([_HEADING, *reversed(sections)])
