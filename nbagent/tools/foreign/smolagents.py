"""smolagents' tools."""

from __future__ import annotations

import inspect
from typing import Any

from nbagent.messages import Json
from nbagent.tools.context import ToolContext
from nbagent.tools.foreign.adapter import Adapter, has

_NOT_JSON = ("any", "image", "audio")


def is_collection(value: object) -> bool:
    return has(value, "from_hub", "from_mcp") and not Smolagents.fits(value)


class Smolagents(Adapter):
    @staticmethod
    def fits(value: object) -> bool:
        return has(value, "forward", "setup", "validate_arguments")

    def __init__(self, source: Any) -> None:
        properties = {name: _standard(each) for name, each in source.inputs.items()}
        required = [name for name, each in source.inputs.items() if not each.get("nullable")]
        schema = {"type": "object", "properties": properties, "required": required}
        super().__init__(source, source.name, source.description, schema, [source.forward])

    def as_code(self, tool: str, arguments: str) -> str:
        return f"{tool}(**{arguments})"

    def run(self, arguments: Json, context: ToolContext | None) -> Any:
        # An input that may be null is optional to a model, even where the function has no default for it.
        declared = inspect.signature(self.source.forward).parameters
        for name, each in self.source.inputs.items():
            if (
                each.get("nullable")
                and name in declared
                and declared[name].default is inspect.Parameter.empty
            ):
                arguments.setdefault(name, None)
        returned = self.source(**arguments)
        return returned.to_raw() if has(returned, "to_raw", "to_string") else returned


def _standard(node: Any) -> Any:
    """A schema without smolagents' own words."""
    if isinstance(node, list):
        return [_standard(each) for each in node]
    if not isinstance(node, dict):
        return node
    named = node.get("type")
    is_open = any(each in _NOT_JSON for each in (named if isinstance(named, list) else [named]))
    return {
        key: each if key in ("enum", "default") else _standard(each)
        for key, each in node.items()
        if not (key == "nullable" and isinstance(each, bool)) and not (key == "type" and is_open)
    }
