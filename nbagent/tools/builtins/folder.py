"""A folder that paths cannot leave, and text files as people save them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from nbagent import decoding
from nbagent.errors import ConfigError, FileError, ToolError
from nbagent.messages import Attachment, Image
from nbagent.models.deadline import Deadline
from nbagent.tools.attachments.file import WORKBOOKS, Excerpt, File
from nbagent.tools.builtins.limits import PAGE_CHARS
from nbagent.tools.previews.images import image_from_bytes, media_type

DOCUMENTS = (".pdf", *WORKBOOKS)
_SNIFF_BYTES = 65536
_MAX_PICTURE_BYTES = 50_000_000
_NOT_WALKED = frozenset({"__pycache__", "node_modules"})


def existing_folder(folder: str | os.PathLike[str]) -> Path:
    path = Path(os.path.realpath(os.path.expanduser(folder)))
    if not path.is_dir():
        raise ConfigError(f"There is no folder {os.fspath(folder)!r} (looked for {path}).")
    return path


def text_encoding(path: Path, named: str | None = None) -> str | None:
    """The encoding of a file of any size, judged by its first lines; `None` if it is not text."""
    with path.open("rb") as file:
        head = file.read(_SNIFF_BYTES) + file.readline(_SNIFF_BYTES)
    encoding = named or decoding.encoding_of(head)
    return None if "\0" in head.decode(encoding, "replace") else encoding


def lines_of(path: Path, encoding: str, max_chars: int = PAGE_CHARS) -> Iterator[str]:
    """A text file's lines, each cut to `max_chars`, read one at a time."""
    with path.open(encoding=encoding, errors="replace") as file:
        while line := file.readline(max_chars):
            rest, lost = line, 0
            while rest and not rest.endswith("\n"):
                rest = file.readline(_SNIFF_BYTES)
                lost += len(rest.removesuffix("\n"))
            line = line.removeprefix("\ufeff").removesuffix("\n")
            yield f"{line}… [{lost:,} characters cut]" if lost else line


@contextlib.contextmanager
def plain_errors(path: str) -> Iterator[None]:
    """Tell the model of a file system error by the path that it gave, not by the absolute one."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path!r:.200}: {error.strerror or type(error).__name__}.") from None


class Folder:
    """Resolves links and `..` before it checks a path. Names that start with a dot need `hidden`."""

    def __init__(
        self, root: str | os.PathLike[str], *, hidden: bool = False, encoding: str | None = None
    ) -> None:
        self.root = existing_folder(root)
        self.hidden = hidden
        self.encoding = encoding

    def resolve(self, path: str | Path) -> Path:
        try:
            real = Path(os.path.realpath(self.root / path))
        except ValueError:
            raise ToolError(f"{str(path)!r:.200} is not a valid path.") from None
        # At a loop of links `realpath` gives up and leaves the rest unresolved, which a second pass shows.
        if not real.is_relative_to(self.root) or os.path.realpath(real) != str(real):
            raise ToolError(f"{str(path)!r:.200} is outside the folder that this tool may use.")
        if not self.hidden and any(part.startswith(".") for part in real.relative_to(self.root).parts):
            raise ToolError(f"{str(path)!r:.200} is hidden (a name starts with a dot), so it is off limits.")
        return real

    def file(self, path: str) -> Path:
        """An existing regular file. Reading a pipe or a device could block for ever."""
        real = self.resolve(path)
        if not real.is_file():
            raise ToolError(f"{path!r} is not a file." if real.exists() else f"There is no file {path!r}.")
        return real

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def entries(self, folder: Path) -> list[Path]:
        """What may be seen in a folder, by name."""
        allowed = []
        for entry in sorted(folder.iterdir()):
            with contextlib.suppress(ToolError, OSError):
                if self.resolve(entry).exists() and (self.hidden or not entry.name.startswith(".")):
                    allowed.append(entry)
        return allowed

    def walk(self, folder: Path, deadline: Deadline | None = None) -> Iterator[Path]:
        """Every file below a folder. Links to folders are not followed, since they may loop."""
        for entry in self.entries(folder):
            if deadline:
                deadline.check()
            if entry.is_file():
                yield entry
            elif entry.is_dir() and not entry.is_symlink() and entry.name not in _NOT_WALKED:
                with contextlib.suppress(PermissionError):
                    yield from self.walk(entry, deadline)

    def read(self, path: str, start_line: int = 1) -> str | Image | File | Excerpt:
        """A page of a text file that says where the next begins, or a picture, a PDF or a workbook."""
        with plain_errors(path):
            real = self.file(path)
            size = real.stat().st_size
            if real.suffix.lower() in DOCUMENTS:
                return _document(real, start_line)
            if encoding := text_encoding(real, self.encoding):
                if self.encoding is None:
                    decoding.announce(real, encoding)
                return _page(lines_of(real, encoding), start_line)
            with real.open("rb") as file:
                is_picture = media_type(file.read(_SNIFF_BYTES)) is not None
            if is_picture and size <= _MAX_PICTURE_BYTES and (image := image_from_bytes(real.read_bytes())):
                return image
            raise ToolError(f"{path!r} is not text or a picture small enough to send ({size:,} bytes).")


def _document(real: Path, start_line: int) -> File | Excerpt:
    """A workbook or a short PDF whole, and a page of a longer PDF's text."""
    try:
        file = File(os.path.relpath(real))
    except FileError as error:
        raise ToolError(str(error)) from None
    pdf = file.part()
    if not (isinstance(pdf, Attachment) and pdf.pages and len(pdf.text) > PAGE_CHARS):
        return file
    page = _page(iter(pdf.text.split("\n")), start_line)
    return Excerpt(replace(pdf, text=page, digest=f"{pdf.digest} from line {start_line}", data="", pages=0))


def _page(lines: Iterator[str], start_line: int) -> str:
    page: list[str] = []
    room, number = PAGE_CHARS, 0
    for number, line in enumerate(lines, 1):
        if number >= start_line:
            room -= len(line) + 1
            if room < 0 and page:
                return "\n".join([*page, f"… [The file goes on. Read on with start_line={number}.]"])
            page.append(line)
    if number and not page:
        raise ToolError(f"The file ends at line {number}.")
    return "\n".join(page) if page else "(empty file)"
