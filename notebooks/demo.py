"""`make demo`: run the first tutorial live on the embedded model, print its traces, and write it as HTML."""

import contextlib
import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError
from nbconvert import HTMLExporter

from nbagent import Agent, AgentError

HERE = Path(__file__).resolve().parent
TUTORIAL = HERE / "01-first-agent.ipynb"
PAGE = HERE.parent / "build" / "demo.html"

# By cell id: these take the place of the tutorial's recording, so every reply is new and no file changes.
LIVE = {
    "about-the-model": "This page was made by a live run of the embedded model.",
    "setup": "%load_ext nbagent\n%agent model local",
}
# Runs in the kernel after the tutorial, which keeps two of its answers in `result` and `both`.
REPORT = """
from nbagent.results import Note

notes = [step.text for step in result.steps if isinstance(step, Note)]
print(*notes, f"The model was {result.model}.", sep="\\n")
print(f"Its first answer took {result.turns} turns and {result.usage.total_tokens:,} tokens.")
print(f"One reply made {max(len(message.calls) for message in both.messages)} calls.")
result.raise_for_status()
if all(call.is_error for call in result.tool_calls):
    raise RuntimeError("No tool ran: the model answered without a call that worked.")
"""


def print_source(cell, **_):
    print("\n" + "-" * 72, flush=True)
    if cell.id != "report":
        print(cell.source, end="\n\n", flush=True)


def print_outputs(cell, **_):
    for output in cell.outputs:
        print(output.get("text") or output.get("data", {}).get("text/plain", ""), flush=True)


def fetch_weights():
    """Here and not in the kernel, so that the download's progress shows in the terminal."""
    with contextlib.suppress(AgentError):  # The tutorial then says what is wrong.
        Agent("local").run("Hello", max_tokens=1)


def main():
    notebook = nbformat.read(TUTORIAL, as_version=4)
    cells = {cell.id: cell for cell in notebook.cells}
    for id, source in LIVE.items():
        cells[id].source = source
    notebook.cells.append(nbformat.v4.new_code_cell(REPORT, id="report"))

    # The kernel must be this environment's, whatever else is installed under its name.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    # No editor is here, so --notebook reads the saved tutorial.
    os.environ["NBAGENT_NOTEBOOK"] = str(TUTORIAL)
    PAGE.unlink(missing_ok=True)
    fetch_weights()
    print("Running the first tutorial live.")
    client = NotebookClient(notebook, on_cell_execute=print_source, on_cell_executed=print_outputs)
    client.extra_arguments = ["--IPKernelApp.log_level=ERROR"]
    try:
        client.execute()
    except CellExecutionError as error:
        sys.exit(f"The demo failed. {error.ename}: {error.evalue}")
    except DeadKernelError:
        sys.exit("The demo failed: the kernel ended, perhaps for lack of memory.")

    notebook.cells.pop()
    page, _ = HTMLExporter().from_notebook_node(notebook, {"metadata": {"name": "nbagent demo"}})
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(page, encoding="utf-8")
    print(f"The page with the full traces and usage is {PAGE}")


if __name__ == "__main__":
    main()
