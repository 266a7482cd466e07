"""Python objects as a model sees them: JSON where that says everything, otherwise a short preview.

Nothing here consumes an iterator, computes a lazy frame or does work that grows with the rows.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from nbagent.errors import did_you_mean
from nbagent.messages import Image
from nbagent.tools.objects import IPYTHON_NAMES
from nbagent.tools.previews import databases
from nbagent.tools.previews.data import as_json, outline
from nbagent.tools.previews.images import as_image, is_picture
from nbagent.tools.previews.kinds import (
    NOT_DATA,
    Presentable,
    Presented,
    Told,
    addition_of,
    cap,
    described,
    kind_of,
)
from nbagent.tools.previews.sizes import size_of
from nbagent.tools.previews.tables import preview
from nbagent.tools.yielded import SHOWN, Yielded
from nbagent.wording import plural

__all__ = [
    "Presented",
    "cap",
    "describe_variables",
    "kind_of",
    "present",
    "size_of",
    "together",
    "user_variables",
]

_MAX_LISTED = 200
_DESCRIPTION_CHARS = 2000
_SURROGATE = re.compile("[\ud800-\udfff]")


def present(value: object, *, max_chars: int, schemas_only: bool = False) -> Presented:
    """A value as the model gets it, in at most `max_chars` characters. Never raises.

    With `schemas_only`, tables, arrays, collections, figures and other objects give their shape and
    types alone. Strings, single values and ready-made pictures are sent as usual.
    """
    if type(value) is str or (type(value) is int and value.bit_length() < 64):
        return _fitted(Presented(str(value)), max_chars)
    try:
        return _fitted(_present(value, max_chars, schemas_only), max_chars)
    except Exception as error:
        text = f"<{type(value).__name__} that could not be shown: {type(error).__name__}>"
        return _fitted(described(text), max_chars)


def _present(value: Any, max_chars: int, schemas_only: bool) -> Presented:
    if isinstance(value, Presentable):
        return value.presented(max_chars, schemas_only)
    if isinstance(value, Told):
        return Presented(str(value), addition=value.addition)
    if isinstance(value, Yielded):
        return _yielded(value.first, max_chars, schemas_only)
    if _holds_presentable(value):
        return _mixed(value, max_chars, schemas_only)
    if isinstance(value, Image):
        return Presented(cap("[image]", max_chars), (value,), only_names_image=True)
    if _is_text_and_images(value):
        text = "\n".join(part for part in value if isinstance(part, str))
        images = tuple(part for part in value if isinstance(part, Image))
        return Presented(text or "[image]", images, only_names_image=not text)
    if (not schemas_only or is_picture(value)) and (image := as_image(value)):
        label = cap(f"[image: {type(value).__name__}]", max_chars)
        return Presented(label, (image,), whole=False, only_names_image=True)
    if shown := preview(value, max_chars, schemas_only):
        return shown
    shape = outline(value) if schemas_only else None
    shown = described(shape) if shape else as_json(value, max_chars)
    return replace(shown, addition=tables) if (tables := databases.catalog(value)) else shown


def together(parts: Sequence[Presented]) -> Presented:
    """Several values as one, which needs no handle."""
    return Presented(
        "\n".join(part.text for part in parts if part.text),
        tuple(image for part in parts for image in part.images),
        files=tuple(file for part in parts for file in part.files),
        addition="\n".join(part.addition for part in parts if part.addition),
        added_images=tuple(image for part in parts for image in part.added_images),
    )


def _mixed(values: Sequence[object], max_chars: int, schemas_only: bool) -> Presented:
    """A list that holds files, each of which is attached. What else it holds may need a handle."""
    room, parts, others = max_chars // len(values), [], []
    for each in values:
        if isinstance(each, Presentable):
            parts.append(each.presented(room, schemas_only))
        else:
            # A list's items are data, even those that would be sent if they stood alone.
            alone = [each] if schemas_only and not isinstance(each, Image) else each
            others.append(present(alone, max_chars=room, schemas_only=schemas_only))
            parts.append(others[-1])
    whole, partial = all(part.whole for part in others), any(part.partial for part in others)
    return replace(together(parts), whole=whole, partial=partial)


def _yielded(first: list[Any], max_chars: int, schemas_only: bool) -> Presented:
    has_more = len(first) == SHOWN
    heading = f"Yielded {plural(len(first), 'value')}"
    if has_more:
        heading += " so far, and is paused until more are read"
    shown = _present(first, max(max_chars - len(heading) - 2, 1), schemas_only)
    return replace(shown, text=f"{heading}:\n{shown.text}", whole=False, partial=shown.partial or has_more)


def _holds_presentable(value: object) -> bool:
    is_short_list = isinstance(value, list | tuple) and 0 < len(value) <= _MAX_LISTED
    return is_short_list and any(isinstance(each, Presentable) for each in value)  # type: ignore[attr-defined]


def _is_text_and_images(value: object) -> bool:
    return (
        isinstance(value, list | tuple)
        and len(value) <= _MAX_LISTED
        and any(isinstance(part, Image) for part in value)
        and all(isinstance(part, str | Image) for part in value)
    )


def _fitted(shown: Presented, max_chars: int) -> Presented:
    if len(shown.text) > max_chars:
        shown = replace(shown, text=cap(shown.text, max_chars), whole=False, partial=True)
    if not shown.text.isascii():
        # File names that are not UTF-8 hold lone surrogates, which no request could encode.
        shown = replace(shown, text=_SURROGATE.sub("\ufffd", shown.text))
    return shown


def user_variables(namespace: Mapping[str, object]) -> dict[str, Any]:
    """The user's data: no modules, functions, classes, underscore names or names of IPython's own."""
    # IPython's `open` is a function, so data of that name is the user's.
    own = IPYTHON_NAMES - {"open"} if "get_ipython" in namespace else ()
    return {
        name: value
        for name, value in list(namespace.items())
        if isinstance(name, str)
        and name.isidentifier()
        and not name.startswith("_")
        and name not in own
        and not issubclass(type(value), NOT_DATA)
    }


def describe_variables(
    namespace: Mapping[str, object], names: Iterable[str] | None = None, *, schemas_only: bool = False
) -> str:
    """A preview of each named variable. Without names, a line for every variable, with no values."""
    if names is not None:
        texts = [_describe(namespace, name, schemas_only) for name in names]
        return Told.of("\n\n".join(texts), map(addition_of, texts))
    variables = user_variables(namespace)
    lines = [f"{name}: {kind_of(value)}" for name, value in itertools.islice(variables.items(), _MAX_LISTED)]
    if len(variables) > _MAX_LISTED:
        lines.append(f"… and {len(variables) - _MAX_LISTED:,} more")
    return "\n".join(lines) or "There are no variables."


def _describe(namespace: Mapping[str, object], name: str, schemas_only: bool) -> str:
    if name not in namespace:
        return f"{name} is not defined.{did_you_mean(name, user_variables(namespace))}"
    value = namespace[name]
    shown, kind = present(value, max_chars=_DESCRIPTION_CHARS, schemas_only=schemas_only), kind_of(value)
    text = f"{name}: {shown.text}" if shown.text.startswith(kind) else f"{name}: {kind} = {shown.text}"
    return Told.of(text, [shown.addition and f"{name}: {shown.addition}"])
