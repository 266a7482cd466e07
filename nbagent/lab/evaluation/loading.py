"""Cases from whatever holds them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from nbagent.errors import ConfigError
from nbagent.history.conversation import Conversation
from nbagent.lab.evaluation import chats, kept
from nbagent.lab.evaluation.cases import Case
from nbagent.messages import Message


def load(given: Any, encoding: str | None = None) -> list[Case]:
    """From a file, a conversation, a pandas or polars DataFrame, or any iterable of dicts or of prompts."""
    if isinstance(given, str | os.PathLike):
        cases = load(kept.read(given, encoding), encoding)
        for case in cases:
            case.folder = Path(given).expanduser().parent
        return cases
    if isinstance(given, Conversation):
        given = kept.from_conversation(given)
    elif hasattr(given, "to_dicts"):
        given = given.to_dicts()
    elif hasattr(given, "columns") and hasattr(given, "isna"):
        given = given.astype(object).mask(given.isna(), None).to_dict("records")
    if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
        raise ConfigError(
            f"cases takes a list of dicts or of prompts, a DataFrame, or the path of a CSV, a workbook or "
            f"a JSON Lines file, not a {type(given).__name__}."
        )
    items: list[object] = []
    for each in given:
        is_source = isinstance(each, os.PathLike | Conversation)
        items += load(each, encoding) if is_source else [each]
    cases = [_case(number, each) for number, each in enumerate(items, 1)]
    if not cases:
        raise ConfigError("There are no cases. Give at least one.")
    return cases


def _case(number: int, given: Any) -> Case:
    if isinstance(given, Case):
        return given.copy()
    if isinstance(given, str | Message) or chats.is_chat(given):
        return Case(prompt=given)
    if not isinstance(given, Mapping):
        raise ConfigError(f"Case {number} is a {type(given).__name__}. Give a dict of columns, or a prompt.")
    return Case({str(name): value for name, value in given.items()})
