"""A real kernel, with the part of a front end that keeps widgets, clicks them and types into them."""

import queue
import time

from tests.support.kernel import TIMEOUT, Kernel
from tests.support.markup import Page

VIEW = "application/vnd.jupyter.widget-view+json"


class WidgetKernel(Kernel):
    """`models` has the state of every open widget, by id."""

    def __enter__(self):
        self.models, self._idles = {}, {}
        return super().__enter__()

    def shown(self, cell):
        """The widgets that a cell shows, in order; of a panel's tabs, only the one in front."""
        roots = [each["data"][VIEW]["model_id"] for each in cell.outputs if VIEW in each.get("data", {})]
        return [widget for root in roots for widget in self._walk(root)]

    def find(self, cell, **wanted):
        found = [each for each in self.shown(cell) if wanted.items() <= each.items()]
        assert found, f"No widget has {wanted}: {[each.get('description') for each in self.shown(cell)]}"
        return found[0]

    def buttons(self, cell):
        return [each["description"] for each in self.shown(cell) if each["_model_name"] == "ButtonModel"]

    def words(self, cell):
        """The text of the HTML widgets that a cell shows."""
        bodies = (each["value"] for each in self.shown(cell) if "nba-html" in each["_dom_classes"])
        return " ".join(Page(body).text for body in bodies)

    def click(self, cell, description, wait=True):
        button = self.find(cell, description=description)
        self.until(lambda: not (wait and button["disabled"]))
        return self.press(button, wait)

    def press(self, button, wait=True):
        message = self._send(button, {"method": "custom", "content": {"event": "click"}})
        return self.done(message) if wait else message

    def set(self, widget, acts=True, **values):
        """Change a widget as a person would. `acts` says whether that sets some work going."""
        self.done(self.change(widget, **values), acts)

    def change(self, widget, sent=None, **values):
        """`set`, without waiting for a kernel that may be busy. `sent` is when, if not now."""
        widget.update(values)
        return self._send(widget, {"method": "update", "state": values, "buffer_paths": []}, sent)

    def type(self, widget, text):
        self.set(widget, acts=False, value=text)

    def open_tab(self, cell, title):
        bar = self.find(cell, _model_name="ToggleButtonsModel")
        if (index := bar["_options_labels"].index(title)) != bar["index"]:
            self.set(bar, index=index)

    def done(self, message, acts=True):
        """The kernel goes idle once for a message, and once more for the work that it sets going."""
        self.until(lambda: self._idles.get(message, 0) >= 1 + acts)

    def until(self, condition):
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            assert time.monotonic() < deadline, "The kernel never got there."
            try:
                self._receive(self.client.iopub_channel.get_msg(timeout=0.05))
            except queue.Empty:
                assert self.manager.is_alive()

    def _send(self, widget, data, sent=None):
        message = self.client.session.msg("comm_msg", {"comm_id": widget["id"], "data": data})
        if sent:
            message["header"]["date"] = sent
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def _walk(self, id, before=None):
        widget = self.models[id]
        if self.models[widget["layout"].removeprefix("IPY_MODEL_")]["display"] == "none":
            return
        yield widget
        children = [child.removeprefix("IPY_MODEL_") for child in widget.get("children", [])]
        if "nba-pages" in widget["_dom_classes"]:
            children = [children[self.models[before]["index"]]]
        for earlier, child in zip([None, *children], children, strict=False):
            yield from self._walk(child, earlier)

    def _receive(self, message):
        kind, content, parent = (
            message["msg_type"],
            message["content"],
            message["parent_header"].get("msg_id"),
        )
        if kind == "comm_open":
            self.models[content["comm_id"]] = {**content["data"]["state"], "id": content["comm_id"]}
        elif kind == "comm_msg" and content["data"]["method"] in ("update", "echo_update"):
            self.models[content["comm_id"]].update(content["data"]["state"])
        elif kind == "comm_close":
            del self.models[content["comm_id"]]
        elif kind == "status" and content["execution_state"] == "idle":
            self._idles[parent] = self._idles.get(parent, 0) + 1
        elif kind == "update_display_data" and parent not in self._cells:
            self._apply(None, kind, content)
        super()._receive(message)
