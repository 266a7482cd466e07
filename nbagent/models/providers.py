"""The built-in providers: where each one lives, which protocol it speaks and where its key is."""

from __future__ import annotations

from typing import NamedTuple


class Provider(NamedTuple):
    """`prefix` is the path that the vendor's own SDK puts between a base URL and an endpoint.

    A server that `hangs_up` after each stream, without saying so, would drop a request that came at once.
    A key variable whose name ends in `_TOKEN` holds a bearer token. A cloud host works out its address
    from `other_variables`, or has Claude's in `claude_url_variable`.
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
    claude_url_variable: str = ""
    other_variables: tuple[str, ...] = ()

    @property
    def usual_key_variable(self) -> str:
        """The one to suggest."""
        return min(self.key_variables, key=lambda name: name.endswith("_TOKEN"))

    @property
    def address_variables(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.url_variable, self.claude_url_variable)))

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.key_variables, *self.address_variables, *self.other_variables)


# What the clouds' sign-in libraries read that is secret. It is masked like a key.
SIGN_IN_SECRETS = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_SECURITY_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_CLIENT_CERTIFICATE_PASSWORD",
    "AZURE_PASSWORD",
)
_ENTRA = ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH")


PROVIDERS = {
    "openai": Provider(
        "responses",
        "https://api.openai.com/v1",
        key_variables=("OPENAI_API_KEY",),
        url_variable="OPENAI_BASE_URL",
        other_variables=("OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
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
        "chat",
        "",
        key_variables=("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_header="api-key",
        other_variables=("OPENAI_API_VERSION", *_ENTRA),
    ),
    "foundry": Provider(
        "anthropic",
        "",
        key_variables=("ANTHROPIC_FOUNDRY_API_KEY",),
        url_variable="ANTHROPIC_FOUNDRY_BASE_URL",
        key_header="api-key",
        models=("claude-sonnet-5-5",),
        other_variables=("ANTHROPIC_FOUNDRY_RESOURCE", *_ENTRA),
    ),
    "bedrock": Provider(
        "anthropic",
        "",
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        url_variable="AWS_BEDROCK_BASE_URL",
        claude_url_variable="ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
        models=("anthropic.claude-sonnet-5-5", "anthropic.claude-opus-5-5", "openai.gpt-oss-120b"),
        other_variables=(
            *("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE"),
            *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"),
        ),
    ),
    "vertex": Provider(
        "gemini",
        "",
        url_variable="GOOGLE_VERTEX_BASE_URL",
        claude_url_variable="ANTHROPIC_VERTEX_BASE_URL",
        key_header="x-goog-api-key",
        models=("gemini-3.8-flash", "claude-sonnet-5-5"),
        other_variables=(
            *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_APPLICATION_CREDENTIALS"),
            *("ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION"),
        ),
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
