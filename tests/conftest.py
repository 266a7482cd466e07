"""Keeps every test, and every kernel that a test starts, away from real keys and endpoints."""

import os
import re
import signal
import sys
import tempfile

import pytest

PROVIDER_VARIABLE = re.compile(
    r"(OPENAI|ANTHROPIC|GEMINI|GOOGLE|OLLAMA|OPENROUTER|GROQ|DEEPSEEK|MISTRAL|AZURE|VLLM|LLAMACPP|LMSTUDIO"
    r"|AWS|BOTO|CLOUD_ML|CLOUDSDK|GCLOUD|GCE|IDENTITY|IMDS|MSI"
    r"|OTEL)_.*|NBAGENT_(MODEL|RECORDING)|HF_TOKEN|HUGGING_FACE_HUB_TOKEN"
)

for name in [name for name in os.environ if PROVIDER_VARIABLE.fullmatch(name)]:
    del os.environ[name]

for name in ("NO_PROXY", "no_proxy"):
    os.environ[name] = ",".join(filter(None, ["127.0.0.1", "localhost", os.environ.get(name)]))

# A shell starts background jobs with SIGINT ignored, and some tests interrupt themselves.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A developer's own IPython profile could name a model or load extensions.
_profile = tempfile.TemporaryDirectory(prefix="nbagent-ipython-")
os.environ["IPYTHONDIR"] = _profile.name

# Left alone, the clouds' sign-in libraries would search the home folder, run the vendors' command-line
# tools and probe metadata addresses.
_nowhere = os.path.join(_profile.name, "no-credentials")
os.environ |= {
    "AWS_CONFIG_FILE": _nowhere,
    "AWS_SHARED_CREDENTIALS_FILE": _nowhere,
    "AWS_EC2_METADATA_DISABLED": "true",
    "BOTO_CONFIG": _nowhere,
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "GOOGLE_APPLICATION_CREDENTIALS": _nowhere,
    "CLOUDSDK_CONFIG": _nowhere,
    "NO_GCE_CHECK": "true",
}

pytest_plugins = ["tests.support.notebook", "tests.support.editor"]


@pytest.fixture(autouse=True)
def forget_refusals():
    """A later test's server may get the port of an earlier one."""
    if refusals := sys.modules.get("nbagent.models.http.refusals"):
        refusals.learned.clear()
