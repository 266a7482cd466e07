"""Each provider's requests fit the types in that vendor's own SDK."""

import pytest
from pydantic import BaseModel, Field

from nbagent.messages import Image, Message, ToolCall, ToolResult
from nbagent.models.base import ToolSpec
from nbagent.models.traits import EFFORTS
from tests.support import sdk_types
from tests.support.requests import TOOLS, body

pytestmark = pytest.mark.slow

CHECKS = {
    "openai:gpt-6-luna": sdk_types.openai_responses,
    "openai:gpt-4.1": sdk_types.openai_responses,
    "openai-chat:gpt-6-luna": sdk_types.openai_chat,
    "vllm:m": sdk_types.openai_chat,
    "llamacpp:m": sdk_types.openai_chat,
    "lmstudio:m": sdk_types.openai_chat,
    "anthropic:claude-haiku-4-5": sdk_types.anthropic,
    "anthropic:claude-sonnet-4-6": sdk_types.anthropic,
    "anthropic:claude-sonnet-5-5": sdk_types.anthropic,
    "gemini:gemini-2.5-flash": sdk_types.gemini,
    "gemini:gemini-4-neon": sdk_types.gemini,
    "mistral:mistral-small-latest": sdk_types.mistral,
    "mistral:mistral-large-latest": sdk_types.mistral,
    "groq:openai/gpt-oss-120b": sdk_types.groq,
    "groq:meta-llama/llama-4-scout": sdk_types.groq,
    "groq:qwen/qwen3-32b": sdk_types.groq,
    "ollama:qwen3": sdk_types.ollama,
    "ollama:gpt-oss:20b": sdk_types.ollama,
    "openrouter:anthropic/claude-sonnet-5.5": sdk_types.openrouter,
    "deepseek:deepseek-flash": sdk_types.deepseek,
}
SEARCHING = ("openai:", "anthropic:", "gemini:", "groq:openai")
PICTURE = Image.from_bytes(b"\x89PNG")


class Plot(BaseModel):
    size: tuple[int, str]
    query: str | None = Field(None, alias="$filter")


HISTORY = (
    Message.system("Be brief."),
    Message.user("What is this?", [PICTURE]),
    Message.assistant(
        "I will add.", [ToolCall("a", "add", '{"a": 1}'), ToolCall("b", "plot", '{"$filter": "x"}')]
    ),
    Message.tool(ToolResult("a", "add", "It failed.", is_error=True)),
    Message.tool(ToolResult("b", "plot", "A figure.", images=(PICTURE,))),
    Message.assistant("Done."),
    Message.user("Again."),
)
ODD_TOOLS = (*TOOLS, ToolSpec("plot", "Plot.", Plot.model_json_schema()))


@pytest.mark.parametrize("name", CHECKS)
def test_requests_fit_the_vendors_own_types(name):
    cases = [
        {"max_tokens": 4000, "temperature": 0.5},
        {"output_schema": Plot.model_json_schema()},
        {"output_schema": TOOLS[0].parameters},
        *({"tools": ODD_TOOLS, "tool_choice": choice} for choice in ("auto", "none", "required", "add")),
        *({"reasoning_effort": effort} for effort in EFFORTS),
    ]
    if name.startswith(SEARCHING):
        cases.append({"tools": TOOLS, "provider_tools": ("web_search",)})
    for fields in cases:
        CHECKS[name](body(name, *HISTORY, **fields))


@pytest.mark.parametrize("name", CHECKS)
def test_the_types_refuse_an_unknown_field_and_a_misshapen_message(name):
    sent = body(name)
    messages = next(field for field in ("messages", "input", "contents") if field in sent)
    for wrong in ({"made_up": 1}, {messages: [{"role": 5}]}):
        with pytest.raises((AssertionError, KeyError, ValueError)):
            CHECKS[name](sent | wrong)
