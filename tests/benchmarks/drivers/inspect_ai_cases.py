"""An evaluation in Inspect AI, with its display, its live log and its control server off."""

import os

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import ToolDef

from drivers import API_KEY


async def add(a: int, b: int) -> int:
    """Add two integers.

    Args:
        a: The first.
        b: The second.
    """
    return a + b


def passes(url, model, cases, concurrency, folder):
    os.environ["MOCK_API_KEY"] = API_KEY
    task = inspect_ai.Task(
        dataset=[Sample(input=case["prompt"], target=case["expected"]) for case in cases],
        solver=[use_tools(ToolDef(add)), generate()],
        scorer=includes(),
    )
    (log,) = inspect_ai.eval(
        task,
        model=f"openai-api/mock/{model}",
        model_base_url=url,
        max_connections=concurrency,
        log_dir=str(folder),
        display="none",
        score_display=False,
        log_realtime=False,
        ctl_server=False,
    )
    if log.status != "success":
        raise SystemExit(str(log.error))
    return round(log.results.scores[0].metrics["accuracy"].value * log.results.completed_samples)
