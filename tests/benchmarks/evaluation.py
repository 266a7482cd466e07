"""How close an evaluation comes to its ideal wall time, and how it grows with its size.

    python -m tests.benchmarks.evaluation

The model is a loopback Chat Completions server in a process of its own. Every row is checked, priced
and written to a results file. The first figure includes every import that `evaluate` needs.
"""

import asyncio
import json
import math
import multiprocessing
import os
import platform
import re
import tempfile
import time
from pathlib import Path

import psutil

import nbagent
from tests.support.lab import chromium
from tests.support.server import chat

CONCURRENCY = 32
DELAY = 0.1


def serve(ports):
    async def answer(reader, writer):
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                size = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
                number = int(
                    json.loads(await reader.readexactly(size))["messages"][-1]["content"].split()[-1]
                )
                body = chat(["It ", "is ", str(number * 2 + (number % 10 == 0))]).data
                await asyncio.sleep(DELAY)
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def main():
        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        ports.put(server.sockets[0].getsockname()[1])
        await server.serve_forever()

    asyncio.run(main())


def measure(label, url, count, results):
    cases = [{"n": n, "expected": n * 2} for n in range(count)]
    started, cpu = time.perf_counter(), time.process_time()
    agent = nbagent.Agent("openai-chat:m", base_url=url, price=nbagent.Price(1, 4))
    report = nbagent.evaluate(
        {"m": agent},
        cases,
        prompt="Double {n}",
        checks=nbagent.checks.contains(),
        results=results,
        concurrency=CONCURRENCY,
    )
    wall, cpu = time.perf_counter() - started, time.process_time() - cpu
    assert report.scores["m"].passed == count * 0.9
    ideal = math.ceil(count / CONCURRENCY) * DELAY
    against = "" if report.rows[0].reused else f", {wall / ideal:.2f} of the ideal {ideal:.1f} s"
    print(
        f"{label}: {wall:.2f} s{against}; {cpu / count * 1000:.2f} ms of CPU a case; "
        f"{psutil.Process().memory_info().rss / 1e6:.0f} MB resident; "
        f"file {results.stat().st_size / 1e6:.1f} MB"
    )
    return report, wall


def open_report(report):
    started = time.perf_counter()
    html = report._repr_mimebundle_()[0]["text/html"]
    drawn = time.perf_counter() - started
    with chromium() as browser:
        page = browser.new_page()
        started = time.perf_counter()
        page.set_content(html)
        page.get_by_text("1,000 failures").click()
        page.get_by_text("Case 1, m").wait_for()
        opened = time.perf_counter() - started
    print(
        f"Its report: {len(html) / 1e3:.0f} kB, drawn in {drawn:.2f} s, opened by Chromium in {opened:.2f} s"
    )


def main():
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {psutil.getloadavg()[0]:.1f}")
    ports = multiprocessing.Queue()
    server = multiprocessing.Process(target=serve, args=(ports,), daemon=True)
    server.start()
    url = f"http://127.0.0.1:{ports.get()}/v1"
    with tempfile.TemporaryDirectory() as folder:
        _, small = measure("1,000 cases", url, 1000, Path(folder, "small.jsonl"))
        report, large = measure("10,000 cases", url, 10_000, Path(folder, "large.jsonl"))
        print(f"Ten times the cases took {large / small:.1f} times as long")
        open_report(report)
        measure("10,000 cases again, from the file", url, 10_000, Path(folder, "large.jsonl"))
    server.terminate()


if __name__ == "__main__":
    main()
