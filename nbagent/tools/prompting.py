"""A prompt and its pictures, as callers give them, made into a message."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from nbagent.errors import ConfigError, FileError
from nbagent.messages import Image, Message
from nbagent.tools.previews.images import as_image, image_from_bytes


def prompt_message(prompt: str | Message, images: object = ()) -> Message:
    """`images` is one or several paths, bytes, figures or Pillow images."""
    if isinstance(prompt, str):
        prompt = Message.user(prompt)
    if not (isinstance(prompt, Message) and prompt.role == "user"):
        raise ConfigError(f"A prompt is text or a user Message, not a {type(prompt).__name__}.")
    if not isinstance(images, list | tuple | Iterator):
        images = [] if images is None else [images]
    message = Message("user", (*prompt.parts, *map(_image, images)), addition=prompt.addition)
    if not message.text.strip() and not message.images:
        raise ConfigError("The prompt is empty. Write what to ask.")
    return message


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
            f"{given!r:.80} is not an image. Give a PNG, JPEG, GIF or WebP, a figure or a Pillow image."
        )
    return image
