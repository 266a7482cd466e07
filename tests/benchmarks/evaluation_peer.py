"""CPU a case, in nbagent and in Inspect AI, on the same cases and the same loopback model.

    python tests/benchmarks/evaluation_peer.py [--runs N]

Each measurement is a new process in that library's environment, which runs this file with `--measure`.
"""

import argparse
import importlib
import json
import os
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

import environments
from all import mock_server
from drivers import loopback_only
from server import answer

LIBRARIES = ("nbagent", "inspect_ai")
MODELS = {"turns-0": "One request", "turns-1": "A tool call, then the answer"}
CASES, CONCURRENCY, GOAL = 1000, 32, 0.25


def cpu_seconds():
    """Of all threads, and of any child that has ended."""
    return sum(os.times()[:4])


def measure(library, url, model):
    """Milliseconds a case: of a first evaluation with its imports, and of a second one."""
    loopback_only()
    right = "".join(answer(model))
    cases = [{"prompt": f"Case {n}", "expected": right if n % 10 else "wrong"} for n in range(CASES)]
    figures = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as folder:
            started = cpu_seconds()
            driver = importlib.import_module(f"drivers.{library}_cases")
            passed = driver.passes(url, model, cases, CONCURRENCY, Path(folder))
            figures.append((cpu_seconds() - started) / CASES * 1000)
        if passed != CASES * 0.9:
            raise SystemExit(f"{library} passed {passed} cases of {CASES}, and not nine in ten.")
    return figures


def compare(runs):
    for library in LIBRARIES:
        environments.prepare(library)
    samples, load = defaultdict(list), os.getloadavg()[0]
    with mock_server() as url:
        for _ in range(runs):
            for model in MODELS:
                for library in LIBRARIES:
                    venv = environments.VENVS / library
                    printed = environments.run(venv, __file__, "--measure", library, url, model)
                    samples[model, library].append(json.loads(printed.splitlines()[-1]))
    versions = environments.versions("inspect_ai")
    print(f"inspect-ai {versions['inspect-ai']}, openai {versions['openai']}; load {load:.1f}\n")
    print("| CPU a case | Ours | Inspect AI | Ratio | Goal | Result |\n|---|---|---|---|---|---|")
    for model, label in MODELS.items():
        for index, suffix in enumerate((", with imports", ", a second time")):
            ours, theirs = (statistics.median(each[index] for each in samples[model, n]) for n in LIBRARIES)
            ratio = ours / theirs
            result = "met" if ratio <= GOAL else "**missed**"
            print(
                f"| {label}{suffix} | {ours:.2f} ms | {theirs:.1f} ms | {ratio:.3f} | ≤ {GOAL} | {result} |"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="processes behind each median (default: 3)")
    parser.add_argument("--measure", nargs=3, metavar=("LIBRARY", "URL", "MODEL"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure)))
    else:
        compare(options.runs)


if __name__ == "__main__":
    main()
