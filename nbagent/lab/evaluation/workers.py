"""Trials on a `concurrent.futures` executor, whose workers may be other processes or machines."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import io
import os
import pickle
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import cast

from nbagent.budget import Budget
from nbagent.drivers import blocking, many
from nbagent.errors import ConfigError, ReplayError
from nbagent.lab import variants
from nbagent.lab.evaluation import outages
from nbagent.lab.evaluation.plan import Plan, Trial
from nbagent.lab.evaluation.stored import Entry, StoredRun
from nbagent.lab.evaluation.trial import attempt
from nbagent.models import keys, prices

# What a worker gives back: which process it is, the trial's entry, and the keys that are in that entry.
Returned = tuple[object, Entry, list[str]]

_unpacking = threading.Lock()


class Workers:
    """Budgets stay in this process. A trial is told what they have left, and is charged on its return."""

    def __init__(self, executor: Executor, plan: Plan) -> None:
        if not callable(getattr(executor, "submit", None)):
            raise ConfigError("executor= takes a concurrent.futures executor, such as client.get_executor().")
        # A Dask client's own futures are not of the standard kind.
        self._executor: Executor = getattr(executor, "get_executor", lambda: executor)()
        self._plan = plan
        sent = dataclasses.replace(plan.changed(lambda settings: settings.replace(budget=None)), budget=None)
        self._parcel = sent if isinstance(executor, ThreadPoolExecutor) else _packed(sent)

    def drive(
        self,
        trials: Iterable[Trial],
        concurrency: int,
        keep: Callable[[Trial, Entry], object],
        tick: Callable[[], object],
    ) -> None:
        """An interrupt cancels the trials that have not started, and does not wait for the others."""
        waiting, out = iter(trials), dict[Future[Returned], Trial]()
        back: queue.SimpleQueue[Future[Returned]] = queue.SimpleQueue()
        try:
            while True:
                while len(out) < concurrency and (trial := next(waiting, None)):
                    sent = (
                        trial if isinstance(self._parcel, Plan) else _pickled(trial, f"Case {trial.number}")
                    )
                    future = self._executor.submit(_work, self._parcel, sent, self._left(trial))
                    out[future] = trial
                    future.add_done_callback(back.put)
                if not out:
                    return
                tick()
                try:
                    future = back.get(timeout=blocking.POLL_SECONDS)
                except queue.Empty:
                    continue
                trial = out.pop(future)
                keep(trial, self._received(trial, future))
        finally:
            for future in out:
                future.cancel()

    def _left(self, trial: Trial) -> tuple[float | None, int | None]:
        """The money and tokens that the tightest budgets have left."""
        budgets = self._plan.budgets_of(trial)
        money = [max(0.0, each.max_cost - each.cost) for each in budgets if each.max_cost is not None]
        tokens = [
            max(0, each.max_total_tokens - each.total_tokens)
            for each in budgets
            if each.max_total_tokens is not None
        ]
        return min(money, default=None), min(tokens, default=None)

    def _received(self, trial: Trial, future: Future[Returned]) -> Entry:
        settings = self._plan.agents[trial.variant]
        try:
            process, entry, secrets = future.result()
        except (ConfigError, ReplayError):
            raise
        except Exception as error:  # The worker died, or could not take the trial.
            failed = StoredRun(
                "failed",
                settings.model.name,
                error=f"{type(error).__name__}: {error}",
                error_type=outages.NO_WORKER,
                private=settings.private or trial.dialogue.private,
            )
            return Entry(trial.key, trial.variant, trial.number, trial.sample, failed)
        for secret in secrets:  # Only the worker knows what its api_key function gave.
            keys.remember_token("workers", secret)
        # A worker in this process has told the kernel already.
        run, elsewhere = variants.start(settings, trial.prompt, trial.sample, []), process != _process()
        shared = [self._plan.budget, *(run.host.budgets if elsewhere else ())]
        own = [(turn, [settings]) for turn in entry.run.restore().requests]
        for turn, payers in own + [(turn.restore(), self._plan.helpers) for turn in entry.judging]:
            for budget in filter(None, {*shared, *(each.budget for each in payers)}):
                budget.charge(turn.usage)
            if elsewhere:
                run.tell_host_of(turn)
        return entry


def _work(parcel: Plan | bytes, sent: Trial | bytes, left: tuple[float | None, int | None]) -> Returned:
    with _unpacking:
        plan = parcel if isinstance(parcel, Plan) else _unpacked(parcel)
    trial = sent if isinstance(sent, Trial) else _Unpickler(io.BytesIO(sent)).load()
    entries: list[Entry] = []
    many.drive([attempt(dataclasses.replace(plan, budget=Budget(*left)), trial, entries.append)], 1)
    return _process(), entries[0], keys.found_in(pickle.dumps(entries[0]))


_MACHINE = os.urandom(8)


def _process() -> tuple[bytes, int]:
    return _MACHINE, os.getpid()


def _packed(plan: Plan) -> bytes:
    if any(each.recording for each in [*plan.agents.values(), *plan.helpers]):
        raise ConfigError(
            "A recording cannot follow runs to other processes. Give recording=False, or leave out executor=."
        )
    # The random bytes keep one evaluation's tasks and limiters apart from the next one's.
    return _pickled((plan, prices.own_prices(), os.urandom(8)), "The agents and checks")


def _pickled(value: object, what: str) -> bytes:
    # cloudpickle comes with Dask, and can send the functions and classes that a cell defined.
    library = importlib.import_module("cloudpickle") if importlib.util.find_spec("cloudpickle") else pickle
    buffer = io.BytesIO()
    pickler = type("Pickler", (library.Pickler,), {"persistent_id": staticmethod(_persistent_id)})(buffer)
    try:
        pickler.dump(value)
    except ConfigError:
        raise
    except Exception as error:
        hint = " Installing cloudpickle lets local functions travel." if library is pickle else ""
        raise ConfigError(
            f"{what} cannot be sent to the workers ({type(error).__name__}: {error}). "
            f"Open connections and files inside the tool that uses them.{hint}"
        ) from None
    return buffer.getvalue()


def _persistent_id(value: object) -> str | None:
    # With a copy of this marker, each field of a cell's dataclass would seem to have a default.
    return "MISSING" if value is dataclasses.MISSING else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name: str) -> object:
        return dataclasses.MISSING


@functools.lru_cache(maxsize=2)
def _unpacked(parcel: bytes) -> Plan:
    """The plan is loaded once for each process, so that its trials share one rate limiter."""
    try:
        plan, own_prices, _ = _Unpickler(io.BytesIO(parcel)).load()
    except Exception as error:
        raise ConfigError(
            f"A worker cannot load the agents and checks ({type(error).__name__}: {error}). "
            "It needs the same packages and modules as this process."
        ) from None
    for name, price in own_prices.items():
        prices.set_price(name, price)
    return cast(Plan, plan)
