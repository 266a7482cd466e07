"""What a run checks and says about the files in a prompt or a result, before they are sent."""

from __future__ import annotations

from collections.abc import Sequence

from nbagent.errors import FileError
from nbagent.messages import Attachment, Message
from nbagent.models.base import why_not_whole
from nbagent.results import Note
from nbagent.settings import Settings
from nbagent.wording import plural

# No model fits more characters than this in a token.
_MOST_CHARS_PER_TOKEN = 4
_MOST_REMARKS = 5


def fitted(prompt: Message, settings: Settings) -> Message:
    """The prompt with its files as these settings let them go. Raises `FileError` if one cannot."""
    if not prompt.files:
        return prompt
    for file in prompt.files:
        if settings.schemas_only and not file.schema:
            raise FileError(
                f"Cannot attach {file.name}: only schemas may be sent, and it is no table or notebook. "
                "Switch schemas_only off, or put the text that may go in the prompt."
            )
    prompt = prompt.with_files(lambda file: file.for_one_run(schemas_only=settings.schemas_only))
    check_readable(prompt.files, settings)
    size = sum(len(file.text) for file in prompt.files)
    room = settings.max_chars or (settings.model_window or 0) * _MOST_CHARS_PER_TOKEN
    if room and size > room:
        largest = max(prompt.files, key=lambda file: len(file.text))
        limit = "max_chars is" if settings.max_chars else f"{settings.model.name} takes at most about"
        raise FileError(
            f"Cannot attach {largest.name}: it is too large. The files have {size:,} characters, and {limit} "
            f"{room:,}. Attach a part, choose a model with a larger window, or let the model "
            "read it in pages with %agent tools add files."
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
    """These depend on the model or on a library's version, so none is in the transcript."""
    found = [
        Note(remark, "warning", if_private="Check how an attached file was read.")
        for file in files
        for remark in file.remarks[:_MOST_REMARKS]
    ]
    for file in (each for each in files if each.pages):
        if why := why_not_whole(settings.model, file):
            said = f"goes as text, without its pictures and layout, since {why}."
            found.append(Note(f"{file.name} {said}", "warning", if_private=f"A PDF {said}"))
        elif not file.text:
            said = "is scanned, with no text in it, so the model reads its pages as pictures."
            found.append(Note(f"{file.name} {said}", "warning", if_private=f"A PDF {said}"))
    return found


def prompt_notes(prompt: Message, settings: Settings) -> list[Note]:
    labels, count = ", ".join(file.label for file in prompt.files), plural(len(prompt.files), "file")
    listed = Note(f"Attached {labels}.", "filled", stable=True, if_private=f"Attached {count}.")
    return [listed, *notes(prompt.files, settings)]


def trimmed(names: Sequence[str]) -> Note:
    said = "is left out of the request, to fit. Attach it again to ask about it."
    return Note(f"The text of {', '.join(names)} {said}", "trim", if_private=f"An attached file {said}")
