"""Code in colour, with inline styles that suit both themes."""

from __future__ import annotations

import functools
import itertools
from typing import TYPE_CHECKING

from nbagent.render.elements import COLOURS, literal

if TYPE_CHECKING:
    from pygments.lexer import Lexer

MAX_CHARS = 20_000

# A model names the language, and some of Pygments' rarer lexers can be made to take minutes.
_LANGUAGES = """
    bash c c# c++ console cpp csharp css diff docker dockerfile go haskell html ini java javascript js json
    julia kotlin latex lua make makefile matlab mysql php postgresql powershell py pycon python python3 r
    rb rs ruby rust scala sh shell sql swift tex toml ts typescript xml yaml zsh
"""
_ALIASES = {"ipython": "python", "yml": "yaml", "jsonl": "json", "sqlite": "sql"}
_TOKENS = {
    "Comment": "grey",
    "Keyword": "purple",
    "Operator.Word": "purple",
    "Literal.String": "green",
    "Literal.Number": "amber",
    "Name.Builtin": "blue",
    "Name.Class": "blue",
    "Name.Decorator": "blue",
    "Name.Function": "blue",
    "Name.Tag": "blue",
    "Generic.Inserted": "green",
    "Generic.Deleted": "red",
    "Generic.Prompt": "grey",
}


def highlight(text: str, language: str) -> str:
    """Escaped code, for `<pre>`. It stays plain if it is very long, or its language is unknown."""
    lexer = _lexer(language.lower()) if len(text) <= MAX_CHARS else None
    if lexer is None:
        return literal(text)
    pieces = []
    # Some lexers drop a last line that has no line feed.
    tokens = lexer.get_tokens(text.replace("\r\n", "\n").replace("\r", "\\r") + "\n")
    for colour, run in itertools.groupby(tokens, lambda token: _colour(token[0])):
        body = literal("".join(piece for _, piece in run))
        pieces.append(f'<span style="color:{colour}">{body}</span>' if colour else body)
    return "".join(pieces).removesuffix("\n")


@functools.lru_cache(maxsize=64)
def _lexer(language: str) -> Lexer | None:
    language = _ALIASES.get(language, language)
    if language not in _LANGUAGES.split():
        return None
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language, stripnl=False)


@functools.cache
def _colour(token: tuple[str, ...]) -> str:
    name = _TOKENS.get(".".join(token[:2])) or _TOKENS.get(".".join(token[:1]))
    # Hex, because it is the shortest form, and code has many spans.
    return "#" + bytes(map(int, COLOURS[name].split(","))).hex() if name else ""
