"""lisette: Chat with stream=True, and display_stream for the notebook display."""

from __future__ import annotations

from typing import Any

import litellm
from lisette.core import Chat, display_stream

from drivers import API_KEY, MAX_TURNS, PROMPT, Ask, Tool, add

litellm.telemetry = False


def make_chat(url: str, model: str, tool: Tool, cls: type[Chat] = Chat) -> Any:
    name = f"openai/{model}"
    if name not in litellm.model_cost:  # lisette needs litellm to know the model
        info = {
            "litellm_provider": "openai",
            "mode": "chat",
            "input_cost_per_token": 0,
            "output_cost_per_token": 0,
        }
        litellm.register_model({name: info})
    return cls(name, tools=[tool], api_base=url, api_key=API_KEY, stream=True)


def text_of(item: Any) -> str:
    if isinstance(item, litellm.ModelResponseStream) and item.choices:
        return item.choices[0].delta.content or ""
    return ""


def build(url: str, model: str, tool: Tool) -> Ask:
    chat = make_chat(url, model, tool)
    return lambda: "".join(map(text_of, chat(PROMPT, max_steps=MAX_TURNS)))


def show(url: str, model: str) -> None:
    display_stream(make_chat(url, model, add)(PROMPT))
