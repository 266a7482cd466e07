"""Scores embedded weights on small tool tasks: `python tests/models/local_tasks.py [WEIGHTS] [KIND...]`.

A task passes when the calls are the expected ones and the answer holds the expected text.
"""

import sys
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from nbagent import Agent, AgentError
from nbagent.models.local.model import DEFAULT_WEIGHTS, LocalModel


def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


def weather(city: str) -> str:
    """Get the current weather in a city."""
    return {"oslo": "4 C, light rain", "rome": "21 C, sunny"}[city.lower()]


def price(item: str) -> float:
    """Look up the price of an item in the shop."""
    return {"kettle": 24.5, "toaster": 31.5}[item.lower().removesuffix("s")]


def stock(product: str) -> int:
    """How many units of a product are in the warehouse."""
    return {"lamp": 37, "chair": 112}[product.lower().removesuffix("s")]


def count_letter(word: str, letter: str) -> int:
    """Count how often a letter occurs in a word."""
    return word.count(letter)


def sales(region: Literal["north", "south", "east", "west"], year: int = 2025) -> int:
    """Total sales of a region.

    Args:
        region: The sales region.
        year: The calendar year.
    """
    return 5100 + year % 100 + len(region)


def average(numbers: list[float]) -> float:
    """The mean of some numbers."""
    return sum(numbers) / len(numbers)


def row_count() -> int:
    """The number of rows in the table."""
    return 891


def send_email(to: str, subject: str) -> str:
    """Send an email."""
    return f"Sent to {to}"


@dataclass
class Forecast:
    city: str
    celsius: int
    raining: bool


@dataclass
class Person:
    name: str
    age: int


@dataclass
class Stock:
    product: str
    units: int


THREE = [multiply, weather, price]

# Each row is one conversation: kind, tools, options, then (prompt, tools called, text in the answer).
TASKS = [
    ("one tool", [multiply], {}, ("What is 1234 times 5678?", "multiply", "7006652")),
    ("one tool", [count_letter], {}, ("How many times is the letter r in strawberry?", "count_letter", "3")),
    ("one tool", [sales], {}, ("What were the sales in the west in 2023?", "sales", "5127")),
    ("one tool", [average], {}, ("What is the average of 3, 9 and 15.3?", "average", "9.1")),
    ("one tool", [row_count], {}, ("How many rows does the table have?", "row_count", "891")),
    (
        "one tool",
        [send_email],
        {},
        ("Email ops@example.com with the subject Lunch.", "send_email", "to ops@"),
    ),
    ("one tool", [stock], {"system": "Be brief."}, ("How many lamps do we have?", "stock", "37")),
    ("three tools", THREE, {}, ("What is the weather in Oslo?", "weather", "rain")),
    ("three tools", THREE, {}, ("How much does a kettle cost?", "price", "24.5")),
    ("three tools", THREE, {}, ("Multiply 417 by 23.", "multiply", "9591")),
    (
        "follow-up",
        THREE,
        {},
        ("Is it raining in Oslo?", "weather", "rain"),
        ("And in Rome?", "weather", "sunny"),
    ),
    ("follow-up", [stock], {}, ("How many lamps are left?", "stock", "37"), ("And chairs?", "stock", "112")),
    (
        "follow-up",
        [multiply],
        {},
        ("What is 127 times 49?", "multiply", "6223"),
        ("Now multiply that by 3.", "multiply", "18669"),
    ),
    ("no call needed", THREE, {}, ("Hello! Who are you?", "", "")),
    ("no call needed", THREE, {}, ("Explain in one sentence what a Python list is.", "", "list")),
    ("no call needed", THREE, {}, ("What is the capital of France?", "", "Paris")),
    ("two calls", THREE, {}, ("What is the weather in Oslo and in Rome?", "weather weather", "21")),
    ("two calls", THREE, {}, ("What do 12 kettles cost?", "price multiply", "294")),
    ("typed", [], {"output_type": Person}, ("Ada is 36 years old.", "", "name='Ada', age=36")),
    (
        "typed",
        [],
        {"output_type": list[str]},
        ("List the fruit: apple, chair, pear.", "", "['apple', 'pear']"),
    ),
    (
        "typed, with a tool",
        [weather],
        {"output_type": Forecast},
        ("Weather in Oslo?", "weather", "celsius=4"),
    ),
    (
        "typed, with a tool",
        [stock],
        {"output_type": Stock},
        ("How many lamps do we have?", "stock", "units=37"),
    ),
]


def attempt(model, tools, options, steps):
    agent = Agent(model, tools=tools, max_turns=5, max_tokens=80, **options)
    for prompt, called, expected in steps:
        try:
            result = agent.ask(prompt)
        except AgentError as error:
            print(f"  {prompt} -> {error}")
            return False
        answer = repr(result.output) if "output_type" in options else result.text.replace(",", "")
        print(f"  {prompt} -> {[(call.name, call.args) for call in result.tool_calls]} -> {answer!r}")
        names = [call.name for call in result.tool_calls]
        if result.status != "done" or names != called.split() or expected.lower() not in answer.lower():
            return False
    return True


def main(weights=DEFAULT_WEIGHTS, *kinds):
    model, passed, tried = LocalModel(weights), Counter(), Counter()
    for kind, tools, options, *steps in TASKS:
        if not kinds or kind in kinds:
            ok = attempt(model, tools, options, steps)
            print("pass" if ok else "FAIL", flush=True)
            passed[kind] += ok
            tried[kind] += 1
    for kind in tried:
        print(f"{kind}: {passed[kind]} of {tried[kind]}")


if __name__ == "__main__":
    main(*sys.argv[1:])
