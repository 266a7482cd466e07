"""The `files` built-ins: read, list, search, write and edit, in one folder."""

from __future__ import annotations

import codecs
import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nbagent import decoding, jsonl
from nbagent.errors import ToolError
from nbagent.messages import Json
from nbagent.models.deadline import Deadline, Expired
from nbagent.tools.builtins import bounded
from nbagent.tools.builtins.folder import DOCUMENTS, Folder, lines_of, plain_errors, text_encoding
from nbagent.tools.builtins.limits import PAGE_CHARS, TimeLimit, require_positive
from nbagent.tools.context import ToolContext
from nbagent.tools.definition import Guard, built_in
from nbagent.tools.toolkit import Toolkit
from nbagent.wording import plural

_MATCH_CHARS = 240
# Enough that starting a process for each batch is a small part of a search.
_BATCH_CHARS = 4_000_000


class _Line(NamedTuple):
    """A line of a file; or with no number, why the file was not searched."""

    name: str
    number: int
    text: str


def files(
    folder: str | os.PathLike[str] = ".",
    *,
    read_only: bool = False,
    hidden: bool = False,
    max_bytes: int = 10_000_000,
    approve: Guard = True,
    encoding: str | None = None,
    timeout: float = 10,
) -> Toolkit:
    """File tools that cannot leave `folder`, which is fixed now. `approve` guards those that write.

    `hidden` allows names that start with a dot, such as `.env`. Files over `max_bytes` can be read,
    a page at a time, but not searched, written or edited. `encoding` is for files that are not in
    UTF-8, UTF-16 or Windows-1252. A listing or a search ends after `timeout` seconds, with what it has found.
    """
    decoding.check_name(encoding)
    require_positive(max_bytes=max_bytes, timeout=timeout)
    tools = _FileTools(Folder(folder, hidden=hidden, encoding=encoding), max_bytes, TimeLimit(timeout))
    kit = Toolkit(
        [built_in(tools.read_file), built_in(tools.list_files), built_in(tools.search_files)], name="files"
    )
    if not read_only:
        writers = (tools.write_file, tools.edit_file)
        kit.add(*(built_in(each, approve=approve, as_code=tools.as_code) for each in writers))
    return kit


class _FileTools:
    def __init__(self, folder: Folder, max_bytes: int, limit: TimeLimit) -> None:
        self.folder = folder
        self.limit = limit
        self.max_bytes = max_bytes

    def read_file(self, path: str, start_line: int = 1) -> Any:
        """Read a text file, a page at a time, or look at a picture. Paths are relative to the folder."""
        return self.folder.read(path, start_line)

    def list_files(self, path: str = ".", pattern: str = "", context: ToolContext | None = None) -> str:
        """List a folder. With a `pattern` such as *.csv, list the files that match anywhere below it."""
        with plain_errors(path):
            start = self.folder.resolve(path)
            deadline = Deadline(self.limit.within(context))
            found = self._matching(start, pattern, deadline) if pattern else self.folder.entries(start)
            listing = _listing(map(self._entry, found), "No files.")
        if context and any(suffix in listing.lower() for suffix in DOCUMENTS):
            context.add_for_model("read_file also reads PDFs and workbooks.")
        return listing

    def search_files(
        self,
        text: str,
        path: str = ".",
        pattern: str = "*",
        regex: bool = False,
        context: ToolContext | None = None,
    ) -> str:
        """Find lines that hold `text`, in any case, in a file or in a folder's files that match `pattern`."""
        try:
            wanted = re.compile(text if regex else re.escape(text), re.IGNORECASE).pattern
        except re.error as error:
            raise ToolError(f"That is not a valid regular expression: {error}.") from None
        deadline = Deadline(self.limit.within(context))
        with plain_errors(path):
            start = self.folder.resolve(path)
            found = [start] if start.is_file() else self._matching(start, pattern, deadline)
            lines = (line for file in found for line in self._lines(file))
            return _listing(_hits(lines, wanted, deadline, is_plain=not regex), "No matches.")

    def write_file(self, path: str, content: str) -> str:
        """Create a text file, and any folders that it needs, or replace all of one."""
        with plain_errors(path):
            real = self.folder.resolve(path)
            existed = real.exists()
            self._save(self.folder.file(path) if existed else real, content, self.folder.encoding or "utf-8")
        return f"{'Replaced' if existed else 'Created'} {self.folder.name(real)}."

    def edit_file(self, path: str, old: str, new: str, replace_all: bool = False) -> str:
        """Replace the exact text `old` with `new` in a file. It must occur once, unless `replace_all`."""
        with plain_errors(path):
            real = self.folder.file(path)
            self._check_size(real.stat().st_size)
            data = real.read_bytes()
            encoding = self.folder.encoding or decoding.encoding_of(data)
            if encoding == "utf-16":  # With its byte order named, it is written back as it was.
                encoding = "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
            text = data.decode(encoding, "surrogateescape")
            if "\0" in text:
                raise ToolError(f"{path!r} is not a text file.")
            # The model read the file with "\n", whatever it has; lines that it adds follow the file.
            wanted = "(?>\r\n|\r|\n)".join(map(re.escape, re.split("\r?\n", old)))
            ending = match[0] if (match := re.search("\r\n|\r|\n", text)) else "\n"
            replacement = ending.join(re.split("\r?\n", new))
            edited, count = re.subn(wanted, lambda _: replacement, text) if old else (text, 0)
            if not count:
                raise ToolError(f"`old` is not in {path!r}. Read the file, and copy the text exactly.")
            if count > 1 and not replace_all:
                raise ToolError(f"`old` is in {path!r} {count} times. Give more of it, or set replace_all.")
            self._save(real, edited, encoding)
        return f"Made {plural(count, 'replacement')} in {self.folder.name(real)}."

    def as_code(self, args: Json) -> str:
        """A write or an edit as plain Python."""
        path, encoding = os.path.relpath(self.folder.root / args["path"]), self.folder.encoding or "utf-8"
        lines = ["import pathlib", "", f"_file = pathlib.Path({path!r})"]
        if "content" in args:
            lines.append("_file.parent.mkdir(parents=True, exist_ok=True)")
            text = repr(args["content"])
        else:
            text = f"_file.read_text({encoding!r}).replace({args['old']!r}, {args['new']!r})"
        return "\n".join([*lines, f"_file.write_text({text}, {encoding!r});"])

    def _matching(self, start: Path, pattern: str, deadline: Deadline) -> Iterator[Path]:
        pattern = pattern.replace("**/", "*") if "/**/" in pattern else pattern.removeprefix("**/")
        for file in self.folder.walk(start, deadline):
            if fnmatch.filter([file.name, file.relative_to(start).as_posix()], pattern):
                yield file

    def _entry(self, path: Path) -> str:
        name = self.folder.name(path)
        return f"{name}/" if path.is_dir() else f"{name} ({plural(path.stat().st_size, 'byte')})"

    def _lines(self, file: Path) -> Iterator[_Line]:
        name = self.folder.name(file)
        if file.stat().st_size > self.max_bytes:
            yield _Line(name, 0, f"not searched, as it is over {self.max_bytes:,} bytes")
            return
        try:
            if (encoding := text_encoding(file, self.folder.encoding)) is None:
                return
            for number, line in enumerate(lines_of(file, encoding, self.max_bytes), 1):
                yield _Line(name, number, line)
        except PermissionError:
            yield _Line(name, 0, "not searched, as it cannot be read")

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            raise ToolError(f"The file is {size:,} bytes, and the limit is {self.max_bytes:,}.")

    def _save(self, path: Path, text: str, encoding: str) -> None:
        """Replace the file in one step, so that a failure or an interrupt leaves the old one."""
        try:
            data = text.encode(encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise ToolError(f"The file's encoding, {encoding}, cannot hold {text[error.start]!r}.") from None
        self._check_size(len(data))
        if path.exists() and not os.access(path, os.W_OK):
            raise ToolError(f"{self.folder.name(path)!r} is read-only.")
        jsonl.write_whole(path, data)


def _hits(lines: Iterator[_Line], pattern: str, deadline: Deadline, *, is_plain: bool) -> Iterator[str]:
    while batch := _next_batch(lines, deadline):
        texts = [line.text for line in batch]
        if is_plain:
            starts = bounded.first_matches(pattern, texts)
        else:
            starts = bounded.call(bounded.first_matches, pattern, texts, seconds=deadline.remaining() or 0)
        for (name, number, text), found in zip(batch, starts, strict=True):
            if not number:
                yield f"{name}: {text}"
            elif found is not None:
                start = max(found - _MATCH_CHARS // 2, 0)
                yield f"{name}:{number}: {text[start : start + _MATCH_CHARS]}"


def _next_batch(lines: Iterator[_Line], deadline: Deadline) -> list[_Line]:
    batch, room = [], _BATCH_CHARS
    for line in lines:
        deadline.check()
        batch.append(line)
        if (room := room - len(line.text) - 20) < 0:
            break
    return batch


def _listing(lines: Iterable[str], if_empty: str) -> str:
    kept, room = [], PAGE_CHARS
    try:
        for line in lines:
            room -= len(line) + 1
            if room < 0:
                kept.append("… [There are more. Narrow the path or the pattern.]")
                break
            kept.append(line)
    except (Expired, TimeoutError):
        advice = "The time limit was reached. Narrow the path or the pattern, or simplify the expression."
        raise ToolError("\n".join([*kept, advice])) from None
    return "\n".join(kept) or if_empty
