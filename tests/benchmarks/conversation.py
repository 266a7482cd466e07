"""`python conversation.py URL TURNS`: run that many tool turns, save them and load them. Prints JSON."""

import gc
import json
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from drivers import MAX_TURNS, PROMPT, add

import nbagent


def converse(url, turns, path):
    """Gives the seconds that saving and loading took."""
    agent = nbagent.Agent(f"openai-chat:turns-{turns}", base_url=url, tools=[add], max_turns=MAX_TURNS)
    assert agent.ask(PROMPT).tool_call_count == turns
    started = time.perf_counter()
    agent.save(path)
    later = nbagent.Agent(agent.model)
    later.load(path)
    seconds = time.perf_counter() - started
    assert later.conversation.messages == agent.conversation.messages
    return seconds


def main():
    url, turns = sys.argv[1], int(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder:
        converse(url, 2, Path(folder, "imports.jsonl"))
        path = Path(folder, "timed.jsonl")
        seconds = converse(url, turns, path)
        # Tracing slows everything, so memory has a run of its own.
        gc.collect()
        tracemalloc.start()
        converse(url, turns, Path(folder, "traced.jsonl"))
        figures = {
            "peak_bytes": tracemalloc.get_traced_memory()[1],
            "file_bytes": path.stat().st_size,
            "wall_ms": seconds * 1e3,
        }
    print(json.dumps({f"saved-{turns}.{name}": [value] for name, value in figures.items()}))


if __name__ == "__main__":
    main()
