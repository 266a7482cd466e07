"""A prompt with its pictures and files, as callers give them, made into a message."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from nbagent.errors import ConfigError, FileError
from nbagent.messages import Attachment, Image, Message, Part, Text
from nbagent.tools.previews import Presented, together
from nbagent.tools.previews.images import as_image, image_from_bytes


def prompt_message(prompt: str | Message, images: object = (), files: object = ()) -> Message:
    """`images` is one or several paths, bytes, figures or Pillow images; `files`, paths, bytes or `File`s."""
    if isinstance(prompt, str):
        prompt = Message.user(prompt)
    if not (isinstance(prompt, Message) and prompt.role == "user"):
        raise ConfigError(f"A prompt is text or a user Message, not a {type(prompt).__name__}.")
    message = replace(
        prompt, parts=(*prompt.parts, *map(_image, several(images)), *map(_file, several(files)))
    )
    if not (message.text.strip() or message.images or message.files):
        raise ConfigError("The prompt is empty. Write what to ask.")
    return message


def several(given: object) -> list[Any]:
    if isinstance(given, list | tuple | Iterator):
        return list(given)
    return [] if given is None else [given]


def with_values(text: str, shown: Sequence[Presented]) -> Message:
    """A prompt whose text has these values filled in, with what comes along with them."""
    rest = together(shown)
    parts: tuple[Part, ...] = (Text(text), *rest.images, *rest.files)
    return Message("user", parts, addition=rest.addition, added_images=rest.added_images)


def _file(given: Any) -> Attachment | Image:
    from nbagent.tools.attachments.file import File

    return (given if isinstance(given, File) else File(given)).part()


def _image(given: object) -> Image:
    if isinstance(given, Image):
        return given
    data = given
    if isinstance(given, str | os.PathLike):
        try:
            data = Path(given).expanduser().read_bytes()
        except OSError as error:
            raise FileError(f"Cannot read the image {given}: {error.strerror}.") from None
    image = image_from_bytes(data) if isinstance(data, bytes) else as_image(data)
    if image is None:
        raise ConfigError(
            f"{given!r:.80} is not an image. Give a PNG, JPEG, GIF or WebP, a figure or a Pillow image. "
            "Other files go in files=."
        )
    return image
