"""Keeps every test, and every kernel that a test starts, away from real keys and endpoints."""

import os
import re
import signal
import tempfile

PROVIDER_VARIABLE = re.compile(
    r"(OPENAI|ANTHROPIC|GEMINI|GOOGLE|OLLAMA|OPENROUTER|GROQ|DEEPSEEK|MISTRAL|AZURE|VLLM|LLAMACPP|LMSTUDIO"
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

pytest_plugins = ["tests.support.notebook", "tests.support.editor"]
