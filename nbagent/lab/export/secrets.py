"""Telling what looks like a secret, and keeping it out of code and text."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Callable, Iterator

from nbagent import syntax
from nbagent.lab.export.sources import Sources
from nbagent.models.keys import MASK, redact

_SURE_NAME = re.compile(
    r"(?:^|_)(?:pass(?:word|wd|phrase)?|pwd|secrets?|credentials?|auth(?:orization)?|cookie"
    r"|(?:api|secret|access|private|auth|signing)_?(?:keys?|tokens?))_?\d*$"
)
_LIKELY_NAME = re.compile(r"(?:^|_)(?:keys?|tokens?|pat)_?\d*$")
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:sort|cache|primary|foreign|partition|join|group|id|public|eos|bos|pad|stop|first|second)_[a-z]+$"
)
_SHAPE = re.compile(
    r"(?<![\w+/-])(?:[sr]k[-_](?=[\w-]*\d)[\w-]{16,}|(?:gh[pousr]|github_pat|hf|gsk)_\w{20,}|glpat-[\w-]{20,}"
    r"|xox[a-z]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}\b|AIza[\w-]{35}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=:,\\]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|(?<=Bearer )(?=[\w.~+/-]*\d)[\w.~+/-]{16,}"
)
_IN_ADDRESS = re.compile(
    r"(://[^\s/:@\"']{0,200}:)[^\s/@\"'{}]+(?=@)"
    r"|([?&;](?:api_?key|key|token|access_token|secret|password|pwd|sig)=)[\w.~%+-]{6,}",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"[0-9a-f]{32,64}|(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[A-Za-z0-9+]{32,128}={0,2}")


class Secrets:
    """Masks the keys that nbagent has seen, and text whose name or shape marks it as a secret."""

    def __init__(self, sources: Sources) -> None:
        self._known: set[str] = set()
        written = [(name, node.value) for tree in sources.trees for node, name in _literals(tree, "")]
        for name, value in [*os.environ.items(), *sources.variables.items(), *written]:
            # The shell's PWD is a folder.
            if isinstance(value, str) and name != "PWD" and _is_named(str(name), value):
                self._learn(value)

    def mask(self, text: str) -> str:
        for secret in sorted(self._known, key=len, reverse=True):
            text = text.replace(secret, MASK)
        text = _SHAPE.sub(MASK, redact(text))
        return _IN_ADDRESS.sub(lambda match: (match[1] or match[2]) + MASK, text)

    def scrub(self, code: str, lookup: Callable[[str], str]) -> str:
        """Replace each secret literal with `lookup(NAME)`, which reads the environment. Mask any others."""
        data = code.encode()
        starts = [0, *(match.end() for match in re.finditer(b"\n", data))]
        found = [
            (node, name) for node, name in _literals(syntax.parse(code), "") if self._is_secret(node, name)
        ]
        for node, name in sorted(found, key=lambda each: (each[0].lineno, each[0].col_offset), reverse=True):
            self._learn(_text(node))
            read = lookup(_words(name).upper() or "SECRET")
            if isinstance(node.value, bytes):
                read += ".encode()"
            start = starts[node.lineno - 1] + node.col_offset
            end = starts[(node.end_lineno or 0) - 1] + (node.end_col_offset or 0)
            data = data[:start] + read.encode() + data[end:]
        return self.mask(data.decode())

    def _is_secret(self, node: ast.Constant, name: str) -> bool:
        text = _text(node)
        # Prose that mentions a secret is masked, not replaced.
        is_one = text.count(" ") <= 3 or text.lstrip().startswith("-----BEGIN")
        return is_one and (_is_named(name, text) or bool(_RANDOM.fullmatch(text)) or self.mask(text) != text)

    def _learn(self, secret: str) -> None:
        # Masking a short word everywhere would wreck the text.
        if len(secret) >= (12 if secret.replace("_", "").isalpha() else 6):
            self._known.add(secret)


def _is_named(name: str, text: str) -> bool:
    """Whether the name that this text is given to marks it as a secret."""
    words = _words(name)
    if text.count(" ") > 3 or text.endswith(" ") or _HARMLESS_NAME.search(words):
        return False
    if _SURE_NAME.search(words):
        return len(text) >= 4
    is_code = " " not in text and (len(text) >= 20 or (len(text) >= 8 and any(map(str.isdigit, text))))
    return is_code and any(map(str.isalpha, text)) and bool(_LIKELY_NAME.search(words))


def _words(name: str) -> str:
    """`apiKey` and `X-Api-Key` as snake case."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", name[:100]).lower().strip("_")


def _text(node: ast.Constant) -> str:
    return node.value.decode("latin-1") if isinstance(node.value, bytes) else str(node.value)


def _literals(node: ast.AST | None, name: str) -> Iterator[tuple[ast.Constant, str]]:
    """Each string that an expression could replace, with the name that it is given to."""
    named: list[tuple[ast.AST | None, str]]
    match node:
        case None | ast.JoinedStr() | ast.pattern() | ast.Expr(value=ast.Constant()):
            return
        case ast.Constant(value=str() | bytes()):
            yield node, name
            return
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            named = [(node.value, _name_of(target))]
        case ast.keyword():
            named = [(node.value, node.arg or "")]
        case ast.Dict():
            named = [
                (value, _name_of(key) or name) for key, value in zip(node.keys, node.values, strict=True)
            ]
        case ast.arguments():
            pairs = [
                *zip((node.posonlyargs + node.args)[::-1], node.defaults[::-1], strict=False),
                *zip(node.kwonlyargs, node.kw_defaults, strict=True),
            ]
            named = [(default, parameter.arg) for parameter, default in pairs]
        case ast.Compare(left=ast.Name(id=compared), ops=[ast.Eq() | ast.NotEq()]):
            named = [(node.comparators[0], compared)]
        case ast.Call(
            func=ast.Attribute(attr="get" | "getenv" | "setdefault") as method, args=[key, default]
        ):
            named = [(method, ""), (default, _name_of(key))]
        case _:
            passes_on = isinstance(node, ast.Tuple | ast.List | ast.Set | ast.BoolOp)
            named = [(child, name if passes_on else "") for child in ast.iter_child_nodes(node)]
    for child, child_name in named:
        yield from _literals(child, child_name)


def _name_of(node: ast.AST | None) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
            return name
        case ast.Subscript():
            return _name_of(node.slice)
    return ""
