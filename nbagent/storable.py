"""Our dataclasses as JSON data, and back."""

from __future__ import annotations

import dataclasses
import functools
import types
from typing import Annotated, Any

from nbagent.messages import LIVE


def plain(value: Any) -> Any:
    """A message, part or record as JSON data, without what is empty by default."""
    if isinstance(value, tuple):
        return [plain(each) for each in value]
    if (fields := _fields(value.__class__)) is None:
        return value
    return {
        name: plain(held) for name, default in fields if (held := getattr(value, name)) or held != default
    }


@functools.cache
def _fields(kind: type) -> list[tuple[str, object]] | None:
    """A dataclass's names and defaults, with the one that tells its kind first. `None` for other classes."""
    if not dataclasses.is_dataclass(kind):
        return None
    fields = [(each.name, each.default) for each in dataclasses.fields(kind) if _is_stored(each)]
    return sorted(fields, key=lambda pair: pair[0] not in ("kind", "type"))


def _is_stored(field: dataclasses.Field[Any]) -> bool:
    return field.init and field.metadata != LIVE


def revive(kind: Any, data: Any) -> Any:
    """The inverse of `plain`. Raises `ValueError`, naming the first field at fault."""
    from pydantic import ValidationError

    try:
        return _adapter(kind).validate_python(data)
    except ValidationError as error:
        fault = error.errors(include_url=False, include_input=False)[0]
        raise ValueError(
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']:.200}".removeprefix(": ")
        ) from None


@functools.cache
def _adapter(kind: Any) -> Any:
    from pydantic import Field, TypeAdapter

    if isinstance(kind, types.UnionType):  # Its members are told apart by their `kind`.
        kind = Annotated[kind, Field(discriminator="kind")]
    return TypeAdapter(kind)
