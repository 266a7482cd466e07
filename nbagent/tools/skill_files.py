"""Finding `SKILL.md` files, and reading them as people write them."""

from __future__ import annotations

import contextlib
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nbagent import decoding
from nbagent.wording import shorten

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
# A key at the start of a line, with the lines up to the next one.
_ENTRY = re.compile(r"""^["']?([\w-]+)["']? *:(.*(?:\n(?!["']?[\w-]+["']? *:).*)*)""", re.MULTILINE)
_OPT_OUT = "disable-model-invocation"
_NO = ("false", "no", "off", "n", "0", "null", "~", "")
_MAX_DESCRIPTION = 1024
# These hold copies of skills, or other people's.
_NOT_SEARCHED = frozenset(
    {
        ".git",
        ".hg",
        ".svn",
        ".ipynb_checkpoints",
        ".cache",
        ".tox",
        ".venv",
        ".Trash",
        ".trash",
        "node_modules",
    }
)


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    description: str
    path: Path
    body: str
    body_line: int


def is_skill_file(path: Path) -> bool:
    return path.name.lower() == "skill.md" and path.is_file()


def find(folder: Path, problems: list[str], depth: int = 3, dots: int = 2) -> Iterator[Path]:
    """A dot folder, such as `.claude`, counts as no level, and is searched after the others."""
    try:
        entries = sorted(folder.iterdir(), key=lambda entry: (entry.name.startswith("."), entry))
        own = next(filter(is_skill_file, entries), None)
    except OSError as error:
        problems.append(f"The folder {folder} was left out: {error.strerror}.")
        return
    if own:
        yield folder.resolve() / own.name
        return
    for entry in entries if depth else ():
        if entry.name in _NOT_SEARCHED or not entry.is_dir():
            continue
        if not entry.name.startswith("."):
            yield from find(entry, problems, depth - 1, dots)
        elif dots:
            yield from find(entry, problems, depth, dots - 1)


def read(path: Path) -> tuple[Skill, bool]:
    """The skill, and whether it is for a person alone to invoke. Raises `ValueError` if it is broken."""
    text = decoding.plain_line_ends(decoding.read_text(path))
    header = _HEADER.match(text)
    if header is None:
        raise ValueError("it must start with a name and a description between two lines of ---")
    fields = _fields(header[1], first_line=text.count("\n", 0, header.start(1)) + 1)
    opts_out = _opts_out(fields) or _opts_out(fields.get("metadata")) or _opts_out_beside(path)
    name = _line(fields.get("name")) or path.parent.name
    description = _line(fields.get("description"))
    if not description and not opts_out:
        raise ValueError("its header needs a line such as 'description: some text'")
    if len(name) > 64:
        raise ValueError("its name is over 64 characters")
    body, body_line = text[header.end() :].strip(), text.count("\n", 0, header.end()) + 2
    return Skill(name, shorten(description, _MAX_DESCRIPTION), path, body, body_line), opts_out


def _line(value: object) -> str:
    return " ".join(value.split()) if isinstance(value, str) else ""


def _key(written: str) -> str:
    """`disable_model_invocation` and `disableModelInvocation` are meant as the form with hyphens."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", "-", written).lower()


def _opts_out(fields: object) -> bool:
    """Anything but a plain no counts, so that a slip of the pen offers the model nothing."""
    entries = fields.items() if isinstance(fields, dict) else ()
    return any(_key(key) == _OPT_OUT and str(value).strip().lower() not in _NO for key, value in entries)


def _opts_out_beside(path: Path) -> bool:
    """Skills for Codex say it in a file of their own."""
    beside = path.parent / "agents" / "openai.yaml"
    said = r"""allow_implicit_invocation["']?\s*:\s*["']?(false|no|off)\b"""
    return beside.is_file() and bool(re.search(rf"(?im)^[^#\n]*{said}", decoding.read_text(beside)))


def _fields(header: str, first_line: int) -> dict[str, Any]:
    """Each entry is read by itself, since one such as `argument-hint: [a] [b]` is no YAML."""
    lines = [line.rstrip() for line in header.expandtabs(2).replace("\xa0", " ").split("\n")]
    header = textwrap.dedent("\n".join(lines))
    try:
        whole = _yaml(header, first_line)
    except ValueError:
        whole = None
    fields = {_key(key): value for key, value in whole.items()} if isinstance(whole, dict) else {}
    for entry in _ENTRY.finditer(header):
        key, value, line = _key(entry[1]), entry[2], first_line + header.count("\n", 0, entry.start())
        if key == "description":
            fields[key] = _description(value, fields.get(key), line)
        elif key in ("name", _OPT_OUT) and key not in fields:
            fields[key] = _yaml(f"key: {value}", line)["key"]
        elif key == "metadata" and key not in fields:
            fields[key] = {each[1]: each[2] for each in _ENTRY.finditer(textwrap.dedent(value))}
    return fields


def _description(value: str, as_yaml: object, line: int) -> object:
    """People write "Use when: ...", "issue #5" and "[Beta]" unquoted, which YAML refuses or cuts short."""
    if value.lstrip().startswith(("'", '"', "|", ">", "&", "*")):
        with contextlib.suppress(ValueError):
            return as_yaml or _yaml(f"key: {value}", line)["key"]
    return re.sub(r"\n#.*", "", value)


def _yaml(text: str, first_line: int) -> Any:
    import yaml

    try:
        # The base loader builds only strings, lists and dicts, so `name: no` stays a word.
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {first_line + mark.line}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ValueError(f"its header is not valid YAML{where} ({problem})") from None
