"""A thousand runs against a server that misbehaves at random, with real interrupts at random times."""

import collections
import contextlib
import gc
import json
import os
import random
import signal
import threading
import time

import psutil
import pytest

from nbagent import Agent, AgentError, tool
from nbagent.history import files
from nbagent.models.deadline import Deadline
from tests.support.server import DROP, STALL, Response, Server, chat
from tests.support.validity import assert_valid_for_all_protocols

pytestmark = pytest.mark.slow

RUNS = int(os.environ.get("NBAGENT_TEST_FAULT_RUNS", 1000))
ANSWER = ["The ", "whole ", "answer."]


class Unreliable:
    """Asks for tools until it has had results, and spoils half of its replies."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.serial = 0

    def __call__(self, request):
        chance = self.random
        good = chat(ANSWER)
        if request.json["messages"][-1]["role"] != "tool" or chance.random() < 0.3:
            names = chance.choices(["work", "work_apart"], k=chance.randint(1, 3))
            good = chat("Working", [(name, {"job": self.serial + at}) for at, name in enumerate(names)])
            self.serial += len(names)
        data, steps = good.data, list(good.steps)
        cut, at = chance.randrange(len(data) - 20), chance.randrange(len(steps))
        faults = [
            Response([data[:cut], DROP]),
            Response([data[:cut], STALL]),
            Response(data[:cut]),
            Response(before=(DROP,)),
            good.split(*chance.sample(range(1, len(data)), 30)),
            Response([*steps[: at + 1], *steps[at:]]),
            Response(data[:cut] + chance.randbytes(chance.randint(1, 20)) + data[cut + 5 :]),
            Response([*steps[:at], b'data: {"error": {"code": 429, "message": "slow down"}}\n\n']),
            Response("<html>Bad gateway</html>", 502, "text/html"),
        ]
        return good if chance.random() < 0.5 else chance.choice(faults)


@contextlib.contextmanager
def interrupt_after(seconds):
    def handler(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds)
        yield
    finally:
        try:
            signal.setitimer(signal.ITIMER_REAL, 0)
        finally:
            signal.signal(signal.SIGALRM, previous)


def resources(port, earlier_threads):
    # An interrupt inside `Thread.start` can leave a thread listed that never began.
    running = [each for each in threading.enumerate() if each.is_alive() and each not in earlier_threads]
    workers = [each for each in running if each.name.startswith("nbagent-worker")]
    for each in workers:
        each.join(30)
    gc.collect()
    sockets = [
        each for each in psutil.Process().net_connections("tcp") if each.raddr and each.raddr.port == port
    ]
    return len(sockets), sum(each.is_alive() for each in workers)


@pytest.mark.timeout(900, method="thread")  # The usual method would take SIGALRM.
@pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning"
)  # An interrupt can land in a finaliser.
def test_faults_and_interrupts_lose_nothing_and_repeat_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(Deadline, "sleep", lambda self, seconds: self.check())  # No waiting between retries.
    chance, started, finished, endings = random.Random(1), collections.Counter(), set(), collections.Counter()

    earlier_threads = threading.enumerate()  # Other tests abandon tools on purpose.

    def work(job: int):
        started[job] += 1
        time.sleep(0.001)
        return f"job {job} is done"

    def watch(event):
        if event.type == "tool_finished" and event.record.state == "ok":
            finished.add(event.record.output)

    tools = [work, tool(name="work_apart", parallel=True)(lambda job: work(job))]
    with Server(default=Unreliable(2)) as server:
        settings = {
            "base_url": server.url + "/v1",
            "request_timeout": 0.05,
            "max_turns": 4,
            "on_event": watch,
        }
        for batch in range(RUNS // 10):
            agent, path = Agent("openai-chat:m", tools=tools, **settings), tmp_path / f"{batch}.jsonl"
            agent.save(path, auto=True)
            finished.clear()
            for _ in range(10):
                delay = chance.uniform(0.0001, 0.02) if chance.random() < 0.4 else 0
                try:
                    with interrupt_after(delay):
                        ending = agent.ask("Go").status
                except (AgentError, KeyboardInterrupt) as error:
                    ending = "interrupt" if isinstance(error, KeyboardInterrupt) else "error"
                    assert ending == "interrupt" or error.result.status == "failed"
                endings[ending] += 1
                assert finished <= {message.text for message in agent.conversation.messages}
                assert_valid_for_all_protocols(agent.request("Next"))
            agent.conversation.add("The end")
            agent.conversations.stop_saving()
            assert files.read(path)["default"].messages == agent.conversation.messages
            for line in path.read_bytes().splitlines():
                json.loads(line)
        sockets, workers = resources(int(server.url.rpartition(":")[2]), earlier_threads)

    assert max(started.values()) == 1
    assert sum(endings.values()) == RUNS and all(endings[each] for each in ("done", "error", "interrupt"))
    assert sockets <= 1 and workers == 0  # One connection is kept for the next request.
