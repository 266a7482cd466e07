"""A help desk whose model does as each prompt's first word says."""

from nbagent import Agent, tool
from nbagent.testing import ScriptedModel, call


class Desk:
    def __init__(self):
        self.refunded = []

    def track(self, order: str) -> str:
        """Say where an order is."""
        return f"{order} is in Leeds"

    def refund(self, order: str) -> str:
        """Refund an order."""
        if order in self.refunded:
            return "too late"
        self.refunded.append(order)
        return "refunded"


def obeying(request):
    """`track A1` calls that tool; any other prompt is answered with the user's prompts so far."""
    last = request.messages[-1]
    if last.role == "tool":
        return last.text
    name, _, order = last.text.partition(" ")
    if name in ("track", "refund"):
        return call(name, order=order)
    return " | ".join(each.text for each in request.messages if each.role == "user")


def clerk(desk=None, *, guarded=False, **settings):
    desk = desk or Desk()
    refund = tool(desk.refund, approve=True) if guarded else desk.refund
    return Agent(ScriptedModel(obeying, name="clerk"), tools=[desk.track, refund], **settings)


def manager(helper):
    """Hands each prompt to the helper, and repeats what comes back."""

    def delegating(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else call("agent", input=last.text)

    return Agent(ScriptedModel(delegating), tools=[helper])
