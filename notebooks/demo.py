"""`make demo`: run the first tutorial live on the embedded model, print its traces, and write it as HTML."""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbconvert import HTMLExporter

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "build" / "demo.html"


def print_cell(cell, **_):
    print(f"\n{'─' * 72}\n{cell.source}\n")
    for output in cell.outputs:
        print(output.get("text") or output.get("data", {}).get("text/plain", ""), flush=True)


def main():
    notebook = nbformat.read(HERE / "01-first-agent.ipynb", as_version=4)
    # The kernel is this environment's, and in an empty folder it finds no recording to replay.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    os.environ.update(JUPYTER_PREFER_ENV_PATH="1", NBAGENT_RECORDING="record")
    os.environ.pop("NBAGENT_MODEL", None)
    print("Running the first tutorial live. The first run downloads the model's weights.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        client = NotebookClient(notebook, on_cell_executed=print_cell, timeout=None)
        try:
            client.execute(cwd=folder)
        except CellExecutionError as error:
            sys.exit(f"{error.ename}: {error.evalue}")
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(HTMLExporter().from_notebook_node(notebook)[0], encoding="utf-8")
    print(f"\nThe page with the full traces and usage is {PAGE}")


if __name__ == "__main__":
    main()
