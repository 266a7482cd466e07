"""One virtual environment for each library, made with venv and pip, and fresh processes in them."""

import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parents[1]
VENVS = PROJECT / ".cache" / "bench"

NOTEBOOK = ["ipykernel", "ipywidgets"]
PACKAGES = {
    "base": [],
    "floor": ["httpx", "pydantic"],
    "nbagent": tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["dependencies"],
    "chatlas": ["chatlas", "openai"],
    "pydantic_ai": ["pydantic-ai-slim[openai]"],
    "openai_agents": ["openai-agents"],
    "inspect_ai": ["inspect-ai", "openai"],
    # With the newest releases of its dependencies, lisette does not import.
    "lisette": ["lisette==0.1.37", "litellm==1.100.1", "toolslm==0.3.44", "fastcore==2.1.11"],
}
QUIET = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}
TIMEOUT_SECONDS = 600


def prepare(name):
    """Make the environment, unless it was made from the same list. The project is installed every time."""
    venv, packages = VENVS / name, [*NOTEBOOK, *PACKAGES[name]]
    stamp, wanted = venv / "made-from.txt", "\n".join([sys.version, *packages])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Making the environment for {name}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        _install(venv, *packages)
        stamp.write_text(wanted)
    if name == "nbagent":
        _install(venv, "--force-reinstall", "--no-deps", PROJECT)


def _install(venv, *arguments):
    pip = [venv / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "--quiet", "--compile", *arguments], check=True)


def run(venv, *arguments, cwd=HERE):
    """What a fresh Python prints. It has an empty home, and none of the caller's keys, models or proxies."""
    with tempfile.TemporaryDirectory() as home:
        path = os.pathsep.join([str(venv / "bin"), os.environ.get("PATH", os.defpath)])
        env, command = {"HOME": home, "PATH": path, **QUIET}, [venv / "bin" / "python", *arguments]
        done = subprocess.run(
            command, cwd=cwd, env=env, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-3000:]}")
    return done.stdout


def versions(name):
    """The version of each installed distribution."""
    found = (path.stem.rpartition("-") for path in _site(name).glob("*.dist-info"))
    return {package.lower().replace("_", "-"): version for package, _, version in found}


def megabytes(name):
    """The installed files, without bytecode."""
    files = (path for path in _site(name).rglob("*") if path.is_file() and path.suffix != ".pyc")
    return sum(path.stat().st_size for path in files) / 1e6


def _site(name):
    return next((VENVS / name).glob("lib/python*/site-packages"))
