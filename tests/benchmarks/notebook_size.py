"""How long a prompt takes to reach the model in a large notebook, against a small one, in a real JupyterLab.

python -m tests.benchmarks.notebook_size [RUNS]
"""

import base64
import io
import os
import statistics
import sys
import time

from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from PIL import Image

import tests.conftest  # noqa: F401 (It clears the providers' variables.)
from tests.benchmarks.tables import table
from tests.support.echo import Echo
from tests.support.lab import APP, Lab

GOAL = 1.5
PROMPTS = {"`%%agent`": "%%agent\nWhy?", "`%%agent --notebook`": "%%agent --notebook\nWhy?"}
RUN = f"""() => {{
    const start = performance.timeOrigin + performance.now()
    window.running = true
    {APP}.commands.execute("notebook:run-cell").finally(() => {{ window.running = false }})
    return start
}}"""


class Timed(Echo):
    def _answer(self, request):
        self.arrived = time.time()
        return super()._answer(request)


def figure():
    """About 240 kB as a notebook holds it."""
    file = io.BytesIO()
    Image.frombytes("RGB", (300, 200), os.urandom(180_000)).save(file, "PNG")
    data = {"image/png": base64.b64encode(file.getvalue()).decode(), "text/plain": "<Figure>"}
    return new_code_cell("plot(sales)", outputs=[new_output("display_data", data)])


def printout():
    return new_code_cell("print(rows)", outputs=[new_output("stream", text=f"{'0123456789 ' * 9}\n" * 600)])


def cells(count, setup):
    """Markdown, a printout and a figure in turn, between the set-up and the prompt."""
    makers = [lambda: new_markdown_cell("Some words about the sales. " * 8), printout, figure]
    return [setup, *(makers[index % 3]() for index in range(count - 2)), "%%agent\nWhy?"]


def delay(notebook, echo, index, source):
    notebook.page.bring_to_front()
    notebook.write(index, source)
    notebook.select(index)
    notebook.page.wait_for_timeout(700)
    asked = len(echo.requests)
    start = notebook.page.evaluate(RUN)
    while len(echo.requests) == asked:  # Asking the page meanwhile would slow it.
        time.sleep(0.05)
    notebook.wait_idle()
    assert echo.prompts == ["Why?"] and ("Cell " in echo.text) == ("--notebook" in source)
    assert "did not answer" not in str(notebook.outputs(index))
    return echo.arrived * 1000 - start


def main(runs=31):
    with Timed() as echo, Lab(windowed=True) as lab:
        notebooks = {count: lab.open(cells(count, echo.setup)) for count in (5, 500)}
        for notebook in notebooks.values():
            notebook.run(0)
        megabytes = notebooks[500].path.stat().st_size / 1e6
        time.sleep(45)  # JupyterLab draws the cells of a large notebook in the background after it opens.
        rows = []
        for title, source in PROMPTS.items():
            samples = {count: [] for count in notebooks}
            for _ in range(runs + 1):
                for count, notebook in notebooks.items():
                    samples[count].append(delay(notebook, echo, count - 1, source))
            small, large = (statistics.median(each[1:]) for each in samples.values())
            result = "met" if large / small <= GOAL else "**missed**"
            rows.append(
                [title, f"{small:.0f} ms", f"{large:.0f} ms", f"{large / small:.2f}", f"≤ {GOAL}", result]
            )
    print(table(["Prompt", "5 cells", f"500 cells, {megabytes:.0f} MB", "Ratio", "Goal", "Result"], rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
