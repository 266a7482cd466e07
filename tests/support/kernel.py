"""A real ipykernel of this interpreter, and what a front end would make of its messages."""

import ast
import json
import os
import queue
import re
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

TIMEOUT = 120
ANSI = re.compile(r"\x1b\[[0-9;]*m")


def write_kernelspec(folder, python=sys.executable):
    """Make `folder/python3` a kernel of this interpreter, whichever `python` is on the path."""
    spec = Path(folder, "python3")
    spec.mkdir(parents=True)
    argv = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (spec / "kernel.json").write_text(
        json.dumps({"argv": argv, "display_name": "Python 3", "language": "python"})
    )


@dataclass
class Cell:
    """One execution. `outputs` are shaped as in nbformat, with updates and clears applied.

    `messages` is everything that came on iopub, and `prompts` the text of each `input()` or `getpass()`.
    """

    id: str
    answers: list | None
    outputs: list = field(default_factory=list)
    messages: list = field(default_factory=list, repr=False)
    prompts: list = field(default_factory=list)
    reply: dict | None = field(default=None, repr=False)
    idle: bool = False
    clear_next: bool = False

    @property
    def text(self):
        """Standard output and each display's `text/plain`, in order."""
        pieces = []
        for output in self.outputs:
            if output.get("name") == "stdout":
                pieces.append(output["text"])
            elif "text/plain" in output.get("data", {}):
                pieces.append(output["data"]["text/plain"] + "\n")
        return "".join(pieces).removesuffix("\n")

    @property
    def html(self):
        return "".join(output.get("data", {}).get("text/html", "") for output in self.outputs)

    @property
    def stderr(self):
        return "".join(output["text"] for output in self.outputs if output.get("name") == "stderr")

    @property
    def error(self):
        """`"Name: message"` if the cell failed, else `None`."""
        if self.reply and self.reply["status"] != "ok":
            return f"{self.reply.get('ename', self.reply['status'])}: {self.reply.get('evalue', '')}"
        return None

    @property
    def traceback(self):
        """The traceback that was shown, without colours; empty if none was."""
        lines = [line for output in self.outputs for line in output.get("traceback", ())]
        return ANSI.sub("", "\n".join(lines))

    @property
    def payloads(self):
        return self.reply.get("payload", []) if self.reply else []

    def check(self):
        """Fail the test if the cell failed."""
        assert self.error is None, f"{self.error}\n{self.traceback}{self.stderr}"
        return self

    def add(self, kind, content):
        if self.clear_next:
            self.outputs, self.clear_next = [], False
        last = self.outputs[-1] if self.outputs else {}
        if kind == "stream" and last.get("name") == content["name"]:
            last["text"] += content["text"]
            return last
        self.outputs.append({"output_type": kind, **{k: v for k, v in content.items() if k != "transient"}})
        return self.outputs[-1]


class Kernel:
    """Use as a context manager. `env` is added to this process's environment; `None` removes a variable."""

    def __init__(self, cwd=None, env=None):
        self._scratch = tempfile.TemporaryDirectory(prefix="nbagent-kernel-")
        self.cwd = Path(cwd or tempfile.mkdtemp(dir=self._scratch.name))
        self._env = {k: str(v) for k, v in {**os.environ, **(env or {})}.items() if v is not None}
        self._cells = {}
        self._displays = {}
        self.cell = None
        self.plugin = None  # Gets the content of each request to the plugin.

    def __enter__(self):
        specs = Path(self._scratch.name, "kernels")
        write_kernelspec(specs)
        self.manager = KernelManager(
            kernel_name="python3",
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[str(specs)]),
            connection_file=str(Path(self._scratch.name, "connection.json")),
        )
        self.manager.start_kernel(cwd=str(self.cwd), env=self._env)
        self.pid = self.manager.provisioner.pid
        self.client = self.manager.client()
        self.client.start_channels()
        try:
            self.client.wait_for_ready(TIMEOUT)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.kill()
        self._scratch.cleanup()

    def run(self, code, cell_id=None, deleted=(), answers=None):
        """Run a cell to its end. `answers` go to `input()` and `getpass()`; `None` means no stdin."""
        self.start(code, cell_id, deleted, answers)
        return self.finish()

    def start(self, code, cell_id=None, deleted=(), answers=None, metadata=(), **content):
        """Start a cell and return it. It fills in during `wait_for` and `finish`."""
        metadata = {"deletedCells": list(deleted), **dict(metadata)} | (
            {"cellId": cell_id} if cell_id else {}
        )
        content = {
            "code": code,
            "silent": False,
            "store_history": True,
            "user_expressions": {},
            "allow_stdin": answers is not None,
            "stop_on_error": False,
            **content,
        }
        request = self.client.session.msg("execute_request", content, metadata=metadata)
        self.client.shell_channel.send(request)
        self.cell = Cell(request["header"]["msg_id"], None if answers is None else list(answers))
        self._cells[self.cell.id] = self.cell
        return self.cell

    def wait_for(self, text, timeout=TIMEOUT):
        """Wait until the started cell's text, HTML, stderr or prompts hold `text`."""
        cell = self.cell

        def shown():
            return any(text in part for part in (cell.text, cell.html, cell.stderr, *cell.prompts))

        self._pump(lambda: shown() or cell.idle, timeout)
        assert shown(), f"The cell ended without showing {text!r}: {cell}"
        return cell

    def answer(self, text):
        """Answer a prompt that `answers` had nothing left for."""
        self.client.input(text)

    def interrupt(self):
        self.manager.interrupt_kernel()

    def finish(self, timeout=TIMEOUT):
        """Wait for the started cell to end, and return it."""
        cell = self.cell
        self._pump(lambda: cell.idle and cell.reply, timeout)
        return cell

    def eval(self, expression):
        """The value of an expression that JSON can hold. It is not a cell: no hooks, no history."""
        wrapped = f"__import__('json').dumps(({expression}))"
        self.start("", silent=True, store_history=False, user_expressions={"value": wrapped})
        value = self.finish().reply["user_expressions"]["value"]
        assert value["status"] == "ok", f"{expression} raised {value['ename']}: {value['evalue']}"
        return json.loads(ast.literal_eval(value["data"]["text/plain"]))

    def complete(self, code):
        """What Tab offers at the end of `code`."""
        return self.client.complete(code, reply=True, timeout=TIMEOUT)["content"]["matches"]

    def kill(self):
        """End the kernel at once, as a crash would."""
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)

    def shutdown(self):
        """Ask the kernel to exit, as a front end does, so that its exit handlers run."""
        self.manager.shutdown_kernel()

    def _pump(self, done, timeout):
        deadline = time.monotonic() + timeout
        while not done():
            if time.monotonic() > deadline:
                raise TimeoutError(f"Still waiting after {timeout} s: {self.cell}")
            channel = self.client.shell_channel if self.cell.idle else self.client.iopub_channel
            try:
                self._receive(channel.get_msg(timeout=0.02))
            except queue.Empty:
                assert self.manager.is_alive(), f"The kernel died: {self.cell}"
                if self.client.stdin_channel.msg_ready():
                    self._receive(self.client.stdin_channel.get_msg(timeout=1))

    def _receive(self, message):
        cell = self._cells.get(message["parent_header"].get("msg_id"))
        kind, content = message["msg_type"], message["content"]
        if cell is None:
            return
        if kind == "execute_reply":
            cell.reply = content
        elif kind == "nbagent_request":
            self.plugin(content)
        elif kind == "input_request":
            cell.prompts.append(content["prompt"])
            if cell.answers:
                self.answer(cell.answers.pop(0))
        else:
            cell.messages.append(message)
            self._apply(cell, kind, content)

    def _apply(self, cell, kind, content):
        display_id = (content.get("transient") or {}).get("display_id")
        if kind == "status":
            cell.idle = content["execution_state"] == "idle"
        elif kind == "clear_output":
            cell.clear_next = content["wait"]
            if not content["wait"]:
                cell.outputs = []
        elif kind == "update_display_data":
            for output in self._displays.get(display_id, ()):
                output.update(data=content["data"], metadata=content["metadata"])
        elif kind in ("stream", "display_data", "execute_result", "error"):
            output = cell.add(kind, content)
            if display_id:
                self._displays.setdefault(display_id, []).append(output)
