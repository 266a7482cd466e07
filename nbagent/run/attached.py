"""What a run checks and says about the files in a prompt or a result, before they are sent."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from nbagent.errors import FileError
from nbagent.messages import Attachment, Message
from nbagent.models.base import why_not_whole
from nbagent.results import Note
from nbagent.settings import Settings

# No model fits more characters than this in a token.
_MOST_CHARS_PER_TOKEN = 4


def fitted(prompt: Message, settings: Settings) -> Message:
    """The prompt with its files as these settings let them go. Raises `FileError` if one cannot."""
    if not prompt.files:
        return prompt
    if settings.schemas_only:
        prompt = prompt.with_files(_bare)
    check_readable(prompt.files, settings)
    size = sum(len(file.text) for file in prompt.files)
    room = settings.max_chars or (settings.model_window or 0) * _MOST_CHARS_PER_TOKEN
    if room and size > room:
        largest = max(prompt.files, key=lambda file: len(file.text))
        limit = "max_chars is" if settings.max_chars else f"{settings.model.name} takes at most about"
        raise FileError(
            f"Cannot attach {largest.name}: it is too large. The files have {size:,} characters, and {limit} "
            f"{room:,}. Attach a part, choose a model with a larger window, or use %agent tools add files."
        )
    return prompt


def check_readable(files: Sequence[Attachment], settings: Settings) -> None:
    for file in files:
        if file.pages and not file.text and (why := why_not_whole(settings.model, file)):
            raise FileError(
                f"Cannot attach {file.name}: it is scanned, with no text in it, and {why}. Run it through "
                "OCR, or choose a model that reads PDFs."
            )


def notes(files: Sequence[Attachment], settings: Settings) -> list[Note]:
    """How a PDF goes depends on the model, so none of these is in the transcript."""
    found = []
    for file in (each for each in files if each.pages):
        if why := why_not_whole(settings.model, file):
            said = f"goes as text, without its pictures and layout, since {why}."
            found.append(Note(f"{file.name} {said}", "warning", if_private=f"A PDF {said}"))
        elif not file.text:
            said = "is scanned, with no text in it, so the model reads its pages as pictures."
            found.append(Note(f"{file.name} {said}", "warning", if_private=f"A PDF {said}"))
    return found


def prompt_notes(prompt: Message, settings: Settings) -> list[Note]:
    listed = Note(f"Attached {', '.join(file.label for file in prompt.files)}.", "filled", stable=True)
    return [listed, *notes(prompt.files, settings)] if prompt.files else []


def _bare(file: Attachment) -> Attachment:
    if not file.schema:
        raise FileError(
            f"Cannot attach {file.name}: only schemas may be sent, and it is no table or notebook. Switch "
            "schemas_only off, or put the text that may go in the prompt."
        )
    return dataclasses.replace(file, text=file.schema)
