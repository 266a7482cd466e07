"""Each provider's documented rules for a request body, written without reference to the codecs."""

import json
import re

from nbagent.models.catalog import resolve

TOOL_NAME = r"[A-Za-z0-9_-]{1,64}"


def assert_valid_for_all_protocols(request):
    """Encode the request for every protocol, and check each body. Nothing is sent."""
    for name, check in CHECKS.items():
        body = resolve(name).wire(request)["body"]
        try:
            json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
            check(body)
        except (AssertionError, KeyError, IndexError, ValueError) as error:
            raise AssertionError(f"{name} would refuse this: {error!r}\n{ascii(body)[:4000]}") from error


def check_chat(body, call_id=r".{1,40}"):
    messages = body["messages"]
    roles = [message["role"] for message in messages]
    assert "system" not in roles[1:], "one system message, at the start"
    assert roles[roles[0] == "system"] == "user", "a user message opens the conversation"
    assert roles[-1] in ("user", "tool"), "a user or tool message comes last"
    waiting, ids, before = [], [], None
    for message in messages:
        role, content = message["role"], message.get("content")
        assert role != before or role == "tool", "roles alternate"
        before = role
        if role == "tool":
            assert waiting and message["tool_call_id"] == waiting.pop(0), "a result answers the next call"
            assert isinstance(content, str), "a result is text"
            continue
        assert not waiting, "every call is answered straight away"
        calls = message.get("tool_calls", [])
        assert calls or "tool_calls" not in message, "no empty list of calls"
        assert calls or (content and str(content).strip()), "no empty message"
        if isinstance(content, list) and role != "assistant":
            assert role == "user" and any(part["type"] == "image_url" for part in content), "text is a string"
        for call in calls:
            assert role == "assistant" and call["type"] == "function"
            assert re.fullmatch(call_id, call["id"]), "the id's format"
            assert re.fullmatch(TOOL_NAME, call["function"]["name"]), "the name's format"
            _assert_json_object(call["function"]["arguments"])
            waiting.append(call["id"])
            ids.append(call["id"])
    assert not waiting, "every call is answered"
    assert len(ids) == len(set(ids)), "ids are unique"
    names = _declared(body, [tool["function"] for tool in _functions(body)], "parameters")
    if isinstance(choice := body.get("tool_choice", "auto"), dict):
        assert choice["function"]["name"] in names
    else:
        assert choice in ("auto", "none", "required")


def check_mistral(body):
    check_chat(body, call_id="[A-Za-z0-9]{9}")
    assert "stream_options" not in body
    assert "tool user" not in " ".join(message["role"] for message in body["messages"]), "no user after tool"


def check_responses(body):
    assert body["store"] is False
    items = body["input"]
    waiting, ids = [], []
    for item, following in zip(items, [*items[1:], None], strict=True):
        kind = item.get("type", "message")
        if kind == "function_call":
            assert 0 < len(item["call_id"]) <= 64 and re.fullmatch(TOOL_NAME, item["name"])
            _assert_json_object(item["arguments"])
            waiting.append(item["call_id"])
            ids.append(item["call_id"])
        elif kind == "function_call_output":
            assert item["call_id"] in waiting, "an output answers a call"
            waiting.remove(item["call_id"])
            output = item["output"]
            assert isinstance(output, str) or {part["type"] for part in output} <= {
                "input_text",
                "input_image",
            }
        elif kind == "reasoning":
            assert item["encrypted_content"] and isinstance(item["summary"], list)
            assert following and following.get("role") != "user", "reasoning is followed by its item"
        elif kind == "message":
            assert item["role"] == "assistant" or not waiting, "every call is answered straight away"
            assert item["content"], "no empty message"
            allowed = {"output_text"} if item["role"] == "assistant" else {"input_text", "input_image"}
            assert isinstance(item["content"], str) or {part["type"] for part in item["content"]} <= allowed
    assert not waiting, "every call is answered"
    assert len(ids) == len(set(ids)), "ids are unique"
    assert all(tool["strict"] is False for tool in _functions(body))
    names = _declared(body, _functions(body), "parameters")
    if isinstance(body.get("tool_choice"), dict):
        assert body["tool_choice"]["name"] in names


def check_anthropic(body):
    assert body["max_tokens"] > body.get("thinking", {}).get("budget_tokens", 0)
    assert all(block["text"].strip() for block in body.get("system", [])), "no blank system block"
    messages = body["messages"]
    waiting, ids = [], []
    for position, message in enumerate(messages):
        assert message["role"] == ("user", "assistant")[position % 2], "roles alternate, from a user's"
        blocks = message["content"]
        assert blocks, "no empty message"
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert [block["tool_use_id"] for block in results] == waiting, "all results are in the next message"
        assert blocks[: len(results)] == results, "results come before any text"
        assert blocks[-1]["type"] not in ("thinking", "redacted_thinking"), "thinking does not come last"
        assert all(block["content"] for block in results if block.get("is_error")), "an error has content"
        inner = [part for block in results if isinstance(block["content"], list) for part in block["content"]]
        for block in blocks + inner:
            assert block["type"] != "text" or block["text"].strip(), "no blank text block"
            assert block["type"] != "thinking" or block["signature"], "thinking is signed"
            assert block["type"] != "image" or message["role"] == "user"
        calls = [block for block in blocks if block["type"] == "tool_use"]
        for call in calls:
            assert re.fullmatch("[A-Za-z0-9_-]+", call["id"]) and re.fullmatch(TOOL_NAME, call["name"])
            assert isinstance(call["input"], dict)
        waiting = [call["id"] for call in calls]
        ids += waiting
        dangling = blocks[-1]["type"] == "server_tool_use"
        assert not dangling or message is messages[-1], "only a paused turn ends in a server call"
    assert not waiting, "every call is answered"
    assert len(ids) == len(set(ids)), "ids are unique"
    names = _declared(body, [tool for tool in body.get("tools", []) if "type" not in tool], "input_schema")
    choice = body.get("tool_choice", {"type": "auto"})
    assert choice["type"] in ("auto", "none", "any") or choice["name"] in names
    if choice["type"] in ("any", "tool"):
        assert body["model"] != "claude-sonnet-5-5" and "budget_tokens" not in body.get("thinking", {})


def check_gemini(body, signed=True):
    contents = body["contents"]
    waiting = []
    for position, content in enumerate(contents):
        assert content["role"] == ("user", "model")[position % 2], "roles alternate, from a user's"
        parts = content["parts"]
        assert parts, "no empty turn"
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        assert [(result.get("id"), result["name"]) for result in results] == waiting, "one result a call"
        assert len(results) in (0, len(parts)), "results have their turn to themselves"
        assert all(isinstance(result["response"], dict) for result in results)
        assert all(part.get("text", "x").strip() or "thoughtSignature" in part for part in parts), "no blanks"
        calls = [part for part in parts if "functionCall" in part]
        assert not (calls and signed) or calls[0]["thoughtSignature"], "the first call of a step is signed"
        assert all(isinstance(call["functionCall"]["args"], dict) for call in calls)
        waiting = [(call["functionCall"].get("id"), call["functionCall"]["name"]) for call in calls]
    assert contents[-1]["role"] == "user", "a user turn comes last"
    declared = [found for tool in body.get("tools", []) for found in tool.get("functionDeclarations", [])]
    names = _declared(body, declared, "parametersJsonSchema")
    calling = body.get("toolConfig", {}).get("functionCallingConfig", {})
    assert set(calling.get("allowedFunctionNames", [])) <= set(names)
    assert names or not calling, "no tool choice without tools"


def check_ollama(body):
    assert body["truncate"] is False and body["shift"] is False and body["options"]["num_ctx"] > 0
    assert "tool_choice" not in body
    assert '"$ref": "' not in json.dumps(body.get("tools")), "references are inlined"
    waiting = []
    for message in body["messages"]:
        assert isinstance(message["content"], str)
        assert not any(image.startswith("data:") for image in message.get("images", []))
        if message["role"] == "tool":
            assert waiting and message["tool_name"] == waiting.pop(0), "results come in call order"
            continue
        assert not waiting, "every call is answered straight away"
        functions = [call["function"] for call in message.get("tool_calls", [])]
        assert all(isinstance(function["arguments"], dict) for function in functions)
        waiting = [function["name"] for function in functions]
    assert not waiting, "every call is answered"
    assert any(message["role"] == "user" for message in body["messages"]), "there is a question"
    _declared(body, [tool["function"] for tool in _functions(body)], "parameters")


def _functions(body):
    return [tool for tool in body.get("tools", []) if tool["type"] == "function"]


def _declared(body, functions, schema_field):
    assert body.get("tools") != [], "no empty list of tools"
    assert "tools" in body or "tool_choice" not in body, "no tool choice without tools"
    names = [function["name"] for function in functions]
    assert len(names) == len(set(names)) and all(re.fullmatch(TOOL_NAME, name) for name in names)
    assert all(function[schema_field]["type"] == "object" for function in functions)
    roots = {key for function in functions for key in function[schema_field]}
    assert not roots & {"anyOf", "oneOf", "allOf"}, "no union at a schema's root"
    return names


def _assert_json_object(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    assert isinstance(json.loads(text, parse_constant=refuse), dict), "arguments are a JSON object"


CHECKS = {
    "openai-chat:gpt-4.1": check_chat,
    "mistral:mistral-small-latest": check_mistral,
    "openai-responses:gpt-5.5": check_responses,
    "anthropic:claude-haiku-4-5": check_anthropic,
    "anthropic:claude-sonnet-5-5": check_anthropic,
    "gemini:gemini-3.8-flash": check_gemini,
    "ollama:qwen3:4b": check_ollama,
}
