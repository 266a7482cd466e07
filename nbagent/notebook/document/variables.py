"""The variables that a model may see because it may read the notebook."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Mapping

from IPython.core.inputtransformer2 import TransformerManager

from nbagent import syntax
from nbagent.notebook.document.sources import Document
from nbagent.tools.previews import describe_variables, kind_of, user_variables
from nbagent.tools.previews.kinds import addition_of

_WORD = re.compile(r"(?<![\w.'’])[^\W\d]\w*")


class Variables:
    """What a hidden cell assigns is left out, or reading the variable would give the cell away."""

    def __init__(self, namespace: Mapping[str, object], document: Document, *, schemas_only: bool) -> None:
        self._namespace = namespace
        self._schemas_only = schemas_only
        hidden = (slot.source for slot in document.slots if slot.kind == "code" and slot.is_hidden)
        self.hidden = {name for source in hidden for name in _assigned(source)}

    def named_in(self, texts: Iterable[str]) -> list[str]:
        words = dict.fromkeys(word for text in texts for word in _WORD.findall(text))
        present = {word: self._namespace[word] for word in [*words, "get_ipython"] if word in self._namespace}
        return [name for name in user_variables(present) if name not in self.hidden]

    def listing(self) -> str:
        return describe_variables(self._offered())

    def preview(self, name: str) -> str:
        offered = {name: self._namespace[name]} if name in self.named_in([name]) else self._offered()
        # Nobody chose to send this value, so under schemas_only even a single one stays behind.
        if self._schemas_only and name in offered and not _has_schema(offered[name]):
            return f"{name}: {kind_of(offered[name])}"
        text = describe_variables(offered, [name], schemas_only=self._schemas_only)
        return addition_of(text) or text

    def _offered(self) -> dict[str, object]:
        return {
            name: value for name, value in user_variables(self._namespace).items() if name not in self.hidden
        }


def _has_schema(value: object) -> bool:
    return hasattr(type(value), "columns") or hasattr(type(value), "dtype")


def _assigned(source: str) -> set[str]:
    try:
        tree = syntax.parse(TransformerManager().transform_cell(re.sub(r"\A\s*%%.*", "", source)))
    except (SyntaxError, ValueError):
        return set(_WORD.findall(source))
    names = {
        node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    return names | {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}
