"""A model on a loopback socket for browser tests, whose requests outlive the notebook's kernel."""

import json

from tests.support.server import Server, chat


class Echo(Server):
    """A prompt's lines `call NAME JSON` are carried out, and any other prompt is answered in capitals."""

    def __init__(self):
        super().__init__(default=self._reply)
        model = f"%agent model openai-chat:m --base-url {self.url}/v1"
        self.setup = f"%load_ext nbagent\nfrom nbagent import tool\n{model}"

    @property
    def messages(self):
        return self.requests[-1].json["messages"]

    @property
    def prompts(self):
        """The last line of each user's message in the latest request."""
        return [text_of(each).split("\n")[-1] for each in self.messages if each["role"] == "user"]

    @property
    def text(self):
        return "\n".join(map(text_of, self.messages))

    def _reply(self, request):
        last = request.json["messages"][-1]
        if last["role"] == "tool":
            return chat("Done.")
        lines = text_of(last).split("\n\n")[-1].split("\n")
        asked = [[*line.split(None, 2), "{}"][1:3] for line in lines if line.startswith("call ")]
        return (
            chat(calls=[(name, json.loads(args)) for name, args in asked])
            if asked
            else chat(lines[-1].upper())
        )


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def calling(*calls, options=""):
    """A prompt cell that makes these calls, each a name and its arguments."""
    return "\n".join(
        [f"%%agent {options}".strip(), *(f"call {name} {json.dumps(args)}" for name, args in calls)]
    )
