"""What every preview shares: the form of its result, and its wording for cuts, kinds and reprs."""

from __future__ import annotations

import re
import types
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from nbagent.messages import Attachment, Image
from nbagent.optional import is_a
from nbagent.wording import plural, shorten

NOT_DATA = (types.ModuleType, type, types.FunctionType, types.BuiltinFunctionType, types.MethodType)
_ADDRESS = re.compile(r",? at 0x[0-9a-fA-F]{4,}")


@dataclass(frozen=True, slots=True)
class Presented:
    """A value as the model gets it.

    `whole` means that the text can replace the value, so the value needs no handle. `partial` means
    that some content was left out. A small table is neither: every cell is shown, but a tool that wants
    the table needs the object. With `only_names_image`, the text is only a label for the picture.

    `addition` and `added_images` become those of the message, which no recording matches on.
    """

    text: str
    images: tuple[Image, ...] = ()
    whole: bool = True
    partial: bool = False
    only_names_image: bool = False
    files: tuple[Attachment, ...] = ()
    addition: str = ""
    added_images: tuple[Image, ...] = ()


class Presentable(ABC):
    """One of our own objects, which knows how a model gets it."""

    @abstractmethod
    def presented(self, max_chars: int, schemas_only: bool) -> Presented: ...


class Told(str):
    """A text with an `addition`, for where only text can be passed."""

    addition = ""

    @classmethod
    def of(cls, text: str, additions: Iterable[str]) -> str:
        if not (addition := "\n".join(filter(None, additions))):
            return text
        told = cls(text)
        told.addition = addition
        return told


def addition_of(text: object) -> str:
    return text.addition if isinstance(text, Told) else ""


def described(text: str, *, partial: bool = True) -> Presented:
    """A text that tells about a value, and cannot replace it."""
    return Presented(text, whole=False, partial=partial)


def cap(text: str, max_chars: int) -> str:
    """At most `max_chars` characters: the start and the end, with the cut between them marked."""
    if len(text) <= max_chars:
        return text
    room = max_chars - len(cut_mark(len(text)))
    if room < 20:
        return shorten(text, max_chars)
    tail = room // 4
    return text[: room - tail] + cut_mark(len(text) - room) + text[-tail:]


def cut_mark(count: int) -> str:
    """What a model reads in place of the middle of a long text. Recordings depend on these words."""
    return f"\n… [{count:,} characters cut] …\n"


def kind_of(value: Any) -> str:
    """A value's type and size in a few words, with none of its content. Never raises."""
    name = type(value).__name__
    try:
        for library in ("pandas", "polars"):
            if is_a(value, library, "DataFrame"):
                rows, columns = value.shape
                return f"{library} {name}, {plural(rows, 'row')} × {plural(columns, 'column')}"
            if is_a(value, library, "Series", "Index"):
                return f"{library} {name}, {plural(len(value), 'row')}"
        if is_a(value, "numpy", "ndarray"):
            return f"numpy {name}, shape {value.shape}, dtype {value.dtype}"
        if is_a(value, "sqlite3", "Connection", "Cursor"):
            return f"sqlite3 {name}"
        if is_a(value, "polars", "LazyFrame"):
            return f"polars {name}"
        if is_a(value, "dask.dataframe", "DataFrame", "Series"):
            return f"dask {name}"
        if isinstance(value, str):
            return f"{name}, {plural(len(value), 'character')}"
        if isinstance(value, bytes | bytearray):
            return f"{name}, {plural(len(value), 'byte')}"
        if isinstance(value, list | tuple | set | frozenset | deque | range | Mapping):
            return f"{name}, {plural(len(value), 'item')}"
    except Exception:
        pass
    return name


def defines(value: object, method: str) -> bool:
    """Whether the value's class has its own version of one of `object`'s methods."""
    return getattr(type(value), method) is not getattr(object, method)


def safe_repr(value: object, max_chars: int) -> str:
    """A bounded repr without memory addresses, which would make every request differ."""
    name = type(value).__name__
    try:
        if defines(value, "__repr__"):
            text = repr(value)
        elif defines(value, "__str__"):
            text = str(value)
        else:
            # Names only: a client object's attributes often hold its credentials.
            names = [key for key in getattr(value, "__dict__", ()) if not key.startswith("_")]
            text = f"<{name} object with attributes {', '.join(names)}>" if names else f"<{name} object>"
    except Exception as error:
        text = f"<{name} object whose repr raised {type(error).__name__}>"
    if len(text) > 100 * max_chars:
        text = cap(text, max_chars)
    return cap(_ADDRESS.sub("", text), max_chars)
