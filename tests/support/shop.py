"""A shop whose scripted model picks tools by their descriptions, and a writer that mends those."""

import re

from nbagent.testing import call

BETTER = {"track": "Say where a parcel is.", "refund": "Give money back."}


def cases(count=30):
    asks = [("Where is parcel A{}?", "track"), ("I want money back for B{}.", "refund")]
    return [{"prompt": asks[n % 2][0].format(n), "tool": asks[n % 2][1]} for n in range(count)]


def track(order_id: str) -> str:
    """Looks up."""
    return f"{order_id} is in Oslo"


def refund(order_id: str) -> str:
    """Does it."""
    return f"{order_id} is paid back"


def clerk(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"{last.text}."
    words = set(re.findall(r"\w{4,}", last.text.lower()))
    fitting = [each for each in request.tools if words & set(re.findall(r"\w+", each.description.lower()))]
    if not fitting:
        return "I cannot help."
    return call(fitting[0].name, order_id=re.search(r"[AB]\d+", last.text, re.IGNORECASE)[0])


def editor(request):
    name = re.search(r"Write a better (?:description of the \w+ )?([\w.]+)", request.messages[-1].text)[1]
    return BETTER.get(name, "Be helpful.")
