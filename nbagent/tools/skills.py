"""Skills: folders with a `SKILL.md`, whose instructions a model loads when it needs them."""

from __future__ import annotations

import itertools
import json
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbagent import decoding
from nbagent.errors import ConfigError, ToolError, did_you_mean
from nbagent.tools.builtins.folder import Folder, existing_folder
from nbagent.tools.builtins.limits import PAGE_CHARS
from nbagent.tools.definition import built_in
from nbagent.tools.toolkit import Toolkit
from nbagent.wording import shorten

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_PLAIN_DESCRIPTION = re.compile(r"""^(description:[ \t]+)([^\s"'|>\[{].*(?:\n[ \t]+\S.*)*)""", re.MULTILINE)
_MAX_DESCRIPTION = 1024
_MAX_LISTED = 50
_INTRODUCTION = (
    "## Skills\n\nWhen a task fits one of these skills, load it with the `skill` tool first, and follow it.\n"
)


@dataclass(frozen=True, slots=True)
class _Skill:
    name: str
    description: str
    path: Path
    body: str
    body_line: int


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
        self._skills: dict[str, _Skill] = {}
        self._read: set[str] = set()
        for folder in folders:
            self._load(folder)
        for problem in self.problems:
            warnings.warn(problem, stacklevel=2)
        self._unlocks = {
            self._known(name): Toolkit(tools, name=name) for name, tools in (unlocks or {}).items()
        }
        if self._skills:
            listed = (f"- {skill.name}: {skill.description}" for skill in self._skills.values())
            self.prompt = "\n".join([_INTRODUCTION, *listed])
            self.add(built_in(self._skill, name="skill"))

    @property
    def names(self) -> list[str]:
        """The skills that loaded."""
        return list(self._skills)

    def was_read(self, name: str) -> bool:
        """Whether a model has loaded this skill's instructions, in any conversation."""
        return self._known(name) in self._read

    def _load(self, folder: str | os.PathLike[str]) -> None:
        given = Path(folder)
        paths = list(_find(existing_folder(given.parent if _is_skill_file(given) else given), self.problems))
        if not paths:
            self.problems.append(f"No SKILL.md was found in {given} or in the folders in it.")
        for path in paths:
            try:
                skill = _parse(path)
                first = self._skills.setdefault(skill.name, skill)
                if not first.path.samefile(path):
                    raise ValueError(f"{first.path} already has the name {skill.name!r}")
            except (OSError, ValueError) as error:
                self.problems.append(f"The skill in {path} was left out: {error}.")

    def _known(self, name: str, error: type[Exception] = ConfigError) -> str:
        if name not in self._skills:
            choices = f" The skills are: {', '.join(self._skills) or 'none'}."
            raise error(f"No skill named {name!r:.80}.{did_you_mean(name, self._skills) or choices}")
        return name

    def _skill(self, name: str, file: str = "", start_line: int = 1) -> Any:
        """Load a skill's instructions by its name. With `file`, read one of that skill's other files."""
        skill = self._skills[self._known(name, ToolError)]
        folder = Folder(skill.path.parent)
        own_file = file.lower() in ("", "skill.md")
        if not own_file and not folder.resolve(file).exists():
            raise ToolError(f"There is no file {file!r}. Leave `file` out to get the instructions and files.")
        if not own_file or start_line > 1:
            return folder.read(skill.path.name if own_file else file, start_line)
        fits = len(skill.body) <= PAGE_CHARS
        sections = [skill.body if fits else str(folder.read(skill.path.name, skill.body_line))]
        others = (folder.name(path) for path in folder.walk(folder.root) if path != skill.path)
        if listed := list(itertools.islice(others, _MAX_LISTED + 1)):
            more = ", …" if len(listed) > _MAX_LISTED else ""
            sections.append(
                f"This skill's files, in {_location(folder.root)}: {', '.join(listed[:_MAX_LISTED])}{more}"
            )
        self._read.add(name)
        if name in self._unlocks:
            self.add(self._unlocks[name])
            sections.append(f"You now have these tools: {', '.join(self._unlocks[name].by_name())}")
        return "\n\n".join(filter(None, sections)) or skill.description


def _location(folder: Path) -> str:
    """Where a skill's scripts are. Relative if it can be, so that a recording replays on another machine."""
    here = Path.cwd().resolve()
    return (folder.relative_to(here) if folder.is_relative_to(here) else folder).as_posix()


def _is_skill_file(path: Path) -> bool:
    return path.name.lower() == "skill.md" and path.is_file()


def _find(folder: Path, problems: list[str], depth: int = 3) -> Iterator[Path]:
    try:
        entries = sorted(folder.iterdir())
        own = next(filter(_is_skill_file, entries), None)
    except OSError as error:
        problems.append(f"The folder {folder} was left out: {error.strerror}.")
        return
    if own:
        yield folder.resolve() / own.name
    elif depth:
        for entry in entries:
            if entry.is_dir() and not entry.name.startswith("."):
                yield from _find(entry, problems, depth - 1)


def _parse(path: Path) -> _Skill:
    text = decoding.plain_line_ends(decoding.read_text(path))
    header = _HEADER.match(text)
    if header is None:
        raise ValueError("it must start with a name and a description between two lines of ---")
    fields = _fields(header[1], first_line=text.count("\n", 0, header.start(1)) + 1)
    for key in ("name", "description"):
        if not isinstance(fields.get(key), str) or not fields[key].strip():
            raise ValueError(f"its header needs a line such as '{key}: some text'")
    name, description = (" ".join(fields[key].split()) for key in ("name", "description"))
    if len(name) > 64:
        raise ValueError("its name is over 64 characters")
    body_line = text.count("\n", 0, header.end()) + 2
    return _Skill(name, shorten(description, _MAX_DESCRIPTION), path, text[header.end() :].strip(), body_line)


def _fields(header: str, first_line: int) -> dict[str, Any]:
    import yaml

    # People write "Use when: ..." and "issue #5" unquoted, which YAML would refuse or cut short.
    def quoted(match: re.Match[str]) -> str:
        return match[1] + json.dumps(match[2], ensure_ascii=False) + "\n" * match[2].count("\n")

    header = "\n".join(line.rstrip() for line in header.expandtabs(2).replace("\xa0", " ").split("\n"))
    try:
        # The base loader builds only strings, lists and dicts, so `name: no` stays a word.
        fields = yaml.load(_PLAIN_DESCRIPTION.sub(quoted, header), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {first_line + mark.line}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ValueError(f"its header is not valid YAML{where} ({problem})") from None
    return fields if isinstance(fields, dict) else {}
