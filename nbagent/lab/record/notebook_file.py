"""Running one notebook in a fresh kernel, the way nbval will, and saving it."""

from __future__ import annotations

import asyncio
import getpass
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager, NoSuchKernel
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from nbagent import jsonl
from nbagent.errors import AgentError, ConfigError, FileError
from nbagent.recording.journal import NOTEBOOK_VARIABLE
from nbagent.render.formats import clip, one_line, visible
from nbagent.tools import background

_GENERIC = "python3"
_WIDGET = "application/vnd.jupyter.widget-view+json"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_QUOTED = re.compile(r"[\"'\s=(]")


class NotebookFile:
    """Nothing reaches the disk before `save`. `pending` numbers the cells whose run waits for an answer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pending: list[int] = []
        try:
            self._original = path.read_bytes()
        except OSError as error:
            raise FileError(f"Cannot read {path}: {error.strerror}.") from None
        try:
            self._notebook = nbformat.reads(jsonl.as_utf8(self._original).decode(), as_version=4)
            self.code_cells = [
                (index, each) for index, each in enumerate(self._notebook.cells) if _is_code(each)
            ]
        except Exception as error:  # nbformat raises whatever a misshapen document leads it to.
            reason = error.__cause__ or error
            detail = reason if isinstance(reason, ValueError) else f"a field is missing or wrong ({reason!r})"
            raise FileError(f"{path} is not a Jupyter notebook: {one_line(str(detail), 200)}") from None

    @classmethod
    def mentions(cls, path: Path, recording: Path) -> bool:
        """Whether the notebook's code names that file. One that cannot be read is searched as text."""
        try:
            text = "\n".join(cell.source for _, cell in cls(path).code_cells)
        except FileError:
            return path.is_file() and recording.name.encode() in path.read_bytes()
        words = [word for word in _QUOTED.split(text) if word.endswith(recording.name.split()[-1])]
        # A name that leads to another file, as in another folder, is not this one.
        others = [(path.parent / word).resolve() for word in words]
        return recording.name in text and any(each == recording or not each.exists() for each in others)

    def run(self, environment: dict[str, str], kernel: str | None) -> None:
        """Raises an `AgentError` that names the cell which failed."""
        name = kernel or self._notebook.metadata.get("kernelspec", {}).get("name") or _GENERIC
        with tempfile.TemporaryDirectory(prefix="nbagent-record-") as folder:
            so_far = Path(folder, self.path.name)
            asyncio.run(self._run({**environment, NOTEBOOK_VARIABLE: str(so_far)}, name, so_far))

    def save(self) -> None:
        if not self.path.is_file() or self.path.read_bytes() != self._original:
            raise FileError("It was changed while it ran. The replies are kept, so run the command again.")
        self._notebook.metadata.pop("widgets", None)
        for index, cell in self.code_cells:
            cell.metadata.pop("execution", None)
            cell.outputs = _lasting(cell.outputs)
            statuses = (each.get("metadata", {}).get("nbagent", {}).get("status") for each in cell.outputs)
            if "pending" in statuses:
                self.pending.append(index + 1)
        text = nbformat.writes(self._notebook) + "\n"
        jsonl.replace(self.path.resolve(), text.encode("utf-8", "backslashreplace"))

    async def _run(self, environment: dict[str, str], kernel: str, so_far: Path) -> None:
        manager = AsyncKernelManager(kernel_name=kernel, kernel_spec_manager=_Kernels())
        client = NotebookClient(self._notebook, km=manager, record_timing=False, timeout=None)
        try:
            await client.async_start_new_kernel(
                cwd=str(self.path.absolute().parent), env=environment, stderr=subprocess.DEVNULL
            )
            connection = await client.async_start_new_kernel_client()
        except NoSuchKernel:
            raise ConfigError(f"There is no kernel named {kernel!r}. Add --kernel python3.") from None
        except (RuntimeError, OSError) as error:
            raise AgentError(f"The kernel {kernel!r} did not start: {error}") from None
        connection.allow_stdin = bool(sys.stdin and sys.stdin.isatty())
        answering = asyncio.create_task(_answer_at_terminal(connection))
        try:
            for index, cell in self.code_cells:
                if "%agent" in cell.source:  # A prompt may read the cells above, with their new outputs.
                    so_far.write_text(json.dumps(self._notebook), "utf-8")
                await self._run_cell(client, index, cell)
        finally:
            answering.cancel()
            await manager.shutdown_kernel()
            connection.stop_channels()

    async def _run_cell(self, client: NotebookClient, index: int, cell: Any) -> None:
        if _is_marked(cell, "skip") or not cell.source.strip():
            return
        client.allow_errors = _is_marked(cell, "raises-exception")
        where = f"Cell {index + 1} ({one_line(cell.source, 60)})"
        try:
            await client.async_execute_cell(cell, index, execution_count=client.code_cells_executed + 1)
        except CellExecutionError as error:
            shown = [line for each in cell.outputs for line in each.get("traceback", ())]
            detail = _COLOUR.sub("", "\n".join(shown)) or f"{error.ename}: {error.evalue}"
            raise AgentError(f"{where} failed:\n{visible(clip(detail, 4000))}") from None
        except DeadKernelError:
            # nbclient reports an interrupt as a dead kernel too.
            if (task := asyncio.current_task()) and task.cancelling():
                raise asyncio.CancelledError from None
            raise AgentError(f"{where} ended the kernel.") from None


class _Kernels(KernelSpecManager):
    """The generic `python3` is this interpreter, which has nbagent, whatever else has that name."""

    def get_kernel_spec(self, kernel_name: str) -> KernelSpec:
        if kernel_name not in (_GENERIC, "python"):
            return super().get_kernel_spec(kernel_name)
        from ipykernel.kernelspec import RESOURCES, get_kernel_dict

        return KernelSpec(resource_dir=RESOURCES, **get_kernel_dict())


async def _answer_at_terminal(connection: Any) -> None:
    while True:
        content = (await connection.get_stdin_msg())["content"]
        typed = background.spawn(lambda: _ask(content["prompt"], content.get("password", False)))  # noqa: B023
        connection.input(await asyncio.wrap_future(typed))


def _ask(prompt: str, secret: bool) -> str:
    try:
        return (getpass.getpass if secret else input)(visible(prompt))
    except EOFError:
        return ""


def _is_code(cell: Any) -> bool:
    # Passing over a cell that was meant to run would have its replies pruned.
    if cell.cell_type not in ("code", "markdown", "raw") or not isinstance(cell.source, str):
        raise ValueError(f"a cell of type {cell.cell_type!r} is not code, markdown or raw text")
    return bool(cell.cell_type == "code")


def _is_marked(cell: Any, mark: str) -> bool:
    """Whether the cell has nbval's tag or comment of this name."""
    comment = f"NBVAL_{mark.upper().replace('-', '_')}"
    commented = re.search(rf"^\s*#+\s*{comment}\s*$", cell.source, re.M)
    return bool(commented) or f"nbval-{mark}" in cell.metadata.get("tags", ())


def _lasting(outputs: list[Any]) -> list[Any]:
    """The outputs to save. Blanked displays and widgets' random ids go, and a stream's pieces are joined."""
    kept: list[Any] = []
    for output in outputs:
        output.get("data", {}).pop(_WIDGET, None)
        if output.output_type == "stream" and kept and kept[-1].get("name") == output.name:
            kept[-1].text += output.text
        elif output.get("data", True):
            kept.append(output)
    return kept
