"""A notebook in front of a real kernel, which answers as the plugin does, for tests that need no browser."""

import copy
import itertools
from dataclasses import dataclass, field

import pytest

from nbagent.notebook.frontend.link import PROTOCOL
from tests.support.notebook import FORGET, SETUP


@dataclass(eq=False)
class EditorCell:
    id: str
    source: str
    kind: str = "code"
    outputs: list = field(default_factory=list)
    tags: list = field(default_factory=list)
    trusted: bool = True
    queued: bool = False
    count: int | None = None
    stamp: dict | None = None  # Where nbagent inserted it: its prompt's cell, the run and its source then.

    @property
    def histories(self):
        ours = (output.get("metadata", {}).get("nbagent", {}) for output in self.outputs)
        return [each["history"] for each in ours if "history" in each]


class Editor:
    """Change `cells` as a person would. `requests` are those that the kernel made."""

    def __init__(self, kernel):
        self.kernel = kernel
        self.cells = []
        self.requests = []
        self.answers = True
        self.protocol = PROTOCOL
        self._deleted = []
        self._ids = itertools.count(1)
        kernel.plugin = self._answer

    def add(self, source, at=None, **fields):
        cell = EditorCell(f"cell-{next(self._ids)}", source, **fields)
        self.cells.insert(len(self.cells) if at is None else at, cell)
        return cell

    def prompts(self, *texts):
        """Add a prompt cell for each text, and run it."""
        cells = [self.add(f"%%agent\n{text}") for text in texts]
        for cell in cells:
            self.run(cell).check()
        return cells

    def delete(self, cell):
        self.cells.remove(cell)
        self._deleted.append(cell.id)

    def move(self, cell, to):
        self.cells.remove(cell)
        self.cells.insert(to, cell)

    def run(self, cell, source=None, **options):
        """Run a cell, or a new one at the end that has this source."""
        cell = self.add(cell) if isinstance(cell, str) else cell
        cell.source = cell.source if source is None else source
        cell.outputs, cell.trusted, cell.queued = [], True, True
        deleted = [id for id in self._deleted if id not in [each.id for each in self.cells]]
        self._deleted = []
        metadata = {"nbagent": {"protocol": self.protocol}}
        self.kernel.start(cell.source, cell.id, deleted, metadata=metadata, **options)
        ran = self.kernel.finish()
        cell.outputs, cell.queued, cell.count = ran.outputs, False, ran.reply.get("execution_count")
        return ran

    def run_all(self, after_each=lambda cell: None):
        code = [cell for cell in self.cells if cell.kind == "code"]
        for cell in code:
            cell.outputs, cell.queued = [], True
        for cell in code:
            self.run(cell).check()
            after_each(cell)

    def sent(self, cell, source=None):
        """Run it, and give the user's messages in its last request."""
        self.run(cell, source).check()
        return self.kernel.eval("prompts()")

    def restart(self):
        """The kernel forgets everything, as in a restart, and the extension is set up again."""
        self.kernel.run(FORGET).check()
        self.kernel.run(SETUP).check()

    def _answer(self, request):
        self.requests.append(request)
        if request["operation"] == "tidy":
            for cell in [each for each in self.cells if _is_left_over(each, request)]:
                self.delete(cell)
        if self.answers and "token" in request:
            content = {"token": request["token"], "result": self._result(request)}
            client = self.kernel.client
            client.control_channel.send(client.session.msg("nbagent_reply", content))

    def _result(self, request):
        by_id = {cell.id: cell for cell in self.cells}
        match request["operation"]:
            case "outline":
                return {"path": "test.ipynb", "cells": list(map(_slot, self.cells))}
            case "stored":
                return [by_id[id].histories for id in request["ids"]]
            case "read" | "whole":
                return [_as_saved(by_id[id]) for id in request["ids"]]
            case "insert":
                self._insert(request)
            case "figures":
                return [by_id[id].outputs[place]["data"] for id, place in request["places"]]
        return None

    def _insert(self, request):
        stamp = {name: request[name] for name in ("prompt", "run", "source")}
        anchor, ids = request["after"] or request["prompt"], [cell.id for cell in self.cells]
        at = ids.index(anchor) + 1 if anchor else len(ids)
        while at < len(ids) and (self.cells[at].stamp or {}).get("run") == request["run"]:
            at += 1
        fields = {name: request[name] for name in ("kind", "outputs", "count")}
        self.add(request["source"], at, stamp=stamp, **fields)


def _is_left_over(cell, request):
    stamp = cell.stamp
    is_earlier = stamp and stamp["prompt"] == request["prompt"] and stamp["run"] != request["run"]
    return is_earlier and stamp["source"] == cell.source and not cell.tags


def _slot(cell):
    tagged, histories = "nbagent-hide" in cell.tags, copy.deepcopy(cell.histories)
    if not (tagged or histories or "agent" in cell.source):
        return cell.id
    for history in histories:
        for entry in history["entries"] if isinstance(history["entries"], list) else ():
            entry.pop("steps", None)
    fields = {"source": cell.source, "queued": cell.queued, "trusted": cell.trusted}
    return {"id": cell.id, "kind": cell.kind, "tagged": tagged, "histories": histories, **fields}


def _as_saved(cell):
    metadata = {"tags": cell.tags} | ({"nbagent": cell.stamp} if cell.stamp else {})
    saved = {"id": cell.id, "cell_type": cell.kind, "source": cell.source, "metadata": metadata}
    return saved | ({"outputs": cell.outputs, "execution_count": cell.count} if cell.kind == "code" else {})


@pytest.fixture
def editor(nb):
    return Editor(nb)
