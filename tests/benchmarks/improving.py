"""What `improve` gains with real local models, from six poorly described tools.

    python -m tests.benchmarks.improving FOLDER [--writer MODEL] [--seeds 0 1 2]

Each seed's figures are added to FOLDER/seeds.jsonl as it ends. The same command continues after a stop.
The cases are model-labelled: a model wrote the requests, and named the tool for each.
"""

import argparse
import contextlib
import json
import statistics
import time
from pathlib import Path

import psutil

from nbagent import Agent, Tool, checks, events, improve

GOAL = 0.15
MAX_RUNS = 160
HELD_OUT = 30

# By tool: its description, and the requests that are meant for it.
SHOP = {
    "lookup": (
        "Looks it up.",
        [
            "Where is my parcel? The order is A102.",
            "Has order A230 been shipped yet?",
            "When will A518 arrive?",
            "I'm still waiting for my delivery, A774.",
            "Which courier has order A341?",
            "Is A905 out for delivery today?",
            "Track A667 for me.",
            "My package A483 hasn't come.",
            "How far along is the shipment of A129?",
            "Did A856 leave the warehouse?",
            "What's the delivery date for A392?",
            "The postman never brought A741. Where is it now?",
        ],
    ),
    "process": (
        "Processes a request.",
        [
            "I want my money back for A215.",
            "Please refund order A648.",
            "A377 arrived broken, so pay me back.",
            "Can I be reimbursed for A590?",
            "I sent A823 back. Return what I paid.",
            "You charged me twice for A164. Give one payment back.",
            "The shoes in A432 fell apart and I'd like a refund.",
            "Credit my card for A709, it was the wrong colour.",
            "A281 was useless. I expect to be repaid.",
            "Refund A956, please.",
            "Half of A538 was spoiled. Can I have the money back?",
            "I returned A617 last week and want it refunded.",
        ],
    ),
    "update": (
        "Updates the record.",
        [
            "Cancel order A143.",
            "I ordered A826 by mistake. Stop it.",
            "Don't send A459, I've changed my mind.",
            "Please call off A672.",
            "I no longer need A308.",
            "Can you cancel A991 before it ships?",
            "Scrap my order A254.",
            "Withdraw A587, I found it cheaper elsewhere.",
            "My child placed A720. Undo that order.",
            "I'd like to cancel A365.",
            "Forget about A814, I don't want it any more.",
            "Stop order A196 from going out.",
        ],
    ),
    "check": (
        "Runs a check.",
        [
            "Is the kettle K20 in stock?",
            "How many of K57 do you have left?",
            "Can I buy K83 right now, or is it sold out?",
            "Do you still have the lamp K14?",
            "Is K66 available?",
            "Are there any K39 in the warehouse?",
            "I need ten of K72. Have you got that many?",
            "Has K45 come back into stock?",
            "Did you run out of K91?",
            "Any K28 on the shelves?",
            "What's the stock level of K50?",
            "Is there a K63 left for me?",
        ],
    ),
    "get_data": (
        "Gets the data.",
        [
            "How much is the toaster K31?",
            "What does K78 cost?",
            "Price of K42, please.",
            "Is K95 under 50 euros?",
            "What would I pay for K16?",
            "How expensive is the blender K54?",
            "What are you asking for K87?",
            "Has K23 got any cheaper?",
            "Quote me for one K69.",
            "How many euros is K35?",
            "Can I afford K74 with 20 euros?",
            "What's the current price of K11?",
        ],
    ),
    "generate": (
        "Generates output.",
        [
            "Send me the invoice for A475.",
            "I need a receipt for order A138.",
            "My accountant wants the bill for A802.",
            "Can I get proof of purchase for A369?",
            "Email me a VAT invoice for A624.",
            "I lost the receipt of A957.",
            "I have to claim A283 on expenses and need the paperwork.",
            "A copy of the bill for A546, please.",
            "Where can I get an invoice for A710?",
            "Give me a tax document for A891.",
            "Could you issue a receipt for A427?",
            "The warranty form asks for the invoice of A163.",
        ],
    ),
}


def act(id: str) -> str:
    raise AssertionError("The tools are guarded, so that a run ends with the model's choice.")


class TakingTurns:
    """Ends one model's process before the other's starts, so that the machine holds one at a time."""

    def __init__(self):
        self._running = None

    def observer(self, model):
        def on_event(event):
            if isinstance(event, events.RunStarted) and model != self._running:
                self._running = model
                for child in psutil.Process().children():
                    with contextlib.suppress(psutil.NoSuchProcess):
                        child.kill()
                        child.wait()

        return on_event


def one_seed(seed, folder, model, writer):
    turns = TakingTurns()
    tools = [
        Tool.from_function(act, name=name, description=text, approve=True) for name, (text, _) in SHOP.items()
    ]
    started = time.monotonic()
    found = improve(
        Agent(model, tools=tools, max_tokens=48, max_turns=1, on_event=turns.observer(model)),
        [{"prompt": prompt, "tool": name} for name, (_, prompts) in SHOP.items() for prompt in prompts],
        checks=checks.chose("{tool}"),
        writer=Agent(writer, max_tokens=120, on_event=turns.observer(writer)),
        max_runs=MAX_RUNS,
        held_out=HELD_OUT,
        seed=seed,
        concurrency=1,
        results=folder / "runs.jsonl",
    )
    print(f"Seed {seed}\n{found}\n", flush=True)
    difference = found.difference
    return {
        "seed": seed,
        "model": model,
        "writer": writer,
        **{name: getattr(difference, name) for name in ("before", "after", "gain", "interval", "verdict")},
        "runs": found.runs,
        "seconds": round(time.monotonic() - started),
        "texts": {name: change.after for name, change in found.changes.items()},
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="local")
    parser.add_argument("--writer", default="local:HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    results = []
    for seed in args.seeds:
        results.append(one_seed(seed, args.folder, args.model, args.writer))
        with (args.folder / "seeds.jsonl").open("a") as file:
            print(json.dumps(results[-1]), file=file)
    before, after, gain = (
        statistics.fmean(each[name] for each in results) for name in ("before", "after", "gain")
    )
    outcome = "met" if gain >= GOAL else "missed"
    print(f"Mean: from {before:.0%} to {after:.0%}, {gain * 100:+.0f} points. The goal of 15 is {outcome}.")


if __name__ == "__main__":
    main()
