"""A real Ollama on loopback, serving SmolLM2 from a scratch folder."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import httpx

from tests.support.needs import missing

MODEL = "smol"
WINDOW = 512

# SmolLM2's own template has no tools. Ollama learns the call format from how .ToolCalls is written,
# and the model learns it from the worked example.
TEMPLATE = """\
{{ if .Tools }}<|im_start|>system
Tools:
subtract: Subtract two numbers.<|im_end|>
<|im_start|>user
What is 70 minus 12?<|im_end|>
<|im_start|>assistant
{"name": "subtract", "arguments": {"a": 70, "b": 12}}<|im_end|>
<|im_start|>user
Result: 58<|im_end|>
<|im_start|>assistant
The answer is 58.<|im_end|>
<|im_start|>user
What is 905 minus 311?<|im_end|>
<|im_start|>assistant
{"name": "subtract", "arguments": {"a": 905, "b": 311}}<|im_end|>
<|im_start|>user
Result: 594<|im_end|>
<|im_start|>assistant
The answer is 594.<|im_end|>
{{ end -}}
<|im_start|>system
{{ .System }}
{{- if .Tools }}Tools:
{{- range .Tools }}
{{ .Function.Name }}: {{ .Function.Description }}
{{- end }}
{{- end }}<|im_end|>
{{ range .Messages }}
{{- if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
Result: {{ .Content }}<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ if .ToolCalls }}
{{- range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}
{{- else }}{{ .Content }}{{ end }}<|im_end|>
{{ end }}
{{- end }}<|im_start|>assistant
"""


def program():
    """The path of `ollama`. Skips the test where there is none."""
    named = os.environ.get("NBAGENT_TEST_OLLAMA")
    return shutil.which(named or "ollama") or missing(
        f"NBAGENT_TEST_OLLAMA names {named}, which is not a program"
        if named
        else "Ollama is not installed: put it on PATH, or set NBAGENT_TEST_OLLAMA to its path"
    )


@contextlib.contextmanager
def serve(ollama, weights, scratch):
    """Run `ollama` with the folder `weights` imported as `MODEL`, and give its URL."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    env = os.environ | {
        "HOME": str(scratch),
        "OLLAMA_HOST": url,
        "OLLAMA_MODELS": str(scratch / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    log = scratch / "ollama.log"
    with log.open("wb") as output:
        server = subprocess.Popen([ollama, "serve"], env=env, stdout=output, stderr=output)
    try:
        _wait(url, server, log)
        _import(ollama, weights, scratch, env)
        yield url
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
        # pytest keeps old scratch folders, and these hold gigabytes.
        for name in ("models", "weights"):
            shutil.rmtree(scratch / name, ignore_errors=True)


def _wait(url, server, log):
    end = time.monotonic() + 120
    while server.poll() is None and time.monotonic() < end:
        try:
            httpx.get(f"{url}/api/version", trust_env=False).raise_for_status()
            return
        except httpx.HTTPError:
            time.sleep(0.1)
    raise RuntimeError(f"Ollama did not start:\n{log.read_text()}")


def _import(ollama, weights, scratch, env):
    # The hub's cache holds symbolic links, and Ollama refuses those that leave the folder.
    shutil.copytree(weights, scratch / "weights")
    # One thread, because Ollama's threads spin and crawl when other tests hold a core.
    parameters = {"num_thread": 1, "num_ctx": WINDOW, "stop": "<|im_end|>", "repeat_penalty": 1}
    lines = ["FROM ./weights", f'TEMPLATE """{TEMPLATE}"""']
    lines += [f"PARAMETER {name} {value}" for name, value in parameters.items()]
    (scratch / "Modelfile").write_text("\n".join(lines))
    done = subprocess.run(
        [ollama, "create", MODEL, "-f", "Modelfile"], cwd=scratch, env=env, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(f"Ollama did not import the weights:\n{done.stderr[-2000:]}")
