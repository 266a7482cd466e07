"""Request bodies checked against the types in each vendor's own SDK. No client is ever made."""

import functools
import json
import warnings

import jsonschema
from pydantic import ConfigDict, TypeAdapter, with_config
from typing_extensions import TypedDict


def openai_chat(body):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    _check(body, CompletionCreateParamsStreaming)


def openrouter(body):
    """It documents OpenAI's SDK as a client, with these fields in `extra_body`."""
    openai_chat(_without(body, "reasoning", "cache_control"))


def deepseek(body):
    """Likewise, with one more field on the assistant's messages."""
    messages = [_without(message, "reasoning_content") for message in body["messages"]]
    openai_chat(_without(body, "thinking") | {"messages": messages})


def openai_responses(body):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    _check(body, ResponseCreateParamsStreaming)


def anthropic(body):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    # The SDK speaks a later version of the API than we do, which has no temperature.
    _check(_without(body, "temperature"), MessageCreateParamsStreaming)


def groq(body):
    from groq.types.chat.completion_create_params import CompletionCreateParams

    _check(body, CompletionCreateParams)


def mistral(body):
    from mistralai.client.models import ChatCompletionStreamRequest

    request = ChatCompletionStreamRequest.model_validate(body, extra="forbid")
    # Its enums take any word, for the sake of later releases.
    assert "Unrecognized" not in str(type(request.reasoning_effort))


def ollama(body):
    from ollama._types import ChatRequest, Message, Options

    ChatRequest.model_validate(body)
    assert body.keys() <= {*ChatRequest.model_fields, "truncate", "shift"}  # which only the server has
    Options.model_validate(body["options"], extra="forbid")
    for message in body["messages"]:
        images = [{"value": image} for image in message.get("images", ())]
        Message.model_validate(message | {"images": images})


def gemini(body):
    from google.genai import types

    fields = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }
    with warnings.catch_warnings(action="error"):  # it only warns of a word that its enums lack
        for name, value in body.items():
            TypeAdapter(fields[name]).validate_json(json.dumps(value))


def _without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


def _check(body, kind):
    if error := jsonschema.exceptions.best_match(_validator(kind).iter_errors({"body": body})):
        raise AssertionError(f"{error.json_path}: {error.message:.600}")


@functools.cache
def _validator(kind):
    """pydantic checks an `Iterable` only when it is read, so the type's JSON Schema does the checking."""
    holder = with_config(ConfigDict(extra="forbid"))(TypedDict("Holder", {"body": kind}))
    return jsonschema.Draft202012Validator(TypeAdapter(holder).json_schema())
