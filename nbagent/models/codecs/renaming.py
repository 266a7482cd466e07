"""Other names for the properties that a provider refuses, and values turned from one naming to the other."""

from __future__ import annotations

import contextlib
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from nbagent.messages import Json, Message, Part, Text, ToolCall
from nbagent.models.codecs.schemas import referred_to, rewrite
from nbagent.models.codecs.wire_json import dumps, parse_object
from nbagent.models.traits import Traits

_LONGEST_NAME = 64


@dataclass(frozen=True, slots=True, eq=False)
class Renaming:
    """`names` has the sent name for each of those in `schema` that was changed."""

    schema: Json
    names: dict[str, str]

    def sent(self, text: str) -> str:
        """A JSON object with the names that the provider knows. Any other text stays as it is."""
        return self._turned(text, back=False)

    def restored(self, text: str) -> str:
        """The same with the schema's own names. The object may stand in a fence, or among words."""
        return re.sub(r"(?s)\{.*\}", lambda found: self._turned(found[0], back=True), text, count=1)

    def _turned(self, text: str, *, back: bool) -> str:
        names = {new: old for old, new in self.names.items()} if back else self.names

        def turn(value: Any, schemas: list[Any]) -> Any:
            """Only a declared property is renamed. The keys of a free dict are data."""
            nodes = [each for schema in schemas for each in self._alternatives(schema, ())]
            may_be_json = isinstance(value, str) and value.lstrip().startswith(("{", "["))
            if may_be_json and not any("string" in node.get("type", ()) for node in nodes):
                with contextlib.suppress(ValueError, RecursionError):  # JSON in a string, as models send it
                    inner = json.loads(value)
                    changed = turn(inner, schemas)
                    return value if changed == inner else changed
            if not isinstance(value, dict | list) or not nodes:
                return value
            if isinstance(value, list):
                return [turn(item, [_item(node, at) for node in nodes]) for at, item in enumerate(value)]
            turned = {}
            for key, item in value.items():
                other = names.get(key, key)
                own = other if back else key
                declared = [node["properties"][own] for node in nodes if own in node.get("properties", {})]
                free = [node.get("additionalProperties") for node in nodes]
                turned[other if declared else key] = turn(item, declared or free)
            return turned

        value = parse_object(text)
        changed = turn(value, [self.schema])
        return text if changed == value else dumps(changed).decode()

    def _alternatives(self, node: Any, inside: tuple[str, ...]) -> Iterator[Json]:
        """The subschema, and all those that describe the same value."""
        if not isinstance(node, dict):
            return
        yield node
        if (reference := node.get("$ref")) and reference not in inside:
            yield from self._alternatives(referred_to(self.schema, reference), (*inside, reference))
        branches = [each for keyword in ("anyOf", "oneOf", "allOf") for each in node.get(keyword, [])]
        for each in (*branches, node.get("then"), node.get("else")):
            yield from self._alternatives(each, inside)


def _item(array: Json, at: int) -> object:
    places = array.get("prefixItems", [])
    return places[at] if at < len(places) else array.get("items")


def renamed(schema: Json, traits: Traits) -> tuple[Json, Renaming | None]:
    """The schema with only such property names as the model takes."""
    if not traits.name_characters:
        return schema, None
    found: dict[str, None] = {}

    def collect(node: Json) -> Json:
        found.update(dict.fromkeys(node.get("properties", ())))
        return node

    rewrite(schema, collect)
    names: dict[str, str] = {}
    for name in found:
        fits = re.fullmatch(f"[{traits.name_characters}]{{1,{_LONGEST_NAME}}}", name)
        if not fits or (name[0].isdigit() and not traits.names_start_with_digits):
            names[name] = _free_name(name, traits, {*found, *names.values()})
    if not names:
        return schema, None

    def rename(node: Json) -> Json:
        if "properties" in node:
            node["properties"] = {
                names.get(name, name): _introduced(each, name) if name in names else each
                for name, each in node["properties"].items()
            }
        if "required" in node:
            node["required"] = [names.get(name, name) for name in node["required"]]
        if "$ref" in node:
            node["$ref"] = re.sub(
                r"(?<=/properties/)[^/]+", lambda step: names.get(step[0], step[0]), node["$ref"]
            )
        return node

    return rewrite(schema, rename, keeps_one_of=True), Renaming(schema, names)


def _free_name(name: str, traits: Traits, taken: set[str]) -> str:
    unaccented = "".join(
        each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each)
    )
    stem = re.sub(f"[^{traits.name_characters}]+", "_", unaccented).strip("_")[: _LONGEST_NAME - 6] or "field"
    if stem[0].isdigit() and not traits.names_start_with_digits:
        stem = f"_{stem}"
    free, number = stem, 1
    while free in taken:
        number += 1
        free = f"{stem}_{number}"
    return free


def _introduced(node: Json, name: str) -> Json:
    """The prompt and the tool's description still use the property's own name."""
    said = f"Stands for {json.dumps(name, ensure_ascii=False)}. {node.get('description', '')}"
    return node | {"description": said.strip()}


def with_sent_names(message: Message, calls: Mapping[str, Renaming], answer: Renaming | None) -> Message:
    """An earlier reply as the model would have written it. `calls` has the renamings by tool."""

    def turn(part: Part) -> Part:
        if isinstance(part, ToolCall) and part.name in calls:
            return replace(part, arguments=calls[part.name].sent(part.arguments))
        return replace(part, text=answer.sent(part.text)) if answer and isinstance(part, Text) else part

    if message.role != "assistant":
        return message
    renamings = (*calls.values(), answer)
    kept = message.memo.get("sent names")
    if kept is None or kept[0] != renamings:
        parts = tuple(map(turn, message.parts))
        kept = message.memo["sent names"] = (
            renamings,
            None if parts == message.parts else replace(message, parts=parts),
        )
    return kept[1] or message
