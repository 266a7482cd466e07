"""Figures and pictures as image parts, in a size and format that providers take."""

from __future__ import annotations

import base64
import io
import sys
from typing import Any

from nbagent.messages import Image
from nbagent.optional import is_a

# Providers scale larger pictures down to about this, and the strictest refuses over 5 MB of base64.
_MAX_SIDE = 1568
MAX_IMAGE_BYTES = 3_750_000


def as_image(value: object) -> Image | None:
    """The picture that a value stands for, or `None` if it is not one or cannot be drawn."""
    try:
        data = _picture(value)
        return image_from_bytes(data) if data else None
    except Exception:
        return None


def is_picture(value: object) -> bool:
    """Whether a value is a ready-made picture, and not a drawing of data such as a figure."""
    return is_a(value, "PIL.Image", "Image") or is_a(value, "IPython.core.display", "Image")


def image_from_bytes(data: bytes) -> Image | None:
    """A PNG, JPEG, GIF or WebP file as a part; `None` for other data, or if it stays too large."""
    if media_type(data) and len(data) > MAX_IMAGE_BYTES and (pillow := sys.modules.get("PIL.Image")):
        data = _from_pillow(pillow.open(io.BytesIO(data)))
    kind = media_type(data)
    return Image.from_bytes(data, kind) if kind and len(data) <= MAX_IMAGE_BYTES else None


def media_type(data: bytes) -> str | None:
    """The kind of picture that starts with these bytes."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")):
        return "image/gif"
    return "image/webp" if data[:4] == b"RIFF" and data[8:12] == b"WEBP" else None


def _picture(value: Any) -> bytes | None:
    if is_a(value, "matplotlib.axes", "Axes") or is_a(value, "seaborn.axisgrid", "Grid", "JointGrid"):
        value = value.figure.figure  # The second step leads from a subfigure to the whole.
    if is_a(value, "matplotlib.figure", "Figure"):
        buffer = io.BytesIO()
        dpi = min(100, _MAX_SIDE / max(value.get_size_inches()))
        value.savefig(buffer, format="png", dpi=dpi, bbox_inches="tight")
        return buffer.getvalue()
    if is_a(value, "PIL.Image", "Image"):
        return _from_pillow(value)
    if is_a(value, "IPython.core.display", "Image"):
        return _decoded(value.data)
    for method in ("_repr_png_", "_repr_jpeg_"):
        if hasattr(type(value), method) and (data := getattr(value, method)()):
            return _decoded(data[0] if isinstance(data, tuple) else data)
    return None


def _decoded(data: bytes | str | None) -> bytes | None:
    return base64.b64decode(data) if isinstance(data, str) else data


def _from_pillow(picture: Any) -> bytes:
    copy = picture.convert("RGBA" if "A" in picture.getbands() or "transparency" in picture.info else "RGB")
    copy.thumbnail((_MAX_SIDE, _MAX_SIDE))
    buffer = io.BytesIO()
    copy.save(buffer, "PNG")
    if buffer.tell() > MAX_IMAGE_BYTES:
        buffer = io.BytesIO()
        copy.convert("RGB").save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
