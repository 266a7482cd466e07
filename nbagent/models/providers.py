"""The built-in providers: where each one lives, which protocol it speaks and where its key is."""

from __future__ import annotations

from typing import NamedTuple


class Provider(NamedTuple):
    """`prefix` is the path that the vendor's own SDK puts between a base URL and an endpoint.

    A server that `hangs_up` after each stream, without saying so, would drop a request that came at once.
    """

    protocol: str
    base_url: str
    prefix: str = ""
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    key_header: str = "authorization"
    needs_key: bool = True
    models: tuple[str, ...] = ()
    hangs_up: bool = False


PROVIDERS = {
    "openai": Provider(
        "responses",
        "https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
        models=("gpt-6-luna", "gpt-6.1-terra", "gpt-6.2-sol", "gpt-6.3-astra", "gpt-5.5", "gpt-5.4-mini"),
    ),
    "anthropic": Provider(
        "anthropic",
        "https://api.anthropic.com",
        "/v1",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        "ANTHROPIC_BASE_URL",
        key_header="x-api-key",
        models=(
            "claude-sonnet-5-5",
            "claude-sonnet-5-6",
            "claude-opus-5-5",
            "claude-opus-5-6",
            "claude-fable-5-2",
            "claude-haiku-5-5",
            "claude-haiku-4-5",
        ),
    ),
    "gemini": Provider(
        "gemini",
        "https://generativelanguage.googleapis.com",
        "/v1beta",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        key_header="x-goog-api-key",
        models=(
            "gemini-3.8-flash",
            "gemini-3.5-flash-lite",
            "gemini-flash-latest",
            "gemini-4-neon",
            "gemini-4-carbon",
            "gemini-4-argon",
        ),
    ),
    "ollama": Provider(
        "ollama",
        "http://127.0.0.1:11434",
        "/api",
        ("OLLAMA_API_KEY",),
        "OLLAMA_HOST",
        needs_key=False,
        models=("qwen3:4b",),
    ),
    "openrouter": Provider(
        "chat",
        "https://openrouter.ai",
        "/api/v1",
        ("OPENROUTER_API_KEY",),
        models=("anthropic/claude-haiku-4.5",),
    ),
    "groq": Provider(
        "chat",
        "https://api.groq.com",
        "/openai/v1",
        ("GROQ_API_KEY",),
        "GROQ_BASE_URL",
        models=("openai/gpt-oss-120b", "openai/gpt-oss-20b"),
    ),
    "deepseek": Provider(
        "chat",
        "https://api.deepseek.com",
        "",
        ("DEEPSEEK_API_KEY",),
        models=("deepseek-flash", "deepseek-v4-pro"),
    ),
    "mistral": Provider(
        "chat", "https://api.mistral.ai", "/v1", ("MISTRAL_API_KEY",), models=("mistral-small-latest",)
    ),
    "azure": Provider(
        "chat", "", "/openai/v1", ("AZURE_OPENAI_API_KEY",), "AZURE_OPENAI_ENDPOINT", key_header="api-key"
    ),
    "vllm": Provider("chat", "http://localhost:8000", "/v1", ("VLLM_API_KEY",), needs_key=False),
    "llamacpp": Provider(
        "chat", "http://localhost:8080", "/v1", ("LLAMACPP_API_KEY",), needs_key=False, hangs_up=True
    ),
    "lmstudio": Provider("chat", "http://localhost:1234", "/v1", ("LMSTUDIO_API_KEY",), needs_key=False),
}

# Names that force one of OpenAI's two protocols. In every other way they are `openai`.
FORCED_PROTOCOLS = {"openai-chat": "chat", "openai-responses": "responses"}


def vendor(provider: str) -> str:
    """The name that a provider's row, keys and prices go by."""
    return "openai" if provider in FORCED_PROTOCOLS else provider


def vendor_of(model_name: str) -> str:
    """The vendor in a name such as `openai-chat:gpt-6-luna`."""
    return vendor(model_name.partition(":")[0])


def example_model(provider: str) -> str:
    """A full model name to suggest."""
    return f"{provider}:{next(iter(PROVIDERS[vendor(provider)].models), 'MODEL')}"
