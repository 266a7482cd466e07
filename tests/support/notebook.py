"""A real kernel with the extension and a scripted model, put back to that state for each test."""

import pytest

from tests.support.kernel import Kernel

SETUP = '''
%load_ext nbagent
import json
from nbagent import Agent, ToolContext, tool
from nbagent.testing import ScriptedModel, call

def script(request):
    """A prompt that starts with `call NAME JSON` is carried out; any other is answered in capitals."""
    last = request.messages[-1]
    if last.role == "tool":
        return "Got " + last.text
    asked = [line for line in last.text.splitlines() if line.startswith("call ")]
    lines = [(line.split(None, 2) + ["{}"])[1:3] for line in asked]
    return [call(name, **json.loads(args)) for name, args in lines] or last.text.upper()

model = ScriptedModel(script)
sent = lambda: [message.text for message in model.requests[-1].messages]
prompts = lambda: [message.text for message in model.requests[-1].messages if message.role == "user"]
offered = lambda: {spec.name: spec.description for spec in model.requests[-1].tools}
%agent model model
'''

FORGET = """
get_ipython().extension_manager.unload_extension("nbagent")
get_ipython()._nbagent.conversations.stop_saving()
del get_ipython()._nbagent
get_ipython().config.pop("NBAgent", None)
get_ipython().reset(new_session=True)
"""


@pytest.fixture(scope="module")
def shared_kernel():
    with Kernel() as kernel:
        yield kernel


@pytest.fixture
def nb(shared_kernel):
    shared_kernel.run(SETUP).check()
    yield shared_kernel
    shared_kernel.run(FORGET).check()
