"""What differs between models, as data. A model that no row names gets its provider's defaults."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from nbagent.limits import MAX_IMAGE_BYTES
from nbagent.messages import Json

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True, slots=True)
class Traits:
    """One model's abilities and demands."""

    window: int | None = None
    vision: bool = True
    # The most pictures in one request. The newest are kept.
    most_images: int | None = None
    # The largest picture that the provider takes.
    image_bytes: int = MAX_IMAGE_BYTES
    # The type of the block that takes a PDF in Chat Completions, if there is one.
    pdf_block: str = ""
    # False once a server has refused a PDF.
    pdfs: bool = True
    # Whether a tool's result may hold pictures and PDFs, in a protocol that has room for them.
    result_images: bool = True
    # How a call is forced: "native", "required" (with the other tools left out) or "ask" (in words).
    forcing: str = "native"
    # When an output schema is enforced: "always", "alone" (it would block tool calls) or "never".
    schema: str = "alone"
    web_search: Json | None = None
    # Gemini 2 charges for a request that searched, and later ones for each query.
    one_search_fee: bool = False
    # Whether the model reasons unasked.
    reasons: bool = False
    # How effort is asked for: "level", "budget" (in tokens), "switch" (on or off), "object" or "never".
    effort: str = "level"
    # The efforts that it takes, from the least. Any other is rounded.
    efforts: tuple[str, ...] = EFFORTS
    # False where only Responses takes the effort "max".
    max_effort_in_chat: bool = True
    # The type of `thinking` that stops Claude's.
    thinking_off: str = "disabled"
    # Its template writes `<think>`, so a server with no parser sends only the closing tag.
    starts_in_thought: bool = False
    # The characters that a schema's property names may have, if the provider minds. Others are renamed.
    name_characters: str = ""
    names_start_with_digits: bool = True
    # Whether references in a tool's schema must be written out.
    inlines_references: bool = False
    # Whether an array must have `items`, even a tuple. llama.cpp would then ignore each place's own type.
    needs_items: bool = True
    # When a temperature is taken: "always", "unless reasoning" or "never".
    temperature: str = "always"
    # Whether a signature holds only while everything before it is unchanged.
    binds_signatures: bool = False
    # The limit to send where the protocol demands one.
    max_tokens: int = 8192
    max_tokens_field: str = "max_tokens"
    stream_options: bool = True
    opt_in_cache: bool = False
    # Chat Completions refuses tools while this model reasons.
    tools_need_responses: bool = False
    # Every assistant message must have `reasoning_content`.
    needs_reasoning: bool = False
    # Call ids must be nine letters or digits.
    short_ids: bool = False
    # A user message may not follow a tool message.
    bridge: bool = False
    # Gemini demands a signature on the first call of each reply.
    signed_calls: bool = False
    # Whether Gemini's own tools need `includeServerSideToolInvocations` beside functions.
    server_tool_flag: bool = True
    # Whether a part that holds only a signature may be sent back.
    bare_signatures: bool = True

    @property
    def must_reason(self) -> bool:
        return "none" not in self.efforts

    def rounded(self, effort: str) -> str:
        """The least effort that the model takes and that is no less than this one, or else its highest.

        A word that is none of `EFFORTS` is the provider's own, and stays.
        """
        if effort not in EFFORTS:
            return effort
        return next((each for each in _from(effort) if each in self.efforts), self.efforts[-1])


def _from(least: str, most: str = "max") -> tuple[str, ...]:
    return EFFORTS[EFFORTS.index(least) : EFFORTS.index(most) + 1]


_OPENAI = ("openai", "azure")
_SELF_HOSTED = ("openai", "vllm", "llamacpp", "lmstudio")
_HOSTS = ("azure", "bedrock", "foundry", "vertex")
_ANY = ()
_CLAUDES_NAMES = "A-Za-z0-9_.-"
_GEMINIS_SCHEMAS = {
    "name_characters": "A-Za-z0-9_",
    "names_start_with_digits": False,
    "inlines_references": True,
}

# Providers, a pattern for the start of the model's name in lower case, and what to set. Later rows win.
_ROWS: list[tuple[tuple[str, ...], str, dict[str, Any]]] = [
    (_OPENAI, r"gpt-\d|o\d|chatgpt|ft:", {"schema": "always", "max_tokens_field": "max_completion_tokens"}),
    (_OPENAI, r"gpt-[34]|chatgpt", {"effort": "never"}),
    (_OPENAI, r"gpt-3|gpt-4(-|$)", {"schema": "never"}),
    (_OPENAI, r"gpt-3|o[13]-mini", {"vision": False}),
    (_OPENAI, r"gpt-4o", {"window": 128_000}),
    (_OPENAI, r"gpt-4\.1", {"window": 1_000_000}),
    (_OPENAI, r"gpt-[56]|o\d", {"temperature": "unless reasoning", "reasons": True, "window": 400_000}),
    (_OPENAI, r"o\d", {"window": 200_000}),
    (_OPENAI, r"gpt-5\.[1-4](?!-pro)", {"reasons": False}),
    (_OPENAI, r"gpt-5\.[4-9](?!-mini|-nano)|gpt-6", {"window": 1_000_000}),
    (_OPENAI, r"gpt-5\.[46]|gpt-6", {"tools_need_responses": True}),
    (_OPENAI, r"gpt-[56]", {"efforts": ("none", *_from("low")), "max_effort_in_chat": False}),
    (_OPENAI, r"o\d|gpt-5(\.1)?-codex", {"efforts": _from("low", "high"), "reasons": True}),
    (_OPENAI, r"gpt-5(?!\.|-codex)", {"efforts": _from("minimal", "high")}),
    (_OPENAI, r"gpt-5\.1(?!-codex)", {"efforts": ("none", *_from("low", "high"))}),
    (_OPENAI, r"gpt-5\.[2-5]", {"efforts": ("none", *_from("low", "xhigh"))}),
    (_OPENAI, r"gpt-5\.[2-5]-pro", {"efforts": _from("medium", "xhigh")}),
    (_OPENAI, r"gpt-5-pro", {"efforts": ("high",)}),
    (_OPENAI, r"gpt-5\.\d-chat", {"efforts": ("medium",), "reasons": True}),
    (_OPENAI, r"gpt-5-chat", {"effort": "never", "reasons": False}),
    (_OPENAI, r"gpt-6.*-astra|gpt-6\.\d-sol", {"efforts": _from("low")}),
    (("openai",), r"gpt-|o\d|chatgpt|ft:", {"pdf_block": "file"}),
    (("azure",), "", {"pdf_block": ""}),
    (("openrouter",), "", {"pdf_block": "file"}),
    (("mistral",), "", {"pdf_block": "document_url"}),
    (_OPENAI, r"gpt-\d|o\d|chatgpt|ft:", {"most_images": 500}),
    (("azure",), "", {"max_tokens_field": "max_completion_tokens"}),
    (("azure",), r".*(stral|mixtral)", {"max_tokens_field": "max_tokens", "stream_options": False}),
    (
        ("anthropic",),
        "",
        {
            "binds_signatures": True,
            "image_bytes": 5 * 2**20 * 3 // 4,  # 5 MB once in base64
            "efforts": ("none", *_from("low")),
            "most_images": 100,
            "name_characters": _CLAUDES_NAMES,
            "schema": "never",
            "temperature": "unless reasoning",
            "web_search": {"type": "web_search_20250305", "name": "web_search"},
        },
    ),
    (
        ("anthropic",),
        r"claude-([a-z]+-)?[34]",
        {"window": 200_000, "binds_signatures": False, "effort": "budget", "max_tokens": 16_384},
    ),
    (("anthropic",), r"claude-([a-z]+-)?[34]", {"efforts": EFFORTS}),
    (("anthropic",), r"claude-3", {"max_tokens": 4096}),
    (("anthropic",), r"claude-3(?!-7)", {"effort": "never"}),
    (("anthropic",), r"claude-[a-z]+-4-6\b", {"efforts": ("none", *_from("low", "high"), "max")}),
    (("anthropic",), r"claude-[a-z]+-4-[7-9]\b", {"efforts": ("none", *_from("low"))}),
    (("anthropic",), r"claude-[a-z]+-(4-[5-9]\b|5)", {"schema": "always", "max_tokens": 32_000}),
    (("anthropic",), r"claude-[a-z]+-(4-[6-9]\b|5)", {"effort": "level", "window": 1_000_000}),
    (("anthropic",), r"claude-[a-z]+-(4-[7-9]\b|[5-9])", {"temperature": "never"}),
    (("anthropic",), r"claude-[a-z]+-[5-9]", {"reasons": True}),
    (("anthropic",), r"claude-(fable|mythos)", {"efforts": _from("low")}),
    (
        ("anthropic",),
        r"claude-((opus|sonnet)-5-[5-9]\b|(fable|mythos)-5-[1-9]\b|[a-z]+-[6-9])",
        {"forcing": "ask", "efforts": _from("low")},
    ),
    (
        ("anthropic",),
        r"claude-sonnet-5-5\b",
        {"efforts": ("none", *_from("low")), "thinking_off": "between_tools"},
    ),
    (("gemini",), "", {"schema": "always", "bridge": True, "web_search": {"googleSearch": {}}}),
    (("gemini",), "", {"efforts": _from("low", "high"), **_GEMINIS_SCHEMAS}),
    (("gemini",), r"(?!gemini-[12])", {"signed_calls": True}),
    (("gemini",), r"gemini-([1-4]|(flash|pro).*-latest)", {"window": 1_000_000, "reasons": True}),
    (("gemini",), r"gemini-[12]", {"schema": "alone", "result_images": False, "effort": "budget"}),
    (("gemini",), r"gemini-(1|2\.0)|gemma-[1-3]", {"effort": "never", "reasons": False}),
    (("gemini",), r".*-(lite|image)", {"reasons": False}),
    (("gemini",), r".*-lite", {"efforts": ("none", *_from("low", "high"))}),
    (("gemini",), r"gemini-[12]", {"efforts": _from("none", "high"), "one_search_fee": True}),
    # The Gemini API serves 2.5 Flash with a later model, which refuses a budget of zero.
    (("gemini",), r"gemini-2\.5-(pro|flash$)", {"efforts": _from("minimal", "high")}),
    (("vertex",), r"gemini-2\.5-flash", {"efforts": _from("none", "high")}),
    (("gemini",), r"gemini-3-pro", {"efforts": ("low", "high")}),
    (("gemini",), r"gemini-4-(neon|hydrogen)", {"efforts": _from("low", "xhigh")}),
    (("gemini",), r"gemma-4|gemini-3\.1-flash.*-image", {"efforts": ("minimal", "high")}),
    (("vertex",), "", {"server_tool_flag": False, "bare_signatures": False}),
    (("bedrock",), "", {"web_search": None}),
    (("ollama",), "", {"forcing": "ask", "effort": "switch", "window": 16_384, "inlines_references": True}),
    (("ollama",), r".*gpt-oss", {"effort": "level"}),
    (("ollama",), r".*[-:]cloud$", {"window": None}),
    (("openrouter",), "", {"effort": "object", "web_search": {"type": "openrouter:web_search"}}),
    (("openrouter",), r"anthropic/", {"opt_in_cache": True}),
    (("openrouter",), r"anthropic/claude-[a-z]+-([5-9]|latest)", {"binds_signatures": True}),
    (
        ("openrouter",),
        r"anthropic/claude-((opus|sonnet)-(5[.-][5-9]|latest)|(fable|mythos)-(5[.-][1-9]|latest)|[a-z]+-[6-9])",
        {"forcing": "ask", "efforts": _from("low")},
    ),
    # "Reasoning is mandatory for this endpoint."
    (
        ("openrouter",),
        r"anthropic/claude-(fable|mythos)|google/gemini-(3\.[5-9]-flash|flash-latest|4|.*pro)"
        r"|openai/(o\d|gpt-5(-|$)|.*(codex|astra|-pro|\.\d-sol|sol-latest))|.*-thinking|minimax/minimax-m(2\.|3)"
        r"|meta/muse|mistralai/mistral-large-4|moonshotai/kimi-k2\.7|perplexity/sonar-(deep|reas|pro-s)"
        r"|qwen/qwen3\.8-(max|2\.4t)|stepfun/|x-ai/grok-(build|latest)|z-ai/glm-(5\.3|.*latest)",
        {"efforts": _from("low")},
    ),
    # The maker's rules hold behind a gateway too.
    (("openai", "openrouter"), r"(.*[/.])?claude", {"name_characters": _CLAUDES_NAMES, "most_images": 100}),
    (("openai", "openrouter"), r"(.*/)?gemini", _GEMINIS_SCHEMAS),
    (("openrouter",), r"mistralai/", {"most_images": 8}),
    (("groq",), "", {"schema": "never", "max_tokens_field": "max_completion_tokens", "most_images": 5}),
    (("groq",), "", {"stream_options": False}),  # its last chunk has the usage unasked
    (("groq",), r"openai/gpt-oss", {"schema": "alone", "web_search": {"type": "browser_search"}}),
    (("groq",), r"openai/gpt-oss|qwen/qwen3|moonshotai/kimi-k2", {"window": 131_072}),
    (("groq",), r"(meta-llama/)?llama|moonshotai/kimi-k2-instruct", {"effort": "never"}),
    (("groq",), r"qwen/qwen3-", {"efforts": ("none", "default")}),
    (("deepseek",), "", {"efforts": ("none", *_from("low"))}),
    (("deepseek",), "", {"vision": False, "schema": "never", "forcing": "ask", "needs_reasoning": True}),
    (("deepseek",), r"deepseek-(flash|v4)", {"window": 1_000_000}),
    (("deepseek",), r"deepseek-flash", {"vision": True}),
    (("mistral",), "", {"short_ids": True, "bridge": True, "stream_options": False, "most_images": 8}),
    (("mistral",), r"mistral-(small|medium|large)-latest", {"window": 262_144}),
    (("mistral",), r"(mistral|magistral)-(small|medium)", {"efforts": ("none", "high")}),
    (("mistral",), r"mistral-large", {"efforts": _from("low", "high")}),
    (("mistral",), r"(code|dev|mini)stral|(pix|vox)tral|open-|m\w+-\w+-2[345]", {"effort": "never"}),
    (("mistral",), r"(zai-)?glm", {"efforts": ("low", "high", "max")}),
    (("mistral",), r"deepseek", {"efforts": ("none", "low", *_from("high"))}),
    (("mistral",), r"(zai-)?glm(?!.*flash)|voxtral|mistral-code", {"vision": False}),
    (("mistral",), r"codestral", {"window": 256_000, "vision": False}),
    ((*_SELF_HOSTED, *_HOSTS, "openrouter"), r".*(stral|mixtral)", {"short_ids": True, "bridge": True}),
    (("llamacpp", "lmstudio"), "", {"forcing": "required"}),
    (("llamacpp",), "", {"needs_items": False}),
    (_SELF_HOSTED, r".*(deepseek-r1|qwq|qwen3.*-thinking)", {"starts_in_thought": True}),
    (_ANY, r".*gpt-oss", {"vision": False, "efforts": _from("low", "high")}),
]


# What a cloud host puts before and after the name that a model's maker gave it.
_HOST_PREFIX = r"^(.*/)?(([a-z-]+\.)?(anthropic|openai)\.)?"
_HOST_SUFFIX = r"(@.*|-v\d+(:\w+)*|-\d+:\d+)$"
_MAKERS = {r"claude": "anthropic", r"gemini-|gemma-": "gemini", r"gpt-|o\d": "openai"}


def made_by(vendor: str, model: str) -> tuple[str, str]:
    """The provider whose rows and protocol fit a model, and the model's name there, in lower case.

    `("bedrock", "us.anthropic.claude-haiku-4-5-v1:0")` gives `("anthropic", "claude-haiku-4-5")`. A host's
    model from any other maker stays the host's.
    """
    model = model.lower()
    if vendor == "openrouter":
        return vendor, model.removeprefix("~")
    if vendor == "gemini":
        return vendor, model.rpartition("/")[2]
    if vendor not in _HOSTS:
        return vendor, model
    name = re.sub(_HOST_SUFFIX, "", re.sub(_HOST_PREFIX, "", model))
    if vendor == "foundry":
        return "anthropic", name  # a deployment's name is free text
    return next((maker for start, maker in _MAKERS.items() if re.match(start, name)), vendor), name


def traits_of(vendor: str, model: str) -> Traits:
    """A model on a cloud host has its maker's rows as well as the host's."""
    maker, name = made_by(vendor, model)
    found: dict[str, Any] = {}
    for vendors, pattern, traits in _ROWS:
        if (vendors is _ANY or vendor in vendors or maker in vendors) and re.match(pattern, name):
            found |= traits
    return Traits(**found)
