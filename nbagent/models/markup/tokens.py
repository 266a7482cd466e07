"""Control tokens that a server passed on: at the end of an answer, or in a call's name and arguments."""

from __future__ import annotations

import json
import re
from collections.abc import Collection

# What ends a turn, in the templates of the open families.
ENDINGS = (
    "<|im_end|>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end|>",
    "<|return|>",
    "<|call|>",
    "<|user|>",
    "<|observation|>",
    "<|END_RESPONSE|>",
    "<|END_OF_TURN_TOKEN|>",
    "<|end_of_solution|>",
    "<end_of_turn>",
    "<turn|>",
    "</s>",
    "<｜end▁of▁sentence｜>",
    "[END FINAL RESPONSE]",
)
# Any family's token, or a tag that it puts around calls.
TOKEN = (
    r"</?[|｜][^<>\s]{1,40}>|<\w{1,20}\|>|</s>|<(?:start|end)_(?:of_turn|function_(?:call|response))>"
    r"|</?(?:\w{1,12}:)?(?:tool_?calls?|TOOLCALL|function_calls?|function)>|\[(?:TOOL_CALLS|ARGS)\]"
    r"|\[(?:END_)?TOOL_REQUEST\]"
)
# What Gemma writes for a quotation mark.
GEMMA_QUOTE = r'<\|"\|>|<escape>'

# The words that families put around a tool's name.
_AROUND_A_NAME = {"assistant", "analysis", "commentary", "to", "functions", "function", "default_api"}
_AROUND_A_NAME |= {"json", "code", "call"}
# Not strict, because models write real line breaks inside strings of code.
DECODER = json.JSONDecoder(strict=False)


def without_endings(text: str, more: tuple[str, ...] = ()) -> str:
    """The text without the tokens that close it. One that stands as a word in a sentence is being named."""
    end = len(text)
    while True:
        body = text[:end].rstrip()
        token = next((each for each in (*more, *ENDINGS) if body.endswith(each)), None)
        is_named = body.endswith(f" {token}") and token not in more
        if token is None or is_named or (token == "</s>" and "<s>" in body):
            return text if end == len(text) else body
        end = len(body) - len(token)


def is_only_tokens(text: str) -> bool:
    return not re.sub(rf"{TOKEN}|```\w*", "", text).strip()


def name_in(header: str, tools: Collection[str]) -> str | None:
    """The one name in what goes before a call's arguments, such as `functions.add<|channel|>commentary`."""
    bare = re.sub(rf"\[CALL_ID\]\w*|{TOKEN}|```\w*|:\d+\b", " ", header)
    if re.search(r"[^\w\s.:=<>-]", bare):
        return None
    words = list(dict.fromkeys(re.findall(r"[\w-]+", bare)))
    names = [word for word in words if word not in _AROUND_A_NAME]
    names = names or [word for word in words if word in tools]
    if len(names) != 1:
        return None
    # A server that drops the tokens leaves the channel stuck to the name.
    unstuck = re.sub("(commentary|analysis|json)+$", "", names[0])
    return unstuck if unstuck in tools and names[0] not in tools else str(names[0])


def clean_name(name: str, tools: Collection[str]) -> str:
    """The tool that the name stands for. One that stands for none is left for the loop to refuse."""
    if name in tools:
        return name
    found = name_in(name[:200], tools)
    return found if found and found in tools else name


def clean_arguments(text: str) -> str:
    """The JSON object without tokens before or after it. What its strings hold is the model's to say."""
    if "<" not in text and text.startswith("{") and text.endswith("}"):
        return text
    if text.strip() and is_only_tokens(text):
        return "{}"
    start = text.find("{")
    if start < 0:
        return text
    # Gemma's quotes, where the server took them for a part of the string.
    unquoted = re.sub(r'"<\|\\"\|>(.*?)<\|\\"\|>"', r'"\1"', text) if '<|\\"|>' in text else text
    try:
        _, end = DECODER.raw_decode(unquoted, start)
    except (ValueError, RecursionError):
        return text
    around = re.sub(r"\b(json|commentary)\b", "", unquoted[:start]) + unquoted[end:]
    return unquoted[start:end] if is_only_tokens(around) else text


def encodable(text: str) -> str:
    """Half a surrogate pair goes back to being an escape, or it could not be sent or saved."""
    return text.encode("utf-8", "backslashreplace").decode()
