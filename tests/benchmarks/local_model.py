"""The embedded model on public tool-calling cases, beside llama.cpp's server and the first release.

python -m tests.benchmarks.local_model FOLDER [--models NAME...] [--peers] [-n 50]

The folder has `cases.jsonl` and `score.py`. See docs/local-models.md.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

import psutil

import tests.conftest  # noqa: F401 (It clears the providers' variables.)
from nbagent import Agent, Conversation, Message
from tests.benchmarks.tables import table
from tests.support import llama_server
from tests.support.weights import GRANITE, SMOL, gguf_of

PROJECT = Path(__file__).parents[2]
FIRST_RELEASE = "e495861"
# Prompts and settings may be tuned on these cases, and so they are never scored.
FOR_TUNING = 100


def score(folder, cases, model, *options, source=PROJECT, server=None):
    """The scorer's figures, and the most memory that it, its children and the `server` held together."""
    command = [sys.executable, folder / "score.py", model, "--cases", cases, *options]
    env, peak = {**os.environ, "PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": "1"}, 0
    with psutil.Popen(command, env=env, stdout=subprocess.PIPE) as scorer:
        while scorer.poll() is None:
            try:
                family = [
                    scorer,
                    *scorer.children(recursive=True),
                    *([psutil.Process(server)] if server else []),
                ]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.25)
        found = json.loads(scorer.stdout.read())
    print(model, found, peak, file=sys.stderr, flush=True)
    return {**found, "each": found["seconds"] / found["cases"], "gigabytes": peak / 1e9}


def peers(folder, cases, scratch):
    with llama_server.serve(gguf_of(GRANITE), "--ctx-size", "8192", "--parallel", "1") as (url, process):
        yield "`llama-server`", score(folder, cases, "llamacpp:m", "--base-url", url, server=process)
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=PROJECT, capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(scratch / "first", filter="data")
    yield "The first release", score(folder, cases, f"local:{SMOL}", source=scratch / "first")


def follow_up():
    said = [
        each
        for number in range(100)
        for each in (Message.user(f"Box {number} holds {number * 7} nails."), Message.assistant("Noted."))
    ]
    agent = Agent("local", conversation=Conversation("long", said), max_tokens=20)
    agent.ask("How many nails are in box 3?")
    usage = agent.ask("And in box 4?").usage
    read = usage.prompt_tokens - usage.cache_read_tokens
    return f"A follow-up read {read} of its {usage.prompt_tokens:,} tokens."


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=["local"])
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("-n", type=int, default=50, help="how many cases (default: 50)")
    options = parser.parse_args()
    lines = (options.folder / "cases.jsonl").read_text("utf-8").splitlines()[FOR_TUNING:][: options.n]
    with tempfile.TemporaryDirectory() as scratch:
        cases = Path(scratch, "cases.jsonl")
        cases.write_text("\n".join(lines), "utf-8")
        for model in options.models:  # Downloading and converting are not measured.
            code = f"import nbagent; nbagent.Agent({model!r}).run('Hello', max_tokens=1)"
            subprocess.run([sys.executable, "-c", code], cwd=PROJECT, check=True)
        found = {f"`{model}`": score(options.folder, cases, model) for model in options.models}
        found |= peers(options.folder, cases, Path(scratch)) if options.peers else {}
    rows = [
        [name, f"{each['passed']} of {each['cases']}", f"{each['each']:.1f}", f"{each['gigabytes']:.2f} GB"]
        for name, each in found.items()
    ]
    print(table(["Model", "Right", "Seconds a case", "Peak memory"], rows))
    if options.peers:
        ours, *_, server, first = found.values()
        print(f"\nTime against llama-server: {ours['each'] / server['each']:.2f} (goal: 1.1)")
        print(f"Time against the first release: {ours['each'] / first['each']:.2f} (goal: 0.6)")
        print(f"Memory against the first release: {ours['gigabytes'] / first['gigabytes']:.2f} (goal: 0.5)")
        print(follow_up())


if __name__ == "__main__":
    main()
