"""Whether an answer, or an argument, is what was expected."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from nbagent.lab.evaluation import expected
from nbagent.lab.evaluation.cases import as_text
from nbagent.lab.evaluation.reading import CURRENCY_SIGNS, Token, folded, tokens

_CURRENCY_WORDS = {
    "$": "usd dollar dollars",
    "€": "eur euro euros",
    "£": "gbp",
    "¥": "jpy yen 円",
    "₹": "inr rupee rupees",
}
_CURRENCIES: dict[object, str] = {
    **{sign: sign for sign in CURRENCY_SIGNS},
    **{word: sign for sign, words in _CURRENCY_WORDS.items() for word in words.split()},
}
_FULL_STOP = Token("sign", ".")


class _Amount(NamedTuple):
    number: Decimal
    currency: str | None


def holds(answer: str, wanted: list[str]) -> bool:
    """Whether any of the wanted texts is in the answer, as whole words and numbers."""
    said = tokens(answer)
    return any(_holds(said, each) for each in map(tokens, wanted) if each)


def is_one_of(answer: str, wanted: list[str]) -> bool:
    """Whether the whole answer is any of the wanted texts. A final full stop does not count."""
    said = _without_stop(tokens(answer))
    return any(_is_same(said, _without_stop(tokens(each))) for each in wanted)


def is_same_argument(wanted: Any, given: Any) -> bool:
    """A cell of a CSV is text, whatever the argument is. Two texts stay text: "3.10" is not "3.1"."""
    if isinstance(wanted, str) and isinstance(given, str) and _spaced(wanted) == _spaced(given):
        return True
    wanted = expected.decoded(wanted)
    if isinstance(wanted, list | Mapping):
        return _is_same_structure(wanted, expected.decoded(given))
    if isinstance(given, list | Mapping) or (isinstance(wanted, str) and isinstance(given, str)):
        return False
    return bool(wanted == given) or is_one_of(as_text(given), expected.spellings(wanted))


def _is_same_structure(wanted: list[Any] | Mapping[str, Any], given: Any) -> bool:
    if isinstance(wanted, Mapping):
        return (
            isinstance(given, Mapping)
            and wanted.keys() == given.keys()
            and all(is_same_argument(wanted[key], given[key]) for key in wanted)
        )
    if isinstance(given, list):
        return len(wanted) == len(given) and all(map(is_same_argument, wanted, given))
    return any(is_same_argument(each, given) for each in wanted)


def _spaced(text: str) -> list[str]:
    return folded(text).split()


def _holds(said: list[Token], wanted: list[Token]) -> bool:
    if any(said[at : at + len(wanted)] == wanted for at, each in enumerate(said) if each == wanted[0]):
        return True
    amount = _amount(wanted)
    return amount is not None and any(
        _is_in(amount.currency, said, at) for at, each in enumerate(said) if each.value == amount.number
    )


def _is_in(currency: str | None, said: list[Token], at: int) -> bool:
    """Whether that number has this currency beside it, or else no currency and no other unit."""
    before, after = said[max(at - 1, 0) : at], said[at + 1 : at + 2]
    if named := {_CURRENCIES[each.value] for each in before + after if each.value in _CURRENCIES}:
        return currency in named
    return not any(each.kind == "word" or each.value == "%" for each in after)


def _is_same(said: list[Token], wanted: list[Token]) -> bool:
    one, other = _amount(said), _amount(wanted)
    if one is None or other is None:
        return said == wanted
    return one.number == other.number and len({one.currency, other.currency} - {None}) < 2


def _amount(row: list[Token]) -> _Amount | None:
    """The number, if there is nothing else but perhaps its currency."""
    numbers = [each.value for each in row if isinstance(each.value, Decimal)]
    currencies = {_CURRENCIES.get(each.value) for each in row if each.kind != "number"}
    if len(numbers) != 1 or None in currencies or len(currencies) > 1:
        return None
    return _Amount(numbers[0], next(iter(currencies), None))


def _without_stop(row: list[Token]) -> list[Token]:
    return row[:-1] if row[-1:] == [_FULL_STOP] else row
