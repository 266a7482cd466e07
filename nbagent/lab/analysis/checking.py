"""Running an exported notebook in a fresh kernel, in which nbagent cannot be imported."""

from __future__ import annotations

import json
import os
import queue
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from nbagent.errors import ConfigError
from nbagent.lab.analysis.nodes import EXPECTS_ERROR
from nbagent.optional import require
from nbagent.tools.saved_cells import joined
from nbagent.wording import first

_WITHOUT_US = "__import__('sys').modules['nbagent'] = None"
_START_SECONDS = 60


def check(path: Path, folder: Path) -> None:
    """Raises `ConfigError` for the first cell that fails. The file stays as it is."""
    try:
        require("ipykernel", f"{path.name} was written, but --check", "test")
    except ImportError as error:
        raise ConfigError(str(error)) from None
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    cells = json.loads(path.read_bytes())["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    # With no folders to look in, the kernel is that of this interpreter.
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    environment = {name: value for name, value in os.environ.items() if name != "JPY_SESSION_NAME"}
    manager.start_kernel(cwd=str(folder), env=environment, stdout=DEVNULL, stderr=DEVNULL)
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(_START_SECONDS)
        _failure(manager, client, _WITHOUT_US)
        for cell in code:
            failure = _failure(manager, client, joined(cell["source"]))
            if failure and (EXPECTS_ERROR not in cell["metadata"].get("tags", ()) or not manager.is_alive()):
                raise ConfigError(
                    f"{path.name} was written, but in a fresh kernel its cell [{cell['execution_count']}] "
                    f"fails: {first(failure, 300).rstrip('.')}. "
                    "It may need a cell that was edited, moved, deleted or private. "
                    "Mend the export, or mend this notebook and export again."
                )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def _failure(manager: Any, client: Any, source: str) -> str:
    client.execute(source, allow_stdin=False, stop_on_error=False)
    while manager.is_alive():
        try:
            content = client.get_shell_msg(timeout=1)["content"]
        except queue.Empty:
            continue
        if content.get("ename") == "NoneType":  # The code ran, so IPython has no exception to name.
            return "its result cannot be displayed"
        if "execution_count" in content or content["status"] != "ok":
            return "" if content["status"] == "ok" else f"{content.get('ename')}: {content.get('evalue')}"
    return "the kernel died"
