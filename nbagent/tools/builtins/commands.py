"""The `shell` built-in."""

from __future__ import annotations

import codecs
import contextlib
import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from typing import IO

from nbagent.errors import ToolError
from nbagent.messages import WHOLE_CALL, Json
from nbagent.models import keys
from nbagent.tools.builtins.folder import existing_folder
from nbagent.tools.builtins.limits import PAGE_CHARS, TimeLimit, require_positive
from nbagent.tools.context import ToolContext
from nbagent.tools.definition import Guard, Tool, built_in
from nbagent.tools.previews.kinds import cut_mark
from nbagent.tools.watchdog import watched
from nbagent.wording import Ends

_KEY_VARIABLE = re.compile(
    r".*API_?KEY|(ANTHROPIC|OPENAI|AZURE_OPENAI)_.*(KEY|TOKEN)|HF_TOKEN|HUGGING_FACE_HUB_TOKEN"
    r"|AWS_BEARER_TOKEN_BEDROCK",
    re.IGNORECASE,
)


def shell(
    folder: str | os.PathLike[str] | None = None,
    *,
    timeout: float = 60,
    max_chars: int = PAGE_CHARS,
    env: Mapping[str, str] | None = None,
    approve: Guard = True,
) -> Tool:
    """Lets the model run commands, starting in `folder` or else the current one. It is not a sandbox.

    A command gets this process's environment without API keys, plus `env`. Its whole process group
    is killed when it ends, after `timeout` seconds, or on an interrupt.
    """
    require_positive(timeout=timeout, max_chars=max_chars)
    start = None if folder is None else existing_folder(folder)

    def shell(command: str, context: ToolContext | None = None) -> str:
        inherited = {name: value for name, value in os.environ.items() if not _is_key(name)}
        output = Ends(max_chars // 2, cut_mark)
        seconds = TimeLimit(timeout).within(context)
        status = _run(command, start, {**inherited, **(env or {})}, seconds, output)
        text = str(output).rstrip()
        if status is None:
            raise ToolError(
                f"The command was stopped at its time limit of {round(seconds, 3):g} s.\n{text}".rstrip()
            )
        if status:
            if context:
                context.record.took_effect = WHOLE_CALL
            raise ToolError(f"Exit status {status}.\n{text}".rstrip())
        return text or "(no output)"

    description = (
        f"Run a {'cmd.exe' if os.name == 'nt' else 'shell'} command and return its output. Each call is a "
        f"new shell with no input. It is stopped after {timeout:g} s, and background jobs end with it."
    )
    return built_in(
        shell, description=description, approve=approve, as_code=functools.partial(_as_code, folder)
    )


def _is_key(variable: str) -> bool:
    return bool(_KEY_VARIABLE.fullmatch(variable)) or variable in keys.signed_in_with


def _as_code(folder: str | os.PathLike[str] | None, args: Json) -> str:
    start = "" if folder is None else f"cd {shlex.quote(os.path.expanduser(folder))}\n"
    return f"%%bash --no-raise-error\n{start}{args['command']}"


def _run(
    command: str, folder: os.PathLike[str] | None, env: dict[str, str], timeout: float, output: Ends
) -> int | None:
    """The exit status, or `None` if time ran out."""
    posix = os.name == "posix"
    process = subprocess.Popen(
        watched([shutil.which("bash") or "/bin/sh", "-c", command], keep_status=True) if posix else command,
        shell=not posix,
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    reader = threading.Thread(target=_drain, args=(process.stdout, output), name="nbagent-shell", daemon=True)
    try:
        reader.start()
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        return None
    finally:
        _kill_group(process.pid)
        process.wait()
        reader.join(1)  # A daemon that left the group may hold the pipe open for ever.


def _drain(pipe: IO[bytes], output: Ends) -> None:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    with pipe:
        while chunk := os.read(pipe.fileno(), 65536):
            output.add(decoder.decode(chunk))
    output.add(decoder.decode(b"", final=True))


def _kill_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True, check=False)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
