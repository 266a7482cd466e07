"""Measure nbagent and its peers in one run, and print Markdown tables. See docs/performance.md."""

import argparse
import contextlib
import json
import os
import platform
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import environments
import tables
from environments import HERE, PROJECT, VENVS

NEEDED = ["nbagent", "floor", "chatlas"]
OTHERS = ["pydantic_ai", "openai_agents", "lisette"]
DISPLAYING = ["nbagent", "floor", "chatlas", "lisette"]
DISTRIBUTIONS = {"nbagent": "jupyter-nbagent", "floor": "httpx", "pydantic_ai": "pydantic-ai-slim"}
# The environment that runs this has pandas, polars and Playwright.
DEVELOPMENT = Path(sys.prefix)


@contextlib.contextmanager
def mock_server():
    command = [sys.executable, HERE / "server.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def jobs(names, url, runs):
    """Each process to run: whose figures it gives, its environment and its arguments."""
    for _ in range(runs):  # The libraries take turns, so that the machine's noise falls on all alike.
        for name in names:
            # Ours and the floor are close, and quick, so they get more samples.
            models = ["turns-200", "chunks-20000", "parallel-8"] * (3 if name in ("nbagent", "floor") else 1)
            yield name, VENVS / name, ["-m", "drivers", name, url, *models]
        for name in names:
            if name in DISPLAYING:
                yield name, VENVS / name, ["kernel.py", name, url, "paced-2000", "code-2000"]
    for name in names:
        driver = f"{name}_async" if (HERE / "drivers" / f"{name}_async.py").exists() else name
        yield name, VENVS / name, ["-m", "drivers", driver, url, *["aparallel-8"] * runs]
    # These count bytes, which hardly vary, so once is enough.
    for model in ("paced-20000", "code-20000", *(f"turns-{turns}" for turns in tables.TURNS)):
        yield "nbagent", VENVS / "nbagent", ["kernel.py", "nbagent", url, model]
    for turns in tables.TURNS:
        yield "nbagent", VENVS / "nbagent", ["conversation.py", url, str(turns)]
    yield "nbagent", DEVELOPMENT, ["previews.py"]


def measure(names, runs):
    """Every sample, by library and figure."""
    samples = {name: defaultdict(list) for name in names}
    for name in names:
        samples[name]["installed.mb"].append(environments.megabytes(name) - environments.megabytes("base"))
    with mock_server() as url:
        todo = list(jobs(names, url, runs))
        for done, (name, venv, arguments) in enumerate(todo):
            shown = dict.fromkeys(argument for argument in arguments if argument != url)
            print(f"[{done + 1}/{len(todo)}] {' '.join(shown)}", file=sys.stderr)
            for key, values in json.loads(environments.run(venv, *arguments).splitlines()[-1]).items():
                samples[name][key] += values
    return samples


def conditions(names, loads):
    versions = [(name, DISTRIBUTIONS.get(name, name.replace("_", "-"))) for name in names]
    versions += [("chatlas", "openai"), ("base", "ipykernel"), ("base", "ipython")]
    listed = ", ".join(f"{package} {environments.versions(name)[package]}" for name, package in versions)
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"load average {loads[0]:.2f} before and {loads[1]:.2f} after. "
        f"Python {platform.python_version()}, {listed}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help=f"also measure {', '.join(OTHERS)}")
    parser.add_argument("--runs", type=int, default=5, help="processes behind each median (default: 5)")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    names = NEEDED + OTHERS * options.peers
    for name in ("base", *names):
        environments.prepare(name)

    load = os.getloadavg()[0]
    samples = measure(names, options.runs)
    (VENVS / "samples.json").write_text(json.dumps(samples, indent=1))
    figures = {
        name: {key: statistics.median(values) for key, values in found.items()}
        for name, found in samples.items()
    }
    print(conditions(names, (load, os.getloadavg()[0])), end="\n\n")
    for draw in (tables.goals, tables.libraries, tables.long_runs):
        print(draw(figures), end="\n\n", flush=True)
    for name in ("growth", "changes", "notebook_size", "evaluation"):
        print(environments.run(DEVELOPMENT, "-m", f"tests.benchmarks.{name}", cwd=PROJECT), flush=True)


if __name__ == "__main__":
    main()
