"""Skills: folders with a `SKILL.md`, whose instructions a model loads when it needs them."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from nbagent.errors import ConfigError, ToolError, did_you_mean
from nbagent.history.skills import SKILL, is_own_file
from nbagent.messages import Attachment, Message, Text
from nbagent.tools import skill_files
from nbagent.tools.builtins.folder import Folder, existing_folder
from nbagent.tools.builtins.limits import PAGE_CHARS
from nbagent.tools.context import ToolContext
from nbagent.tools.definition import built_in
from nbagent.tools.skill_files import Skill
from nbagent.tools.toolkit import Toolkit

_MAX_LISTED = 50
_INTRODUCTION = (
    "## Skills\n\nWhen a task fits one of these skills, load it with the `skill` tool first, and follow it.\n"
)
_INVOKED = "The user has invoked this skill. Follow its instructions."
_COMMAND = re.compile(r"/(\S+)\s*(.*)", re.DOTALL)


class Skills(Toolkit):
    """The skills in these folders, each of which is a skill or holds skills.

    `unlocks` maps a skill's name to tools that are offered once the model has read it. A broken
    skill is left out, and named in `problems` and in a warning.
    """

    def __init__(self, *folders: str | os.PathLike[str], unlocks: Mapping[str, Any] | None = None) -> None:
        super().__init__(name="skills")
        if not folders:
            raise ConfigError('Skills needs a folder, as in Skills("skills").')
        self.problems: list[str] = []
        self._skills: dict[str, Skill] = {}
        self._manual: set[str] = set()
        self._read: set[str] = set()
        for folder in folders:
            self._load(folder)
        for problem in self.problems:
            warnings.warn(problem, stacklevel=2)
        self._unlocks = {
            _known(name, self._skills): Toolkit(tools, name=name) for name, tools in (unlocks or {}).items()
        }
        if offered := [each for each in self._skills.values() if each.name not in self._manual]:
            self.prompt = "\n".join(
                [_INTRODUCTION, *(f"- {each.name}: {each.description}" for each in offered)]
            )
            self._offer_tool()

    @property
    def names(self) -> list[str]:
        """The skills that loaded."""
        return list(self._skills)

    @property
    def manual(self) -> list[str]:
        """Those that the model is not told of, and that only a person can `invoke`."""
        return [name for name in self._skills if name in self._manual]

    def was_read(self, name: str) -> bool:
        """Whether a model has been given this skill's instructions, in any conversation."""
        return _known(name, self._skills) in self._read

    def invoke(self, name: str, text: str = "") -> Message:
        """A prompt that has the model follow this skill. `text` says more, and fills in its `$ARGUMENTS`."""
        skill = self._skills[_known(name, self._skills)]
        return Message("user", (Text(f"/{name} {text}".rstrip()), self._attachment(skill, text)))

    def invoked_by(self, prompt: str) -> Attachment | None:
        """The instructions to attach, if the prompt starts with `/name` of one of these skills."""
        command = _COMMAND.match(prompt)
        if command and command[1] in self._skills:
            return self._attachment(self._skills[command[1]], command[2])
        return None

    def _attachment(self, skill: Skill, arguments: str) -> Attachment:
        self._offer_tool()  # For the skill's other files.
        body = _filled(skill.body, arguments) or skill.description
        text = "\n\n".join([_INVOKED, body, *self._opened(skill)])
        digest = hashlib.sha256(body.encode(errors="replace")).hexdigest()
        # Instructions are no data of the user's, so they go under `schemas_only` too.
        return Attachment(skill.name, SKILL, digest, text, schema=text)

    def _offer_tool(self) -> None:
        if SKILL not in self._tools:
            self.add(built_in(self._skill, name=SKILL))

    def _load(self, folder: str | os.PathLike[str]) -> None:
        given = Path(folder).expanduser()
        start = existing_folder(given.parent if skill_files.is_skill_file(given) else folder)
        paths = list(skill_files.find(start, self.problems))
        if not paths:
            self.problems.append(f"No SKILL.md was found in {given} or in the folders in it.")
        for path in paths:
            try:
                skill, is_manual = skill_files.read(path)
                first = self._skills.setdefault(skill.name, skill)
                # Projects keep a copy of a skill for each editor.
                if (first.description, first.body) != (skill.description, skill.body):
                    raise ValueError(f"{first.path} already has the name {skill.name!r}")
                if is_manual:
                    self._manual.add(skill.name)
            except (OSError, ValueError) as error:
                self.problems.append(f"The skill in {path} was left out: {error}.")

    def _skill(self, context: ToolContext, name: str, file: str = "", start_line: int = 1) -> Any:
        """Load a skill's instructions by its name. With `file`, read one of that skill's other files."""
        invoked = {each.name for each in context.conversation.tree.branch().skills.values() if not each.tool}
        if name in self._manual - invoked:
            raise ToolError(
                f"Only the user can invoke the skill {name!r}, by starting a prompt with /{name}."
            )
        allowed = [each for each in self._skills if each in invoked or each not in self._manual]
        skill = self._skills[_known(name, allowed, ToolError)]
        folder = Folder(skill.path.parent)
        own_file = is_own_file(file)
        if not own_file and not folder.resolve(file).exists():
            raise ToolError(f"There is no file {file!r}. Leave `file` out to get the instructions and files.")
        if not own_file or start_line > 1:
            return folder.read(skill.path.name if own_file else file, start_line)
        fits = len(skill.body) <= PAGE_CHARS
        body = skill.body if fits else str(folder.read(skill.path.name, skill.body_line))
        return "\n\n".join(filter(None, [body, *self._opened(skill)])) or skill.description

    def _opened(self, skill: Skill) -> list[str]:
        """Count the skill as read, and unlock its tools. Gives what to say after its instructions."""
        sections = []
        folder = Folder(skill.path.parent)
        others = (folder.name(path) for path in folder.walk(folder.root) if path != skill.path)
        if listed := list(itertools.islice(others, _MAX_LISTED + 1)):
            more = ", …" if len(listed) > _MAX_LISTED else ""
            sections.append(
                f"This skill's files, in {_location(folder.root)}: {', '.join(listed[:_MAX_LISTED])}{more}"
            )
        self._read.add(skill.name)
        if unlocked := self._unlocks.get(skill.name):
            self.add(unlocked)
            sections.append(f"You now have these tools: {', '.join(unlocked.by_name())}")
        return sections


def skills_in(kit: Toolkit) -> Iterator[Skills]:
    """Those in a toolkit, at any depth."""
    if isinstance(kit, Skills):
        yield kit
    for member in kit.members():
        if isinstance(member, Toolkit):
            yield from skills_in(member)


def _filled(body: str, arguments: str) -> str:
    """`$ARGUMENTS[1]` is the second word, and quotes make one word of several."""
    words = [quoted or word for quoted, word in re.findall(r'"([^"]*)"|(\S+)', arguments)]

    def value(found: re.Match[str]) -> str:
        return "".join(words[int(found[1]) :][:1]) if found[1] else arguments

    return re.sub(r"\$ARGUMENTS(?:\[(\d{1,3})\])?", value, body)


def _known(name: str, names: Collection[str], error: type[Exception] = ConfigError) -> str:
    if name not in names:
        choices = f" The skills are: {', '.join(names) or 'none'}."
        raise error(f"No skill named {name!r:.80}.{did_you_mean(name, names) or choices}")
    return name


def _location(folder: Path) -> str:
    """Where a skill's scripts are. Relative if it can be, so that a recording replays on another machine."""
    here = Path.cwd().resolve()
    return (folder.relative_to(here) if folder.is_relative_to(here) else folder).as_posix()
