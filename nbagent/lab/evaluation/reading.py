"""Text as a row of words, numbers and signs, so that two ways to write the same thing compare equal."""

from __future__ import annotations

import functools
import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple


class Token(NamedTuple):
    """`kind` is "number", "word", "sign", or "syllable" for the inside of a Korean word."""

    kind: str
    value: str | Decimal


def _all_in(*categories: str) -> str:
    characters = map(chr, range(0x12000))
    return "".join(each for each in characters if unicodedata.category(each) in categories)


# Python's \w leaves out combining marks, which are half the letters of a Hindi or Thai word.
_MARKS = _all_in("Mn", "Mc", "Me")
CURRENCY_SIGNS = _all_in("Sc")
# Nothing shows where a word ends in Thai, Lao, Tibetan, Burmese, Khmer, Chinese or Japanese, and Korean
# joins its particles to the word. There, each character is a token. A run of katakana is one word.
_HANGUL = "\uac00-\ud7af"
_UNSPACED = f"\u0e00-\u109f\u1780-\u17ff\u3005-\u312f\u3400-\u9fff{_HANGUL}\U00020000-\U0003ffff"
_KATAKANA = "\u30a1-\u30fa\u30fc"
_SPACED = rf"[^\W{_UNSPACED}]"

# A dash after a word or a number is a hyphen or a range, and no minus.
_SIGN = rf"(?<!{_SPACED}) (?<![-+)\]]) (?<!\d[%°{CURRENCY_SIGNS}]) [-+] (?P<currency>[{CURRENCY_SIGNS}])?"
_SPACED_DIGITS = r"(?<![\d:/]) [1-9]\d{0,2} (?P<gap>[ '_]) \d{3} (?:(?P=gap)\d{3})* (?!\d) (?:[.,]\d+)?"
_DIGITS = rf"{_SPACED_DIGITS} | \d+ (?:[.,]\d+)* | (?<![\w.)]) \.\d+"
_EXPONENT = rf"(?:e | \ ?[×x*]\ ?10\^) (?P<exponent>[-+]?\d{{1,3}}) (?!{_SPACED})"
_POWER_OR_FRACTION = r"\^-?\d+ | \ ?[¼-¾\u2150-\u215e]"
_SPACED_WORD = rf"{_SPACED} (?: {_SPACED} | (?<=\d)\.(?=\d) | (?<=n)'(?=t\b) | [{_MARKS}] )*+"
_TOKEN = re.compile(
    rf"""
    (?P<sign>{_SIGN})? (?P<digits>{_DIGITS}) (?:{_EXPONENT} | (?P<more>{_POWER_OR_FRACTION}))?
    | (?P<syllable> (?<=[{_HANGUL}]) [{_HANGUL}])
    | (?P<word> [{_KATAKANA}]+ | {_SPACED_WORD} | \w [{_MARKS}]*)
    | \S
    """,
    re.VERBOSE,
)
# Each is a whole part, with what may stand between its groups, and decimals. The first that fits holds, so
# 1,234 is a thousand and more, and 1.234 is one and a little.
_NOTATIONS = [
    re.compile(pattern)
    for pattern in (
        r"(0|[1-9]\d*|)(?:\.(\d+))?",
        r"([1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d+))?",
        r"(0|[1-9]\d*|[1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d+))?",
        r"([1-9]\d{0,2}(?:[ '_]\d{3})+)(?:[.,](\d+))?",
    )
]
_ALIKE = {
    **dict.fromkeys("‘’‚‛ʼ′", "'"),
    **dict.fromkeys("“”„‟«»", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    **dict.fromkeys("\u066b。।", "."),
    "\u066c": "'",
    "\u066a": "%",
    "İ": "i",
    # After a digit, a Chinese comma parts two numbers, so it must not turn into a decimal comma.
    "，": ", ",
}
_EMPHASIS = re.compile(
    r"(?<![a-z0-9*_`])(\*{1,3}|_{1,3}|`)(?=[^\s*_`]|[*_`]+\S)((?:(?!\1).)++)(?<=\S)\1(?![0-9*_`])"
)
_RAISED = re.compile("⁻?[⁰¹²³⁴-⁹]+")
_SPACES = re.compile(r"\s+")


def folded(text: str) -> str:
    """The text in one capitalisation, and with one form of each accent, quote, dash, digit and space."""
    text = "".join(map(_plain_character, unicodedata.normalize("NFC", text)))
    text = _SPACES.sub(lambda found: " " if found[0] == " " else "\n", text.strip())
    return unicodedata.normalize("NFC", text.casefold())


def tokens(text: str) -> list[Token]:
    """Spaces, Markdown's emphasis and TeX's separators leave nothing behind."""
    text = folded(text).replace("{,}", ",").replace("\\,", " ")
    for _ in range(2):  # Emphasis may be nested.
        text = _EMPHASIS.sub(r"\2", text)
    text = _RAISED.sub(_lowered, text)
    return [token for found in _TOKEN.finditer(text) for token in _tokens_of(found)]


@functools.lru_cache(maxsize=4096)
def _plain_character(character: str) -> str:
    category = unicodedata.category(character)
    if character in _ALIKE:
        return _ALIKE[character]
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category == "Cf" or "\ufe00" <= character <= "\ufe0f":
        return ""
    if unicodedata.decomposition(character).startswith(("<super>", "<fraction>")):
        return character  # Or 10² would be 102, and 1½ would start with 11.
    return unicodedata.normalize("NFKC", character)


def _lowered(raised: re.Match[str]) -> str:
    """10² is 10^2, and m² is m2."""
    digits = unicodedata.normalize("NFKC", raised[0]).replace("\u2212", "-")
    is_power = raised.string[raised.start() - 1 : raised.start()].isdecimal()
    return f"^{digits}" if is_power else digits


def _tokens_of(found: re.Match[str]) -> list[Token]:
    digits = found["digits"]
    if digits is None:
        return [Token(found.lastgroup or "sign", found[0])]
    minus = "-" if (found["sign"] or "").startswith("-") else ""
    currency = [Token("sign", found["currency"])] if found["currency"] else []
    number = None if found["more"] else _number(minus, digits, found["exponent"] or "0")
    if number is not None:
        return [*currency, number]
    if digits.count(",") > 1 and found.end("digits") == found.end():  # A list, as in [1,2,3].
        return [*currency, *tokens(minus + digits.replace(",", ", "))]
    # A code such as 007, a version or a date is equal only to itself.
    return [
        *currency,
        Token("word", minus + found.string[found.start("digits") : found.end()].replace(" ", "")),
    ]


def _number(minus: str, digits: str, exponent: str) -> Token | None:
    for notation in _NOTATIONS:
        if parts := notation.fullmatch(digits):
            whole = re.sub(r"\D", "", parts[1])
            return Token("number", Decimal(f"{minus}{whole or 0}.{parts[2] or 0}e{exponent}"))
    return None
