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
        return self.press(self.find(cell, description=description), wait)

    def press(self, button, wait=True):
        message = self._send(button, {"method": "custom", "content": {"event": "click"}})
        return self.done(message) if wait else message

    def set(self, widget, acts=True, **values):
        """Change a widget as a person would. `acts` says whether that sets some work going."""
        widget.update(values)
        self.done(self._send(widget, {"method": "update", "state": values, "buffer_paths": []}), acts)

    def type(self, widget, text):
        self.set(widget, acts=False, value=text)

    def open_tab(self, cell, title):
        book = self.find(cell, _model_name="TabModel")
        if (index := book["titles"].index(title)) != book["selected_index"]:
            self.set(book, selected_index=index)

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

    def _send(self, widget, data):
        message = self.client.session.msg("comm_msg", {"comm_id": widget["id"], "data": data})
        self.client.shell_channel.send(message)
        return message["header"]["msg_id"]

    def _walk(self, id):
        widget = self.models[id]
        if self.models[widget["layout"].removeprefix("IPY_MODEL_")]["display"] == "none":
            return
        yield widget
        children = widget.get("children", [])
        for child in [children[widget["selected_index"]]] if "selected_index" in widget else children:
            yield from self._walk(child.removeprefix("IPY_MODEL_"))

    def _receive(self, message):
        kind, content, parent = (
            message["msg_type"],
            message["content"],
            message["parent_header"].get("msg_id"),
        )
        if kind == "comm_open":
            self.models[content["comm_id"]] = {**content["data"]["state"], "id": content["comm_id"]}
        elif kind == "comm_msg" and content["data"]["method"] == "update":
            self.models[content["comm_id"]].update(content["data"]["state"])
        elif kind == "comm_close":
            del self.models[content["comm_id"]]
        elif kind == "status" and content["execution_state"] == "idle":
            self._idles[parent] = self._idles.get(parent, 0) + 1
        elif kind == "update_display_data" and parent not in self._cells:
            self._apply(None, kind, content)
        super()._receive(message)
