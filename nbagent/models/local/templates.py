"""The weights' own chat template, and what it can do with tools."""

from __future__ import annotations

import json
from pathlib import Path

_GGUF_HEAD = 32 * 2**20
# Goes before a template, and writes each earlier call into its message's text.
_CALLS_AS_TEXT = """\
{%- set nbagent = namespace(messages=[], text="") -%}
{%- for message in messages -%}
  {%- set nbagent.text = message.content if message.content is string else "" -%}
  {%- for call in message.tool_calls or [] -%}
    {%- set nbagent.text = nbagent.text ~ ("\\n" if nbagent.text else "") ~ '<tool_call>\\n{"name": "'
      ~ call.function.name ~ '", "arguments": ' ~ (call.function.arguments | tojson) ~ "}\\n</tool_call>" -%}
  {%- endfor -%}
  {%- if message.role == "tool" -%}
    {%- set nbagent.text = "<tool_response>\\n" ~ nbagent.text ~ "\\n</tool_response>" -%}
  {%- endif -%}
  {%- set nbagent.messages = nbagent.messages + [{"role": message.role, "content": nbagent.text}] -%}
{%- endfor -%}
{%- set messages = nbagent.messages -%}
"""


def completed(template: str) -> str:
    """For a template that asks for `<tool_call>` and never writes one, as SmolLM3's does; else nothing.

    llama.cpp learns how to read and constrain calls from how a template writes them.
    """
    return _CALLS_AS_TEXT + template if "<tool_call>" in template and "tool_calls" not in template else ""


def is_untrained(template: str) -> bool:
    """Whether it knows nothing of tools, and is ChatML, which allows a second system message."""
    return "<|im_start|>" in template and "tools" not in template


def read(path: Path) -> str:
    """The weights' chat template, or an empty string."""
    try:
        if not path.is_dir():
            with path.open("rb") as file:
                head = file.read(_GGUF_HEAD)
            # A GGUF string follows its key as a type of four bytes, a length of eight, and the text.
            value = head.partition(b"tokenizer.chat_template")[2]
            return value[12 : 12 + int.from_bytes(value[4:12], "little")].decode(errors="replace")
        if (path / "chat_template.jinja").exists():
            return (path / "chat_template.jinja").read_text("utf-8")
        return str(json.loads((path / "tokenizer_config.json").read_bytes()).get("chat_template") or "")
    except (OSError, ValueError, AttributeError):
        return ""
