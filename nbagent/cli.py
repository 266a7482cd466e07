"""The `nbagent` command."""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from nbagent.errors import AgentError, ConfigError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="nbagent", description="Tools for notebooks that use nbagent.")
    parser.add_argument("--version", action="version", version=f"nbagent {version('jupyter-nbagent')}")
    record = parser.add_subparsers(dest="command", required=True).add_parser(
        "record",
        help="run notebooks from top to bottom, and save their recordings and outputs",
        description="Run each notebook in a fresh kernel. Replies that match are reused, the rest are "
        "recorded, unused ones are pruned, and the outputs are saved.",
    )
    record.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK", help="a notebook or a folder")
    record.add_argument("--fresh", action="store_true", help="reuse no reply that was recorded before")
    record.add_argument("--kernel", metavar="NAME", help="use this kernel in place of the notebook's")
    options = parser.parse_args(arguments)
    try:
        return _record(options)
    except AgentError as error:
        print(f"nbagent: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted. The replies so far are kept, and nothing was pruned.", file=sys.stderr)
        return 130


def _record(options: argparse.Namespace) -> int:
    if missing := [name for name in ("nbclient", "ipykernel") if importlib.util.find_spec(name) is None]:
        raise ConfigError(f"Running notebooks needs more packages: pip install {' '.join(missing)}")
    from nbagent.lab.record.command import record_notebooks

    fresh = options.fresh or os.environ.get("NBAGENT_RECORDING", "").strip().lower() == "record"
    return 0 if record_notebooks(options.notebooks, fresh=fresh, kernel=options.kernel) else 1
