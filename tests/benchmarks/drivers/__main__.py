"""The CLI of every driver: `python -m drivers NAME URL [MODEL ...]`. Prints one JSON object.

Times the import with the first answer, warms up, then times each MODEL (construction excluded).
"""

from __future__ import annotations

import argparse
import asyncio
import gc
import importlib
import inspect
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ipykernel.ipkernel
import ipykernel.kernelapp  # noqa: F401
import IPython  # noqa: F401
from server import answer

from drivers import Ask, loopback_only, tool_for


@contextmanager
def timed(samples: dict[str, list[float]], name: str) -> Iterator[None]:
    cpu, wall = time.process_time(), time.perf_counter()
    yield
    samples.setdefault(f"{name}.cpu_ms", []).append((time.process_time() - cpu) * 1e3)
    samples.setdefault(f"{name}.wall_ms", []).append((time.perf_counter() - wall) * 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("url")
    parser.add_argument("models", nargs="*")
    args = parser.parse_args()
    loopback_only()
    loop = asyncio.new_event_loop()

    def run(ask: Ask, expected: str) -> None:
        result: Any = ask()
        text = loop.run_until_complete(result) if inspect.isawaitable(result) else result
        if text.strip() != expected.strip():
            raise SystemExit(f"wrong answer: {text[:200]!r}")

    samples: dict[str, list[float]] = {}
    gc.collect()
    with timed(samples, "first-async" if args.name.endswith("_async") else "first"):
        driver = importlib.import_module(f"drivers.{args.name}")
        run(driver.build(args.url, "turns-0", tool_for("turns-0")), "done 0")
    run(driver.build(args.url, "turns-2", tool_for("turns-2")), "done 2")
    for model in args.models:
        ask, expected = driver.build(args.url, model, tool_for(model)), "".join(answer(model))
        gc.collect()
        with timed(samples, model):
            run(ask, expected)
    print(json.dumps(samples))


main()
