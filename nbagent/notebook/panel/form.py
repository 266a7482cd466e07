"""A form made from a tool's JSON schema. It gives what was typed, and leaves the checking to the tool."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import ipywidgets

from nbagent.messages import Json
from nbagent.notebook.panel import schemas
from nbagent.notebook.widgets import controls
from nbagent.render.elements import MONO, escape, remark
from nbagent.render.formats import one_line

_LONG_TEXT = ("code", "sql", "command", "content", "text", "input")
# An object that lies deeper than this is typed as JSON.
_MOST_LEVELS = 2

# A parameter's name, and those of the members that lead from it to one field.
_Path = tuple[str, ...]


class Form:
    """An object has a field for each of its members. `submit` is called for an Enter in a field."""

    def __init__(self, submit: Callable[[], object]) -> None:
        self._submit = submit
        self._schema: Json | None = None
        self._members: dict[str, _Field | _Group] = {}
        # Every field that it has had, so that what was typed outlasts an edit of the function.
        self._fields: dict[_Path, _Field] = {}
        self.widget = controls.column()

    def follow(self, schema: Json) -> None:
        """Show the fields of this schema. One that has not changed is left as it is, even in mid-word."""
        if schema == self._schema:
            return
        self._schema, earlier = schema, self._members
        self._members = self._build(schema, schema, (), is_needed=True)
        rows = [each.widget for each in self._members.values()]
        nothing = [] if earlier else list(self.widget.children)
        self.widget.children = rows or [controls.html(remark("It takes no arguments."))]
        for widget in nothing:
            controls.close(widget)
        _close_groups(earlier)

    def arguments(self) -> str:
        """The arguments as JSON, as a model would write them. A field that is left blank is left out."""
        return json.dumps(_values(self._members), ensure_ascii=False)

    def _build(
        self, schema: Json, whole: Json, path: _Path, *, is_needed: bool
    ) -> dict[str, _Field | _Group]:
        members: dict[str, _Field | _Group] = {}
        for name, given in schema.get("properties", {}).items():
            each, required = schemas.plain(given, whole), name in schema.get("required", ())
            if len(path) < _MOST_LEVELS and schemas.has_members(each):
                inner = self._build(each, whole, (*path, name), is_needed=is_needed and required)
                members[name] = _Group(name, each, required, inner)
            else:
                members[name] = self._field((*path, name), each, whole, required, is_needed and required)
        return members

    def _field(self, path: _Path, schema: Json, whole: Json, required: bool, is_needed: bool) -> _Field:
        earlier = self._fields.get(path)
        if earlier and (earlier.schema, earlier.required, earlier.is_needed) == (schema, required, is_needed):
            return earlier
        field = self._fields[path] = _Field(path[-1], schema, whole, required, is_needed)
        controls.on_enter(field.input, self._submit)
        if earlier:
            field.take(earlier)
            controls.close(earlier.widget)
        return field


class _Group:
    def __init__(self, name: str, schema: Json, required: bool, members: dict[str, _Field | _Group]) -> None:
        self.required = required
        self.members = members
        self.box = controls.column(*(each.widget for each in members.values())).add_class("nba-members")
        self.widget: Any = controls.column(_label(name, "" if required else "optional", schema), self.box)

    @property
    def is_filled(self) -> bool:
        return any(each.is_filled for each in self.members.values())

    @property
    def is_given(self) -> bool:
        return self.required or self.is_filled

    def value(self) -> object:
        return _values(self.members)


class _Field:
    """One that is `required` by an optional object is not `is_needed`: the whole object may stay blank."""

    def __init__(self, name: str, schema: Json, whole: Json, required: bool, is_needed: bool) -> None:
        self.schema, self.required, self.is_needed = schema, required, is_needed
        self._type = schemas.type_of(schema)
        self.choices: list[object] = schema.get("enum") or ([True, False] if self._type == "boolean" else [])
        default = one_line(controls.as_json(schema["default"])) if "default" in schema else ""
        hint = ""
        if not required:
            hint = "optional" if default in ("", "null") else f"default: {default}"
        if self.choices:
            options = [(one_line(_spelled(each)), index) for index, each in enumerate(self.choices)]
            blank = [] if is_needed else [(f"({hint or 'not set'})", None)]
            self.input = ipywidgets.Dropdown(options=[*blank, *options])
            self.input.index = 0
        elif self._type in ("array", "object"):
            example = one_line(controls.as_json(schemas.example(schema, whole)), 200)
            self.input = controls.text_box(_joined(f"JSON, such as {example}", hint), rows=2)
            self.input.add_class("nba-code")
        else:
            is_long = self._type == "string" and name in _LONG_TEXT
            self.input = controls.text_box(_joined(schemas.shape(schema), hint), rows=3 if is_long else 0)
        label = _label(name, schemas.kind(schema, whole), schema)
        self.widget: Any = controls.row(label, self.input.add_class("nba-grow")).add_class("nba-field")

    @property
    def is_filled(self) -> bool:
        return self.input.value not in (None, "")

    @property
    def is_given(self) -> bool:
        return self.is_filled or (self.required and self._type == "string" and not self.choices)

    def value(self) -> object:
        if self.choices:
            return self.choices[self.input.value]
        try:
            return self.input.value if self._type == "string" else json.loads(self.input.value)
        except (ValueError, RecursionError):
            return self.input.value

    def take(self, other: _Field) -> None:
        if not self.choices and not other.choices:
            self.input.value = other.input.value
        elif other.is_given and other.value() in self.choices:
            self.input.value = self.choices.index(other.value())


def _values(members: dict[str, _Field | _Group]) -> Json:
    return {name: each.value() for name, each in members.items() if each.is_given}


def _close_groups(members: dict[str, _Field | _Group]) -> None:
    """Their fields stay open, since the form keeps those."""
    for each in members.values():
        if isinstance(each, _Group):
            _close_groups(each.members)
            each.box.children = []
            controls.close(each.widget)


def _label(name: str, kind: str, schema: Json) -> Any:
    return controls.html(
        f'<b style="{MONO};font-size:12px">{escape(one_line(name))}</b> '
        f'<span class="nba-quiet">{escape(one_line(kind))}</span>'
        f'<div class="nba-quiet">{escape(one_line(str(schema.get("description", "")), 300))}</div>'
    )


def _joined(*hints: str) -> str:
    return "; ".join(filter(None, hints))


def _spelled(choice: object) -> str:
    return choice if isinstance(choice, str) and choice.strip() else controls.as_json(choice)
