"""Short ways to put a request to a model directly, without an agent."""

from nbagent.messages import Message
from nbagent.models.base import Request, ToolSpec
from nbagent.models.catalog import resolve
from tests.support.server import Server

NUMBERS = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "integer"}}}
TOOLS = (ToolSpec("add", "Add.", NUMBERS), ToolSpec("subtract", "Subtract.", NUMBERS))


def request(*messages, **fields):
    return Request(list(messages) or [Message.user("Hello.")], **fields)


def body(name, *messages, **fields):
    """What the named model would be sent."""
    return resolve(name).wire(request(*messages, **fields))["body"]


def events(name, response, **fields):
    """The events that the named model makes of one response from a loopback server."""
    with Server(response) as server:
        return list(resolve(name, base_url=server.url).stream(request(**fields)))


def reply(name, response, **fields):
    return events(name, response, **fields)[-1]
