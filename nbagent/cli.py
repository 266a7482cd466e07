"""The `nbagent` command."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import io
import os
import sys
import traceback
from collections.abc import Sequence
from fractions import Fraction
from importlib.metadata import version
from pathlib import Path

from nbagent.errors import AgentError, ConfigError


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="nbagent", description="Tools for notebooks that use nbagent.")
    parser.add_argument("--version", action="version", version=f"nbagent {version('jupyter-nbagent')}")
    commands = parser.add_subparsers(dest="command", required=True)
    record = commands.add_parser(
        "record",
        help="run notebooks from top to bottom, and save their recordings and outputs",
        description="Run each notebook in a fresh kernel. Replies that match are reused, the rest are "
        "recorded, unused ones are pruned, and the outputs are saved.",
    )
    evaluation = commands.add_parser(
        "eval",
        help="run a module's agent on a file of cases, and fail if it does too badly",
        description="Run the module's `agent` on each case, with the module's `checks`, or else with "
        "`contains` on the column `expected`. Tools really run.",
        epilog="The exit status is 1 below --min-pass or on a regression, and 2 if the run itself failed.",
    )
    _declare_record(record)
    _declare_eval(evaluation)
    options = parser.parse_args(arguments)
    try:
        return _record(options) if options.command == "record" else _eval(options)
    except AgentError as error:
        print(f"nbagent: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        kept = " The replies so far are kept, and nothing was pruned." if options.command == "record" else ""
        print(f"\nInterrupted.{kept}", file=sys.stderr)
        return 130


def _declare_record(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK", help="a notebook or a folder")
    parser.add_argument("--fresh", action="store_true", help="reuse no reply that was recorded before")
    parser.add_argument("--kernel", metavar="NAME", help="use this kernel in place of the notebook's")


def _declare_eval(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("module", type=Path, metavar="MODULE.py", help="an exported or hand-written module")
    parser.add_argument("cases", type=Path, metavar="CASES", help="a CSV, a workbook or a JSON Lines file")

    add = parser.add_argument_group("what must hold").add_argument
    add("--min-pass", type=_share, metavar="RATE", help="the lowest pass rate, such as 0.9")
    add("--baseline", type=Path, metavar="RESULTS", help="an earlier run's results, to do no worse than")
    add("--baseline-variant", metavar="NAME", help="which variant, if the baseline holds several")
    add("--max-unscored", type=int, default=0, metavar="N", help="runs that may lack a verdict (default: 0)")

    add = parser.add_argument_group("what is written").add_argument
    add("--results", type=Path, metavar="FILE", help="this run's rows, which can be a later baseline")
    add("--resume", action="store_true", help="reuse the answers that --results already has")
    add("--junit", type=Path, metavar="FILE", help="JUnit XML")
    add("--html", type=Path, metavar="FILE", help="the report, as one page")

    add = parser.add_argument_group("how cases are read").add_argument
    add("--prompt", metavar="TEMPLATE", help="such as 'Translate {text}'")
    add("--history", metavar="COLUMN", help="the column of earlier messages")
    add("--turns", metavar="COLUMN", help="the column of several prompts")
    add("--files", metavar="COLUMN", help="the column of files to attach")
    add("--user", metavar="MODEL", help="a model that plays the user, from the column `goal`")
    add("--encoding", metavar="NAME", help="the encoding of the cases, such as cp1251")
    add("--ignore", action="append", default=[], metavar="NAME", help="a name in the module not to take")

    add = parser.add_argument_group("how they are run").add_argument
    add("-m", "--model", metavar="NAME", help="in place of the agent's model")
    add("--base-url", metavar="URL", help="in place of the agent's server")
    add("--temperature", type=float, metavar="T", help="in place of the agent's temperature")
    add("--repeat", type=int, metavar="N", help="runs of each case (default: 1)")
    add("--concurrency", type=int, metavar="N", help="runs under way at once")
    add("--requests-per-minute", type=int, metavar="N", help="a rate limit, for judges too")
    add("--timeout", type=float, metavar="SECONDS", help="for one run")
    add("--max-cost", type=float, metavar="DOLLARS", help="for all runs and judges together")
    add("--max-total-tokens", type=int, metavar="N", help="for all runs and judges together")


def _share(text: str) -> Fraction:
    """Exact, so that 7 of 100 is not below 0.07."""
    with contextlib.suppress(ValueError, ZeroDivisionError):
        share = Fraction(text[:-1]) / 100 if text.endswith("%") else Fraction(text)
        if 0 <= share <= 1:
            return share
    raise argparse.ArgumentTypeError(f"{text!r} is not a rate from 0 to 1. Write 0.9 or 90%.")


def _eval(options: argparse.Namespace) -> int:
    # Python ends a crash with status 1, which CI would take for a verdict.
    try:
        from nbagent.lab.gate.command import run

        # A log's encoding may lack a tick, or a prompt's script.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return int(run(options))
    except AgentError:
        raise
    except Exception:
        traceback.print_exc()
        return 2


def _record(options: argparse.Namespace) -> int:
    if missing := [name for name in ("nbclient", "ipykernel") if importlib.util.find_spec(name) is None]:
        raise ConfigError(f"Running notebooks needs more packages: pip install {' '.join(missing)}")
    from nbagent.lab.record.command import record_notebooks

    fresh = options.fresh or os.environ.get("NBAGENT_RECORDING", "").strip().lower() == "record"
    return 0 if record_notebooks(options.notebooks, fresh=fresh, kernel=options.kernel) else 1
