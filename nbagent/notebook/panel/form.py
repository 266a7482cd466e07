"""A form made from a tool's JSON schema. It gives what was typed, and leaves the checking to the tool."""

from __future__ import annotations

import json

import ipywidgets

from nbagent.messages import Json
from nbagent.notebook.widgets import controls
from nbagent.render.elements import MONO, escape, remark
from nbagent.render.formats import one_line

_LONG_TEXT = ("code", "sql", "command", "content", "text", "input")


class Form:
    """What was typed into `earlier` stays, for each parameter that is still of the same kind."""

    def __init__(self, schema: Json, earlier: Form | None = None) -> None:
        required = schema.get("required", ())
        self.fields = {
            name: _Field(name, _plain(each, schema), name in required)
            for name, each in schema.get("properties", {}).items()
        }
        for name, field in self.fields.items():
            if earlier and name in earlier.fields:
                field.take(earlier.fields[name])
        rows = [field.widget for field in self.fields.values()]
        self.widget = controls.column(*rows or [controls.html(remark("It takes no arguments."))])

    def arguments(self) -> str:
        """The arguments as JSON, as a model would write them. A field that is left blank is left out."""
        given = {name: field.value() for name, field in self.fields.items() if field.is_given}
        return json.dumps(given, ensure_ascii=False)


class _Field:
    def __init__(self, name: str, schema: Json, required: bool) -> None:
        self._required = required
        self._type = schema.get("type") if isinstance(schema.get("type"), str) else None
        self.choices: list[object] = schema.get("enum") or ([True, False] if self._type == "boolean" else [])
        default = one_line(controls.as_json(schema["default"])) if "default" in schema else ""
        hint = ""
        if not required:
            hint = f"default: {default}" if default else "optional"
        if self.choices:
            options = [(one_line(_spelled(each)), index) for index, each in enumerate(self.choices)]
            self.input = ipywidgets.Dropdown(options=options if required else [(f"({hint})", None), *options])
            self.input.index = 0
        elif self._type in ("array", "object"):
            example = '["a", "b"]' if self._type == "array" else '{"key": "value"}'
            self.input = controls.text_box(hint or f"JSON, such as {example}", rows=2).add_class("nba-code")
        else:
            is_long = self._type == "string" and name in _LONG_TEXT
            self.input = controls.text_box(hint, rows=3 if is_long else 0)
        label = (
            f'<b style="{MONO};font-size:12px">{escape(one_line(name))}</b> '
            f'<span class="nba-quiet">{escape(self._type or "JSON or text")}</span>'
            f'<div class="nba-quiet">{escape(one_line(str(schema.get("description", "")), 300))}</div>'
        )
        self.widget = controls.row(controls.html(label), self.input.add_class("nba-grow"))
        self.widget.add_class("nba-field")

    @property
    def is_given(self) -> bool:
        if self.choices:
            return self.input.value is not None
        return bool(self.input.value) or (self._required and self._type == "string")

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


def _plain(schema: object, whole: Json) -> Json:
    """Look through `X | None`, and through a reference to the schema's own definitions."""
    if not isinstance(schema, dict):
        return {}
    members = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    if len(members) == 1 and isinstance(members[0], dict):
        schema = {**members[0], **schema}
    target = whole.get("$defs", {}).get(str(schema.get("$ref")).removeprefix("#/$defs/"))
    return {**target, **schema} if isinstance(target, dict) else dict(schema)


def _spelled(choice: object) -> str:
    return choice if isinstance(choice, str) and choice.strip() else controls.as_json(choice)
