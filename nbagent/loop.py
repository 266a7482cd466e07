"""The tool loop. It does no I/O: it yields steps, and a driver carries them out."""

from __future__ import annotations

from nbagent.models.deadline import Expired
from nbagent.run import ending
from nbagent.run.asking import settle_provider_tools
from nbagent.run.calling import answer_calls
from nbagent.run.sending import accept_answer, ask_model
from nbagent.run.state import Run
from nbagent.run.steps import Steps, Suspended


def loop(run: Run, body: Steps[None] | None = None) -> Steps[None]:
    """Take a run from its start to its end, whichever that is. The outcome is `run.result`.

    `body` is other work to do as a run, in place of conversing.
    """
    try:
        try:
            run.begin()
            yield from body or _converse(run)
        except Suspended as suspended:
            ending.suspend(run, suspended.suspension)
        except Expired:
            ending.stop(run, "timeout")
    except BaseException as error:
        ending.fail(run, error)
        raise
    finally:
        ending.finish(run)


def _converse(run: Run) -> Steps[None]:
    yield from settle_provider_tools(run)
    while True:
        yield from answer_calls(run, loop)
        if limit := run.limit_reached():
            return ending.stop(run, limit)
        reply = yield from ask_model(run)
        if reply.stop == "max_tokens":
            return ending.stop(run, "max_tokens")
        if not reply.message.calls and reply.stop != "pause" and accept_answer(run):
            run.result.status = "done"
            return
