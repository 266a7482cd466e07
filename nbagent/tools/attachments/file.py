"""`File`: a file that has been read and checked, and is ready to go to a model."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

from nbagent import decoding
from nbagent.errors import ConfigError, FileError, did_you_mean
from nbagent.limits import MAX_FILE_BYTES, MAX_FILE_CHARS
from nbagent.messages import Attachment, Image
from nbagent.tools.attachments import documents, tables
from nbagent.tools.previews.images import image_from_bytes, media_type
from nbagent.tools.previews.kinds import Presentable, Presented, cap

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


class File(Presentable):
    """A PDF, picture, text, CSV, workbook or notebook, for a tool to return or a prompt to name.

    `source` is a path, or bytes, whose `name` then tells a table from text. It is read now, and raises
    `FileError` if it cannot be sent. `encoding` is for text that is not UTF-8, UTF-16 or Windows-1252.
    With `text_only`, a PDF goes as its text to every model, which takes far fewer tokens.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        name: str | None = None,
        *,
        encoding: str | None = None,
        text_only: bool = False,
    ) -> None:
        if not isinstance(source, str | os.PathLike | bytes):
            raise ConfigError(
                f"A file is a path or bytes, not a {type(source).__name__}. To show the model a variable, "
                "write {name} in the prompt."
            )
        decoding.check_name(encoding)
        path = None if isinstance(source, bytes) else os.fspath(source)
        self.name = name or ("file" if path is None else Path(path).name)
        try:
            data = source if isinstance(source, bytes) else _read(Path(source).expanduser())
            self._content = _content(data, self.name, path, encoding)
            if text_only and isinstance(self._content, Attachment) and self._content.pages:
                self._content = documents.text_only(self._content)
        except (OSError, ValueError, ImportError) as error:
            reason = str(getattr(error, "strerror", None) or error)
            stop = "" if reason.endswith((".", "?")) else "."
            raise FileError(f"Cannot attach {path or self.name:.200}: {reason}{stop}") from None

    def part(self) -> Attachment | Image:
        """As a message holds it."""
        return self._content

    def presented(self, max_chars: int, schemas_only: bool) -> Presented:
        if isinstance(part := self._content, Image):
            # A recording only counts the pictures in a result, so the text tells this one from others.
            return Presented(f"[image: {self.name}, {documents.digest(part.data):.12}]", (part,))
        return Excerpt(part).presented(max_chars, schemas_only)

    def __repr__(self) -> str:
        return f"File({self.name!r})"


@dataclasses.dataclass(frozen=True, slots=True)
class Excerpt(Presentable):
    """As much of an attachment as a tool's result has room for."""

    file: Attachment

    def presented(self, max_chars: int, schemas_only: bool) -> Presented:
        if schemas_only and not self.file.schema:
            return Presented(f"[file: {self.file.label}, withheld, because only schemas may be sent]")
        file = self.file.for_one_run(schemas_only=schemas_only)
        file = dataclasses.replace(file, text=cap(file.text, max_chars))
        return Presented(f"[file: {file.label}]", files=(file,))


def _read(path: Path) -> bytes:
    if path.parts[:1] in (("http:",), ("https:",)):
        raise ValueError("it is a web address. Download the file, and attach that")
    if not path.exists():
        names = os.listdir(path.parent) if path.parent.is_dir() else []
        hint = did_you_mean(path.name, names) or " Check the path."
        raise ValueError(f"there is no such file in {path.absolute().parent}.{hint}")
    if not path.is_file():  # Reading a pipe or a device could block for ever.
        raise ValueError("it is a folder or a device. Name each file, or use %agent tools add files")
    _check_size(path.stat().st_size)
    return path.read_bytes()


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"it is too large: {size / 2**20:,.0f} MB where the limit is {MAX_FILE_BYTES // 2**20}. Attach "
            "a part of it, or load it into a variable and give the model a tool"
        )


def _content(data: bytes, name: str, path: str | None, encoding: str | None) -> Attachment | Image:
    _check_size(len(data))
    suffix = Path(name).suffix.lower()
    if not data.strip():
        raise ValueError("it is empty")
    if data.lstrip().startswith(b"%PDF-") or suffix == ".pdf":
        return _checked(documents.pdf(data, name))
    if media_type(data):
        if image := image_from_bytes(data):
            return image
        raise ValueError("the picture is too large. Scale it down, or import PIL.Image so that nbagent can")
    if suffix in WORKBOOKS:
        return tables.of_workbook(data, name, path)
    remarks: list[str] = []
    try:
        text, encoding = decoding.decode(data, name, encoding, remarks.append)
    except decoding.NotText as error:
        raise ValueError(
            f"{error}. Attach a PDF, a PNG, JPEG, GIF or WebP, text, CSV, a workbook or a notebook. "
            "For text in another encoding, use File(path, encoding=...)"
        ) from None
    text = decoding.plain_line_ends(text)
    if suffix in (".csv", ".tsv"):
        read = tables.of_csv(text, name, path, encoding)
    elif suffix == ".ipynb":
        read = documents.notebook(text, name)
    else:
        read = documents.text(text, name)
    return _checked(dataclasses.replace(read, remarks=(*remarks, *read.remarks)))


def _checked(attachment: Attachment) -> Attachment:
    if len(attachment.text) > MAX_FILE_CHARS:
        raise ValueError(
            f"it is too large, with more than {MAX_FILE_CHARS:,} characters. Attach a part of it"
        )
    return attachment
