"""An evaluation in nbagent."""

import nbagent
from drivers import API_KEY, add


def passes(url, model, cases, concurrency, folder):
    agent = nbagent.Agent(f"openai-chat:{model}", base_url=url, api_key=API_KEY, tools=[add])
    report = nbagent.evaluate(
        {model: agent},
        cases,
        checks=nbagent.checks.contains(),
        concurrency=concurrency,
        results=folder / "results.jsonl",
    )
    return report.scores[model].passed
